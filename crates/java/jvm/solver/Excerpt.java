package exlonggen.solver;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.regex.Pattern;

/** Cuts a piece of a message back to whole words, quotations and brackets. */
final class Excerpt {
    private static final String OPENING = "([{";
    private static final String CLOSING = ")]}";
    private static final int FEWEST_LETTERS = 4;
    private static final Pattern LOOSE_ENDS = Pattern.compile("^[\\s:=,.;/@#>-]+|[\\s:=,;/@#<-]+$");
    /** What only leads to the value that was cut off. */
    private static final Pattern LEAD =
            Pattern.compile("(?<=\\w),? (to|for|of|in|at|by|with|from|as|on|the|an?|and|or|but( was| got)?)$");

    private Excerpt() {}

    /** Null if too little is left. */
    static String of(String piece) {
        Deque<Integer> open = new ArrayDeque<>();
        int start = 0;
        for (int at = 0; at < piece.length(); at++) {
            char sign = piece.charAt(at);
            char before = at == 0 ? ' ' : piece.charAt(at - 1);
            char after = at + 1 == piece.length() ? ' ' : piece.charAt(at + 1);
            char last = open.isEmpty() ? ' ' : piece.charAt(open.peek());
            if (isQuote(sign) && Character.isLetter(before) && Character.isLetter(after)
                    || isQuote(last) && sign != last) {
                continue;
            } else if (isQuote(last) || CLOSING.indexOf(sign) >= 0 && !open.isEmpty()) {
                open.pop();
            } else if (OPENING.indexOf(sign) >= 0
                    || isQuote(sign) && " =:,([{<".indexOf(before) >= 0 && (at > 0 || " .,:;".indexOf(after) < 0)) {
                open.push(at);
            } else if (isQuote(sign) || CLOSING.indexOf(sign) >= 0) {
                open.clear();
                start = at + 1;
            }
        }
        String text = LOOSE_ENDS
                .matcher(piece.substring(start, open.isEmpty() ? piece.length() : open.peekLast()))
                .replaceAll("");
        String shorter = LEAD.matcher(text).replaceFirst("");
        text = shorter.contains(" ") ? shorter : text;
        return Evidence.letters(text) < FEWEST_LETTERS ? null : text;
    }

    private static boolean isQuote(char sign) {
        return sign == '\'' || sign == '"' || sign == '`';
    }
}
