"""Django's views, forms and models, with pytest-django's client and test database."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import inspect
import re
import typing
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice, repeat
from typing import Any

from django import forms, http, urls
from django.apps import apps
from django.conf import settings
from django.contrib import auth
from django.core.cache import caches
from django.db import DatabaseError, connections, models

from ...portability.volatile_values import VolatileValue, with_expressions
from ...source.printer import quoted
from ..catalog import Catalog
from ..executor import Executor, Run
from ..layouts import REQUEST
from ..members import Entry, Member, Parameter, function_in
from ..observer import SCALARS, Observer
from ..program import Node, code, reference
from ..values.builder import ValueBuilder
from ..values.shapes import Shape
from . import Framework, web

MAX_TABLES = 8
# In the search, the ids of rows are numbers that stand out.
FIRST_ID = 47_000_000
ROW_ID = re.compile(r"(?<![\w.])47\d{6}(?!\d)")
DATABASE = Node("mark", "django_db")
JSON = 'data={}, content_type="application/json"'
VARIABLE = re.compile(r"<(?:(\w+):)?(\w+)>|\(\?P<(\w+)>([^()]*)\)")
IN_MEMORY = "django.core.cache.backends.locmem.LocMemCache"
EMPTY_CACHE = """@pytest.fixture(autouse=True)
def empty_cache():
    \"""Rows of different tests get the same ids, and so the same keys.\"""
    {}.clear()"""
# By a word in the name of a field's class.
FIELD_TYPES = {
    **{"Boolean": bool, "Integer": int, "Float": float, "Decimal": decimal.Decimal, "DateTime": datetime.datetime},
    **{"Date": datetime.date, "Duration": datetime.timedelta, "JSON": dict},
}


def _choices(field: Any) -> list[Any]:
    choices = getattr(field, "choices", None) or []
    return [own for own in (choices.items() if isinstance(choices, dict) else choices) if own[0] != ""]


def _type_of(field: Any) -> Any:
    if getattr(field, "related_model", None):
        return field.related_model
    kind = next((kind for word, kind in FIELD_TYPES.items() if word in type(field).__name__), str)
    choices = [] if hasattr(field, "queryset") else [own[0] for own in _choices(field)]
    return typing.Literal[tuple(choices)] if choices else kind


def _model_fields(model: Any, catalog: Catalog) -> Iterator[Parameter]:
    usage = catalog.usage(model.__module__)
    own = usage.instances.get(model.__name__) if usage else None
    for field in model._meta.concrete_fields:
        if field.editable and not isinstance(field, (models.AutoField, models.FileField, models.UUIDField)):
            is_required = not (field.has_default() or field.null or field.blank)
            # A page that shows the row may follow a key that its form requires.
            is_usual = not (field.has_default() or field.blank)
            use = own.known("attribute", field.name) if own else None
            yield web.typed_field(f"{field.name}=", _type_of(field), is_required, use)._replace(is_usual=is_usual)


def _input_fields(place: str, fields: Mapping[str, Any]) -> Iterator[Parameter]:
    """Of a form, or of a serializer of Django REST framework."""
    for name, field in fields.items():
        rows = getattr(field, "queryset", None)
        kind = int if rows is not None else web.as_data(_type_of(field))
        own = web.typed_field(f"{place}:{name}", kind, False)._replace(is_usual=field.required)
        own.shape.refers_to = () if rows is None else (rows.model.__name__,)
        yield from [own] * (not getattr(field, "read_only", False))


def _named_by(view: Any, catalog: Catalog) -> list[type]:
    named = [f.__globals__.get(name) for f in web.functions_behind(view, catalog) for name in f.__code__.co_names]
    return [kind for kind in named if isinstance(kind, type)]


def _inputs_of(view: Any, owner: Any, catalog: Catalog) -> list[Parameter]:
    kinds: list[Any] = [*_named_by(view, catalog), getattr(owner, "serializer_class", None)]
    with contextlib.suppress(Exception):
        kinds.append(owner.form_class or owner().get_form_class())
    found: list[Parameter] = []
    for kind in filter(None, kinds):
        if issubclass(kind, forms.BaseForm):
            found += _input_fields("data", kind.base_fields)
        elif hasattr(kind, "_declared_fields"):
            found += _input_fields("json", kind().fields)
    return found


def _models_of(view: Any, owner: Any, catalog: Catalog) -> tuple[str, ...]:
    """Those whose key its path may hold."""
    declared = getattr(owner, "model", None) or getattr(getattr(owner, "queryset", None), "model", None)
    kinds = [declared] if declared else _named_by(view, catalog)
    return tuple(kind.__name__ for kind in kinds if issubclass(kind, models.Model))


def _methods(view: Any) -> list[str]:
    """Those that its code or its decorators name."""
    function = function_in(view)
    words = [*function.__code__.co_consts, *function.__code__.co_names] if function else []
    while hasattr(view, "__wrapped__"):
        if inspect.isfunction(view):
            words += inspect.getclosurevars(view).nonlocals.get("request_method_list", [])
        view = view.__wrapped__
    return [own for own in web.METHODS if own in words or own == "GET"]


def _handlers(callback: Any, owner: Any) -> dict[str, Any]:
    if not owner:
        return dict.fromkeys(_methods(callback), callback)
    names = getattr(callback, "actions", None) or {own.lower(): own.lower() for own in web.METHODS}
    # Django's editing views take these only as other names for POST.
    idle = ("put", "delete") if hasattr(owner, "get_form") else ()
    return {
        key.upper(): getattr(owner, name) for key, name in names.items() if hasattr(owner, name) and key not in idle
    }


def _path_fields(path: str, view: Any, owner: Any, catalog: Catalog) -> Iterator[Parameter]:
    uses, related = catalog.shapes(function_in(view)), _models_of(view, owner, catalog)
    for converter, plain, named, pattern in VARIABLE.findall(path):
        name = plain or named
        is_number = converter == "int" or re.match(r"\\d|\[0-9", pattern) or (named == "pk" and not converter)
        kind = web.as_data(uuid.UUID) if converter == "uuid" else int if is_number else str
        field = web.typed_field(f"path:{name}", kind, True, uses.get(name))
        field.shape.refers_to = field.shape.refers_to or related
        yield field


def _routes(patterns: Any, catalog: Catalog, prefix: str = "/") -> Iterator[web.Route]:
    for pattern in patterns:
        path = prefix + str(pattern.pattern).lstrip("^").removesuffix("$")
        if isinstance(pattern, urls.URLResolver):
            yield from _routes(pattern.url_patterns, catalog, path) if pattern.app_name != "admin" else []
            continue
        template, callback = VARIABLE.sub(r"{\2\3}", path), pattern.callback
        owner = getattr(callback, "view_class", None) or getattr(callback, "cls", None)
        for method, view in _handlers(callback, owner).items() if not re.search(r"[()\\*+?<]", template) else []:
            inputs = _inputs_of(view, owner, catalog) if method not in ("GET", "DELETE") else []
            yield web.Route(template, method, view, [*_path_fields(path, view, owner, catalog), *inputs], owner)


def _spread_ids(app_config: Any, using: str, **_: Any) -> None:
    """SQLite gives each test's first row the id 1, and other databases do not. So no test may rest on that."""
    connection = connections[using]
    if connection.vendor == "sqlite":
        tables, own = [model._meta.db_table for model in apps.get_models()], app_config.get_models()
        with connection.cursor() as cursor, contextlib.suppress(DatabaseError):
            for table in (model._meta.db_table for model in own):
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                cursor.execute(
                    "INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, FIRST_ID + 1000 * tables.index(table)]
                )


def _variable_of(row: Any, observer: Observer) -> str:
    same = (name for name, own in observer.variables.items() if type(own) is type(row) and own == row)
    return next((name for name in same if not name.startswith("result")), "")


def _caches_in_memory() -> bool:
    """A real cache is never cleared."""
    return settings.configured and settings.CACHES.get("default", {}).get("BACKEND") == IN_MEMORY


def _field_facts(name: str, value: Any, observer: Observer) -> Iterable[str]:
    is_now = isinstance(value, datetime.date) and not observer.literal(value)
    return [f"{name} is not None"] if is_now else observer.facts(name, value, 1)


def _lookups(row: Any, observer: Observer) -> str:
    """Arguments of `filter` with what the test has given the row."""
    found = []
    for field in (own for own in row._meta.concrete_fields if not own.primary_key):
        value = getattr(row, field.attname)
        if field.is_relation and value is not None:
            found += [f"{field.name}={name}" for name in [_variable_of(getattr(row, field.name), observer)] if name]
        elif type(value) is str and value and quoted(value) in observer.given:
            found.append(f"{field.name}={quoted(value)}")
    return ", ".join(found[:3])


class Django(Framework):
    def __init__(self) -> None:
        models.signals.post_migrate.connect(_spread_ids)
        self.tables: list[str] = []

    def add_entries(self, catalog: Catalog) -> None:
        if "rf" not in catalog.fixtures:
            return
        # It has set the database up, for which a test has the mark.
        if catalog.fixtures.get("db") is type(None):
            del catalog.fixtures["db"]
        for spelling, kind in catalog.classes.items():
            if issubclass(kind, models.Model) and not vars(kind)["_meta"].abstract:
                self._add_model(spelling, kind, catalog)
            elif issubclass(kind, forms.BaseForm) and kind.__module__ == catalog.module.name:
                self._add_form(spelling, kind, catalog)
        if getattr(settings, "ROOT_URLCONF", None):
            client = web.Client("client", (DATABASE,), JSON)
            web.add_routes(_routes(urls.get_resolver().url_patterns, catalog), client, catalog)
        if apps.is_installed("django.contrib.auth"):
            self._add_users(catalog)
        self._add_unrouted_views(catalog)

    def _add_users(self, catalog: Catalog) -> None:
        self.user_model = model = auth.get_user_model()
        spelling = (
            catalog.names.spellings.get(id(model))
            or catalog.names.imported("django.contrib.auth", "get_user_model") + "()"
        )
        field, names = model.USERNAME_FIELD, {own.name for own in model._meta.concrete_fields}
        powers = "".join(f", {name}=True" for name in ("is_staff", "is_superuser") if name in names)
        for name, more in [("alice", ""), ("bob", ""), ("admin", powers)]:
            given = f"{field}={quoted(name + '@example.com' * ('email' in field))}{more}"
            made = code(f"{spelling}.{model._default_manager.name}.create({given})")
            catalog.users.append(reference("{}", name, made))
        catalog.makers.setdefault(model, [])
        if any(own.member.layout for own in catalog.entries):
            catalog.signatures["client:login"] = [web.typed_field("user", model)]
            catalog.preparations += [Entry(Member("", "client:login", "{0}.force_login({arguments})"), "client")] * 4

    def _add_model(self, spelling: str, kind: Any, catalog: Catalog) -> None:
        key, manager = f"{spelling}:create", kind._default_manager.name
        catalog.signatures[key] = list(_model_fields(kind, catalog))
        entry = Entry(Member("", key, f"{{0}}.{manager}.create({{arguments}})"), spelling, set_up=(DATABASE,))
        catalog.makers.setdefault(kind, []).append(entry)
        catalog.keep_own_members(spelling)
        catalog.entries[:] = [own for own in catalog.entries if own.member.key != spelling]
        if re.search(rf"\b{kind.__name__}\b", catalog.module.source):
            catalog.preparations.append(entry)
            self.tables.append(f"{spelling}.{manager}.all()")

    @staticmethod
    def _add_form(spelling: str, kind: Any, catalog: Catalog) -> None:
        """Its `clean` methods run only as a part of validation."""
        key = f"{spelling}:bind"
        catalog.signatures[key] = list(_input_fields("data", kind.base_fields))
        catalog.makers[kind] = [Entry(Member("", key, layout=(REQUEST, "", "")), spelling)]
        lines = [own.line for own in catalog.members(kind) if ".clean" in own.subject]
        catalog.keep_own_members(spelling, "clean")
        catalog.entries[:] = [own for own in catalog.entries if own.member.key != spelling]
        member = Member(f"{kind.__name__}.is_valid", "", "{0}.is_valid()", line=max(lines, default=0))
        catalog.entries.append(Entry(member, spelling, True))

    @staticmethod
    def _add_unrouted_views(catalog: Catalog) -> None:
        entries = []
        for entry in catalog.entries:
            parameters = catalog.signature(entry.member.key) or []
            if parameters and parameters[0].label == "request" and entry.member.key in catalog.functions:
                view = catalog.functions[entry.member.key]
                keywords = [own._replace(label=f"keyword:{own.label.rstrip('=')}") for own in parameters[1:]]
                for method in _methods(view):
                    route = web.Route("/", method, view, keywords + _inputs_of(view, None, catalog) * (method != "GET"))
                    text = f"{{0}}(rf.{method.lower()}({{arguments}}){{keywords}})"
                    entries.append(web.request_entry(route, web.Client(entry.receiver, (), JSON), catalog, text))
        catalog.enter_through(entries)

    def build(self, kind: type, shape: Shape, builder: ValueBuilder) -> Node | None:
        if "rf" not in builder.catalog.fixtures:
            return None
        if issubclass(kind, http.HttpRequest):
            return code('rf.get("/")')
        users = builder.catalog.users
        if users and kind is not models.Model and issubclass(self.user_model, kind):
            has_own = any(map(issubclass, builder.catalog.fixtures.values(), repeat(kind)))
            if builder.is_plain:
                # An administrator gets furthest, and shrinking makes do with an ordinary user where it can.
                return users[0 if builder.is_other else -1]
            if not has_own or builder.random.random() < 0.4:
                return builder.random.choices(users, [3, 1, 3])[0]
        return None

    def inspections(self, run: Run, catalog: Catalog) -> Iterable[str]:
        is_reading = run.status and (
            run.status[1] != "success" or ".get(" in run.script.statements[-1][1].partition('"')[0]
        )
        return self.tables[:MAX_TABLES] if DATABASE in run.program.kids and not is_reading else ()

    def reset(self) -> None:
        if _caches_in_memory():
            caches["default"].clear()

    def preamble(self, executor: Executor) -> tuple[list[str], list[str]]:
        def is_used() -> bool:
            sources = (own for own in executor.project.sources() if not executor.project.is_test(own))
            return any(re.search(rb"django\.core\.cache import|cache_page", own.read_bytes()) for own in sources)

        if not (_caches_in_memory() and executor.observer.remembered("caches", is_used)):
            return [], []
        name = executor.names.imported("django.core.cache", "cache")
        if executor.project.manage_py:
            return [], [f"{name}.clear()"]
        return executor.names.prelude(f"pytest, {name}") + [EMPTY_CACHE.format(name)], []

    def body(self, value: Any) -> tuple[Any, str] | None:
        return (web.json_of(value), "{}.json()") if isinstance(value, http.HttpResponse) else None

    def portable(self, text: str, variables: Mapping[str, Any]) -> str | None:
        rows = {name: own for name, own in variables.items() if isinstance(own, models.Model)}
        random = {
            str(own.pk): VolatileValue(f"{name}.pk", "") for name, own in rows.items() if type(own.pk) is uuid.UUID
        }
        text = with_expressions(text, random)[0] if "Location" in text and any(own in text for own in random) else text
        if not ROW_ID.search(text):
            return text
        known = {str(own.pk): VolatileValue(f"{name}.pk", "") for name, own in rows.items()}
        known.update((str(own), VolatileValue(name, "")) for name, own in variables.items() if type(own) is int)
        known = {key: own for key, own in known.items() if ROW_ID.fullmatch(key)}
        text = with_expressions(text, known)[0] if known else text
        return None if ROW_ID.search(text) else text

    def _response(self, name: str, response: Any, observer: Observer) -> Iterator[str]:
        """What a view hands to its template says more than the page's markup."""
        as_json = "{}.json()" if hasattr(response, "json") else "json.loads({}.content)"
        text = response.content.decode(errors="replace")
        facts = web.response_facts(name, response, text, ("{}.content.decode()", as_json), observer)
        yield next(facts)
        context = getattr(response, "context", None) if response.status_code == 200 else None
        if context:
            # It is a list if several templates were rendered.
            context = context.flatten() if hasattr(context, "flatten") else context
            form = context.get("form")
            yield from self._form(f'{name}.context["form"]', form, observer) if getattr(form, "is_bound", False) else []
            yield f"{name}.templates[0].name == {quoted(response.templates[0].name or '')}"
            named = [
                own
                for own in list(context.keys())
                if own != "form" and re.search(rf"""["']{own}["']""", observer.names.module.source)
            ]
            named.sort(key=lambda own: (isinstance(context[own], SCALARS), isinstance(context[own], models.Model), own))
            for key in dict.fromkeys([*(own for own in ("object", "object_list") if own in context), *named]):
                text, value = f"{name}.context[{quoted(key)}]", context[key]
                rows = [_variable_of(own, observer) for own in value] if type(value) is list else []
                if rows and all(rows) and isinstance(value[0], models.Model):
                    yield f"{text} == [{', '.join(rows)}]"
                elif isinstance(value, (models.Model, models.QuerySet, *SCALARS, list, dict)):
                    yield from islice(observer.facts(text, value, 1), 1)
        # The site's title and menu are on every page, and the rest of its markup changes often.
        yield from (own for own in facts if not (context and own.startswith(('"<title>', '"<li>', name))))

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if isinstance(value, http.HttpResponse):
            return self._response(name, value, observer)
        if isinstance(value, models.Model):
            return self._row(name, value, observer)
        if isinstance(value, models.QuerySet):
            return self._rows(name, value, observer)
        if isinstance(value, forms.BaseForm):
            return self._form(name, value, observer) if value._errors is not None else []
        return [] if type(value).__module__ == "django.test.client" else None

    @staticmethod
    def _row(name: str, row: Any, observer: Observer) -> Iterator[str]:
        """Its fields, as it has them and as the database does."""
        if name not in observer.variables and (same := _variable_of(row, observer)):
            yield f"{name} == {same}"
        fields = [own.attname for own in row._meta.concrete_fields if not own.primary_key][:8]
        for field in fields:
            yield from _field_facts(f"{name}.{field}", getattr(row, field), observer)
        spelling, manager = observer.names.spelling(type(row)), type(row)._default_manager
        stored = manager.filter(pk=row.pk).first() if spelling and not row._state.adding else None
        for field in fields if stored else []:
            yield from _field_facts(
                f"{spelling}.{manager.name}.get(pk={name}.pk).{field}", getattr(stored, field), observer
            )

    @staticmethod
    def _rows(name: str, rows: Any, observer: Observer) -> Iterator[str]:
        items, manager = list(rows), name.removesuffix(".all()")
        names, is_loose = [_variable_of(own, observer) for own in items], not rows.ordered and len(items) > 1
        if name == manager and all(names):
            yield (
                f"set({name}) == {{{', '.join(sorted(names))}}}"
                if is_loose
                else f"list({name}) == [{', '.join(names)}]"
            )
        fields = [own.attname for own in rows.model._meta.concrete_fields if not own.primary_key]
        for row in items[:2] if name != manager else []:
            yield from [f"{manager}.filter({own}).exists()" for own in [_lookups(row, observer)] if own]
        yield f"{manager}.count() == {len(items)}" if items or name == manager else f"not {manager}.exists()"
        for field in fields[:8] if len(items) == 1 and name != manager else []:
            yield from _field_facts(f"{manager}.get().{field}", getattr(items[0], field), observer)
        for field in fields[:2] if items and isinstance(items[0], models.Model) else []:
            text, values = f"{manager}.values_list({quoted(field)}, flat=True)", [getattr(own, field) for own in items]
            yield from observer.facts(f"{'set' if is_loose else 'list'}({text})", set(values) if is_loose else values)

    @staticmethod
    def _form(name: str, own: Any, observer: Observer) -> Iterator[str]:
        if own.errors:
            return observer.facts(f"{name}.errors", {key: list(errors) for key, errors in own.errors.items()})
        return observer.facts(f"{name}.cleaned_data", getattr(own, "cleaned_data", None))

    def status(self, value: Any) -> tuple[Hashable, str] | None:
        return web.status_of(value) if isinstance(value, http.HttpResponse) else None

    def remedy(self, error: BaseException, catalog: Catalog) -> Node | None:
        return DATABASE if str(error).startswith("Database access not allowed") else None
