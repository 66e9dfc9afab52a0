"""The power of the five tests of equal occupancy."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import (
    Alternative,
    Array,
    Seed,
    SizeLimitError,
    check_count,
    check_option,
    run,
)
from binaryseq.inference import Rates, simulated_rates
from binaryseq.inference.testing import Request
from occupancy.planning.revisited import Revisited, paired
from occupancy.twosample import (
    AUTO_PAIRS,
    EXACT_PAIRS,
    TESTS,
    VISIT_LIMIT,
    Survey,
    Verdict,
    by_chi_square,
    compared,
    enumerated,
    judge,
    pair,
    whole_pair,
)

type PowerMethod = Literal["auto", "exact", "simulation"]

# The method, and for a simulation its size, seed and workers.
type How = tuple[PowerMethod, int, Seed, int | None]

COLUMNS = [*TESTS, "negative", "undefined"]


def probabilities(value: Any, name: str) -> Array:
    numbers = pair(value, name)
    if not ((numbers >= 0) & (numbers <= 1)).all():
        raise ValueError(f"{name} must lie between 0 and 1; got {value!r}")
    return numbers


def read_survey(sites: Any, visits: Any, persistence: float | None = None) -> Survey:
    survey = Survey(whole_pair(sites, "sites", 1), whole_pair(visits, "visits", 1))
    if survey.visits.max() > VISIT_LIMIT:
        raise SizeLimitError(f"planning is limited to {VISIT_LIMIT:,} visits a site")
    if persistence is None:
        return survey
    if np.ndim(persistence) or survey.sites[0] != survey.sites[1]:
        raise ValueError("persistence is one number, and needs the same plots in both samples")
    return Revisited(survey.sites, survey.visits, probabilities(persistence, "persistence")[0])


def find_rates(
    survey: Survey,
    psi: Array,
    p: Array,
    requests: list[Request],
    how: How,
    most: int = AUTO_PAIRS,
    shares: bool = False,
) -> Rates:
    """Enumerate if there are at most `most` likely pairs of outcomes, and otherwise simulate."""
    method, n_simulations, rng, n_jobs = how
    check_option("method", method, PowerMethod)
    check_count("n_simulations", n_simulations)
    verdict: Verdict = by_chi_square
    if isinstance(survey, Revisited):
        if method == "exact":
            raise ValueError("revisited plots have too many outcomes to sum over; leave out method")
        method, verdict = "simulation", paired
    decide = judge(requests, shares, verdict)
    count = max(survey.likely_pairs(point, p) for point in psi)
    count = max(count, float(survey.sites.max() * survey.visits.max()) * 100)
    if method == "exact" and count > EXACT_PAIRS:
        raise SizeLimitError(
            f"enumeration would need about {count:.1e} pairs of outcomes, and the limit is "
            f"{EXACT_PAIRS:.0e}; use method='simulation'"
        )
    if method == "exact" or (method == "auto" and count <= most):
        return enumerated(survey, psi, p, decide, n_jobs)

    def rejections(truth: Array, n_surveys: int, generator: np.random.Generator) -> Array:
        return decide(survey.drawn(truth, p, n_surveys, generator))

    return simulated_rates(rejections, psi, n_simulations, survey.cost, rng, n_jobs)


def _table(
    psi: Array, p: Any, survey: Survey, alpha: float, how: How, side: Alternative = "two-sided"
) -> pd.DataFrame:
    requests = [replace(request, alpha=alpha, alternative=side) for request in TESTS.values()]
    found = find_rates(survey, psi, probabilities(p, "p"), requests, how, shares=True)
    table = pd.DataFrame(found.values, columns=pd.Index(COLUMNS, name=found.describe()))
    table.attrs["method"] = found.method
    table.attrs.update(omitted=found.omitted, std_error=float(found.std_error.max()))
    return table


def power(
    psi: Any,
    p: Any,
    sites: Any,
    visits: Any,
    alpha: float = 0.05,
    *,
    alternative: Alternative = "two-sided",
    persistence: float | None = None,
    method: PowerMethod = "auto",
    n_simulations: int = 50_000,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> pd.Series:
    """Give the probability that each test rejects equal occupancy.

    ``score_expected`` is the default test. For independent samples, the others take their
    chi-square or normal cut-offs, as in the paper.

    Parameters
    ----------
    psi, p, sites, visits : number or pair
        The truth and the design, for both samples or for each.
    alpha : float
        The level of the tests.
    alternative : {"two-sided", "greater", "less"}
        "greater" is a higher first psi.
    persistence : float, optional
        For the same plots in both samples: the chance that one occupied in the first is occupied
        in the second. The tests are then the paired ones, except for the modified rule.
    method : {"auto", "exact", "simulation"}
        "exact" sums over all but 1e-5 of the probability. "auto" does so up to about 1.5 million
        pairs of outcomes, and otherwise simulates. It also simulates paired tests.
    n_simulations : int
        Surveys to simulate, if any are.
    rng, n_jobs : optional
        As for `TwoSampleResults.score_test`.

    Returns
    -------
    Series
        ``wald``, ``lr``, ``score_expected``, ``score_observed`` and ``score_modified``, then the
        shares of ``negative`` observed statistics and of ``undefined`` tests, which do not
        reject. Its name says how they were obtained, and ``attrs`` has the ``method``, the
        probability ``omitted`` and the largest ``std_error``.

    See Also
    --------
    required_sites, best_design : The design for a given power, or for a budget.

    Examples
    --------
    >>> import occupancy
    >>> rates = occupancy.power(psi=0.4, p=0.3, sites=30, visits=3)
    >>> rates[["score_expected", "score_modified"]].round(3).tolist()
    [0.048, 0.185]
    """
    how = method, n_simulations, rng, n_jobs
    survey = read_survey(sites, visits, persistence)
    table = _table(probabilities(psi, "psi")[None], p, survey, alpha, how, alternative)
    result = pd.Series(table.to_numpy()[0], COLUMNS, name=table.columns.name)
    result.attrs = table.attrs
    return result


def power_curve(
    psi1: float,
    effects: Any,
    p: Any,
    sites: Any,
    visits: Any,
    alpha: float = 0.05,
    *,
    method: PowerMethod = "auto",
    n_simulations: int = 50_000,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Give `power` for each effect R, where ``psi2 = psi1 * (1 - R)``.

    Parameters
    ----------
    psi1, effects : float, list of float
        The first sample's occupancy, and the values of R.
    p, sites, visits, alpha, method, n_simulations, rng, n_jobs : any
        As for `power`.

    Returns
    -------
    DataFrame
        A row for each effect. Outcomes are decided once, so it costs little more than one row.

    Examples
    --------
    >>> import occupancy
    >>> curve = occupancy.power_curve(0.8, [0, 0.5], p=0.5, sites=15, visits=3)
    >>> curve["score_expected"].round(2).tolist()
    [0.05, 0.29]
    """
    effects = np.atleast_1d(np.asarray(effects, dtype=float))
    if effects.ndim != 1 or not len(effects) or np.ndim(psi1):
        raise ValueError("psi1 must be one number, and effects a list of at least one")
    pairs = ((psi1, psi1 * (1 - effect)) for effect in effects.tolist())
    psi = np.array([probabilities(pair, "psi1 and psi1 * (1 - R)") for pair in pairs])
    table = _table(psi, p, read_survey(sites, visits), alpha, (method, n_simulations, rng, n_jobs))
    table.index = pd.Index(effects, name="R")
    return table


def simulate_statistics(
    psi: Any,
    p: Any,
    sites: Any,
    visits: Any,
    n_simulations: int = 1000,
    *,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Simulate surveys, and give the statistics of each.

    Parameters
    ----------
    psi, p, sites, visits, n_simulations, rng, n_jobs : any
        As for `power`.

    Returns
    -------
    DataFrame
        Each sample's ``detected`` and ``detections``; ``wald``, ``lr``, ``score_expected`` and
        ``score_observed``; and ``eigenvalue1`` (the smallest) to ``eigenvalue4`` of the observed
        information at the restricted fit. Where the tests are undefined these are NaN.

    Examples
    --------
    >>> import occupancy
    >>> draws = occupancy.simulate_statistics((0.8, 0.16), 0.5, 50, 3, n_simulations=500)
    >>> bool((draws["score_observed"] < 0).mean() > 0.9)
    True
    """
    check_count("n_simulations", n_simulations)
    survey = read_survey(sites, visits)
    truth, chances = probabilities(psi, "psi"), probabilities(p, "p")
    tests = list(TESTS)[:4]

    def task(items: range, generator: np.random.Generator) -> Array:
        batch = survey.drawn(truth, chances, len(items), generator)
        values = np.full((batch.size, 8), np.nan)
        defined = np.flatnonzero(batch.identified.all(axis=0))
        if len(defined):
            comparison = compared(batch.only(defined))
            for j, name in enumerate(tests):
                statistic = comparison.statistic(TESTS[name].kind, TESTS[name].information)
                values[defined, j] = np.where(statistic.blind, np.nan, statistic.value)
            values[defined, 4:] = np.linalg.eigvalsh(-comparison.restricted.hessian)
        return np.column_stack([*batch.totals.detected, *batch.totals.detections, values])

    parts = run(task, n_simulations, survey.cost, rng, n_jobs, "Simulating")
    counts = ["detected1", "detected2", "detections1", "detections2"]
    columns = [*counts, *tests, *(f"eigenvalue{j}" for j in range(1, 5))]
    return pd.DataFrame(np.concatenate(parts), columns=columns).astype(dict.fromkeys(counts, int))
