package exlonggen.solver;

import java.lang.reflect.Type;
import java.util.Map;

/** An expression of a test. It never changes, and one that is used twice stands for one object. */
final class Node {
    enum Kind {
        /** A primitive, a string, a class or null. */
        LITERAL,
        CALL,
        /** An array of the operands. */
        ARRAY,
        /** An array as long as the operand says. */
        BLANK_ARRAY
    }

    private static final Node[] NONE = {};

    final Kind kind;
    final Object value;
    final Op op;
    /** Its static type, erased; null for `null`. */
    final Class<?> type;

    final Node[] operands;
    /** What may stand in each operand's place. An array has one type for all, and a mock has its own. */
    private final Type[] slots;

    private Node(Kind kind, Object value, Op op, Class<?> type, Node[] operands, Type[] slots) {
        this.kind = kind;
        this.value = value;
        this.op = op;
        this.type = type;
        this.operands = operands;
        this.slots = slots;
    }

    static Node literal(Object value) {
        return new Node(Kind.LITERAL, value, null, value == null ? null : Types.unboxed(value.getClass()), NONE, null);
    }

    static Node call(Op op, Node... operands) {
        return call(op, op.parameters, operands);
    }

    static Node call(Op op, Type[] slots, Node[] operands) {
        return new Node(Kind.CALL, null, op, op.type, operands, slots);
    }

    static Node array(Type element, Node... elements) {
        return new Node(Kind.ARRAY, null, null, Types.arrayOf(Types.erase(element)), elements, new Type[] {element});
    }

    static Node blankArray(Class<?> type, int length) {
        return new Node(Kind.BLANK_ARRAY, null, null, type, new Node[] {literal(length)}, new Type[] {int.class});
    }

    Type slot(int index) {
        return slots[kind == Kind.CALL ? index : 0];
    }

    /** Its static type, with such arguments as its declaration gives. */
    Type generic() {
        return op == null ? type : is(Op.Kind.MOCK) ? slots[0] : op.result;
    }

    boolean isNull() {
        return type == null;
    }

    boolean is(Op.Kind wanted) {
        return op != null && op.kind == wanted;
    }

    /** Whether it is the same in every test. */
    boolean isConstant() {
        return kind == Kind.LITERAL || op != null && op.isShared();
    }

    /** Whether it is the same throughout a test, so that it needs no variable. */
    boolean isName() {
        return kind == Kind.LITERAL || is(Op.Kind.FIELD) && !op.hasReceiver || is(Op.Kind.FOLDER);
    }

    boolean isSameAs(Node other) {
        return this == other || op != null && op == other.op && isName();
    }

    boolean isMock() {
        return is(Op.Kind.MOCK) || op != null && op.fixture != null && op.fixture.mocks.contains(op);
    }

    Node with(Node... others) {
        return new Node(kind, value, op, type, others, slots);
    }

    Node with(int index, Node operand) {
        Node[] others = operands.clone();
        others[index] = operand;
        return with(others);
    }

    /** With every node that `done` names replaced. The rest is shared, or else copied. */
    Node rewritten(Map<Node, Node> done, boolean copies) {
        Node result = done.get(this);
        if (result == null) {
            Node[] others = operands.clone();
            boolean differs = copies;
            for (int i = 0; i < others.length; i++) {
                others[i] = others[i].rewritten(done, copies);
                differs |= others[i] != operands[i];
            }
            result = differs ? with(others) : this;
            done.put(this, result);
        }
        return result;
    }
}
