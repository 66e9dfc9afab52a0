"""The third layer of `Results`: the fit against one without covariates or dependence."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import qr

from binaryseq.inference.fitting import Constraint
from binaryseq.inference.hypotheses import Tests
from binaryseq.inference.model import Model
from binaryseq.inference.testing import REFIT_EFFORT, Request, affordable


class Baseline[ModelT: Model[Any, Any]](Tests[ModelT]):
    """Adds statsmodels' measures of a model as a whole."""

    @cached_property
    def _baseline(self) -> Constraint:
        """The restrictions that make each regression constant, less any that the fit has made."""
        rows, fitted = self.model.parts.baseline(), self._fitted
        if len(fitted.restriction) and len(rows):
            open_to = fitted.parts.scaling.working(Constraint(rows, np.zeros(len(rows)))).matrix
            _, upper, order = qr((open_to @ fitted.setting.maintained.basis).T, pivoting=True)
            rows = rows[np.sort(order[: np.count_nonzero(np.abs(upper.diagonal()) > 1e-9)])]
        return Constraint(rows, np.zeros(len(rows)))

    @property
    def llnull(self) -> float:
        """The log-likelihood with no covariates and no dependence.

        Intercepts, offsets, variances, lapses and drift stay. Two samples share psi and p.
        """
        return float(self._fitted.comparison(self._baseline).restricted.value[0])

    @property
    def llr(self) -> float:
        """Twice the gain of `llf` over `llnull`."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of the default `lr_test` of `llnull`'s model.

        It is NaN if the two models are the same.
        """
        if not len(null := self._baseline):
            return np.nan
        least = affordable(REFIT_EFFORT * self.model.parts.likelihood.cost)
        request = Request("lr", n_resamples=999, least=least)
        return self._coefficients.remember(lambda: self._run(null, request).pvalue, "baseline")

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, ``1 - llf / llnull``."""
        return 1 - self.llf / null if (null := self.llnull) < -1e-9 else np.nan
