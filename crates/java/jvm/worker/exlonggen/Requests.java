package exlonggen;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;

/**
 * What Spring's MockMvc is made to call: which exception a request ended in, and whether the test then asked for the
 * response's status. Spring's types are known by name only, so that any version serves.
 */
public final class Requests {
    /** The classes that {@link #addProbes} changes. */
    static final String[] WATCHED = {
        "org/springframework/test/web/servlet/TestDispatcherServlet",
        "org/springframework/mock/web/MockHttpServletResponse"
    };
    /** The sites of an exception that Spring got, and of one whose response had its status asserted. */
    private static final String RESPONSE = "response";

    private static final String STATUS = "status";
    private static final String[] STATUS_ASSERTIONS = {
        "org.springframework.test.web.servlet.result.StatusResultMatchers",
        "org.springframework.test.web.servlet.assertj."
    };
    /** The parent lists the targets that are a {@code @Valid} there, as a JSON object on each line. */
    private static final String VALIDATED = "exlonggen/validated.jsonl";

    private static volatile ProjectClasses project;
    private static volatile boolean falsifiesStatus;
    /** Of the latest request. */
    private static volatile Throwable failure;

    private static List<Json> validated;

    private Requests() {}

    /** If it {@code falsifies}, the tests get a wrong status for each request that ends in an exception. */
    static void watch(ProjectClasses classes, boolean falsifies) {
        project = classes;
        falsifiesStatus = falsifies;
        failure = null;
    }

    public static void started() {
        failure = null;
    }

    /** Gives the exception that Spring is to handle in place of this one. */
    public static Exception failed(Object handler, Exception thrown) {
        Throwable handled = thrown;
        for (int target : rejectedTargets(handler, thrown)) {
            Throwable substitute = Probe.note(target, thrown);
            handled = substitute != thrown && substitute instanceof Exception ? substitute : handled;
        }
        failure = Probe.unwrapped(handled);
        Probe.caught(failure, RESPONSE);
        return (Exception) handled;
    }

    /** Gives the status that the caller of {@code getStatus} gets. */
    public static int status(int status) {
        // The solver sends requests too, and watches none.
        Throwable thrown = project == null ? null : failure;
        StackTraceElement[] stack = thrown == null ? new StackTraceElement[0] : new Throwable().getStackTrace();
        String caller = stack.length > 2 ? stack[2].getClassName() : "";
        if (caller.isEmpty() || !Agent.startsWithAny(caller, STATUS_ASSERTIONS) && !project.isTest(caller)) {
            return status;
        }
        Probe.caught(thrown, STATUS);
        return !falsifiesStatus ? status : status / 100 == 2 ? 500 : 200;
    }

    private static List<Integer> rejectedTargets(Object handler, Exception thrown) {
        List<Integer> targets = new ArrayList<>();
        Object method = validated().isEmpty() ? null : ask(handler, "getMethod");
        for (Json target : method instanceof Method ? validated() : new ArrayList<Json>()) {
            if (isHandler((Method) method, target) && rejects(thrown, (Method) method, target.number("parameter"))) {
                targets.add(target.number("throw"));
            }
        }
        return targets;
    }

    private static boolean isHandler(Method method, Json target) {
        List<String> types = target.list("types");
        Class<?>[] own = method.getParameterTypes();
        boolean isIt = method.getName().equals(target.text("method")) && own.length == types.size();
        for (int index = 0; isIt && index < own.length; index++) {
            // The type is left open where it is a variable.
            isIt = types.get(index) == null || types.get(index).equals(own[index].getSimpleName());
        }
        return isIt && inherits(method.getDeclaringClass(), target.text("class"));
    }

    private static boolean inherits(Class<?> type, String name) {
        return type != null
                && (type.getName().equals(name)
                        || inherits(type.getSuperclass(), name)
                        || Arrays.stream(type.getInterfaces()).anyMatch(parent -> inherits(parent, name)));
    }

    /** Whether the exception is Spring's for a constraint that this argument breaks. */
    private static boolean rejects(Exception thrown, Method handler, int parameter) {
        String kind = thrown.getClass().getName();
        if (kind.endsWith(".HandlerMethodValidationException")) {
            Object results = ask(thrown, "getParameterValidationResults");
            return items(results != null ? results : ask(thrown, "getAllValidationResults")).stream()
                    .anyMatch(result -> isAt(ask(result, "getMethodParameter"), parameter));
        } else if (!kind.startsWith("org.springframework.")) {
            return false;
        }
        Object errors = ask(thrown, "getBindingResult");
        if (errors == null) {
            return false;
        }
        Object own = ask(thrown, "getParameter");
        // For a form, Spring 5 throws a BindException, which names no parameter.
        boolean isIt = own != null
                ? isAt(own, parameter)
                : handler.getParameterTypes()[parameter].isInstance(ask(errors, "getTarget"));
        // A value that cannot be converted is rejected without the annotation too.
        return isIt
                && items(ask(errors, "getAllErrors")).stream()
                        .noneMatch(error -> Boolean.TRUE.equals(ask(error, "isBindingFailure")));
    }

    private static boolean isAt(Object methodParameter, int index) {
        return Integer.valueOf(index).equals(ask(methodParameter, "getParameterIndex"));
    }

    private static List<?> items(Object list) {
        return list instanceof List ? (List<?>) list : new ArrayList<>();
    }

    /** Null if there is no such object or getter. */
    private static Object ask(Object object, String getter) {
        try {
            Method method = object.getClass().getMethod(getter);
            method.setAccessible(true);
            return method.invoke(object);
        } catch (ReflectiveOperationException | RuntimeException absent) {
            return null;
        }
    }

    private static synchronized List<Json> validated() {
        if (validated == null) {
            try (InputStream in = ClassLoader.getSystemResourceAsStream(VALIDATED)) {
                BufferedReader lines = new BufferedReader(new InputStreamReader(in, StandardCharsets.UTF_8));
                validated = lines.lines().map(Json::parse).collect(Collectors.toList());
            } catch (IOException unreadable) {
                throw new IllegalStateException(unreadable);
            }
        }
        return validated;
    }

    /** An {@link Bytecode.Editor} for the classes that are {@link #WATCHED}. */
    static boolean addProbes(ClassNode owner, MethodNode method, boolean wasTooLarge) {
        InsnList code = new InsnList();
        if (method.name.equals("service")) {
            code.add(call("started", "()V"));
        } else if (method.name.equals("processHandlerException")) {
            code.add(new VarInsnNode(Opcodes.ALOAD, 3));
            code.add(new VarInsnNode(Opcodes.ALOAD, 4));
            code.add(call("failed", "(Ljava/lang/Object;Ljava/lang/Exception;)Ljava/lang/Exception;"));
            code.add(new VarInsnNode(Opcodes.ASTORE, 4));
        } else if (method.name.equals("getStatus")) {
            for (AbstractInsnNode node : method.instructions.toArray()) {
                if (node.getOpcode() == Opcodes.IRETURN) {
                    method.instructions.insertBefore(node, call("status", "(I)I"));
                }
            }
        } else {
            return false;
        }
        method.instructions.insert(code);
        method.maxStack = Math.max(method.maxStack, 2);
        return true;
    }

    private static MethodInsnNode call(String name, String descriptor) {
        return new MethodInsnNode(Opcodes.INVOKESTATIC, "exlonggen/Requests", name, descriptor);
    }
}
