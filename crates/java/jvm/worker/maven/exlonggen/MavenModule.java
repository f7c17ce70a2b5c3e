package exlonggen;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One of Maven's projects, with the means to read its plugins' settings. */
class MavenModule {
    private static final Pattern PROPERTY = Pattern.compile("[$@]\\{([^}]+)\\}");

    final MavenObject session;
    final MavenObject project;

    MavenModule(MavenObject session, MavenObject project) {
        this.session = session;
        this.project = project;
    }

    String folder() throws ReflectiveOperationException {
        return project.call("getBasedir").text();
    }

    /** The value of an element of a plugin's configuration, else its default; null if both are empty. */
    String setting(MavenObject settings, String name) throws ReflectiveOperationException {
        MavenObject element = settings.call("getChild", name);
        String value = expand(element.call("getValue").text());
        return value != null ? value : expand(element.call("getAttribute", "default-value").text());
    }

    /** For a parameter that a property of the same name may set. */
    String settingOrProperty(MavenObject settings, String name) throws ReflectiveOperationException {
        String value = setting(settings, name);
        return value != null ? value : expand("${" + name + "}");
    }

    List<String> children(MavenObject settings, String name) throws ReflectiveOperationException {
        List<String> values = new ArrayList<>();
        for (MavenObject child : settings.call("getChild", name).call("getChildren").items()) {
            values.add(expand(child.call("getValue").text()));
        }
        values.removeIf(value -> value == null);
        return values;
    }

    /** Each as {@code name=value}. */
    List<String> pairs(MavenObject settings, String name) throws ReflectiveOperationException {
        List<String> pairs = new ArrayList<>();
        for (MavenObject child : settings.call("getChild", name).call("getChildren").items()) {
            String value = expand(child.call("getValue").text());
            pairs.add(child.call("getName").text() + "=" + (value == null ? "" : value));
        }
        return pairs;
    }

    /** A property that nobody has set, such as the one for JaCoCo's agent, is empty. */
    String expand(String text) throws ReflectiveOperationException {
        if (text == null) {
            return null;
        }
        Matcher property = PROPERTY.matcher(text);
        StringBuffer out = new StringBuffer();
        while (property.find()) {
            String value = property(property.group(1));
            value = value == null ? "" : PROPERTY.matcher(value).replaceAll("");
            property.appendReplacement(out, Matcher.quoteReplacement(value));
        }
        String expanded = property.appendTail(out).toString().trim();
        return expanded.isEmpty() ? null : expanded;
    }

    String property(String name) throws ReflectiveOperationException {
        if (name.equals("project.build.directory")) {
            return project.call("getBuild").call("getDirectory").text();
        } else if (name.equals("settings.localRepository")) {
            return session.call("getLocalRepository").call("getBasedir").text();
        }
        String given = name.startsWith("env.") ? System.getenv(name.substring(4)) : null;
        given = given != null ? given : session.call("getUserProperties").call("getProperty", name).text();
        return given != null ? given : project.call("getProperties").call("getProperty", name).text();
    }
}
