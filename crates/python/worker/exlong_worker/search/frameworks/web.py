"""What web frameworks share: requests from a route and the keys that its code reads, and facts about responses."""

from __future__ import annotations

import ast
import enum
import html
import json
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...source.printer import quoted
from ..catalog import Catalog, Entry, Member, Parameter, function_in
from ..layouts import REQUEST
from ..observer import Observer
from ..program import Call, Node, code, free_name
from ..values.builder import UNIONS
from ..values.usage import EMPTY, Shape

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
MAX_ROUTES = 80
MAX_LINES = 30
MAX_LINE = 90
# By the name of a class, how a request holds one of its values.
AS_TEXT = {
    **{"datetime": "2024-01-15T12:30:00", "date": "2024-01-15", "time": "12:30:00", "Decimal": "1.50"},
    **{"UUID": "12345678-1234-4678-9234-567812345678", "EmailStr": "alice@example.com", "SecretStr": "s3cret-Word"},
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


@dataclass
class Client:
    receiver: str
    set_up: tuple[Node, ...] = ()
    json: str = "json={}"


def typed_field(label: str, annotation: Any, is_required: bool = True, *uses: Shape | None) -> Parameter:
    shape = Shape(label.rpartition(":")[2].strip("-").replace("-", "_"))
    # A test's database holds few rows.
    is_key = annotation is int and re.fullmatch(r"path:(\w+_)?(id|pk)", label)
    shape.annotation = typing.Literal[1, 2] if is_key else annotation
    for use in filter(None, uses):
        shape.link(use)
    return Parameter(label, is_required, shape)


def as_data(annotation: Any, depth: int = 0) -> Any:
    """The type that stands for it in JSON or in a form."""
    origin, arguments, maker = typing.get_origin(annotation), typing.get_args(annotation), typing.TypedDict
    if getattr(annotation, "__name__", "") in AS_TEXT:
        return typing.Literal[AS_TEXT[annotation.__name__]]
    if isinstance(annotation, enum.EnumMeta):
        return typing.Literal[tuple(own.value for own in annotation.__members__.values())]  # type: ignore[var-annotated]
    if origin is typing.Annotated:
        return as_data(arguments[0], depth)
    if origin in UNIONS:
        return typing.Union[tuple(as_data(own, depth) for own in arguments)]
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


def _fields_read(route: Route, catalog: Catalog) -> Iterator[Parameter]:
    for request in (own for view in functions_behind(route.view, catalog) for own in catalog.requests(view)):
        for attribute, place in PLACES.items():
            holder = request.known("attribute", attribute)
            # It may be a method, or text to be parsed.
            for shape in (own.merged() for own in (holder, holder.known("result"), holder.known("parsed"))):
                keys = [key for key in shape.names("key") if isinstance(key, str)]
                if route.method != "GET" or place in ("query", "headers"):
                    kind = EMPTY if place == "json" else str
                    fields = (typed_field(f"{place}:{key}", kind, False, shape.known("key", key)) for key in keys)
                    yield from (own._replace(is_usual=place in ("data", "json")) for own in fields)


def request_entry(route: Route, client: Client, catalog: Catalog, form: str = "") -> Entry:
    function, key = function_in(route.view), f"{route.method} {route.path} {id(route.view)}:request"
    fields = {own.label: own for own in [*_fields_read(route, catalog), *route.fields]}
    has_json = any(label.startswith("json:") for label in fields)
    catalog.signatures[key] = [own for label, own in fields.items() if not (has_json and label.startswith("data:"))]
    subject = function.__qualname__.rpartition("<locals>.")[2]
    form = form or f"{{0}}.{route.method.lower()}({{arguments}})"
    member = Member(subject, key, form, line=catalog.line_of(function), layout=(REQUEST, route.path, client.json))
    return Entry(member, client.receiver, set_up=client.set_up)


def add_routes(routes: Iterable[Route], client: Client, catalog: Catalog) -> None:
    """Routes of other modules prepare a test or show its effect, and are tested if they use this module."""
    own = [route for route in routes if route.method in METHODS and function_in(route.view)]
    own = [route for route in own if catalog.project.owns(function_in(route.view).__code__.co_filename)]
    own.sort(key=lambda route: not catalog.line_of(function_in(route.view)))
    pairs = [(route, request_entry(route, client, catalog)) for route in own[:MAX_ROUTES]]
    tested = [entry for route, entry in pairs if entry.member.line or catalog.is_used_by(function_in(route.view))]
    catalog.enter_through(tested)
    for route, entry in pairs if tested else []:
        (catalog.inspections if route.method == "GET" else catalog.preparations).append(entry)


def status_of(code: int) -> tuple[int, str]:
    return code, "crash" if code == 500 else "success" if code < 400 else "refusal"


def _messages(observer: Observer) -> list[str]:
    nodes = (node for node in ast.walk(observer.names.module.tree) if isinstance(node, ast.Constant))
    return [node.value.strip() for node in nodes if isinstance(node.value, str) and " " in node.value.strip()]


def line_facts(name: str, lines: Sequence[str], observer: Observer) -> Iterator[str]:
    """Lines with the code's own messages come first, then those with the test's own values."""
    messages = observer.remembered("messages", lambda: _messages(observer))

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
        texts = [text.strip() for text in re.split(r"<[^>]*>", line) if text.strip()]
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
    if text and "json" in response.headers.get("Content-Type", ""):
        body = json.loads(text)
        detail = body.get("detail") if isinstance(body, dict) else None
        if response.status_code == 422 and isinstance(detail, list):
            # The wording is the validator's, and changes with its version.
            yield from observer.facts(f'{as_json}["detail"][0]["loc"]', detail[0]["loc"])
        else:
            yield from observer.whole_or_parts(as_json, body)
    elif len(text) <= MAX_LINE:
        yield from observer.facts(as_text, text) if text else []
    else:
        lines = list(_page_lines(text))
        # The rest of an error's page is the framework's.
        messages = observer.remembered("messages", lambda: _messages(observer))
        lines = [own for own in lines if response.status_code < 400 or any(part in own for part in messages)]
        yield from line_facts(as_text, lines, observer)
