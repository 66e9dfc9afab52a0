"""Null distributions, and the p-values read from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from binaryseq.basics import Alternative, Array, Seed, run
from binaryseq.inference.fitting import Likelihood
from binaryseq.inference.testing.statistics import Comparison

# Statistics this close, relative to their size, are ties. Fits are good to about 1e-7.
TIE = 1e-6
# Degrees of freedom with which t is the normal distribution.
NORMAL_DF = 1e9

type Measure = Callable[[Comparison], Array]


@dataclass(frozen=True)
class Reference:
    """A way to make data sets under the null: all of them, or a random sample."""

    method: Literal["exact", "resample"]
    noun: str
    total: int
    draw: Callable[[range, np.random.Generator], Likelihood]

    def describe(self, count: int) -> str:
        return f"{'all ' if self.method == 'exact' else ''}{count:,} {self.noun}"


def bootstrap(likelihood: Likelihood, params: Array, total: int) -> Reference:
    """Simulate from the model at `params`."""

    def draw(items: range, rng: np.random.Generator) -> Likelihood:
        return likelihood.resample(params, len(items), rng)

    return Reference("resample", "simulations from the restricted fit", total, draw)


def replicate(
    observed: Comparison, reference: Reference, measure: Measure, rng: Seed, n_jobs: int | None
) -> Array:
    """Apply `measure` to every data set of the reference."""
    start = (observed.restricted.params[0]).copy()
    # The reference's data sets come from the model, and so are not overdispersed.
    setting = replace(observed.setting, scale=1.0)
    given = observed.hypothesis, setting, start, None, observed.shared_information()

    def task(items: range, generator: np.random.Generator) -> Array | None:
        batch = reference.draw(items, generator)
        return measure(Comparison(batch, *given)) if batch.size else None

    cost = observed.likelihood.cost
    parts = run(task, reference.total, cost, rng, n_jobs, "Resampling")
    kept = [part for part in parts if part is not None]
    return np.concatenate(kept) if kept else measure(observed)[:0]


def at_least(replicates: Array, observed: Array) -> Array:
    """Count, for each observed value, the replicates that reach it. Ties count."""
    with np.errstate(invalid="ignore"):
        margin = TIE * np.maximum(np.abs(observed), 1.0)
        cut = np.where(np.isfinite(observed), observed - margin, observed)
    return len(replicates) - np.searchsorted(np.sort(replicates), cut)


def tails(observed: Array, replicates: Array, complete: bool) -> tuple[Array, Array]:
    """Give the lower and upper tail probabilities.

    Both arrays have a first column for the lower tail and a last one for the upper. The observed
    data join a random sample, and are already part of a `complete` enumeration.
    """
    extra = 0 if complete else 1
    lower = at_least(-replicates[:, 0], -observed[:, 0])
    upper = at_least(replicates[:, -1], observed[:, -1])
    total = len(replicates) + extra
    return (lower + extra) / total, (upper + extra) / total


def first_among(values: Array) -> float:
    """Give the upper tail probability of the first value, of which the others are resamples."""
    return float(tails(values[:1, None], values[1:, None], False)[1][0])


def from_tails(lower: Array | float, upper: Array | float, alternative: Alternative) -> Array:
    """Pick a tail. Null distributions are off-centre, so two sides are twice the smaller tail."""
    if alternative == "two-sided":
        return np.minimum(2 * np.minimum(lower, upper), 1.0)
    return np.minimum(upper if alternative == "greater" else lower, 1.0)


def chi_square_pvalue(root: Array, df: int, alternative: Alternative) -> Array:
    """Refer signed roots to the chi-square distribution, or for one side to the normal."""
    if alternative == "two-sided":
        return special.chdtrc(df, root**2)
    return special.ndtr(-root if alternative == "greater" else root)


def t_tail(value: Array | float, df: float) -> Array:
    """Give the chance that Student's t exceeds `value`."""
    return special.ndtr(-value) if df >= NORMAL_DF else special.stdtr(df, -value)


def turning_angle(scores: Array) -> float:
    """Give the angle through which the (terms, tests) scores of a row of tests turn."""
    path = scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-300)
    return float(np.arccos(np.clip((path[:, 1:] * path[:, :-1]).sum(axis=0), -1, 1)).sum())


def expected_upcrossings(
    root: Array | float, df: float, angle: float, alternative: Alternative
) -> Array:
    """Give what Davies's bound adds to the p-value of the best of those tests.

    It is the number of times that a t process is expected to cross the level (Worsley 1994).
    """
    df = min(df, NORMAL_DF)
    rate = np.exp(-(df - 1) / 2 * np.log1p(np.square(root) / df)) / (2 * np.pi)
    return np.asarray((1 + (alternative == "two-sided")) * angle * (rate + 1e-300))


def t_cutoff(alpha: float, df: Array | float) -> Array:
    """Give Student's two-sided cut-off, which is the normal one where `df` is infinite."""
    # Rounded down to four digits, a million rows have few values to invert.
    rounded = np.exp(np.floor(np.log(df) * 1e4) / 1e4) if np.size(df) > 1000 else df
    distinct, place = np.unique(rounded, return_inverse=True)
    student = special.stdtrit(np.minimum(distinct, NORMAL_DF), 1 - alpha / 2)
    cutoffs = np.where(distinct < NORMAL_DF, student, special.ndtri(1 - alpha / 2))
    return cutoffs[place].reshape(np.shape(df))


def rejects(pvalue: Array | float, alpha: float) -> Array:
    """Decide a test. A p-value that equals alpha up to rounding rejects; NaN does not."""
    return np.asarray(pvalue) <= alpha * (1 + 1e-10)
