package exlonggen.solver;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Why classes could not be initialised. The JVM tells only the first caller, so it is remembered for the others. */
final class Initializers {
    private static final String LATER = "Could not initialize class ";
    private static final Map<String, String> REASONS = new ConcurrentHashMap<>();

    private Initializers() {}

    static boolean readsVariable(Reference call) {
        return call.owner.equals("java.lang.System") && call.signature().startsWith("getenv(Ljava/lang/String;)");
    }

    /** In words for the user. Null if what ended a run is something else. */
    static String explain(Throwable thrown) {
        if (thrown instanceof NoClassDefFoundError) {
            return REASONS.get(String.valueOf(thrown.getMessage()).replace(LATER, ""));
        } else if (!(thrown instanceof ExceptionInInitializerError) || thrown.getCause() == null) {
            return null;
        }
        String variable = Trace.unsetVariable;
        String why = variable == null
                ? "does not start: its initialiser throws "
                        + thrown.getCause().getClass().getName()
                : "does not start without the variable " + variable + "; pass --env " + variable;
        String reason = null;
        for (StackTraceElement frame : thrown.getCause().getStackTrace()) {
            if (frame.getMethodName().equals("<clinit>")) {
                reason = reason == null ? frame.getClassName() + " " + why : reason;
                REASONS.put(frame.getClassName(), reason);
            }
        }
        return reason;
    }
}
