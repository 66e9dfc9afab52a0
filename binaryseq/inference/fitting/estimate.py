"""A fitted point with its uncertainty, including what the data leave undetermined."""

from dataclasses import dataclass, replace

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting.constraints import Constraint
from binaryseq.inference.fitting.likelihood import Likelihood
from binaryseq.inference.fitting.optimiser import Fit
from binaryseq.inference.fitting.robust import RobustVariance
from binaryseq.inference.fitting.sandwich import positive_part
from binaryseq.inference.fitting.scaling import Scaling
from binaryseq.inference.fitting.units import Clusters

# A logit that has drifted this far along a flat direction is on its way to infinity.
DIVERGED = 8.0
# The share of a slope that is only left because the fit stops short of infinity.
FAINT = 1e-3


@dataclass(frozen=True, eq=False)
class Setting:
    """How the model was fitted: under which constraints, covariance and penalty."""

    maintained: Constraint
    clusters: Clusters | None = None
    firth: bool = False
    scale: float = 1.0  # the overdispersion, by which the model's variances are multiplied


@dataclass(frozen=True, eq=False)
class Estimate:
    """Everything about a fit that does not need the data."""

    point: Array  # working parameters, finite even where the maximum is at infinity
    outward: Array  # as in `Scaling`, like `reach`
    reach: Array
    root: Array  # ``root @ root.T`` is the covariance in the directions that are not flat
    flat: Array  # orthonormal directions along which the likelihood no longer changes
    lost: Array  # directions along which not even a sign is known
    held: Array  # which working parameters sit on a boundary, and have no standard error
    llf: float
    converged: bool
    df: Array | None = None  # with units, the degrees of freedom of the user's parameters
    # With crossed keys, (keys, k, k): each adds to a contrast's variance its form, if positive.
    excess: Array | None = None

    @classmethod
    def of(cls, likelihood: Likelihood, fit: Fit, scaling: Scaling, setting: Setting) -> Estimate:
        point, held = fit.params[0], likelihood.held(fit.params)[0]
        precision, fixed = likelihood.precision(fit)[0], setting.maintained
        if held.any():
            fixed = fixed + Constraint.zero(len(point), held)
        # On a boundary one curvature can be vast, and would drown the others in rounding error.
        shrink = np.sqrt(1e8 / np.maximum(precision.diagonal(), 1e8))
        if shrink.min() < 1:
            fixed = Constraint(fixed.matrix * shrink, fixed.values)
        basis = shrink[:, None] * fixed.basis
        curvature, axes = np.linalg.eigh(basis.T @ precision @ basis)
        axes = basis @ axes
        level = curvature < 1e-11 * max(likelihood.nobs, 10)
        if fit.converged[0] and not setting.firth:
            # Towards infinity the gain vanishes while Newton's step stays long.
            level |= (curvature < 1e-4) & (np.abs(fit.score[0] @ axes) > 5e-4 * curvature)
        root = axes[:, ~level] / np.sqrt(curvature[~level] / setting.scale)
        flat = axes[:, level]
        lost = likelihood.undetermined(point, flat, setting.maintained.basis)
        llf, converged = float(fit.value[0]), bool(fit.converged[0])
        outward, reach = scaling.outward, scaling.reach
        return cls(point, outward, reach, root, flat, lost, held, llf, converged)

    def robust(self, variance: RobustVariance) -> Estimate:
        """Take the covariance from the independent units."""
        df = np.array([variance.df(row) for row in self.outward])
        excess = variance.excess
        return replace(self, root=variance.root, df=df, excess=excess if len(excess) else None)

    def least_df(self, contrasts: Array) -> Array:
        """Give each contrast the fewest degrees of freedom among its parameters.

        One whose part of the error is under half of the largest counts for less, and so a curve's
        band has no notch where its covariate is 0.
        """
        if self.df is None:
            return np.full(contrasts.shape[:-1], np.inf)
        parts = np.abs(contrasts) * (self.spread(np.eye(len(self.df))) + 1e-100)
        largest = parts.max(axis=-1, keepdims=True, initial=1e-300)
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray((self.df / np.minimum(2 * parts / largest, 1) ** 2).min(axis=-1))

    def covariance(self) -> Array:
        """Give that of the user's parameters, in the directions that are not flat.

        A crossed key adds to each contrast what it shows for that one, which no matrix can say.
        So this has the parameters' own variances, and the correlations with all that the key adds.
        """
        root = self.outward @ self.root
        if self.excess is None:
            return root @ root.T
        inverse = np.linalg.pinv(self.root)
        added = sum(positive_part(inverse @ part @ inverse.T) for part in self.excess)
        full = root @ (np.eye(len(inverse)) + added) @ root.T
        scale = self.spread(np.eye(len(root))) / np.sqrt(full.diagonal() + 1e-300)
        return full * np.outer(scale, scale)

    @classmethod
    def exact(cls, params: Array) -> Estimate:
        """Wrap given parameters, which have no uncertainty."""
        k = len(params)
        none = np.zeros((k, 0))
        return cls(params, np.eye(k), np.ones(k), none, none, none, np.zeros(k, bool), np.nan, True)

    @property
    def finite(self) -> Array:
        """The user's parameters at `point`; they give the right limits for fitted values."""
        return self.outward @ self.point

    def meets(self, contrasts: Array, directions: Array) -> Array:
        """Say which contrasts of the user's parameters change along `directions`."""
        if not directions.size:
            return np.zeros(len(contrasts), dtype=bool)
        working = contrasts @ self.outward
        return np.linalg.norm(working @ directions, axis=1) > 1e-5 * np.linalg.norm(working, axis=1)

    def spread(self, contrasts: Array) -> Array:
        """Give the standard errors that come from the directions that are not flat."""
        working = contrasts @ self.outward
        variance = np.square(working @ self.root).sum(axis=-1)
        for part in () if self.excess is None else self.excess:
            variance = variance + np.maximum((working @ part * working).sum(axis=-1), 0.0)
        return np.sqrt(variance)

    def loose(self, contrasts: Array) -> Array:
        """Say which contrasts run towards a boundary, where they have no standard error."""
        return self.meets(contrasts, self.flat) & ~self.meets(contrasts, self.lost)

    def settled(self, contrasts: Array, moves: Array) -> Array:
        """Drop undetermined contrasts' flat parts, where `moves` times them is next to nothing."""
        along = (working := contrasts @ self.outward) @ self.flat
        faint = moves * np.linalg.norm(along, axis=1) < FAINT * np.linalg.norm(working, axis=1)
        faint &= np.isnan(self.linear(contrasts)[0]) & self.loose(contrasts)
        return contrasts - (along * faint[:, None]) @ (self.flat.T @ np.linalg.pinv(self.outward))

    def linear(self, contrasts: Array, reach: Array | float = 1.0) -> tuple[Array, Array]:
        """Estimate ``contrasts @ params``, with standard errors.

        A diverging contrast is infinite and an undetermined one NaN; neither has a standard
        error. `reach` converts a contrast to its effect on the logit.
        """
        working = contrasts @ self.outward
        value, error = working @ self.point, self.spread(contrasts)
        loose = self.meets(contrasts, self.flat)
        if loose.any():
            drift = working @ self.flat @ (self.flat.T @ self.point) * reach
            limit = np.where(np.abs(drift) > DIVERGED, np.copysign(np.inf, drift), np.nan)
            value, error = np.where(loose, limit, value), np.where(loose, np.nan, error)
        lost = self.meets(contrasts, self.lost)
        value[lost] = error[lost] = np.nan
        return value, error

    def coefficients(self, contrasts: Array) -> tuple[Array, Array]:
        """Like `linear`, for contrasts that are reported as parameters and not as fitted values."""
        used = contrasts != 0
        size = np.where(used, np.maximum(np.abs(contrasts), 1e-100), 1.0)
        value, error = self.linear(contrasts, (used * self.reach / size).max(axis=1))
        value[(used & ~self.outward.any(axis=1)).any(axis=1)] = np.nan
        pinned = ~(contrasts @ self.outward)[:, ~self.held].any(axis=1)
        error[np.isnan(value) | pinned] = np.nan
        return value, error
