"""Strings that a function may care about. Hosts and addresses are those reserved for examples."""

from __future__ import annotations

import re
import string
import sys
from collections.abc import Sequence
from functools import cache
from random import Random
from typing import Any

if sys.version_info >= (3, 11):
    from re import _parser as regex_parser  # type: ignore[attr-defined]
else:
    import sre_parse as regex_parser

MAX_LENGTH = 240
WORDS = ["abc", "hello", "name", "Hello World", "foo", "bar", "x", "a b", "value", "Alice", "item"]
ODD = ["", " ", "0", "42", "-1", "1.5", "a,b", "a.b", "snake_case", "camelCase", "ABC", "a-b"]
ODD += ["a\nb", " a ", "é", "True"]
PROSE = "The quick brown fox jumps over the lazy dog."
SEPARATORS = ["", "", " ", " ", "\n", "\n", "\n    ", "\n\n", ": ", ":", ",", ", ", "-", ".", "=", "/", "_"]
# By words that may occur in a parameter's name.
SAMPLES = {
    "url uri link endpoint href": ["https://example.test", "http://example.test/path?q=1#top", "example.test"],
    "email mail sender recipient": ["alice@example.test", "alice"],
    "host hostname domain server": ["example.test", "example.test:8080"],
    "ip address addr": ["192.0.2.1", "2001:0db8:0000:0000:0000:0000:0000:0001", "192.0.2.0/24"],
    "date day": ["2024-01-15", "2024-02-30"],
    "datetime timestamp when time": ["2024-01-15T12:30:45", "2024-01-15T12:30:45+02:00", "12:30:45"],
    "uuid guid": ["12345678-1234-4678-9234-567812345678"],
    "json payload body": ['{"a": 1}', "[1, 2]", "{}", "null"],
    "encoding charset codec": ["utf-8", "ascii", "latin-1"],
    "pattern regex regexp": ["a+", "^[a-z]+$", r"(\d+)"],
    "version": ["1.2.3", "1.0", "2.0.0rc1"],
    "sep separator delimiter": [",", " ", "-"],
    "indent prefix": ["  ", "> ", ""],
    "text string content message description line sentence": [PROSE, "one two three", "First line.\n\nSecond line."],
    "cmd command": ["echo hello"],
    "color colour": ["#ff8800", "red"],
    "base64": ["aGVsbG8="],
    "format fmt template": ["{}", "%s", "%Y-%m-%d"],
    "ext extension suffix": [".txt"],
    "password secret token": ["s3cret-Word"],
    "number": ["12", "3.5", "-7"],
}
CATEGORIES = {
    "DIGIT": string.digits,
    "SPACE": "   \n",
    "WORD": "abcxyz",
    "NOT_DIGIT": "abc",
    "NOT_SPACE": "abcxyz",
    "NOT_WORD": " -.",
}


@cache
def samples_for(name: str) -> list[str]:
    words = set(re.findall(r"[a-z0-9]+", name.lower()))
    words |= {word.removesuffix("s") for word in words}
    return [sample for keys, samples in SAMPLES.items() if words & set(keys.split()) for sample in samples]


@cache
def _parsed(pattern: str | bytes, flags: int) -> Any:
    return regex_parser.parse(pattern, flags)


def matching(pattern: re.Pattern[Any], random: Random) -> str:
    """A string that most likely matches: what the pattern forbids around a place is ignored."""
    groups: dict[int, str] = {}

    def sequence(items: Any) -> str:
        return "".join([item(str(operation), argument) for operation, argument in items])

    def item(operation: str, argument: Any) -> str:
        if operation == "LITERAL":
            return chr(argument)
        if operation in ("ANY", "NOT_LITERAL"):
            letters = "abcdex" + "\n" * bool(pattern.flags & re.DOTALL)
            return random.choice([letter for letter in letters if ord(letter) != argument])
        if operation == "IN":
            return _member(argument, random)
        if operation == "BRANCH":
            return sequence(random.choice(argument[1]))
        if operation == "SUBPATTERN":
            groups[argument[0]] = sequence(argument[3])
            return groups[argument[0]]
        if operation.endswith("_REPEAT"):
            least, most, body = argument
            count = min(least + random.choice([0, 0, 1, 1, 2, 3]), most, MAX_LENGTH)
            return "".join([sequence(body) for _ in range(count)])[:MAX_LENGTH]
        if operation == "ASSERT":
            return sequence(argument[1]) if random.random() < 0.8 else ""
        if operation == "ATOMIC_GROUP":
            return sequence(argument)
        return groups.get(argument, "") if operation == "GROUPREF" else ""

    text = sequence(_parsed(pattern.pattern, pattern.flags))[:MAX_LENGTH]
    text = text.swapcase() if pattern.flags & re.IGNORECASE and random.random() < 0.25 else text
    return f"abc\n{text}" if pattern.flags & re.MULTILINE and random.random() < 0.15 else text


def _member(items: Any, random: Random) -> str:
    choices = []
    for operation, argument in items:
        if str(operation) == "RANGE":
            letters = [chr(code) for code in range(argument[0], min(argument[1], argument[0] + 90) + 1)]
            # Small digits make valid dates and times.
            choices += letters + letters[:3] * 3 * letters[0].isdigit()
        elif str(operation) == "CATEGORY":
            letters = list(CATEGORIES.get(str(argument).removeprefix("CATEGORY_"), "a"))
            choices += letters + ["0", "1", "1", "2"] * 4 * letters[0].isdigit()
        elif str(operation) == "LITERAL":
            choices.append(chr(argument))
    if str(items[0][0]) == "NEGATE":
        choices = [letter for letter in "abcxyz1" if letter not in choices] or [c for c in " -!#" if c not in choices]
    plain = [letter for letter in choices if letter.isalnum() and letter.isascii()]
    return random.choice(plain if plain and random.random() < 0.8 else choices or ["a"])


def joined(pieces: Sequence[str], random: Random) -> str:
    text = pieces[0]
    for piece in pieces[1:]:
        text += random.choice(SEPARATORS) + piece
    return text[:MAX_LENGTH]


def inserted(text: str, piece: str, random: Random) -> str:
    """Mostly at an end, or between lines or words, and often as a line of its own."""
    breaks = [match.end() for match in re.finditer(r"\W|$", text)]
    lines = text.split("\n")
    choice = random.random()
    if choice < 0.3:
        indent = random.choice(["", "", "    "])
        lines.insert(random.choice([len(lines), random.randint(0, len(lines))]), indent + piece)
        return "\n".join(lines)
    if choice < 0.6:
        return joined([text, piece] if choice < 0.5 else [piece, text], random)
    at = random.choice([*breaks, *(end - 1 for end in breaks if end), 0])
    return text[:at] + piece + text[at:]


def varied(text: str, piece: str, random: Random) -> str:
    choice, words = random.random(), re.findall(r"\w+|\s+|.", text, re.S)
    if choice < 0.04:
        return random.choice(["", " "])
    if choice < 0.45 or not text:
        return inserted(text, piece, random)[:MAX_LENGTH]
    at, lines = random.randrange(len(words)), text.split("\n")
    line = random.randrange(len(lines))
    if choice < 0.55:
        words[at] = piece
    elif choice < 0.65:
        del words[at : at + random.choice([1, 1, 2, 4])]
    elif choice < 0.75:
        digits = [index for index, word in enumerate(words) if word.isdigit()] or [at]
        at = random.choice(digits)
        words[at] = (random.choice(["0", "1", "9", "99", "13", "256"]) * 4)[: max(len(words[at]), 1)]
    elif choice < 0.8:
        words[at] = random.choice([str.upper, str.title, str.lower])(words[at])
    elif choice < 0.85:
        words.insert(at, random.choice(SEPARATORS))
    else:
        own = lines[line]
        options = [[own, own], [f"    {own}"], [own.strip()], [own, ""], [], [own, f"    {piece}"]]
        lines[line : line + 1] = random.choice(options)
        return "\n".join(lines)[:MAX_LENGTH]
    return "".join(words)[:MAX_LENGTH]
