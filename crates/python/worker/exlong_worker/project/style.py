"""The project's line limit, formatter and linter."""

from __future__ import annotations

import ast
import configparser
import contextlib
import fnmatch
import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .scratch_copy import Project

CAPTURING: dict[str, Any] = {"capture_output": True, "encoding": "utf-8", "errors": "replace", "timeout": 60}
FORMATTERS_WIDTH, FLAKE8_WIDTH = 88, 79


def _table(toml: str, name: str) -> str | None:
    """The lines of one table. Python has no reader of TOML before 3.11."""
    found = re.search(rf"(?ms)^\[{re.escape(name)}\][^\n]*$(.*?)(?=^\[|\Z)", toml)
    return found[1] if found else None


def _width_in(lines: str | None) -> list[int]:
    return [int(width) for width in re.findall(r"(?m)^\s*(?:max[-_])?line[-_]length\s*[=:]\s*(\d+)", lines or "")[:1]]


def _matches_python(pattern: str) -> bool:
    options = re.fullmatch(r"(.*)\{(.*)\}(.*)", pattern)
    patterns = [options[1] + own.strip() + options[3] for own in options[2].split(",")] if options else [pattern]
    return any(fnmatch.fnmatch(name, own) for own in patterns for name in ("test_it.py", "tests/test_it.py"))


class Style:
    def __init__(self, project: Project, programs: Mapping[str, str]) -> None:
        """`programs` are the formatters on the user's `PATH`."""
        self.project, self.programs = project, programs
        pyproject, hooks = self._read("pyproject.toml"), self._read(".pre-commit-config.yaml")
        own = self._read("ruff.toml") + self._read(".ruff.toml")
        self.has_ruff = bool(own) or bool(re.search(r"(?m)^\[tool\.ruff\b", pyproject)) or "id: ruff" in hooks
        self.has_black = _table(pyproject, "tool.black") is not None or "id: black" in hooks
        black = _width_in(_table(pyproject, "tool.black")) or [FORMATTERS_WIDTH] * self.has_black
        ruff = _width_in(own or _table(pyproject, "tool.ruff")) or [FORMATTERS_WIDTH] * self.has_ruff
        self.limit = min(self._linters_limits(), default=None)
        """The longest line that flake8 or an editor accepts."""
        self.width = max(min([*black, *ruff, *filter(None, [self.limit])], default=FORMATTERS_WIDTH), 40)
        wanted = ["black"] * self.has_black + ["ruff"] * self.has_ruff
        self.absent = [name for name in wanted if not self._command(name)]

    def _read(self, name: str) -> str:
        path = self.project.root / name
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

    def _linters_limits(self) -> Iterator[int]:
        for name in [".flake8", "setup.cfg", "tox.ini"]:
            parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
            with contextlib.suppress(configparser.Error):
                parser.read_string(self._read(name))
            for section in (parser[own] for own in ("flake8", "pycodestyle") if own in parser):
                lines = "\n".join(f"{key} = {value}" for key, value in section.items())
                yield from _width_in(lines) or [FLAKE8_WIDTH] * ("E501" not in lines)
        sections = re.findall(r"(?ms)^\[([^\n]+)\]\s*$(.*?)(?=^\[|\Z)", self._read(".editorconfig"))
        widths = [width for pattern, lines in sections if _matches_python(pattern) for width in _width_in(lines)]
        yield from widths[-1:]

    def _command(self, name: str) -> list[str]:
        if importlib.util.find_spec(name):
            return [sys.executable, "-m", name]
        return [self.programs[name]] if name in self.programs else []

    def _run(self, name: str, arguments: list[str], path: Path, text: str) -> str:
        """What it prints for the text, or nothing."""
        command = [*self._command(name), *arguments, "--stdin-filename", str(path), "-"]
        environment = {**os.environ, "RUFF_NO_CACHE": "true"}
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            ran = subprocess.run(command, input=text, cwd=self.project.root, env=environment, **CAPTURING)
            return ran.stdout if ran.returncode in (0, 1) else ""
        return ""

    def formatted(self, path: Path, text: str) -> str:
        if self.has_black and "black" not in self.absent:
            return self._run("black", ["-q"], path, text) or text
        if self.has_ruff and "ruff" not in self.absent:
            return self._run("ruff", ["format"], path, text) or text
        return text

    @functools.cache  # noqa: B019
    def new_file(self, path: Path, text: str) -> str:
        """As the project's tools accept it. A rule that ruff cannot fix, such as one against `assert`, is waived."""
        lints = self.has_ruff and "ruff" not in self.absent
        if lints:
            # The rule on repeated rows would take cases away.
            fixing = ["check", "--fix-only", "--unsafe-fixes", "--unfixable", "PT014"]
            text = self._run("ruff", fixing, path, text) or text
        text = _with_long_lines_waived(self.formatted(path, text), self.limit)
        with contextlib.suppress(ValueError):
            checking = ["check", "--no-fix", "--output-format=json"]
            found = json.loads(self._run("ruff", checking, path, text) if lints else "")
            codes = sorted({finding["code"] for finding in found if finding["code"]})
            rows = [codes[at : at + 4] for at in range(0, len(codes), 4)]
            text = "".join(f"# ruff: noqa: {', '.join(row)}\n" for row in rows) + text
        return text


def _with_long_lines_waived(text: str, limit: int | None) -> str:
    """For what cannot be broken, such as a long name."""
    lines = text.split("\n")
    for at, line in enumerate(lines):
        if limit and len(line) > limit:
            waived = [*lines[:at], f"{line}  # noqa: E501", *lines[at + 1 :]]
            with contextlib.suppress(SyntaxError):
                lines = waived if ast.dump(ast.parse("\n".join(waived))) == ast.dump(ast.parse(text)) else lines
    return "\n".join(lines)
