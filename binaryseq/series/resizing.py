"""A design like that of some trials, with more or fewer units, or longer or shorter sequences."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.frames import members_of
from binaryseq.inference import require_rows
from binaryseq.inference.fitting import totals
from binaryseq.series.layout import Layout
from binaryseq.series.trials import Level, Trials


class Resized(NamedTuple):
    """New trials. For each sequence in label order, its `source` and which `copy` of that it is."""

    trials: Trials
    source: Array
    copy: Array

    def groups(self, codes: Array) -> Array:
        """Renumber a code for each old sequence, so that each copy has groups of its own."""
        return _apart(codes[self.source], self.copy)


def _apart(codes: Array, copy: Array) -> Array:
    return np.unique(copy * (codes.max() + 1) + codes, return_inverse=True)[1]


def evenly(units: Array, traits: Array, wanted: int) -> Array:
    """Pick so many units, with repeats, in the proportions of their (sequences, k) `traits`."""
    means = (totals(traits, units) / np.bincount(units)[:, None]).round(9).T
    keys = sorted(means, key=lambda values: -len(np.unique(values)))  # the coarsest sorts first
    order = np.lexsort([np.arange(units.max() + 1), *keys])
    return np.sort(order[((np.arange(wanted) + 0.5) * len(order) / wanted).astype(int)])


def _sources(trials: Trials, places: Array, layout: Layout, cycled: bool) -> Array:
    """Find the old trial of each new one.

    If `cycled`, a sequence has the responses that were given before its first trial in the
    likelihood, and then goes through those in it again and again.
    """
    old, owner = trials.layout, places[layout.owner]
    number = np.arange(layout.total) - layout.starts[layout.owner]
    if not cycled:
        return old.starts[owner] + number
    before = np.cumsum(trials.used) - trials.used
    given = (before == before[old.starts][old.owner]) & (trials.x != 0) & ~trials.used
    lead, count = (old.sums(part).astype(int) for part in (given, trials.used))
    first = (np.cumsum(lead + count) - lead - count)[owner]
    later = lead[owner] + (number - lead[owner]) % count[owner]
    return np.flatnonzero(given | trials.used)[
        first + np.where(number < lead[owner], number, later)
    ]


def resized(
    trials: Trials,
    units: Array,
    wanted: int | None,
    length: int | None,
    traits: Array | None = None,
    column: int = 0,
) -> Resized:
    """Copy whole `units`, given for each label, until there are as many as `wanted`.

    Their means of the covariates, and of any other `traits`, keep their proportions. Copies differ
    in this `column` of the labels. Every sequence gets `length` trials, if that is given.
    """
    layout, places = trials.layout, trials.places
    sizes = layout.sums(trials.used)[places]
    kept = np.flatnonzero(sizes)
    units = np.unique(units[kept], return_inverse=True)[1]
    lengths = trials.lengths[places] if length is None else np.full(len(sizes), length)
    wanted = wanted or int(units.max()) + 1
    require_rows(wanted * int(lengths[kept].sum()) // (int(units.max()) + 1))

    columns = [trials.covariates, *([] if trials.factors is None else [trials.factors])]
    means = layout.sums(np.vstack(columns) * trials.used).T[places[kept]] / sizes[kept, None]
    picks = evenly(units, means if traits is None else np.c_[means, traits[kept]], wanted)
    members = members_of(units)
    source = kept[np.concatenate([members[j] for j in picks])]
    copy = (np.arange(wanted) - np.searchsorted(picks, picks)).repeat(np.bincount(units)[picks])

    keys = [trials.labels.get_level_values(j)[source] for j in range(trials.labels.nlevels)]
    keys[column] = pd.Index(_apart(pd.factorize(keys[column])[0], copy), name=keys[column].name)
    labels = pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else keys[0]
    sequence = np.argsort(lengths[source], kind="stable")
    layout = Layout(lengths[source][sequence])
    old = _sources(trials, places[source][sequence], layout, length is not None)
    names = "x", "known", "covariates", "offset", "factors", "slopes"
    arrays = {n: v[..., old] for n in names if (v := getattr(trials, n)) is not None}
    codes = (_apart(level.codes[old], copy[sequence][layout.owner]) for level in trials.levels)
    arrays["levels"] = tuple(Level(pd.RangeIndex(part.max() + 1), part) for part in codes)
    arrays["sources"] = {key: values[old] for key, values in trials.sources.items()}
    rows = pd.RangeIndex(layout.total), np.arange(layout.total)
    return Resized(Trials(*rows, layout.lengths, labels, sequence, **arrays), source, copy)
