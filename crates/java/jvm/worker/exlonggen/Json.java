package exlonggen;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A JSON object. A library would clash with the project's own, and the only writer whom we read is our parent. */
public final class Json {
    private final Map<String, Object> fields = new LinkedHashMap<>();

    /** An empty object. */
    public Json() {}

    /** Reads an object whose numbers are whole. */
    public static Json parse(String text) {
        return (Json) new Parser(text).value();
    }

    /** The value is null, a Boolean, a Number, a Json or an Iterable of such; anything else is written as text. */
    public Json with(String name, Object value) {
        fields.put(name, value);
        return this;
    }

    public boolean has(String name) {
        return fields.get(name) != null;
    }

    public String text(String name) {
        return (String) fields.get(name);
    }

    public int number(String name) {
        return ((Number) fields.get(name)).intValue();
    }

    public Json object(String name) {
        return (Json) fields.get(name);
    }

    /** Empty if it is missing. */
    @SuppressWarnings("unchecked")
    public <T> List<T> list(String name) {
        return has(name) ? (List<T>) fields.get(name) : Collections.<T>emptyList();
    }

    @Override
    public String toString() {
        StringBuilder out = new StringBuilder();
        write(this, out);
        return out.toString();
    }

    private static void write(Object value, StringBuilder out) {
        String separator = "";
        if (value == null || value instanceof Boolean || value instanceof Number) {
            out.append(value);
        } else if (value instanceof Json) {
            out.append('{');
            for (Map.Entry<String, Object> field : ((Json) value).fields.entrySet()) {
                quote(field.getKey(), out.append(separator));
                write(field.getValue(), out.append(':'));
                separator = ",";
            }
            out.append('}');
        } else if (value instanceof Iterable) {
            out.append('[');
            for (Object item : (Iterable<?>) value) {
                write(item, out.append(separator));
                separator = ",";
            }
            out.append(']');
        } else {
            quote(value.toString(), out);
        }
    }

    private static void quote(String text, StringBuilder out) {
        out.append('"');
        for (int at = 0; at < text.length(); at += Character.charCount(text.codePointAt(at))) {
            int point = text.codePointAt(at);
            if (point < ' ' || point == '"' || point == '\\') {
                out.append("\\u").append(Integer.toHexString(0x10000 | point), 1, 5);
            } else {
                out.appendCodePoint(Character.getType(point) == Character.SURROGATE ? 0xFFFD : point);
            }
        }
        out.append('"');
    }

    private static final class Parser {
        private final String text;
        private int at;

        Parser(String text) {
            this.text = text;
        }

        Object value() {
            if (takes("{")) {
                Json object = new Json();
                while (!takes("}")) {
                    object.with((String) value(), value());
                }
                return object;
            } else if (takes("[")) {
                List<Object> list = new ArrayList<>();
                while (!takes("]")) {
                    list.add(value());
                }
                return list;
            } else if (takes("\"")) {
                return restOfString();
            } else if (takes("null")) {
                return null;
            } else if (takes("true")) {
                return true;
            } else if (takes("false")) {
                return false;
            }
            int start = at++;
            while (Character.isDigit(text.charAt(at))) {
                at++;
            }
            return Long.parseLong(text.substring(start, at));
        }

        private boolean takes(String token) {
            while (" ,:".indexOf(text.charAt(at)) >= 0) {
                at++;
            }
            boolean isThere = text.startsWith(token, at);
            at += isThere ? token.length() : 0;
            return isThere;
        }

        private String restOfString() {
            StringBuilder out = new StringBuilder();
            for (char next = text.charAt(at++); next != '"'; next = text.charAt(at++)) {
                if (next != '\\') {
                    out.append(next);
                } else if (text.charAt(at++) == 'u') {
                    out.append((char) Integer.parseInt(text.substring(at, at + 4), 16));
                    at += 4;
                } else {
                    out.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(text.charAt(at - 1))));
                }
            }
            return out.toString();
        }
    }
}
