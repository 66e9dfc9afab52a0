"""What the data say of each group's effects and of the drift, at given parameters."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import totals
from binaryseq.likelihood.latent import TRIALS, Batch, Latent, Logits, lapse_rates, response_at
from binaryseq.likelihood.mixed.laplace import Laplace
from binaryseq.likelihood.mixed.layer import Layer
from binaryseq.likelihood.mixed.mode import Mode
from binaryseq.likelihood.mixed.terms import Effects, on_columns
from binaryseq.tables import constant_within

# Of the differences in the working parameters.
STEP = 5e-5


class Normal(NamedTuple):
    """Posterior centres, their (co)variance, and on a last axis their slopes in the parameters."""

    mean: Array
    covariance: Array
    slope: Array

    @classmethod
    def zero(cls, n: int, k: int) -> Normal:
        """Give n effects that are exactly 0, whatever the k parameters."""
        return cls(np.zeros(n), np.zeros(n), np.zeros((n, k)))


class Posterior:
    """Effects have their conditional modes under Laplace's approximation, and else their means.

    `logits` are those of one data set, with its loadings, and `root` is Lambda.
    """

    def __init__(
        self,
        integrator: Latent,
        terms: Sequence[Effects],
        logits: Logits,
        root: Array,
        near: Posterior | None,
    ) -> None:
        self.terms, self.logits, self.root, self._inner = terms, logits, root, integrator
        self.mode: Mode | None = None
        self._places = dict[str, Array]()
        if isinstance(integrator, Laplace):
            self.mode = integrator.mode(logits, near.mode if near else None, nearby=True)
            self._inner, structure = integrator.inner or integrator.base, integrator.structure
            self._places = dict(
                zip((t.name for t in structure.terms), structure.places, strict=True)
            )

    @cached_property
    def means(self) -> dict[str, Array]:
        """`Latent.means`, given the modes."""
        logits = self.logits.bare()
        if self.mode is not None:
            logits = logits.shifted(self.mode.point.problem.shifts(self.mode.point.u))
        return {name: values[0] for name, values in self._inner.means(logits).items()}

    def _integrated(self, term: Effects) -> tuple[Array, Array]:
        """Give the (groups, axes) mean and the covariance of u, for a term of a quadrature."""
        layout, level = self.logits.predictor.layout, term.level
        ordered = sorted(
            (t for t in self.terms if t.level == level), key=lambda t: t.predictor != TRIALS
        )
        first = sum(other.axes for other in ordered[: ordered.index(term)])
        own, groups = slice(first, first + term.axes), self._group_of_sequences(term)
        example = constant_within(np.arange(len(layout.lengths)), groups)[0]
        mean = self.means[f"mean {level}"][own, example].T
        square = self.means[f"excess {level}"][own, own, example].transpose(2, 0, 1)
        return mean, square + np.eye(term.axes) - mean[:, :, None] * mean[:, None]

    def _group_of_sequences(self, term: Effects) -> Array:
        layout = self.logits.predictor.layout
        if term.predictor == TRIALS:
            return term.codes[layout.starts]
        units = self._base.unit_of_entries(layout)
        return constant_within(term.codes, units[term.predictor])[0][units[TRIALS][layout.starts]]

    @property
    def _base(self) -> Latent:
        base = self._inner
        while isinstance(base, Layer):
            base = base.base
        return base

    @cached_property
    def _roots(self) -> list[Array]:
        """Each term's (effects, axes) part of Lambda."""
        ends = accumulate(len(term.values) for term in self.terms)
        spans = (slice(end - len(t.values), end) for t, end in zip(self.terms, ends, strict=True))
        roots = (self.root[span, span] for span in spans)
        return [
            r.sum(axis=1, keepdims=True) if t.exclusive else r
            for t, r in zip(self.terms, roots, strict=True)
        ]

    @cached_property
    def effects(self) -> list[Array]:
        """Each term's (groups, effects)."""
        found = []
        for term, root in zip(self.terms, self._roots, strict=True):
            if self.mode is not None and term.name in self._places:
                found.append(self.mode.point.u[self._places[term.name]] @ root.T)
            else:
                found.append(self._integrated(term)[0] @ root.T)
        return found

    def covariance(self, groups: dict[int, Array]) -> Array:
        """Give that of the effects of some terms, for sets of their groups that meet in the data.

        Effects of a quadrature are taken as independent of the others.
        """

        def block(one: int, other: int) -> Array:
            names = self.terms[one].name, self.terms[other].name
            if self.mode is not None and set(names) <= self._places.keys():
                rows, columns = (
                    self._places[names[0]][groups[one]],
                    self._places[names[1]][groups[other]],
                )
                places = np.broadcast_arrays(rows[:, :, None], columns[:, None])
                precision = self.mode.precision
                own = precision.inverse[precision.sparsity.position(*places)]
            elif one == other:
                own = self._integrated(self.terms[one])[1][groups[one]]
            else:
                own = np.zeros((len(groups[one]), self.terms[one].axes, self.terms[other].axes))
            return self._roots[one] @ own @ self._roots[other].T

        return np.block([[block(one, other) for other in groups] for one in groups])

    def shifts(self) -> dict[str, Array]:
        """Give what the effects add to each predictor."""
        found, logits = dict[str, Array](), self.logits
        terms = on_columns(self.terms, self._base, logits.predictor.layout)
        fixed = logits.predictor.at(logits.tuning[0])
        for term, effects in zip(terms, self.effects, strict=True):
            (z,) = term.columns(fixed, logits.x, logits.tuning)
            shift = (effects.T[:, term.codes] * z).sum(axis=0)
            found[term.predictor] = found.get(term.predictor, 0.0) + shift
        return found


def with_slopes(
    likelihood: Batch, point: Array, read: Callable[[Posterior], Sequence[Array]]
) -> tuple[Posterior, list[Array]]:
    """Give the posterior at a point, and the slopes in the parameters of arrays `read` off it."""

    def at(params: Array, near: Posterior | None) -> Posterior:
        return likelihood.latent.posterior(next(likelihood.logits(params[None])), near)

    posterior, room = at(point, None), likelihood.parameters.bounds[1] - point
    values = read(posterior)
    slopes = [np.zeros((*part.shape, len(point))) for part in values]
    for j in np.flatnonzero(~likelihood.held(point[None])[0]):
        step = min(STEP, room[j] / 100)
        moved = read(at(point + step * np.eye(len(point))[j], posterior))
        for slope, new, old in zip(slopes, moved, values, strict=True):
            slope[..., j] = (new - old) / step
    return posterior, slopes


def working_cells(
    posterior: Posterior, directions: Array, cells: Array, values: Array
) -> tuple[Array, Array]:
    """Give `Likelihood.by_cell` for trials that share random effects, from PQL's working model.

    A trial's working residual counts its effects' shift of the logit too, and its pull on the
    coefficients is that of generalised least squares (Breslow and Clayton 1993).
    """
    assert posterior.mode is not None
    logits, shift = posterior.logits, posterior.shifts()[TRIALS]
    problem, precision = posterior.mode.point.problem, posterior.mode.precision
    link, used, rates = logits.predictor.link, logits.predictor.used, lapse_rates(logits.own)
    response = response_at(link, logits.eta + shift, logits.y, used, rates)
    (residual,), (weight,) = response.residual, response.weight
    columns = directions[: logits.design.shape[1]].T @ logits.design[0]
    pulls = (problem.total(problem.channels.collect(problem.z, weight * x)) for x in columns)
    influence = (columns - [problem.shifts(precision.solve(v))[TRIALS] for v in pulls]).T
    rows = [totals(influence * (weight * column)[:, None], values[cells]) for column in columns]
    return totals(influence * (residual + weight * shift)[:, None], cells), np.stack(rows, 1)
