package exlonggen.solver;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;

/** Makes strings that a regular expression is likely to match. Look-arounds and back-references are passed over. */
final class RegexSampler {
    private static final int MAX_LENGTH = 200;

    private final String regex;
    private Random random;
    private int at;

    RegexSampler(String regex) {
        this.regex = regex;
    }

    String sample(Random source) {
        random = source;
        at = 0;
        try {
            return alternatives();
        } catch (IndexOutOfBoundsException | NumberFormatException | PatternSyntaxException notUnderstood) {
            return "";
        }
    }

    private boolean skip(String text) {
        boolean isNext = regex.startsWith(text, at);
        at += isNext ? text.length() : 0;
        return isNext;
    }

    private String upTo(char end) {
        String text = regex.substring(at, regex.indexOf(end, at));
        at += text.length() + 1;
        return text;
    }

    private String alternatives() {
        List<String> choices = new ArrayList<>();
        do {
            StringBuilder text = new StringBuilder();
            while (at < regex.length() && "|)".indexOf(regex.charAt(at)) < 0) {
                String atom = atom();
                for (int count = repeats(); count > 0 && text.length() < MAX_LENGTH; count--) {
                    text.append(atom);
                }
            }
            choices.add(text.toString());
        } while (skip("|"));
        return choices.get(random.nextInt(choices.size()));
    }

    private int repeats() {
        int count;
        if (skip("?") || skip("*")) {
            count = random.nextInt(2);
        } else if (skip("+")) {
            count = 1 + random.nextInt(2);
        } else if (skip("{")) {
            count = Math.min(MAX_LENGTH, Integer.parseInt(upTo('}').split(",")[0]));
        } else {
            return 1;
        }
        if (!skip("?")) {
            skip("+");
        }
        return count;
    }

    private String atom() {
        int start = at;
        char first = regex.charAt(at++);
        if (first == '(') {
            boolean isLook = skip("?=") || skip("?!") || skip("?<=") || skip("?<!");
            if (!isLook && skip("?")) {
                while (!skip(":") && !skip(">") && regex.charAt(at) != ')') {
                    at++;
                }
            }
            String inside = alternatives();
            skip(")");
            return isLook ? "" : inside;
        } else if (first == '[') {
            for (int depth = 1; depth > 0; at++) {
                char next = regex.charAt(at);
                depth += next == '[' ? 1 : next == ']' && at > start + 1 ? -1 : 0;
                at += next == '\\' ? 1 : 0;
            }
        } else if (first == '\\') {
            if (skip("p{") || skip("P{")) {
                upTo('}');
            } else {
                at += regex.charAt(at) == 'u' ? 5 : regex.charAt(at) == 'x' ? 3 : 1;
            }
        } else if (first != '.') {
            return first == '^' || first == '$' ? "" : String.valueOf(first);
        }
        Pattern one = Pattern.compile(regex.substring(start, at));
        for (int i = 0, offset = random.nextInt(128); i < 128; i++) {
            String candidate = String.valueOf((char) ((offset + i) % 128));
            if (one.matcher(candidate).matches()) {
                return candidate;
            }
        }
        return "";
    }
}
