"""Saves an edited source as its author did, so that only the edit changes any byte."""

from __future__ import annotations

import codecs
import difflib
import importlib.util
import io
import re
import tokenize


def encoding_of(saved: bytes) -> str:
    return tokenize.detect_encoding(io.BytesIO(saved).readline)[0]


def saved_like(saved: bytes, text: str) -> bytes:
    """`text` ends its lines with a line feed. What the encoding lacks becomes an escape."""
    mark = codecs.BOM_UTF8 * saved.startswith(codecs.BOM_UTF8)
    encoding, raw = encoding_of(saved).removesuffix("-sig"), saved[len(mark) :].splitlines(keepends=True)
    old, new = (re.findall(r".*\n|.+", own) for own in (importlib.util.decode_source(saved), text))
    ends = [line[len(line.rstrip(b"\r\n")) :] for line in raw]
    usual = max(filter(None, ends), key=ends.count, default=b"\n")
    lines = [mark]
    for tag, first, last, start, end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "equal":
            lines += raw[first:last]
            continue
        for at, line in enumerate(new[start:end], first):
            ending = (ends[at] if at < last else b"") or usual
            lines.append(line.encode(encoding, "backslashreplace").replace(b"\n", ending))
    return b"".join(lines)
