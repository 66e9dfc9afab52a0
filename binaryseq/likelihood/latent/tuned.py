"""The likelihood when terms have parameters of their own, such as a decay."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Derivatives, Fit, Likelihood, null_space
from binaryseq.likelihood.latent.likelihood import Latent, Logits, SeriesLikelihood, joined
from binaryseq.likelihood.latent.permuted import NullFit
from binaryseq.series import BLOCK, Linearized, Predictor
from binaryseq.weights import Parameter

# The gain at which a fit on the grid ends. It only has to rank the starts of the last climb.
ON_GRID = 1e-3
# The last climb starts from the grid's best points: this many, to the power of its dimension.
STARTS = 3


def series_likelihood[LatentT: Latent](
    predictor: Predictor,
    latent: LatentT,
    x: Array,
    units: Array,
    enough: float = 0.0,
    null: NullFit | None = None,
) -> SeriesLikelihood[LatentT]:
    """Put a predictor and a latent part together."""
    kind = Tuned if predictor.estimated else SeriesLikelihood
    return kind(predictor, latent, x, units, enough, null)


class Tuned[LatentT: Latent](SeriesLikelihood[LatentT]):
    """Linearises the predictor for each data set, and searches a grid of the tuning parameters."""

    @cached_property
    def _rest(self) -> Array:
        return self.parameters.others("tuning")

    def _at(self, values: Array, rows: slice = slice(None)) -> SeriesLikelihood[LatentT]:
        return SeriesLikelihood(self.predictor.at(values), self.latent, self.x[rows], self.units)

    def fixed(self, params: Array) -> Iterator[tuple[SeriesLikelihood[LatentT], Array]]:
        for row, point in enumerate(params):
            fixed = self._at(point[self.parameters["tuning"]], slice(row, row + 1))
            yield fixed, point[None, self._rest]

    def _linearized(self, params: Array, rows: Array | None) -> Iterator[tuple[Logits, Linearized]]:
        # A costly latent part moves the tuning parameters of one data set at a time.
        count = 1 if self.costly else max(1, BLOCK // self.cost)
        rows = np.arange(self.size) if rows is None else rows
        for first in range(0, len(rows), count):
            some, point = rows[first : first + count], params[first : first + count]
            near = self.expanded.linearized(self.x[some], point)
            yield self._logits(near.design, near.eta, point, some), near

    def logits(self, params: Array, rows: Array | None = None) -> Iterator[Logits]:
        return (logits for logits, _ in self._linearized(params, rows))

    def _evaluate(self, params: Array, rows: Array) -> Derivatives:
        parts, k = [], self.predictor.parameters.size
        for logits, near in self._linearized(params, rows):
            value, score, hessian, residuals = self.latent.derivatives(logits)
            hessian[:, :k, :k] += near.bend(residuals)
            parts.append((value, score, hessian))
        return joined(parts)

    def linear_information(self, fit: Fit) -> Array:
        # Random slopes take up what a null leaves of b, so their curvature cancels the predictor's.
        if self.latent.tuned(self.predictor):
            return -fit.hessian
        return -np.concatenate([self.latent.derivatives(p)[2] for p in self.logits(fit.params)])

    def undetermined(self, params: Array, flat: Array, free: Array) -> Array:
        # The latent part knows the directions that leave the tuning parameters alone.
        own, rest = self.parameters["tuning"], self._rest
        flat, free = ((part @ null_space(part[own], 1e-6))[rest] for part in (flat, free))
        lost = self._at(params[own]).undetermined(params[rest], flat, free)
        return np.eye(self.k)[:, rest] @ lost

    def null_fit(self, fit: Fit) -> NullFit | None:
        """`fit` is that of the first section."""
        return self._at(np.array([p.grid[0] for p in self.predictor.estimated])).null_fit(fit)

    def maximize(self, constraint: Constraint, start: Array | None = None) -> Fit:
        # Only restrictions that leave the tuning parameters alone can be imposed on the grid.
        own, rest = self.parameters["tuning"], self._rest
        binding = constraint.matrix[:, own].any(axis=1)
        grids = [p.grid[:1] if gone else p.grid for p, gone in self._hidden(constraint)]
        grid = self._grid(grids)
        grid = grid[self._in_order(grid, constraint)]
        moved = np.clip(constraint[binding].project(grid).round(12), *self.parameters.bounds)
        settings, plain = np.unique(moved[:, own], axis=0), constraint[~binding].over(rest)

        points, values = np.empty((len(settings), self.size, self.k)), []
        for point, setting in zip(points, settings, strict=True):
            rough = self.predictor.at(setting), self.latent.scout, self.x, self.units, ON_GRID
            fit = SeriesLikelihood(*rough).maximize(
                plain, None if start is None else start[..., rest]
            )
            point[:, rest], point[:, own] = fit.params, setting
            values.append(fit.value)
        n_starts = STARTS ** len(grids) if start is None else 1
        best = np.argsort(-np.array(values), axis=0, kind="stable")[:n_starts]
        starts = [points[choice, np.arange(self.size)] for choice in best]
        if len(starts) > 1 and self.latent.scout is not self.latent:
            starts = [self.under(self.latent.scout, ON_GRID).climb(constraint, starts).params]
        return self.canonical(self.climb(constraint, starts))

    def _grid(self, axes: Sequence[Sequence[float]]) -> Array:
        """Give a point for each combination of the tuning parameters' values, with the rest 0."""
        grid = np.zeros((np.prod([len(values) for values in axes]), self.k))
        grid[:, self.parameters["tuning"]] = list(itertools.product(*axes))
        return grid

    def _in_order(self, grid: Array, constraint: Constraint) -> Array:
        """Mark the points at which interchangeable terms have ascending tuning parameters.

        The others are their mirror images, unless a constraint or a random slope tells them apart.
        """
        ascending = np.ones(len(grid), dtype=bool)
        if not self.latent.tuned(self.predictor):
            for first, second, positions in self.predictor.interchangeable:
                if not constraint.involves(positions):
                    ascending &= ~(grid[:, first] > grid[:, second])  # NaN is a free one
        return ascending

    def _hidden(self, null: Constraint) -> list[tuple[Parameter, bool]]:
        """Say, of each tuning parameter, whether `null` removes its term from the model."""
        kept = self.latent.tuned(self.predictor) and not null.zeroes(self.parameters.even)
        return [
            (parameter, not kept and null.zeroes(where) and not null.involves([position]))
            for term, where, own in self.predictor.places
            for position, parameter in enumerate(term.estimated.values(), own.start)
        ]

    def sections(self, null: Constraint) -> Iterator[tuple[Likelihood, Array]]:
        ranges = self._hidden(null)
        hidden = self.parameters.positions("tuning")[[gone for _, gone in ranges]]
        if not len(hidden):
            return
        grid = self._grid([p.grid if gone else [np.nan] for p, gone in ranges])
        kept = np.delete(np.arange(self.k), hidden)
        for point in grid[self._in_order(grid, Constraint.none(self.k))]:
            predictor = self.predictor.at(point[self.parameters["tuning"]])
            if not predictor.has_collinear_histories():  # or it could not test their coefficients
                section = predictor, self.latent, self.x, self.units
                yield series_likelihood(*section, self.enough, self.null), kept
