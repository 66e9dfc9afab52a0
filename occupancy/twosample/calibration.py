"""Where the chi-square tests of two samples hold their level. The manual has the evidence."""

from __future__ import annotations

import numpy as np

from binaryseq.inference.options import Array
from binaryseq.inference.tester import Request
from occupancy.twosample.likelihood import Totals
from occupancy.twosample.pairs import Pairs

# What each sample must expect under the null, for a two-sided test of equal occupancy: unoccupied
# sites, occupied sites, and detections after a site's first.
NEEDS = {
    ("score", "expected"): (0, 0, 0),
    ("lr", "expected"): (7, 0, 0),
    ("wald", "expected"): (9, 15, 15),
    ("score", "observed"): (15, 25, 40),
}
# One-sided tests feel the skewness too, and other hypotheses have not been mapped.
OTHERWISE = (20, 40, 60)


def regular(likelihood: Pairs, params: Array, request: Request, equality: bool) -> Array:
    """Say, for each row of restricted estimates, whether chi-square holds."""
    mapped = equality and request.alternative == "two-sided"
    needs = NEEDS[request.kind, request.information] if mapped else OTHERWISE
    if not any(needs):
        return np.ones(len(params), dtype=bool)
    psi, sites = params[:, ::2], likelihood.sites.sum(axis=1)
    expected = Totals.expected(likelihood.sites, psi, params[:, 1::2], likelihood.totals.visits)
    counts = sites * (1 - psi), sites * psi, expected.detections - expected.detected
    return np.all(
        [count >= least - 1e-9 for count, least in zip(counts, needs, strict=True)], axis=(0, 2)
    )
