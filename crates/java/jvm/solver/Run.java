package exlonggen.solver;

import java.io.File;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.ServiceConfigurationError;
import java.util.Set;
import java.util.concurrent.Callable;

/** One execution of a program, by reflection. `Trace` holds the rest of what it did, until the next one. */
final class Run {
    private static final int MAX_ARRAY = 1 << 17;
    /** What a run costs before any probe, in units of fuel. */
    static final int OVERHEAD = 400;

    private static final int FIXTURE_OVERHEAD = 1600;

    /** Of each node that was evaluated without an exception. */
    final Map<Node, Object> values = new IdentityHashMap<>();
    /** As far as it ran: if anything was thrown, it ends with the call that threw. */
    Program program;

    Throwable thrown;
    /** The throw statements that threw that very object. */
    final List<Integer> statements = new ArrayList<>();
    /** False if it was cut short, or asked for what Java does not allow. */
    boolean isValid = true;
    /** The edge of the first method under test that the last call entered, or -1. */
    int entered;

    /** It reached a throw that it does not reach with `Set.of` in another order. */
    boolean restsOnOrder;

    /** A mock or a stub has thrown what it was told to. */
    boolean hasDoubleFailed;

    /** Why a class could not be initialised, if that ended it. */
    String failedStart;

    final Mocks mocks = new Mocks();
    /** Null if the program uses none. */
    Fixture.Instance fixture;
    /** The fields of the fixture that hold mocks. */
    final Set<Op> fixtureMocks = new HashSet<>();
    /** Of a request: Spring's answer, or else the exception in which it let the handler's own escape. */
    Request.Response response;

    Class<?> wrapper;

    long work;
    final ProjectLoader loader;
    private Node current;
    private Path folder;

    Run(Program whole, ProjectLoader loader, int fuel) {
        this.loader = loader;
        program = whole;
        Trace.reset(fuel);
        Thread.currentThread().setContextClassLoader(loader);
        int done = 0;
        Watchdog.phase++;
        try {
            if (whole.fixture() != null) {
                open(whole.fixture());
            }
            for (; done < whole.steps.size(); done++) {
                mocks.step = done;
                evaluate(whole.steps.get(done));
            }
        } catch (InvocationTargetException failure) {
            thrown = failure.getCause();
            failedStart = Initializers.explain(thrown);
        } catch (ReflectiveOperationException
                | RuntimeException
                | LinkageError
                | VirtualMachineError
                | Trace.Abort misfit) {
            isValid = false;
            failedStart = Initializers.explain(misfit);
        }
        if (Thread.currentThread() != Trace.runner) {
            throw Trace.ABORT;
        }
        close();
        Watchdog.phase++;
        String effect = Trace.fileCall == null ? null : Effects.take();
        if (effect != null) {
            Trace.unsafeCall = effect + " (" + Trace.fileCall + ")";
            Effects.undo();
        }
        isValid &= !Thread.interrupted() & !Trace.isAborted & effect == null;
        hasDoubleFailed = Trace.hasDoubleFailed;
        entered = whole.last().is(Op.Kind.REQUEST) ? whole.last().op.request.handler.edge : Trace.firstMethod;
        work = OVERHEAD + (fixture == null ? 0 : FIXTURE_OVERHEAD) + fuel - Math.max(0, Trace.fuel);
        for (int i = 0; isValid && i < Trace.thrown.size(); i++) {
            if (Trace.thrown.get(i) == thrown && thrown != null) {
                statements.add(Trace.throwers.get(i));
            }
        }
        if (thrown instanceof VirtualMachineError && statements.isEmpty()) {
            isValid = false;
            work += Trace.FUEL;
        }
        if (thrown != null && current != whole.last()) {
            program = Program.of(whole.steps.subList(0, done), current);
        }
    }

    /** For set-up, which may take long the first time, and tells nothing of the way to a throw. */
    static <T> T unrecorded(Callable<T> action) {
        int before = Trace.initializers++;
        try {
            return action.call();
        } catch (Exception | LinkageError | AssertionError | ServiceConfigurationError failure) {
            throw Trace.abort();
        } finally {
            Trace.initializers = before;
        }
    }

    private void open(Fixture wanted) {
        Watchdog.current = wanted.start;
        if (wanted.start.op.wouldStall(wanted.start)) {
            throw Trace.abort();
        }
        fixture = new Fixture.Instance();
        unrecorded(() -> {
            wanted.open(fixture, this);
            for (Op member : wanted.members) {
                boolean isKnown = program.last() != wanted.start;
                if (isKnown ? wanted.mocks.contains(member) : Mocks.isMock(fixture.values.get(member))) {
                    fixtureMocks.add(member);
                    if (!member.isShared()) {
                        mocks.watch(Node.call(member), fixture.values.get(member));
                    }
                }
            }
            return null;
        });
    }

    private void close() {
        Watchdog.isPatient = false;
        Trace.initializers = 1;
        for (AutoCloseable resource : fixture == null ? Collections.<AutoCloseable>emptyList() : fixture.resources) {
            try {
                resource.close();
            } catch (Exception | LinkageError failed) {
                // If the class's clean-up objects to the test, its check will say so.
            }
        }
        Trace.initializers = 0;
        mocks.release();
        if (folder != null) {
            Effects.remove(folder.toFile());
        }
    }

    /** A temporary one, which lasts as long as the run. */
    Path folder() {
        folder = folder != null ? folder : unrecorded(() -> Files.createTempDirectory("test"));
        return folder;
    }

    /** Whether it has a `File`, a `Path` or a string for something that exists, as the working folder does. */
    boolean namesExistingFile() {
        return program.nodes().stream()
                .map(node -> node.value != null ? node.value : values.get(node))
                .filter(value ->
                        value instanceof File || value instanceof Path || value instanceof String && !value.equals(""))
                .anyMatch(path -> Types.isJdk(path.getClass())
                        && new File(path.toString()).getAbsoluteFile().exists());
    }

    private Object evaluate(Node node) throws ReflectiveOperationException {
        if (node.kind == Node.Kind.LITERAL) {
            if (node.value instanceof String) {
                String text = (String) node.value;
                Trace.namesPaths |= text.indexOf('/') >= 0 || text.indexOf('\\') >= 0 || text.contains("..");
                // As a literal is, for code that compares with ==.
                return text.length() < 2 ? text.intern() : text;
            }
            return node.value instanceof Class ? loader.own((Class<?>) node.value) : node.value;
        }
        Object value = values.get(node);
        if (value == null && !values.containsKey(node)) {
            Object[] operands = new Object[node.operands.length];
            for (int i = 0; i < operands.length; i++) {
                operands[i] = evaluate(node.operands[i]);
            }
            current = node;
            value = node.kind == Node.Kind.CALL ? call(node, operands) : array(node, operands);
            values.put(node, value);
        }
        return value;
    }

    private Object array(Node node, Object[] operands) throws ClassNotFoundException {
        int length = node.kind == Node.Kind.ARRAY ? operands.length : (Integer) operands[0];
        if (length > MAX_ARRAY) {
            throw Trace.abort();
        }
        Object array = Array.newInstance(loader.own(node.type.getComponentType()), length);
        for (int i = 0; node.kind == Node.Kind.ARRAY && i < length; i++) {
            Array.set(array, i, operands[i]);
        }
        return array;
    }

    private Object call(Node node, Object[] operands) throws ReflectiveOperationException {
        Op op = node.op;
        if (op.wouldStall(node)) {
            throw Trace.abort();
        }
        Watchdog.current = node;
        Object member = op.member == null ? null : loader.member(op);
        Object receiver = op.hasReceiver ? operands[0] : op.fixture != null ? fixture.test : null;
        Trace.firstMethod = -1;
        if (op.owner == Files.class
                && (folder == null || !((Path) operands[0]).normalize().startsWith(folder))) {
            throw Trace.abort();
        }
        switch (op.kind) {
            case MOCK:
                return mock(node);
            case STUBBING:
                mocks.stub(receiver, (Method) member, Arrays.copyOfRange(operands, 1, operands.length), op.fails);
                return null;
            case FOLDER:
                return folder();
            case REQUEST:
                Object mockMvc = unrecorded(() -> op.fixture.mockMvc(fixture, loader));
                Watchdog.isPatient = true;
                op.request.send(mockMvc, operands, this);
                return null;
            case FIELD:
                return op.fixture != null ? fixture.values.get(op) : ((Field) member).get(receiver);
            case ASSIGNMENT:
                ((Field) member).set(receiver, operands[1]);
                return null;
            case METHOD:
                return ((Method) member)
                        .invoke(receiver, op.hasReceiver ? Arrays.copyOfRange(operands, 1, operands.length) : operands);
            case STUB:
                return ((Constructor<?>) member).newInstance(op.stub.arguments(operands, loader));
            default:
                return ((Constructor<?>) member).newInstance(operands);
        }
    }

    private Object mock(Node node) throws ReflectiveOperationException {
        Object mock = null;
        try {
            mock = Mocks.create(loader.own(node.type));
        } finally {
            if (mock == null) {
                node.op.giveUp();
            }
        }
        mocks.watch(node, mock);
        return mock;
    }
}
