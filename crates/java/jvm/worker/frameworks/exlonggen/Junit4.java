package exlonggen;

import java.util.Arrays;
import junit.framework.TestCase;
import org.junit.Test;
import org.junit.runner.Description;
import org.junit.runner.Request;
import org.junit.runner.RunWith;
import org.junit.runner.Runner;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.manipulation.NoTestsRemainException;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;
import org.junit.runner.notification.RunNotifier;

/** JUnit 4, and through it JUnit 3. */
final class Junit4 implements Framework {
    @Override
    public void run(Class<?> testClass, Listener listener) {
        boolean isOurs = TestCase.class.isAssignableFrom(testClass)
                || testClass.isAnnotationPresent(RunWith.class)
                || Framework.uses(testClass, Test.class);
        if (!isOurs) {
            return;
        }
        Runner runner = Request.aClass(testClass).getRunner();
        try {
            new Wanted(listener).apply(runner);
        } catch (NoTestsRemainException none) {
            return;
        }
        RunNotifier notifier = new RunNotifier();
        notifier.addListener(new Relay(listener));
        runner.run(notifier);
    }

    /** A description reads {@code method[parameters](class)}, or {@code class}. */
    private static String classOf(Description test) {
        String name = test.getDisplayName();
        return name.endsWith(")") ? name.substring(name.lastIndexOf('(') + 1, name.length() - 1) : name;
    }

    private static String methodOf(Description test) {
        return test.getDisplayName().endsWith(")") ? test.getDisplayName().split("[\\[( ]", 2)[0] : "";
    }

    private static final class Wanted extends Filter {
        private final Listener listener;

        Wanted(Listener listener) {
            this.listener = listener;
        }

        @Override
        public boolean shouldRun(Description test) {
            if (isExcluded(test)) {
                return false;
            }
            return test.isTest()
                    ? listener.wants(classOf(test), methodOf(test))
                    : test.getChildren().stream().anyMatch(this::shouldRun);
        }

        /** By the annotation's text, since {@code Category} came only with 4.8. */
        private boolean isExcluded(Description test) {
            return test.getAnnotations().stream()
                    .filter(annotation -> annotation.annotationType().getSimpleName().equals("Category"))
                    .flatMap(annotation -> Arrays.stream(annotation.toString().split("(\\.class)?[^\\w.$]+")))
                    .anyMatch(listener.excludedGroups()::contains);
        }

        @Override
        public String describe() {
            return "the wanted tests";
        }
    }

    private static final class Relay extends RunListener {
        private final Listener listener;
        private Description running;
        private Outcome outcome;
        private Throwable failure;

        Relay(Listener listener) {
            this.listener = listener;
        }

        @Override
        public void testStarted(Description test) {
            running = test;
            outcome = Outcome.PASSED;
            failure = null;
            listener.started(classOf(test), methodOf(test));
        }

        @Override
        public void testFailure(Failure failed) {
            note(failed, Outcome.FAILED);
        }

        /** Overrides from 4.5. */
        public void testAssumptionFailure(Failure failed) {
            note(failed, Outcome.SKIPPED);
        }

        @Override
        public void testIgnored(Description test) {
            listener.ended(classOf(test), methodOf(test), Outcome.SKIPPED, null);
        }

        @Override
        public void testFinished(Description test) {
            running = null;
            listener.ended(classOf(test), methodOf(test), outcome, failure);
        }

        private void note(Failure failed, Outcome own) {
            if (running == null) {
                listener.ended(classOf(failed.getDescription()), "", own, failed.getException());
            } else if (outcome != Outcome.FAILED) {
                outcome = own;
                failure = failed.getException();
            }
        }
    }
}
