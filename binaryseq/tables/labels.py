"""Labels as people type them: stray spaces, numbers as text, marks for a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import AmbiguousDataWarning, Array, listing, show, warn

# What stands for a missing value among numbers. Among words, only the first two surely do.
MARKS = ("", ".", "-", "?", "na", "nan", "n/a", "#n/a", "null")
_TOTAL = re.compile(r"\s*(grand |sub-? ?)?totals?\b", re.IGNORECASE)


def is_text(values: pd.Series) -> bool:
    """Whether the column can hold strings."""
    return values.dtype.kind in "OU"


def spelling(label: Any) -> str:
    """Write a label so that ``1``, ``1.0``, ``"1"`` and ``"1 "`` are one."""
    if isinstance(label, tuple):
        return repr([*map(spelling, label)])
    text = " ".join(unicodedata.normalize("NFC", str(label)).split())
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


def match(labels: Iterable[Any], known: Iterable[Any]) -> Array:
    """Give the position of each label among the `known` ones, by value or spelling; else -1."""
    known = list(known)
    by_value = {label: j for j, label in enumerate(known)}
    by_spelling = {spelling(label): j for j, label in enumerate(known) if label is not None}
    found = [by_value.get(label, by_spelling.get(spelling(label), -1)) for label in labels]
    return np.array(found, dtype=np.int64)


def unified(values: pd.Series) -> pd.Series:
    """Make one label of those that differ by spaces or by type, and warn of other near twins."""
    if not is_text(values):
        return values
    codes, found = pd.factorize(values)
    labels = found.tolist()
    merged, texts = pd.factorize(np.array([*map(spelling, labels)], dtype=object))
    if not isinstance(values.dtype, pd.CategoricalDtype):
        _warn_of_twins(texts, values.name)
    if len(texts) == len(labels):
        return values
    rows = np.flatnonzero(codes >= 0)
    example = np.empty(len(labels), dtype=np.int64)
    example[codes[rows]] = rows
    clean = [not isinstance(label, str) or label == spelling(label) for label in labels]
    ranked = np.lexsort((np.bincount(codes[rows]), np.array(clean)))
    best = np.empty(len(texts), dtype=np.int64)
    best[merged[ranked]] = example[ranked]  # the last assignment wins
    chosen = np.where(codes < 0, np.arange(len(codes)), best[merged[codes]])
    return values.iloc[chosen].set_axis(values.index)


def _warn_of_twins(texts: Array, name: Any) -> None:
    loose = pd.Index([(t.lstrip("0") if t.isdecimal() else t).casefold() for t in texts])
    if loose.has_duplicates:
        twins = texts[loose == loose[loose.duplicated()][0]]
        warn(
            f"Column {show(name)} has {listing(twins)}, which differ only in letter case or "
            "leading zeros, and are read as different labels. If they are one, correct them; if "
            "not, make the column a Categorical.",
            AmbiguousDataWarning,
        )


def without_marks(values: pd.Series, among_words: Iterable[str] = MARKS[:2]) -> pd.Series:
    """Read marks such as '.' as missing values, and the rest as numbers if that is all they are."""
    if not is_text(values):
        return values
    codes, found = pd.factorize(values)
    text = pd.Series([str(cell).strip().lower() for cell in found.tolist()], dtype=object)
    marks = text.isin(MARKS).to_numpy()
    if not marks.any():
        return values  # text on purpose, such as a code with leading zeros
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float)
    if (marks | ~np.isnan(numbers)).all() and not isinstance(values.dtype, pd.CategoricalDtype):
        return pd.Series(np.r_[numbers, np.nan][codes], values.index, name=values.name)
    missing = text.isin(set(among_words) - ({"-"} if (text == "+").any() else set())).to_numpy()
    return values.mask(np.r_[missing, False][codes])


def refuse_totals(values: pd.Series, role: str) -> None:
    """Refuse a spreadsheet's row of totals."""
    if is_text(values):
        for label in values.unique():
            if isinstance(label, str) and _TOTAL.fullmatch(label.rstrip(": ")):
                raise ValueError(
                    f"{role}: column {show(values.name)} has {show(label)} in row "
                    f"{listing(values.index[values.isin([label]).to_numpy()])}, which looks like "
                    "a sum of other rows; remove it, or rename it if it is not"
                )


def whole_labels(labels: Iterable[Any]) -> list[Any]:
    """Write 1.0 as 1: a column with a missing value holds whole numbers as floats."""
    return [int(one) if isinstance(one, float) and one.is_integer() else one for one in labels]
