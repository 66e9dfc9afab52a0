"""The places that a survey visits more than once, which are its independent units."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pandas as pd

from binaryseq.basics import Array
from binaryseq.frames import time_kind
from binaryseq.inference.fitting import Independent

_TIME = re.compile(
    r"(.*[\W_])?(year|yr|season|period|session|date|month|week|wave|round)s?([\W_](id|no))?", re.I
)


def places(sites: pd.Index) -> Iterator[tuple[list[int], Array]]:
    """Number the sites by the first column of their labels, then by the first two, and so on.

    Columns of time are passed over: years are crossed with plots, and do not hold them.
    """
    table, columns = (
        pd.DataFrame({j: sites.get_level_values(j) for j in range(sites.nlevels)}),
        list[int](),
    )
    for j, name in enumerate(sites.names):
        if not _TIME.fullmatch(str(name)) and time_kind(table[j]) != "date":
            columns = [*columns, j]
            yield columns, table.groupby(columns, observed=True, sort=False).ngroup().to_numpy()


def recurring(sites: pd.Index) -> Iterator[Independent]:
    """Offer the `places` that hold several sites."""
    for columns, codes in places(sites):
        if codes.max() + 1 < len(sites):
            name = ":".join(str(sites.names[j]) for j in columns)
            yield Independent(codes, f"values of {name}", skewed=True)
