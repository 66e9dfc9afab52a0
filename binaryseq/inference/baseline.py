"""The fit against one without covariates or dependence, as in statsmodels' ``llnull``."""

import numpy as np
from scipy.linalg import qr

from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import REFIT_EFFORT, Coefficients, Fitted, Request, affordable


def baseline_hypothesis(fitted: Fitted) -> Constraint:
    """Give the restrictions that make each regression constant, less any that the fit has made."""
    rows = fitted.parts.baseline()
    if len(fitted.restriction) and len(rows):
        open_to = fitted.parts.scaling.working(Constraint(rows, np.zeros(len(rows)))).matrix
        _, upper, order = qr((open_to @ fitted.setting.maintained.basis).T, pivoting=True)
        rows = rows[np.sort(order[: np.count_nonzero(np.abs(upper.diagonal()) > 1e-9)])]
    return Constraint(rows, np.zeros(len(rows)))


def baseline_pvalue(source: Coefficients, null: Constraint) -> float:
    """Test those restrictions by the likelihood ratio; NaN if there are none."""
    if not len(null):
        return np.nan
    least = affordable(REFIT_EFFORT * source.fitted.parts.likelihood.cost)
    request = Request("lr", n_resamples=999, least=least)
    return source.remember(lambda: source.test(null, request).pvalue, "baseline")
