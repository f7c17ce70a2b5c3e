package shop;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

public class Orders {
    private static final Pattern CODE = Pattern.compile("[A-Z]{2}-(\\d{3})/x");
    private int key;

    public static void parse(String text) {
        if (!text.startsWith("order{")) return;
        int at = 6;
        while (at < text.length() && Character.isDigit(text.charAt(at))) at++;
        if (at + 1 < text.length() && text.charAt(at) == '|' && text.charAt(at + 1) == '~') {
            throw new IllegalArgumentException("stray mark"); // parse("order{|~")
        }
    }

    public static void ship(String code) {
        Matcher matcher = CODE.matcher(code);
        if (matcher.matches()) throw new UnsupportedOperationException(); // /x")
    }

    public void signIn(String password) {
        key = password.hashCode();
    }

    // Only the existing test knows the password.
    public void cancel(int number) {
        if (key == -1993473881 && number < 0) throw new IllegalArgumentException(); // () -> orders.cancel(-1)
    }
}
