package exlonggen.solver;

import exlonggen.Probe;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The exceptions that ended one goal's runs early, of which the commonest is what stands in its way. */
final class Obstacles {
    private static final Pattern NULL_FIELD = Pattern.compile("because \"this\\.(\\w+)\" is null");
    private static final int MAX_KINDS = 40;

    private final Map<String, Integer> counts = new LinkedHashMap<>();
    private int runs;

    void add(Run run, CodeMap code) {
        runs++;
        StackTraceElement[] frames = run.thrown == null ? new StackTraceElement[0] : Probe.stackOf(run.thrown);
        for (StackTraceElement frame : frames) {
            if (code.classes.containsKey(frame.getClassName())) {
                String text = describe(run, frame, code);
                if (counts.size() < MAX_KINDS || counts.containsKey(text)) {
                    counts.merge(text, 1, Integer::sum);
                }
                return;
            }
        }
    }

    /** A message is never quoted, since it may hold a secret. */
    private static String describe(Run run, StackTraceElement frame, CodeMap code) {
        String place = frame.getFileName() + ":" + frame.getLineNumber();
        Class<?> kind = run.thrown.getClass();
        Matcher field = NULL_FIELD.matcher(kind == NullPointerException.class ? "" + run.thrown.getMessage() : "");
        if (!field.find()) {
            return "most tries end before it, with " + kind.getSimpleName() + " at " + place;
        }
        boolean isSet =
                code.writersOf(field.group(1)).stream().anyMatch(own -> own.file.name.equals(frame.getClassName()));
        return "`" + field.group(1) + "` is null at " + place
                + (isSet ? ", and no way was found to set it" : ", and nothing sets it")
                + (Mocks.ARE_AVAILABLE ? "" : "; with Mockito among the test dependencies it could be mocked");
    }

    /** Null unless one ended most of the runs. */
    String commonest() {
        return counts.entrySet().stream()
                .filter(own -> 2 * own.getValue() > runs)
                .map(Map.Entry::getKey)
                .findFirst()
                .orElse(null);
    }
}
