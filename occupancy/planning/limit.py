"""Why the observed score statistic goes negative: its information in the limit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from occupancy.planning.power import probabilities, read_survey
from occupancy.twosample import EQUAL, Pairs, Samples, Totals, count_probabilities

NAMES = ["psi[1]", "p[1]", "psi[2]", "p[2]"]


@dataclass(frozen=True, eq=False)
class LimitInformation:
    """The score test's ingredients at the point to which the restricted estimate converges.

    Attributes
    ----------
    restricted : Series
        That point: the common ``psi``, ``p[1]`` and ``p[2]``.
    information : DataFrame
        E[J], the expectation under the truth of minus the Hessian there.
    eigenvalues : ndarray
        Those of `information`, smallest first.
    score_covariance : DataFrame
        Sigma, the covariance of the score there.
    eigenvalue : float
        The non-zero eigenvalue of (J^-1 - M (M'JM)^-1 M') Sigma, where M maps the restricted
        parameters to all four. It is 1 under the null, and has the sign of the statistic.
    """

    restricted: pd.Series
    information: pd.DataFrame
    eigenvalues: Array
    score_covariance: pd.DataFrame
    eigenvalue: float


def limit_information(psi: Any, p: Any, sites: Any, visits: Any) -> LimitInformation:
    """Give the limit of the restricted fit, and the expected information there.

    Parameters
    ----------
    psi, p, sites, visits : number or pair
        As for `occupancy.power`.

    Returns
    -------
    LimitInformation
        The limit, with the score's information and covariance there.

    Examples
    --------
    >>> import occupancy
    >>> limit = occupancy.limit_information(psi=(0.8, 0.32), p=0.5, sites=50, visits=3)
    >>> limit.eigenvalues.round(1).tolist()
    [-15.0, 135.0, 383.1, 426.9]
    """
    survey = read_survey(sites, visits)
    truth, chances = probabilities(psi, "psi"), probabilities(p, "p")
    if survey.visits.min() < 2 or truth.min() == 0 or chances.min() == 0 or chances.max() == 1:
        raise ValueError("the limit needs two or more visits, psi above 0, and p between 0 and 1")
    expected = Totals.expected(survey.table, truth, chances, survey.kinds)
    fit = Pairs(Samples(expected), np.array([[0], [1]]), survey.table).maximize(EQUAL)
    point, information, covariance = fit.params[0], -fit.hessian[0], np.zeros((4, 4))
    for j, (n, k) in enumerate(zip(survey.sites, survey.visits, strict=True)):
        own, counts = slice(2 * j, 2 * j + 2), np.arange(k + 1)
        site = Totals.of(np.ones(1), counts[:, None] > 0, counts, np.array([k]))
        scores = site.derivatives(*point[own, None])[:2]
        weights = count_probabilities(truth[j], chances[j], k)
        covariance[own, own] = n * np.cov(scores, aweights=weights, ddof=0)

    m = EQUAL.basis
    contrast = np.linalg.inv(information) - m @ np.linalg.solve(m.T @ information @ m, m.T)
    return LimitInformation(
        restricted=pd.Series(point[[0, 1, 3]], ["psi", "p[1]", "p[2]"]),
        information=pd.DataFrame(information, NAMES, NAMES),
        eigenvalues=np.linalg.eigvalsh(information),
        score_covariance=pd.DataFrame(covariance, NAMES, NAMES),
        eigenvalue=float(np.trace(contrast @ covariance)),  # the matrix has rank one
    )
