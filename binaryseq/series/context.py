"""The columns of the experiment that weight schemes read, with the sequences that they lie in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError
from binaryseq.series.layout import Layout
from binaryseq.weights import TrialColumns

# The most pairs of a trial and an earlier one that get a weight each.
PAIR_LIMIT = 30_000_000


class Pairs(NamedTuple):
    """Each trial with its earlier ones, as the rows of a compressed sparse matrix."""

    now: TrialColumns
    then: TrialColumns
    indptr: Array


@dataclass(frozen=True, eq=False)
class Context:
    """`columns` have a number or a text for each trial of the `layout`."""

    layout: Layout
    columns: Mapping[str, Array]
    _known: dict[Any, Any] = field(default_factory=dict, init=False)

    def select(self, trials: Array | slice, layout: Layout) -> Context:
        return Context(layout, {name: values[trials] for name, values in self.columns.items()})

    def codes(self, name: str) -> Array:
        """Number the values of a column."""
        return pd.factorize(self.columns[name])[0]

    def subsequences(self, names: tuple[str, ...]) -> tuple[Context, Array]:
        """Split each sequence by the values of some columns. Also give where the trials were."""
        if names not in self._known:
            codes = self.layout.owner
            for own in map(self.codes, names):
                codes = pd.factorize(codes * (own.max() + 1) + own)[0]
            lengths = np.bincount(codes)
            order = np.lexsort((codes, lengths[codes]))
            self._known[names] = self.select(order, Layout(np.sort(lengths))), order
        return self._known[names]

    def trials_within(self, name: str, span: float) -> int:
        """Count the most earlier trials that lie within a `span` of a column of times."""
        times, layout = self.columns[name], self.layout
        elapsed = times - times[layout.starts][layout.owner]
        apart = elapsed + layout.owner * (elapsed.max() + 2 * span)
        return max(int((np.arange(len(apart)) - np.searchsorted(apart, apart - span)).max()), 1)

    def pairs(self, reach: int | None) -> Pairs:
        """Pair each trial with those at most `reach` before it in its sequence."""
        if reach not in self._known:
            position = self.layout.trial_number
            counts = np.minimum(position, reach or self.layout.longest)
            if (total := int(counts.sum())) > PAIR_LIMIT:
                raise SizeLimitError(
                    f"weight(now, then) is limited to {PAIR_LIMIT:,} pairs of trials, and these "
                    f"data have {total:,}; give the scheme a reach of at most "
                    f"{PAIR_LIMIT // len(counts):,} trials"
                )
            indptr = np.r_[0, np.cumsum(counts)].astype(np.int32)
            now = np.arange(len(counts), dtype=np.int32).repeat(counts)
            then = now - (indptr[1:][now] - np.arange(total, dtype=np.int32))
            columns = {**self.columns, "position": position}
            self._known[reach] = Pairs(
                TrialColumns(columns, now), TrialColumns(columns, then), indptr
            )
        return self._known[reach]

    @property
    def clocks(self) -> dict[str, float]:
        """The usual step of each column that never falls in a sequence, and mostly rises."""
        linked = self.layout.linked[:-1] > 0
        steps = {n: np.diff(v)[linked] for n, v in self.columns.items() if v.dtype.kind == "f"}
        return {
            name: float(np.median(own[own > 0]))
            for name, own in steps.items()
            if (own >= 0).all() and 2 * np.count_nonzero(own) > len(own)
        }

    def rearranged(
        self, origin: Array, layout: Layout, clocks: Mapping[str, float], anchor: int = 0
    ) -> Context:
        """Copy the trials at `origin`, which may repeat. `clocks` run on by each trial's own step.

        They keep their readings at trial number `anchor` of each new sequence.
        """
        columns, fixed = dict(self.select(origin, layout).columns), layout.starts + anchor
        for name, usual in clocks.items():
            steps = np.diff(self.columns[name], prepend=0.0)
            steps[self.layout.starts] = usual
            running = np.cumsum(steps[origin])
            columns[name] = running + (columns[name] - running)[fixed][layout.owner]
        return Context(layout, columns)

    def extended_back(self, lead: int, clocks: Mapping[str, float]) -> Context:
        """Put `lead` trials before each sequence, by repeating its design backwards in time."""
        if (key := ("lead", lead)) not in self._known:
            layout, longer = self.layout, Layout(self.layout.lengths + lead)
            place = (longer.trial_number - lead) % layout.lengths[longer.owner]
            origin = layout.starts[longer.owner] + place
            self._known[key] = self.rearranged(origin, longer, clocks, lead)
        return self._known[key]
