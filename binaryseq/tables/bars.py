"""Finding lme4's random terms, such as ``(1 + b | subject/session)``, in a formula."""

import re
from typing import NamedTuple

import patsy

from binaryseq.tables.formula import sides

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
    if wrapped := re.fullmatch(r"(?:C|factor|as\.factor)\((.*)\)", text):
        text = wrapped[1].strip()  # groups are a factor already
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


def _independent_terms(effects: str) -> list[str]:
    """Split the left side of ``||`` as lme4 does: by term, so a factor's levels stay together."""
    try:
        terms = patsy.ModelDesc.from_formula(effects).rhs_termlist
    except patsy.PatsyError:  # the formula's own reading reports it
        return [effects]
    return [f"0 + {term.name()}" if term.factors else "1" for term in terms] or [effects]


def split_bars(formula: str) -> tuple[str, list[Bar]]:
    """Give the formula without its random terms, and those."""
    if not isinstance(formula, str) or "|" not in formula:
        return formula, []
    (left, right), fixed, bars = sides(formula), "", list[Bar]()
    terms, joins = _cut(right, "+", "-")
    for join, term in zip(["+", *joins], terms, strict=True):
        pieces, signs = _cut(term, "*", ":", "/", "|", "||")
        if not (any(map(_bar, pieces)) or {"|", "||"} & set(signs)):
            fixed += f" {join} {term}"
            continue
        found = _bar(term)
        if not found or len(found[1]) > 1 or signs or join == "-":
            raise ValueError(
                f"formula {formula!r}: a random term is added, and stands alone in brackets, as in "
                "y ~ x + (1 + x | subject). For a logical or, write I(a | b)"
            )
        (effects, groups), correlated = found[0], found[1] == ["|"]
        grouping: list[str] = []
        for level in _cut(groups, "/")[0]:
            grouping = grouping + [_column(name, formula) for name in _cut(level, ":")[0]]
            parts = [effects] if correlated else _independent_terms(effects)
            bars += [Bar(part, grouping, correlated) for part in parts]
    fixed = fixed.removeprefix(" + ") if fixed.startswith(" + ") else f"1{fixed}"
    return (f"{left} ~ {fixed}" if bars else formula), bars


def quoted(name: object) -> str:
    """Write a column's name as a formula takes it."""
    return name if isinstance(name, str) and name.isidentifier() else f"Q({str(name)!r})"
