"""An intercept that wanders as an AR(1) within each sequence.

It is a random effect with a group for each trial, whose prior precision is tridiagonal.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
lazy from scipy.signal import lfilter

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block
from binaryseq.likelihood.mixed.precision import Factorised
from binaryseq.likelihood.mixed.rules import SIGMA_LIMIT
from binaryseq.series import Layout

# A faster drift cannot be told from dependence, and a slower one is a random walk.
RHO = 0.95, 0.9999


def drift_blocks(drift: bool) -> dict[str, Block]:
    sigma = Block.named(["drift"] * drift, lower=0.0, upper=SIGMA_LIMIT)
    return {
        "drift": sigma,
        "rho": Block.named(["rho"] * drift, lower=RHO[0], upper=RHO[1], start=0.98),
    }


@dataclass(frozen=True, eq=False)
class Autoregression:
    """The `Prior` of an AR(1) with variance 1, which starts afresh in each sequence."""

    layout: Layout
    rho: float

    @cached_property
    def _ends(self) -> Array:
        """Each trial's neighbours, less one."""
        linked = self.layout.linked
        return linked + np.append(0.0, linked[:-1]) - 1

    @cached_property
    def diagonals(self) -> tuple[Array, Array]:
        """The main one, and the next."""
        scale = 1 / (1 - self.rho**2)
        return (1 + self.rho**2 * self._ends) * scale, -self.rho * scale * self.layout.linked[:-1]

    def times(self, u: Array) -> Array:
        main, off = self.diagonals
        product = main * u
        product[:-1] += off * u[1:]
        product[1:] += off * u[:-1]
        return product

    def plus(self, blocks: Array) -> Tridiagonal:
        main, off = self.diagonals
        return Tridiagonal(
            main + blocks.ravel(), off, -self.layout.linked * np.log1p(-(self.rho**2))
        )

    def slope(self, posterior: Factorised, u: Array, moved: Array) -> Array:
        """Give each trial's part in the slope of Laplace's approximation in rho.

        With C the posterior covariance it is ``tr(dK (K^-1 - C - u u' - 2 u moved')) / 2``.
        """
        assert isinstance(posterior.leading, Tridiagonal)
        rho, linked, right = self.rho, self.layout.linked, u + 2 * moved
        square = posterior.inverse[: len(u)] + u * right
        neighbours = posterior.leading.neighbours + (u[:-1] * right[1:] + right[:-1] * u[1:]) / 2
        neighbours -= np.vecdot(posterior.across[:-1], posterior.regression[1:])
        slope = (1 + rho**2) * linked * np.append(neighbours, 0.0) - rho * (1 + self._ends) * square
        return slope / (1 - rho**2) ** 2 + linked * rho / (1 - rho**2)


class Tridiagonal:
    """A `Leading` part with these two diagonals. `prior` is each row's part in its prior's."""

    def __init__(self, main: Array, off: Array, prior: Array) -> None:
        *self._factor, failed = lapack.dpttrf(main, off)
        if failed:
            raise np.linalg.LinAlgError
        self._main, self._off = main, off
        self.log_determinant = np.log(self._factor[0]) - prior

    def solve(self, right: Array) -> Array:
        return lapack.dpttrs(*self._factor, right)[0] if right.size else right

    @cached_property
    def _diagonal(self) -> Array:
        backward = lapack.dpttrf(self._main[::-1], self._off[::-1])[0][::-1]
        return 1 / (self._factor[0] + backward - self._main)

    def inverse(self) -> Array:
        return self._diagonal[:, None, None]

    @property
    def neighbours(self) -> Array:
        """The inverse's next diagonal."""
        return -self._factor[1] * self._diagonal[1:]


def simulate_ar1(layout: Layout, rho: float, size: int, rng: np.random.Generator) -> Array:
    """Draw (size, trials) paths of variance 1, each of which starts in its steady state."""
    steps = np.sqrt(1 - rho**2) * rng.normal(size=(size, layout.total))
    steps[:, layout.starts] /= np.sqrt(1 - rho**2)
    for part in layout.rectangles:
        part.of(steps)[:] = lfilter([1.0], [1.0, -rho], part.of(steps), axis=-1)
    return steps
