package exlonggen.solver;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;

/** Constants that may matter to one throw. The earlier ones are the nearer. */
final class Hints {
    private static final int MAX_EACH = 400;
    private static final int MAX_TEXT = 400;
    /** A string that may name a host or a place outside the working folder is never used. */
    private static final Pattern ELSEWHERE = Pattern.compile(
            "(?is).*([a-z]://\\w|www\\.|\\.\\./\\w|\\w\\.(com|org|net|io)\\b).*|(/|~/|[a-z]:\\\\)\\w{2}.*");

    final List<Number> numbers = new ArrayList<>();
    final List<String> texts = new ArrayList<>();
    final List<Class<?>> classes = new ArrayList<>();
    private final Set<Object> known = new HashSet<>();

    static boolean isAllowed(String text) {
        return text.length() <= MAX_TEXT && !ELSEWHERE.matcher(text).matches();
    }

    void read(CompiledMethod method, Catalog catalog) {
        for (Instruction instruction : method.code) {
            for (int key : instruction.cases) {
                add(key);
            }
            if (instruction.opcode == Opcodes.INVOKEDYNAMIC && instruction.reference.name.equals("typeSwitch")) {
                for (Object label : instruction.bootstrapArguments) {
                    add(label instanceof Type ? catalog.load(Instruction.className(label)) : label);
                }
            }
            Object constant = instruction.constant;
            if (constant instanceof Type) {
                boolean isMade = instruction.opcode == Opcodes.NEW || instruction.opcode == Opcodes.ANEWARRAY;
                add(isMade ? null : catalog.load(Instruction.className(constant)));
            } else if (!(constant instanceof String) || !isProse((String) constant)) {
                add(constant);
            }
        }
    }

    /** Messages are no inputs. */
    private static boolean isProse(String text) {
        return text.length() > 12 && text.indexOf(' ') != text.lastIndexOf(' ');
    }

    void add(Object value) {
        if (value == null || !known.add(value)) {
            return;
        } else if (value instanceof Number && numbers.size() < MAX_EACH) {
            numbers.add((Number) value);
        } else if (value instanceof Character) {
            add((int) (Character) value);
        } else if (value instanceof String && texts.size() < MAX_EACH && isAllowed((String) value)) {
            texts.add((String) value);
            add(((String) value).matches("-?[0-9]{1,18}") ? Long.valueOf((String) value) : null);
        } else if (value instanceof Class) {
            classes.add((Class<?>) value);
        }
    }
}
