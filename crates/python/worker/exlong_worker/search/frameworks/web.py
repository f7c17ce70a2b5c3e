"""What web frameworks share: requests from a route and the keys that its code reads, and facts about responses."""

from __future__ import annotations

import ast
import contextlib
import enum
import html
import json
import re
import sys
import typing
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...source.printer import quoted
from ...source.syntax import first_line, top_level
from ..catalog import Catalog
from ..layouts import REQUEST, name_of
from ..members import Entry, Member, Parameter, function_in
from ..observer import Observer
from ..program import Call, Node, action_of, code, free_name
from ..values.builder import UNIONS
from ..values.references import CREDENTIALS, ID, resource_of, singular
from ..values.shapes import EMPTY, Shape

if TYPE_CHECKING:
    from ..executor import Run

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# No route has this path.
UNKNOWN_PATH = "/no-such-page"
STOCK_PAGE = re.compile(r"<title>(\d{3} [\w ]+|Not Found|Bad Request \(400\)|Page not found at .*)</title>")
MAX_ROUTES = 80
MAX_LINES = 30
MAX_LINE = 90
SIGNING_IN = re.compile(r"(?i)log-?in|token|sign-?(in|up)|register|users?/?$")
INVALID_TOKEN = typing.TypedDict("INVALID_TOKEN", {"Authorization": typing.Literal["Bearer invalid"]})  # noqa: UP013
# By the name of a class, how a request holds one of its values.
AS_TEXT = {
    **{"datetime": "2024-01-15T12:30:00 2030-06-01T08:00:00", "date": "2024-01-15 2023-12-01 2024-06-01"},
    **{"time": "12:30:00", "Decimal": "1.50 0 250.00", "UUID": "12345678-1234-4678-9234-567812345678"},
    **dict.fromkeys(["HttpUrl", "AnyUrl", "AnyHttpUrl"], "https://example.test/"),
}
# By the attribute of a request, the place in a test's call.
PLACES = {
    **dict.fromkeys(["args", "GET", "query_params", "values"], "query"),
    **dict.fromkeys(["form", "POST"], "data"),
    **dict.fromkeys(["json", "get_json", "body", "data"], "json"),
    "headers": "headers",
}


@dataclass
class Route:
    path: str
    """Such as `/notes/{id}`."""
    method: str
    view: Any
    fields: list[Parameter] = field(default_factory=list)
    """Those that the framework declares."""
    owner: type | None = None
    """The class of a class-based view, whose `view` may be the framework's own."""
    is_secured: bool = False
    dependencies: list[Any] = field(default_factory=list)
    """The project's functions that the framework calls for it, and that no test should call itself."""


@dataclass
class Client:
    receiver: str
    set_up: tuple[Node, ...] = ()
    json: str = "json={}"


def typed_field(label: str, annotation: Any, is_required: bool = True, *uses: Shape | None) -> Parameter:
    shape = Shape(name_of(label))
    shape.annotation, shape.is_field = annotation, True
    for use in filter(None, uses):
        shape.link(use)
    return Parameter(label, is_required, shape)


def as_data(annotation: Any, depth: int = 0) -> Any:
    """The type that stands for it in JSON or in a form."""
    origin, arguments, maker = typing.get_origin(annotation), typing.get_args(annotation), typing.TypedDict
    if getattr(annotation, "__name__", "") in ("EmailStr", "SecretStr"):
        return str
    if getattr(annotation, "__name__", "") in AS_TEXT:
        return typing.Literal[tuple(AS_TEXT[annotation.__name__].split())]
    if isinstance(annotation, enum.EnumMeta):
        return typing.Literal[tuple(own.value for own in annotation.__members__.values())]  # type: ignore[var-annotated]
    if origin is typing.Annotated:
        return as_data(arguments[0], depth)
    if origin in UNIONS:
        return typing.Union[tuple(as_data(own, depth) for own in arguments if own is not type(None))]
    if origin in (list, set, frozenset) and arguments:
        return list[as_data(arguments[0], depth)]  # type: ignore[misc]
    if hasattr(annotation, "model_fields"):
        fields = [(own.alias or name, own) for name, own in annotation.model_fields.items() if own.is_required()]
        return maker("Body", {name: as_data(own.annotation, depth + 1) for name, own in fields if depth < 3})  # type: ignore
    return annotation


def own_client(expression: str, catalog: Catalog) -> Client:
    """For a project that has no fixture for one."""
    name = free_name("client", catalog.names.statements)
    return Client(name, (Node("step", name, (Node("call", Call("", (), "{0}"), (code(expression),)),)),))


def functions_behind(view: Any, catalog: Catalog) -> list[Any]:
    """The view, the project's decorators around it, and the project's functions that it calls."""
    found = [own for own in (function_in(view), view) if hasattr(own, "__code__")]
    for function in found:
        called = (function_in(function.__globals__.get(name)) for name in function.__code__.co_names)
        owned = [own for own in called if own and catalog.project.owns(own.__code__.co_filename)]
        found += [own for own in owned if own not in found][: 12 - len(found)]
    return found


def _code_of(route: Route, catalog: Catalog) -> list[Any]:
    """The project's functions that may handle the request."""
    methods = [own for kind in getattr(route.owner, "__mro__", ()) for own in vars(kind).values() if function_in(own)]
    views = [own for own in [route.view, *methods] if function_in(own)]
    owned = [own for own in views if catalog.project.owns(function_in(own).__code__.co_filename)]
    return list(dict.fromkeys(function for view in owned for function in functions_behind(view, catalog)))


def _fields_read(route: Route, catalog: Catalog) -> Iterator[Parameter]:
    for request in (own for view in _code_of(route, catalog) for own in catalog.requests(view)):
        for attribute, place in PLACES.items():
            holder = request.known("attribute", attribute)
            # It may be a method, or text to be parsed.
            for shape in (own.merged() for own in (holder, holder.known("result"), holder.known("parsed"))):
                keys = [key for key in shape.names("key") if isinstance(key, str)]
                if route.method != "GET" or place in ("query", "headers"):
                    kind = EMPTY if place == "json" else str
                    fields = (typed_field(f"{place}:{key}", kind, False, shape.known("key", key)) for key in keys)
                    yield from (own._replace(is_usual=place in ("data", "json")) for own in fields)


def _credentials(route: Route, catalog: Catalog) -> list[Parameter]:
    codes = [own.__code__ for own in _code_of(route, catalog)]
    words = " ".join(str(word) for own in codes for word in (*own.co_names, *own.co_consts))
    is_secured = route.is_secured or bool(re.search(r"Authorization|verify_jwt|get_jwt", words))
    if not (is_secured or catalog.header_fixtures):
        return []
    headers = typed_field("headers:", INVALID_TOKEN, False)._replace(is_usual=is_secured)
    headers.shape.refers_to = (CREDENTIALS,)
    return [headers]


def _mark_keys(route: Route, fields: Iterable[Parameter]) -> None:
    for own in fields:
        (place, _, name), shape = own.label.partition(":"), own.shape
        is_update = route.method in ("PUT", "PATCH") or bool(re.search("update|edit", route.path))
        shape.is_update = is_update and place in ("data", "json") and "password" not in name
        if place == "path":
            shape.refers_to = shape.refers_to or (resource_of(route.path.partition(f"{{{name}}}")[0]),)
        elif re.fullmatch(r"(access_|refresh_)?token", name):
            shape.refers_to = (CREDENTIALS,)
        is_id = name in ("id", "pk") or name.endswith(("_id", "_pk")) or place != "path"
        if shape.refers_to and shape.annotation is int and is_id:
            shape.annotation = ID


def _place_of(route: Route, catalog: Catalog) -> tuple[str, int]:
    """The view's name, and its line if it is in the module under test."""
    if route.owner:
        name, is_here = route.owner.__name__, route.owner.__module__ == catalog.module.name
        node = top_level(catalog.module.tree.body).get(name) if is_here else None
        # Each action of a view set is a view of its own.
        name += f".{route.view.__name__}" if hasattr(route.owner, "get_extra_actions") else ""
        return name, first_line(node) if node else 0
    function = function_in(route.view)
    return function.__qualname__.rpartition("<locals>.")[2], catalog.line_of(function)


def request_entry(route: Route, client: Client, catalog: Catalog, form: str = "") -> Entry:
    key = f"{route.method} {route.path} {id(route.view)}:request"
    fields = {own.label: own for own in [*_fields_read(route, catalog), *route.fields, *_credentials(route, catalog)]}
    _mark_keys(route, fields.values())
    has_json = any(label.startswith("json:") for label in fields)
    catalog.signatures[key] = [own for label, own in fields.items() if not (has_json and label.startswith("data:"))]
    subject, line = _place_of(route, catalog)
    form = form or f"{{0}}.{route.method.lower()}({{arguments}})"
    member = Member(subject, key, form, line=line, layout=(REQUEST, route.path, client.json))
    return Entry(member, client.receiver, set_up=client.set_up)


def _is_projects(route: Route, catalog: Catalog) -> bool:
    if route.owner:
        return catalog.project.owns(getattr(sys.modules.get(route.owner.__module__), "__file__", None))
    return bool(function_in(route.view)) and catalog.project.owns(function_in(route.view).__code__.co_filename)


def _prerequisites(tested: list[Entry], others: list[Entry], catalog: Catalog) -> list[Entry]:
    """The requests that may create what the tested ones refer to, and those that these need in turn."""
    found = list(tested)
    for entry in found:
        wanted = {singular(name) for own in catalog.signature(entry.member.key) or [] for name in own.shape.refers_to}
        for other in (own for own in others if own not in found and ".post(" in own.member.form):
            path = other.member.layout[1]
            if resource_of(path) in wanted or (CREDENTIALS in wanted and SIGNING_IN.search(path)):
                found.append(other)

    def needs(entry: Entry) -> int:
        return sum(bool(own.shape.refers_to) for own in catalog.signature(entry.member.key) or [])

    return sorted((own for own in found if ".post(" in own.member.form), key=needs)


def add_routes(routes: Iterable[Route], client: Client, catalog: Catalog) -> None:
    """Routes of other modules prepare a test or show its effect, and are tested if they use this module."""
    own = [route for route in routes if route.method in METHODS and _is_projects(route, catalog)]
    own.sort(key=lambda route: not _place_of(route, catalog)[1])
    pairs = [(route, request_entry(route, client, catalog)) for route in own[:MAX_ROUTES]]

    def uses_module(route: Route) -> bool:
        return any([*map(catalog.is_used_by, _code_of(route, catalog)[:2]), *map(catalog.line_of, route.dependencies)])

    tested = [entry for route, entry in pairs if entry.member.line or uses_module(route)]
    tested = tested or [entry for route, entry in pairs if any(map(catalog.is_used_by, route.dependencies))]
    catalog.enter_through(tested, [catalog.line_of(function) for route in own for function in route.dependencies])
    views = {route.owner for route in own if route.owner}
    catalog.entries[:] = [own for own in catalog.entries if catalog.classes.get(own.receiver) not in views]
    for route, entry in pairs if tested else []:
        (catalog.inspections if route.method == "GET" else catalog.preparations).append(entry)
    catalog.prerequisites += _prerequisites(tested, [entry for _, entry in pairs], catalog) if tested else []


def follow_ups(run: Run, catalog: Catalog) -> Iterator[str]:
    """Requests that may show what the program's own request has changed."""
    action = action_of(run.program.kids[-1])
    if not action or action.head.layout[:1] != (REQUEST,) or not run.status or run.status[1] != "success":
        return
    location, path = run.result.headers.get("Location", ""), action.head.layout[1]
    if re.match("/(?!/)", location) and action.head.form.startswith("{0}."):
        address = (
            f'{run.program.kids[-1].head}.headers["Location"]' if re.search(r"/\d", location) else quoted(location)
        )
        yield f"{run.script.expression(action.kids[0])}.get({address})"
    pages = [own.member for own in catalog.inspections if own.member.layout[0] == REQUEST]
    above = [own for own in pages if own.layout[1] != "/" and f"{path}/".startswith(own.layout[1].rstrip("/") + "/")]
    if above and ".get(" not in action.head.form:
        member = max(above, key=lambda own: len(own.layout[1]))
        labels = {own.label for own in catalog.signature(member.key) or []}
        given = {label: kid for label, kid in zip(action.head.labels, action.kids[1:]) if label in labels}
        head = Call(member.key, tuple(given), member.form, layout=member.layout)
        yield run.script.expression(Node("call", head, (action.kids[0], *given.values())))


def json_of(response: Any) -> Any:
    if "json" not in response.headers.get("Content-Type", ""):
        return None
    with contextlib.suppress(ValueError):
        return json.loads(response.content if hasattr(response, "content") else response.get_data())
    return None


def status_of(response: Any) -> tuple[Hashable, str]:
    """A redirect to the login page is another answer than one to the next page."""
    code, location = response.status_code, response.headers.get("Location", "")
    kind = "crash" if code == 500 else "success" if code < 400 and "next=" not in location else "refusal"
    return (code, re.sub(r"\?.*|[\da-f-]*\d[\da-f-]*", "", location)), kind


def messages_of(observer: Observer) -> list[str]:
    """The sentences in the code under test."""

    def find() -> list[str]:
        nodes = (node for node in ast.walk(observer.names.module.tree) if isinstance(node, ast.Constant))
        return [node.value.strip() for node in nodes if isinstance(node.value, str) and " " in node.value.strip()]

    return observer.remembered("messages", find)


def line_facts(name: str, lines: Sequence[str], observer: Observer) -> Iterator[str]:
    """Lines with the code's own messages come first, then those with the test's own values."""
    messages = messages_of(observer)

    def rank(line: str) -> tuple[bool, bool, int]:
        text = html.unescape(line)
        is_given = any(len(word) > 2 and quoted(word) in observer.given for word in re.split(r"\s*<[^>]*>\s*", text))
        # The first heading is mostly the site's, and the last the page's.
        place = -lines.index(line) if line.startswith("<h1") else -len(lines) if line.startswith("<title") else 1
        return not any(own in text for own in messages), not is_given, place

    portable = [line for line in dict.fromkeys(lines) if line and observer.literal(line)]
    return (f"{quoted(line)} in {name}" for line in sorted(portable, key=rank)[:MAX_LINES])


def _page_lines(page: str) -> Iterator[str]:
    """Those that a visitor can read. Of a long one, only the text."""
    for line in map(str.strip, re.sub(r"(?s)<(script|style)\b.*?</\1>", "", page).split("\n")):
        texts = [text.strip() for text in re.split(r"<[^>]*(?:>|$)|^[^<]*>", line) if text.strip()]
        is_whole = len(line) <= MAX_LINE and (texts or 'value="' in line)
        yield from [line] if is_whole else (text[:MAX_LINE] for text in texts)


def response_facts(name: str, response: Any, text: str, spelling: tuple[str, str], observer: Observer) -> Iterator[str]:
    """`spelling` is how a test gets the body as text, and as JSON."""
    yield f"{name}.status_code == {response.status_code}"
    as_text, as_json = (own.format(name) for own in spelling)
    if "Location" in response.headers:
        yield from observer.facts(f'{name}.headers["Location"]', response.headers["Location"])
        if response.status_code >= 300:
            return
    if (body := json_of(response) if text else None) is not None:
        detail = body.get("detail") if isinstance(body, dict) else None
        if response.status_code == 422 and isinstance(detail, list):
            # The wording is the validator's, and changes with its version.
            yield from observer.facts(f'{as_json}["detail"][0]["loc"]', detail[0]["loc"])
        else:
            yield from observer.whole_or_parts(as_json, body)
    elif len(text) <= MAX_LINE and "\n" not in text.strip():
        yield from observer.facts(as_text, text) if text else []
    else:
        lines = list(_page_lines(text))
        # The rest of an error's page is the framework's.
        messages = messages_of(observer)
        if response.status_code >= 400 and STOCK_PAGE.search(text):
            # How it escapes them is too.
            lines = [own for own in lines if any(part in own for part in messages)]
            lines = [max(re.split(r"<[^>]*>|\w*&#?\w+;\w*", own), key=len).strip() for own in lines]
        yield from line_facts(as_text, lines, observer)
