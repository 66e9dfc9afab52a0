"""Three groupings of trials: where the history restarts, what shares, and what is independent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.frames import constant_within
from binaryseq.inference.fitting import Independent, Units
from binaryseq.series.layout import Layout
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
    """The history restarts in each sequence of `trials`. The other two are codes for each trial."""

    trials: Trials
    independent: Array  # its independent unit: the default cluster
    # The group with which it shares what is not seen, as a position in `labels`. These groups are
    # the likelihood's units. With None, each trial is one.
    shared: Array | None
    labels: pd.Index
    counted: Array  # which of `labels` count as units

    @classmethod
    def by_level(cls, trials: Trials, level: Level, shares: bool) -> Grouping:
        """Make a level's groups independent, and the likelihood's units if they share anything."""
        counted = np.bincount(level.codes, trials.used) > 0
        return cls(trials, level.codes, level.codes if shares else None, level.labels, counted)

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

    @cached_property
    def reported(self) -> Array:
        """The trials or runs that are units, in the user's order."""
        if self.shared is None:
            return self.trials.position[self.trials.used[self.trials.position]]
        return np.argsort(self.runs.group)[self.counted]

    def joined(self, codes: Array, name: str) -> Independent | None:
        """Join the likelihood's units by a code for each trial; None if that would split one."""
        if self.shared is None:
            codes = codes[self.reported]
        else:
            codes, split = constant_within(codes, self.shared)
            if len(split):
                return None
            codes = codes[self.counted]
        return Independent((np.cumsum(np.bincount(codes) > 0) - 1)[codes], name)

    @property
    def units(self) -> Units:
        trials = self.trials
        if self.shared is None:
            group, labels = np.arange(len(trials.position)), trials.index
            counted = trials.used[trials.position]
        else:
            group, labels, counted = self.shared[trials.position], self.labels, self.counted
        independent = constant_within(self.independent[trials.position], group)[0][counted]
        number = np.where(counted, np.cumsum(counted) - 1, -1)
        return Units(number[group], labels[counted], pd.factorize(independent)[0])
