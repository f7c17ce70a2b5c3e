package exlonggen.solver;

import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Turns a call of a controller's method into the requests that may lead to the same call. */
final class Requests {
    private static final Class<?> MAPPING = Library.find("org.springframework.web.bind.annotation.RequestMapping");
    private static final Class<?> FINDER = Library.find("org.springframework.core.annotation.AnnotatedElementUtils");
    private static final Pattern VARIABLE = Pattern.compile("\\{(\\w+)(:([^{}]|\\{[^{}]*})*)?}");
    private static final int MAX_HANDLERS = 4;

    private final Catalog catalog;
    private final Fixture fixture;

    Requests(Catalog catalog, Fixture fixture) {
        this.catalog = catalog;
        this.fixture = fixture;
    }

    /** Spring's own view of it, with what interfaces and `@GetMapping` say. Null if it has none. */
    private static Annotation mapping(Object element) {
        try {
            return (Annotation) Library.call(FINDER, "findMergedAnnotation", element, MAPPING);
        } catch (ReflectiveOperationException unreadable) {
            return null;
        }
    }

    private static String verb(Method handler) {
        String verb = Annotations.text(mapping(handler), "method").toLowerCase(Locale.ROOT);
        return verb.isEmpty() ? "get" : verb;
    }

    /** `run` has the values of the call's arguments. */
    List<Node> standingFor(Node call, Run run) {
        List<Node> requests = new ArrayList<>();
        CompiledMethod body = run.entered < 0 ? null : catalog.code.owners.get(run.entered);
        Method called = body == null || !call.op.hasReceiver ? null : declared(body);
        if (called == null || called.getParameterCount() != call.operands.length - 1) {
            return requests;
        }
        List<Method> handlers = new ArrayList<>();
        if (mapping(called) != null) {
            handlers.add(called);
        } else if (Annotations.has(called, "ModelAttribute")) {
            handlers.addAll(
                    Lists.filtered(Lists.sorted(fixture.subject.getDeclaredMethods()), own -> mapping(own) != null));
            handlers.sort((a, b) -> Boolean.compare(!verb(a).equals("get"), !verb(b).equals("get")));
        }
        Object[] values = new Object[called.getParameterCount()];
        for (int i = 0; i < values.length; i++) {
            Node given = run.program.last().operands[i + 1];
            values[i] = given.kind == Node.Kind.LITERAL ? given.value : run.values.get(given);
        }
        for (Method handler : handlers) {
            Node request = request(handler, body, call, values, -1);
            if (request != null && requests.size() < MAX_HANDLERS) {
                requests.add(request);
            }
        }
        return requests;
    }

    /** A request with a parameter that breaks its constraints. Null if there is none. */
    Node invalid(CompiledMethod body, int parameter) {
        Method handler = declared(body);
        return handler == null || mapping(handler) == null
                ? null
                : request(handler, body, null, new Object[handler.getParameterCount()], parameter);
    }

    private Method declared(CompiledMethod body) {
        Object member = catalog.declared(catalog.load(body.file.name), body.name, body.descriptor);
        return member instanceof Method ? (Method) member : null;
    }

    /** With no `call`, every required value is made up, and the parameter at `broken` is invalid. */
    private Node request(Method handler, CompiledMethod body, Node call, Object[] values, int broken) {
        String path = "/" + Annotations.text(mapping(fixture.subject), "path", "value") + "/"
                + Annotations.text(mapping(handler), "path", "value");
        boolean endsOpen = Annotations.text(mapping(handler), "path", "value").isEmpty();
        path = path.replaceAll("/+", "/").replace("/*/", "/any/");
        path = endsOpen && path.length() > 1 ? path.substring(0, path.length() - 1) : path;
        Request request = new Request(verb(handler), VARIABLE.matcher(path).replaceAll("{$1}"), body);
        Method called = declared(body);
        Map<String, Node> variables = new HashMap<>();
        for (int i = 0; i < values.length; i++) {
            List<Annotation> annotations = annotations(called, i);
            Annotation source = Annotations.find(annotations, "PathVariable", "RequestParam", "RequestHeader");
            String name = Annotations.text(source, "name", "value");
            name = name.isEmpty() ? String.valueOf(body.parameterName(i)) : name;
            Class<?> type = called.getParameterTypes()[i];
            boolean isRequired = source != null && Boolean.TRUE.equals(Annotations.value(source, "required"));
            Payload payload = new Payload(Annotations.find(annotations, "Valid", "Validated") != null, i == broken);
            Object value = call == null && isRequired ? Payload.usual(type, name, annotations) : values[i];
            String text = value == null ? null : Payload.scalar(value);
            if (Annotations.find(annotations, "RequestBody") != null) {
                request.json = payload.json(value, called.getGenericParameterTypes()[i]);
            } else if (Annotations.find(annotations, "PathVariable") != null && text != null) {
                Node given = call == null ? null : call.operands[i + 1];
                Node own = Node.literal(Literals.isLiteral(value.getClass()) ? value : text);
                variables.put(name, given != null && Literals.isLiteral(given.type) ? given : own);
            } else if (text != null) {
                (Annotations.find(annotations, "RequestHeader") != null ? request.headers : request.parameters)
                        .put(name, text);
            } else if (Types.isUnderTest(type) && annotations.stream().allMatch(Requests::leavesToForm)) {
                request.parameters.putAll(payload.form(value, type));
            }
            request.violation = i == broken ? payload.violation : request.violation;
        }
        List<Node> operands = new ArrayList<>();
        for (Matcher variable = VARIABLE.matcher(path); variable.find(); ) {
            Node given = variables.remove(variable.group(1));
            operands.add(given != null ? given : Node.literal(1));
        }
        boolean isComplete = (broken < 0 || request.violation != null)
                && variables.isEmpty()
                && !path.contains("*")
                && !path.contains("$");
        return isComplete
                ? Node.call(Op.request(fixture, request, operands.size()), operands.toArray(new Node[0]))
                : null;
    }

    /** Any other annotation names who resolves the parameter. */
    private static boolean leavesToForm(Annotation annotation) {
        return Annotations.find(Collections.singletonList(annotation), "ModelAttribute", "Valid", "Validated") != null;
    }

    /** With those of the methods that it overrides, as an interface generated from OpenAPI has. */
    private static List<Annotation> annotations(Method method, int parameter) {
        List<Annotation> all = new ArrayList<>();
        for (Class<?> ancestor : Types.ancestors(method.getDeclaringClass())) {
            for (Method other : ancestor.getDeclaredMethods()) {
                if (Catalog.signature(other).equals(Catalog.signature(method))) {
                    Collections.addAll(all, other.getParameterAnnotations()[parameter]);
                }
            }
        }
        return all;
    }
}
