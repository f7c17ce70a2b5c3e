package exlonggen.solver;

import java.util.ArrayList;
import java.util.List;

/** For each edge, the programs that took it or came nearest to it. */
final class Archive {
    private static final int SLOTS = 8;

    private static final class Shelf {
        float distance = Float.POSITIVE_INFINITY;
        /** A bit for each order of magnitude of the number of times that one run took it. */
        int counts;

        int improvements;
        int picks;
        /** The smallest and quickest at that distance. */
        Program best;

        long weight;
        /** Others as near, and those that did something new elsewhere. */
        final List<Program> others = new ArrayList<>();
    }

    private final Shelf[] shelves;
    private final Dice dice;

    Archive(int edges, Dice dice) {
        shelves = new Shelf[edges];
        this.dice = dice;
    }

    /** Files the run that has just ended. True if it took an edge as no run had before. */
    boolean add(Run run) {
        Program program = run.program;
        long weight = run.work / Run.OVERHEAD + program.size();
        boolean isNovel = false;
        for (int i = 0; i < Trace.seenCount; i++) {
            int edge = Trace.seen[i];
            Shelf shelf = shelves[edge] == null ? shelves[edge] = new Shelf() : shelves[edge];
            int hits = Trace.hits[edge];
            int count = hits < 3 ? hits : hits < 8 ? 4 : 8;
            isNovel |= (shelf.counts | count) != shelf.counts;
            shelf.counts |= count;
        }
        boolean drifts = dice.percent(6) && weight < 40;
        for (int i = 0; i < Trace.seenCount; i++) {
            Shelf shelf = shelves[Trace.seen[i]];
            float distance = Trace.distances[Trace.seen[i]];
            if (distance < shelf.distance) {
                // Small steps over a long way are no reason to go on.
                if (distance < 0.7f * shelf.distance) {
                    shelf.improvements++;
                    shelf.picks = 0;
                }
                if (distance == 0) {
                    shelf.others.clear();
                }
                shelf.distance = distance;
                shelf.best = program;
                shelf.weight = weight;
            } else if (distance == shelf.distance && weight < shelf.weight) {
                shelf.best = program;
                shelf.weight = weight;
            } else if (isNovel && (distance == 0 || shelf.distance > 0) || drifts && distance == shelf.distance) {
                if (shelf.others.size() < SLOTS) {
                    shelf.others.add(program);
                } else {
                    shelf.others.set(isNovel ? dice.nextInt(SLOTS) : dice.nextInt(3), program);
                }
            }
        }
        return isNovel;
    }

    boolean isSeen(int edge) {
        return shelves[edge] != null;
    }

    boolean isTaken(int edge) {
        return isSeen(edge) && shelves[edge].distance == 0;
    }

    int improvements(int edge) {
        return isSeen(edge) ? shelves[edge].improvements : 0;
    }

    /** How often it has been worked on since it last improved. */
    int picks(int edge) {
        return shelves[edge].picks;
    }

    Program pick(int edge) {
        Shelf shelf = shelves[edge];
        return shelf.picks++ == 0 || shelf.others.isEmpty() || dice.percent(25) ? shelf.best : dice.any(shelf.others);
    }
}
