"""FastAPI's and Starlette's routes, through their test client."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import re
import sys
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import starlette.applications

from ..catalog import Catalog
from ..executor import Run
from ..members import Parameter, function_in
from ..observer import Observer
from ..values.shapes import EMPTY
from . import Framework, Source, web

VARIABLE = re.compile(r"\{(\w+)(?::(\w+))?\}")
PLACES = {"path_params": "path", "query_params": "query", "header_params": "headers", "body_params": "json"}


def _is_from_client(value: Any, name: str) -> bool:
    """The client is built on one of several HTTP libraries."""
    homes = ("httpx", "requests", "starlette.testclient")
    return any(own.__name__ == name and own.__module__.startswith(homes) for own in type(value).__mro__)


def _declared(dependant: Any, catalog: Catalog) -> Iterator[Parameter]:
    """The fields of a FastAPI route and of what it depends on."""
    uses = catalog.shapes(function_in(dependant.call))
    for attribute, usual_place in PLACES.items():
        fields = getattr(dependant, attribute)
        for own in fields:
            info, use = own.field_info, uses.get(own.name)
            kind = getattr(info, "annotation", None) or getattr(own, "outer_type_", EMPTY)
            place = "data" if type(info).__name__ in ("Form", "File") else usual_place
            is_whole = len(fields) == 1 and place != "path" and not getattr(info, "embed", False)
            if is_whole and hasattr(kind, "model_fields"):
                # A body must be sent, though each of its fields may be left out.
                is_empty = place == "json" and not any(part.is_required() for part in kind.model_fields.values())
                for name, part in kind.model_fields.items():
                    label, inner = f"{place}:{part.alias or name}", use and use.known("attribute", name)
                    known = web.typed_field(label, web.as_data(part.annotation), part.is_required(), inner)
                    # A table's own key is the database's to give.
                    if name != "id" or part.is_required():
                        yield known._replace(is_usual=is_empty)
                        is_empty = False
            else:
                label = "json:" if is_whole and place == "json" else f"{place}:{own.alias}"
                is_required = info.is_required() if hasattr(info, "is_required") else own.required
                yield web.typed_field(label, str if place == "headers" else web.as_data(kind), is_required, use)
    for inner in dependant.dependencies:
        yield from _declared(inner, catalog)


def _dependencies(dependant: Any) -> Iterator[Any]:
    for inner in getattr(dependant, "dependencies", []):
        yield inner.call
        yield from _dependencies(inner)


def _routes(routes: Any, catalog: Catalog, prefix: str = "") -> Iterator[web.Route]:
    # Since it keeps included routers apart, FastAPI has a function that lists their routes.
    for route in getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)(routes):
        path, endpoint = prefix + (getattr(route, "path", None) or ""), getattr(route, "endpoint", None)
        if endpoint is None:
            yield from _routes(getattr(route, "routes", None) or [], catalog, path)
            continue
        variables = VARIABLE.findall(path)
        fields = [web.typed_field(f"path:{name}", int if kind == "int" else str) for name, kind in variables]
        fields += _declared(route.dependant, catalog) if hasattr(route, "dependant") else []
        called = list(_dependencies(getattr(route, "dependant", None)))
        is_secured = any(kind.__name__ == "SecurityBase" for own in called for kind in type(own).__mro__)
        functions = [own for own in map(function_in, called) if own and catalog.project.owns(own.__code__.co_filename)]
        for method in web.METHODS if inspect.isclass(endpoint) else sorted(getattr(route, "methods", None) or ()):
            view = getattr(endpoint, method.lower(), None) if inspect.isclass(endpoint) else endpoint
            yield web.Route(VARIABLE.sub(r"{\1}", path), method, view, fields, None, is_secured, functions)


def _all_routes(app: Any, catalog: Catalog) -> list[web.Route]:
    handler = getattr(app, "exception_handlers", {}).get(404)
    return [*_routes(app.routes, catalog), *[web.Route(web.UNKNOWN_PATH, "GET", handler)] * bool(handler)]


class Starlette(Framework):
    def __init__(self) -> None:
        self.clients: list[tuple[int, web.Client, list[web.Route]]] = []
        """The lowest number is closest to the project's own way."""

    def notice(self, source: Source, value: Any, catalog: Catalog) -> None:
        if _is_from_client(value, "TestClient") and source.is_fixture:
            routes = _all_routes(value.app, catalog)
            self.clients.append((source.spell() != "client", web.Client(source.spell()), routes))
        elif isinstance(value, starlette.applications.Starlette) and not any(own[0] < 2 for own in self.clients):
            home = "fastapi.testclient" if "fastapi" in sys.modules else "starlette.testclient"
            # It needs a package that the project may lack.
            with contextlib.suppress(RuntimeError, ImportError):
                importlib.import_module(home)
                client = web.own_client(f"{catalog.names.imported(home, 'TestClient')}({source.spell()})", catalog)
                self.clients.append((3 - source.is_fixture, client, _all_routes(value, catalog)))

    def add_entries(self, catalog: Catalog) -> None:
        if self.clients:
            _, client, routes = min(self.clients, key=lambda own: own[0])
            web.add_routes(routes, client, catalog)

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if _is_from_client(value, "Response"):
            return self._response(name, value, observer)
        is_app = isinstance(value, starlette.applications.Starlette)
        return [] if is_app or _is_from_client(value, "TestClient") else None

    @staticmethod
    def _response(name: str, value: Any, observer: Observer) -> Iterator[str]:
        yield from web.response_facts(name, value, value.text, ("{}.text", "{}.json()"), observer)
        if value.history:
            yield f"{name}.history[0].status_code == {value.history[0].status_code}"

    def status(self, value: Any) -> tuple[Hashable, str] | None:
        return web.status_of(value) if _is_from_client(value, "Response") else None

    def body(self, value: Any) -> tuple[Any, str] | None:
        return (web.json_of(value), "{}.json()") if _is_from_client(value, "Response") else None

    def inspections(self, run: Run, catalog: Catalog) -> Iterable[str]:
        return web.follow_ups(run, catalog) if _is_from_client(run.result, "Response") else ()
