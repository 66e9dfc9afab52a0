"""A trial's log-likelihood, with lapses: ``P(1) = low + (1 - low - high) F(eta)``.

`rates` are none, one that holds on both sides, or low and high. Each broadcasts with `eta`. If the
link has a guess, that is low, and any rate is high.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.series import LOGIT, Logit, log_product

# A logit beyond this is certain, and its odds can still be multiplied.
CERTAIN = 250.0

type Rates = Sequence[Array] | Array


def asymptotes(link: Logit, rates: Rates) -> tuple[Any, Any]:
    """Give low and high: how far P(1) stays from 0, and from 1."""
    high = rates[-1] if len(rates) else 0.0
    if link.guess is not None:
        return link.guess, high
    return rates[0] if len(rates) else 0.0, high


def response_at(link: Logit, eta: Array, y: Array, used: Array, rates: Rates = ()) -> Response:
    """Give the `Response` of trials. Those that are not `used` have y = 0 and an absent eta."""
    if len(rates) or link.guess is not None:
        return Lapsed(link, eta, y, used, rates)
    return Response(eta, y) if link.name == "logit" else Linked(link, eta, y)


class Response:
    """Each trial's log-likelihood `value` under the plain logit, and its derivatives in eta.

    `residual` is the first, `curvature` is minus the second, and `weight` is its expectation.
    """

    def __init__(self, eta: Array, y: Array) -> None:
        self.eta, self.y = eta, y

    @cached_property
    def _odds_and_one(self) -> Array:
        odds = np.exp(self.eta if self.eta.max() < CERTAIN else np.minimum(self.eta, CERTAIN))
        odds += 1.0
        return odds

    @cached_property
    def q(self) -> Array:
        """One less F(eta)."""
        return np.reciprocal(self._odds_and_one)

    @cached_property
    def value(self) -> Array:
        return self.y * self.eta - np.log(self._odds_and_one) - np.maximum(self.eta - CERTAIN, 0.0)

    @property
    def total(self) -> Array:
        """The sum of `value` along the last axis."""
        logs = log_product(self._odds_and_one)
        if logs.max() >= CERTAIN and self.eta.max() > CERTAIN:
            logs = logs + np.maximum(self.eta - CERTAIN, 0.0).sum(axis=-1)
        return np.vecdot(self.eta, self.y) - logs

    @cached_property
    def residual(self) -> Array:
        return self.q + (self.y - 1)

    def projected(self, columns: Array) -> Array:
        """Give ``residual @ columns``."""
        return self.q @ columns + (self.y - 1) @ columns

    def averaged(self, weights: Array) -> Array:
        """Give ``weights @ residual``, for responses that are the same in every row of that."""
        return weights @ self.q + weights.sum(axis=-1, keepdims=True) * (self.y - 1)

    @cached_property
    def weight(self) -> Array:
        weight = 1 - self.q
        return np.multiply(weight, self.q, out=weight)

    @property
    def curvature(self) -> Array:
        return self.weight

    @property
    def weight_slope(self) -> Array:
        return self.weight * (2 * self.q - 1)

    @property
    def rate_scores(self) -> list[Array]:
        """The slopes of `value` in the rates."""
        return []

    @property
    def rate_curvatures(self) -> list[Array]:
        """Minus those of `residual`."""
        return []

    @property
    def rate_weights(self) -> list[Array]:
        """Those of `weight`."""
        return []


class SharedShift(Response):
    """The plain logit at `eta` plus shifts that are the same along its last axis.

    The odds are then a product, which saves an exponential for each.
    """

    def __init__(self, eta: Array, odds: Array, y: Array, shift: Array) -> None:
        super().__init__(eta, y)
        self._shift = np.clip(shift, -CERTAIN, CERTAIN)
        self._odds_and_one = odds * np.exp(self._shift)[..., None]
        self._odds_and_one += 1.0

    @property
    def total(self) -> Array:
        linear = np.vecdot(self.eta, self.y) + self._shift * self.y.sum(axis=-1)
        return linear - log_product(self._odds_and_one)


class Linked(Response):
    """The same under another link."""

    def __init__(self, link: Logit, eta: Array, y: Array) -> None:
        super().__init__(eta, y)
        logit, slope, bend = link.logits(eta)
        self._logit = logit = np.clip(logit, -CERTAIN, CERTAIN)
        self._slope: Array | float = 1.0 if slope is None else slope
        self._bend: Array | float = 0.0 if bend is None else bend
        odds = np.exp(logit)
        self.q = 1 / (1 + odds)
        self.p = odds * self.q

    @cached_property
    def value(self) -> Array:
        return LOGIT.trials(self._logit, self.y)[0]

    @property
    def total(self) -> Array:
        return self.value.sum(axis=-1)

    def projected(self, columns: Array) -> Array:
        return self.residual @ columns

    def averaged(self, weights: Array) -> Array:
        return weights @ self.residual

    @cached_property
    def density(self) -> Array:
        return self.p * self.q * self._slope

    @cached_property
    def _density_slope(self) -> Array:
        """That of the logarithm of `density`."""
        return (self.q - self.p) * self._slope + self._bend / self._slope

    @cached_property
    def residual(self) -> Array:
        return np.where(self.y > 0, self.q, -self.p) * self._slope

    @cached_property
    def weight(self) -> Array:
        return self.density * self._slope

    @cached_property
    def curvature(self) -> Array:
        return self.weight - self.residual * (self._bend / self._slope)

    @property
    def weight_slope(self) -> Array:
        return self.weight * (self._density_slope + self._bend / self._slope)


class Lapsed(Linked):
    """The same with lapses."""

    def __init__(self, link: Logit, eta: Array, y: Array, used: Array, rates: Rates) -> None:
        super().__init__(link, eta, y)
        (low, high), self._rates = asymptotes(link, rates), len(rates)
        self._both = len(rates) == 1 and link.guess is None
        self._used, self._span = used, 1 - low - high
        self.one, self.zero = low + self._span * self.p, high + self._span * self.q
        self._chance = np.where(y > 0, self.one, self.zero)
        self._signed = (2 * y - 1) * used / self._chance

    @cached_property
    def slope(self) -> Array:
        """That of P(1) in eta."""
        return self._span * self.density

    @cached_property
    def rate_slopes(self) -> list[Array]:
        """Those of P(1) in the rates."""
        return [self.q - self.p] if self._both else [self.q, -self.p][2 - self._rates :]

    @cached_property
    def value(self) -> Array:
        return np.log(self._chance) * self._used

    @cached_property
    def residual(self) -> Array:
        return self.slope * self._signed

    @cached_property
    def weight(self) -> Array:
        return self.slope**2 / (self.one * self.zero) * self._used

    @cached_property
    def curvature(self) -> Array:
        return self.residual * (self.residual - self._density_slope)

    @cached_property
    def _skew(self) -> Array:
        return 1 / self.one - 1 / self.zero

    @property
    def weight_slope(self) -> Array:
        return self.weight * (2 * self._density_slope - self.slope * self._skew)

    @property
    def _narrowing(self) -> Array:
        """Minus the slope of the logarithm of the span in a rate."""
        return (2.0 if self._both else 1.0) / self._span

    @cached_property
    def rate_scores(self) -> list[Array]:
        return [self._signed * slope for slope in self.rate_slopes]

    @property
    def rate_curvatures(self) -> list[Array]:
        return [self.residual * (score + self._narrowing) for score in self.rate_scores]

    @property
    def rate_weights(self) -> list[Array]:
        return [-self.weight * (self._skew * s + 2 * self._narrowing) for s in self.rate_slopes]


def observed_logits(link: Logit, eta: Array, rates: Array) -> tuple[Array, Array, Array]:
    """Give the logit of P(1), with its slopes in `eta` and, (trials, rates), in the rates."""
    response = Lapsed(link, eta, np.ones(1), np.ones(1), rates)
    logit, spread = np.log(response.one / response.zero), response.one * response.zero
    logit[np.isinf(eta) & (np.abs(logit) > 90)] *= np.inf
    return (
        logit,
        response.slope / spread,
        (np.reshape(response.rate_slopes, (-1, len(eta))) / spread).T,
    )


def chance_of(link: Logit, eta: Array, rates: Array) -> tuple[Array, Array]:
    """Give P(1), and its slope in `eta`."""
    (low, high), restated = asymptotes(link, rates), link.logits(eta)
    p, span = special.expit(restated.logit), 1 - low - high
    return low + span * p, span * restated.chain(p * (1 - p), 0.0)[0]
