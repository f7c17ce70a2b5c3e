package exlonggen.solver;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import org.objectweb.asm.Opcodes;

/** The calls that a test in one package can make in order to run some methods, nearest first. */
final class EntryPoints {
    static final class Entry {
        final Op op;
        /** The class that the receiver needs in order to run the right code; null if there is none. */
        final Class<?> receiver;
        /** Where no test can name that class: the calls that lead to the making of one. */
        final List<Entry> creators;

        final int depth;

        Entry(Op op, Class<?> receiver, List<Entry> creators, int depth) {
            this.op = op;
            this.receiver = receiver;
            this.creators = creators;
            this.depth = depth;
        }
    }

    private static final class Visit {
        final CompiledMethod method;
        final Class<?> receiver;
        final int depth;
        final int order;

        Visit(CompiledMethod method, Class<?> receiver, int depth, int order) {
            this.method = method;
            this.receiver = receiver;
            this.depth = depth;
            this.order = order;
        }
    }

    /** A call through one of the JDK's types may go anywhere, and counts as so many frames. */
    private static final int VAGUE_CALL = 4;

    final List<Entry> list = new ArrayList<>();
    /** The methods on the way, each with its distance in frames. */
    final Map<CompiledMethod, Integer> depths = new LinkedHashMap<>();
    /** For each of those, the calls of it. */
    final Map<CompiledMethod, List<CodeMap.Place>> callers = new LinkedHashMap<>();

    private final Map<Class<?>, List<Entry>> creatorsByClass = new LinkedHashMap<>();
    private final Catalog catalog;
    private final String packageName;
    /** How many creators of creators are still to be looked for. */
    private final int generations;

    EntryPoints(Catalog catalog, String packageName, Collection<CompiledMethod> methods, int limit, int generations) {
        this.catalog = catalog;
        this.packageName = packageName;
        this.generations = generations;
        PriorityQueue<Visit> pending = new PriorityQueue<>(
                Comparator.<Visit>comparingInt(visit -> visit.depth).thenComparingInt(visit -> visit.order));
        int order = 0;
        for (CompiledMethod method : methods) {
            pending.add(new Visit(method, null, 0, order++));
        }
        while (!pending.isEmpty() && list.size() < limit && depths.size() < 5 * limit) {
            Visit visit = pending.poll();
            Class<?> own = catalog.load(visit.method.file.name);
            if (own == null || depths.putIfAbsent(visit.method, visit.depth) != null) {
                continue;
            }
            Class<?> receiver = visit.receiver != null && own.isAssignableFrom(visit.receiver) ? visit.receiver : own;
            add(visit.method, receiver, visit.depth);
            List<CodeMap.Place> calls = new ArrayList<>();
            for (CodeMap.Place call : catalog.code.callsLike(visit.method)) {
                int frames = frames(call, visit.method, own);
                if (frames > 0) {
                    calls.add(call);
                    boolean isOverload =
                            call.method.name.equals(visit.method.name) && call.method.file == visit.method.file;
                    int depth = visit.depth + (call.method.isSynthetic() || isOverload ? 0 : frames);
                    pending.add(new Visit(call.method, receiver, depth, order++));
                    addLambda(call, visit.depth);
                }
            }
            callers.put(visit.method, calls);
        }
    }

    /** How far a call is from running `method`; 0 if it never does. */
    private int frames(CodeMap.Place call, CompiledMethod method, Class<?> own) {
        Instruction instruction = call.instruction();
        String owner = instruction.callee.owner;
        CompiledMethod named = catalog.code.resolve(owner, method.signature);
        if (named == method || method.isConstructor() || method.isStatic() || Modifier.isPrivate(method.access)) {
            return named == method ? 1 : 0;
        }
        Class<?> type = catalog.load(owner);
        if (type == null || type == Object.class || instruction.opcode == Opcodes.INVOKESPECIAL && named != null) {
            return 0;
        }
        boolean isInherited = named == null && own.isAssignableFrom(type);
        return !isInherited && !type.isAssignableFrom(own) ? 0 : Types.isJdk(type) ? VAGUE_CALL : 1;
    }

    private void add(CompiledMethod method, Class<?> receiver, int depth) {
        if (method.isInitializer() || Modifier.isPrivate(method.access)) {
            return;
        } else if (method.isConstructor() && Modifier.isAbstract(method.file.access)) {
            catalog.stubs(catalog.load(method.file.name)).stream()
                    .limit(1)
                    .forEach(stub -> add(stub, null, new ArrayList<>(), depth));
            return;
        }
        boolean isHidden = !Types.allows(Types.home(receiver), packageName);
        if (Types.home(receiver) != null || !method.isSynthetic()) {
            boolean needsCreators = isHidden && !method.isStatic() && !method.isConstructor();
            String through =
                    isHidden || method.isConstructor() || method.isStatic() ? method.file.name : receiver.getName();
            Op op = catalog.op(new Reference(through, method.name, method.descriptor));
            add(op, receiver, needsCreators ? creators(receiver) : new ArrayList<>(), depth);
        }
    }

    /** The calls that lead to the making of an object of a class under test, whatever type they declare. */
    List<Entry> creators(Class<?> type) {
        return creatorsByClass.computeIfAbsent(type, key -> {
            ClassFile file = catalog.code.classes.get(type.getName());
            return file == null
                    ? new ArrayList<>()
                    : creators(Lists.filtered(file.methods(), CompiledMethod::isConstructor));
        });
    }

    private void add(Op op, Class<?> receiver, List<Entry> creators, int depth) {
        if (op != null && op.isUsable(packageName)) {
            list.add(new Entry(op, op.hasReceiver ? receiver : null, creators, depth));
        }
    }

    /** A lambda that is returned or stored is run by a call of its interface's method. */
    private void addLambda(CodeMap.Place call, int depth) {
        Instruction instruction = call.instruction();
        if (instruction.opcode != Opcodes.INVOKEDYNAMIC) {
            return;
        }
        String descriptor = instruction.reference.descriptor;
        Class<?> type = catalog.load(descriptor
                .substring(descriptor.indexOf(')') + 2, descriptor.length() - 1)
                .replace('/', '.'));
        List<Entry> creators = type == null ? new ArrayList<>() : creators(Collections.singleton(call.method));
        creators.removeIf(creator -> !type.isAssignableFrom(creator.op.type));
        if (!creators.isEmpty()) {
            Stub.abstractMethods(type).forEach(method -> add(catalog.op(method, type), type, creators, depth));
        }
    }

    private List<Entry> creators(Collection<CompiledMethod> makers) {
        List<Entry> creators = new ArrayList<>();
        if (generations == 0) {
            return creators;
        }
        EntryPoints entries = new EntryPoints(catalog, packageName, makers, 10, generations - 1);
        creators.addAll(entries.list);
        // What an initialiser or a constructor makes is kept in a field.
        for (CompiledMethod method : Lists.filtered(
                new ArrayList<>(entries.depths.keySet()), own -> own.isInitializer() || own.isConstructor())) {
            List<Reference> members = new ArrayList<>(method.file.fields());
            method.file.methods().stream()
                    .filter(getter -> getter.descriptor.startsWith("()L"))
                    .forEach(getter -> members.add(getter.reference()));
            members.stream()
                    .map(catalog::op)
                    .filter(op -> op != null && op.type != Object.class && op.isUsable(packageName))
                    .forEach(op -> creators.add(new Entry(
                            op, op.hasReceiver ? catalog.load(method.file.name) : null, new ArrayList<>(), 0)));
        }
        creators.removeIf(creator -> creator.op.type.isPrimitive());
        return creators;
    }
}
