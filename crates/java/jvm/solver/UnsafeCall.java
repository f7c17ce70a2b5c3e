package exlonggen.solver;

import java.util.regex.Pattern;

/** What a test must not do, since it will run uncontained in its owner's build. A run ends just before it. */
enum UnsafeCall {
    EXIT("ends the JVM", "lang\\.(System|Runtime)#(exit|halt)"),
    PROCESS("starts a process", "lang\\.(Runtime#exec|ProcessBuilder#start.*)|awt\\.Desktop#.*"),
    NETWORK(
            "uses the network",
            "net\\.(URL#(open.*|getContent)|InetAddress#get(All)?ByName|InetAddress#getLocalHost"
                    + "|(Server|Datagram|Multicast)?Socket#.*|InetSocketAddress#<init>|http\\.HttpClient#send.*)"
                    + "|nio\\.channels\\..*(Socket|Datagram)Channel#open"),
    /** Allowed like {@link #WRITE}, since it may be one in memory. */
    DATABASE("opens a database", "sql\\.DriverManager#getConnection"),
    /** Allowed like {@link #READ} where {@link Effects} tells afterwards whether it was a log or a temporary file. */
    WRITE(
            "may change files",
            "io\\.(FileOutputStream|FileWriter|RandomAccessFile)#<init>"
                    + "|io\\.Print(Writer|Stream)#<init>\\(Ljava/(io/File|lang/String);.*"
                    + "|io\\.File#(mkdirs?|create.*)|nio\\.channels\\..*FileChannel#open"
                    + "|nio\\.file\\.Files#(write.*|create.*|copy|new(OutputStream|BufferedWriter|ByteChannel))"),
    /** Allowed only after a temporary file, or the search would soon have no project left to run in. */
    REMOVE("may delete or move files", "io\\.File#(delete.*|renameTo|set.*)|nio\\.file\\.Files#(delete.*|move|set.*)"),
    INPUT("reads standard input", "lang\\.System#(in|console)"),
    SETTING(
            "changes a setting of the JVM",
            "lang\\.System#(set.*|clearProperty|gc)|lang\\.Runtime#(addShutdownHook|gc)"
                    + "|util\\.(Locale|TimeZone)#setDefault"),
    /** Allowed while few threads have been left behind. */
    THREAD(
            "starts too many threads",
            "lang\\.Thread#start|util\\.Timer#<init>"
                    + "|util\\.concurrent\\.\\w*Executor\\w*#(execute|submit|invoke.*|schedule.*)"),
    /** Allowed unless one of the run's strings could lead out of the working folder. */
    READ(
            "reads files elsewhere",
            "io\\.(FileInputStream|FileReader)#<init>|io\\.File#(exists|is.*|list.*|length|can.*)"
                    + "|nio\\.file\\.Files#.*|util\\.(zip\\.Zip|jar\\.Jar)File#<init>");

    private static final UnsafeCall[] ALL = values();
    private static final Pattern FILE_PARAMETER = Pattern.compile("\\(.*Ljava/(io/File|nio/file/Path);.*\\).*");

    final String description;
    private final Pattern members;

    UnsafeCall(String description, String members) {
        this.description = description;
        this.members = Pattern.compile("java\\.(" + members + ")(\\(.*)?");
    }

    static boolean changesFiles(UnsafeCall unsafeCall) {
        return unsafeCall == WRITE || unsafeCall == REMOVE;
    }

    static boolean usesFile(Reference call) {
        UnsafeCall met = of(call, true);
        return met == READ || met == WRITE;
    }

    /** Null if there is none. What a library does with a file cannot be seen, so we take it for the worst. */
    static UnsafeCall of(Reference member, boolean isUnderTest) {
        String owner = member.owner;
        if (!isUnderTest
                && !owner.isEmpty()
                && !owner.startsWith("java")
                && FILE_PARAMETER.matcher(member.descriptor).matches()) {
            return REMOVE;
        }
        if (!owner.startsWith("java.") || owner.startsWith("java.lang.String")) {
            return null;
        }
        String name = owner + "#" + member.name + (member.descriptor.startsWith("(") ? member.descriptor : "");
        for (UnsafeCall unsafeCall : ALL) {
            if (unsafeCall.members.matcher(name).matches()) {
                return unsafeCall;
            }
        }
        return null;
    }
}
