"""What the fits and tests need from a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from binaryseq.basics import Array
from binaryseq.inference.fitting.constraints import Constraint
from binaryseq.inference.fitting.optimiser import Bounds, Derivatives, Fit, feasible, newton

# So many starts for one data set race each other; see `newton`.
RACE = 8


def totals(values: Array, codes: Array) -> Array:
    """Sum the first axis by a code for each row."""
    member = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    return (member @ values.reshape(len(codes), -1)).reshape(member.shape[0], *values.shape[1:])


def solve(systems: Array, right: Array) -> Array:
    """Solve a batch of linear systems, of which some may be singular."""
    try:
        return np.linalg.solve(systems, right)
    except np.linalg.LinAlgError:  # one exactly singular member fails the whole batch
        return np.linalg.pinv(systems) @ right


def inverted(matrices: Array) -> Array:
    """Invert a batch of matrices; the smallest in closed form, which is many times as fast."""
    if (size := matrices.shape[-1]) != 2:
        return 1 / matrices if size == 1 else np.linalg.inv(matrices)
    a, b, c, d = (matrices[..., i, j] for i in (0, 1) for j in (0, 1))
    return (np.stack([d, -b, -c, a], axis=-1) / (a * d - b * c)[..., None]).reshape(matrices.shape)


class Likelihood(ABC):
    """The log-likelihoods of a batch of data sets that share one design.

    Parameters are in working coordinates, with a leading axis. The observed data are a batch of
    one, so a single fit, a bootstrap and a power calculation run the same code.
    """

    size: int  # data sets in the batch
    k: int  # working parameters
    nobs: int  # observations in each data set; tolerances scale with it
    cost: int  # array elements that one data set needs, which sets the size of chunks
    bounds: Bounds | None = None
    enough = 0.0  # a gain in log-likelihood that is not worth another step
    costly = False  # whether a profile should be followed from fit to fit, with no fresh searches
    concave = False  # whether any climb finds the global maximum
    simulates_information = False  # whether `information` is an average over simulations

    @abstractmethod
    def evaluate(self, params: Array, rows: Array) -> Derivatives:
        """Give the value, score and Hessian of data set ``rows[i]`` at ``params[i]``."""

    @abstractmethod
    def contributions(self, params: Array) -> tuple[Array, Array]:
        """Give each unit's value, (size, units), and score, (size, units, k)."""

    @abstractmethod
    def information(self, fit: Fit) -> Array:
        """Give the expected information at ``fit.params``."""

    @abstractmethod
    def maximize(self, constraint: Constraint, start: Array | None = None) -> Fit:
        """Find the global maximum of each data set. `start` is a hint, (k,) or (size, k)."""

    @abstractmethod
    def resample(self, params: Array, size: int, rng: np.random.Generator) -> Likelihood:
        """Simulate a batch, less any data sets that could not be tested."""

    def by_cluster(self, point: Array, directions: Array, codes: Array) -> tuple[Array, Array]:
        """Give the observed clusters' scores, and minus their Hessians in (k, j) `directions`."""

        def scores_at(params: Array) -> Array:
            return totals(self.contributions(params[None])[1][0], codes)

        scores = scores_at(point)
        shares = np.empty((len(scores), *[directions.shape[1]] * 2))
        for column, direction in enumerate(directions.T):
            step = 1e-5 / max(np.abs(direction).max(), 0.1)
            shares[:, column] = (scores - scores_at(point + step * direction)) @ directions / step
        return scores, shares

    def by_cell(
        self, point: Array, directions: Array, cells: Array, values: Array, splits: bool
    ) -> tuple[Array, Array]:
        """Give, in `directions`, each cell's score, and the information of the cells' `values`.

        See `Crossed`. Only a likelihood with random effects has terms that a key `splits`.
        """
        scores = totals(self.contributions(point[None])[1][0] @ directions, cells)
        return scores, self.by_cluster(point, directions, values[cells])[1]

    @property
    def coefficients(self) -> Array:
        """Mark the parameters that have no bounds, unlike variances, rates and decays."""
        lower, upper = self.bounds or (-np.inf, np.inf)
        return np.broadcast_to(np.isinf(lower) & np.isinf(upper), self.k)

    def held(self, params: Array) -> Array:
        """Mark the parameters whose row and column of the information are dropped."""
        return np.zeros(params.shape, dtype=bool)

    def precision(self, fit: Fit) -> Array:
        """Give the information whose inverse is the covariance of the estimates."""
        return -fit.hessian

    def solve(self, information: Array, right: Array) -> Array:
        """Solve ``information @ x = right``, by any structure that the information has."""
        return solve(information, right)

    def undetermined(self, params: Array, flat: Array, free: Array) -> Array:
        """Give the directions along which not even a sign is known.

        They lie among the `free` ones; `flat` are those in which the fit has no curvature.
        """
        return flat[:, :0]

    def penalized(self, constraint: Constraint) -> Fit:
        """Maximise with Firth's penalty."""
        raise ValueError(
            "penalty='firth' is for SequentialLogit only, and needs the logit link, a common "
            "intercept and weights without parameters, and with start='running' no missed responses"
        )

    def sections(self, null: Constraint) -> Iterable[tuple[Likelihood, Array]]:
        """Fix, at each point of a grid, the parameters that `null` leaves unidentified.

        Returns each smaller likelihood with the positions of the parameters that it keeps.
        """
        return []

    def at(self, params: Array) -> Fit:
        """Evaluate every data set at given parameters."""
        params = np.broadcast_to(params, (self.size, self.k)).copy()
        return Fit(params, *self.evaluate(params, np.arange(self.size)), np.ones(self.size, bool))

    def refit(self, constraint: Constraint, truth: Array) -> Fit:
        """Fit data sets that were simulated at `truth`, by the least search that will do."""
        return self.maximize(constraint, truth)

    def again(self, fit: Fit) -> Fit:
        """Give the fit without dependence, from that of another section."""
        return self.at(fit.params)

    def climb_from(self, origin: Fit, constraint: Constraint, starts: list[Array]) -> Fit:
        """Climb from near an `origin`, whose Hessian may save work."""
        return self.climb(constraint, starts)

    def climb(self, constraint: Constraint, starts: list[Array]) -> Fit:
        """Run Newton's method from every start, and keep each data set's highest point."""
        shape = self.size, self.k
        points = np.concatenate([np.broadcast_to(start, shape) for start in starts])
        points, rows = feasible(points, constraint, self.bounds), np.arange(len(points)) % self.size
        how = self.bounds, self.nobs, self.enough, self.size == 1 and len(starts) >= RACE
        fit = newton(self.evaluate, points, rows, constraint, *how)
        return fit if len(starts) == 1 else fit[fit.best_rows(len(starts))]
