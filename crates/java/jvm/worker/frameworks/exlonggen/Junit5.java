package exlonggen;

import java.util.ArrayDeque;
import java.util.Deque;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestDescriptor;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.TestSource;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.ClassSource;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** JUnit 5 and 6, with any other engine of their platform. */
final class Junit5 implements Framework {
    private Launcher launcher;

    @Override
    public void run(Class<?> testClass, Listener listener) {
        if (launcher == null) {
            // The engines outlive the loader of any one trial.
            ClassLoader own = Thread.currentThread().getContextClassLoader();
            Thread.currentThread().setContextClassLoader(ClassLoader.getSystemClassLoader());
            launcher = LauncherFactory.create();
            Thread.currentThread().setContextClassLoader(own);
        }
        PostDiscoveryFilter wanted = test -> FilterResult.includedIf(isWanted(test, listener));
        launcher.execute(
                LauncherDiscoveryRequestBuilder.request()
                        .selectors(DiscoverySelectors.selectClass(testClass))
                        .filters(wanted)
                        .configurationParameter("junit.jupiter.execution.parallel.enabled", "false")
                        .build(),
                new Relay(testClass.getName(), listener));
    }

    private static boolean isWanted(TestDescriptor test, Listener listener) {
        // JUnit 4 and TestNG are run by their own means.
        String engine = test.getUniqueId().getEngineId().orElse("");
        if (engine.equals("junit-vintage") || engine.equals("testng")) {
            return false;
        } else if (test.getTags().stream().anyMatch(tag -> listener.excludedGroups().contains(tag.getName()))) {
            return false;
        }
        TestSource source = test.getSource().orElse(null);
        return !(source instanceof MethodSource)
                || listener.wants(((MethodSource) source).getClassName(), ((MethodSource) source).getMethodName());
    }

    private static final class Relay implements TestExecutionListener {
        private final Listener listener;
        /** The class and method of each node that is running. A dynamic test has those of its factory. */
        private final Deque<String[]> running = new ArrayDeque<>();

        Relay(String testClass, Listener listener) {
            this.listener = listener;
            running.push(new String[] {testClass, ""});
        }

        @Override
        public void executionStarted(TestIdentifier node) {
            String[] name = nameOf(node);
            running.push(name);
            if (!name[1].isEmpty()) {
                listener.started(name[0], name[1]);
            }
        }

        @Override
        public void executionSkipped(TestIdentifier node, String reason) {
            String[] name = nameOf(node);
            listener.ended(name[0], name[1], Outcome.SKIPPED, null);
        }

        @Override
        public void executionFinished(TestIdentifier node, TestExecutionResult result) {
            String[] name = running.pop();
            Throwable failure = result.getThrowable().orElse(null);
            if (result.getStatus() != TestExecutionResult.Status.SUCCESSFUL) {
                boolean failed = result.getStatus() == TestExecutionResult.Status.FAILED;
                listener.ended(name[0], name[1], failed ? Outcome.FAILED : Outcome.SKIPPED, failure);
            } else if (node.isTest()) {
                listener.ended(name[0], name[1], Outcome.PASSED, null);
            }
        }

        private String[] nameOf(TestIdentifier node) {
            TestSource source = running.peek()[1].isEmpty() ? node.getSource().orElse(null) : null;
            if (source instanceof MethodSource) {
                return new String[] {((MethodSource) source).getClassName(), ((MethodSource) source).getMethodName()};
            }
            return source instanceof ClassSource
                    ? new String[] {((ClassSource) source).getClassName(), ""}
                    : running.peek();
        }
    }
}
