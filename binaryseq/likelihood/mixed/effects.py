"""Normal random effects in any predictors of any model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit, null_space
from binaryseq.likelihood.latent import (
    TRIALS,
    Batch,
    Latent,
    Logits,
    Marginal,
    Moments,
    Own,
    signatures,
)
from binaryseq.likelihood.mixed import search
from binaryseq.likelihood.mixed.chart import Chart
from binaryseq.likelihood.mixed.choice import IntegrationRule
from binaryseq.likelihood.mixed.covariance import SINGULAR, Covariance
from binaryseq.likelihood.mixed.drift import RHO, simulate_ar1
from binaryseq.likelihood.mixed.laplace import Laplace
from binaryseq.likelihood.mixed.layer import Layer, block_sizes
from binaryseq.likelihood.mixed.loadings import Loadings
from binaryseq.likelihood.mixed.posterior import Posterior, working_cells
from binaryseq.likelihood.mixed.rules import SIGMA_LIMIT, Accuracy
from binaryseq.likelihood.mixed.terms import Effects, selected
from binaryseq.series import Layout, Predictor, Process
from binaryseq.tables import constant_within

# The posterior SD whose rule is long enough to find a mode, with one effect. Longer ones add only
# the last digits.
SCOUTING = 0.45
# The greatest SD of a slope, in logits at its column's root mean square.
SPREAD_LIMIT = 1000.0


@dataclass(frozen=True, eq=False)
class RandomEffects(Layer):
    """The `base` with random `terms`, and any coefficients that `drift` in each sequence.

    `units` has the connected component of each trial, and `limits` the greatest SD of each effect.
    `nodes` is the least on an axis of a quadrature, or 1 for Laplace's approximation throughout.
    """

    predictor: Predictor
    terms: tuple[Effects, ...]
    units: Array
    limits: Sequence[float]
    drift: Effects | None = None  # with a group for each trial
    nodes: int = 0
    widest: float = np.inf  # see `Accuracy`
    only_modes: bool = False  # whether a fit is wanted only as a start, and needs no Hessian
    given: Latent | None = None  # an `integrator` to use in place of the usual one

    @cached_property
    def all_terms(self) -> tuple[Effects, ...]:
        """Those and any drift."""
        return (*self.terms, self.drift) if self.drift else self.terms

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(tuple(size for term in self.terms for size in term.runs))

    @cached_property
    def _with_drift(self) -> Covariance:
        return Covariance(tuple(size for term in self.all_terms for size in term.runs))

    @cached_property
    def blocks(self) -> dict[str, Block]:
        drifting, limits = self.drift.axes if self.drift else 0, np.array(self.limits)
        return {
            "sigma": Block(len(limits), list(-limits), list(limits), start=0.5, even=True),
            "correlation": Block(len(self.covariance.pairs[0]), -1.0, 1.0),
            "drift": Block(drifting, -SIGMA_LIMIT, SIGMA_LIMIT, start=0.4, even=True),
            "rho": Block(drifting, *RHO, start=0.98),
        } | self.base.blocks

    @cached_property
    def integrator(self) -> Latent:
        """The latent part that integrates the effects out, as a function of their loadings."""
        accuracy = Accuracy(self.nodes, self.widest)
        rule = IntegrationRule(self.predictor, self.units, bool(self.drift), accuracy)
        return self.given or rule.integrator(self.base, self.all_terms)

    def check(self) -> None:
        """Refuse a design that is past the size limits."""
        if isinstance(self.integrator, Laplace):
            self.integrator.structure.channels(0)

    @property
    def approximate(self) -> bool:
        """Whether it takes Laplace's approximation."""
        return isinstance(self.integrator, Laplace)

    @property
    def linked(self) -> int:
        """The most effects that Laplace's approximation takes together, as a dense block."""
        own = self.integrator
        return own.structure.sparsity.width if isinstance(own, Laplace) else 0

    @property
    def method(self) -> str:
        """How the effects are integrated out, in words."""
        if not isinstance(own := self.integrator, Laplace):
            return "adaptive Gauss-Hermite quadrature"
        if own.inner is None and own.base is self.base:
            return "Laplace's approximation"
        return (
            "adaptive quadrature for the smallest groups, and Laplace's approximation for the rest"
        )

    @property
    def one_intercept(self) -> bool:
        """Whether that is all that there is, in a model that hides nothing else."""
        plain = self.base.concave and len(self.limits) == 1 and not self.approximate
        return plain and not any(s is not None for s in self.terms[0].schemes)

    @cached_property
    def effort(self) -> int:  # type: ignore[override]
        return Latent.effort if self.one_intercept else 10 * Latent.effort

    @cached_property
    def breadth(self) -> int:  # type: ignore[override]
        if not self.site_predictors:
            return 1
        shared = self.base.shares_trials and all(term.predictor != TRIALS for term in self.terms)
        return self.base.breadth * (3 if shared else 16 * len(self.terms))

    @cached_property
    def exchangeable(self) -> bool:  # type: ignore[override]
        if not self.one_intercept:
            return False
        (term,), owner = self.terms, self.predictor.layout.owner
        own = np.c_[term.codes, term.values[0]][self.predictor.used]
        return not any(len(constant_within(v, owner[self.predictor.used])[1]) for v in own.T)

    def loadings(self, logits: Logits) -> tuple[Logits, Loadings]:
        """Add the loadings to `logits.own`, as the `integrator` takes them."""
        loadings = Loadings.of(self.all_terms, self._with_drift, logits)
        return logits._replace(own={**logits.own, **loadings.values}), loadings

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        (logits, loadings), design = self.loadings(logits), {TRIALS: logits.design.shape[1]}
        inner, outer = (design | block_sizes(part, logits) for part in (self.integrator, self))
        return map(loadings.chained(inner, outer), self.integrator.integrate(logits))

    def posterior(self, logits: Logits, near: Posterior | None = None) -> Posterior:
        """Give that of one data set's effects."""
        logits, loadings = self.loadings(logits)
        return Posterior(self.integrator, self.all_terms, logits, loadings.root[0][0], near)

    @cached_property
    def by_laplace(self) -> Self:
        """The same with Laplace's approximation throughout."""
        return replace(self, nodes=1)

    def by_cell(
        self, likelihood: Batch, point: Array, directions: Array, cells: Array, values: Array
    ) -> tuple[Array, Array]:
        logits = next(likelihood.logits(point[None]))
        return working_cells(self.by_laplace.posterior(logits), directions, cells, values)

    def moments(self, logits: Logits) -> Moments | None:
        if not self.exchangeable or logits.predictor.link.name != "logit":
            return None
        plain = (self.terms[0].values == 1).all()
        return self.integrator.moments(self.loadings(logits)[0]) if plain else None

    def tuned(self, predictor: Predictor) -> bool:
        return any(own for term in self.all_terms for *_, own in term.histories(predictor))

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Self:
        base = self.base.select(predictor, sequences, trials)
        units = Effects(TRIALS, -1, self.units, np.empty((0, len(self.units))), ())
        *terms, units = selected(
            [*self.terms, units], self.base, base, predictor.layout, (sequences, trials)
        )
        drift = self.drift and replace(self.drift.taken(trials), codes=np.arange(len(trials)))
        kept = replace(self, base=base, predictor=predictor, terms=tuple(terms), drift=drift)
        return replace(kept, units=units.codes)

    def kinds(self, layout: Layout) -> Array | None:
        if self.approximate or not np.array_equal(self.units, layout.owner):
            return None
        own = (t for t in self.terms if t.predictor == TRIALS and t.count == len(layout.lengths))
        rows = [row for term in own for row in term.values]
        if len(rows) < len(self.limits):
            return None
        # Without sites the base's units are trials, and it takes nothing from a sequence.
        kinds = self.base.kinds(layout) if self.site_predictors else np.uint64(0)
        return None if kinds is None else kinds + signatures(layout, rows)

    def held(self, own: Own) -> Own:
        singular = self.covariance.least(own["correlation"]) < SINGULAR
        hidden = self.covariance.hidden(own["sigma"])
        return {"correlation": singular | hidden, "rho": own["drift"] == 0}

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        plain = likelihood.under(self.base, 0.0, likelihood.design)
        rest = likelihood.parameters.positions(*plain.parameters.blocks)
        flat, free = (
            (v @ null_space(np.delete(v, rest, axis=0), 1e-6))[rest] for v in (flat, free)
        )
        return np.eye(likelihood.k)[:, rest] @ plain.undetermined(params[rest], flat, free)

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return likelihood.definite_information(fit)

    def notes(self, likelihood: Batch, fit: Fit | None) -> list[str]:
        found = ["With random effects both information options use minus the Hessian."]
        varies = fit and self.one_intercept and likelihood.own(fit.params)["sigma"].any()
        if fit and varies and np.linalg.eigvalsh(fit.hessian[0])[-1] > 1e-9:
            found.append("Here it is not positive definite, so sigma is treated as known.")
        return found

    @cached_property
    def scout(self) -> Self:
        """Take short rules, or Laplace's approximation for them where no state can mislead it."""
        if self.only_modes or self.one_intercept:
            return self
        if not self.approximate:
            widest = SCOUTING / len(self.limits) ** 2
            return replace(self, nodes=0, widest=widest, only_modes=True)
        plain = cast("Laplace", self.integrator).inner is None or self.site_predictors
        return replace(self, nodes=self.nodes if plain else 1, only_modes=True)

    @property
    def warm(self) -> Self:
        own = self.integrator
        return replace(self, given=replace(own, memory=[])) if isinstance(own, Laplace) else self

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        quicker = self.scout.nodes != self.nodes or self.scout.widest < self.widest
        return search.maximum(likelihood, constraint, start, self.scout if quicker else None)

    def climb(
        self,
        likelihood: Batch,
        constraint: Constraint,
        starts: list[Array],
        origin: Fit | None = None,
    ) -> Fit:
        chart, integrator = Chart(likelihood, self.covariance, constraint), self.integrator
        if not isinstance(integrator, Laplace):
            return chart.climb(starts)

        def remembering() -> tuple[Batch, ...]:
            exact = replace(integrator, memory=[])
            guide = replace(exact, guiding=True)
            if integrator.inner is not None and integrator.base is self.base:
                guide = replace(
                    cast("Laplace", self.by_laplace.integrator), memory=[], guiding=True
                )
            quick = replace(exact, hessians=False)
            ways = quick, guide, guide if self.only_modes else exact
            parts = (replace(self, given=own) for own in ways)
            design = None if likelihood.predictor.estimated else likelihood.design
            return tuple(likelihood.under(part, likelihood.enough, design) for part in parts)

        return chart.climb_by_secants(starts, remembering, origin)

    def _drawn(
        self, process: Process, own: Own, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[Effects, Array]]:
        """Yield each term with its (size, effects, entries) draws."""
        sigma, layout = np.r_[own["sigma"], own["drift"]], process.predictor.layout
        root = self._with_drift.root(sigma[None], own["correlation"][None])[0][0]
        for term in self.all_terms:
            if term is self.drift:
                u = np.stack([simulate_ar1(layout, rho, size, rng) for rho in own["rho"]], axis=1)
            else:
                u = rng.normal(size=(size, term.axes, term.count))
            count = len(term.values)
            # Swapping 0 and 1 mirrors every effect but those on a history.
            signs = [
                process.orientation if s is None else 1.0 for s in term.schemes or [None] * count
            ]
            u = u * np.array(signs)[:, None]
            yield term, (root[:count, :count] @ u).take(term.codes, axis=-1) * term.values
            root = root[count:, count:]

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        predictor, slopes = process.predictor, dict[int, Array]()
        shifts = dict[str, Array | float]({TRIALS: process.shift, **process.site_shifts})
        for term, effects in self._drawn(process, own, size, rng):
            for j, history, place, _ in term.histories(predictor):
                if history.source is None:  # this history is made as the responses are
                    slopes[place], effects[:, j] = slopes.get(place, 0.0) + effects[:, j], 0.0
                else:
                    effects[:, j] *= history.lagged(predictor.x[None])
            shifts[term.predictor] = shifts.get(term.predictor, 0.0) + effects.sum(axis=1)
        shift = shifts.pop(TRIALS)
        process = replace(process, shift=shift, slopes=slopes, site_shifts=shifts)
        return self.base.simulate(process, own, size, rng)
