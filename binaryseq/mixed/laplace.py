"""Random terms and drift, integrated by Laplace's approximation as lme4 does.

With lapses the determinant has the expected weights, since the observed ones can be negative.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.latent import SIGMA_LIMIT, Batch, Logits, Own
from binaryseq.mixed.chart import Chart
from binaryseq.mixed.covariance import SINGULAR, Covariance
from binaryseq.mixed.differenced import STEP, Differenced, Scores
from binaryseq.mixed.drift import RHO, drift_blocks, wandering
from binaryseq.mixed.link import Response, lapse_block, lapsed, response_at
from binaryseq.mixed.slopes import Slopes
from binaryseq.mixed.system import Solution, System
from binaryseq.mixed.tree import Tree
from binaryseq.series import Predictor, Process

# That of a standard deviation, in logits at its column's root mean square.
SPREAD_LIMIT = 1000.0
# The search for a mode ends with a step in the shifts of this size, or after so many steps.
LAST, MODE_STEPS = 1e-7, 60


class Mode(NamedTuple):
    """The effects at their posterior mode, and the columns on which they act."""

    solution: Solution
    z: Array


@dataclass(frozen=True, eq=False)
class Laplace(Differenced):
    """The effects of a `tree` on some `slopes`, and a drift within each sequence if asked for."""

    tree: Tree
    slopes: Slopes
    covariance: Covariance
    drift: bool

    @property
    def blocks(self) -> dict[str, Block]:
        drift, size = drift_blocks(self.drift), self.covariance.size
        return {
            "sigma": Block(size, -SPREAD_LIMIT, SPREAD_LIMIT, start=0.35, even=True),
            "correlation": Block(len(self.covariance.pairs[0]), -1.0, 1.0),
            "drift": replace(drift["drift"], lower=-SIGMA_LIMIT, start=0.4, even=True),
            "rho": drift["rho"],
            "lapse": lapse_block(self.lapse),
        }

    def steps(self, own: Own) -> Own:
        return {**super().steps(own), "rho": 10 * STEP * (1 - own["rho"])}

    def response(self, logits: Logits, shift: Array) -> Response:
        return response_at(logits.eta + shift, logits.y, logits.predictor.used, logits.own["lapse"])

    def system(self, logits: Logits, z: Array, weights: Array) -> System:
        prior = self.covariance.matrix(logits.own)
        return System(self.tree, z, prior, logits.predictor.layout, logits.own, weights)

    def _random_design(self, logits: Logits) -> Array:
        """Give Z, the columns on which the effects act."""
        predictor, x = logits.predictor, logits.x
        if not self.tuned(predictor):
            return self.slopes.columns(predictor, x)
        return np.vstack([self.slopes.columns(predictor.at(point), x) for point in logits.tuning])

    def mode(self, logits: Logits, near: Mode | None) -> Mode:
        """Find it by Newton's method, of which one step is enough from `near`."""
        z = near.z if near and not self.tuned(logits.predictor) else self._random_design(logits)
        if near is None:
            return Mode(self._from_zero(logits, z), z)
        link = self.response(logits, shift := near.solution.shift)
        system = self.system(logits, z, link.curvature)
        return Mode(system.solve(link.residual + link.curvature * shift), z)

    def shifts(self, logits: Logits) -> Array:
        return self.mode(logits, None).solution.shift

    def gls_design(self, logits: Logits, columns: Array, weight: Array) -> Array:
        system = self.system(logits, self._random_design(logits), weight[None])
        return columns - np.vstack([system.solve((weight * x)[None]).shift for x in columns])

    def tuned(self, predictor: Predictor) -> bool:
        return self.slopes.tuned(predictor)

    def _from_zero(self, logits: Logits, z: Array) -> Solution:
        """Climb each unit's posterior, in which the prior's penalty is ``dual @ shift / 2``."""
        units, (shift, dual) = self.units, np.zeros((2, *logits.eta.shape))
        link, shape = self.response(logits, shift), (len(shift), units.count)
        # With lapses the curvature can be negative, so it is `raised` until steps succeed.
        share, raised = np.ones(shape), np.full(shape, float(bool(self.lapse)))
        for _ in range(MODE_STEPS):
            weights = link.curvature
            if raised.any():
                weights = weights + units.spread(raised) * np.maximum(link.weight - weights, 0.0)
            solution = self.system(logits, z, weights).solve(link.residual + weights * shift)
            step = solution.shift - shift
            if not (length := np.abs(step).max()) > LAST and not raised.any():
                break
            change, worse = link.residual - weights * step - dual, np.zeros(shape, dtype=bool)
            if length > (1e-3 if self.lapse else 1.0):  # a shorter step is sure to climb
                step, change = (units.spread(share) * part for part in (step, change))
                gain = self.response(logits, shift + step).value - link.value
                worse = units(gain - (dual * step + change * (shift + step)) / 2) < -1e-9
                step, change = (units.spread(~worse) * part for part in (step, change))
            shift, dual = shift + step, dual + change
            link = self.response(logits, shift)
            share = np.where(worse, share / 3, np.minimum(3 * share, 1))
            raised = np.where(
                worse, np.minimum(4 * raised + 0.1, 1), raised / 4 * (raised > 0.1)
            ) * bool(self.lapse)
        return solution

    def scores(self, logits: Logits, state: Mode | None) -> Scores:
        mode = self.mode(logits, state)
        (solution, z), units = mode, self.units
        link = self.response(logits, solution.shift)
        system = self.system(logits, z, link.weight)
        exact = self.system(logits, z, link.curvature) if self.lapse else system

        # The determinant pulls on each logit. The mode gives way by `moved`, and `extra` is left.
        of_weight = system.variance() / -2
        moved = exact.solve(pull := of_weight * link.weight_slope)
        extra = pull - link.curvature * moved.shift
        residual = link.residual + extra
        by_trial = logits.design * residual[:, None]
        if self.slopes.tuned(logits.predictor):
            in_z = residual[:, None] * system.by_trial(solution.paths[-1])
            in_z += link.residual[:, None] * system.by_trial(moved.paths[-1])
            in_z -= link.weight[:, None] * system.cross
            for row, point, slope in zip(by_trial, logits.tuning, in_z, strict=True):
                row[-len(point) :] += self.slopes.in_tuning(
                    logits.predictor, logits.x[0], point, slope
                )

        in_prior = system.levels.prior_slope(
            *(system.by_leaf(v, z) for v in (link.residual, extra))
        )
        parts = [
            units(by_trial),
            self.covariance.chain(in_prior, logits.own).swapaxes(1, 2),
            units(system.drift_slopes(solution, moved, link.residual, extra)),
            units(link.in_rates(moved.shift, of_weight)),
        ]
        value = np.empty(0)
        if state is None:
            value = (
                units(link.value - link.residual * solution.shift / 2) - system.log_determinant / 2
            )
        return Scores(value, np.concatenate(parts, axis=1), residual, mode)

    def held(self, own: Own) -> Own:
        singular = self.covariance.least(own["correlation"]) < SINGULAR
        hidden = self.covariance.hidden(own["sigma"])
        return {"correlation": singular | hidden, "rho": own["drift"] == 0}

    def starts(self, likelihood: Batch, plain: Array) -> list[Array]:
        parameters, other = likelihood.parameters, plain.copy()
        if self.drift:  # a slow drift and a fast one can each be a mode
            other[:, parameters["rho"]] = 0.998
        elif likelihood.predictor.memory > 3:  # as can dependence and differing rates
            other[:, parameters["dependence"]], other[:, parameters["sigma"]] = 0.0, 0.7
        return [plain, other][: 1 + (not np.array_equal(plain, other))]

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        fit = super().search(likelihood, constraint, start)
        for again in self._restarts(likelihood, constraint, fit) if start is None else ():
            other = likelihood.climb(constraint, [again])
            rows = np.flatnonzero(other.value > fit.value + 1e-6)
            fit = fit.replacing(rows, other[rows])
        return fit

    def _restarts(self, likelihood: Batch, constraint: Constraint, fit: Fit) -> Iterator[Array]:
        """Leave a variance of 0, where nothing moves the parameters that it hides."""
        parameters = likelihood.parameters
        drift, sigma, correlation = (parameters[n] for n in ("drift", "sigma", "correlation"))
        if not (fit.params[:, drift].all() or constraint.involves(drift)):
            again = fit.params.copy()  # a fast drift may have been missed
            again[:, drift], again[:, parameters["rho"]] = parameters.start[drift], RHO[0]
            yield again
        (first, second), vanished = self.covariance.pairs, fit.params[:, sigma] == 0
        if not (both := vanished[:, first] & vanished[:, second]).any():
            return
        # Two SDs that are each best at 0 may gain together. At 0 the Hessian in them is twice
        # their correlation times the slope in their covariance, whose top eigenvector is the way.
        again = fit.params.copy()
        again[:, correlation] = np.where(both, 0.5, again[:, correlation])
        slope = likelihood.at(again).hessian[:, sigma, sigma] * (2 - np.eye(self.covariance.size))
        gains, axes = np.linalg.eigh(slope * vanished[:, None] * vanished[:, :, None])
        if (gains[:, -1] > 1e-6).any():
            way = axes[..., -1]
            again[:, sigma] += parameters.start[sigma] * np.abs(way)
            signs = np.sign(way[:, first] * way[:, second])
            again[:, correlation] = np.where(both, signs, again[:, correlation])
            yield again

    def climb(self, likelihood: Batch, constraint: Constraint, starts: list[Array]) -> Fit:
        return Chart(likelihood, self.covariance, constraint).climb(starts)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        predictor, cuts = process.predictor, process.cuts(size, rng)
        sizes, axes = np.linalg.eigh(
            self.covariance.matrix({n: v[None] for n, v in own.items()})[0]
        )
        root = (axes * np.sqrt(np.maximum(sizes, 0.0))) @ axes.T
        effects = np.empty((size, *self.slopes.factors.shape))
        for level, part in zip(self.tree.levels, self.tree.own, strict=True):
            drawn = root[part, part] @ rng.normal(size=(size, part.stop - part.start, level.count))
            effects[:, part] = level.spread(drawn) * self.slopes.factors[part]
        slopes = {}
        for columns, place, term in self.slopes.histories(predictor):
            if term.source is None:
                slopes[place], effects[:, columns] = effects[:, columns].sum(axis=1), 0.0
            else:
                effects[:, columns] *= term.lagged(predictor.x[None])
        cuts -= effects.sum(axis=1)
        if self.drift:
            cuts -= wandering(predictor.layout, own, size, rng) * process.orientation
        return process.respond(lapsed(cuts, own["lapse"], process, rng), slopes=slopes)
