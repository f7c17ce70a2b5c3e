package exlonggen;

import java.lang.reflect.Constructor;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** Exceptions and stacks as the parent gets them. An exception's own methods are the project's code, and may throw. */
final class Throwables {
    private static final boolean HAS_SECRETS = Boolean.getBoolean("exlonggen.secrets");
    private static final int MAX_TEXT = 4000;
    private static final int MAX_FRAMES = 64;
    private static final int MAX_CAUSES = 16;

    private Throwables() {}

    static Json describe(Throwable thrown, Probe.Record record, ProjectClasses project) {
        Json cause = null;
        List<Throwable> chain = chain(thrown);
        for (int index = chain.size() - 1; index >= 0; index--) {
            Throwable link = chain.get(index);
            List<String> supertypes = new ArrayList<>();
            for (Class<?> type = link.getClass().getSuperclass(); type != Object.class; type = type.getSuperclass()) {
                supertypes.add(type.getName());
            }
            List<Integer> throwers =
                    record.hitsOf(link).stream().map(hit -> hit.statement).distinct().collect(Collectors.toList());
            cause = new Json()
                    .with("class", Candidate.ownName(link.getClass().getName()))
                    .with("supertypes", supertypes)
                    .with("message", mayBeShown(link, project) ? shortened(message(link)) : null)
                    .with("frames", framesDownToTest(Probe.stackOf(link), project))
                    .with("throws", throwers)
                    .with("cause", cause);
        }
        return cause;
    }

    /** Where the code has a secret, only a message that its class spells out is known to owe nothing to that. */
    private static boolean mayBeShown(Throwable thrown, ProjectClasses project) {
        StackTraceElement[] stack = Probe.stackOf(thrown);
        return !HAS_SECRETS
                || stack.length > 0
                        && project.has(stack[0].getClassName())
                        && project.strings(stack[0].getClassName()).contains(message(thrown));
    }

    /** From the innermost frame to the outermost of a test. */
    static List<Json> framesDownToTest(StackTraceElement[] stack, ProjectClasses project) {
        int end = stack.length;
        while (end > 0 && !project.isTest(stack[end - 1].getClassName())) {
            end--;
        }
        List<Json> frames = new ArrayList<>();
        for (int index = 0; index < Math.min(end == 0 ? stack.length : end, MAX_FRAMES); index++) {
            frames.add(frame(stack[index], project));
        }
        return frames;
    }

    /** The frames of the project and its tests, outermost first. The middle of a deep recursion is left out. */
    static List<Json> ownFrames(Throwable place, ProjectClasses project) {
        List<Json> frames = new ArrayList<>();
        StackTraceElement[] stack = place.getStackTrace();
        for (int index = stack.length - 1; index >= 0; index--) {
            if (project.has(stack[index].getClassName())) {
                frames.add(frame(stack[index], project));
            }
        }
        if (frames.size() > MAX_FRAMES) {
            frames.subList(MAX_FRAMES / 2, frames.size() - MAX_FRAMES / 2).clear();
        }
        return frames;
    }

    /**
     * An exception with the same message that is not of the declared type, but as near to it as can be made.
     * A test that accepts it asserts a mere supertype, or nothing.
     */
    static Throwable lookalike(Throwable original, List<String> declared) {
        Class<?> named = original.getClass();
        while (named != null && !declared.contains(named.getSimpleName())) {
            named = named.getSuperclass();
        }
        Class<?> type = (named == null ? original.getClass() : named).getSuperclass();
        for (; type != Object.class; type = type.getSuperclass()) {
            try {
                Constructor<?> constructor = type.getDeclaredConstructor(String.class);
                constructor.setAccessible(true);
                return withCause((Throwable) constructor.newInstance(message(original)), original);
            } catch (ReflectiveOperationException | RuntimeException cannotBeMade) {
                continue;
            }
        }
        return withCause(new Throwable(message(original)), original);
    }

    /** One with the same message, for which no project has a handler of its own. */
    static Throwable unrelated(Throwable original) {
        return new Unrelated(message(original));
    }

    private static final class Unrelated extends RuntimeException {
        private static final long serialVersionUID = 1;

        Unrelated(String message) {
            super(message);
        }
    }

    static String shortened(String text) {
        return text == null || text.length() <= MAX_TEXT ? text : text.substring(0, MAX_TEXT) + "...";
    }

    private static Throwable withCause(Throwable lookalike, Throwable original) {
        try {
            return lookalike.initCause(original.getCause());
        } catch (RuntimeException hasOne) {
            return lookalike;
        }
    }

    private static Json frame(StackTraceElement frame, ProjectClasses project) {
        return new Json()
                .with("class", Candidate.ownName(frame.getClassName()))
                .with("method", frame.getMethodName())
                .with("file", frame.getFileName() == null ? "" : frame.getFileName())
                .with("line", Math.max(0, frame.getLineNumber()))
                .with("in_test", project.isTest(frame.getClassName()));
    }

    private static List<Throwable> chain(Throwable thrown) {
        List<Throwable> chain = new ArrayList<>();
        try {
            for (Throwable link = thrown; link != null && chain.size() < MAX_CAUSES; link = link.getCause()) {
                chain.add(link);
            }
        } catch (RuntimeException broken) {
            return chain;
        }
        return chain;
    }

    private static String message(Throwable thrown) {
        try {
            return thrown.getMessage();
        } catch (RuntimeException broken) {
            return null;
        }
    }
}
