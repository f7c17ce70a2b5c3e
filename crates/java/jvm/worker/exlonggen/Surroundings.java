package exlonggen;

import java.io.File;
import java.time.DayOfWeek;
import java.time.Year;
import java.time.YearMonth;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.AbstractMap;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TimeZone;
import java.util.concurrent.CopyOnWriteArrayList;

/** The time, zone, locale, variables and order of sets that one run gets, and which of them the project asked for. */
final class Surroundings extends Hooks {
    private static final String[] ZONES = {
        "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu", "America/New_York", "UTC"
    };
    private static final String[] LOCALES = {"de-DE", "tr-TR", "en-US"};
    private static final String[] LOGGERS = {
        "java.util.logging.", "org.slf4j.", "ch.qos.logback.", "org.apache.log4j.", "org.apache.logging."
    };
    /** These load classes for the project, whose result does not rest on what they do. */
    private static final String[] LOADERS = {
        "java.lang.ClassLoader",
        "java.lang.invoke.MethodHandleNatives",
        "java.net.URLClassLoader",
        "jdk.internal.loader.",
        "sun.misc.URLClassPath",
        "sun.net.www.protocol.file.",
        "java.util.ResourceBundle",
        "java.util.ServiceLoader",
        "org.mockito.internal.creation.",
        "exlonggen.ProjectClasses"
    };
    private static final int[] PROCESSORS = {1, 256, 4};
    private static final long[] HEAPS = {1L << 36, 1L << 27};
    private static final int MAX_CONSTANTS = 12;

    static final Surroundings INSTANCE = new Surroundings();

    /** The JDK's clock has only milliseconds here, so the rest comes from its timer. */
    private final long start = System.currentTimeMillis() * 1_000_000 - System.nanoTime();

    private final ThreadLocal<Boolean> isInHook = new ThreadLocal<>();
    private final Map<String, String> view = new View();
    /** By the name of each variable that the project has read, the class that did. */
    private final Map<String, String> readers = Collections.synchronizedMap(new LinkedHashMap<>());

    private final List<Object> exitTasks = new CopyOnWriteArrayList<>();

    private volatile ProjectClasses project;
    private volatile Map<String, String> variables = System.getenv();
    private volatile long shift;
    private volatile int salt = (int) System.nanoTime();
    private volatile boolean readClock;
    private volatile boolean readOrder;
    private volatile boolean readSize;
    private volatile int variant;
    private volatile boolean variesHeap;
    private volatile String reached;
    private String description;

    /** Stops a call that nothing else would. It is no {@code Exception}, which the project might take for its own. */
    private static final class Stopped extends Error {
        private static final long serialVersionUID = 1;
    }

    /** Variant 0 is the machine's own. {@link Globals} restores what this sets in the JVM. */
    void enter(ProjectClasses classes, Json request) {
        variant = request.number("variant");
        variesHeap = variant > 0 && !request.list("fixed").contains("heap");
        // The golden ratio spreads the starting points of sets evenly, and the last bit takes turns.
        salt = variant * 0x9e3779b9;
        description = "";
        if (variant > 0) {
            vary(request.list("fixed"));
        }
        if (request.has("variable")) {
            variables = new HashMap<>(System.getenv());
            variables.put(request.text("variable"), request.text("value"));
            variables.values().remove(null);
        }
        Chance.take();
        readers.clear();
        exitTasks.clear();
        readClock = false;
        readOrder = false;
        readSize = false;
        reached = null;
        project = classes;
    }

    /** Any 7 in a row have each weekday, and any 60 each minute, hour and day of the month. */
    private void vary(List<String> fixed) {
        if (!fixed.contains("zone")) {
            TimeZone.setDefault(TimeZone.getTimeZone(ZONES[(variant - 1) % ZONES.length]));
        }
        if (!fixed.contains("locale")) {
            Locale.setDefault(Locale.forLanguageTag(LOCALES[(variant - 1) % LOCALES.length]));
        }
        System.setProperty("user.name", "user" + variant);
        int day = 1 + variant * 13 % 31;
        int month = day == 29 && variant < 31 ? 2 : day > 28 ? 12 : 1 + variant * 5 % 12;
        YearMonth when = Year.now().plusYears(variant % 8 == 2 ? 40 : 1).atMonth(month);
        while (!when.isValidDay(day) || when.atDay(day).getDayOfWeek() != DayOfWeek.SUNDAY.plus(variant - 1)) {
            when = when.plusYears(1);
        }
        ZonedDateTime time =
                when.atDay(day).atTime(variant * 11 % 24, variant * 17 % 60).atZone(ZoneId.systemDefault());
        shift = time.toEpochSecond() * 1_000_000_000 - (start + System.nanoTime());
        description = time.format(DateTimeFormatter.ofPattern("EEEE yyyy-MM-dd 'at' HH:mm 'in' VV", Locale.ENGLISH))
                + ", locale "
                + Locale.getDefault().toLanguageTag();
    }

    /** Does now what the project has put off until the JVM ends, since in a build it would be done. */
    void runExitTasks() throws InterruptedException {
        for (Object task : exitTasks) {
            if (task instanceof Thread && ((Thread) task).getState() == Thread.State.NEW) {
                ((Thread) task).start();
                ((Thread) task).join();
            } else if (task instanceof String) {
                File file = new File((String) task);
                // A library may still need its temporary file, and a look at it shows whether its name is a fixed one.
                if (file.getAbsolutePath().startsWith(System.getProperty("java.io.tmpdir") + File.separator)) {
                    file.exists();
                } else {
                    file.delete();
                }
            }
        }
    }

    /** Says what the run asked for. */
    Json leave() {
        ProjectClasses classes = project;
        project = null;
        shift = 0;
        variables = System.getenv();
        List<Json> read = new ArrayList<>();
        for (Map.Entry<String, String> reader : new ArrayList<>(readers.entrySet())) {
            List<String> words = classes.strings(reader.getValue());
            words.removeIf(word -> !word.matches("[\\w.:/-]{1,24}") || readers.containsKey(word));
            List<String> values = words.subList(0, Math.min(MAX_CONSTANTS, words.size()));
            read.add(new Json().with("name", reader.getKey()).with("constants", values));
        }
        return new Json()
                .with("description", description)
                .with("year", Year.now().getValue())
                .with("clock", readClock)
                .with("order", readOrder)
                .with("random", Chance.take())
                .with("size", readSize)
                .with("variables", read)
                .with("reached", reached);
    }

    @Override
    protected long nanoseconds() {
        readClock = readClock || stackOfProject() != null;
        return start + System.nanoTime() + (shift == 0 || isForLogger() ? 0 : shift);
    }

    /** A logger keeps the real time, or it would roll its files over. */
    private static boolean isForLogger() {
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            if (Agent.startsWithAny(frame.getClassName(), LOGGERS)) {
                return true;
            }
        }
        return false;
    }

    @Override
    protected int salt() {
        readOrder = readOrder || stackOfProject() != null;
        return salt;
    }

    @Override
    protected int processors() {
        return asksSize() && variant > 0
                ? PROCESSORS[variant % PROCESSORS.length]
                : Runtime.getRuntime().availableProcessors();
    }

    @Override
    protected long heap() {
        return asksSize() && variesHeap ? HEAPS[variant % HEAPS.length] : Runtime.getRuntime().maxMemory();
    }

    private boolean asksSize() {
        boolean isProject = stackOfProject() != null;
        readSize |= isProject;
        return isProject;
    }

    @Override
    protected Map<String, String> variables() {
        return view;
    }

    @Override
    protected void reachOutside(boolean mustStop) {
        List<StackTraceElement> stack = stackOfProject();
        if (stack != null) {
            StackTraceElement call = stack.get(Math.max(0, stack.size() - 2));
            reached = mustStop ? call.getClassName() + "." + call.getMethodName() : "InetAddress.getLocalHost";
            if (mustStop) {
                throw new Stopped();
            }
        }
    }

    /** A library's shutdown hook would end it for the later runs too, so only the project's own count. */
    @Override
    protected void atExit(Object task, boolean isWanted) {
        List<StackTraceElement> stack = stackOfProject();
        if (!isWanted) {
            exitTasks.remove(task);
        } else if (stack != null) {
            if (task instanceof String || stack.get(stack.size() - 2).getClassName().equals("java.lang.Runtime")) {
                exitTasks.add(task);
            }
        }
    }

    /** The frames as far as the project's nearest, if the project is the cause of this call during a run. */
    private List<StackTraceElement> stackOfProject() {
        ProjectClasses classes = project;
        if (classes == null || isInHook.get() != null) {
            return null;
        }
        isInHook.set(true);
        try {
            List<StackTraceElement> frames = new ArrayList<>();
            for (StackTraceElement frame : new Throwable().getStackTrace()) {
                frames.add(frame);
                if (classes.isLoaded(frame.getClassName())) {
                    return frames;
                } else if (frame.getMethodName().equals("<clinit>")
                        || Agent.startsWithAny(frame.getClassName(), LOADERS)
                        || Agent.startsWithAny(frame.getClassName(), LOGGERS)) {
                    return null;
                }
            }
            return null;
        } finally {
            isInHook.remove();
        }
    }

    /** A library may keep it, and still sees each run's variables. */
    private final class View extends AbstractMap<String, String> {
        @Override
        public String get(Object name) {
            List<StackTraceElement> stack = readers.containsKey(name) ? null : stackOfProject();
            if (stack != null) {
                readers.put(name.toString(), stack.get(stack.size() - 1).getClassName());
            }
            return variables.get(Objects.requireNonNull(name));
        }

        @Override
        public boolean containsKey(Object name) {
            return get(name) != null;
        }

        /** Code that copies them all may go on to use any name that it spells out. */
        @Override
        public Set<Entry<String, String>> entrySet() {
            ProjectClasses classes = project;
            List<StackTraceElement> stack = stackOfProject();
            if (stack != null) {
                String reader = stack.get(stack.size() - 1).getClassName();
                for (String word : classes.strings(reader)) {
                    if (word.matches("[A-Z][A-Z0-9_]+")) {
                        readers.put(word, reader);
                    }
                }
            }
            return Collections.unmodifiableMap(variables).entrySet();
        }
    }
}
