"""The logit with lapses: ``P(1) = low + (1 - low - high) expit(eta)``."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block
from binaryseq.series import ABSENT, LOGIT, Process

type Lapse = Literal[False, True, "asymmetric"]

# At a half the response no longer follows the predictor.
LAPSE_LIMIT = 0.45
_NAMES = {False: [], True: ["lapse"], "asymmetric": ["lapse_low", "lapse_high"]}


def lapse_block(lapse: Lapse) -> Block:
    return Block.named(_NAMES[lapse], lower=0.0, upper=LAPSE_LIMIT, start=0.02)


def response_at(eta: Array, y: Array, used: Array, rates: Array) -> Response:
    """Take (size, trials) logits through the link. `rates` are (size, 0, 1 or 2)."""
    return (Lapsed if rates.shape[-1] else Response)(eta, y, used, rates)


class Response:
    """Each trial's log-likelihood `value` under the plain logit, and its derivatives in eta.

    `residual` is the first, `curvature` is minus the second, and `weight` is its expectation.
    """

    def __init__(self, eta: Array, y: Array, used: Array, rates: Array) -> None:
        self.eta, self.y = eta, y
        self.p = 1 / (1 + np.exp(-np.maximum(eta, ABSENT)))
        self.residual = y - self.p
        self.weight = self.curvature = self.p * (1 - self.p)

    @cached_property
    def value(self) -> Array:
        return LOGIT.trials(self.eta, self.y)[0]

    @property
    def weight_slope(self) -> Array:
        return self.weight * (1 - 2 * self.p)

    def in_rates(self, of_residual: Array | float = 0.0, of_weight: Array | float = 0.0) -> Array:
        """Differentiate the value, plus these multiples of residual and weight, in each rate."""
        return np.empty((len(self.eta), 0, self.eta.shape[1]))


class Lapsed(Response):
    """The same with lapses."""

    def __init__(self, eta: Array, y: Array, used: Array, rates: Array) -> None:
        odds, low, high = np.exp(np.clip(eta, -100, 100)), rates[:, :1], rates[:, -1:]
        self.used, self.both, self.span = used, rates.shape[1] == 1, 1 - low - high
        self.q = 1 / (1 + odds)
        self.p = odds * self.q
        self.one, self.zero = low + self.span * self.p, high + self.span * self.q
        self.slope = self.span * self.p * self.q * used
        self.chance = np.where(y > 0, self.one, self.zero)
        self.signed = (2 * y - 1) * used / self.chance
        self.residual = self.slope * self.signed

    @cached_property
    def value(self) -> Array:
        return np.log(self.chance) * self.used

    @cached_property
    def weight(self) -> Array:
        return self.slope**2 / (self.one * self.zero)

    @cached_property
    def curvature(self) -> Array:
        return self.residual * (self.residual + self.p - self.q)

    @cached_property
    def _skew(self) -> Array:
        return 1 / self.one - 1 / self.zero

    @property
    def weight_slope(self) -> Array:
        return self.weight * (2 * (self.q - self.p) - self.slope * self._skew)

    def in_rates(self, of_residual: Array | float = 0.0, of_weight: Array | float = 0.0) -> Array:
        through, narrowed = self.signed, np.zeros(1)
        if np.ndim(of_weight):
            residual, weight = of_residual * self.residual, of_weight * self.weight
            through = self.signed * (1 - residual) - weight * self._skew
            narrowed = (residual + 2 * weight) / self.span
        low, high = self.q * through - narrowed, -self.p * through - narrowed
        return (low + high)[:, None] if self.both else np.stack([low, high], axis=1)


def lapsed(cuts: Array, rates: Array, process: Process, rng: np.random.Generator) -> Array:
    """Force the responses of the trials on which a lapse falls; see `Process.cuts`."""
    if not len(rates):
        return cuts
    draw, used = 0.5 + (rng.random(cuts.shape) - 0.5) * process.orientation, process.predictor.used
    return np.where(
        used & (draw < rates[0]), -np.inf, np.where(used & (draw > 1 - rates[-1]), np.inf, cuts)
    )


def observed_logits(eta: Array, rates: Array) -> tuple[Array, Array, Array]:
    """Give the logit of P(1), with its slopes in `eta` and, (trials, rates), in the rates."""
    link = Lapsed(eta[None], np.ones(1), np.ones(1), rates[None])
    logit = np.log(link.one / link.zero)[0]
    logit[np.isinf(eta) & (np.abs(logit) > 90)] *= np.inf
    return logit, (link.residual / link.zero)[0], (link.in_rates() / link.zero[:, None])[0].T


def chance_of(eta: Array, rates: Array) -> tuple[Array, Array]:
    """Give P(1), and its slope in `eta`."""
    (low, high), p = rates[[0, -1]] if len(rates) else (0.0, 0.0), special.expit(eta)
    return low + (1 - low - high) * p, (1 - low - high) * p * (1 - p)
