"""A design like that of some trials, with more or fewer units, or longer or shorter sequences."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference import require_rows
from binaryseq.inference.fitting import totals
from binaryseq.series.layout import Layout
from binaryseq.series.trials import Level, Trials
from binaryseq.tables import constant_within, members_of


class Resized(NamedTuple):
    """New trials. For each sequence in label order, its `source` and which `copy` of that it is.

    `units` are those of the old sequences, and `origin` is the old place of each new trial.
    """

    trials: Trials
    source: Array
    copy: Array
    units: Array
    origin: Array


def copied_groups(codes: Array, units: Array, kept: Array, copy: Array) -> Level:
    """Give the groups of the rows that are `kept`, from the old rows' `codes` and `units`.

    Each `copy` of a unit has groups of its own, unless they are crossed with the units, as items
    or years are. A row with no group keeps its code of -1.
    """
    known = codes >= 0
    pairs = (codes[known], units[known]), (units[known], codes[known])
    crossed = all(len(constant_within(*pair)[1]) for pair in pairs)
    found, known = np.full(len(kept), -1), known[kept]
    found[known] = _apart(codes[kept][known], 0 if crossed else copy[known])
    return Level(pd.RangeIndex(found.max() + 1), found)


def _apart(codes: Array, copy: Array | int) -> Array:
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
    number = layout.trial_number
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
    layout, places, given = trials.layout, trials.places, units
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
    copies = given[trials.own_level.codes], old, copy[sequence][layout.owner]
    arrays["levels"] = tuple(copied_groups(level.codes, *copies) for level in trials.levels)
    arrays["sources"] = {key: values[old] for key, values in trials.sources.items()}
    arrays["columns"] = trials.context.rearranged(old, layout, trials.context.clocks).columns
    rows = pd.RangeIndex(layout.total), np.arange(layout.total)
    return Resized(
        Trials(*rows, layout.lengths, labels, sequence, **arrays), source, copy, given, old
    )
