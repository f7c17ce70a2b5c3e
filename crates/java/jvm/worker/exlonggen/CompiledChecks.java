package exlonggen;

import static org.objectweb.asm.Opcodes.*;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.JumpInsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LookupSwitchInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TableSwitchInsnNode;
import org.objectweb.asm.tree.TypeInsnNode;
import org.objectweb.asm.tree.VarInsnNode;

/** Tells a check by its bytecode: it may throw, does nothing else, and returns nothing or one of its arguments. */
final class CompiledChecks {
    private static final int MAX_DEPTH = 8;
    /** A longer method is no check. */
    private static final int MAX_INSTRUCTIONS = 400;

    private final Signatures classPath;
    /** The names of the methods that do work even where their result is tested. */
    private final Pattern actions;
    /** Null for a method that is no check, and for one that is being read. */
    private final Map<MethodNode, Check> known = new HashMap<>();

    private int depth;

    private static final class Check {
        final Set<String> exceptions = new LinkedHashSet<>();
        boolean returns = true;
        /** What is wrong with the argument {@code subject}, as the parent names it. */
        String failure = "other";

        int subject;
    }

    /** The actions are verbs, parted by spaces. */
    CompiledChecks(Signatures classPath, String actions) {
        this.classPath = classPath;
        this.actions = Pattern.compile("(" + actions.trim().replaceAll("\\s+", "|") + ")([^a-z].*)?");
    }

    /** Null if it is no check. */
    Json describe(ClassNode owner, MethodNode method) {
        Check check = check(owner, method);
        return check == null
                ? null
                : new Json()
                        .with("failure", check.failure)
                        .with("subject", check.subject)
                        .with("exceptions", new ArrayList<>(check.exceptions));
    }

    private Check check(ClassNode owner, MethodNode method) {
        boolean isFixed =
                (method.access & (ACC_STATIC | ACC_FINAL | ACC_PRIVATE)) != 0 || (owner.access & ACC_FINAL) != 0;
        int size = method.instructions.size();
        if (!isFixed || method.name.startsWith("<") || size == 0 || size > MAX_INSTRUCTIONS || depth == MAX_DEPTH) {
            return null;
        } else if (!known.containsKey(method)) {
            known.put(method, null);
            depth++;
            known.put(method, new Reading(method).check());
            depth--;
        }
        return known.get(method);
    }

    private Check called(AbstractInsnNode node) {
        if (!(node instanceof MethodInsnNode)) {
            return null;
        }
        MethodInsnNode call = (MethodInsnNode) node;
        if (call.owner.equals("java/util/Objects") && call.name.equals("requireNonNull")) {
            Check check = new Check();
            check.exceptions.add("java/lang/NullPointerException");
            check.failure = "null";
            return check;
        }
        ClassNode owner = classPath.find(call.owner);
        for (MethodNode method : owner == null ? new ArrayList<MethodNode>() : owner.methods) {
            if (method.name.equals(call.name) && method.desc.equals(call.desc)) {
                return check(owner, method);
            }
        }
        return null;
    }

    /** One method's code. An instruction is doomed if no return can follow it. */
    private final class Reading {
        private final MethodNode method;
        private final InsnList code;
        private final boolean[] returns;
        private final Check check = new Check();
        /** The branches and the calls of checks that have been read so far, but for the doomed. */
        private final List<AbstractInsnNode> decisions = new ArrayList<>();

        Reading(MethodNode method) {
            this.method = method;
            code = method.instructions;
            returns = new boolean[code.size()];
            for (boolean changed = true; changed; ) {
                changed = false;
                for (int at = returns.length - 1; at >= 0; at--) {
                    AbstractInsnNode node = code.get(at);
                    if (!returns[at] && (isReturn(node) || successors(node).stream().anyMatch(this::mayReturn))) {
                        returns[at] = changed = true;
                    }
                }
            }
        }

        Check check() {
            Set<Integer> given = new HashSet<>();
            for (AbstractInsnNode node : code) {
                Check inner = called(node);
                if (node.getOpcode() == ATHROW && !addThrown(previous(node))) {
                    return null;
                } else if (inner != null && (mayReturn(node) || !inner.returns)) {
                    check.exceptions.addAll(inner.exceptions);
                } else if (mayReturn(node) && works(node)) {
                    return null;
                }
                if (mayReturn(node) && (inner != null || successors(node).size() > 1)) {
                    decisions.add(node);
                } else if (mayReturn(node) && isReturn(node) && node.getOpcode() != RETURN) {
                    // A label there is where the branches of a conditional meet.
                    given.add(argumentGiven(node.getPrevious()));
                }
            }
            check.returns = returns[0];
            // An operation that a class does not support is no helper.
            boolean isHelper = check.returns || (method.access & ACC_STATIC) != 0 && !method.desc.startsWith("()");
            if (!isHelper || check.exceptions.isEmpty() || given.size() > 1 || given.contains(-1)) {
                return null;
            } else if (!check.returns) {
                check.failure = "always";
            } else if (decisions.size() == 1) {
                readFailure(decisions.get(0));
            }
            return check;
        }

        /** False where the method passes on an exception that it did not make, as a {@code finally} does. */
        private boolean addThrown(AbstractInsnNode maker) {
            if (maker instanceof MethodInsnNode) {
                MethodInsnNode call = (MethodInsnNode) maker;
                Check inner = called(call);
                if (inner == null || inner.returns) {
                    boolean isNew = call.name.equals("<init>");
                    check.exceptions.add(isNew ? call.owner : Type.getReturnType(call.desc).getInternalName());
                }
            } else if (maker instanceof TypeInsnNode) {
                check.exceptions.add(((TypeInsnNode) maker).desc);
            } else {
                return false;
            }
            return true;
        }

        private boolean works(AbstractInsnNode node) {
            int opcode = node.getOpcode();
            if (!(node instanceof MethodInsnNode)) {
                // An array of objects is most often that of a message's arguments.
                boolean stores = opcode >= IASTORE && opcode <= SASTORE && opcode != AASTORE;
                return stores || opcode == PUTFIELD || opcode == PUTSTATIC || opcode == MONITORENTER;
            }
            MethodInsnNode call = (MethodInsnNode) node;
            if (call.name.equals("<init>") || call.owner.equals("java/util/Iterator")) {
                return false;
            }
            int next = following(node).getOpcode();
            boolean acts = actions.matcher(call.name).matches() && !call.owner.equals("java/lang/StringBuilder");
            return acts || call.desc.endsWith(")V") || next == POP || next == POP2;
        }

        /** The index of the argument that an instruction leaves on the stack, or -1. */
        private int argumentGiven(AbstractInsnNode node) {
            if (node != null && node.getOpcode() == CHECKCAST) {
                return argumentGiven(node.getPrevious());
            }
            Check inner = called(node);
            boolean passesOn =
                    inner != null && inner.subject == 0 && decisions.stream().allMatch(own -> called(own) != null);
            return passesOn ? argumentLoaded(following(null)) : argumentLoaded(node);
        }

        private int argumentLoaded(AbstractInsnNode node) {
            if (node == null || node.getOpcode() < ILOAD || node.getOpcode() > ALOAD) {
                return -1;
            }
            int wanted = ((VarInsnNode) node).var;
            for (AbstractInsnNode other : code) {
                if (other.getOpcode() >= ISTORE && other.getOpcode() <= ASTORE && ((VarInsnNode) other).var == wanted) {
                    return -1;
                }
            }
            Type[] parameters = Type.getArgumentTypes(method.desc);
            int slot = (method.access & ACC_STATIC) != 0 ? 0 : 1;
            for (int index = 0; index < parameters.length; slot += parameters[index++].getSize()) {
                if (slot == wanted) {
                    return index;
                }
            }
            return -1;
        }

        /** From the method's only decision, if that is a plain test of an argument or the call of another check. */
        private void readFailure(AbstractInsnNode decision) {
            Check inner = called(decision);
            AbstractInsnNode first = following(null);
            int subject = argumentLoaded(first);
            int opcode = decision.getOpcode();
            if (subject < 0) {
                return;
            } else if (inner != null) {
                // The next instruction must push another argument, and not work on the first.
                int next = following(first).getOpcode();
                boolean isPassed = following(first) == decision || next == LDC || next >= ILOAD && next <= ALOAD;
                check.failure = inner.subject == 0 && isPassed ? inner.failure : "other";
            } else if (following(first) == decision && decision instanceof JumpInsnNode) {
                boolean failsOnJump = !mayReturn(((JumpInsnNode) decision).label);
                boolean isBoolean = Type.getArgumentTypes(method.desc)[subject] == Type.BOOLEAN_TYPE;
                if (opcode == IFNULL || opcode == IFNONNULL) {
                    check.failure = failsOnJump == (opcode == IFNULL) ? "null" : "not_null";
                } else if (isBoolean) {
                    check.failure = failsOnJump == (opcode == IFEQ) ? "false" : "true";
                }
            }
            check.subject = subject;
        }

        private boolean mayReturn(AbstractInsnNode node) {
            return returns[code.indexOf(node)];
        }

        private List<AbstractInsnNode> successors(AbstractInsnNode node) {
            List<AbstractInsnNode> next = new ArrayList<>();
            Check inner = called(node);
            if (node instanceof TableSwitchInsnNode) {
                next.addAll(((TableSwitchInsnNode) node).labels);
                next.add(((TableSwitchInsnNode) node).dflt);
            } else if (node instanceof LookupSwitchInsnNode) {
                next.addAll(((LookupSwitchInsnNode) node).labels);
                next.add(((LookupSwitchInsnNode) node).dflt);
            } else if (node instanceof JumpInsnNode) {
                LabelNode label = ((JumpInsnNode) node).label;
                next.addAll(node.getOpcode() == GOTO ? Arrays.asList(label) : Arrays.asList(label, node.getNext()));
            } else if (!isReturn(node) && node.getOpcode() != ATHROW && (inner == null || inner.returns)) {
                next.add(node.getNext());
            }
            next.remove(null);
            return next;
        }

        /** The next real instruction; the first for null. */
        private AbstractInsnNode following(AbstractInsnNode node) {
            AbstractInsnNode next = node == null ? code.getFirst() : node.getNext();
            return next == null ? node : next.getOpcode() < 0 ? following(next) : next;
        }
    }

    private static AbstractInsnNode previous(AbstractInsnNode node) {
        AbstractInsnNode before = node.getPrevious();
        return before == null || before.getOpcode() >= 0 ? before : previous(before);
    }

    private static boolean isReturn(AbstractInsnNode node) {
        return node.getOpcode() >= IRETURN && node.getOpcode() <= RETURN;
    }
}
