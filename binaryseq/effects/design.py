"""What follows from the groupings alone: which data are independent, and degrees of freedom."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.likelihood.mixed import connected
from binaryseq.series import Level
from binaryseq.tables import constant_within


def components(levels: Sequence[Level]) -> Level:
    """Give the connected components of some groupings: any one that holds the others."""
    outer = min(levels, key=lambda level: len(level.labels))
    if not any(len(constant_within(outer.codes, o.codes)[1]) for o in levels if o is not outer):
        return outer
    rows = [np.arange(len(outer.codes))] * len(levels)
    codes = connected(rows, [level.codes for level in levels], range(len(levels)))
    return Level(pd.RangeIndex(codes.max() + 1, name="block"), codes)


def between_df(design: Array, z: Array, codes: Array) -> Array:
    """Give each of the (k, entries) columns the degrees of freedom that a term leaves it.

    A column that is one of the term's `z`, times a value for each group, varies between those
    groups. It has their number less that of such columns (Pinheiro and Bates 2000). Others have no
    limit.
    """
    df = np.full(len(design), np.inf)
    for effect in z:
        squares = np.bincount(codes, effect**2)
        explained = [
            (np.bincount(codes, x * effect) ** 2 / np.maximum(squares, 1e-300)).sum()
            for x in design
        ]
        between = np.array(explained) > (1 - 1e-10) * np.vecdot(design, design)
        df[between] = np.minimum(df[between], max(np.count_nonzero(squares) - between.sum(), 1))
    return df


def variance_design(
    own: Sequence[Mapping[str, Array]], other: Sequence[Mapping[str, Array]]
) -> Array:
    """Give a design for a model's variances, on rows that an `other` model has too.

    Each parameter says what it is a variance of, whatever it is called, and where that applies.
    """
    lengths = {key: len(column) for part in (*own, *other) for key, column in part.items()}
    lengths = dict(sorted(lengths.items()))
    design = np.zeros((sum(lengths.values()), len(own)))
    for key, end in zip(lengths, accumulate(lengths.values()), strict=True):
        for j, part in enumerate(own):
            design[end - lengths[key] : end, j] = part.get(key, 0.0)
    return design
