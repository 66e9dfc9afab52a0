"""How often the chi-square tests of equal occupancy reject, by enumeration or simulation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from binaryseq.basics import Alternative, Array, Seed, run
from binaryseq.inference.fitting import Setting
from binaryseq.inference.testing import Comparison, Decision, Request
from occupancy.twosample.outcomes import Outcomes, Survey
from occupancy.twosample.pairs import EQUAL, UNRESTRICTED, Pairs

TESTS = {
    "wald": Request("wald"),
    "lr": Request("lr"),
    "score_expected": Request("score"),
    "score_observed": Request(information="observed"),
    "score_modified": Request(information="observed", rule="modified"),
}
# Pairs of outcomes at one point, past which "auto" simulates and "exact" refuses.
AUTO_PAIRS = 1_500_000
EXACT_PAIRS = 20_000_000

Judge = Callable[[Pairs], Array]


def compared(batch: Pairs) -> Comparison:
    return Comparison(batch, EQUAL.normalized, Setting(UNRESTRICTED))


def judge(requests: Sequence[Request], shares: bool = False) -> Judge:
    """Make a function that decides a batch as `fit()` and its chi-square tests do.

    With `shares`, two more columns flag a negative observed statistic and undefined tests.
    """

    def decide(batch: Pairs) -> Array:
        defined = batch.identified.all(axis=0)
        flags = np.zeros((batch.size, len(requests) + 2 * shares), dtype=bool)
        if defined.any():
            comparison = compared(batch if defined.all() else batch.only(np.flatnonzero(defined)))
            for j, request in enumerate(requests):
                flags[defined, j] = Decision(comparison, request).reject
            if shares:
                flags[defined, -2] = comparison.statistic("score", "observed").value < 0
        if shares:
            flags[:, -1] = ~defined
        return flags

    return decide


@dataclass(frozen=True, eq=False)
class Rates:
    """(points, flags) probabilities, with the most probability left out or the simulations made."""

    values: Array
    omitted: float = 0.0
    simulations: int = 0

    @property
    def std_error(self) -> Array:
        variance = np.maximum(self.values * (1 - self.values), 0)
        return np.sqrt(variance / (self.simulations or np.inf))

    def describe(self) -> str:
        if self.simulations:
            return (
                f"{self.simulations:,} simulations, standard error up to {self.std_error.max():.4f}"
            )
        return f"exact, {self.omitted:.1e} of the probability left out"


def enumerated(survey: Survey, psi: Array, p: Array, decide: Judge, n_jobs: int | None) -> Rates:
    outcomes = Outcomes.of(survey, psi, p)
    outcomes.samples.estimates  # noqa: B018 - worked out here once, not in each worker
    how = outcomes.pairs.shape[1], 100, None, n_jobs, "Enumerating"
    flags = np.concatenate(run(lambda items, _: decide(outcomes.batch(items)), *how))
    values = outcomes.probability(np.column_stack([flags, np.ones(len(flags), dtype=bool)]))
    return Rates(values[:, :-1], omitted=max(float(1 - values[:, -1].min()), 0.0))


def simulated(
    survey: Survey, psi: Array, p: Array, decide: Judge, total: int, rng: Seed, n_jobs: int | None
) -> Rates:
    def task(items: range, generator: np.random.Generator) -> Array:
        batches = (survey.drawn(point, p, len(items), generator) for point in psi)
        return np.array([decide(batch).sum(axis=0) for batch in batches])

    cost = 50 + int(survey.visits.max())
    parts = run(task, total, cost, rng, n_jobs, "Simulating")
    return Rates(np.sum(parts, axis=0) / total, simulations=total)


def enumerated_size(likelihood: Pairs, observed: Comparison, request: Request) -> float | None:
    """Enumerate a rule's rejection rate at the fitted null; None where that would be slow."""
    if (np.count_nonzero(likelihood.sites, axis=1) > 1).any():
        return None
    visits = likelihood.totals.visits[likelihood.sites.argmax(axis=1)]
    survey, params = Survey(likelihood.sites.sum(axis=1), visits), observed.restricted.params
    if survey.likely_pairs(params[0, ::2], params[0, 1::2]) > AUTO_PAIRS / 2:
        return None
    # "greater" is about the hypothesis as written, which may name the second sample first.
    if observed.hypothesis.matrix[0, 0] < 0 and request.alternative != "two-sided":
        other: Alternative = "less" if request.alternative == "greater" else "greater"
        request = replace(request, alternative=other)
    found = enumerated(survey, params[:, ::2], params[0, 1::2], judge([request]), request.n_jobs)
    return float(found.values[0, 0])
