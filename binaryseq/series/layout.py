"""Many sequences in one flat array, ordered so that those of equal length form rectangles."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, check_option, show
from binaryseq.tables import order_values

type Gaps = Literal["ignore", "missing"]

GAP_LIMIT = 10_000_000
# From so many sums of sequences of one length on, a product with ones is much the faster way.
MANY_SUMS = 200


@dataclass(frozen=True)
class Rectangle:
    """Consecutive sequences of one length."""

    trials: slice
    sequences: slice
    length: int

    def of(self, values: Array) -> Array:
        """View this part of the last axis as (sequences, length)."""
        return values[..., self.trials].reshape(*values.shape[:-1], -1, self.length)


@dataclass(frozen=True, eq=False)
class Layout:
    """The lengths of the sequences, shortest first."""

    lengths: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def total(self) -> int:
        return int(self.lengths.sum())

    @property
    def longest(self) -> int:
        return int(self.lengths[-1])

    @cached_property
    def owner(self) -> Array:
        """The sequence of each position."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def trial_number(self) -> Array:
        """Each trial's number within its sequence, from 0."""
        return np.arange(self.total) - self.starts[self.owner]

    @cached_property
    def linked(self) -> Array:
        """1 at each position whose sequence goes on, and 0 at the last of each."""
        return np.append(np.diff(self.owner) == 0, False) * 1.0

    @cached_property
    def rectangles(self) -> list[Rectangle]:
        found = np.unique(self.lengths, return_index=True, return_counts=True)
        return [
            Rectangle(slice(start, start + count * length), slice(first, first + count), length)
            for length, first, count, start in np.c_[(*found, self.starts[found[1]])].tolist()
        ]

    def take(self, sequences: Array) -> tuple[Layout, Array]:
        """Give the layout of these sequences, in ascending order, and where their trials were."""
        layout = Layout(self.lengths[sequences])
        moved = self.starts[sequences] - layout.starts
        return layout, np.arange(layout.total) + moved[layout.owner]

    def sums(self, values: Array) -> Array:
        """Sum the last axis within each sequence."""
        count, length = len(self.lengths), self.longest
        if values.size >= MANY_SUMS * length and count * length == self.total:
            return (values.reshape(-1, length) @ np.ones(length)).reshape(*values.shape[:-1], count)
        return np.add.reduceat(values, self.starts, axis=-1, dtype=float)

    def varies(self, x: Array, used: Array) -> Array:
        """Say whether any sequence has both responses among its `used` trials."""
        return np.any(2 * np.abs(self.sums(x * used)) < self.sums(used), axis=-1)


def arrange(
    codes: Array, labels: pd.Index, order: pd.Series | None, gaps: Gaps, unit: str
) -> tuple[Layout, Array, Array]:
    """Give each row its place.

    Returns the layout, the flat position of each row, and the code of each of its sequences.
    """
    check_option("gaps", gaps, Gaps)
    if order is None and gaps == "missing":
        raise ValueError("gaps='missing' needs order=, the column that numbers the trials")
    times = None if order is None else order_values(order)
    ranking = np.arange(len(codes))
    if times is not None:
        same = codes[1:] == codes[:-1]
        if not np.where(same, times[1:] > times[:-1], codes[1:] > codes[:-1]).all():
            ranking = np.lexsort((times, codes))
    else:
        ranking = np.argsort(codes, kind="stable")
    owner, lengths = codes[ranking], np.bincount(codes)
    first = np.cumsum(lengths) - lengths
    place = np.arange(len(codes)) - first[owner]

    if order is not None and times is not None:
        times = times[ranking]
        tied = np.flatnonzero((times[1:] == times[:-1]) & (owner[1:] == owner[:-1]))
        if len(tied):
            one, two = ranking[tied[0] : tied[0] + 2]
            raise ValueError(
                f"order: rows {show(order.index[one])} and {show(order.index[two])} are "
                f"duplicates, a tie at {order.name} = {show(order.iloc[one])} in {unit} "
                f"{show(labels[codes[one]])}; is a column missing from the {unit} key?"
            )
        if gaps == "missing":
            place = _counted_places(times - times[first][owner], order.iloc[ranking])
            lengths = place[first + lengths - 1] + 1
            if lengths.sum() > max(GAP_LIMIT, 2 * len(codes)):
                raise SizeLimitError(
                    f"gaps='missing' would make {lengths.sum():,} trials from {len(codes):,} rows "
                    f"(the limit is {GAP_LIMIT:,}); {show(order.name)} must count trials"
                )

    sequence = np.argsort(lengths, kind="stable")
    layout = Layout(lengths[sequence])
    position = np.empty(len(codes), dtype=np.int64)
    position[ranking] = layout.starts[np.argsort(sequence)][owner] + place
    return layout, position, sequence


def _counted_places(elapsed: Array, order: pd.Series) -> Array:
    fractional = np.flatnonzero(np.abs(elapsed - np.round(elapsed)) > 1e-9)
    if len(fractional):
        raise ValueError(
            f"gaps='missing' needs whole steps, but {show(order.name)} is "
            f"{show(order.iloc[fractional[0]])} in row {show(order.index[fractional[0]])}"
        )
    return np.round(elapsed).astype(np.int64)


def scatter(values: Array, position: Array, total: int, fill: float | str = 0.0) -> Array:
    """Move row values to their flat positions, along the first axis."""
    flat = np.full((total, *values.shape[1:]), fill, dtype=values.dtype)
    flat[position] = values
    return flat
