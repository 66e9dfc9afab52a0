"""A model's fits under one setting, each made once and only when needed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from binaryseq.basics import Array, Seed
from binaryseq.inference.fitting import (
    CROWD,
    Clusters,
    Constraint,
    Estimate,
    Fit,
    Independent,
    Parts,
    RobustVariance,
    Setting,
    slid,
    step_limit,
)
from binaryseq.inference.testing.decision import Decision, Request
from binaryseq.inference.testing.reference import Reference, replicate
from binaryseq.inference.testing.statistics import Comparison
from binaryseq.inference.testing.stopping import until_clear

# The largest share of the rows that a level of a large factor has, and of a model's columns that
# may be other than levels.
RARE = 0.2
# The comparisons that such a model keeps. Each holds several square matrices.
KEPT = 16

Finder = Callable[[Comparison], Fit]
# Working coefficients larger than this make a step.
STEEP = 8.0


class Fitted:
    """The fit of a model under a `restriction` on the user's parameters, and under hypotheses.

    `saved` is the estimate of an earlier fit, which needs no data. With `units`, estimates take
    their covariance from those; comparisons stay the model's own. `clusters` marks units that the
    user named. Units show any overdispersion themselves, so `scale` applies only without them. A
    `textbook` fit was asked for as "nonrobust".
    """

    def __init__(
        self,
        parts: Parts[Any, Any],
        restriction: Constraint | None = None,
        clusters: Clusters | None = None,
        firth: bool = False,
        saved: Estimate | None = None,
        start: Array | None = None,
        maxiter: int | None = None,
        units: Independent | None = None,
        scale: float = 1.0,
        textbook: bool = False,
    ) -> None:
        self.parts, self.restriction = parts, restriction or Constraint.none(len(parts.names))
        self.clusters, self.firth, self.units = clusters, firth, units
        self.scale, self.textbook = scale, textbook
        self._saved, self._start, self._maxiter = saved, start, maxiter
        self._comparisons: dict[bytes, Comparison] = {}
        self._replicates: dict[tuple[Any, ...], Array] = {}

    @classmethod
    def restore(cls, parts: Parts[Any, Any], state: dict[str, Any]) -> Fitted:
        clusters = state["clusters"] and Clusters(**state["clusters"])
        restriction, estimate = Constraint(*state["restriction"]), Estimate(**state["estimate"])
        units = state["units"] and Independent.restore(state["units"])
        if units and not clusters and parts.stored is not None:
            units = parts.units
        options = {name: state[name] for name in ("firth", "scale", "textbook")}
        return cls(parts, restriction, clusters, saved=estimate, units=units, **options)

    @property
    def options(self) -> dict[str, Any]:
        """What a refit under other restrictions keeps."""
        return {n: getattr(self, n) for n in ("clusters", "units", "firth", "scale", "textbook")}

    def state(self) -> dict[str, Any]:
        restriction = self.restriction.matrix, self.restriction.values
        # The units of "auto" follow from the data.
        units = self.units and (self.units if self.clusters else self.units.outline()).state()
        setting = self.options | {"units": units, "clusters": self.clusters and vars(self.clusters)}
        return {"estimate": vars(self.estimate), "restriction": restriction, **setting}

    def without_data(self) -> Fitted:
        """Keep the estimate, and of the units only their names and numbers."""
        clusters = self.clusters and replace(self.clusters, codes=self.clusters.codes[:0])
        parts, units = type(self.parts)(self.parts.spec, None), self.units and self.units.outline()
        options: dict[str, Any] = self.options | {"clusters": clusters, "units": units}
        return Fitted(parts, self.restriction, saved=self.estimate, **options)

    @property
    def corrected(self) -> bool:
        """Whether the sandwich has its small-sample corrections."""
        return self.clusters is None or self.clusters.correction != 1

    @cached_property
    def setting(self) -> Setting:
        maintained = self.parts.scaling.working(self.restriction)
        return Setting(maintained, None, self.firth, 1.0 if self.units else self.scale)

    @cached_property
    def fit(self) -> Fit:
        """The maximum of the likelihood, without any penalty."""
        # A likelihood may cache its fits, and one that was cut short must not outlive this one.
        likelihood = (self.parts if self._maxiter is None else self.parts.afresh()).likelihood
        with step_limit(self._maxiter):
            fit = likelihood.maximize(self.setting.maintained, self.parts.mode)
            if self._start is not None:
                fit = likelihood.climb(self.setting.maintained, [fit.params, self._start])
        return fit

    @cached_property
    def maximum(self) -> Estimate:
        setting = replace(self.setting, firth=False)
        return Estimate.of(self.parts.likelihood, self.fit, self.parts.scaling, setting)

    @cached_property
    def _plain(self) -> Estimate:
        """`maximum`, or the penalised fit if that was asked for."""
        if not self.firth:
            return self.maximum
        with step_limit(self._maxiter):
            fit = self.parts.likelihood.penalized(self.setting.maintained)
        return Estimate.of(self.parts.likelihood, fit, self.parts.scaling, self.setting)

    @cached_property
    def variance(self) -> RobustVariance:
        """The variation between the units, at the estimate."""
        assert self.units is not None
        likelihood, plain = self.parts.likelihood, self._plain
        return RobustVariance.of(likelihood, plain.point, plain.root, self.units, self.corrected)

    @cached_property
    def found(self) -> Estimate:
        """The estimate from the data at hand."""
        if self.units:
            return self._plain.robust(self.variance)
        return self._plain if self.textbook else replace(self._plain, df=self.parts.crossed_df)

    @property
    def crossed(self) -> bool:
        """Whether crossed random terms leave no units, and so set the degrees of freedom."""
        if self.units or self.textbook:
            return False
        return (self._saved.df if self._saved else self.parts.crossed_df) is not None

    def df(self, contrast: Array) -> float:
        """Give the degrees of freedom of a contrast's standard error; infinite without units."""
        if self.units is None or self.parts.stored is None or np.count_nonzero(contrast) < 2:
            return float(self.estimate.least_df(contrast))
        return self.variance.df(contrast @ self.found.outward)

    def measuring(self, contrast: Array) -> Independent | None:
        """Give the outermost grouping that measures the error of a contrast, if any does."""
        if self.units is None or self.parts.stored is None:
            return self.units
        variance: RobustVariance | None = self.variance
        white = contrast @ self.found.outward @ self.variance.basis
        while variance and not variance.measures(white[:, None] / np.linalg.norm(white)):
            variance = variance.inner
        return variance.units if variance else None

    @property
    def estimate(self) -> Estimate:
        """What the results report."""
        return self._saved or self.found

    @property
    def point(self) -> Array:
        """That estimate in the likelihood's coordinates, which a saved one need not be in."""
        return self.parts.scaling.inward @ self.estimate.finite

    def coefficient(self, contrast: Array) -> tuple[float, float]:
        """Give one contrast of the user's parameters, and its standard error."""
        (value,), (error,) = self.estimate.coefficients(contrast[None])
        return float(value), float(error)

    def fixed(self, contrasts: Array) -> Array:
        """Say which contrasts the fit's constraints determine."""
        working = contrasts @ self.estimate.outward
        free = Constraint(self.restriction.matrix @ self.estimate.outward, self.restriction.values)
        return np.linalg.norm(working @ free.basis, axis=1) < 1e-9 * np.linalg.norm(working, axis=1)

    def interior(self, contrast: Array) -> bool:
        """Whether a contrast has a standard error, and none of its parameters is on a bound."""
        bounded = (np.array(self.parts.parameters.bounds) == self.estimate.finite).any(axis=0)
        return self.coefficient(contrast)[1] > 0 and not bounded[contrast != 0].any()

    def on_boundary(self, contrast: Array) -> bool:
        """Whether a contrast's estimate is infinite or undetermined, or at an end of its range."""
        value = self.maximum.coefficients(contrast[None])[0][0]
        return not np.isfinite(value) or value in self.parts.parameters.range_of(contrast)

    @cached_property
    def levels(self) -> Array:
        """Mark the parameters that are levels of large factors, if the model is mostly those.

        Each moves on its own, so a fit that restricts only them needs no search, and goes on from
        the estimate. That fails if other covariates separate the data, or there are bounds.
        """
        parts, rare = self.parts, np.zeros(len(self.parts.names), dtype=bool)
        if parts.likelihood.k <= CROWD or parts.likelihood.bounds is not None:
            return rare
        for linear in parts.linear(parts):
            few = linear.design.sum(axis=0) <= RARE * len(linear.design)
            # The intercept is the level of the rows that have no other.
            if few.any() and (~linear.design[:, few].any(axis=1)).mean() <= RARE:
                few |= (linear.design == 1).all(axis=0)
            rare[linear.positions] = few
        steep = self.maximum.meets(np.eye(len(rare))[parts.slopes], self.maximum.flat).any()
        return rare & ~parts.slopes & (parts.slopes.mean() <= RARE and not steep)

    def local(self, contrast: Array) -> bool:
        """Whether a restriction of a contrast needs no search, as for one of `levels` alone."""
        unimodal = self.parts.likelihood.concave or self.parts.mode is not None
        if unimodal and not self.maximum.flat.size:
            return True
        return bool(self.levels.any()) and not contrast[~self.levels].any()

    def comparison(self, hypothesis: Constraint) -> Comparison:
        """Set the observed data against a hypothesis on the user's parameters."""
        if hypothesis.key not in self._comparisons:
            local = len(hypothesis) == 1 and self.local(hypothesis.matrix[0])
            if local and self.levels.any() and len(self._comparisons) >= KEPT:
                self._comparisons.clear()
            found = self.slid(hypothesis, self.fit) if local else self.given(hypothesis)
            self._comparisons[hypothesis.key] = found
        return self._comparisons[hypothesis.key]

    def given(self, hypothesis: Constraint, find: Finder | None = None) -> Comparison:
        """Do the same afresh. ``find(comparison)`` replaces the search for the restricted fit."""
        return _Observed(self, self.parts.scaling.working(hypothesis), find, self.setting)

    def slid(self, hypothesis: Constraint, *origins: Fit) -> Comparison:
        """Do so for a single restriction, whose fit goes on from the best of some `origins`."""
        return self.given(hypothesis, partial(_climbed_from, origins))

    def by_plain_sandwich(self, hypothesis: Constraint) -> Comparison:
        """Do so with the plain sandwich of the `clusters` in the score and Wald statistics."""
        own, setting = self.comparison(hypothesis), replace(self.setting, clusters=self.clusters)
        return _Observed(self, own.hypothesis, partial(_shared, own), setting)

    def replicates(self, observed: Comparison, request: Request, reference: Reference) -> Array:
        """Measure the reference's data sets: only once, unless the seed is a generator."""

        def some(count: int, rng: Seed) -> Array:
            part = replace(reference, total=count)
            return replicate(observed, part, request.measure, rng, request.n_jobs)

        def pvalue(rows: Array) -> float:
            return float(Decision(observed, request, rows).pvalue[0])

        def draw() -> Array:
            if reference.method == "exact":
                return some(reference.total, request.rng)
            sides = 1 + (request.alternative == "two-sided" and len(observed.hypothesis) == 1)
            return until_clear(some, pvalue, request, sides)

        if isinstance(request.rng, np.random.Generator):
            return draw()
        test = request.kind, request.information, request.rule, request.rng
        ending = (request.least or np.inf) < reference.total and (request.least, request.alpha)
        key = observed, *test, ending, reference.noun, reference.total
        if key not in self._replicates:
            self._replicates[key] = draw()
        return self._replicates[key]


def _climbed_from(origins: tuple[Fit, ...], observed: Comparison) -> Fit:
    null, (point,) = observed.hypothesis, origins[0].params
    starts = [slid(fit, null, observed.setting.maintained) for fit in origins]
    (row,), (value,) = null.matrix, null.values
    # A step in a covariate has no curvature to follow. It keeps its place if it is only stretched.
    if abs(row @ (step := point * (np.abs(point) > STEEP))) > STEEP * np.linalg.norm(row):
        starts.append(point + step * (value - row @ point) / (row @ step))
    return observed.likelihood.climb_from(origins[0], observed.null, starts)


def _shared(own: Comparison, _: Comparison) -> Fit:
    return own.restricted


class _Observed(Comparison):
    """The observed data, whose unrestricted fit all hypotheses share."""

    def __init__(
        self, fitted: Fitted, hypothesis: Constraint, find: Finder | None, setting: Setting
    ) -> None:
        super().__init__(fitted.parts.likelihood, hypothesis, setting)
        self._fitted, self._find = fitted, find

    @cached_property
    def unrestricted(self) -> Fit:
        return self._fitted.fit

    @cached_property
    def restricted(self) -> Fit:
        if not len(self.hypothesis):
            return self._fitted.fit
        return self._find(self) if self._find else self.likelihood.maximize(self.null)
