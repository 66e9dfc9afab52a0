"""Finding lme4's random terms, such as ``(1 + b | subject/session)``, in a formula."""

from __future__ import annotations

import re
from typing import NamedTuple

from binaryseq.frames.formula import sides

_MARKS = re.compile(r"""'[^']*'|"[^"]*"|\|\||[][(){}|+/:*-]""")


class Bar(NamedTuple):
    """The formula of some random effects, and the columns whose combinations are their groups."""

    effects: str
    grouping: list[str]
    correlated: bool


def _cut(text: str, *signs: str) -> tuple[list[str], list[str]]:
    """Split at the signs that are outside all brackets and quotes; also give those found."""
    depth, cuts = 0, []
    for found in _MARKS.finditer(text):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        cuts += [found] * (not depth and found[0] in signs)
    edges = [0, *(edge for cut in cuts for edge in cut.span()), len(text)]
    parts = [text[a:b].strip() for a, b in zip(edges[::2], edges[1::2], strict=True)]
    return parts, [cut[0] for cut in cuts]


def _column(text: str, formula: str) -> str:
    named = re.fullmatch(r"""([\w.]+)|Q\((['"])(.*)\2\)""", text)
    if named is None:
        raise ValueError(
            f"formula {formula!r}: after the bar come columns, joined by / or :, and not {text!r}. "
            "For a logical or, write I(a | b)"
        )
    return named[1] or named[3]


def _bar(piece: str) -> tuple[list[str], list[str]] | None:
    """Split a bracket at its bar, if it is one and has one."""
    found = _cut(piece[1:-1], "|", "||") if piece[:1] + piece[-1:] == "()" else None
    return found if found and found[1] else None


def split_bars(formula: str) -> tuple[str, list[Bar]]:
    """Give the formula without its random terms, and those."""
    if not isinstance(formula, str) or "|" not in formula:
        return formula, []
    (left, right), fixed, bars = sides(formula), [], list[Bar]()
    for term in _cut(right, "+")[0]:
        pieces, signs = _cut(term, "-", "*", ":", "/", "|", "||")
        if not (any(map(_bar, pieces)) or {"|", "||"} & set(signs)):
            fixed.append(term)
            continue
        found = _bar(pieces[0])
        if not found or len(found[1]) > 1 or set(signs) - {"-"} or any(map(_bar, pieces[1:])):
            raise ValueError(
                f"formula {formula!r}: a random term stands alone in brackets, as in "
                "y ~ x + (1 + x | subject). For a logical or, write I(a | b)"
            )
        fixed += [" - ".join(["1", *pieces[1:]])] * bool(signs)
        grouping: list[str] = []
        for level in _cut(found[0][1], "/")[0]:
            grouping = grouping + [_column(name, formula) for name in _cut(level, ":")[0]]
            bars.append(Bar(found[0][0], grouping, found[1] == ["|"]))
    return (f"{left} ~ {' + '.join(fixed) or '1'}" if bars else formula), bars


def quoted(name: object) -> str:
    """Write a column's name as a formula takes it."""
    return name if isinstance(name, str) and name.isidentifier() else f"Q({str(name)!r})"
