"""Three groupings of trials: where the history restarts, what shares, and what is independent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.frames import constant_within
from binaryseq.inference.fitting import Units
from binaryseq.series.layout import Layout
from binaryseq.series.trials import Trials


class Runs(NamedTuple):
    """Groups of trials laid end to end: the trials in that `order`, and the `group` of each run."""

    layout: Layout
    group: Array
    order: Array | None = None

    def trials(self, span: slice) -> Array | slice:
        """Find the trials of a stretch of the layout."""
        return span if self.order is None else self.order[span]


@dataclass(frozen=True, eq=False)
class Grouping:
    """The history restarts in each sequence of `trials`. The other two group whole sequences."""

    trials: Trials
    independent: Array  # for each sequence of the layout, its independent unit: the default cluster
    # For each, the group with which it shares what is not seen, as a position in `labels`. These
    # groups are the likelihood's units. With None, each trial is one.
    shared: Array | None
    labels: pd.Index
    counted: Array  # which of `labels` count as units

    @classmethod
    def by_sequence(cls, trials: Trials, shares: bool, counted: Array | None = None) -> Grouping:
        """Make each sequence independent, and if it `shares` anything, a group of its own."""
        counted = np.ones(len(trials.labels), dtype=bool) if counted is None else counted
        shared = trials.sequence if shares else None
        return cls(trials, trials.sequence, shared, trials.labels, counted)

    @cached_property
    def runs(self) -> Runs:
        """The groups that share, shortest first."""
        assert self.shared is not None
        layout = self.trials.layout
        if len(self.labels) == len(self.shared):
            return Runs(layout, self.shared)
        lengths = np.bincount(self.shared, layout.lengths).astype(np.int64)
        group = np.argsort(lengths, kind="stable")
        order = np.argsort(np.argsort(group)[self.shared][layout.owner], kind="stable")
        return Runs(Layout(lengths[group]), group, order)

    @cached_property
    def reported(self) -> Array:
        """The trials or runs that are units, in the user's order."""
        if self.shared is None:
            return self.trials.position[self.trials.used[self.trials.position]]
        return np.argsort(self.runs.group)[self.counted]

    @property
    def units(self) -> Units:
        trials = self.trials
        sequence = trials.layout.owner[trials.position]
        if self.shared is None:
            group, labels = np.arange(len(sequence)), trials.index
            counted = trials.used[trials.position]
        else:
            group, labels, counted = self.shared[sequence], self.labels, self.counted
        independent = constant_within(self.independent[sequence], group)[0][counted]
        number = np.where(counted, np.cumsum(counted) - 1, -1)
        return Units(number[group], labels[counted], pd.factorize(independent)[0])
