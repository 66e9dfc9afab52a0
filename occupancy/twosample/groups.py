"""The two samples' occupancies, as their ratio and the test of equivalence see them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from binaryseq.basics import Array, IntervalMethod, check_option
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import Coefficients, Ends, Request
from occupancy.common import Groups
from occupancy.twosample.pairs import EQUAL


@dataclass(frozen=True, eq=False)
class TwoGroups(Groups):
    source: Coefficients
    labels: pd.Index
    method: IntervalMethod = "auto"

    def estimate(self, weights: Array) -> tuple[float, float]:
        return self.source.fitted.coefficient(np.kron(weights, [1, 0]))

    def interval(self, weights: Array, alpha: float) -> Ends:
        return self.source.interval(np.kron(weights, [1, 0]), alpha, self.method)[:2]

    def test(self, weights: Array, null: float, request: Request) -> tuple[float, str]:
        test = self.source.test(Constraint.single(np.kron(weights, [1, 0]), null), request)
        return test.pvalue, f"score tests, {test.source}"

    def beyond(self, weights: Array, side: int, alpha: float) -> float:
        check_option("method", self.method, IntervalMethod)
        fitted, contrast = self.source.fitted, np.kron(weights, [1, 0])
        if fitted.restriction and fitted.fixed(EQUAL.matrix)[0]:
            return 0.0
        if self.method == "wald":
            return super().beyond(weights, side, alpha)
        null, request = Constraint.single(contrast), Request(alpha=alpha)
        request = Request("lr", method="asymptotic") if self.method == "profile" else request
        return alpha / 2 - self.source.tails(null, fitted.comparison(null), request)[side < 0]
