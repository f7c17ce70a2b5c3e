package exlonggen;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.maven.eventspy.EventSpy;

/** A Maven extension that describes a build, or has it judge some tests. It needs no plugin. */
public final class MavenSpy implements EventSpy {
    /** What is done with Maven's events. */
    interface Task {
        void onEvent(String type, MavenObject event) throws ReflectiveOperationException, IOException;

        Json answer();
    }

    private Task task;
    private String fault;

    /** Maven makes it. */
    public MavenSpy() {}

    @Override
    public void init(Context context) throws IOException, ReflectiveOperationException {
        String request = System.getenv("EXLONG_GEN_REQUEST");
        task = request == null
                ? new DescribeTask(new MavenObject(context).call("getData").call("get", "plexus"))
                : new VerifyTask(
                        Json.parse(new String(Files.readAllBytes(Paths.get(request)), StandardCharsets.UTF_8)));
    }

    @Override
    public void onEvent(Object anything) {
        // The resolver's threads send other events while a task waits for them, so those take no lock.
        if (anything.getClass().getSimpleName().endsWith("ExecutionEvent")) {
            onExecutionEvent(anything);
        }
    }

    private synchronized void onExecutionEvent(Object anything) {
        try {
            MavenObject event = new MavenObject(anything);
            task.onEvent(event.call("getType").text(), event);
        } catch (ReflectiveOperationException | IOException | RuntimeException problem) {
            fault = String.valueOf(problem.getCause() == null ? problem : problem.getCause());
            if (task instanceof VerifyTask) {
                // Maven would go on, and start tests that are not contained.
                close();
                Runtime.getRuntime().halt(1);
            }
        }
    }

    @Override
    public void close() {
        byte[] answer = task.answer().with("fault", fault).toString().getBytes(StandardCharsets.UTF_8);
        try {
            Files.write(Paths.get(System.getenv("EXLONG_GEN_ANSWER")), answer);
        } catch (IOException problem) {
            System.err.println("exlong-gen cannot write its answer: " + problem);
        }
    }
}
