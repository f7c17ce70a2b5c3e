"""Flask's routes, through its test client."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import flask
import flask.testing
import werkzeug

from ..catalog import Catalog
from ..executor import Run
from ..members import function_in
from ..observer import Observer
from ..program import Node, code
from ..values.references import CREATED_ID
from ..values.shapes import Shape
from . import Framework, Source, web

VARIABLE = re.compile(r"<(?:(\w+)(?:\([^>]*\))?:)?(\w+)>")
CONVERTERS = {"int": int, "float": float}


def _routes(app: flask.Flask, catalog: Catalog) -> Iterator[web.Route]:
    seen, tables = set(), [app.before_request_funcs, app.after_request_funcs, app.template_context_processors]
    hooks = [function_in(own) for table in tables for functions in table.values() for own in functions]
    hooks = [own for own in hooks if own and catalog.project.owns(own.__code__.co_filename)]
    for handler in app.error_handler_spec[None][404].values():
        yield web.Route(web.UNKNOWN_PATH, "GET", handler)
    for rule in app.url_map.iter_rules():
        view = app.view_functions.get(rule.endpoint)
        for method in sorted(rule.methods or ()):
            own = getattr(getattr(view, "view_class", None), method.lower(), view)
            if (rule.rule, method) not in seen:
                seen.add((rule.rule, method))
                uses: dict[str, Shape] = catalog.shapes(function_in(own))
                variables = VARIABLE.findall(rule.rule)
                fields = [web.typed_field(f"path:{n}", CONVERTERS.get(k, str), True, uses.get(n)) for k, n in variables]
                yield web.Route(VARIABLE.sub(r"{\2}", rule.rule), method, own, fields, dependencies=hooks)


class Flask(Framework):
    def __init__(self) -> None:
        self.app = ""
        self.clients: list[tuple[int, web.Client, list[web.Route]]] = []
        """The lowest number is closest to the project's own way."""

    def notice(self, source: Source, value: Any, catalog: Catalog) -> None:
        if isinstance(value, flask.testing.FlaskClient):
            self.clients.append((source.spell() != "client", web.Client(source.spell()), []))
            self.clients[-1][2].extend(_routes(value.application, catalog))
        elif isinstance(value, flask.Flask):
            self.app = self.app or source.spell()
            client = web.own_client(f"{source.spell()}.test_client()", catalog)
            self.clients.append((3 - source.is_fixture, client, list(_routes(value, catalog))))

    def add_entries(self, catalog: Catalog) -> None:
        if self.clients:
            _, client, routes = min(self.clients, key=lambda own: own[0])
            web.add_routes(routes, client, catalog)
        catalog.names.imports("flask")

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if isinstance(value, werkzeug.Response):
            spelling = "{}.text" if hasattr(value, "text") else "{}.get_data(as_text=True)"
            text = "" if value.direct_passthrough else value.get_data().decode(errors="replace")
            return web.response_facts(name, value, text, (spelling, "{}.json"), observer)
        return [] if isinstance(value, (flask.Flask, flask.testing.FlaskClient)) else None

    def status(self, value: Any) -> tuple[Hashable, str] | None:
        return web.status_of(value) if isinstance(value, werkzeug.Response) else None

    def body(self, value: Any) -> tuple[Any, str] | None:
        if not isinstance(value, werkzeug.Response):
            return None
        # A form mostly redirects to the page of what it has created.
        ids = re.findall(r"/(\d+)\b", value.headers.get("Location", ""))
        return ({"id": int(ids[-1])}, CREATED_ID) if ids else (web.json_of(value), "{}.json")

    def inspections(self, run: Run, catalog: Catalog) -> Iterable[str]:
        return web.follow_ups(run, catalog) if isinstance(run.result, werkzeug.Response) else ()

    def remedy(self, error: BaseException, catalog: Catalog) -> Node | None:
        found = re.match(r"Working outside of (application|request) context", str(error))
        if not found or not isinstance(error, RuntimeError):
            return None
        context = "app_context" if found[1] == "application" else "test_request_context"
        return Node("within", None, (code(f"""{self.app or 'flask.Flask("app")'}.{context}()"""),))
