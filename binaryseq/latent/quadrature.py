"""Integrating a normal random intercept out of each sequence, by adaptive Gauss-Hermite rules.

The intercept is ``sigma * u`` with u standard normal. The link is the logit, whose odds it scales.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from binaryseq.basics import Array
from binaryseq.latent.marginal import normalised
from binaryseq.series import log_product

# Past this the rules lose accuracy, and nearly every sequence is constant anyway.
SIGMA_LIMIT = 12.0
# Nodes needed, by the posterior's standard deviation in logits: a wide one is far from normal.
NODES = ((0.0, 3), (0.15, 5), (0.27, 7), (0.45, 11), (0.7, 17), (1.1, 29), (1.8, 55), (3.5, 121))
# Past those it has one steep side and one long one. The trapezoid rule follows both, on a scale
# that is even near the mode and stretches further out.
STEPS, STRETCH = np.linspace(-12, 12, 241), 3.5
# Logits beyond this are certain at every node; the excess is added back outside the integral.
CLIP = 250.0


@cache
def _rule(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2


def rule(width: float) -> tuple[Array, Array]:
    """Give nodes and log weights for a posterior with this standard deviation in logits."""
    if not width <= NODES[-1][0]:
        weights = np.cosh(STEPS / STRETCH) * (STEPS[1] - STEPS[0]) / np.sqrt(2 * np.pi)
        return STRETCH * np.sinh(STEPS / STRETCH), np.log(weights)
    return _rule(next(count for most, count in NODES if width <= most))


def modes(odds: Array, ones: Array, sigma: Array, tolerance: float = 0.02) -> tuple[Array, Array]:
    """Find each sequence's posterior mode of u, and the curvature there."""
    u = np.zeros(len(odds))
    reach = np.minimum(np.abs(sigma) * odds.shape[1], 12.0) + 1e-9
    lower, upper = -reach, reach
    for _ in range(60):
        q = odds * np.exp(sigma * u)[:, None]
        q += 1.0
        np.reciprocal(q, out=q)
        misses = q.sum(axis=1)
        slope = sigma * (ones - odds.shape[1] + misses) - u
        curvature = 1 + sigma**2 * np.maximum(misses - np.einsum("ij,ij->i", q, q), 0.0)
        step = slope / curvature
        if np.abs(step * np.sqrt(curvature)).max() < tolerance:
            return u + step, curvature
        lower, upper = np.where(slope > 0, u, lower), np.where(slope > 0, upper, u)
        u = np.where((lower <= u + step) & (u + step <= upper), u + step, (lower + upper) / 2)
    return u, curvature


@dataclass(frozen=True, eq=False)
class Posterior:
    """The random intercepts of sequences of equal length, given their responses."""

    value: Array  # (sequences,): the marginal log-likelihood
    nodes: Array  # (sequences, nodes): values of u
    weights: Array  # their posterior probabilities
    misses: Array  # (sequences, nodes, trials): the probability of a 0 at each node

    @classmethod
    def of(cls, eta: Array, y: Array, sigma: Array) -> Posterior:
        """`eta` and `y` are (sequences, trials) and `sigma` is (sequences,)."""
        clipped = np.clip(eta, -CLIP, CLIP)
        odds, ones = np.exp(clipped), y.sum(axis=1)
        mode, curvature = modes(odds, ones, sigma)
        spread = 1 / np.sqrt(curvature)
        base, log_weights = rule(np.abs(sigma * spread).max())
        nodes = mode[:, None] + spread[:, None] * base
        shift = np.clip(sigma[:, None] * nodes, -CLIP, CLIP)
        totals = np.exp(shift)[:, :, None] * odds[:, None, :]
        totals += 1.0
        joint = shift * ones[:, None] - log_product(totals) - nodes**2 / 2 + log_weights
        value, weights = normalised(joint)
        value += np.log(spread) + (y * eta - np.maximum(eta - CLIP, 0.0)).sum(axis=1)
        return cls(value, nodes, weights, np.reciprocal(totals, out=totals))

    def moments(self, scale: Array | float = 1.0) -> tuple[Array, Array]:
        """Give, times `scale`, each trial's mean chance of a 0 and E[p (1 - p) u^j] for j < 3."""
        powers = np.empty((len(self.nodes), 3, self.nodes.shape[1]))
        powers[:, 0] = self.weights * scale
        powers[:, 1] = powers[:, 0] * self.nodes
        powers[:, 2] = powers[:, 1] * self.nodes
        first = powers @ self.misses
        return first[:, 0], first - powers @ (self.misses * self.misses)

    def node_scores(self, design: Array, y: Array) -> Array:
        """Give the (sequences, nodes, k + 1) complete-data scores; sigma's comes last."""
        columns = np.concatenate([design, np.ones_like(y[:, None])], axis=1).transpose(0, 2, 1)
        scores = self.misses @ columns
        scores += (y - 1)[:, None, :] @ columns
        scores[:, :, -1] *= self.nodes
        return scores
