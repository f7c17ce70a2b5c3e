package exlonggen.solver;

import static org.objectweb.asm.Opcodes.*;

import exlonggen.CheckProbes;
import exlonggen.Probe;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The compiled code under test: its edges, who calls whom, and who changes which field. */
final class CodeMap {
    /** An instruction, in its method. */
    static final class Place {
        final CompiledMethod method;
        final int index;

        Place(CompiledMethod method, int index) {
            this.method = method;
            this.index = index;
        }

        Instruction instruction() {
            return method.code[index];
        }
    }

    /** The names of the methods that change a library's object. */
    static final Pattern CHANGES = Pattern.compile("(add|put|remove|clear|set|push|pop|poll|offer|append|insert|close"
            + "|increment|decrement|compareAndSet|getAnd|read|next|write|flip).*");

    final Map<String, ClassFile> classes;
    /** The method that holds each edge. */
    final List<CompiledMethod> owners = new ArrayList<>();
    /** By the name and descriptor of the callee. Making a lambda counts as calling it. */
    private final Map<String, List<Place>> calls = new HashMap<>();
    /** By the name of the field alone, so that a builder's field stands for that of its product. */
    private final Map<String, Set<CompiledMethod>> writers = new HashMap<>();

    private final Map<Integer, List<Place>> statements = new HashMap<>();

    private final Map<CompiledMethod, Boolean> changers = new HashMap<>();
    private final Map<CompiledMethod, Boolean> fileWriters = new HashMap<>();
    private final Map<String, byte[]> instrumented = new HashMap<>();

    CodeMap(Path folder) throws IOException {
        classes = read(folder);
        Map<Integer, int[]> switches = new HashMap<>();
        for (ClassFile file : classes.values()) {
            for (CompiledMethod method : file.methods()) {
                index(method, switches);
            }
        }
        Trace.prepare(owners.size());
        switches.forEach((edge, cases) -> Trace.cases[edge] = cases);
    }

    static Map<String, ClassFile> read(Path folder) throws IOException {
        Map<String, ClassFile> classes = new TreeMap<>();
        try (Stream<Path> files = Files.walk(folder)) {
            for (Path path :
                    files.filter(file -> file.toString().endsWith(".class")).collect(Collectors.toList())) {
                try {
                    ClassFile file = new ClassFile(Files.readAllBytes(path));
                    if (path.endsWith(file.name.replace('.', '/') + ".class")
                            && !folder.relativize(path).startsWith("META-INF")) {
                        classes.put(file.name, file);
                    }
                } catch (IOException | RuntimeException resource) {
                    // A resource that is named like a class, and is none.
                }
            }
        }
        return classes;
    }

    private int addEdges(CompiledMethod method, int count) {
        owners.addAll(Collections.nCopies(count, method));
        return owners.size() - count;
    }

    private void index(CompiledMethod method, Map<Integer, int[]> switches) {
        Instruction[] code = method.code;
        method.edge = addEdges(method, 1);
        int end = placeChecks(method);
        for (CompiledMethod.Handler handler : method.handlers) {
            handler.edge = addEdges(method, 1);
        }
        String lastRead = null;
        for (int i = 0; i < end; i++) {
            Instruction instruction = code[i];
            Reference callee = instruction.callee;
            if (instruction.isConditional()) {
                instruction.edge = addEdges(method, 2);
            } else if (instruction.isSwitch()) {
                instruction.edge = addEdges(method, instruction.targets.length);
                switches.put(instruction.edge, instruction.cases);
            } else if (callee != null && callee.owner.equals(Probe.class.getName())) {
                markProbe(method, i);
            } else if (callee != null) {
                calls.computeIfAbsent(callee.signature(), key -> new ArrayList<>())
                        .add(new Place(method, i));
                if (lastRead != null && changesJdkObject(instruction)) {
                    writers.computeIfAbsent(lastRead, key -> new LinkedHashSet<>())
                            .add(method);
                }
            } else if (instruction.opcode == PUTFIELD || instruction.opcode == PUTSTATIC) {
                writers.computeIfAbsent(instruction.reference.name, key -> new LinkedHashSet<>())
                        .add(method);
            } else if (instruction.opcode == GETFIELD) {
                lastRead = instruction.reference.name;
            }
        }
        method.endEdge = owners.size();
    }

    /**
     * Takes the handlers that `CheckProbes` has added out of the method's own, and gives the index at which their code
     * starts. A check's place is its call, or the push of the boolean at which it fails, to which a branch leads.
     */
    private int placeChecks(CompiledMethod method) {
        Instruction[] code = method.code;
        int end = code.length;
        for (CompiledMethod.Handler handler : method.handlers) {
            int start = handler.target;
            if (start + CheckProbes.THROWN >= code.length || !code[start + CheckProbes.FAILURE].callsProbe("failure")) {
                continue;
            }
            end = Math.min(end, start);
            Object mark = code[start + CheckProbes.FAILURE + 1].constant;
            int place = handler.start;
            for (int i = 0; i < handler.start; i++) {
                if (mark.equals(code[i].constant) && code[i + 1].opcode == POP) {
                    code[i].constant = null;
                    place = i;
                }
            }
            int number = (Integer) mark - Probe.MARK;
            code[start + CheckProbes.THROWN].statement = number;
            statements.computeIfAbsent(number, key -> new ArrayList<>()).add(new Place(method, place));
        }
        int ownEnd = end;
        method.handlers.removeIf(handler -> handler.target >= ownEnd || handler.start >= ownEnd);
        Arrays.stream(code, end, code.length).forEach(instruction -> instruction.constant = null);
        return end;
    }

    private static boolean changesJdkObject(Instruction call) {
        return call.isCall()
                && call.opcode != INVOKESTATIC
                && call.reference.owner.startsWith("java.")
                && CHANGES.matcher(call.reference.name).matches();
    }

    /** Finds the number that a call of `Probe` was given, which is no constant of the project's. */
    private void markProbe(CompiledMethod method, int call) {
        Instruction[] code = method.code;
        boolean isThrow = code[call].reference.name.equals("thrown");
        for (int i = call - 1; i >= 0; i--) {
            int number = code[i].constant instanceof Integer ? (Integer) code[i].constant ^ Probe.MARK : -1;
            if (!isThrow || number >>> 20 == 0) {
                code[i].constant = null;
                if (isThrow) {
                    code[call].statement = number;
                    statements.computeIfAbsent(number, key -> new ArrayList<>()).add(new Place(method, call));
                }
                return;
            }
        }
    }

    /** Where a target is: nowhere if it is dead code, and twice in a `finally`. */
    List<Place> placesOf(int statement) {
        return statements.getOrDefault(statement, Collections.emptyList());
    }

    /** The calls of any method with this one's name and descriptor. */
    List<Place> callsLike(CompiledMethod method) {
        return calls.getOrDefault(method.signature, Collections.emptyList());
    }

    Set<CompiledMethod> writersOf(String field) {
        return writers.getOrDefault(field, Collections.emptySet());
    }

    CompiledMethod resolve(String owner, String signature) {
        for (ClassFile file = classes.get(owner); file != null; file = classes.get(file.superName)) {
            CompiledMethod method = file.method(signature);
            if (method != null) {
                return method;
            }
        }
        return null;
    }

    List<CompiledMethod> callees(CompiledMethod method) {
        List<CompiledMethod> found = new ArrayList<>();
        for (Instruction instruction : method.code) {
            Reference callee = instruction.callee;
            CompiledMethod body = callee == null ? null : resolve(callee.owner, callee.signature());
            if (body != null) {
                found.add(body);
            }
        }
        return found;
    }

    /** Whether a call of it may change an object that already exists. */
    boolean changesState(CompiledMethod method) {
        return changers.computeIfAbsent(method, key -> reachedFrom(method, own -> !own.isConstructor()).stream()
                .anyMatch(own -> own.code.length == 0 || Arrays.stream(own.code).anyMatch(CodeMap::changesObject)));
    }

    private static boolean changesObject(Instruction instruction) {
        return instruction.opcode == PUTFIELD
                || instruction.opcode == PUTSTATIC
                || changesJdkObject(instruction) && !instruction.reference.owner.startsWith("java.lang.String");
    }

    /** Whether it, or anything that it calls, holds a call that may change files. */
    boolean mayWrite(CompiledMethod start) {
        return fileWriters.computeIfAbsent(start, key -> reachedFrom(start, own -> true).stream()
                .flatMap(method -> Arrays.stream(method.code))
                .filter(Instruction::isCall)
                .anyMatch(call -> UnsafeCall.changesFiles(
                        UnsafeCall.of(call.reference, classes.containsKey(call.reference.owner)))));
    }

    /** A method and all that it calls, as far as they count. */
    private List<CompiledMethod> reachedFrom(CompiledMethod start, Predicate<CompiledMethod> counts) {
        List<CompiledMethod> reached = Lists.filtered(Collections.singletonList(start), counts);
        Set<CompiledMethod> seen = new HashSet<>(reached);
        for (int i = 0; i < reached.size(); i++) {
            callees(reached.get(i)).stream().filter(counts).filter(seen::add).forEach(reached::add);
        }
        return reached;
    }

    /** Null for a class that is not under test. */
    synchronized byte[] instrumented(String name) {
        ClassFile file = classes.get(name);
        return file == null
                ? null
                : instrumented.computeIfAbsent(name, key -> Instrumenter.instrument(file, classes.keySet()));
    }
}
