"""The cluster-robust variance of a study: between its units, and any keys crossed with them.

Let V_A and V_B be the CR2 variances between the units a and between the values b of a crossed
key, s_ab the score of a cell, and c_b = (I - L_b)^(-1/2) c for a contrast c. Were the units
independent, V_B would be about

    V_0 = sum over a and b of (c_b' (s_ab - L_b s_a.))^2.

The variance is V_A + max(V_B - V_0, 0), with Satterthwaite's degrees of freedom for the sum. This
is the quasi-F of Clark (1973), for scores. What the units cannot measure is passed inward.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array, SizeLimitError
from binaryseq.inference.fitting.constraints import null_space
from binaryseq.inference.fitting.likelihood import Likelihood, totals
from binaryseq.inference.fitting.sandwich import Sandwich, matrix_power, positive_part
from binaryseq.inference.fitting.units import Crossed, Independent

# Groups times parameters squared.
LEVERAGE_LIMIT = 50_000_000


class Component(NamedTuple):
    """One grouping's part of the variance. `view` takes a contrast to its sandwich's coordinates.

    For a crossed key, `excess` is V_B - V_0 there.
    """

    key: Independent | Crossed
    sandwich: Sandwich
    view: Array
    excess: Array | None = None


class Spread(NamedTuple):
    """The covariance of some contrasts, with its degrees of freedom: in all, and of V_A alone."""

    covariance: Array
    df: float
    units_df: float


@dataclass(frozen=True, eq=False)
class RobustVariance:
    """Contrasts are (m, q) in the coordinates of `basis`, where the model's covariance is I.

    The first `width` columns of `basis` move the coefficients alone.
    """

    likelihood: Likelihood
    point: Array
    basis: Array
    width: int
    units: Independent
    corrected: bool

    @classmethod
    def of(
        cls, likelihood: Likelihood, point: Array, root: Array, units: Independent, corrected: bool
    ) -> RobustVariance:
        """`root` is that of the model's covariance at `point`, which may be a restricted fit."""
        plain = null_space(root[~likelihood.coefficients], 1e-12)
        basis = root @ np.hstack([plain, null_space(plain.T)])
        return cls(likelihood, point, basis, plain.shape[1], units, corrected)

    def _require_small(self, key: Independent | Crossed) -> None:
        if key.count * (m := self.basis.shape[1]) ** 2 > LEVERAGE_LIMIT:
            raise SizeLimitError(
                f"the sandwich is limited to {LEVERAGE_LIMIT:,} units times parameters squared; "
                f"got {key} and {m:,} parameters. Pass cov_type='nonrobust', or wider clusters"
            )

    @cached_property
    def sandwich(self) -> Sandwich:
        """That of the units."""
        self._require_small(self.units)
        count, j = self.units.count, self.width
        # One unit's curvature in a variance is mostly noise, so all count alike there.
        information = np.tile(np.eye(self.basis.shape[1]) / count, (count, 1, 1))
        scores, information[:, :j, :j] = self.likelihood.by_cluster(
            self.point, self.basis[:, :j], self.units.codes
        )
        return Sandwich.of(scores @ self.basis, information, self.corrected)

    def _crossed(self, key: Crossed, view: Array) -> Component:
        self._require_small(key)
        cells, information = self.likelihood.by_cell(
            self.point, self.basis[:, : self.width], key.cells, key.value_of_cell, key.splits
        )
        view = view[: self.width]
        if key.splits:  # the cells come from a working model, and have a bread of their own
            half = matrix_power(information.sum(axis=0), -0.5)
            cells, information, view = cells @ half, half @ information @ half, half @ view
        sandwich = Sandwich.of(totals(cells, key.value_of_cell), information, self.corrected)
        units = totals(cells, key.unit_of_cell)
        squares, products = (
            np.stack([totals(cells * column[:, None], key.value_of_cell) for column in other.T], 2)
            for other in (cells, units[key.unit_of_cell])
        )
        leverage, factor = map(sandwich.matrices, (sandwich.leverage, sandwich.cr2_factor))
        cross = products @ leverage
        within = squares - cross - cross.swapaxes(1, 2) + leverage @ (units.T @ units) @ leverage
        independent = (factor @ within @ factor).sum(axis=0)
        return Component(
            key, sandwich, view, sandwich.residuals.T @ sandwich.residuals - independent
        )

    @cached_property
    def inner(self) -> RobustVariance | None:
        """The same for the next grouping inward."""
        return replace(self, units=self.units.inner) if self.units.inner else None

    def _components(self, view: Array) -> Iterator[Component]:
        rest = self.sandwich.unmeasured @ view
        yield Component(self.units, self.sandwich, view)
        yield from (self._crossed(key, view - rest) for key in self.units.crossed if self.width)
        if rest.any() and self.inner:
            yield from self.inner._components(rest)

    @cached_property
    def components(self) -> list[Component]:
        return list(self._components(np.eye(self.basis.shape[1])))

    @cached_property
    def _rows(self) -> Array:
        """A root of all but the crossed keys' parts. What no grouping measures is the model's."""
        own = [part for part in self.components if part.excess is None]
        left = own[-1].sandwich.unmeasured @ own[-1].view
        rows = np.vstack([*(part.sandwich.residuals @ part.view for part in own), left])
        return np.asarray(np.linalg.qr(rows, mode="r"))

    @property
    def root(self) -> Array:
        """``root @ root.T`` is that covariance of the working parameters."""
        return self.basis @ self._rows.T

    @property
    def excess(self) -> Array:
        """Each crossed key's V_B - V_0 in the working parameters, (keys, k, k)."""
        parts = ((self.basis @ p.view.T, p.excess) for p in self.components if p.excess is not None)
        k = len(self.basis)
        return np.array([root @ excess @ root.T for root, excess in parts]).reshape(-1, k, k)

    def measures(self, contrasts: Array) -> bool:
        """Whether the units show a twentieth of the error of any contrast of unit length."""
        return bool(np.linalg.norm(contrasts - self.sandwich.unmeasured @ contrasts, 2) ** 2 > 0.05)

    def spread(self, contrasts: Array) -> Spread:
        rows = self._rows @ contrasts
        covariance = rows.T @ rows
        units_size, sizes, dfs, crossed = np.trace(covariance), [], [], []
        for _, sandwich, view, excess in self.components:
            own = view @ contrasts
            if excess is not None:
                covariance = covariance + (added := positive_part(own.T @ excess @ own))
                if not np.trace(added) > 1e-9:
                    continue
            sizes.append(np.square(sandwich.residuals @ own).sum())
            dfs.append(sandwich.df(own) if sizes[-1] > 1e-12 else np.inf)
            crossed.append(excess is not None)
        noise = np.square(sizes) / dfs
        units_df, df = (
            max(size**2 / part.sum(), min(least)) if part.any() else np.inf
            for size, part, least in (
                (units_size, noise[~np.array(crossed)], np.array(dfs)[~np.array(crossed)]),
                (np.trace(covariance), noise, dfs),
            )
        )
        return Spread(covariance, float(df), float(units_df))

    def df(self, contrast: Array) -> float:
        """Give the degrees of freedom of one contrast of the working parameters."""
        white = contrast @ self.basis
        length = np.linalg.norm(white)
        return self.spread(white[:, None] / length).df if length > 0 else np.inf

    def unmeasured(self, contrasts: Array) -> Iterator[tuple[Independent | Crossed, Array]]:
        """Mark, for each grouping, the (q, k) working contrasts that it cannot wholly measure."""
        white = (contrasts @ self.basis).T
        for key, sandwich, view, _ in self.components:
            lost, whole = (np.square(m @ white).sum(0) for m in (sandwich.unmeasured @ view, view))
            yield key, (lost > 0.01 * whole) & (whole > 0.01 * np.square(white).sum(axis=0))

    def variance_added(self, contrasts: Array, own: Array) -> Array:
        """Give what the units' `own` (units, q) sums add to the variances of working contrasts."""
        through = self.sandwich.residuals @ (contrasts @ self.basis).T
        own = own * np.sqrt(len(own) / (len(own) - 1))
        return (own * (own + 2 * through)).sum(axis=0)
