package exlonggen;

import java.io.File;
import java.io.IOException;
import java.security.Security;
import java.util.Collections;
import java.util.Map;

/** Answers the parent's requests, one at a time. The parent draws the conclusions. */
public final class Worker {
    private final Javac javac = new Javac();
    private Map<String, byte[]> compiled = Collections.emptyMap();
    /** Made of those classes when they first run. */
    private Candidate candidate;
    private ProjectClasses project;

    private Worker() {}

    public static void main(String[] arguments) {
        try {
            Channel.muteSystemStreams();
            Worker worker = new Worker();
            for (Json request = Channel.receive(); request != null; request = Channel.receive()) {
                worker.answer(request);
            }
        } catch (Throwable fault) {
            Channel.abort(fault);
        }
        Runtime.getRuntime().halt(0);
    }

    private void answer(Json request) throws IOException, InterruptedException, ReflectiveOperationException {
        switch (request.text("do")) {
            case "open":
                project = new ProjectClasses(request.list("main"), request.list("tests"));
                // A look-up that the JDK answered from memory would go unseen.
                Security.setProperty("networkaddress.cache.ttl", "0");
                Security.setProperty("networkaddress.cache.negative.ttl", "0");
                break;
            case "compile":
                Javac.Result result = javac.compile(request);
                compiled = result.classes;
                candidate = null;
                Channel.send(new Json().with("errors", result.errors));
                break;
            case "warm":
                javac.compile(request.object("with"));
                break;
            case "agent":
                Agent.writeJar(request.text("output"), request.text("asm"));
                break;
            case "services":
                Modules.registerServices(request.text("descriptor"), request.text("output"));
                break;
            case "hidden":
                Modules.listHidden(request.text("descriptor"), request.list("class_path"), request.text("output"));
                break;
            case "signatures":
                Signatures.read(request).forEach(own -> Channel.send(new Json().with("class", own)));
                Channel.send(new Json());
                break;
            case "checks":
                CheckProbes.probeFolder(request.text("folder"), request.list("files"));
                Channel.send(new Json().with("errors", Collections.emptyList()));
                break;
            case "watch":
                CatchProbes.watchFolders(request.list("folders"));
                CatchProbes.watchAssertions(request.list("class_path"), new File(request.text("output")));
                Channel.send(new Json().with("errors", Collections.emptyList()));
                break;
            case "test":
                candidate = candidate != null ? candidate : new Candidate(project, compiled, request.text("class"));
                Channel.send(new SingleTest(candidate, request).run());
                break;
            case "suite":
                new Suite(project, request).run();
                break;
            default:
                throw new IllegalArgumentException(request.text("do"));
        }
    }
}
