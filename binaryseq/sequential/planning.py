"""The power of the tests of b = 0, and the number of trials that they need."""

import bisect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import special

from binaryseq.basics import (
    CHUNK,
    Alternative,
    Array,
    Kind,
    Method,
    Seed,
    SizeLimitError,
    check_count,
    check_fraction,
    check_option,
)
from binaryseq.exact import balance_statistic, prepare
from binaryseq.inference import Power, simulated_rates
from binaryseq.inference.fitting import MIN_UNITS
from binaryseq.inference.testing import (
    Fitted,
    Procedure,
    Request,
    rejects,
    resamples_for,
    t_cutoff,
)
from binaryseq.sequential.core import SequentialParts, SequentialPolicy
from binaryseq.sequential.model import SequentialLogit
from binaryseq.series import Process
from binaryseq.weights import Cumulative, LastTrial, columns_of, read_weights

type Test = Literal["score", "lr", "wald", "exact", "runs", "wilcoxon", "balance"]

EXACT_LIMIT = 16
TRIAL_LIMIT = 100_000
_LAST_TRIAL = LastTrial()
_KINDS: dict[str, Kind] = {"score": "score", "lr": "lr", "wald": "wald"}


def power(
    n: int,
    a: float,
    b: float,
    weights: Any = _LAST_TRIAL,
    test: Test = "score",
    *,
    sequences: int = 1,
    sigma: float = 0.0,
    sigma_b: float = 0.0,
    alternative: Alternative | None = None,
    method: Method = "auto",
    alpha: float = 0.05,
    n_simulations: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Power:
    """Give the probability that a test rejects b = 0.

    It is exact for one sequence of up to 16 trials, and simulated otherwise. Data that cannot be
    tested, such as a constant response, count as not rejecting.

    Parameters
    ----------
    n : int
        Trials in each sequence.
    a, b : float
        The true intercept and dependence.
    weights : WeightScheme
        The true weights, which "score", "lr", "wald" and "exact" also use. Any parameters of
        the scheme must be set, as in ``Exponential(decay=0.9)``.
    test : {"score", "lr", "wald", "exact", "runs", "wilcoxon", "balance"}
        A test of the model, or one of the paper's.
    sequences : int
        How many.
    sigma, sigma_b : float
        The standard deviations of the intercept and of b between sequences, such as subjects.
    alternative : {"two-sided", "greater", "less"}, optional
        By default the test's own: "two-sided" for the first three, "greater" for the others.
    method : {"auto", "asymptotic", "exact", "resample"}
        How the test gets its p-value.
    alpha : float
        The level of the test.
    n_simulations : int, optional
        By default 10,000 for one sequence and 1,000 for several, whose tests use at most 199
        permutations each.
    rng, n_jobs : optional
        As for `SequentialResults.score_test`.

    Returns
    -------
    Power
        A float, with ``std_error`` and ``method``.

    See Also
    --------
    required_trials : The number of trials for a given power.

    Examples
    --------
    >>> import binaryseq
    >>> round(binaryseq.power(10, 0, 2, test="runs"), 3)
    0.25
    """
    check_option("test", test, Test)
    check_count("n", n, 2)
    check_count("sequences", sequences)
    if not (np.isfinite([a, b, sigma, sigma_b]).all() and min(sigma, sigma_b) >= 0):
        raise ValueError("a, b, sigma and sigma_b must be finite, and an SD cannot be negative")
    if n * sequences > TRIAL_LIMIT:
        raise SizeLimitError(f"power is limited to {TRIAL_LIMIT:,} trials; got {n * sequences:,}")
    schemes = list(read_weights(weights).values())
    if len(schemes) > 1 or schemes[0].of is not None or columns_of(schemes[0]):
        raise ValueError(
            "power needs one scheme of the response that reads no column; for others, use a fit's "
            "power()"
        )
    if unset := schemes[0].estimated:
        example = ", ".join(f"{name}={parameter.typical:g}" for name, parameter in unset.items())
        raise ValueError(
            "power needs a scheme with all its parameters given, as in "
            f"{schemes[0]!r}.at({example})"
        )
    fitted = test in _KINDS
    if test in ("wilcoxon", "balance") and alternative not in (None, "greater"):
        raise ValueError(f"the {test} test has only the alternative b > 0, 'greater'")
    side = alternative or ("two-sided" if fitted else "greater")
    request = Request(_KINDS.get(test, "score"), side, method, alpha)
    if sequences > 1:
        request = replace(request, n_resamples=max(199, resamples_for(alpha)))
    groups = np.arange(sequences).repeat(n)
    parts = SequentialLogit(np.arange(len(groups)) % 2, None, schemes[0], groups).parts
    truth = parts.predictor

    if sequences == 1 and n <= EXACT_LIMIT and not (sigma or sigma_b) and n_simulations is None:
        x = (np.arange(2**n)[:, None] >> np.arange(n) & 1) - 0.5
        eta = np.array([a, b]) @ truth.design(x)
        chances = np.exp(special.log_expit(2 * x * eta).sum(axis=1))
        return Power(chances @ _decide(parts, x > 0, test, request))

    total = (10_000 if sequences == 1 else 1000) if n_simulations is None else n_simulations
    check_count("n_simulations", total)

    def drawn(process: Process, size: int, generator: np.random.Generator) -> Array:
        def departures(sd: float) -> Array:
            return generator.normal(0, sd, (size, sequences)).repeat(n, 1) if sd else np.zeros(1)

        shift, slopes = departures(sigma) * process.orientation, {1: departures(sigma_b)}
        process = replace(process, shift=shift, slopes=slopes)
        return process.respond(process.cuts(size, generator)) > 0

    def rejections(coefs: Array, n_studies: int, generator: np.random.Generator) -> Array:
        process, chunks = Process(truth, coefs), _runs(np.arange(n_studies), n * sequences)
        ones = np.concatenate([drawn(process, len(chunk), generator) for chunk in chunks])
        return _decide(parts, ones, test, replace(request, rng=generator))

    # Single sequences are held as bytes, many at once, so that more share a null distribution.
    cost = n // 20 + 1 if sequences == 1 else n * sequences * 50
    return simulated_rates(rejections, np.array([[a, b]]), total, cost, rng, n_jobs).powers()[0]


def _runs(rows: Array, trials: int) -> list[Array]:
    """Split data sets of so many trials into chunks."""
    return np.array_split(rows, -(-len(rows) // max(CHUNK // trials, 1)))


def _decide(design: SequentialParts, ones: Array, test: Test, request: Request) -> Array:
    """Test each row of `ones` by the public tests' own code."""
    spec, data, layout = design.spec, design.data, design.data.layout
    chunks = _runs(np.arange(len(ones)), layout.total)
    if test == "balance":
        plan = balance_statistic(data.used, layout, request)
        statistics = np.concatenate([plan.statistic(ones[rows] - 0.5) for rows in chunks])
        return rejects(plan.pvalue(statistics), request.alpha)
    scheme = {"runs": LastTrial(), "wilcoxon": Cumulative()}.get(test, *spec.schemes.values())
    term, rejected = data.history("b", scheme), np.zeros(len(ones), dtype=bool)
    # Data sets share a null distribution if they have the same numbers of ones.
    keys = np.concatenate([layout.sums(ones[rows]) for rows in chunks])
    testable = (keys % layout.lengths > 0).any(axis=1)
    if test in _KINDS and (units := design.units):
        for row in np.flatnonzero(testable):
            parts = SequentialParts(spec, replace(data, x=ones[row] - 0.5))
            procedure = Procedure(SequentialPolicy(parts), Fitted(parts, units=units))
            rejected[row] = procedure.test(parts.default_null(), request).reject
        return rejected
    if test in _KINDS:  # a fit also needs some history
        keys = np.c_[keys, np.concatenate([term.lagged(ones[r] - 0.5).any(axis=1) for r in chunks])]
    classes = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    for label in np.unique(classes[testable]):
        for rows in _runs(np.flatnonzero(classes == label), layout.total):
            x = ones[rows] - 0.5
            parts = SequentialParts(spec, replace(data, x=x[0]))
            if test in _KINDS:
                rejected[rows] = _rearranged(parts, x, request)
            else:
                plan = prepare(parts.predictor, term, request)
                rejected[rows] = rejects(plan.pvalue(plan.statistic(x)), request.alpha)
    return rejected


def _rearranged(parts: SequentialParts, x: Array, request: Request) -> Array:
    """Test rearrangements of the observed responses, which share its fit without dependence."""
    fitted, null, likelihood = Fitted(parts), parts.default_null(), parts.likelihood
    shared = None
    if not parts.scaling.collinear.any():
        shared = likelihood.null_fit(fitted.comparison(null).restricted)
    batch = likelihood.like(x, null=shared)
    return Procedure(SequentialPolicy(parts), fitted).rejects(null, request, batch)


def required_trials(
    a: float,
    b: float,
    weights: Any = _LAST_TRIAL,
    test: Test = "score",
    *,
    power: float = 0.8,
    **options: Any,
) -> int:
    """Find how many trials each sequence needs for a target power.

    Parameters
    ----------
    a, b, weights, test : any
        As for `binaryseq.power`.
    power : float
        The target.
    **options : any
        The other arguments of `binaryseq.power`, such as ``sequences`` and ``sigma_b``.

    Returns
    -------
    int
        Good to a few percent: power is simulated, and is jagged in n for a discrete test.

    Examples
    --------
    >>> import binaryseq
    >>> 20 < binaryseq.required_trials(0, 2, test="runs") < 50
    True
    """
    check_fraction("power", power)
    if b == 0:
        raise ValueError("with b = 0 the null is true, so no number of trials gives power")

    _require_subjects(b, test, power, options)

    most = min(4096, TRIAL_LIMIT // options.get("sequences", 1))
    # A short run with chi-square finds where to look, since the permutations take most of the time.
    pilot = {**options, "n_simulations": 100, "method": "asymptotic" if test in _KINDS else "auto"}
    guess, found = 4, 0.0
    while guess < most and (found := _power(guess, a, b, weights, test, **pilot)) < power - 0.1:
        guess = min(2 * guess, most)
    level = options.get("alpha", 0.05) / 2
    first = guess if guess == most else round(_scaled(guess, found, power, level))
    find = partial(_power, a=a, b=b, weights=weights, test=test, **options)
    return _search(find, power, level, min(first, most) if first > EXACT_LIMIT else 4, most)


def _scaled(n: int, found: float, target: float, level: float) -> float:
    """Give the size with the `target` power, if the test's root grew as that of n."""
    reach = special.ndtri([np.clip(found, 2 * level, 0.995), target]) - special.ndtri(level)
    return n * float(np.clip(reach[1] / reach[0], 0.5, 2)) ** 2


def _search(find: Callable[[int], float], target: float, level: float, n: int, most: int) -> int:
    """Close in on a size with enough power, that is within 1% of one without."""
    low, high, least = 1, most + 1, 1
    while high - low > max(1, high // 100) or (high > most and low < most):
        found = find(n)
        low, high = (low, n) if found >= target else (n, high)
        # Steps that keep falling short, as where the power is flat, grow until they bisect.
        step = max(1, n // 101) * max(least // 4, 1)
        guess, least = round(_scaled(n, found, target, level)), 2 * least
        n = min(guess, n - step) if n == high else min(max(guess, n + step), most)
        n = n if low < n < high else (low + high + 1) // 2
    if high > most:
        raise SizeLimitError(f"even {most:,} trials a sequence do not give a power of {target}")
    return high


def _require_subjects(b: float, test: Test, target: float, options: dict[str, Any]) -> None:
    """Refuse a target that the t test would miss if it knew each subject's own b."""
    count, sd, alpha = (
        options.get("sequences", 1),
        options.get("sigma_b", 0),
        options.get("alpha", 0.05),
    )
    if (
        not sd > 0
        or test not in _KINDS
        or count < MIN_UNITS
        or options.get("method", "auto") != "auto"
    ):
        return
    counts = range(count, TRIAL_LIMIT)
    level = alpha * (1 + (options.get("alternative") in ("greater", "less")))

    def ceiling(n: int) -> float:
        cutoff = float(t_cutoff(level, n - 1))
        return 1 - float(np.nan_to_num(special.nctdtr(n - 1, abs(b) / sd * np.sqrt(n), cutoff)))

    if (most := ceiling(count)) < target:
        needed = count + bisect.bisect_left(counts, target, key=ceiling)
        raise ValueError(
            f"with b = {b:g} and sigma_b = {sd:g}, no number of trials gives {count:,} sequences a "
            f"power above {most:.2f}; a power of {target:g} needs at least {needed:,} sequences"
        )


_power = power
