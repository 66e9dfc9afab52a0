"""A fitted point with its uncertainty, including what the data leave undetermined."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting.clusters import Clusters
from binaryseq.inference.fitting.constraints import Constraint
from binaryseq.inference.fitting.likelihood import Likelihood
from binaryseq.inference.fitting.optimiser import Fit
from binaryseq.inference.fitting.sandwich import Sandwich
from binaryseq.inference.fitting.scaling import Scaling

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
    nominal: Array | None = None  # with clusters or units, the model's own `root`
    lone: Array | None = None  # with clusters, the directions that one alone informs
    freedom: Array | None = None  # with units, the degrees of freedom of the user's parameters
    careful: Array | None = None  # with few clusters, the `root` that intervals take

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
        nominal = lone = None
        if setting.clusters is not None:
            nominal, lone = root, setting.clusters.lone_directions(likelihood, point, root)
            sums = setting.clusters.total(likelihood.contributions(fit.params)[1])[0]
            spread = np.asarray(np.linalg.qr(sums @ root, mode="r"))
            root = np.sqrt(setting.clusters.correction) * root @ spread.T
        flat = axes[:, level]
        lost = likelihood.undetermined(point, flat, setting.maintained.basis)
        llf, converged = float(fit.value[0]), bool(fit.converged[0])
        outward, reach = scaling.outward, scaling.reach
        return cls(point, outward, reach, root, flat, lost, held, llf, converged, nominal, lone)

    def between(self, sandwich: Sandwich) -> Estimate:
        """Take the covariance from independent units; for clusters, only that of intervals."""
        moves = np.abs(self.outward @ self.root).max(axis=1, initial=0.0) > 0
        rows = zip(self.outward, moves, strict=True)
        freedom = np.array([sandwich.freedom(row[None]) if m else np.inf for row, m in rows])
        if self.lone is not None:
            return replace(self, careful=sandwich.root, freedom=freedom)
        return replace(self, root=sandwich.root, nominal=self.root, freedom=freedom)

    def least_freedom(self, contrasts: Array) -> Array:
        """Give each contrast the fewest degrees of freedom among its parameters."""
        freedom = np.inf if self.freedom is None else self.freedom
        return np.where(contrasts != 0, freedom, np.inf).min(axis=-1, initial=np.inf)

    def widening(self, contrasts: Array) -> Array | float:
        """Give the errors that intervals take, as multiples of the standard errors."""
        if self.careful is None:
            return 1.0
        errors = replace(self, root=self.careful).spread(contrasts), self.spread(contrasts)
        return (errors[0] + 1e-300) / (errors[1] + 1e-300)

    def inflation(self, contrast: Array) -> float:
        """Give a contrast's standard error over the one that the model alone would give it."""
        nominal = (
            0.0 if self.nominal is None else np.linalg.norm(contrast @ self.outward @ self.nominal)
        )
        return float(self.spread(contrast) / nominal) if nominal else 1.0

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
        return np.linalg.norm(contrasts @ self.outward @ self.root, axis=-1)

    def unmeasured(self, contrasts: Array) -> Array:
        """Say which contrasts have an error that the variation between clusters cannot show."""
        if self.nominal is None or self.lone is None:
            return np.zeros(len(contrasts), dtype=bool)
        working = contrasts @ self.outward
        robust, nominal = self.spread(contrasts), np.linalg.norm(working @ self.nominal, axis=1)
        moves = nominal > 1e-9 * np.linalg.norm(working, axis=1)
        return self.meets(contrasts, self.lone) | (moves & (robust < 1e-6 * nominal))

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
        value = working @ self.point
        error = np.sqrt(((working @ self.root) ** 2).sum(axis=1))
        loose = self.meets(contrasts, self.flat)
        if loose.any():
            drift = working @ self.flat @ (self.flat.T @ self.point) * reach
            limit = np.where(np.abs(drift) > DIVERGED, np.copysign(np.inf, drift), np.nan)
            value, error = np.where(loose, limit, value), np.where(loose, np.nan, error)
        lost = self.meets(contrasts, self.lost)
        value[lost] = error[lost | self.unmeasured(contrasts)] = np.nan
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
