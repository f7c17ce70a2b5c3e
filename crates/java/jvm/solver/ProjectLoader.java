package exlonggen.solver;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** Loads one copy of the classes under test and of their tests, with static state of its own. */
final class ProjectLoader extends ClassLoader {
    private final CodeMap code;
    private final TestClasses tests;
    private final boolean isInstrumented;
    private final Set<String> packages = new HashSet<>();
    private final Map<Op, Object> members = new HashMap<>();
    private final Map<Member, AccessibleObject> declarations = new HashMap<>();
    private final Map<Class<?>, Class<?>> classes = new HashMap<>();

    /** A loader that is not instrumented serves for looking at declarations, and runs nothing. */
    ProjectLoader(CodeMap code, TestClasses tests, boolean isInstrumented) {
        super(ProjectLoader.class.getClassLoader());
        this.code = code;
        this.tests = tests;
        this.isInstrumented = isInstrumented;
        setDefaultAssertionStatus(true);
    }

    ProjectLoader fresh() {
        return new ProjectLoader(code, tests, true);
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        ClassFile file = code.classes.getOrDefault(name, tests.classes.get(name));
        if (file == null) {
            return super.loadClass(name, resolve);
        }
        synchronized (getClassLoadingLock(name)) {
            Class<?> loaded = findLoadedClass(name);
            boolean hasProbes = isInstrumented && code.classes.containsKey(name);
            return loaded != null ? loaded : define(name, hasProbes ? code.instrumented(name) : file.bytes);
        }
    }

    Class<?> define(String name, byte[] bytes) {
        String packageName = name.substring(0, Math.max(0, name.lastIndexOf('.')));
        try {
            // Java 8 does not do this by itself.
            if (packages.add(packageName)) {
                definePackage(packageName, null, null, null, null, null, null, null);
            }
        } catch (IllegalArgumentException known) {
            // A parent has it.
        }
        return defineClass(name, bytes, 0, bytes.length, ProjectLoader.class.getProtectionDomain());
    }

    /** This loader's class of the same name. */
    Class<?> own(Class<?> type) throws ClassNotFoundException {
        if (!(type.getClassLoader() instanceof ProjectLoader)) {
            return type;
        }
        Class<?> own = classes.get(type);
        if (own == null) {
            own = type.isArray()
                    ? Array.newInstance(own(type.getComponentType()), 0).getClass()
                    : loadClass(type.getName());
            classes.put(type, own);
        }
        return own;
    }

    Class<?>[] own(Class<?>[] types) throws ClassNotFoundException {
        Class<?>[] own = types.clone();
        for (int i = 0; i < own.length; i++) {
            own[i] = own(own[i]);
        }
        return own;
    }

    /** This loader's constructor, method or field that is declared as another loader's is. */
    @SuppressWarnings("unchecked")
    <T extends AccessibleObject & Member> T own(T member) throws ReflectiveOperationException {
        AccessibleObject found = declarations.get(member);
        if (found == null) {
            Class<?> owner = own(member.getDeclaringClass());
            if (member instanceof Constructor) {
                found = owner.getDeclaredConstructor(own(((Constructor<?>) member).getParameterTypes()));
            } else if (member instanceof Method) {
                found = owner.getDeclaredMethod(member.getName(), own(((Method) member).getParameterTypes()));
            } else {
                found = owner.getDeclaredField(member.getName());
            }
            if (!Types.isJdk(owner)) {
                found.setAccessible(true);
            }
            declarations.put(member, found);
        }
        return (T) found;
    }

    /** Likewise for an operation. */
    Object member(Op op) throws ReflectiveOperationException {
        Object member = members.get(op);
        if (member == null) {
            if (op.kind == Op.Kind.STUB) {
                member = StubClass.define(op.stub, this);
                ((AccessibleObject) member).setAccessible(true);
            } else {
                member = op.member instanceof Field ? own((Field) op.member) : own((Executable) op.member);
            }
            members.put(op, member);
        }
        return member;
    }
}
