"""The places that a survey visits more than once, which are its independent units."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pandas as pd

from binaryseq.frames import time_kind
from binaryseq.inference.fitting import Independent

_TIME = re.compile(
    r"(.*[\W_])?(year|yr|season|period|session|date|month|week|wave|round)s?([\W_](id|no))?", re.I
)


def recurring(sites: pd.Index) -> Iterator[Independent]:
    """Group sites by the first column of their labels, then by the first two, and so on.

    Columns of time are passed over: years are crossed with plots, and do not hold them.
    """
    table = pd.DataFrame({j: sites.get_level_values(j) for j in range(sites.nlevels)})
    names = {j: str(name) for j, name in enumerate(sites.names)}
    places = [j for j in names if not _TIME.fullmatch(names[j]) and time_kind(table[j]) != "date"]
    for count in range(1, len(places) + 1):
        codes = table.groupby(places[:count], observed=True, sort=False).ngroup().to_numpy()
        if codes.max() + 1 < len(sites):
            yield Independent(
                codes, f"values of {':'.join(names[j] for j in places[:count])}", skewed=True
            )
