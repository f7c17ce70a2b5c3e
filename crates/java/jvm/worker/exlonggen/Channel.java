package exlonggen;

import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.List;

/** The line to our parent, over the standard streams, which the project's code must therefore not get. */
public final class Channel {
    private static final BufferedReader REQUESTS =
            new BufferedReader(new InputStreamReader(new FileInputStream(FileDescriptor.in), StandardCharsets.UTF_8));
    private static final OutputStream REPLIES = new FileOutputStream(FileDescriptor.out);
    private static final PrintStream ERRORS = System.err;
    private static volatile boolean inputWasRead;

    private Channel() {}

    /** Gives {@link System} an empty input and outputs that lead nowhere. */
    public static void muteSystemStreams() {
        inputWasRead = false;
        System.setIn(new InputStream() {
            @Override
            public int read() {
                inputWasRead = true;
                return -1;
            }
        });
        System.setOut(nowhere());
        System.setErr(nowhere());
    }

    /** Whether anybody has read {@code System.in} since the streams were muted. */
    public static boolean inputWasRead() {
        return inputWasRead;
    }

    /** Null when there will be no more. */
    public static Json receive() throws IOException {
        String line = REQUESTS.readLine();
        return line == null ? null : Json.parse(line);
    }

    public static synchronized void send(Json reply) {
        try {
            // The first line end closes whatever native code may have printed.
            REPLIES.write(("\n" + reply + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException parentIsGone) {
            Runtime.getRuntime().halt(1);
        }
    }

    /** What this process has touched outside itself since the last call, worst first. Null if nobody watches. */
    public static List<Json> takeEffects() {
        try {
            // The parent watches our system calls, and answers this one itself.
            Path effects = Files.readSymbolicLink(Paths.get("/.exlong-gen/effects"));
            return Json.parse("{\"all\":" + effects + "}").list("all");
        } catch (IOException | RuntimeException unwatched) {
            return null;
        }
    }

    /** Ends this JVM for a fault of ours, which the parent shows. */
    public static void abort(Throwable fault) {
        try {
            fault.printStackTrace(ERRORS);
        } finally {
            Runtime.getRuntime().halt(70);
        }
    }

    private static PrintStream nowhere() {
        return new PrintStream(new OutputStream() {
            @Override
            public void write(int oneByte) {}

            @Override
            public void write(byte[] bytes, int offset, int length) {}
        });
    }
}
