package exlonggen.solver;

import static org.objectweb.asm.Opcodes.GETSTATIC;

import exlonggen.Json;
import exlonggen.Probe;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** What tells one failure from its neighbours. Only the code's own constants and the test's values are ever quoted. */
final class Evidence {
    private static final Pattern PLACEHOLDER =
            Pattern.compile("[\u0001\u0002\r\n]|%(\\d+\\$)?[-#+ 0,(]*\\d*(\\.\\d+)?[a-zA-Z]|\\{\\w*}");
    private static final Pattern WORD = Pattern.compile("[A-Za-z0-9]+");
    private static final Pattern TELLING = Pattern.compile(
            "(?i)(get)?(http|raw)?(status(code)?|(error|exit|response|result)?(code|type|kind|key)|error|reason)");
    /** Stands for the variable that holds the exception. */
    private static final String EXCEPTION = "#";

    private static final int MAX_WHOLE = 120;
    private static final int ENOUGH_LETTERS = 8;
    private static final int MAX_PROPERTIES = 2;

    private final Goal goal;
    private final Run run;
    private final Catalog catalog;
    private final Set<String> constants = new LinkedHashSet<>();
    /** The message, if nothing in it can vary; else null. */
    final String whole;
    /** Otherwise its longest stretch in which nothing can vary, or null. */
    final String stretch;
    /** One constant in the message, or null. */
    final String part;
    /** The message with a gap for each value, or null. */
    final String wording;
    /** A message that {@link #properties} found in place of the usual one, or null. */
    String elsewhere;

    Evidence(Goal goal, Run run, Catalog catalog) {
        this.run = run;
        this.catalog = catalog;
        this.goal = goal;
        // The exception's getters have probes, and the last run may have left them no fuel.
        Trace.reset(Trace.FUEL);
        if (goal.validated < 0) {
            readConstants(goal);
            constants.addAll(catalog.messages.of(constants));
        }
        String message = message(run.thrown);
        List<String> parts = new ArrayList<>();
        constants.forEach(constant -> parts.addAll(Arrays.asList(PLACEHOLDER.split(constant))));
        parts.removeIf(own -> message == null || letters(own) < 2 || !message.contains(own));
        parts.sort(Comparator.comparingInt(own -> -own.length()));
        String longest = parts.isEmpty() || letters(parts.get(0)) < 4 ? null : parts.get(0);
        String first = parts.stream()
                .filter(own -> letters(own) >= ENOUGH_LETTERS)
                .min(Comparator.comparingInt(own -> message.indexOf(own)))
                .orElse(longest);
        boolean isWhole = message != null && !message.isEmpty() && constants.contains(message);
        String known = isWhole ? message : longest == null ? null : longestKnown(message, parts);
        whole = known != null && known.equals(message) ? message : null;
        stretch = known == null || whole != null ? null : Excerpt.of(known);
        part = isWhole || first == null ? null : Excerpt.of(first);
        wording = isWhole
                ? message
                : longest == null
                        ? null
                        : blanked(
                                        message,
                                        Lists.filtered(
                                                parts, own -> own.contains(" ") || message.contains("'" + own + "'")))
                                .replaceAll("\n+", "{}");
    }

    static long letters(String text) {
        return text.chars().filter(Character::isLetter).count();
    }

    static String message(Throwable thrown) {
        try {
            return thrown.getMessage();
        } catch (RuntimeException | Trace.Abort broken) {
            return null;
        }
    }

    /** Of the methods that hold the throw, those that they call, and the classes whose constants they use. */
    private void readConstants(Goal goal) {
        Set<CompiledMethod> methods = new LinkedHashSet<>();
        goal.places.forEach(place -> methods.add(place.method));
        for (int depth = 0; depth < 3; depth++) {
            new ArrayList<>(methods).forEach(method -> methods.addAll(catalog.code.callees(method)));
        }
        methods.addAll(goal.entries.depths.keySet());
        for (CompiledMethod method : new ArrayList<>(methods)) {
            for (Instruction instruction : method.code) {
                if (instruction.opcode == GETSTATIC) {
                    methods.add(catalog.code.resolve(instruction.reference.owner, "<clinit>()V"));
                }
            }
        }
        // A library's check words its own message.
        for (StackTraceElement frame : Probe.stackOf(run.thrown)) {
            Class<?> owner = catalog.load(frame.getClassName());
            if (owner != null && Types.isUnderTest(owner)) {
                break;
            } else if (owner != null) {
                methods.addAll(Library.compiled(owner, frame.getMethodName()));
            }
        }
        methods.add(catalog.code.resolve(run.thrown.getClass().getName(), "getMessage()Ljava/lang/String;"));
        methods.remove(null);
        for (CompiledMethod method : methods) {
            for (Instruction instruction : method.code) {
                boolean joins = instruction.bootstrapArguments != null && instruction.reference.name.startsWith("make");
                for (Object constant : joins ? instruction.bootstrapArguments : Arrays.asList(instruction.constant)) {
                    if (constant instanceof String) {
                        constants.add((String) constant);
                    }
                }
            }
        }
    }

    /** Of the stretches that are made of these constants, the test's values and punctuation. Null if none will do. */
    private String longestKnown(String message, List<String> parts) {
        List<String> known = new ArrayList<>(parts);
        for (Node node : run.program.nodes()) {
            Object value = node.kind == Node.Kind.LITERAL ? node.value : run.values.get(node);
            // A field's text may have come from a file of settings.
            ClassFile owner = node.op == null || node.op.member == null
                    ? null
                    : catalog.tests.classes.get(
                            node.op.member.getDeclaringClass().getName());
            boolean isSpelt = node.kind == Node.Kind.LITERAL
                    || node.isName()
                            && (value instanceof Number
                                    || value instanceof String && owner != null && owner.holds((String) value));
            if (value instanceof Enum || value != null && Literals.isLiteral(value.getClass()) && isSpelt) {
                known.add(Payload.scalar(value));
            } else if (node.value instanceof Class) {
                known.add(node.value.toString());
            }
        }
        List<String> stretches = Lists.filtered(
                Arrays.asList(blanked(message, known).split("[^ -~]+")),
                own -> own.length() <= MAX_WHOLE && Excerpt.of(own) != null);
        return stretches.stream()
                .max(Comparator.comparingLong(own -> letters(Excerpt.of(own))))
                .orElse(null);
    }

    /** With a line break in place of each letter of the words that are not known. */
    private static String blanked(String message, List<String> known) {
        BitSet covered = new BitSet();
        for (String own : Lists.filtered(known, text -> !text.isEmpty())) {
            for (int at = message.indexOf(own); at >= 0; at = message.indexOf(own, at + 1)) {
                covered.set(at, at + own.length());
            }
        }
        // A word counts only if all of it is known, since the 1 of a test is also in many a hash code.
        StringBuilder kept = new StringBuilder(message);
        for (Matcher word = WORD.matcher(message); word.find(); ) {
            if (covered.nextClearBit(word.start()) < word.end()) {
                kept.replace(word.start(), word.end(), word.group().replaceAll(".", "\n"));
            }
        }
        return kept.toString();
    }

    /** Its status or error code, each as an access and the Java for its value. `type` is what the test calls it. */
    List<Json> properties(Class<?> type, JavaText text) {
        List<Json> found = new ArrayList<>();
        Set<Object> seen = new HashSet<>(Arrays.asList(whole));
        Object entity = null;
        List<Member> members = new ArrayList<>(Lists.sorted(type.getMethods()));
        members.addAll(Lists.sorted(type.getFields()));
        members.sort(Comparator.comparingInt(member -> member.getName().length()));
        for (Member member : members) {
            boolean isMethod = member instanceof Method;
            boolean isUsable = !Modifier.isStatic(member.getModifiers())
                    && !Types.isJdk(member.getDeclaringClass())
                    && (!isMethod
                            || ((Method) member).getParameterCount() == 0
                                    && !Annotations.has((Method) member, "Deprecated"));
            // JAX-RS keeps the status in a response.
            boolean isResponse = isMethod && member.getName().equals("getResponse");
            Object value =
                    isUsable && (isResponse || TELLING.matcher(member.getName()).matches())
                            ? read(member, run.thrown)
                            : null;
            entity = isResponse && value != null ? ask(value, "getEntity") : entity;
            value = isResponse && value != null ? ask(value, "getStatus") : value;
            Node constant = value instanceof Enum ? catalog.constant(value, text.packageName) : null;
            boolean isKnown = constant != null || value instanceof Integer || constants.contains(value);
            if (isKnown && found.size() < MAX_PROPERTIES && seen.add(value) && !isRepeated(value, seen)) {
                Class<?> declared = isMethod ? ((Method) member).getReturnType() : ((Field) member).getType();
                found.add(new Json()
                        .with(
                                "access",
                                EXCEPTION + "." + member.getName()
                                        + (isResponse ? "().getStatus()" : isMethod ? "()" : ""))
                        .with(
                                "value",
                                constant != null
                                        ? text.type(constant.op.owner) + "." + constant.op.name()
                                        : declared == Integer.class
                                                ? "Integer.valueOf(" + value + ")"
                                                : text.literal(value, false)));
            }
        }
        if (found.isEmpty() && whole == null && part == null) {
            addText(run.thrown, EXCEPTION, found, text);
        } else if (entity != null && Types.isUnderTest(entity.getClass()) && text.canName(catalog.classOf(entity))) {
            String cast = "(" + text.type(catalog.classOf(entity)) + ") ";
            addText(entity, "(" + cast + EXCEPTION + ".getResponse().getEntity())", found, text);
        }
        return found;
    }

    /** For an exception that keeps its message in a property, or in a property of one. */
    private void addText(Object owner, String access, List<Json> found, JavaText text) {
        List<Op> getters = Lists.filtered(
                catalog.methods(catalog.classOf(owner)),
                op -> op.body != null && op.body.gets() != null && op.isUsable(text.packageName));
        getters.sort(Comparator.comparingInt(op -> op.body.file.methods().indexOf(op.body)));
        for (Op getter : getters) {
            Object value = found.size() < MAX_PROPERTIES ? read(getter.member, owner) : null;
            if (value instanceof String && constants.contains(value)) {
                found.add(new Json()
                        .with("access", access + "." + getter.name() + "()")
                        .with("value", text.literal(value, false)));
                elsewhere = ((String) value).contains(" ") ? (String) value : elsewhere;
            } else if (value != null && access.equals(EXCEPTION) && catalog.classOf(value) == getter.type) {
                addText(value, access + "." + getter.name() + "()", found, text);
            }
        }
    }

    /** A number beside the constant that stands for it says nothing more. */
    private static boolean isRepeated(Object value, Set<Object> seen) {
        return value instanceof Integer && seen.stream().anyMatch(other -> other instanceof Enum);
    }

    private Object read(Member member, Object owner) {
        try {
            return member instanceof Method
                    ? run.loader.own((Method) member).invoke(owner)
                    : run.loader.own((Field) member).get(owner);
        } catch (ReflectiveOperationException | RuntimeException | Trace.Abort unreadable) {
            return null;
        }
    }

    private static Object ask(Object response, String getter) {
        try {
            return Library.call(response, getter);
        } catch (ReflectiveOperationException none) {
            return null;
        }
    }

    /** The class of the cause, if the code wraps that or nothing else tells the failure. Else null. */
    Class<?> cause(JavaText text) {
        Throwable cause = run.thrown.getCause();
        if (cause == null || goal.validated >= 0) {
            return null;
        }
        boolean isMade = run.values.containsValue(cause);
        // Which subclass a library throws may change with its version.
        Class<?> caught = isMade ? null : goal.catches().caughtAs(catalog.classOf(cause));
        Class<?> type = caught != null ? caught : catalog.classOf(cause);
        boolean isTelling = isMade || !goal.catches().handlers.isEmpty() || whole == null && part == null;
        return isTelling && type != Throwable.class && text.canName(type) ? type : null;
    }
}
