"""Working out each distinct history once.

Sequences are of one *kind* if equal responses would give them equal likelihoods. A survey with few
visits or few detections has far fewer distinct histories than sites.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.series import Layout


def _mixed(bits: Array) -> Array:
    """Scramble 64-bit words one to one, by the last step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def _places(layout: Layout) -> Array:
    numbers = _mixed(np.arange(1, layout.longest + 1, dtype=np.uint64))
    return numbers[layout.trial_number]


def signatures(layout: Layout, rows: Iterable[Array | float]) -> Array:
    """Hash each sequence's values in some rows to 64 bits. Signatures add up to joint ones."""
    total = _places(layout)
    for row in rows:
        total = _mixed(total ^ np.add(row, 0.0, dtype=float).view(np.uint64))
    return np.add.reduceat(total, layout.starts)


def _histories(layout: Layout, x: Array) -> Array:
    return np.add.reduceat((x > 0) * _places(layout), layout.starts, axis=1)


def _changes(keys: Array) -> Array:
    """Mark the first of each run of equal keys."""
    return np.diff(keys, prepend=~keys[..., :1]) != 0


def distinct(keys: Array) -> int:
    return int(_changes(np.sort(keys)).sum())


class Tally(NamedTuple):
    """Data sets on some `sequences`, which ascend and may repeat, with how often each counts."""

    sequences: Array
    x: Array
    counts: Array

    @classmethod
    def of_each(cls, layout: Layout, kinds: Array, x: Array) -> Tally:
        """Keep the data sets apart. A kind has room for the most histories that any has of it."""
        _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
        first, kind = np.unique(first[kind], return_inverse=True)  # in the layout's order
        histories = _histories(layout, x)
        order = np.lexsort((histories, np.broadcast_to(kind, histories.shape)))
        ranked, rows, sizes = np.sort(kind), np.arange(len(x))[:, None], np.bincount(kind)
        firsts, rank = np.cumsum(sizes) - sizes, np.cumsum(_changes(histories[rows, order]), axis=1)
        rank -= rank[:, firsts[ranked]]
        room = rank[:, firsts + sizes - 1].max(axis=0) + 1
        sequences = first.repeat(room)
        slot, source = rank + (np.cumsum(room) - room)[ranked], np.tile(sequences, (len(x), 1))
        source[rows, slot] = order
        counts = np.bincount((slot + rows * len(sequences)).ravel(), minlength=source.size)
        return cls(sequences, _gathered(layout, x, rows, source), counts.reshape(source.shape))

    @classmethod
    def of_all(cls, layout: Layout, kinds: Array, x: Array) -> Tally:
        """Pool the data sets into one."""
        keys = (kinds + _histories(layout, x)).T.ravel()
        order = np.argsort(keys)
        edges = np.flatnonzero(_changes(keys[order]))
        first, counts = np.minimum.reduceat(order, edges), np.diff(edges, append=len(keys))
        ranking = np.argsort(first)[None]
        sequences, rows = np.divmod(first[ranking], len(x))
        return cls(sequences[0], _gathered(layout, x, rows, sequences), counts[ranking])


def _gathered(layout: Layout, x: Array, rows: Array, sequences: Array) -> Array:
    """Lay these sequences of these rows end to end."""
    new = Layout(layout.lengths[sequences[0]])
    moved = rows * layout.total + layout.starts[sequences] - new.starts
    return x.take(moved[:, new.owner] + np.arange(new.total))
