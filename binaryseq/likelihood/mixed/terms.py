"""Random effects as arrays: the groups that share them, and the columns on which they act.

The effects of a group are ``Lambda u`` for standard normal u (Bates et al. 2015), whose elements
are the term's *axes*. So the predictor is linear in the entries of Lambda, which are its
*loadings*, just as it is in its coefficients. If a column depends on parameters of the weights, its
derivatives are further columns, whose loadings are 0.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import totals
from binaryseq.likelihood.latent import TRIALS, Latent, Logits
from binaryseq.series import History, Layout, Predictor
from binaryseq.tables import constant_within


class Pattern(NamedTuple):
    """For each loading: its column and axis, and the row and column of Lambda that it stands for.

    `first` and `second` are the tuning parameters in which its column is a derivative, or -1.
    """

    column: Array
    axis: Array
    effect: Array
    partner: Array
    first: Array
    second: Array


@cache
def _pattern(runs: tuple[int, ...], exclusive: bool, tuning: tuple[range, ...]) -> Pattern:
    run, rows, column = np.repeat(np.arange(len(runs)), runs), [], 0
    for effect, own in enumerate(tuning):
        partners = [k for k in range(effect + 1) if run[k] == run[effect]]
        for orders in [(-1, -1), *product(own, [-1]), *product(own, own)]:
            rows += [(column, 0 if exclusive else k, effect, k, *orders) for k in partners]
            column += 1
    return Pattern(*np.array(rows).T)


@dataclass(frozen=True, eq=False)
class Effects:
    """The random effects of one grouping in one predictor."""

    predictor: str  # `TRIALS`, or the block of a predictor of the sites
    level: int  # the grouping, which other predictors may have too
    codes: Array  # the group of each entry of the predictor
    values: Array  # (effects, entries): the columns, with a mean square near 1
    runs: tuple[int, ...]  # the sizes of the runs of effects that are correlated
    schemes: tuple[int | None, ...] = ()  # for each effect, any scheme whose history multiplies it
    exclusive: bool = False  # whether a group has just one of the effects, which then share an axis
    # `Latent.expand`, if the entries are the columns that it gives.
    expand: Callable[[Predictor], Predictor] | None = None

    @property
    def name(self) -> str:
        """That of the block of its loadings."""
        return f"{self.predictor} | {self.level}"

    @property
    def axes(self) -> int:
        return 1 if self.exclusive else len(self.values)

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def owned(self) -> Array:
        """The (groups, effects) that the groups have."""
        if not self.exclusive:
            return np.ones((self.count, len(self.values)), dtype=bool)
        return totals(self.values.T, self.codes) > 0

    def taken(self, entries: Array) -> Effects:
        return replace(self, codes=self.codes[entries], values=self.values[:, entries])

    def histories(self, predictor: Predictor) -> Iterator[tuple[int, History, int, range]]:
        """Yield the effects that have one, with the term, its place, and its tuning parameters."""
        terms = [(j, t, own) for j, (t, _, own) in enumerate(predictor.places)]
        terms = [term for term in terms if isinstance(term[1], History)]
        for effect, scheme in enumerate(self.schemes):
            if scheme is not None:
                place, term, own = terms[scheme]
                assert isinstance(term, History)
                yield effect, term, place, range(own.start, own.stop)

    def pattern(self, predictor: Predictor) -> Pattern:
        tuning = [range(0)] * len(self.values)
        for effect, _, _, own in self.histories(predictor):
            tuning[effect] = own
        return _pattern(self.runs, self.exclusive, tuple(tuning))

    def columns(self, predictor: Predictor, x: Array, tuning: Array) -> Array:
        """Give Z for a batch of centred responses: (size or 1, columns, entries)."""
        columns, lagged = list(self.values[:, None, None]), dict[int, Array]()
        if self.expand and any(scheme is not None for scheme in self.schemes):
            predictor = self.expand(predictor)
        for effect, term, place, own in self.histories(predictor):
            if place not in lagged and own:
                values = tuning[:, np.array(own) - predictor.width]
                lagged[place] = term.lagged_expansion(x, values).swapaxes(0, 1)
            elif place not in lagged:
                lagged[place] = term.lagged(x)[:, None]
            columns[effect] = columns[effect] * lagged[place]
        if not lagged:
            return self.values[None]
        return np.concatenate([np.broadcast_to(z, (len(x), *z.shape[1:])) for z in columns], 1)

    def loaded(self, logits: Logits) -> Loaded:
        """Evaluate the term at the loadings in `logits.own`."""
        pattern, loadings = self.pattern(logits.predictor), logits.own[self.name]
        z = self.columns(logits.predictor, logits.x, logits.tuning)
        matrix = np.zeros((len(loadings), z.shape[1], self.axes))
        matrix[:, pattern.column, pattern.axis] = loadings
        return Loaded(z, matrix, pattern)


class Loaded(NamedTuple):
    """A term's (size or 1, columns, entries) `z`, and its loadings as (size, columns, axes)."""

    z: Array
    matrix: Array
    pattern: Pattern


def on_columns(terms: Sequence[Effects], base: Latent, layout: Layout) -> list[Effects]:
    """Give the terms of trials for each column of the design, those of `Latent.expand` included."""
    trials = base.trial_of_columns(layout)
    wider = len(trials) > layout.total
    return [
        replace(t.taken(trials), expand=base.expand) if wider and t.predictor == TRIALS else t
        for t in terms
    ]


def group_of_units(term: Effects, base: Latent, layout: Layout) -> Array | None:
    """Give the group of each of the model's units; None if a unit lies in several."""
    units = base.unit_of_entries(layout)[term.predictor][: len(term.codes)]
    groups, split = constant_within(term.codes, units)
    return None if len(split) else groups


def selected(
    terms: Sequence[Effects], base: Latent, kept: Latent, layout: Layout, places: Sequence[Array]
) -> tuple[Effects, ...]:
    """Follow `Latent.select` from `base` to `kept`. Each repeat of a sequence joins new groups.

    `places` are the sequences and trials that were kept, and `layout` is theirs.
    """
    (sequences, trials), units = places, kept.unit_of_entries(layout)
    entries = {TRIALS: trials} | base.site_entries(sequences)
    order, repeat = np.argsort(sequences, kind="stable"), np.empty(len(sequences), dtype=int)
    repeat[order] = np.arange(len(order)) - np.searchsorted(sequences[order], sequences[order])
    repeat = constant_within(repeat[layout.owner], units[TRIALS][: layout.total])[0]
    found = []
    for term in (term.taken(entries[term.predictor]) for term in terms):
        own = repeat[units[term.predictor][: len(term.codes)]]
        found.append(replace(term, codes=term.codes * (repeat.max() + 1) + own))
    groups = {
        term.level: np.unique(np.concatenate([t.codes for t in found if t.level == term.level]))
        for term in found
    }
    return tuple(replace(t, codes=np.searchsorted(groups[t.level], t.codes)) for t in found)


def rescaled(terms: Sequence[Effects], sizes: Array) -> tuple[Effects, ...]:
    """Divide the column of each effect by its size."""
    parts = np.split(sizes[:, None], np.cumsum([len(term.values) for term in terms], dtype=int))
    return tuple(replace(t, values=t.values / own) for t, own in zip(terms, parts, strict=False))
