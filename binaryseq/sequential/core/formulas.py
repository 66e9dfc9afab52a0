"""Where the dependence is named in a formula, and the sequences that random terms imply."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from binaryseq.tables import Bar, column, sides
from binaryseq.weights import family


def dependence_keys(keys: Iterable[str], frame: pd.DataFrame) -> dict[str, list[str]]:
    """Give the schemes for which each name stands. That of `Lags` gives way to a column."""
    found: dict[str, list[str]] = {}
    for key in keys:
        if family(key) == key or family(key) not in frame.columns:
            found.setdefault(family(key), []).append(key)
    return found


def without_dependence(
    text: str, keys: Collection[str], frame: pd.DataFrame, dependence: str | None
) -> tuple[str, str | None]:
    """Take ``b`` out of the fixed terms, where lme4's users write it. ``b:x`` is its variation."""
    names = [key for key in keys if key not in frame.columns]
    if not (isinstance(text, str) and set(names) & set(re.findall(r"\w+", text))):
        return text, dependence
    left, right = sides(text)
    try:
        terms = [
            [f.code for f in t.factors] for t in patsy.ModelDesc.from_formula(right).rhs_termlist
        ]
    except patsy.PatsyError:  # the formula's own reading reports it
        return text, dependence
    own = [term for term in terms if set(term) & set(names)]
    if not own:
        return text, dependence
    varying = [
        ":".join(code for code in term if code not in names) for term in own if len(term) > 1
    ]
    if varying and (dependence is not None or len(keys) > 1):
        raise ValueError(
            f"formula {text!r}: with several schemes, or with dependence=, say how the dependence "
            f"varies in dependence= alone, as in dependence='~ {varying[0]}'"
        )
    if varying:
        dependence = " + ".join(["~ 1" if min(map(len, own)) == 1 else "~ 0", *varying])
    fixed = [":".join(term) or "1" for term in terms if term not in own]
    return f"{left} ~ {' + '.join(['0'] * ([] not in terms) + fixed)}", dependence


def implied_groups(bars: Sequence[Bar], frame: pd.DataFrame, order: Any) -> list[str]:
    """Take the innermost grouping for the sequences, unless the rows may be one long sequence."""
    columns = [[column(frame, name, "a random term") for name in bar.grouping] for bar in bars]
    codes = [
        pd.concat(keys, axis=1).groupby([k.name for k in keys], observed=True).ngroup()
        for keys in columns
    ]
    inner = int(np.argmax([part.max() for part in codes]))
    runs = codes[inner].dropna()
    apart = np.count_nonzero(np.diff(runs)) >= runs.nunique()
    if apart and (order is None or column(frame, order, "order").dropna().is_unique):
        raise ValueError(
            f"the rows of {':'.join(bars[inner].grouping)} are interleaved, so it is not clear "
            "where the history restarts; name the sequences in groups="
        )
    return bars[inner].grouping
