package exlonggen.solver;

import java.util.ArrayList;
import java.util.List;

/** Strings that the class under test makes itself, such as a token that it later reads. */
final class Producers {
    private static final int MAX_PRODUCERS = 4;

    private Producers() {}

    /** Calls on the receiver of `last`, or on its class, with new arguments. */
    static List<Node> beside(Node last, Catalog catalog, Generator generator) {
        List<Node> calls = new ArrayList<>();
        for (CompiledMethod method : last.op.body == null ? new ArrayList<CompiledMethod>() : last.op.body.file.methods()) {
            Op op = method.descriptor.endsWith(")Ljava/lang/String;") && !method.name.matches("toString|get.*")
                    ? catalog.op(method.reference())
                    : null;
            if (op != null
                    && !op.name().equals(last.op.name())
                    && op.isUsable(generator.goal.packageName)
                    && (last.op.hasReceiver || !op.hasReceiver)
                    && calls.size() < MAX_PRODUCERS) {
                calls.add(generator.call(op, op.hasReceiver ? last.operands[0] : null, null, 1));
            }
        }
        return calls;
    }

    /** With a letter added, which is how a person spoils a token. */
    static Node spoilt(Node text, Catalog catalog) {
        return Node.call(catalog.op(Jdk.CONCAT, String.class), text, Node.literal("x"));
    }
}
