"""Valid pydantic models, compared by their fields."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pydantic

from ..catalog import Catalog
from ..members import Parameter
from ..observer import Observer
from ..values.shapes import Shape
from . import Framework, web

TEXTS = ("EmailStr", "SecretStr", "HttpUrl", "AnyUrl", "AnyHttpUrl")


def _field(name: str, field: Any, use: Shape | None) -> Parameter:
    is_text = getattr(field.annotation, "__name__", "") in TEXTS
    label = f"{field.alias if str(field.alias).isidentifier() and field.alias else name}="
    parameter = web.typed_field(
        label, web.as_data(field.annotation) if is_text else field.annotation, field.is_required(), use
    )
    for limit in field.metadata:
        parameter.shape.constants += [getattr(limit, own) for own in ("gt", "ge", "lt", "le") if hasattr(limit, own)]
    return parameter


class Pydantic(Framework):
    def add_entries(self, catalog: Catalog) -> None:
        if catalog.names.imports("pydantic"):
            catalog.names.spellings[id(pydantic.ValidationError)] = "pydantic.ValidationError"
        for spelling, kind in catalog.classes.items():
            if issubclass(kind, pydantic.BaseModel) and hasattr(kind, "model_fields"):
                usage = catalog.usage(kind.__module__)
                own = usage.instances.get(kind.__name__, Shape()) if usage else Shape()
                fields = kind.model_fields.items()
                catalog.signatures[spelling] = [_field(n, field, own.known("attribute", n)) for n, field in fields]
                # A validator runs as a model is built.
                decorators = vars(kind)["__pydantic_decorators__"]
                catalog.keep_own_members(spelling, *decorators.field_validators, *decorators.model_validators)

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if isinstance(value, pydantic.ValidationError):
            return observer.facts(f'{name}.errors()[0]["msg"]', value.errors()[0]["msg"])
        if not isinstance(value, pydantic.BaseModel):
            return None
        method = "model_dump" if hasattr(value, "model_dump") else "dict"
        return observer.whole_or_parts(f"{name}.{method}()", getattr(value, method)())
