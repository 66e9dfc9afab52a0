"""The likelihood of binary series: a predictor, and a latent part that is integrated out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from binaryseq.basics import CHUNK, Array
from binaryseq.inference.fitting import (
    Block,
    Constraint,
    Derivatives,
    Fit,
    Likelihood,
    newton,
    totals,
)
from binaryseq.likelihood.latent.marginal import Marginal
from binaryseq.likelihood.latent.permuted import Moments, NullFit
from binaryseq.likelihood.latent.tally import Tally, distinct, signatures
from binaryseq.series import BLOCK, Layout, Predictor, Process

# Working parameters past this have run off towards a boundary.
FAR = 12.0
# The array elements of an evaluation from which a tally repays its making, and how many times
# smaller it must be.
TALLIED, SAVING = 3000, 1.25

# The name of the responses' own predictor. Those of sites go by the names of their blocks.
TRIALS = "trials"

type Own = Mapping[str, Array]


class SiteLogits(NamedTuple):
    """A predictor of the sites' states: its ([size,] k, entries) design and (size, entries) eta."""

    design: Array
    eta: Array


class Logits(NamedTuple):
    """A few data sets at some parameters: the predictor's part, and the latent part's `own`."""

    design: Array
    eta: Array
    y: Array
    own: Own
    predictor: Predictor
    x: Array  # the centred responses
    tuning: Array  # the values of any parameters of the weights
    sites: Mapping[str, SiteLogits]
    counts: Array | None = None  # how often each unit counts, if not once

    def bare(self) -> Logits:
        """Drop the columns, where no score in the coefficients is wanted."""
        sites = {name: SiteLogits(x[..., :0, :], eta) for name, (x, eta) in self.sites.items()}
        return self._replace(design=self.design[:, :0], sites=sites)

    def shifted(self, shifts: Mapping[str, Array]) -> Logits:
        """Add to some of the predictors."""
        sites = {n: SiteLogits(x, eta + shifts.get(n, 0.0)) for n, (x, eta) in self.sites.items()}
        return self._replace(eta=self.eta + shifts.get(TRIALS, 0.0), sites=sites)

    def rows(self, rows: Array) -> Logits:
        """Pick or repeat data sets."""
        arrays = {name: getattr(self, name)[rows] for name in ("design", "eta", "y", "x", "tuning")}
        sites = {
            name: SiteLogits(x if x.ndim == 2 else x[rows], eta[rows])
            for name, (x, eta) in self.sites.items()
        }
        own = {name: values[rows] for name, values in self.own.items()}
        return self._replace(**arrays, own=own, sites=sites, counts=None)

    def weights(self, part: Marginal) -> Array:
        """Give the `counts` of a run of units."""
        return np.ones(part.value.shape) if self.counts is None else self.counts[:, part.units]


class ZeroInflated(NamedTuple):
    """Units whose log-likelihood is ``F(sum of s) + sum of h``, with an s and an h of each entry.

    F is the identity or log(1 + exp), so its slope is the chance that the unit is `occupied`.
    Arrays are (size, units) or (size, entries), with the predictors' entries end to end.
    """

    value: Array
    occupied: Array
    doubt: Array  # occupied (1 - occupied)
    slope: Array  # that of s
    residual: Array  # that of the log-likelihood
    bends: Callable[[float], tuple[Array, Array]]  # minus s'' and h'', with the entries shifted


class Latent(ABC):
    """What is not seen. A subclass says how to integrate it out, and how to draw it."""

    # Whether, without dependence, it leaves the trials of a sequence exchangeable.
    exchangeable = False
    # The work of one refit, in permutations.
    effort = 200
    # The copies of each trial that one evaluation holds.
    breadth = 1
    # Whether, under fixed weights, the likelihood has one mode.
    concave = False
    # Whether `Logits.sites` may have several rows for each one of the trials.
    shares_trials = False

    @property
    def site_predictors(self) -> Mapping[str, Predictor]:
        """Those of its blocks that are the coefficients of a predictor, as `Logits.sites` has."""
        return {}

    def site_logits(self, own: Own) -> dict[str, SiteLogits]:
        parts = self.site_predictors.items()
        return {n: SiteLogits(p.covariates, own[n] @ p.covariates + p.offset) for n, p in parts}

    @property
    def blocks(self) -> dict[str, Block]:
        """Its parameters. In scores and Hessians they follow the predictor's, in this order."""
        return {}

    @abstractmethod
    def integrate(self, logits: Logits) -> Iterable[Marginal]:
        """Give the units' marginal likelihoods, a run of units at a time."""

    def simulate(self, process: Process, own: Own, size: int, rng: Generator) -> Array:
        """Draw centred responses."""
        return process.respond(process.cuts(size, rng))

    def resample(self, process: Process, own: Own, size: int, rng: Generator) -> Array:
        """Draw centred responses that can be tested."""
        x, predictor = self.simulate(process, own, size, rng), process.predictor
        return x[predictor.layout.varies(x, predictor.used)]

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        """Find the global maximum. The default suits a likelihood with one mode."""
        usual = likelihood.parameters.start
        if start is not None:  # one that has run off towards infinity is on flat ground
            usual = np.where(np.abs(start).max(axis=-1, keepdims=True) < FAR, start, usual)
        return likelihood.climb(constraint, [usual])

    def climb(
        self,
        likelihood: Batch,
        constraint: Constraint,
        starts: list[Array],
        origin: Fit | None = None,
    ) -> Fit:
        """See `Likelihood.climb` and `Likelihood.climb_from`."""
        return Likelihood.climb(likelihood, constraint, starts)

    @property
    def scout(self) -> Latent:
        """A quicker approximation, which is good enough to find starts and to rank them."""
        return self

    @property
    def warm(self) -> Latent:
        """A copy for a series of nearby points, each of which may go on from the last."""
        return self

    def mixed_starts(self, likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
        """Propose starts for the model with random effects. `plain` is the fit without them."""
        usual = np.abs(plain).max(axis=1, keepdims=True) < FAR
        return [np.where(usual, plain, likelihood.parameters.start)]

    def means(self, logits: Logits) -> dict[str, Array]:
        """Give posterior means of the hidden state, (size, units), by name."""
        return {}

    def held(self, own: Own) -> Own:
        """Mark, in some blocks, what has no standard error although it is not on a bound."""
        return {}

    def derivatives(self, logits: Logits) -> tuple[Array, ...]:
        """Give the value, score, Hessian and residuals, as if `eta` were linear in `design`."""
        parts, residuals = [], np.empty(logits.eta.shape)
        for part in self.integrate(logits):
            counts = logits.weights(part)
            information, residuals[:, part.trials] = part.information(counts)
            score = (part.score @ counts[..., None])[..., 0]
            parts.append(((part.value * counts).sum(axis=1), score, -information))
        return *(sum(rest, first) for first, *rest in zip(*parts, strict=True)), residuals

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        """Give what the score test takes for the expected information."""
        return likelihood.linear_information(fit)

    def notes(self, likelihood: Batch, fit: Fit | None) -> list[str]:
        """Say what the user must know of a score test; `fit` is given if it used `information`."""
        return []

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        """See `Likelihood.undetermined`."""
        return flat[:, :0]

    def expand(self, predictor: Predictor) -> Predictor:
        """Add any columns that `integrate` needs after the trials' own."""
        return predictor

    def with_trials(self, wrap: Callable[[Latent], Latent]) -> Latent | None:
        """Wrap the latent part of each sequence's trials, if it has one inside."""
        return None

    def trial_of_columns(self, layout: Layout) -> Array:
        """Give the trial that each column stands for, those of `expand` included."""
        return np.arange(layout.total)

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        """Give the unit of each entry of each predictor. By default the units are the sequences."""
        units = layout.owner[self.trial_of_columns(layout)]
        return {TRIALS: units} | {n: np.arange(len(layout.lengths)) for n in self.site_predictors}

    def site_entries(self, sequences: Array) -> dict[str, Array]:
        """Say which entries of the sites' predictors `select` keeps."""
        return dict.fromkeys(self.site_predictors, sequences)

    def zero_inflated(self, logits: Logits) -> ZeroInflated | None:
        """Give the likelihood in that form if it has it, which is quicker under random effects."""
        return None

    def moments(self, logits: Logits) -> Moments | None:
        """Give what lets permutations share one restricted fit; with None, each is refitted."""
        return None

    def by_sequence(self, logits: Logits) -> tuple[Array, Array] | None:
        """Give each sequence's score and information, if the units are trials and that is quick."""
        return None

    def by_cell(
        self, likelihood: Batch, point: Array, directions: Array, cells: Array, values: Array
    ) -> tuple[Array, Array]:
        """Give `Likelihood.by_cell` for cells that share random effects."""
        raise NotImplementedError

    def simulates_information(self, predictor: Predictor) -> bool:
        return False

    def tuned(self, predictor: Predictor) -> bool:
        """Whether it depends on a parameter of the weights, even where b is 0."""
        return False

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Latent:
        """Keep to these sequences and trials, whose predictor is given."""
        raise NotImplementedError

    def kinds(self, layout: Layout) -> Array | None:
        """Give the `signatures` of all that it takes from each sequence, if those are its units.

        Alike sequences are then worked out once, through `select`.
        """
        return None


class SeriesLikelihood[LatentT: Latent](Likelihood):
    """A batch `x` of centred responses, under a predictor in working coordinates.

    `units` picks and orders those that `contributions` reports. `null` is the fit without
    dependence, if all the data sets share one, and `design` theirs if it is already known. A
    `Tally` has `counts`.
    """

    def __init__(
        self,
        predictor: Predictor,
        latent: LatentT,
        x: Array,
        units: Array,
        enough: float = 0.0,
        null: NullFit | None = None,
        design: Array | None = None,
        counts: Array | None = None,
    ) -> None:
        self.predictor, self.latent, self.x, self.units = predictor, latent, x, units
        self.enough, self.null, self._design, self.counts = enough, null, design, counts
        self.expanded = latent.expand(predictor)
        self.parameters = predictor.parameters | latent.blocks
        self.size, self.k = len(x), self.parameters.size
        self.nobs, self.cost = predictor.nobs, len(self.expanded.used) * latent.breadth
        self.bounds = self.parameters.bounds if self.parameters.bounded.any() else None
        self.costly = latent.effort > Latent.effort
        self.concave = latent.concave and not predictor.estimated
        self.simulates_information = latent.simulates_information(predictor)

    def like(
        self, x: Array, enough: float = 0.0, null: NullFit | None = None
    ) -> SeriesLikelihood[LatentT]:
        """Give the same model for other responses."""
        return type(self)(self.predictor, self.latent, x, self.units, enough, null)

    def under(self, latent: Any, enough: float, design: Array | None = None) -> Batch:
        """Give the same responses with another latent part."""
        return type(self)(self.predictor, latent, self.x, self.units, enough, design=design)

    def nested_fit(
        self, latent: Latent, constraint: Constraint, start: Array | None, enough: float
    ) -> tuple[Array, Fit]:
        """Fit a latent part that has only some of these blocks, under the rows that bind it alone.

        Returns its estimates among these parameters, with 0 for the others, and its fit.
        """
        nested = self.under(latent, enough, self.design)
        kept = self.parameters.positions(*nested.parameters.blocks)
        alone = ~np.delete(constraint.matrix, kept, axis=1).any(axis=1)
        hint = None if start is None else start[..., kept]
        fit = nested.maximize(constraint[alone].over(kept), hint)
        params = np.zeros((self.size, self.k))
        params[:, kept] = fit.params
        return params, fit

    def select(self, sequences: Array, trials: Array, layout: Layout, units: Array) -> Batch:
        """Keep these sequences and trials of the observed data, which are to have this layout."""
        predictor = self.predictor.select(trials, layout)
        latent: Any = self.latent.select(predictor, sequences, trials)
        return type(self)(predictor, latent, predictor.x[None], units)

    def take(self, sequences: Array) -> Batch:
        """Keep these whole sequences, which must be in ascending order and may repeat."""
        layout, trials = self.predictor.layout.take(sequences)
        return self.select(sequences, trials, layout, np.arange(len(sequences)))

    def keeping(self, trials: Array) -> Batch:
        """Count only the marked trials. The others of their sequences still feed the history."""
        predictor = self.predictor
        sequences = np.flatnonzero(predictor.layout.sums(trials))
        masked = replace(predictor, used=predictor.used & trials)
        layout, kept = predictor.layout.take(sequences)
        predictor = masked.select(kept, layout)
        latent: Any = self.latent.select(predictor, sequences, kept)
        return type(self)(predictor, latent, predictor.x[None], self.units[:0])

    def _counted(self, make: Callable[..., Tally], share: float) -> Batch | None:
        """Give the likelihood of a tally, if it is no larger than this `share` of one data set."""
        predictor, layout = self.predictor, self.predictor.layout
        kinds, most = self.latent.kinds(layout), share * len(layout.lengths)
        if kinds is None or distinct(kinds) > most:
            return None
        kinds = kinds + signatures(layout, predictor.traits())
        if distinct(kinds) > most or len((tally := make(layout, kinds, self.x)).sequences) > most:
            return None
        layout, trials = layout.take(tally.sequences)
        predictor = predictor.select(trials, layout)
        latent: Any = self.latent.select(predictor, tally.sequences, trials)
        units = np.arange(len(tally.sequences))
        return type(self)(predictor, latent, tally.x, units, counts=tally.counts * 1.0)

    @cached_property
    def _tally(self) -> Batch | None:
        return self._counted(Tally.of_each, 1 / SAVING) if self.counts is None else None

    def _tallied(self, rows: int) -> Batch | None:
        """Give the batch with each distinct history once, if that is quicker for so many rows."""
        return self._tally if max(rows, self.size) * self.cost >= TALLIED else None

    def pooled(self) -> Batch:
        """Give a batch with the same sums over all data sets and units, if possible a tally."""
        return self._counted(Tally.of_all, min(self.size / SAVING, CHUNK / self.cost)) or self

    def fixed(self, params: Array) -> Iterator[tuple[SeriesLikelihood[LatentT], Array]]:
        """Split (size, k) estimates into batches whose weights are fixed, each with its own."""
        yield self, params

    @cached_property
    def y(self) -> Array:
        return ((self.x > 0) & self.predictor.used).astype(float)

    @cached_property
    def design(self) -> Array:
        return self.expanded.design(self.x) if self._design is None else self._design

    def logits(self, params: Array, rows: Array | None = None) -> Iterator[Logits]:
        """Yield data set ``rows[i]`` at ``params[i]``, a few at a time."""
        rows, count = np.arange(self.size) if rows is None else rows, max(1, BLOCK // self.cost)
        for first in range(0, len(rows), count):
            some, point = rows[first : first + count], params[first : first + count]
            chosen = slice(some[0], some[-1] + 1) if (some[1:] - 1 == some[:-1]).all() else some
            design = self.design[chosen]
            eta = (point[:, None, : self.predictor.width] @ design)[:, 0]
            eta += self.expanded.offset
            yield self._logits(design, eta, point, chosen)

    def _logits(self, design: Array, eta: Array, params: Array, rows: Array | slice) -> Logits:
        arrays, tuning = (design, eta, self.y[rows]), params[:, self.parameters["tuning"]]
        counts, own = None if self.counts is None else self.counts[rows], self.own(params)
        sites = self.latent.site_logits(own)
        return Logits(*arrays, own, self.predictor, self.x[rows], tuning, sites, counts)

    def own(self, params: Array) -> Own:
        """Pick out the latent part's parameters."""
        return self.parameters.split(params, self.latent.blocks)

    def evaluate(self, params: Array, rows: Array) -> Derivatives:
        tally = self._tallied(len(rows))
        return tally.evaluate(params, rows) if tally else self._evaluate(params, rows)

    def _evaluate(self, params: Array, rows: Array) -> Derivatives:
        return joined(self.latent.derivatives(part)[:3] for part in self.logits(params, rows))

    def residuals(self, params: Array) -> Array:
        bare = (part.bare() for part in self.logits(params))
        return np.concatenate([self.latent.derivatives(part)[3] for part in bare])

    def contributions(self, params: Array) -> tuple[Array, Array]:
        blocks = map(self.latent.integrate, self.logits(params))
        values, scores = joined(joined(((p.value, p.score) for p in run), -1) for run in blocks)
        return values[:, self.units], scores[..., self.units].transpose(0, 2, 1)

    def by_cluster(self, point: Array, directions: Array, codes: Array) -> tuple[Array, Array]:
        layout = self.predictor.layout
        if (found := self.latent.by_sequence(next(self.logits(point[None])))) is not None:
            clusters = np.zeros(len(layout.lengths), dtype=np.int64)
            clusters[owner := layout.owner[self.units]] = codes
            if (clusters[owner] == codes).all():
                scores, information = (totals(part, clusters) for part in found)
                return scores, directions.T @ information @ directions
        warm = self.latent.warm
        batch = self if warm is self.latent else self.under(warm, self.enough)
        return Likelihood.by_cluster(batch, point, directions, codes)

    def by_cell(
        self, point: Array, directions: Array, cells: Array, values: Array, splits: bool
    ) -> tuple[Array, Array]:
        if splits:
            return self.latent.by_cell(self, point, directions, cells, values)
        return super().by_cell(point, directions, cells, values, splits)

    def values(self, params: Array, shift: float = 0.0) -> Array:
        """Give each unit's log-likelihood in the latent part's order, with `shift` added to eta."""
        blocks = self.logits(params + np.zeros((self.size, 1)))
        bare = (part.bare().shifted({TRIALS: np.asarray(shift)}) for part in blocks)
        return np.vstack([np.hstack([p.value for p in self.latent.integrate(b)]) for b in bare])

    def heights(self, params: Array) -> Array:
        """Give each data set's log-likelihood, without the cost of its derivatives."""
        batch = self._tallied(self.size) or self
        return (batch.values(params) * (1.0 if batch.counts is None else batch.counts)).sum(axis=1)

    def linear_information(self, fit: Fit) -> Array:
        """Give minus the Hessian, less the part that the predictor's own curvature adds."""
        return -fit.hessian

    def definite_information(self, fit: Fit) -> Array:
        """Give `linear_information`, with the latent part's parameters as known if it must be.

        For given variances the likelihood is concave, so the score statistic stays positive. Where
        lapses or a hidden state spoil that, curvatures are taken in absolute value.
        """
        observed, free = self.linear_information(fit), ~self.held(fit.params)
        own = ~self.parameters.marked(
            *self.predictor.parameters.blocks, *self.latent.site_predictors
        )
        free |= ~own | self.parameters.even
        indefinite = (
            np.linalg.eigvalsh(observed * free[:, None] * free[:, :, None])[:, :1, None] < -1e-9
        )
        information = np.where(indefinite & (own[:, None] != own), 0.0, observed)
        block = np.s_[:, ~own[:, None] & ~own]
        sizes, axes = np.linalg.eigh(information[:, ~own][:, :, ~own])
        information[block] = ((axes * np.abs(sizes)[:, None]) @ axes.mT).reshape(len(axes), -1)
        return information

    def information(self, fit: Fit) -> Array:
        return self.latent.information(self, fit)

    def held(self, params: Array) -> Array:
        held = self.parameters.held(params)
        for name, more in self.latent.held(self.own(params)).items():
            held[:, self.parameters[name]] |= more
        return held

    def climb(self, constraint: Constraint, starts: list[Array]) -> Fit:
        return self.latent.climb(self, constraint, starts)

    def climb_from(self, origin: Fit, constraint: Constraint, starts: list[Array]) -> Fit:
        return self.latent.climb(self, constraint, starts, origin)

    def undetermined(self, params: Array, flat: Array, free: Array) -> Array:
        return self.latent.undetermined(self, params, flat, free)

    def canonical(self, fit: Fit) -> Fit:
        """Make the even parameters positive."""
        flip = np.where(self.parameters.even, np.copysign(1.0, fit.params), 1.0)
        hessian = fit.hessian * flip[:, :, None] * flip[:, None, :]
        return replace(fit, params=fit.params * flip, score=fit.score * flip, hessian=hessian)

    def maximize(self, constraint: Constraint, start: Array | None = None) -> Fit:
        if self.null is not None and constraint.zeroes(self.parameters["dependence"]):
            return self.null.moved(self.predictor, self.x)
        return self.latent.search(self, constraint, start)

    def refit(self, constraint: Constraint, truth: Array) -> Fit:
        if self.parameters.even.any():  # an SD of 0 is a stationary point
            return self.maximize(constraint, truth)
        return self.climb(constraint, [np.clip(truth, -FAR / 2, FAR / 2)])

    def again(self, fit: Fit) -> Fit:
        return super().again(fit) if self.null is None else self.null.moved(self.predictor, self.x)

    def null_fit(self, fit: Fit) -> NullFit | None:
        """Prepare the observed fit without dependence to be shared by permutations."""
        moments = self.latent.moments(next(self.logits(fit.params)))
        return moments and NullFit(fit, moments)

    def penalized(self, constraint: Constraint) -> Fit:
        if not self.concave or self.predictor.link.name != "logit":
            return super().penalized(constraint)

        def add_penalty(part: Logits) -> list[Array]:
            plain = self.latent.derivatives(part)[:3]
            penalty = self.predictor.link.firth_penalty(part.design, part.eta, -plain[2])
            return [a + b for a, b in zip(plain, penalty, strict=True)]

        def objective(params: Array, rows: Array) -> Derivatives:
            return joined(map(add_penalty, self.logits(params, rows)))

        start, rows = constraint.project(np.zeros((self.size, self.k))), np.arange(self.size)
        fit = newton(objective, start, rows, constraint, None, self.nobs)
        return replace(self.at(fit.params), converged=fit.converged)

    def process(self, params: Array) -> Process:
        fixed = self.predictor.at(params[self.parameters["tuning"]])
        return Process(fixed, params[: fixed.width])

    def simulate(self, params: Array, size: int, rng: Generator) -> Array:
        """Draw centred responses, those that could not be tested included."""
        return self.latent.simulate(self.process(params), self.own(params), size, rng)

    def resample(self, params: Array, size: int, rng: Generator) -> SeriesLikelihood[LatentT]:
        x = self.latent.resample(self.process(params), self.own(params), size, rng)
        # Where statistics hardly ever tie, rough fits rank them as well.
        rich = self.nobs >= 500 and 50 <= self.y[0].sum() <= self.nobs - 50
        return self.like(x, 1e-3 if rich else 0.0)


type Batch = SeriesLikelihood[Any]  # with any latent part


def joined(parts: Iterable[Sequence[Array]], axis: int = 0) -> Any:
    """Concatenate the results of blocks, piece by piece."""
    return tuple(p[0] if len(p) == 1 else np.concatenate(p, axis) for p in zip(*parts, strict=True))


def repeated(values: Array, rows: int) -> Array:
    """Repeat each row equally often, to make so many."""
    return values if len(values) == rows else values.repeat(rows // len(values), axis=0)
