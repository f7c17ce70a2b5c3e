package exlonggen.solver;

import java.util.ArrayList;
import java.util.List;

/** For each edge, the programs that took it or came nearest to it. */
final class Archive {
    private static final int SLOTS = 8;

    private static final class Bucket {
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

    private final Bucket[] buckets;
    private final Randomness random;

    Archive(int edges, Randomness random) {
        buckets = new Bucket[edges];
        this.random = random;
    }

    /** Files the run that has just ended. True if it took an edge as no run had before. */
    boolean add(Run run) {
        Program program = run.program;
        long weight = run.work / Run.OVERHEAD + program.size();
        boolean isNovel = false;
        for (int i = 0; i < Trace.seenCount; i++) {
            int edge = Trace.seen[i];
            Bucket bucket = buckets[edge] == null ? buckets[edge] = new Bucket() : buckets[edge];
            int hits = Trace.hits[edge];
            int count = hits < 3 ? hits : hits < 8 ? 4 : 8;
            isNovel |= (bucket.counts | count) != bucket.counts;
            bucket.counts |= count;
        }
        boolean drifts = random.percent(6) && weight < 40;
        for (int i = 0; i < Trace.seenCount; i++) {
            Bucket bucket = buckets[Trace.seen[i]];
            float distance = Trace.distances[Trace.seen[i]];
            if (distance < bucket.distance) {
                // Small steps over a long way are no reason to go on.
                if (distance < 0.7f * bucket.distance) {
                    bucket.improvements++;
                    bucket.picks = 0;
                }
                if (distance == 0) {
                    bucket.others.clear();
                }
                bucket.distance = distance;
                bucket.best = program;
                bucket.weight = weight;
            } else if (distance == bucket.distance && weight < bucket.weight) {
                bucket.best = program;
                bucket.weight = weight;
            } else if (isNovel && (distance == 0 || bucket.distance > 0) || drifts && distance == bucket.distance) {
                if (bucket.others.size() < SLOTS) {
                    bucket.others.add(program);
                } else {
                    bucket.others.set(isNovel ? random.nextInt(SLOTS) : random.nextInt(3), program);
                }
            }
        }
        return isNovel;
    }

    boolean isSeen(int edge) {
        return buckets[edge] != null;
    }

    boolean isTaken(int edge) {
        return isSeen(edge) && buckets[edge].distance == 0;
    }

    int improvements(int edge) {
        return isSeen(edge) ? buckets[edge].improvements : 0;
    }

    /** How often it has been worked on since it last improved. */
    int picks(int edge) {
        return buckets[edge].picks;
    }

    Program pick(int edge) {
        Bucket bucket = buckets[edge];
        return bucket.picks++ == 0 || bucket.others.isEmpty() || random.percent(25)
                ? bucket.best
                : random.any(bucket.others);
    }
}
