"""Where the regression's chi-square tests hold their level. The manual has the evidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from binaryseq.inference.statistics import Comparison
from binaryseq.inference.tester import Request
from occupancy.regression.likelihood import fixed_weights
from occupancy.twosample.calibration import NEEDS, OTHERWISE

if TYPE_CHECKING:
    from occupancy.regression.model import Occupancy

# As in NEEDS, for each parameter of occupancy. A slope can fit a step, which inflates LR.
SLOPE_NEEDS = (12, 12, 15)
# Informative visits, for each visit that the history remembers.
EFFECTIVE_VISITS = 300


def regular(model: Occupancy, observed: Comparison, request: Request) -> bool:
    """Whether the counts that the null expects are large enough for chi-square."""
    if observed.sections or observed.setting.few_clusters:
        return False
    likelihood, params = next(fixed_weights(observed))
    structure, layout = likelihood.structure, likelihood.structure.layout
    by_site, by_visit = likelihood.logits(params[0])
    psi, p = special.expit(by_site) * (layout.sums(structure.used) > 0), special.expit(by_visit)
    repeats = psi @ (layout.sums(p) + np.expm1(layout.sums(special.log_expit(-by_visit))))

    if observed.hypothesis.involves(structure.coefficients):
        effective = psi @ layout.sums(4 * p * (1 - p))
        return bool(effective >= EFFECTIVE_VISITS * model._predictor.memory and repeats >= 30)
    if (
        request.alternative == "two-sided"
        and request.kind != "lr"
        and request.information == "expected"
    ):
        return True  # on the logit scale Wald errs on the safe side, and the score test holds
    if not observed.hypothesis.involves(likelihood.sites):
        return bool(repeats >= 3 * len(structure.covariates))
    needs = np.array(
        NEEDS[request.kind, request.information]
        if request.alternative == "two-sided"
        else OTHERWISE
    )
    if not np.isin(model._data.design[model._data.used], (0, 1)).all():
        needs = np.maximum(needs, SLOPE_NEEDS)
    counts = np.array([model.nobs - psi.sum(), psi.sum(), repeats])
    return bool((counts >= needs * len(structure.occupancy)).all())
