"""An intercept that wanders as an AR(1) within each sequence, by tridiagonal solves.

Its precision is ``T / step``, where `step` is the variance of one step. Whatever has the size of
the drift is kept divided by `step`, so that no drift at all is an ordinary point.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack
lazy from scipy.signal import lfilter

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block
from binaryseq.latent import SIGMA_LIMIT, Own
from binaryseq.series import Layout

# A faster drift cannot be told from dependence, and a slower one is a random walk.
RHO = 0.95, 0.9999


def drift_blocks(drift: bool) -> dict[str, Block]:
    sigma = Block.named(["drift"] * drift, lower=0.0, upper=SIGMA_LIMIT)
    return {
        "drift": sigma,
        "rho": Block.named(["rho"] * drift, lower=RHO[0], upper=RHO[1], start=0.98),
    }


class Banded:
    """``T + step * weights`` for a batch, factorised as one long matrix."""

    def __init__(self, layout: Layout, own: Own, weights: Array) -> None:
        self.sigma, self.rho = sigma, rho = own["drift"], own["rho"]
        self.step, self.linked = sigma**2 * (1 - rho**2), layout.linked
        self.ends = self.linked + np.append(0.0, self.linked[:-1]) - 1
        plain, self._off = 1 + rho**2 * self.ends, -rho * self.linked + np.zeros(weights.shape)
        for tried in (weights, np.abs(weights)):  # with lapses, far from a mode, the first may fail
            self._main = (plain + self.step * tried).ravel()
            *self._factor, failed = lapack.dpttrf(self._main, self._off.ravel()[:-1])
            if not failed:
                break
        self.pivots = self._factor[0].reshape(self._off.shape)

    def solve(self, right: Array) -> Array:
        """Solve for (size, columns, trials)."""
        size, columns, n = right.shape
        if not columns:
            return right
        solved = lapack.dpttrs(*self._factor, right.swapaxes(0, 1).reshape(columns, -1).T)[0]
        return solved.T.reshape(columns, size, n).swapaxes(0, 1)

    @cached_property
    def diagonal(self) -> Array:
        """That of the inverse."""
        backward = lapack.dpttrf(self._main[::-1], self._off.ravel()[-2::-1])[0][::-1]
        return 1 / (self._factor[0] + backward - self._main).reshape(self.pivots.shape)

    @property
    def log_determinant(self) -> Array:
        """Each trial's part in that of the matrix, less that of T."""
        return np.log(self.pivots) - (1 - self.linked) * np.log(1 - self.rho**2)

    def slopes(self, in_step: Array, left: Array, right: Array) -> Array:
        """Give each trial's (size, 2, trials) part in the slopes in the SD and in rho.

        `in_step` is the slope in `step`. The drift's second moment, over `step`, is the inverse
        plus `step` times the sum of the outer products of the rows of `left` and `right`.
        """
        rho, step = self.rho, self.step
        square = self.diagonal + step * (left * right).sum(axis=1)
        neighbours = np.zeros(square.shape)
        across = (left[..., :-1] * right[..., 1:] + right[..., :-1] * left[..., 1:]).sum(axis=1)
        neighbours[:, :-1] = rho * self.diagonal[:, 1:] / self.pivots[:, :-1] + step * across / 2
        in_rho = self.linked * neighbours - rho * self.ends * square
        in_rho -= (1 - self.linked) * rho / (1 - rho**2) + 2 * rho * self.sigma**2 * in_step
        return np.stack([2 * self.sigma * (1 - rho**2) * in_step, in_rho], axis=1)


def wandering(layout: Layout, own: Own, size: int, rng: np.random.Generator) -> Array:
    """Draw (size, trials) paths, each of which starts in its steady state."""
    (sigma,), (rho,) = own["drift"], own["rho"]
    steps = sigma * np.sqrt(1 - rho**2) * rng.normal(size=(size, layout.total))
    steps[:, layout.starts] /= np.sqrt(1 - rho**2)
    for part in layout.rectangles:
        part.of(steps)[:] = lfilter([1.0], [1.0, -rho], part.of(steps), axis=-1)
    return steps
