package exlonggen.solver;

import java.util.List;

/** Runs the search's programs under one class loader at a time, and counts their work. */
final class Runs {
    /** After so much work the classes are loaded anew, in case a run has spoilt their static state. */
    private static final long LOADER_LIFE = 24_000_000;

    ProjectLoader loader;
    /** In units of fuel. */
    long work;

    private long loaderStart;

    Runs(ProjectLoader loader) {
        this.loader = loader;
    }

    void renewLoader() {
        loader = loader.fresh();
        loaderStart = work;
    }

    void renewOldLoader() {
        if (work - loaderStart > LOADER_LIFE) {
            renewLoader();
        }
    }

    Run execute(Program program) {
        return execute(program, loader);
    }

    Run execute(Program program, ProjectLoader in) {
        // Loading the project's classes may run long loops outside their initialisers.
        int fuel = in == loader ? Trace.FUEL : 20 * Trace.FUEL;
        Run run = new Run(program, in, fuel);
        if (Trace.readUnordered && !run.statements.isEmpty()) {
            Trace.reverses = true;
            List<Integer> otherwise = new Run(program, in, fuel).statements;
            Trace.reverses = false;
            // Once more, since `Trace` has to tell of the run that is given.
            run = new Run(program, in, fuel);
            run.restsOnOrder = run.statements.retainAll(otherwise);
        }
        work += run.work;
        Runtime heap = Runtime.getRuntime();
        if (run.thrown instanceof OutOfMemoryError && heap.totalMemory() - heap.freeMemory() > heap.maxMemory() / 2) {
            renewLoader();
        }
        return run;
    }
}
