"""Django's views, forms and models, with pytest-django's client and test database."""

from __future__ import annotations

import datetime
import decimal
import re
import typing
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from django import forms, http, urls
from django.conf import settings
from django.db import models

from ...source.printer import quoted
from ..catalog import Catalog, Entry, Member, Parameter, function_in
from ..layouts import REQUEST
from ..observer import Observer
from ..program import Node, code, form
from ..values.builder import ValueBuilder
from ..values.usage import Shape
from . import Framework, web

DATABASE = Node("mark", "django_db")
JSON = 'data={}, content_type="application/json"'
VARIABLE = re.compile(r"<(?:(\w+):)?(\w+)>|\(\?P<(\w+)>([^()]*)\)")
# By a word in the name of a field's class.
FIELD_TYPES = {
    **{"Boolean": bool, "Integer": int, "Float": float, "Decimal": decimal.Decimal, "DateTime": datetime.datetime},
    **{"Date": datetime.date, "Duration": datetime.timedelta, "JSON": dict, "ModelChoice": int},
}


def _type_of(field: Any) -> Any:
    if getattr(field, "related_model", None):
        return field.related_model
    kind = next((kind for word, kind in FIELD_TYPES.items() if word in type(field).__name__), str)
    choices = [] if hasattr(field, "queryset") else [own[0] for own in getattr(field, "choices", None) or []]
    return typing.Literal[tuple(choices)] if choices else kind


def _model_fields(model: Any, catalog: Catalog) -> Iterator[Parameter]:
    usage = catalog.usage(model.__module__)
    own = usage.instances.get(model.__name__) if usage else None
    for field in model._meta.concrete_fields:
        if field.editable and not isinstance(field, (models.AutoField, models.FileField)):
            is_required = not (field.has_default() or field.null or field.blank)
            use = own.known("attribute", field.name) if own else None
            parameter = web.typed_field(f"{field.name}=", _type_of(field), is_required, use)
            parameter.shape.name = field.name
            yield parameter


def _form_fields(kind: Any) -> Iterator[Parameter]:
    for name, field in kind.base_fields.items():
        yield web.typed_field(f"data:{name}", web.as_data(_type_of(field)), False)._replace(is_usual=field.required)


def _forms_of(view: Any, owner: Any, catalog: Catalog) -> list[Parameter]:
    named = [f.__globals__.get(name) for f in web.functions_behind(view, catalog) for name in f.__code__.co_names]
    kinds = [getattr(owner, "form_class", None), *named]
    return [
        own
        for kind in kinds
        if isinstance(kind, type) and issubclass(kind, forms.BaseForm)
        for own in _form_fields(kind)
    ]


def _methods(view: Any) -> list[str]:
    """Those that its code or its decorators name."""
    function = function_in(view)
    words = [*function.__code__.co_consts, *function.__code__.co_names] if function else []
    return [own for own in web.METHODS if own in words or own == "GET" or (own == "POST" and view is not function)]


def _routes(patterns: Any, catalog: Catalog, prefix: str = "/") -> Iterator[web.Route]:
    for pattern in patterns:
        path = prefix + str(pattern.pattern).lstrip("^").removesuffix("$")
        if isinstance(pattern, urls.URLResolver):
            yield from _routes(pattern.url_patterns, catalog, path)
            continue
        variables = {
            a or b: kind == "int" or bool(re.match(r"\\d|\[0-9", c)) for kind, a, b, c in VARIABLE.findall(path)
        }
        template, owner = VARIABLE.sub(r"{\2\3}", path), getattr(pattern.callback, "view_class", None)
        methods = [own for own in web.METHODS if hasattr(owner, own.lower())] if owner else _methods(pattern.callback)
        for method in methods if not re.search(r"[()\\*+?]", template) else []:
            view = _handler(owner, method, catalog) if owner else pattern.callback
            uses = catalog.shapes(function_in(view))
            fields = [web.typed_field(f"path:{n}", int if i else str, True, uses.get(n)) for n, i in variables.items()]
            yield web.Route(template, method, view, fields + _forms_of(view, owner, catalog) * (method != "GET"))


def _handler(owner: Any, method: str, catalog: Catalog) -> Any:
    """A generic view's handler is Django's, so one of the methods that the project overrides stands for it."""
    members = [getattr(owner, method.lower()), *vars(owner).values()]
    return next(
        (own for own in members if (f := function_in(own)) and catalog.project.owns(f.__code__.co_filename)), None
    )


class Django(Framework):
    def add_entries(self, catalog: Catalog) -> None:
        if "rf" not in catalog.fixtures:
            return
        for spelling, kind in catalog.classes.items():
            if issubclass(kind, models.Model) and not vars(kind)["_meta"].abstract:
                self._add_model(spelling, kind, catalog)
            elif issubclass(kind, forms.BaseForm) and kind.__module__ == catalog.module.name:
                self._add_form(spelling, kind, catalog)
        if getattr(settings, "ROOT_URLCONF", None):
            web.add_routes(
                _routes(urls.get_resolver().url_patterns, catalog), web.Client("client", (DATABASE,), JSON), catalog
            )
        if "admin_user" in catalog.fixtures and any(own.member.layout for own in catalog.entries):
            catalog.preparations.append(Entry(Member("", "", "{0}.force_login(admin_user)"), "client"))
        self._add_unrouted_views(catalog)

    @staticmethod
    def _add_model(spelling: str, kind: Any, catalog: Catalog) -> None:
        key, manager = f"{spelling}:create", kind._default_manager.name
        catalog.signatures[key] = list(_model_fields(kind, catalog))
        entry = Entry(Member("", key, f"{{0}}.{manager}.create({{arguments}})"), spelling, set_up=(DATABASE,))
        catalog.makers.setdefault(kind, []).append(entry)
        catalog.keep_own_members(spelling)
        catalog.entries[:] = [own for own in catalog.entries if own.member.key != spelling]
        if re.search(rf"\b{kind.__name__}\b", catalog.module.source):
            catalog.preparations.append(entry)

    @staticmethod
    def _add_form(spelling: str, kind: Any, catalog: Catalog) -> None:
        """Its `clean` methods run only as a part of validation."""
        key = f"{spelling}:bind"
        catalog.signatures[key] = list(_form_fields(kind))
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
                    route = web.Route("/", method, view, keywords + _forms_of(view, None, catalog) * (method != "GET"))
                    text = f"{{0}}(rf.{method.lower()}({{arguments}}){{keywords}})"
                    entries.append(web.request_entry(route, web.Client(entry.receiver, (), JSON), catalog, text))
        catalog.enter_through(entries)

    def build(self, kind: type, shape: Shape, builder: ValueBuilder) -> Node | None:
        if "rf" not in builder.catalog.fixtures:
            return None
        if issubclass(kind, http.HttpRequest):
            return code('rf.get("/")')
        if "admin_user" in builder.catalog.fixtures and issubclass(builder.catalog.fixtures["admin_user"], kind):
            return form("admin_user", "fixed") if kind is not models.Model else None
        return None

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if isinstance(value, http.HttpResponse):
            as_json = "{}.json()" if hasattr(value, "json") else "json.loads({}.content)"
            text = value.content.decode(errors="replace")
            return web.response_facts(name, value, text, ("{}.content.decode()", as_json), observer)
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
        fields = [own.attname for own in row._meta.concrete_fields if not own.primary_key][:8]
        for field in fields:
            yield from observer.facts(f"{name}.{field}", getattr(row, field), 1)
        spelling, manager = observer.names.spelling(type(row)), type(row)._default_manager
        stored = manager.filter(pk=row.pk).first() if spelling and not row._state.adding else None
        for field in fields if stored else []:
            yield from observer.facts(f"{spelling}.{manager.name}.get(pk={name}.pk).{field}", getattr(stored, field), 1)

    @staticmethod
    def _rows(name: str, rows: Any, observer: Observer) -> Iterator[str]:
        fields = [own.attname for own in rows.model._meta.concrete_fields if not own.primary_key]
        for field in fields[:2]:
            text, values = f"{name}.values_list({quoted(field)}, flat=True)", list(rows.values_list(field, flat=True))
            is_loose = not rows.ordered and len(values) > 1
            yield from observer.facts(f"{'set' if is_loose else 'list'}({text})", set(values) if is_loose else values)
        yield f"{name}.count() == {rows.count()}"

    @staticmethod
    def _form(name: str, own: Any, observer: Observer) -> Iterator[str]:
        if own.errors:
            return observer.facts(f"{name}.errors", {key: list(errors) for key, errors in own.errors.items()})
        return observer.facts(f"{name}.cleaned_data", getattr(own, "cleaned_data", None))

    def status(self, value: Any) -> tuple[Hashable, str] | None:
        return web.status_of(value.status_code) if isinstance(value, http.HttpResponse) else None

    def remedy(self, error: BaseException, catalog: Catalog) -> Node | None:
        return DATABASE if str(error).startswith("Database access not allowed") else None
