package exlonggen.solver;

import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A request through Spring's MockMvc. As an operation it takes the variables of its path. */
final class Request {
    private static final String WEB = "org.springframework.test.web.servlet.";
    private static final String REQUESTS = WEB + "request.MockMvcRequestBuilders";
    private static final String MATCHERS = WEB + "result.MockMvcResultMatchers";
    private static final String SECURITY =
            "org.springframework.security.test.web.servlet.request.SecurityMockMvcRequestPostProcessors";
    static final Class<?> MOCK_MVC = Library.find(WEB + "MockMvc");
    static final Class<?> BUILDERS = Library.find(WEB + "setup.MockMvcBuilders");

    /** What a request that Spring answered came to. */
    static final class Response {
        final int status;
        final String body;

        Response(int status, String body) {
            this.status = status;
            this.body = body;
        }
    }

    /** In lower case. */
    final String verb;

    final String path;
    /** The method that it is meant for. */
    final CompiledMethod handler;

    final Map<String, String> parameters = new LinkedHashMap<>();
    final Map<String, String> headers = new LinkedHashMap<>();
    /** Null if it has no body. */
    String json;
    /** How it breaks a constraint, as `TitleIsMissing`; null if it is not meant to. */
    String violation;

    Request(String verb, String path, CompiledMethod handler) {
        this.verb = verb;
        this.path = path;
        this.handler = handler;
    }

    static boolean isController(Class<?> type) {
        return MOCK_MVC != null
                && Library.find("org.springframework.web.servlet.DispatcherServlet") != null
                && Annotations.has(type, "Controller", "RestController");
    }

    static boolean isViolation(Throwable thrown) {
        return thrown.getClass()
                .getSimpleName()
                .matches("(MethodArgumentNotValid|Bind|HandlerMethodValidation)Exception");
    }

    static Object standalone(Object controller, List<Object> advice) throws ReflectiveOperationException {
        Object builder = Library.call(BUILDERS, "standaloneSetup", (Object) new Object[] {controller});
        Library.call(builder, "setControllerAdvice", (Object) advice.toArray());
        return Library.call(builder, "build");
    }

    String variable(int index) {
        return path.split("\\{")[index + 1].split("}")[0];
    }

    /** Whether a reader can see this value in it. */
    boolean holds(Object value) {
        String text = Literals.isLiteral(value.getClass()) ? value.toString() : null;
        return text != null
                && (parameters.containsValue(text)
                        || headers.containsValue(text)
                        || json != null && value instanceof String && json.contains('"' + text + '"'));
    }

    /** Throws what the handler threw, as a call of it would, and tells the run what Spring made of that. */
    void send(Object mockMvc, Object[] variables, Run run) throws ReflectiveOperationException {
        Object request = Library.call(Library.find(REQUESTS), verb, path, variables);
        for (Map.Entry<String, String> parameter : parameters.entrySet()) {
            Library.call(request, "param", parameter.getKey(), new String[] {parameter.getValue()});
        }
        for (Map.Entry<String, String> header : headers.entrySet()) {
            Library.call(request, "header", header.getKey(), new Object[] {header.getValue()});
        }
        if (json != null) {
            Library.call(Library.call(request, "contentType", "application/json"), "content", json);
        }
        Object result;
        try {
            result = Library.call(Library.call(mockMvc, "perform", request), "andReturn");
        } catch (InvocationTargetException unhandled) {
            Throwable wrapper = unhandled.getCause();
            if (wrapper.getCause() == null || !wrapper.getClass().getName().endsWith("ServletException")) {
                throw Trace.abort();
            }
            run.wrapper = wrapper.getClass();
            throw new InvocationTargetException(wrapper.getCause());
        }
        Object response = Library.call(result, "getResponse");
        run.response = new Response(
                (Integer) Library.call(response, "getStatus"), (String) Library.call(response, "getContentAsString"));
        Throwable handled = (Throwable) Library.call(result, "getResolvedException");
        if (handled != null) {
            throw new InvocationTargetException(handled);
        }
    }

    String print(Node node, Printer printer) {
        JavaText words = printer.words;
        List<String> arguments = new ArrayList<>(Arrays.asList(words.literal(path, false)));
        Arrays.stream(node.operands).forEach(variable -> arguments.add(printer.operand(variable, null, false).text));
        List<String> options = new ArrayList<>();
        parameters.forEach((name, value) ->
                options.add(".param(" + words.literal(name, false) + ", " + words.literal(value, false) + ")"));
        headers.forEach((name, value) ->
                options.add(".header(" + words.literal(name, false) + ", " + words.literal(value, false) + ")"));
        if (json != null) {
            options.add(".contentType(" + words.type(Library.find("org.springframework.http.MediaType"))
                    + ".APPLICATION_JSON)");
            options.add(".content(" + words.literal(json, false) + ")");
        }
        String test = node.op.fixture.testClass();
        if (!verb.equals("get") && test != null && printer.catalog.tests.mentions(test, SECURITY + "$Csrf")) {
            options.add(".with(" + words.member(SECURITY, "csrf") + "())");
        }
        String gap = options.size() > 1 ? "\n        " : "";
        return node.op.fixture.mockMvc.name() + ".perform(" + words.member(REQUESTS, verb) + "("
                + String.join(", ", arguments) + ")" + gap + String.join(gap, options) + ")";
    }

    /** The matchers for a response: its status, and the exception's message if the body holds that. */
    static List<String> expectations(Response response, String message, JavaText words) {
        List<String> all = new ArrayList<>();
        all.add(words.member(MATCHERS, "status") + "()." + statusMatcher(response.status));
        Matcher field = Pattern.compile("^\\{[^{\\[]*\"(\\w+)\":\"" + Pattern.quote(String.valueOf(message)) + "\"")
                .matcher(response.body);
        if (message == null || !response.body.contains(message)) {
            return all;
        } else if (response.body.equals(message)) {
            all.add(words.member(MATCHERS, "content") + "().string(" + words.literal(message, false) + ")");
        } else if (field.find() && Library.find("com.jayway.jsonpath.JsonPath") != null) {
            all.add(words.member(MATCHERS, "jsonPath") + "(\"$." + field.group(1) + "\").value("
                    + words.literal(message, false) + ")");
        } else if (Library.find("org.hamcrest.Matchers") != null) {
            all.add(words.member(MATCHERS, "content") + "().string("
                    + words.member("org.hamcrest.Matchers", "containsString") + "(" + words.literal(message, false)
                    + "))");
        }
        return all;
    }

    /** Such as `NotFound`; null for a status that Spring has no matcher for. */
    static String statusName(int status) {
        try {
            Object constant = Library.call(Library.find("org.springframework.http.HttpStatus"), "valueOf", status);
            String name = JavaText.capitalised(((Enum<?>) constant).name());
            // Spring has renamed these, but not in every version's matchers.
            return status == 413 || status == 416 || status == 422 ? null : name;
        } catch (ReflectiveOperationException unknown) {
            return null;
        }
    }

    private static String statusMatcher(int status) {
        return statusName(status) == null ? "is(" + status + ")" : "is" + statusName(status) + "()";
    }

    @Override
    public String toString() {
        return verb + " " + path + parameters + json;
    }
}
