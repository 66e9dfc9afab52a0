"""The statistics of the exact tests, with their distributions given the number of ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import special, stats

from binaryseq.basics import Array, SizeLimitError, run
from binaryseq.exact import distributions
from binaryseq.exact.arrangements import Arrangements
from binaryseq.inference.testing import HypothesisTest, NullDistribution, Request, from_tails, tails
from binaryseq.series import History, Layout

RUNS_LIMIT = 2_000_000
RANK_SUM_LIMIT = 10_000
BALANCE_LIMIT = 1e10  # trials times the sum of the squared lengths

DRIFT = (
    "This test detects a drift in the rate, in either direction, and not the sign of b, so it "
    "can disagree with score_test."
)
_NORMAL = "asymptotic", "normal"
# A test's name, what its statistic is, and the function that gives it.
type About = tuple[str, str, Callable[[Array], Array]]


@dataclass(frozen=True)
class Conditional:
    """A test that is ready for any responses with the same numbers of ones."""

    name: str
    label: str
    statistic: Callable[[Array], Array]  # from (size, trials) centred responses to values
    pvalue: Callable[[Array], Array]  # from those values to p-values
    # The values under the null and their probabilities, or None if they are equally likely.
    distribution: Callable[[], tuple[Array, Array | None]]
    method: str = "exact"
    source: str = "exact distribution"
    notes: tuple[str, ...] = ()

    def outcome(self, x: Array, request: Request, null: str = "b = 0") -> HypothesisTest:
        (value,) = values = self.statistic(x[None])
        return HypothesisTest(
            **request.heading(null, name=self.name),
            statistic=float(value),
            pvalue=float(self.pvalue(values)[0]),
            method=self.method,
            source=self.source,
            notes=(f"The statistic is the {self.label}.", *self.notes),
            _distribution=lambda: NullDistribution(self.label, float(value), *self.distribution()),
        )


def _normal(mean: float, variance: float) -> tuple[Array, Array]:
    grid = np.linspace(-4.5, 4.5, 181)
    return mean + np.sqrt(variance) * grid, special.softmax(-(grid**2) / 2)


def _approximate(request: Request, n: int, limit: int, name: str) -> tuple[str, ...] | None:
    """Decide whether to use the normal approximation; if so, give the notes that say why."""
    if request.method == "asymptotic":
        return ()
    if n <= limit:
        return None
    if request.method == "exact":
        raise SizeLimitError(
            f"the exact {name} distribution is limited to {limit:,} trials, and there are {n:,}; "
            "method='auto' switches to the normal approximation"
        )
    return (f"Past {limit:,} trials the normal approximation replaces the exact distribution.",)


def _normal_tails(values: Array, mean: float, variance: float) -> tuple[Array, Array]:
    spread = max(np.sqrt(variance), 1e-9)
    lower, upper = (values + 0.5 - mean) / spread, (mean - values + 0.5) / spread
    return special.ndtr(lower), special.ndtr(upper)


def runs_statistic(options: Arrangements, request: Request) -> Conditional:
    """Count runs in unbroken sequences, which are the strata."""
    used = options.strata >= 0
    inside = np.diff(options.strata[used]) == 0

    def statistic(x: Array) -> Array:
        return len(options.sizes) + ((np.diff(x[:, used]) != 0) & inside).sum(axis=1)

    about = "Runs test", "number of runs", statistic
    if request.method == "resample":
        return _permuted(about, options, request, sign=-1)
    n, ones = options.sizes.astype(float), options.ones
    if (notes := _approximate(request, int(n.sum()), RUNS_LIMIT, "runs")) is not None:
        pairs = 2 * ones * (n - ones) / n
        moments = (1 + pairs).sum(), (pairs * (pairs - 1) / np.maximum(n - 1, 1)).sum()

        def approximate(values: Array) -> Array:
            return from_tails(*_normal_tails(values, *moments)[::-1], request.alternative)

        return Conditional(*about, approximate, partial(_normal, *moments), *_NORMAL, notes)

    one = cache(distributions.runs)
    lowest, pmf = distributions.total(
        list(map(one, options.sizes.tolist(), ones.tolist(), strict=True))
    )
    few, many = np.r_[0.0, np.cumsum(pmf)], np.r_[np.cumsum(pmf[::-1])[::-1], 0.0]

    def pvalue(values: Array) -> Array:
        place = values - lowest
        above = many[np.clip(place, 0, len(pmf))] / many[0]
        sides = above, few[np.clip(place + 1, 0, len(pmf))] / few[-1]
        return from_tails(*sides, request.alternative)

    return Conditional(*about, pvalue, lambda: (lowest + np.arange(len(pmf)), pmf))


def rank_sum_statistic(options: Arrangements, request: Request) -> Conditional:
    """Sum the trial numbers of the ones in a single unbroken sequence. Both tails reject."""
    used, n, ones = options.strata >= 0, int(options.sizes[0]), int(options.ones[0])
    moments = ones * (n + 1) / 2, ones * (n - ones) * (n + 1) / 12

    def statistic(x: Array) -> Array:
        return (x[:, used] > 0) @ np.arange(1, n + 1)

    about = "Wilcoxon test", "sum of the trial numbers of the ones", statistic
    if request.method == "resample":
        return _permuted(about, options, request, sign=0, notes=(DRIFT,))
    if (notes := _approximate(request, n, RANK_SUM_LIMIT, "Wilcoxon")) is not None:

        def approximate(values: Array) -> Array:
            return from_tails(*_normal_tails(values, *moments), "two-sided")

        notes = DRIFT, *notes
        return Conditional(*about, approximate, partial(_normal, *moments), *_NORMAL, notes)

    def pvalue(values: Array) -> Array:
        nearer = np.rint(ones * (n - ones) / 2 - np.abs(values - moments[0])).astype(int)
        found, inverse = np.unique(nearer, return_inverse=True)
        tail = [distributions.rank_sum_tail(u, ones, n - ones) for u in found.tolist()]
        return np.minimum(2 * np.array(tail), 1.0)[inverse]

    def distribution() -> tuple[Array, Array | None]:
        if n > 60:  # the two look the same
            return _normal(*moments)
        pmf = distributions.rank_sums(ones, n - ones)
        return ones * (ones + 1) // 2 + np.arange(len(pmf)), pmf

    return Conditional(*about, pvalue, distribution, notes=(DRIFT,))


def score_statistic(options: Arrangements, term: History, request: Request) -> Conditional:
    """Permute U, the sum over trials of the residual times the history."""
    used = options.strata >= 0
    expected = np.where(used, (options.ones / options.sizes - 0.5)[options.strata], options.x)

    def statistic(x: Array) -> Array:
        return np.einsum("...i,...i->...", x - expected, term.lagged(x))

    if request.method == "asymptotic":
        raise ValueError("the permutation test of U has no asymptotic form; use score_test")
    return _permuted(("Permutation test of U", "score U", statistic), options, request, sign=1)


def _permuted(
    about: About, options: Arrangements, request: Request, sign: int, notes: tuple[str, ...] = ()
) -> Conditional:
    """Refer a statistic to the arrangements. `sign` is its direction under b > 0; 0 is both."""
    listed = options.enumerable(request.method, request.n_resamples)
    total = int(options.count) if listed else request.n_resamples
    draw = options.listed if listed else options.sampled
    how = len(options.x), request.rng, request.n_jobs, "Permuting"
    null = np.concatenate(run(lambda items, rng: about[2](draw(items, rng)), total, *how))
    # Ties are judged on the scale of the null distribution, whatever the units of the weights.
    centre, unit = null.mean(), (sign or 1) * max(null.std(), 1e-9 * np.abs(null).max(), 1e-300)

    def pvalue(values: Array) -> Array:
        sides = tails((values[:, None] - centre) / unit, (null[:, None] - centre) / unit, listed)
        return from_tails(*sides, request.alternative if sign else "two-sided")

    source = f"all {total:,} arrangements" if listed else f"{total:,} permutations"
    method = "exact" if listed else "resample"
    return Conditional(*about, pvalue, lambda: (null, None), method, source, notes)


def balance_statistic(used: Array, layout: Layout, request: Request) -> Conditional:
    """Compare the number of ones with a fair coin's; for many sequences, sum the squares."""
    lengths = layout.sums(used).astype(int)
    if len(lengths) == 1:
        n = int(lengths[0])
        return Conditional(
            "Balance test",
            "number of ones",
            lambda x: (x > 0).sum(axis=1),
            lambda ones: np.minimum(2 * stats.binom.cdf(np.minimum(ones, n - ones), n, 0.5), 1.0),
            lambda: (np.arange(n + 1), stats.binom.pmf(np.arange(n + 1), n, 0.5)),
        )

    def statistic(x: Array) -> Array:
        return np.rint((2 * layout.sums(x)) ** 2).sum(axis=1).astype(int)

    @cache
    def simulated() -> Array:
        def task(items: range, rng: np.random.Generator) -> Array:
            ones = rng.binomial(lengths, 0.5, (len(items), len(lengths)))
            return ((2 * ones - lengths) ** 2).sum(axis=1)

        return np.concatenate(request.run(task, len(lengths), "Simulating"))

    about = "Balance test", "sum of (ones - zeros) squared", statistic
    null = lambda: (simulated(), None)  # noqa: E731
    work = float((lengths.astype(float) ** 2).sum() * lengths.sum())
    if work <= BALANCE_LIMIT and request.method != "resample":
        tail = np.vectorize(cache(lambda value: distributions.balance_tail(lengths, int(value))))
        return Conditional(*about, tail, null)
    if request.method == "exact":
        raise SizeLimitError(
            "these sequences are too many or too long for the exact balance test; "
            "method='auto' simulates it"
        )
    source = f"{request.n_resamples:,} simulations"
    ranked = lambda values: tails(values[:, None], simulated()[:, None], False)[1]  # noqa: E731
    return Conditional(*about, ranked, null, "resample", source)
