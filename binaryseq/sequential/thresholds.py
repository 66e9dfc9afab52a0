"""Where a psychometric curve reaches a level, and how steep it is (Wichmann and Hill 2001).

With P = low + (1 - low - high) F(eta), the threshold at p solves

    eta(x) = F^-1((p - low) / (1 - low - high)),

and the just noticeable difference J is half the distance from F = 1/4 to F = 3/4. Each is a ratio
with the curve's slope below, so its interval is Fieller's: the delta method on the scale of the
link, inverted. That holds the values v + d for which

    d**2 <= t**2 Var(v + d log J).
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, ExtrapolationWarning, check_fraction, listing, show, warn
from binaryseq.effects import uncertainty
from binaryseq.inference import Boundary, delta_interval
from binaryseq.inference.testing import Coefficients, t_cutoff
from binaryseq.likelihood.latent import asymptotes
from binaryseq.sequential.conditions import Condition, Conditions
from binaryseq.sequential.core import SequentialParts, Source
from binaryseq.sequential.covariates import covariate_values, described

# The grid's points within the covariate's range, and how many such ranges it goes beyond them.
POINTS, BEYOND = 400, 1000
# Of the differences in the parameters and the effects, as a change in eta.
STEP = 1e-5


class Rows(NamedTuple):
    """Values, with what they are at the `edges` of any boundary.

    `slope` is (rows, 2, parameters), for the value and for log J. `effect_root` times standard
    normals is the error in those two that comes from not knowing the effects of a row's group.
    """

    value: Array
    slope: Array
    effect_root: Array
    edges: Array

    def less(self, rows: Array, others: Array, independent: bool) -> Rows:
        """Subtract some rows from others, whose effects are `independent` or else the same."""
        own, theirs = np.array([[[1.0], [0.5]], [[-1.0], [0.5]]])  # log J is their mean
        roots = own * self.effect_root[rows], theirs * self.effect_root[others]
        # One group's lower end goes with the other's upper.
        edges = (
            self.edges[rows] - self.edges[others][:, np.arange(self.edges.shape[1]) ^ independent]
        )
        return Rows(
            self.value[rows] - self.value[others],
            own * self.slope[rows] + theirs * self.slope[others],
            np.concatenate(roots, axis=2) if independent else np.add(*roots),
            edges,
        )


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Those of a fit at the probability `p`, or with None its just noticeable differences."""

    parts: SequentialParts
    source: Coefficients
    effects: Source | None
    variable: str
    p: float | None
    alpha: float

    def __post_init__(self) -> None:
        check_fraction("alpha", self.alpha)
        about = described(self.parts.spec, self.variable)
        if "choices" in about or about["kind"] not in ("float", "integer"):
            raise ValueError(
                f"a threshold needs a numeric covariate, and {show(self.variable)} is not one"
            )
        if (p := self.p) is not None:
            check_fraction("p", p)
            low, high = self._asymptotes(self.source.fitted.estimate.finite)
            if not low < p < 1 - high:
                raise ValueError(f"the curve runs from {low:.3g} to {1 - high:.3g}, and p is {p:g}")

    def _asymptotes(self, params: Array) -> tuple[float, float]:
        return asymptotes(self.parts.predictor.link, params[self.parts.parameters["lapse"]])

    @cached_property
    def _values(self) -> Array:
        """The covariate's, in order."""
        values = covariate_values(self.parts, self.variable)[self.parts.data.used]
        return np.unique(values[~np.isnan(values)])

    @cached_property
    def _grid(self) -> Array:
        """Cover their range evenly, and any positive part geometrically too. Then go far beyond."""
        values, (low, high) = self._values, self._values[[0, -1]]
        beyond = (high - low) * np.geomspace(1 / POINTS, BEYOND, POINTS)
        parts = [np.linspace(low, high, POINTS), low - beyond, high + beyond]
        if high > 0:
            parts.append(np.geomspace(values[values > 0][0] / 10, 1.1 * high, POINTS))
        return np.unique(np.concatenate(parts))

    def _crossings(self, gap: Array) -> Array:
        """Find where `gap` is 0, by interpolation: within the data's range, or else nearest."""
        cells = np.flatnonzero((gap[:-1] > 0) != (gap[1:] > 0))
        cells, grid = cells[np.isfinite(gap[cells] + gap[cells + 1])], self._grid
        share = gap[cells] / (gap[cells] - gap[cells + 1])
        roots = grid[cells] + share * (grid[cells + 1] - grid[cells])
        outside = np.abs(roots - np.clip(roots, *self._values[[0, -1]]))
        return roots[outside == outside.min()] if len(roots) else np.array([np.nan])

    def _measure(self, condition: Condition, params: Array, effects: Array) -> Array:
        """Give the value, and log J."""
        eta = condition.columns @ params + condition.offset + condition.z @ effects
        (low, high), shares = self._asymptotes(params), [0.25, 0.75]
        shares += [] if self.p is None else [(self.p - low) / (1 - low - high)]
        levels = self.parts.predictor.link.predictor(special.logit(shares))
        lower, upper, *own = found = [self._crossings(eta - level) for level in levels]
        if len(found[-1]) > 1:
            places = listing(found[-1].round(3))
            raise ValueError(f"the curve reaches that level more than once, at {places}")
        width = abs(upper[0] - lower[0]) / 2
        return np.array([own[0][0] if own else width, np.log(width)])

    def _row(self, condition: Condition, points: Sequence[Array]) -> tuple[Any, ...]:
        """Work at the estimate and then the edges. An edge has both ends of the effects' error."""
        measure, effects, found = partial(self._measure, condition), condition.effects, []
        ends = np.isin(self._grid, self._values[[0, -1]])
        for point, (mean, covariance, _) in zip(points, effects, strict=True):
            in_effects = _slopes(partial(measure, point), mean, condition.z[ends])
            variances, axes = np.linalg.eigh(covariance)
            root = in_effects @ axes * np.sqrt(np.abs(variances))
            found.append((measure(point, mean)[0], in_effects, root))
        (value, in_effects, root), *others = found
        at_mean = partial(measure, effects=effects[0].mean)
        slope = _slopes(at_mean, points[0], condition.columns[ends]) + in_effects @ effects[0].slope
        sides = special.ndtri([self.alpha / 2, 1 - self.alpha / 2])
        edges = np.ravel([moved + sides * np.linalg.norm(own[0]) for moved, _, own in others])
        return value, slope, root, edges

    @np.errstate(divide="ignore", invalid="ignore")
    def _intervals(self, rows: Rows) -> tuple[Array, Array]:
        """Give the standard errors, and the ends. Where the slope may be 0, some are infinite."""

        def error_at(distance: Array) -> tuple[Array, Array]:
            slope, root = (
                part[:, 0] + distance[:, None] * np.nan_to_num(part[:, 1])
                for part in (rows.slope, rows.effect_root)
            )
            return uncertainty(self.source.fitted.estimate, slope, np.square(root).sum(axis=1))

        error, df = error_at(np.zeros(len(rows.value)))
        # In standard errors, the variance at a distance d is 1 + 2 cross d + square d**2.
        up, down = ((error_at(side * error)[0] / error) ** 2 for side in (1, -1))
        cross, square, t2 = (up - down) / 4, (up + down) / 2 - 1, t_cutoff(self.alpha, df) ** 2
        ends, root = [], np.sqrt(cross**2 + 1 / t2 - square)
        for column, side in enumerate((-1, 1)):
            margin = error / np.fmax(root - side * cross, 0.0)
            ends.append(delta_interval(rows.value, margin, rows.edges.T)[:, column])
        return error, np.transpose(ends)

    def table(
        self, at: Mapping[str, Any], by: Sequence[str], differences: bool = False
    ) -> pd.DataFrame:
        if differences and not by:
            raise ValueError("differences=True needs by=, whose values are compared")
        points = [self.source.fitted.estimate.finite, *Boundary(self.source).edges(self.alpha)]
        effects = [self.effects(point) if self.effects else None for point in points]
        conditions = Conditions(self.parts, points[0], effects, self.variable, self._grid)
        found = {label: self._row(own, points) for label, own in conditions.each(by, at)}
        labels, rows = list(found), Rows(*map(np.array, zip(*found.values(), strict=True)))
        low, high = self._values[[0, -1]]
        if self.p is not None and not ((low <= rows.value) & (rows.value <= high)).all():
            message = (
                f"A curve does not reach {self.p:g} within the data's range of {self.variable}, "
                f"{low:.3g} to {high:.3g}, so its threshold is extrapolated, or else NaN."
            )
            warn(message, ExtrapolationWarning)
        if differences:
            number, count = np.arange(len(labels)), len({label[-1] for label in labels})
            later = number[number % count > 0]
            rows = rows.less(later, later - later % count, bool(conditions.grouping(by[-1])))
            labels = [(*labels[j][:-1], f"{labels[j][-1]} - {labels[0][-1]}") for j in later]
        error, ends = self._intervals(rows)
        ends = ends.clip(0.0) if self.p is None and not differences else ends
        index = pd.MultiIndex.from_tuples(labels, names=by) if by else pd.Index([self.variable])
        columns = ["estimate", "se", "ci_lower", "ci_upper"]
        index = index.get_level_values(0) if len(by) == 1 else index
        return pd.DataFrame(np.c_[rows.value, error, ends], index, columns)


def _slopes(function: Callable[[Array], Array], point: Array, columns: Array) -> Array:
    """Give (2, k) central differences in the coefficients of some columns."""
    sizes = np.abs(columns).max(axis=0)
    steps = np.diag(STEP / np.where(sizes > 0, sizes, 1.0))
    slopes = [(function(point + h) - function(point - h)) / (2 * h.sum()) for h in steps]
    return np.reshape(slopes, (-1, 2)).T


def threshold_marks(make: Callable[[], Thresholds], at: Mapping[str, Any]) -> pd.DataFrame:
    """Give the thresholds after each response for a plot, or no rows if the curves have none."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)
        for split in (True, False):  # without a weight, both responses have one threshold
            with suppress(ValueError):
                own = make()
                table = own.table(at, [f"lag({own.parts.spec.response})"] if split else [])
                return table.iloc[[0, -1]].assign(p=own.p)
    return pd.DataFrame()
