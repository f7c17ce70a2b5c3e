package exlonggen;

import java.util.List;
import java.util.stream.Collectors;
import org.testng.IMethodInstance;
import org.testng.IMethodInterceptor;
import org.testng.ITestContext;
import org.testng.ITestNGListener;
import org.testng.ITestResult;
import org.testng.TestListenerAdapter;
import org.testng.TestNG;
import org.testng.annotations.Test;

/** TestNG 6 and 7. */
final class Testng implements Framework {
    @Override
    public void run(Class<?> testClass, Listener listener) {
        if (!Framework.uses(testClass, Test.class)) {
            return;
        }
        TestNG testng = new TestNG(false);
        testng.setVerbose(0);
        testng.setTestClasses(new Class<?>[] {testClass});
        if (!listener.excludedGroups().isEmpty()) {
            testng.setExcludedGroups(String.join(",", listener.excludedGroups()));
        }
        ITestNGListener relay = new Relay(testClass.getName(), listener);
        testng.addListener(relay);
        testng.run();
    }

    private static final class Relay extends TestListenerAdapter implements IMethodInterceptor {
        private final String testClass;
        private final Listener listener;

        Relay(String testClass, Listener listener) {
            this.testClass = testClass;
            this.listener = listener;
        }

        @Override
        public List<IMethodInstance> intercept(List<IMethodInstance> tests, ITestContext context) {
            return tests.stream()
                    .filter(test -> listener.wants(testClass, test.getMethod().getMethodName()))
                    .collect(Collectors.toList());
        }

        @Override
        public void onTestStart(ITestResult test) {
            listener.started(testClass, test.getMethod().getMethodName());
        }

        @Override
        public void onTestSuccess(ITestResult test) {
            if (test.getThrowable() != null) {
                // It is what `expectedExceptions` accepted.
                Probe.caught(test.getThrowable(), Probe.ASSERTION);
            }
            listener.ended(testClass, test.getMethod().getMethodName(), Outcome.PASSED, null);
        }

        @Override
        public void onTestFailure(ITestResult test) {
            Throwable failure = test.getThrowable();
            boolean isUnexpected = failure instanceof org.testng.TestException && failure.getCause() != null;
            if (isUnexpected) {
                Probe.caught(failure.getCause(), Probe.ASSERTION);
            }
            listener.ended(testClass, test.getMethod().getMethodName(), Outcome.FAILED, failure);
        }

        @Override
        public void onTestFailedButWithinSuccessPercentage(ITestResult test) {
            onTestFailure(test);
        }

        @Override
        public void onTestSkipped(ITestResult test) {
            listener.ended(testClass, test.getMethod().getMethodName(), Outcome.SKIPPED, test.getThrowable());
        }

        @Override
        public void onConfigurationFailure(ITestResult setUp) {
            listener.ended(testClass, "", Outcome.FAILED, setUp.getThrowable());
        }
    }
}
