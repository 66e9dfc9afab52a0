"""The one place where a statistic becomes a p-value and a verdict."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.testing.reference import chi_square_pvalue, from_tails, rejects, tails
from binaryseq.inference.testing.request import Request
from binaryseq.inference.testing.statistics import Comparison, Statistic


@dataclass(frozen=True, eq=False)
class Decision:
    """A test of every data set in a batch. One with no information has no p-value, and stands.

    Without `replicates` it is the chi-square test. They are the `Request.measure` of data sets
    under the null: of all of them if `exact`, and otherwise of a random sample.
    """

    batch: Comparison
    request: Request
    replicates: Array | None = None
    exact: bool = False

    @property
    def statistic(self) -> Statistic:
        return self.batch.supremum(self.request.kind, self.request.information)

    @cached_property
    def measures(self) -> Array:
        return self.request.measure(self.batch)

    @cached_property
    def pvalue(self) -> Array:
        statistic, df = self.statistic, len(self.batch.hypothesis)
        side, modified = self.request.alternative, self.request.rule == "modified"
        if self.replicates is None:
            right_side = statistic.sign != {"two-sided": 0, "greater": -1, "less": 1}[side]
            pvalue = chi_square_pvalue(statistic.root, df, side)
            pvalue = np.where(statistic.value < 0, 1.0 - right_side, pvalue)
        elif df > 1 or (modified and side == "two-sided"):
            pvalue = tails(np.abs(self.measures), np.abs(self.replicates), self.exact)[1]
        else:
            pvalue = from_tails(*tails(self.measures, self.replicates, self.exact), side)
        pvalue[(statistic.value < 0) & (not modified)] = 1.0
        return np.where(statistic.blind, np.nan, pvalue)

    @property
    def reject(self) -> Array:
        request, value = self.request, self.statistic.value
        if self.replicates is not None or request.alternative != "two-sided":
            return rejects(self.pvalue, request.alpha)
        # The same verdicts, without the cost of a million p-values.
        beyond = value >= special.chdtri(len(self.batch.hypothesis), request.alpha)
        return beyond | ((value < 0) & (request.rule == "modified"))
