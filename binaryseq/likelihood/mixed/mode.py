"""The conditional mode of one data set's effects, and Laplace's approximation there.

`laplace` has the formula. With an inner quadrature, w are the posterior weights of its nodes, s
their scores in u, and d = s - E s. Then minus the second derivative of l is E[Z'WZ] - E[d d'].
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.likelihood.latent import (
    TRIALS,
    EachTrial,
    Lapses,
    Latent,
    Logits,
    SiteLogits,
    as_one,
    lapse_rates,
    response_at,
)
from binaryseq.likelihood.mixed.conditional import (
    Columns,
    Conditional,
    OfStates,
    OfTrials,
    OfZeroInflated,
)
from binaryseq.likelihood.mixed.drift import Autoregression
from binaryseq.likelihood.mixed.layer import block_sizes
from binaryseq.likelihood.mixed.precision import Factorised, Independent
from binaryseq.likelihood.mixed.quadrature import Quadrature
from binaryseq.likelihood.mixed.rules import REACH, Nodes, weighed
from binaryseq.likelihood.mixed.structure import Structure
from binaryseq.likelihood.mixed.terms import Loaded

# The most steps of a search.
STEPS = 80
# An old factorisation serves while each step is at most this share of the last.
CONTRACTION = 0.1
# A shorter step is sure to climb, and leaves the nodes of a quadrature where they are.
SHORT = 0.02
# Under the plain logit, a step this long is sure to climb too.
SURE = 0.5
# An empty history's likelihood is not log-concave, so a mode can be flatter than the prior. With
# less than this share of the prior's curvature, the approximation runs up without limit, and fails.
LEAST_CURVATURE = 0.1


class Problem:
    """The posterior of u, for one data set at given parameters."""

    def __init__(
        self, structure: Structure, base: Latent, inner: Quadrature | None, logits: Logits
    ) -> None:
        self.structure, self.base, self.inner, self.logits = structure, base, inner, logits
        self.bare = logits.bare()
        self.others = {n: k for n, k in block_sizes(base, logits).items() if n not in logits.sites}
        self.channels = structure.channels(sum(self.others.values()))
        self.loaded = [term.loaded(logits) for term in structure.terms]
        columns = [row for z, matrix, _ in self.loaded for row in matrix[0].T @ z[0]]
        self.z: Columns = np.array(columns) if self.channels.single else columns
        self.eta = np.concatenate([logits.eta[0], *(part.eta[0] for part in logits.sites.values())])
        self.scale = max(1.0, *(np.abs(matrix).max() for _, matrix, _ in self.loaded))
        self.concave = base.concave and logits.predictor.link.name == "logit"
        self.prior: Autoregression | Independent = Independent()
        if structure.drift:
            self.prior = Autoregression(structure.layout, logits.own["rho"][0])

    def shifts(self, u: Array) -> dict[str, Array]:
        """Give what the effects add to each predictor."""
        shift = self.channels.spread(self.z, self.by_channel(u))
        return {name: shift[span] for name, span in self.structure.spans.items()}

    def total(self, by_channel: Array) -> Array:
        """Sum values of the units' channels into u."""
        size = len(self.structure.sparsity.component)
        return self.channels.scattered(by_channel, self.channels.of_runs, size)

    def by_channel(self, u: Array) -> Array:
        return self.channels.gathered(u, self.channels.of_runs)

    def prior_times(self, u: Array) -> Array:
        n = len(self.structure.sparsity.leading)
        return np.concatenate([self.prior.times(u[:n]), u[n:]])

    def _logits(self, eta: Array) -> Logits:
        spans, logits = self.structure.spans, self.bare.rows(np.zeros(len(eta), dtype=int))
        sites = {name: SiteLogits(x, eta[:, spans[name]]) for name, (x, _) in logits.sites.items()}
        return logits._replace(eta=eta[:, spans[TRIALS]], sites=sites)

    def _residuals(self, eta: Array) -> tuple[Array, Array]:
        found = as_one(self.base.integrate(self._logits(eta)))
        trials = found.information(np.ones(found.value.shape))[1]
        others = found.score.reshape(len(eta), -1)
        return found.value, np.hstack([trials, *found.site_residuals(), others])

    def _conditional(self, eta: Array) -> Conditional:
        if not isinstance(self.base, EachTrial | Lapses):
            if zero_inflated := self.base.zero_inflated(self._logits(eta)):
                return OfZeroInflated(self.channels, self.z, zero_inflated)
            return OfStates(self.channels, self.z, self._residuals, eta)
        predictor, rates = self.logits.predictor, lapse_rates(self.logits.own)
        respond = partial(
            response_at, predictor.link, y=self.logits.y, used=predictor.used, rates=rates
        )
        return OfTrials(self.channels, self.z, respond, eta, expected=self.inner is None)

    @cached_property
    def inner_loaded(self) -> list[Loaded]:
        return [term.loaded(self.logits) for term in self.inner.ordered] if self.inner else []

    @cached_property
    def inner_axes(self) -> list[tuple[slice, Array, Array]]:
        """The span, the groups and the column of each axis of the quadrature."""
        terms = zip(self.inner.ordered if self.inner else (), self.inner_loaded, strict=True)
        return [
            (self.structure.spans[term.predictor], term.codes, column)
            for term, (z, matrix, _) in terms
            for column in matrix[0].T @ z[0]
        ]

    def at(self, u: Array, nodes: Nodes | None = None) -> Point:
        """Evaluate. A quadrature is centred afresh, unless its `nodes` are given."""
        eta, inner = self.eta + self.channels.spread(self.z, self.by_channel(u)), self.inner
        if inner is None:
            conditional = self._conditional(eta[None])
            return Point(self, u, conditional, None, np.ones((1, 1)), None)

        def heights(nodes: Nodes) -> tuple[Conditional, Array]:
            moved = np.tile(eta, (nodes.u.shape[2], 1))
            for (span, codes, z), values in zip(self.inner_axes, nodes.u[0].T, strict=True):
                moved[:, span] += z * values.take(codes, axis=1)
            conditional = self._conditional(moved)
            return conditional, inner.members(conditional.value).T[None]

        if nodes is None:
            peak, loadings = inner.peak(self.bare.shifted(self.shifts(u)))
            how = loadings, inner.accuracy, inner.log_concave
            nodes, conditional, value, weights = peak.integral(heights, *how)
        else:
            conditional, values = heights(nodes)
            value, weights = weighed(values, nodes)
        return Point(self, u, conditional, value[0], weights[0].T, nodes)

    def mode(self, near: Mode | None, nearby: bool, tolerance: float) -> Mode:
        """Climb by Newton's steps, which each component shortens where they fail."""
        component = self.structure.sparsity.component
        if near is None:
            here = self.at(np.zeros(len(component)))
        else:
            here = self.at(near.point.u, near.point.nodes if nearby else None)
        precision, fresh, last = near and near.exact, False, np.inf
        share = np.ones(self.structure.sparsity.components)
        for _ in range(STEPS):
            if precision is None:
                precision, fresh = here.damped(), True
            step = precision.solve(here.gradient)
            if not (length := np.abs(step).max() * self.scale) > tolerance:
                break
            if not fresh and length > min(CONTRACTION * last, 1.0):
                precision = None
                continue
            step *= share[component] * min(1.0, 2 * REACH / length)
            trial = self.at(here.u + step, here.nodes if length < SHORT else None)
            doubtful = length >= (SURE if self.concave else SHORT)
            if doubtful and (worse := ~(trial.height > here.height - 1e-5)).any():
                share[worse] /= 4
                precision = precision if fresh else None
                continue
            here, fresh, last, share = trial, False, length, np.minimum(2 * share, 1.0)
        return Mode.of(here, converged=length < SHORT)


@dataclass(frozen=True, eq=False)
class Point:
    """The posterior at one u. `value` and the (nodes, groups) `weights` are the quadrature's.

    Without one, each unit is a group with a single node.
    """

    problem: Problem
    u: Array
    conditional: Conditional
    value: Array | None
    weights: Array
    nodes: Nodes | None

    @cached_property
    def unit_weights(self) -> Array:
        if (groups := self.problem.structure.groups) is None:
            return np.ones((1, self.problem.channels.units))
        return self.weights[:, groups]

    @cached_property
    def height(self) -> Array:
        """The log posterior of each component."""
        structure = self.problem.structure
        value = self.conditional.value[0] if self.value is None else self.value
        penalty = np.bincount(
            structure.sparsity.component, self.u * self.problem.prior_times(self.u)
        )
        return structure.by_group_component(value) - penalty / 2

    @cached_property
    def _scores(self) -> Array:
        return self.problem.channels.collect(self.problem.z, self.conditional.residual)

    @cached_property
    def gradient(self) -> Array:
        scores = self._scores
        mean = (
            scores[0] if self.nodes is None else np.einsum("qcu,qu->cu", scores, self.unit_weights)
        )
        return self.problem.total(mean) - self.problem.prior_times(self.u)

    @cached_property
    def departures(self) -> Array:
        """Each d, as (groups, channels, nodes)."""
        _, sums, positions = self.problem.structure.in_groups
        scores = sums(self._scores.reshape(len(self.weights), -1)).T.reshape(
            *positions.shape[:2], -1
        )
        return scores - np.matvec(scores, self.weights.T)[..., None]

    @cached_property
    def _exact_data(self) -> Array:
        return self._data(exact=True)

    def data(self, exact: bool) -> Array:
        """Give the data's part of the precision, in its flat form."""
        return self._exact_data if exact or self.conditional.observed else self._data(exact=False)

    def _data(self, exact: bool) -> Array:
        structure, channels = self.problem.structure, self.problem.channels
        curvature = self.conditional.curvature(self.unit_weights, exact)
        total = channels.scattered(curvature, structure.positions, structure.sparsity.size)
        if self.nodes is not None:
            spread = (self.departures * self.weights.T[:, None]) @ self.departures.mT
            total -= np.bincount(structure.in_groups[2].ravel(), spread.ravel(), len(total))
        return total

    def factorised(self, exact: bool, ridge: float = 0.0) -> Factorised | None:
        """Give the precision; None unless it is positive definite."""
        try:
            return Factorised(
                self.problem.structure.sparsity, self.problem.prior, self.data(exact), ridge
            )
        except np.linalg.LinAlgError:
            return None

    def damped(self) -> Factorised:
        """Give a precision that is positive definite, by Levenberg's ridge if it must."""
        found, ridge = self.factorised(exact=True), 1.0 if self.conditional.observed else 0.0
        while found is None and ridge < 1e12:
            found, ridge = self.factorised(False, ridge), max(4 * ridge, 1.0)
        sparsity = self.problem.structure.sparsity
        return found or Factorised(sparsity, self.problem.prior, np.zeros(sparsity.size))


class Mode(NamedTuple):
    """`exact` is the precision at the mode, and `precision` is the one in the determinant."""

    point: Point
    exact: Factorised
    precision: Factorised
    value: Array

    @property
    def closed_form(self) -> bool:
        """Whether the trials are independent given u, with no quadrature inside."""
        return isinstance(self.point.conditional, OfTrials) and self.point.nodes is None

    def coefficient_information(self) -> Array:
        """Give ``X'WX - X'WZ H^-1 Z'WX``, which is minus the Hessian less the determinant's."""
        problem, conditional = self.point.problem, self.point.conditional
        assert isinstance(conditional, OfTrials)
        (design,), (weight,) = problem.logits.design, conditional.response.curvature
        pulls = np.array([problem.total(problem.z * (weight * x)) for x in design])
        return (design * weight) @ design.T - pulls @ np.transpose([*map(self.exact.solve, pulls)])

    @classmethod
    def of(cls, point: Point, converged: bool) -> Mode:
        exact = point.factorised(exact=True)
        precision = exact if point.conditional.observed else point.factorised(exact=False)
        sound = isinstance(point.conditional, OfTrials) or point.factorised(True, -LEAST_CURVATURE)
        if not (exact and precision and converged and sound):
            return cls(point, damped := point.damped(), damped, np.full(len(point.height), -np.inf))
        return cls(point, exact, precision, point.height - precision.log_determinant / 2)
