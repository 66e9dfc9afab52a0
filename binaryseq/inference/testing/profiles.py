"""How the restricted fits along one contrast are found: by searches, or each from another."""

from __future__ import annotations

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit, step_limit
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.statistics import Comparison

# Each fit along a profile starts from the last, and a longer climb only creeps along a ridge.
EDGE_STEPS = 30
# A gain in log-likelihood that cannot move the end of an interval that is only followed.
ENOUGH = 1e-4
# From so many rows on, the last digits of an end are not worth their fits.
LARGE = 2000


class Profile:
    """Each value of the contrast gets a search of its own."""

    searched = True

    def __init__(self, fitted: Fitted, contrast: Array) -> None:
        self.fitted, self.contrast = fitted, contrast
        self.known: dict[float, Comparison] = {}
        self.rough = not self.searched or fitted.parts.likelihood.cost >= LARGE

    @staticmethod
    def of(fitted: Fitted, contrast: Array) -> Profile:
        if fitted.local(contrast):
            return _Local(fitted, contrast)
        return (_Costly if fitted.parts.likelihood.costly else Profile)(fitted, contrast)

    def null(self, value: float) -> Constraint:
        return Constraint.single(self.contrast, value)

    def at(self, value: float) -> Comparison:
        """Set the data against one value."""
        return self.known.get(value) or self.fitted.comparison(self.null(value))

    def onward(self, value: float, last: Array, thorough: bool) -> Fit:
        """Give the fit there that goes on from `last`; if `thorough`, a search may do better."""
        likelihood, null = self.fitted.parts.likelihood, self.at(value).null
        # A parameter returns from infinity by gains that are tiny at first.
        exact = thorough or not self.rough or self.fitted.maximum.flat.size
        with step_limit(EDGE_STEPS, 0.0 if exact else ENOUGH):
            other = [likelihood.maximize(null, last).params] if thorough else []
            return likelihood.climb(null, [last, *other])


class _Costly(Profile):
    """A value that has been followed needs no search."""

    searched = False

    def onward(self, value: float, last: Array, thorough: bool) -> Fit:
        fit = super().onward(value, last, thorough)
        self.known[value] = self.fitted.given(self.null(value), lambda _: fit)
        return fit


class _Local(Profile):
    """The levels of a large factor, whose fits all go on from one nearer to the estimate."""

    searched = False

    def at(self, value: float) -> Comparison:
        known, point = self.known, float(self.contrast @ self.fitted.maximum.finite)
        if value not in known:
            # A fit further out may have sent another level to infinity, from where none returns.
            between = [other for other in known if (other - point) * (value - other) > 0]
            origin = self.fitted.fit
            if between:
                origin = known[between[np.abs(np.subtract(between, value)).argmin()]].restricted
            known[value] = self.fitted.slid(self.null(value), origin)
        return known[value]

    def onward(self, value: float, last: Array, thorough: bool) -> Fit:
        with step_limit(None, ENOUGH):
            return self.at(value).restricted
