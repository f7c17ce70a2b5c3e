"""The code that `# exlong-gen: ignore` leaves out."""

from __future__ import annotations

import ast
import io
import re
import tokenize

from .module import Module
from .syntax import first_line, span

COMMENT = re.compile(r"#\s*exlong-gen:\s*ignore(?![\w-])")
LAYOUT = {tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER}
CLAUSES = {"else": "orelse", "finally": "finalbody"}


def ignored_lines(module: Module) -> set[int]:
    """Those of each statement, clause, function or class that such a comment stands on or above."""
    if not COMMENT.search(module.source):
        return set()
    ignored: set[int] = set()
    start: tokenize.TokenInfo | None = None
    waiting: tokenize.TokenInfo | None = None
    for token in tokenize.generate_tokens(io.StringIO(module.source).readline):
        if token.type == tokenize.NEWLINE:
            start = None
        elif token.type == tokenize.COMMENT and COMMENT.search(token.string):
            if start:
                ignored.update(_lines_from(start, module.tree))
            else:
                waiting = token
        elif token.type not in LAYOUT and not start:
            start = token
            # A comment at the end of a block is above nothing.
            if waiting and waiting.start[1] <= start.start[1]:
                ignored.update(_lines_from(start, module.tree))
            waiting = None
    return ignored


def _lines_from(start: tokenize.TokenInfo, tree: ast.Module) -> range:
    """Of what the logical line that begins with this token opens."""
    line = start.start[0]
    nodes = list(ast.walk(tree))
    if start.string in CLAUSES:
        bodies = [getattr(node, CLAUSES[start.string], []) for node in nodes if isinstance(node, ast.stmt)]
        body = min((own for own in bodies if own and own[0].lineno >= line), key=lambda own: own[0].lineno)
        return range(line, span(body[-1]).stop)
    for case in (case for node in nodes for case in getattr(node, "cases", [])):
        if start.string == "case" and case.pattern.lineno == line:
            return range(line, span(case.body[-1]).stop)
    statements = [node for node in nodes if isinstance(node, (ast.stmt, ast.excepthandler))]
    # The walk is breadth-first, so the outermost comes first.
    opened = (span(node) for node in statements if first_line(node) <= line <= node.lineno)
    return next(opened, range(line, line + 1))
