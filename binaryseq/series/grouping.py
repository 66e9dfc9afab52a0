"""Two groupings of trials: where the history restarts, and what shares a latent value."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.series.layout import Layout, scatter
from binaryseq.series.trials import Level, Trials


class Runs(NamedTuple):
    """Groups of trials laid end to end: the trials in that `order`, and the `group` of each run."""

    layout: Layout
    group: Array
    order: Array | None = None

    def trials(self, span: Array | slice) -> Array | slice:
        """Find the trials at some places of the layout."""
        return span if self.order is None else self.order[span]


@dataclass(frozen=True, eq=False)
class Grouping:
    """The history restarts in each sequence of `trials`."""

    trials: Trials
    # The group with which each trial shares what is not seen, as a position in `labels`. These
    # groups are the likelihood's units. With None, each trial is one.
    shared: Array | None
    labels: pd.Index
    counted: Array  # which of `labels` count as units

    @classmethod
    def by_level(cls, trials: Trials, level: Level, shares: bool) -> Grouping:
        """Make a level's groups the likelihood's units, if they share anything."""
        counted = np.bincount(level.codes, trials.used) > 0
        return cls(trials, level.codes if shares else None, level.labels, counted)

    @classmethod
    def by_sequence(cls, trials: Trials, shares: bool) -> Grouping:
        return cls.by_level(trials, trials.own_level, shares)

    @cached_property
    def runs(self) -> Runs:
        """The groups that share, shortest first."""
        assert self.shared is not None
        if self.labels is self.trials.labels:
            return Runs(self.trials.layout, self.trials.sequence)
        lengths = np.bincount(self.shared)
        group = np.argsort(lengths, kind="stable")
        order = np.argsort(np.argsort(group)[self.shared], kind="stable")
        return Runs(Layout(lengths[group]), group, order)

    @property
    def units(self) -> Array:
        """Each trial's place among the `runs`."""
        return np.argsort(self.runs.group)[self.shared]

    @cached_property
    def reported(self) -> Array:
        """The trials or runs that are units, in the user's order."""
        if self.shared is None:
            return self.trials.position[self.trials.used[self.trials.position]]
        return np.argsort(self.runs.group)[self.counted]

    @property
    def terms(self) -> tuple[Array, pd.Index]:
        """Each trial's place among the `reported` units, or -1, and the labels of those."""
        trials = self.trials
        if self.shared is None:
            places = scatter(np.arange(len(self.reported)), self.reported, len(trials.x), -1)
            return places, trials.index[trials.used[trials.position]]
        number = np.cumsum(self.counted) - 1
        return np.where(trials.used, number[self.shared], -1), self.labels[self.counted]
