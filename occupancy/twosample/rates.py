"""How often the tests of equal occupancy reject, summed over all likely outcomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, stats

from binaryseq.basics import Alternative, Array, run
from binaryseq.inference import Rates
from binaryseq.inference.fitting import Setting
from binaryseq.inference.testing import Comparison, Decision, Request
from occupancy.twosample.pairs import EQUAL, UNRESTRICTED, Pairs, Samples
from occupancy.twosample.totals import Totals, count_probabilities

OMITTED = 1e-5


@dataclass(frozen=True, eq=False)
class Survey:
    """The sites, and visits to each, in the two samples."""

    sites: Array
    visits: Array

    @property
    def kinds(self) -> Array:
        return np.unique(self.visits)

    @property
    def table(self) -> Array:
        """The sites by sample and number of visits."""
        return self.sites[:, None] * (self.visits[:, None] == self.kinds)

    @property
    def cost(self) -> int:
        """The array elements that one simulated survey needs."""
        return 50 + int(self.visits.max())

    def drawn(self, psi: Array, p: Array, size: int, rng: np.random.Generator) -> Pairs:
        drawn = (Totals.drawn(self.table[j], psi[j], p[j], self.kinds, size, rng) for j in (0, 1))
        first, second = drawn
        return Pairs.of(first, second, self.table)

    def likely_pairs(self, psi: Array, p: Array) -> float:
        """Estimate how many pairs of outcomes hold all but `OMITTED` of the probability."""
        count = 1.0
        for n, k, occupancy, chance in zip(self.sites, self.visits, psi, p, strict=True):
            theta = max(1 - (1 - chance) ** k, 1e-12)
            seen, mean = occupancy * theta, k * chance / theta
            within = mean * (1 - chance + k * chance) - mean**2
            # The area of a normal ellipse, with room for the discreteness of small counts.
            count *= 64 * np.sqrt((n * seen * (1 - seen) + 0.5) * (n * seen * within + 0.5))
        return float(count)


def _distribution(n: int, k: int, psi: float, p: float) -> tuple[Array, Array]:
    """Give the probable outcomes of one sample, coded as s * (n k + 1) + d, with probabilities."""
    site = count_probabilities(psi, p, k)
    by_sites = stats.binom.pmf(np.arange(n + 1), n, min(site[1:].sum(), 1.0))
    extra = site[1:] / max(site[1:].sum(), 1e-300)
    codes, chances, given, least = [], [], np.ones(1), 0
    for s in range(np.flatnonzero(by_sites > 1e-13)[-1] + 1):
        if s:
            given = np.convolve(given, extra)
            kept = np.flatnonzero(given > 1e-18)
            given, least = given[kept[0] : kept[-1] + 1], least + 1 + int(kept[0])
        kept = np.flatnonzero(by_sites[s] * given > 1e-13)
        codes.append(s * (n * k + 1) + least + kept)
        chances.append(by_sites[s] * given[kept])
    return np.concatenate(codes), np.concatenate(chances)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The pairs of outcomes that matter under any of several (points, 2) values of psi."""

    survey: Survey
    samples: Samples
    pairs: Array  # (2, count) rows of `samples`
    chances: Array  # (points, rows): the probability of each row, within its own sample

    @classmethod
    def of(cls, survey: Survey, psi: Array, p: Array) -> Outcomes:
        parts, tables = [], []
        for j, (n, k) in enumerate(zip(survey.sites.tolist(), survey.visits.tolist(), strict=True)):
            found = {value: _distribution(n, k, value, p[j]) for value in set(psi[:, j].tolist())}
            codes = np.unique(np.concatenate([code for code, _ in found.values()]))
            table = np.zeros((len(psi), len(codes)))
            for row, value in zip(table, psi[:, j].tolist(), strict=True):
                row[np.searchsorted(codes, found[value][0])] = found[value][1]
            s, d = np.divmod(codes, n * k + 1)
            detected = s[:, None] * (survey.kinds == k)
            parts.append(Totals.of(survey.table[j], detected, d, survey.kinds))
            tables.append(table)

        wanted = np.zeros((len(parts[0]), len(parts[1])), dtype=bool)
        for first, second in zip(*tables, strict=True):
            wanted |= second >= _threshold(first, second) / np.maximum(first, 1e-300)[:, None]
        one, two = np.nonzero(wanted)
        rows, pairs = np.unique(np.r_[one, two + len(parts[0])], return_inverse=True)
        samples = Samples(Totals.stacked(parts)[rows])
        return cls(survey, samples, pairs.reshape(2, -1), np.hstack(tables)[:, rows])

    def batch(self, items: range) -> Pairs:
        return Pairs(self.samples, self.pairs[:, items.start : items.stop], self.survey.table)

    def probability(self, flags: Array) -> Array:
        """Sum the probability of the flagged pairs, (points, flags), for (count, flags) flags."""
        size = self.chances.shape[1]
        tables = (sparse.csr_array((f, tuple(self.pairs)), (size, size), float) for f in flags.T)
        sums = [((table @ self.chances.T).T * self.chances).sum(axis=1) for table in tables]
        return np.column_stack(sums)


def _threshold(first: Array, second: Array) -> float:
    """Find the joint probability below which all pairs together stay under `OMITTED`."""
    ranked = np.sort(second)
    below, low, high = np.r_[0.0, np.cumsum(ranked)], -40.0, 0.0
    for _ in range(14):
        middle = (low + high) / 2
        omitted = first @ below[np.searchsorted(ranked, np.exp(middle) / np.maximum(first, 1e-300))]
        low, high = (middle, high) if omitted < 0.98 * OMITTED else (low, middle)
    return float(np.exp(low))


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
# From a batch, and the comparison of those of its rows whose tests are defined, to their verdicts.
Verdict = Callable[[Pairs, Array, Comparison, Request], Array]


def compared(batch: Pairs) -> Comparison:
    return Comparison(batch, EQUAL.normalized, Setting(UNRESTRICTED))


def by_chi_square(batch: Pairs, rows: Array, comparison: Comparison, request: Request) -> Array:
    return Decision(comparison, request).reject


def judge(
    requests: Sequence[Request], shares: bool = False, verdict: Verdict = by_chi_square
) -> Judge:
    """Make a function that decides a batch as `fit()` and its tests do.

    With `shares`, two more columns flag a negative observed statistic and undefined tests.
    """

    def decide(batch: Pairs) -> Array:
        defined = np.asarray(batch.identified.all(axis=0))
        flags = np.zeros((batch.size, len(requests) + 2 * shares), dtype=bool)
        if defined.any():
            comparison = compared(batch if defined.all() else batch.only(np.flatnonzero(defined)))
            for j, request in enumerate(requests):
                flags[defined, j] = verdict(batch, defined, comparison, request)
            if shares:
                flags[defined, -2] = comparison.statistic("score", "observed").value < 0
        if shares:
            flags[:, -1] = ~defined
        return flags

    return decide


def enumerated(survey: Survey, psi: Array, p: Array, decide: Judge, n_jobs: int | None) -> Rates:
    outcomes = Outcomes.of(survey, psi, p)
    outcomes.samples.estimates  # noqa: B018 - worked out here once, not in each worker
    how = outcomes.pairs.shape[1], 100, None, n_jobs, "Enumerating"
    flags = np.concatenate(run(lambda items, _: decide(outcomes.batch(items)), *how))
    values = outcomes.probability(np.column_stack([flags, np.ones(len(flags), dtype=bool)]))
    return Rates(values[:, :-1], omitted=max(float(1 - values[:, -1].min()), 0.0))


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
