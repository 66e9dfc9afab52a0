"""The restricted fits along one contrast, each of which goes on from one nearer the estimate."""

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit, step_limit
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.statistics import Comparison

# A longer climb from a neighbouring fit only creeps along a ridge.
STEPS = 30
# From so many rows on, the last digits of an end are not worth their fits.
LARGE = 1000
# The gain in log-likelihood at which such a fit ends.
ENOUGH = 1e-4


class Profile:
    """Other modes are sought at the ends: in large data, unless `thorough`, by a short search."""

    def __init__(self, fitted: Fitted, contrast: Array, thorough: bool) -> None:
        self.fitted, self.contrast, likelihood = fitted, contrast, fitted.parts.likelihood
        self.point = float(contrast @ fitted.maximum.finite)
        self.fits: dict[float, Fit] = {self.point: fitted.fit}
        self.rough = likelihood.costly or likelihood.cost >= LARGE
        self.modes, self.thorough = list[Fit](), thorough or not self.rough
        self.searches = not (likelihood.costly or fitted.local(contrast))

    def null(self, value: float) -> Constraint:
        return Constraint.single(self.contrast, value)

    def at(self, value: float) -> Comparison:
        """Set the data against one value."""
        # A fit further out may have sent another parameter to infinity, from where none returns.
        between = [v for v in self.fits if (v - self.point) * (value - v) >= 0]
        origin = self.fits[min(between, key=lambda v: abs(v - value))]
        with step_limit(STEPS, ENOUGH if self.rough else 0.0):
            observed = self.fitted.slid(self.null(value), origin, *self.modes)
            self.fits[value] = observed.restricted
        return observed

    def finds_mode(self, end: float) -> bool:
        """Search at the value nearest to an end. Later fits go on from any higher mode too."""
        value = self.nearest(end)
        if not self.searches or value == self.point:
            return False
        observed, followed = self.fitted.comparison(self.null(value)), self.fits[value]
        if self.thorough:
            found = observed.restricted
        else:
            with step_limit(STEPS, ENOUGH):
                found = observed.likelihood.maximize(observed.null, followed.params[0])
        if higher := bool(found.value[0] > followed.value[0] + 100 * ENOUGH):
            self.modes.append(found)
        return higher

    def nearest(self, end: float) -> float:
        values = np.array(list(self.fits))
        return float(values[np.abs(values - np.clip(end, values.min(), values.max())).argmin()])
