"""How many sites a survey needs, and how to split a budget between sites and visits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import (
    Alternative,
    Array,
    Seed,
    SizeLimitError,
    check_count,
    check_fraction,
    check_option,
)
from binaryseq.inference import Rates
from binaryseq.inference.testing import Request
from occupancy.planning.power import PowerMethod, find_rates, probabilities, read_survey
from occupancy.twosample import AUTO_PAIRS, TESTS

type Test = Literal["wald", "lr", "score_expected", "score_observed", "score_modified"]

SITE_LIMIT = 100_000


@dataclass(frozen=True, eq=False)
class _Question:
    """One test against one alternative, for any design."""

    psi: Array
    p: Array
    request: Request
    persistence: float | None
    how: tuple[int, Seed, int | None]

    @classmethod
    def of(
        cls,
        psi: Any,
        p: Any,
        test: tuple[Test, float, Alternative],
        persistence: float | None,
        how: tuple[int, Seed, int | None],
    ) -> _Question:
        name, alpha, side = test
        check_option("test", name, Test)
        truth, request = (
            probabilities(psi, "psi"),
            replace(TESTS[name], alpha=alpha, alternative=side),
        )
        if truth[0] == truth[1]:
            raise ValueError("psi must be a pair of different values: the difference to detect")
        if side == ("less" if truth[0] > truth[1] else "greater"):
            raise ValueError(
                f"alternative={side!r} is about the first psi against the second, so it cannot "
                f"detect psi={psi!r}"
            )
        return cls(truth, probabilities(p, "p"), request, persistence, how)

    def rate(self, psi: Array, sites: int, visits: Any, method: PowerMethod, most: int) -> Rates:
        persistence = self.persistence
        if persistence is not None and psi[0] == psi[1]:  # enough plots must be free to colonise
            persistence = max(persistence, 2 - 1 / psi[0])
        survey = read_survey(sites, visits, persistence)
        return find_rates(survey, psi[None], self.p, [self.request], (method, *self.how), most)

    def row(
        self, found: Rates, sites: int, visits: Any, method: PowerMethod, most: int
    ) -> dict[str, Any]:
        """Put the test's size, where both samples have the mean psi, beside its power."""
        size = self.rate(np.full(2, self.psi.mean()), sites, visits, method, most)
        error = max(found.std_error.max(), size.std_error.max())
        rates = {"power": found.values[0, 0], "size": size.values[0, 0], "std_error": error}
        return {"sites": sites, "visits": visits, **rates}


def required_sites(
    psi: Any,
    p: Any,
    visits: Any,
    power: float = 0.8,
    alpha: float = 0.05,
    *,
    alternative: Alternative = "two-sided",
    persistence: float | None = None,
    test: Test = "score_expected",
    method: PowerMethod = "auto",
    n_simulations: int = 50_000,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> pd.Series:
    """Find the number of sites in each sample at which a test reaches a target power.

    Parameters
    ----------
    psi, p, visits : number or pair
        As for `occupancy.power`.
    power, alpha : float
        The target, and the level of the test.
    alternative, persistence, test, method, n_simulations, rng, n_jobs : optional
        `test` is an entry of `occupancy.power`, and the others are its options.

    Returns
    -------
    Series
        ``sites``, ``visits``, the ``power`` reached, the test's true ``size`` when both samples
        have the mean of the two psi, and their ``std_error``, which is 0 if they are exact.

    Examples
    --------
    >>> import occupancy
    >>> occupancy.required_sites(psi=(0.9, 0.3), p=0.7, visits=3)["sites"]
    14
    """
    check_fraction("power", power)
    question = _Question.of(
        psi, p, (test, alpha, alternative), persistence, (n_simulations, rng, n_jobs)
    )
    if read_survey(1, visits).visits.min() < 2 or not (question.psi * question.p).all():
        raise ValueError("the tests need two or more visits, and psi and p above 0")

    @cache
    def at(sites: int, how: PowerMethod) -> Rates:
        return question.rate(question.psi, sites, visits, how, AUTO_PAIRS)

    # Simulation is quick, and comes within a site or two of the exact answer.
    low, high = 1, 8
    while at(high, "simulation").values[0, 0] < power:
        if high >= SITE_LIMIT:
            raise SizeLimitError(
                f"even {SITE_LIMIT:,} sites a sample do not give {test} a power of {power}"
            )
        low, high = high, min(2 * high, SITE_LIMIT)
    while high - low > 1:
        middle = (low + high) // 2
        short = at(middle, "simulation").values[0, 0] < power
        low, high = (middle, high) if short else (low, middle)
    while at(high, method).values[0, 0] < power:
        high += 1
    while high > 1 and at(high - 1, method).values[0, 0] >= power:
        high -= 1
    row = question.row(at(high, method), high, visits, method, AUTO_PAIRS)
    return pd.Series(row, name=test, dtype=object)


def best_design(
    psi: Any,
    p: Any,
    budget: float,
    site_cost: float,
    visit_cost: float,
    alpha: float = 0.05,
    *,
    visits: Iterable[int] = range(2, 11),
    alternative: Alternative = "two-sided",
    persistence: float | None = None,
    test: Test = "score_expected",
    method: PowerMethod = "auto",
    n_simulations: int = 50_000,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Rank the ways to spend a budget, which covers both samples.

    Parameters
    ----------
    psi, p : number or pair
        As for `occupancy.power`.
    budget, site_cost, visit_cost : float
        In each sample, a site with K visits costs ``site_cost + K * visit_cost``.
    alpha, visits, alternative, persistence, test, method, n_simulations, rng, n_jobs : optional
        As for `required_sites`, but `visits` lists the values of K to try. For each, the two
        samples get as many sites each as the budget allows.

    Returns
    -------
    DataFrame
        The entries of `required_sites` and the ``cost``, with the most powerful design first.

    Examples
    --------
    >>> import occupancy
    >>> table = occupancy.best_design(
    ...     psi=(0.8, 0.3), p=0.5, budget=200, site_cost=3, visit_cost=1, visits=[2, 4]
    ... )
    >>> table[["sites", "visits"]].iloc[0].tolist()
    [14, 4]
    """
    question = _Question.of(
        psi, p, (test, alpha, alternative), persistence, (n_simulations, rng, n_jobs)
    )
    costs = np.array([budget, site_cost, visit_cost], dtype=float)
    if not (np.isfinite(costs).all() and costs.min() >= 0 and site_cost + visit_cost > 0):
        raise ValueError(
            "the budget and costs must be finite and not negative, and a site cannot be free"
        )
    rows, most = [], AUTO_PAIRS // 10
    for count in visits:
        check_count("each of visits", count, 2)
        price = 2 * (site_cost + count * visit_cost)
        if sites := int(budget / price + 1e-9):
            found = question.rate(question.psi, sites, count, method, most)
            rows.append(question.row(found, sites, count, method, most) | {"cost": sites * price})
    if not rows:
        raise ValueError(f"a budget of {budget:g} does not pay for one site in each sample")
    table = pd.DataFrame(rows)
    return table.sort_values("power", ascending=False, kind="stable", ignore_index=True)
