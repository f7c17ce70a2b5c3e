package exlonggen.solver;

import static org.objectweb.asm.Opcodes.*;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The operations that change the fields on which one goal depends. */
final class StateChangers {
    private static final int METHODS_READ = 12;
    /** How many instructions before a branch or a store are taken to give its value. */
    private static final int WINDOW = 4;

    private final Catalog catalog;
    private final Goal goal;
    private List<Op> near;
    private final Map<Class<?>, List<Op>> byClass = new HashMap<>();
    private final Map<Integer, List<Op>> byEdge = new HashMap<>();

    StateChangers(Catalog catalog, Goal goal) {
        this.catalog = catalog;
        this.goal = goal;
    }

    /** For the fields that are read near the throw. */
    List<Op> near() {
        if (near == null) {
            List<Reference> fields = new ArrayList<>();
            goal.neighbours.stream().limit(METHODS_READ).forEach(method -> addReads(method, fields));
            near = changing(fields, 40);
        }
        return near;
    }

    List<Op> near(Class<?> type) {
        return byClass.computeIfAbsent(
                type, key -> Lists.filtered(near(), op -> op.hasReceiver && op.owner.isAssignableFrom(type)));
    }

    /** For the fields that one branch tests, be it through getters and local variables. */
    List<Op> of(int edge) {
        return byEdge.computeIfAbsent(edge, key -> {
            CompiledMethod method = catalog.code.owners.get(edge);
            Instruction[] code = method.code;
            List<Reference> fields = new ArrayList<>();
            for (int i = 0; i < code.length; i++) {
                int count = code[i].isSwitch() ? code[i].targets.length : 2;
                if (code[i].edge >= 0 && code[i].edge <= edge && edge < code[i].edge + count) {
                    addSources(code, i, 2, fields);
                }
            }
            return changing(fields, 12);
        });
    }

    /** `locals` is how many variables, one behind the other, are followed. */
    private void addSources(Instruction[] code, int user, int locals, List<Reference> fields) {
        // A comparison that is stored as a boolean takes four instructions more.
        int window = WINDOW + (user > 1 && code[user - 2].opcode == GOTO ? 4 : 0);
        for (int i = user - 1; i >= Math.max(0, user - window) && !code[i].isStore(); i--) {
            Instruction source = code[i];
            CompiledMethod callee =
                    source.isCall() ? catalog.code.resolve(source.reference.owner, source.reference.signature()) : null;
            if (source.opcode == GETFIELD || source.opcode == GETSTATIC) {
                fields.add(source.reference);
            } else if (callee != null) {
                addReads(callee, fields);
            }
            for (int store = i - 1; source.isLoad() && locals > 0 && store >= 0; store--) {
                if (code[store].isStore() && code[store].operand == source.operand) {
                    addSources(code, store, locals - 1, fields);
                    break;
                }
            }
        }
    }

    private static void addReads(CompiledMethod method, List<Reference> fields) {
        for (Instruction instruction : method.code) {
            if (instruction.opcode == GETFIELD || instruction.opcode == GETSTATIC) {
                fields.add(instruction.reference);
            }
        }
    }

    private List<Op> changing(List<Reference> fields, int limit) {
        Set<CompiledMethod> writers = new LinkedHashSet<>();
        Set<Op> assignments = new LinkedHashSet<>();
        for (Reference field : fields) {
            writers.addAll(catalog.code.writersOf(field.name));
            Class<?> owner = catalog.load(field.owner);
            if (owner != null) {
                assignments.addAll(Lists.filtered(
                        catalog.methods(owner),
                        op -> op.kind == Op.Kind.ASSIGNMENT && op.name().equals(field.name)));
            }
        }
        // The search tries every constructor anyway, and their many callers would crowd out the rest.
        writers.removeIf(CompiledMethod::isConstructor);
        List<Op> changers = new ArrayList<>();
        new EntryPoints(catalog, goal.packageName, writers, limit, 0).list.forEach(entry -> changers.add(entry.op));
        assignments.stream().filter(op -> op.isUsable(goal.packageName)).forEach(changers::add);
        return changers;
    }
}
