package exlonggen;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.ProtectionDomain;
import java.util.HashMap;
import java.util.Map;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;

/** Leads each use of the clock, a variable, the order of {@code Set.of} and the JVM's exit through {@link Hooks}. */
public final class Agent implements ClassFileTransformer {
    private static final String[] CLOCK = {
        "java/lang/System.currentTimeMillis", "jdk/internal/misc/VM.getNanoTimeAdjustment"
    };
    private static final String[] ORDER = {
        "java/util/ImmutableCollections.SALT32L",
        "java/util/ImmutableCollections.SALT",
        "java/util/ImmutableCollections.REVERSE"
    };
    private static final String[] ELSEWHERE = {
        CLOCK[0],
        "java/lang/System.getenv",
        "java/net/InetAddress.getLocalHost",
        "java/lang/Runtime.availableProcessors",
        "java/lang/Runtime.maxMemory"
    };
    private static final String[] AT_EXIT = {
        "java/io/DeleteOnExitHook.add",
        "java/lang/ApplicationShutdownHooks.add",
        "java/lang/ApplicationShutdownHooks.remove"
    };
    /** The JDK's other readings of the clock only time its own work. */
    private static final String[] CALENDARS = {
        "java/time/Clock",
        "java/util/Date",
        "java/util/Calendar",
        "java/util/GregorianCalendar",
        "java/util/Timer",
        "sun/util/locale/provider/CalendarProviderImpl"
    };
    private static final String[] LEFT_ALONE = {"java/", "javax/", "jdk/", "sun/", "com/sun/", "exlonggen/"};
    /** By class, the methods through which the JDK gets to files, processes, native code and the network. */
    private static final String[] EXITS = {
        "java/io/File isInvalid deleteOnExit",
        "java/nio/file/Path register",
        "java/nio/file/Files provider",
        "java/nio/channels/FileChannel open",
        "java/nio/channels/AsynchronousFileChannel open",
        "java/lang/ProcessBuilder start startPipeline",
        "java/lang/ProcessHandleImpl destroyProcess",
        "java/lang/System load loadLibrary",
        "java/util/prefs/Preferences userRoot systemRoot",
        "java/awt/Desktop getDesktop",
        "java/sql/DriverManager getConnection",
        "java/net/InetAddress getAllByName",
        "java/net/NetworkInterface getNetworkInterfaces networkInterfaces",
        "java/net/Socket connect bind",
        "java/net/ServerSocket bind",
        "java/net/DatagramSocket bind connect send",
        "java/nio/channels/SocketChannel open",
        "java/nio/channels/ServerSocketChannel open",
        "java/nio/channels/DatagramChannel open",
        "java/nio/channels/AsynchronousSocketChannel open",
        "java/net/http/HttpClient newBuilder"
    };

    private final Map<String, String> exits = new HashMap<>();

    private Agent(boolean guardsExits) {
        for (String line : guardsExits ? EXITS : new String[0]) {
            exits.put(line.substring(0, line.indexOf(' ')), line + " ");
        }
    }

    /** The argument is {@code unwatched} where the parent cannot see system calls, so that we have to stop them. */
    public static void premain(String argument, Instrumentation jvm) throws IOException, UnmodifiableClassException {
        Hooks.present = Surroundings.INSTANCE;
        Agent agent = new Agent("unwatched".equals(argument));
        // A class that the rewriting needs must not be loaded in the middle of it.
        Redirects.redirect(Redirects.guard(hooksClass(), " enter "), ELSEWHERE);
        jvm.addTransformer(agent, true);
        for (Class<?> loaded : jvm.getAllLoadedClasses()) {
            String name = loaded.getName().replace('.', '/');
            boolean isDue = agent.exits.containsKey(name) || loaded.getClassLoader() == null && members(name) != null;
            if (isDue && jvm.isModifiableClass(loaded) && name.indexOf("$$Lambda") < 0 && !loaded.isArray()) {
                jvm.retransformClasses(loaded);
            }
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (name == null) {
            return null;
        }
        String[] members = members(name);
        byte[] rewritten = exits.containsKey(name)
                ? Redirects.guard(bytes, exits.get(name))
                : members == null ? bytes : Redirects.redirect(bytes, members);
        return rewritten == bytes ? null : rewritten;
    }

    private static String[] members(String name) {
        boolean iterates = name.contains("NIterator") || name.contains("Set12");
        if (iterates && name.startsWith("java/util/ImmutableCollections$")) {
            return ORDER;
        } else if (name.equals("java/io/File") || name.equals("java/lang/Runtime")) {
            return AT_EXIT;
        }
        return startsWithAny(name, CALENDARS) ? CLOCK : startsWithAny(name, LEFT_ALONE) ? null : ELSEWHERE;
    }

    static boolean startsWithAny(String name, String[] starts) {
        for (String start : starts) {
            if (name.startsWith(start)) {
                return true;
            }
        }
        return false;
    }

    /**
     * The jar that {@code -javaagent} takes, which holds only the hooks. It puts itself on the boot class path, and the
     * jar {@code asm} beside it too: from there a class loads unverified, and with no Java code that we might rewrite.
     */
    static void writeJar(String file, String asm) throws IOException {
        Manifest manifest = new Manifest();
        manifest.getMainAttributes().putValue("Manifest-Version", "1.0");
        manifest.getMainAttributes().putValue("Premain-Class", Agent.class.getName());
        manifest.getMainAttributes().putValue("Can-Retransform-Classes", "true");
        manifest.getMainAttributes().putValue("Boot-Class-Path", Paths.get(file).getFileName() + " " + asm);
        try (OutputStream out = Files.newOutputStream(Paths.get(file));
                JarOutputStream jar = new JarOutputStream(out, manifest)) {
            jar.putNextEntry(new JarEntry(Redirects.HOOKS + ".class"));
            jar.write(hooksClass());
        }
    }

    private static byte[] hooksClass() throws IOException {
        try (InputStream in = ClassLoader.getSystemResourceAsStream(Redirects.HOOKS + ".class")) {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            for (int next = in.read(); next >= 0; next = in.read()) {
                bytes.write(next);
            }
            return bytes.toByteArray();
        }
    }
}
