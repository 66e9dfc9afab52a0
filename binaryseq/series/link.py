"""The link from a predictor to a response: the log-likelihood's derivatives, and its noise.

Throughout, `design` is (size, k, trials), and `eta` and `y` are (size, trials). A trial that is
not in the likelihood has y = 0 and eta = `ABSENT`, so it adds nothing to any sum.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Derivatives

type LinkName = Literal["logit", "probit", "cloglog"]

ABSENT = -700.0
# Array elements that fit in the cache.
BLOCK = 40_000


def log_product(factors: Array) -> Array:
    """Sum logarithms along the last axis, taking one for every 64 factors where that is safe."""
    with np.errstate(over="ignore"):
        products = np.multiply.reduceat(factors, np.arange(0, factors.shape[-1], 64), axis=-1)
    return np.log(products if products.max() < np.inf else factors).sum(axis=-1)


def curvature(design: Array, weights: Array) -> Array:
    """Sum the weighted outer products of the columns."""
    if design.shape[-2] > 4 or not design.size:
        return (design * weights[:, None, :]) @ design.swapaxes(-1, -2)
    # BLAS multiplies thin matrices more slowly than it takes them row by row.
    rows = [design @ (design[..., j, :] * weights)[..., None] for j in range(design.shape[-2])]
    return np.concatenate(rows, axis=-1)


def _pointwise(eta: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """Give each trial's `wrong` and `total`, residual and variance.

    Its log-likelihood is ``wrong * eta - log(total)``, in which neither term is a small
    difference of large numbers.
    """
    odds = np.copysign(eta, -1.0)
    np.exp(odds if odds.min() >= ABSENT else np.maximum(odds, ABSENT), out=odds)
    total, wrong = odds + 1.0, y - ~np.signbit(eta)
    rarer = np.divide(odds, total, out=odds)
    residual = np.copysign(rarer, eta)
    residual += wrong
    return wrong, total, residual, np.divide(rarer, total, out=rarer)


class Restated(NamedTuple):
    """Logits with their first and second derivatives in the predictor; None if they are it."""

    logit: Array
    slope: Array | None = None
    bend: Array | None = None

    def columns(self, design: Array) -> Array:
        """Give the logits' slopes in the coefficients of a design."""
        return design if self.slope is None else design * self.slope[..., None, :]

    def chain(self, residual: Array, variance: Array | float) -> tuple[Array, Any]:
        """Turn a slope in the logits, and minus a second derivative, into those in eta."""
        if self.slope is None:
            return residual, variance
        return residual * self.slope, variance * self.slope**2 - residual * self.bend


@dataclass(frozen=True)
class Logit:
    """The logistic link. A `guess` is the floor of P(1), which only a `Response` applies."""

    guess: float | None = None

    name: ClassVar[LinkName] = "logit"
    # How many times sooner than the logit it comes as near to 1.
    reach = 1.0

    @property
    def expected(self) -> Logit:
        """The same link, with the expected curvature in place of the observed."""
        return self

    def logits(self, eta: Array) -> Restated:
        """Restate the predictor as logits."""
        return Restated(eta)

    def predictor(self, logit: Array) -> Array:
        """Undo `logits`."""
        return logit

    def trials(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        """Give each trial's log-likelihood, its slope in `eta`, and minus its second derivative."""
        wrong, total, residual, variance = _pointwise(eta, y)
        wrong *= eta
        wrong -= np.log(total, out=total)
        return wrong, residual, variance

    def sums(self, design: Array, eta: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        """Give the value, score, Hessian and residuals, faster than by summing `trials`."""
        size, k, n = design.shape
        value, score, hessian = np.zeros(size), np.zeros((size, k)), np.zeros((size, k, k))
        residuals = np.empty((size, n))
        for first in range(0, n, BLOCK):
            span = slice(first, first + BLOCK)
            z = design[:, :, span]
            wrong, total, residual, variance = _pointwise(eta[:, span], y[:, span])
            value += (wrong[:, None, :] @ eta[:, span, None])[:, 0, 0] - log_product(total)
            score += (z @ residual[..., None])[..., 0]
            hessian -= curvature(z, variance)
            residuals[:, span] = residual
        return value, score, hessian, residuals

    def firth_penalty(self, design: Array, eta: Array, information: Array) -> Derivatives:
        """Give half the log-determinant of the information, with its derivatives."""
        _, _, residual, w = _pointwise(eta, np.zeros(eta.shape))
        sizes, axes = np.linalg.eigh(information)
        # A direction with no information at any parameter value adds only a constant.
        sizes = np.maximum(sizes, 1e-13)
        white = (axes / np.sqrt(sizes)[:, None, :]).transpose(0, 2, 1) @ design
        leverage = (white**2).sum(axis=1)
        first, second = w * (1 + 2 * residual), w * (1 - 6 * w)
        score = (design @ (first * leverage)[..., None])[..., 0] / 2
        across = white.transpose(0, 2, 1)
        columns = design.transpose(1, 0, 2)
        slopes = np.stack([(white * (first * z)[:, None, :]) @ across for z in columns], 1)
        slopes = slopes.reshape(*score.shape, -1)
        hessian = (design * (second * leverage)[:, None, :]) @ design.transpose(0, 2, 1)
        hessian -= slopes @ slopes.transpose(0, 2, 1)
        return np.log(sizes).sum(axis=1) / 2, score, hessian / 2

    def noise(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        """Draw what the logit must exceed for a response to be 1."""
        # Single precision is three times as fast, and resolves probabilities down to 1e-7.
        uniform = rng.random(shape, dtype=np.float32)
        noise = uniform + np.float32(2**-25)
        noise /= np.subtract(1, uniform, out=uniform)
        return np.log(noise, out=noise)


@dataclass(frozen=True)
class OtherLink(Logit):
    """A link that is worked out through its `logits`."""

    observed: bool = True
    reach = 3.0

    @property
    def expected(self) -> OtherLink:
        return replace(self, observed=False)

    def trials(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        restated = self.logits(eta)
        value, residual, variance = super().trials(restated.logit, y)
        return value, *restated.chain(residual, variance)

    def sums(self, design: Array, eta: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        value, residual, variance = self.trials(eta, y)
        score = (design @ residual[..., None])[..., 0]
        return value.sum(axis=1), score, -curvature(design, variance), residual


class Cloglog(OtherLink):
    """The complementary log-log link: P(1) = 1 - exp(-rate), and the predictor is log(rate)."""

    name = "cloglog"

    def logits(self, eta: Array) -> Restated:
        rate = np.exp(np.clip(eta, ABSENT, 15.0))
        p = -np.expm1(-rate)
        slope = rate / p
        logit = rate + np.log(p) + np.minimum(eta - ABSENT, 0.0)
        return Restated(logit, slope, slope * (1 - slope * np.exp(-rate)) * self.observed)

    def predictor(self, logit: Array) -> Array:
        return np.log(np.logaddexp(0.0, logit))


class Probit(OtherLink):
    """P(1) is the normal distribution function of the predictor."""

    name = "probit"

    def logits(self, eta: Array) -> Restated:
        eta = np.clip(eta, ABSENT, -ABSENT)
        log_tail = special.log_ndtr(-np.abs(eta))
        tail = np.exp(log_tail)
        slope = np.exp(-(eta**2) / 2 - log_tail) / (np.sqrt(2 * np.pi) * (1 - tail))
        bend = slope * (np.copysign(slope * (1 - 2 * tail), eta) - eta)
        return Restated(np.copysign(np.log1p(-tail) - log_tail, eta), slope, bend * self.observed)

    def predictor(self, logit: Array) -> Array:
        return np.copysign(special.ndtri_exp(special.log_expit(-np.abs(logit))), logit)


LOGIT = Logit()
LINKS = {"logit": LOGIT, "probit": Probit(), "cloglog": Cloglog()}
