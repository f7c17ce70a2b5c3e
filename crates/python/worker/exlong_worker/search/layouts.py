"""Writes a call's arguments as a request or a command line, so that each field can be varied like a parameter.

A request's layout holds a path such as `/notes/{id}`, and how JSON is passed. Its labels are `path:`, `query:`,
`data:`, `json:`, `headers:` or `keyword:`, and a name. `json:` alone is the whole body, and `headers:` all headers.

A command's layout holds its labels in their order: `option:--name`, `flag:--name`, `switch:name` for one of two
flags, `argument:name`, and `word:name` for a subcommand.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from ..source.printer import quoted

REQUEST, COMMAND = "request", "command"
PLACEHOLDER = re.compile(r"\{(\w+)\}")
VARIABLE = re.compile(r"[A-Za-z_][\w.]*")
LOGGING_IN = re.compile(r"(?i)log_?-?in|sign_?-?in|authenticate")
# Commands that others depend on, in their order.
FIRST_COMMANDS = [re.compile(r"word:(init|setup|configure)"), re.compile(r"word:(add|create|new)")]
REGISTERING = re.compile(r"(?i)register|sign_?-?up")


class Given(NamedTuple):
    text: str
    values: list[Any] | None
    """A constant or a list's constants, if it is no other expression."""


def name_of(label: str) -> str:
    return label.removesuffix(":").rpartition(":")[2].strip("*=_-").replace("-", "_")


def is_sent_to_login(answer: object, layout: tuple[str, ...]) -> bool:
    """After signing up or logging out, that is no refusal."""
    is_meant = layout[:1] != (REQUEST,) or REGISTERING.search(layout[1]) or re.search("(?i)(log|sign).?out", layout[1])
    return isinstance(answer, tuple) and not is_meant and bool(LOGGING_IN.search(answer[1]))


def _at(place: str, given: Mapping[str, Given]) -> dict[str, Given]:
    return {label[len(place) + 1 :]: own for label, own in given.items() if label.startswith(f"{place}:")}


def _word(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _url(template: str, given: Mapping[str, Given]) -> str:
    """As source text. A variable, such as an id that an earlier step gave, makes it an f-string."""

    def words(own: Given) -> list[str]:
        if own.values is None and VARIABLE.fullmatch(own.text):
            return [f"{{{own.text}}}"]
        return [quote(_word(value), errors="replace") for value in own.values or []]

    parts = {name: [*words(own), "abc"][0] for name, own in _at("path", given).items()}
    path = PLACEHOLDER.sub(lambda name: parts.get(name[1], "1"), template)
    query = "&".join(f"{quote(name)}={word}" for name, own in _at("query", given).items() for word in words(own))
    url = f"{path}?{query}" if query else path
    return "f" * ("{" in url) + quoted(url)


def _request(template: str, json: str, given: Mapping[str, Given]) -> Iterator[str]:
    """With no path it is the input of a form."""
    yield from [_url(template, given)] if template else []
    for place, form in [("data", "data={}"), ("json", json), ("headers", "headers={}")]:
        fields = _at(place, given)
        listed = ", ".join(f"{quoted(name)}: {own.text}" for name, own in fields.items())
        if fields or (place == "data" and not template):
            yield form.format(fields[""].text if "" in fields else f"{{{listed}}}")


def _command(order: tuple[str, ...], given: Mapping[str, Given]) -> Iterator[str]:
    has_ended_options = False
    for label in order:
        (place, _, name), own = label.partition(":"), given.get(label)
        if place == "word" or (place == "flag" and own and any(own.values or [])):
            yield quoted(name)
        elif own and place == "switch":
            yield own.text
        elif own and place != "flag":
            text = own.text if own.text.startswith("str(") else f"str({own.text})"
            for word in [text] if own.values is None else [quoted(_word(value)) for value in own.values]:
                if place == "argument" and word.startswith('"-') and not has_ended_options:
                    has_ended_options = True
                    yield '"--"'
                yield from [quoted(name), word] if place == "option" else [word]


def laid_out(layout: tuple[str, ...], given: Mapping[str, Given]) -> dict[str, str]:
    """What a call's form has in the place of `{arguments}` and `{keywords}`."""
    parts = _request(layout[1], layout[2], given) if layout[0] == REQUEST else _command(layout[1:], given)
    keywords = "".join(f", {name}={own.text}" for name, own in _at("keyword", given).items())
    return {"arguments": ", ".join(parts), "keywords": keywords}
