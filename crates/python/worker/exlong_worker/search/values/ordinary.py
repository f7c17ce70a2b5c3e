"""The values that a person would write for a role, which the name of a parameter, a field or a key gives."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from ...source.syntax import snake_case

GENERIC = ("example", "other")
# By a name, or else its last word. The usual value is first, and another one second.
TEXTS = {
    "username user login nickname author owner": ("alice", "bob"),
    "email": ("alice@example.com", "bob@example.com"),
    "password password1 password2 passwd": ("s3cret-Word", "other-Word"),
    "first_name": ("Alice", "Bob"),
    "last_name surname": ("Smith", "Jones"),
    "full_name": ("Alice Smith", "Bob Jones"),
    "name label tag category": ("Example", "Other"),
    "title subject headline": ("A title", "Another title"),
    "body content text description summary message msg comment note bio": ("Some text", "Other text"),
    "warning reason error": ("Something went wrong", "Try again"),
    "slug": GENERIC,
    "id": ("abc123", "def456"),
    "token secret": ("t0ken", "other-t0ken"),
    "key": ("GREETING", "OTHER"),
    "value greeting": ("hello", "bye"),
    "url uri link href": (
        "https://example.test/",
        "https://other.example.test/",
        "https://example.test:8080/items?q=1",
    ),
    "host hostname domain": ("example.test", "other.example.test", "example.test:8080"),
    "command commandline cmd executable program": ("echo", "ls"),
    "city": ("Paris", "Lima"),
    "country": ("France", "Peru"),
    "phone": ("555-0100", "555-0199"),
    "isbn": ("9780000000002", "9781000000009"),
    "accept content_type mime_type mimetype": ("application/json", "text/html"),
    "accept_language": ("en", "fr"),
    "user_agent": ("example-client/1.0", "other-client/2.0"),
    "cookie": ("theme=dark", "theme=dark; Path=/account"),
    "theme": ("dark", "light"),
    "page": ("1", "2"),
}
# Code that takes these may be there to parse any text at all.
FREE_TEXT = re.compile("body|content|text|description|summary|message|msg|comment|note|value|key|url|uri|email|id")
PLAIN_KEYS = ("name", "title")
# By a word in the name of a mapping.
KEYS = {
    "header": ("Accept", "Accept-Language", "Content-Type"),
    "cookie": ("theme", "page"),
    "env": ("GREETING", "OTHER"),
    "param": ("page", "name"),
    "query": ("page", "name"),
    "context": ("message", "name"),
}


class FileKind(NamedTuple):
    name: str
    sign: str
    """Matches the source of code that reads such files."""
    contents: dict[str, str]
    """Each with what a test's name says of it. The usual one is first."""


TEXT_FILE = FileKind("example.txt", "", {"hello world\n": "one line", "first line\nsecond line\n": "several lines"})
FILE_KINDS = [
    FileKind("example.db", r"sqlite3\.", {"": "empty file"}),
    FileKind(
        ".env",
        r"(?<![\w)\]])\.env\b|dotenv",
        {
            "GREETING=hello\n": "key and value",
            "NAME=Alice\nGREETING=hello world\n": "several keys",
            "GREETING\n": "key that has no value",
            "GREETING\nNAME=Alice\n": "key that has no value",
            "my-key=hello\nname=Alice\n": "dash in key",
        },
    ),
    FileKind(
        "example.json",
        r"json\.load|\.json\b(?!\()",
        {
            '{"name": "example"}': "object in file",
            "[1, 2]": "list in file",
            "{}": "empty object",
            "not json": "invalid json",
        },
    ),
    FileKind(
        "example.csv",
        r"\bcsv\.|read_csv|\.csv\b",
        {"name,age\nAlice,30\nBob,25\n": "two rows", "name,age\n": "no rows"},
    ),
    FileKind(
        "example.ini",
        r"(?i)configparser|\.ini\b",
        {"[main]\nname = example\n": "one section", "name\n": "invalid file"},
    ),
    FileKind("example.toml", r"toml\w*\.load|\.toml\b", {'name = "example"\n': "one key", "name\n": "invalid toml"}),
    FileKind("example.yaml", r"yaml\.\w*load|\.ya?ml\b", {"name: example\n": "one key", "- a\n- b\n": "list in file"}),
]


@cache
def texts_for(name: str) -> tuple[str, ...]:
    """Nothing for a name that suggests nothing."""
    whole = snake_case(name)
    last = whole.rpartition("_")[2]
    known = (
        own for word in (whole, last, last.removesuffix("s")) for words, own in TEXTS.items() if word in words.split()
    )
    return next(known, ())


@cache
def lifelike(name: str) -> tuple[str, ...]:
    """For a field of a request, a command or a row."""
    texts, kind = texts_for(name) or GENERIC, " ".join(name.lower().split("_")[:-1])
    # Two fields of one request should not be alike.
    return tuple(f"{own} {kind}" for own in texts) if kind and texts[0] == "Example" else texts


def keys_for(name: str) -> tuple[str, ...]:
    return next((keys for word, keys in KEYS.items() if word in name.lower()), PLAIN_KEYS)


@cache
def file_kind(source: str) -> FileKind:
    """The one that the code mentions most."""
    counts = [len(re.findall(own.sign, source)) for own in FILE_KINDS]
    return FILE_KINDS[counts.index(max(counts))] if any(counts) else TEXT_FILE
