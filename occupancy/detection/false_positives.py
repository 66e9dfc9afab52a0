"""False positives at empty sites, with or without certain detections (Miller et al. 2011).

With A and E the log-likelihoods of a sequence if its site is occupied and if it is empty, the
likelihood is exp(E) times that of the usual model, in which the evidence is A - E and only a
certain detection settles the state.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.likelihood.latent import (
    Batch,
    Latent,
    Logits,
    Marginal,
    Own,
    Weigher,
    as_one,
    sequence_sums,
)
from binaryseq.likelihood.mixed import Sums
from binaryseq.series import ABSENT, LOGIT, Layout, Predictor, Process
from occupancy.detection import starts
from occupancy.detection.hidden import Hidden, site_and_visit_logits
from occupancy.detection.occupied import Occupied
from occupancy.detection.seasons import CHANGES, Belief, Seasons

# The centred response of a certain detection, so that the three results are 0, 1 and 2.
CONFIRMED = 1.5
# The logits of psi, p and fp from which the search starts.
STARTS = (-0.5, 0.3, -3.0), (-1.5, 1.0, -2.0), (1.0, -0.7, -4.0)


@dataclass(frozen=True, eq=False)
class FalseCalls(Latent):
    """It gives A - E. Its `rates` predict "fp" and any chance that a detection is "certain"."""

    rates: Mapping[str, Predictor]

    @cached_property
    def blocks(self) -> dict[str, Block]:
        return {name: Block(part.width) for name, part in self.rates.items()}

    def _sums(self, name: str, own: Own, y: Array, made: Array) -> tuple[Array, Array, Weigher]:
        part = self.rates[name]
        design = np.broadcast_to(part.covariates, (len(y), *part.covariates.shape))
        eta = np.where(made, part.eta(own[name]), ABSENT)
        return sequence_sums(part.layout, LOGIT, design, eta, 1.0 * (y & made))

    def empty(self, logits: Logits) -> tuple[Array, Array, Weigher]:
        """Give E, and its derivatives in the coefficients of fp."""
        return self._sums("fp", logits.own, logits.x > 0, logits.predictor.used)

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        predictor, seen = logits.predictor, (logits.x > 0) & logits.predictor.used
        own = sequence_sums(predictor.layout, predictor.link, logits.design, logits.eta, 1.0 * seen)
        parts = [(1, *own), (-1, *self.empty(logits))]
        if "certain" in self.rates:
            parts.append((1, *self._sums("certain", logits.own, logits.x == CONFIRMED, seen)))
        score = np.hstack([sign * part for sign, _, part, _ in parts])

        def information(weights: Array) -> tuple[Array, Array]:
            found = [weigh(sign * weights) for sign, *_, weigh in parts]
            total, first = np.zeros((*score.shape[:2], score.shape[1])), 0
            for block, _ in found:
                span = slice(first, first := first + block.shape[-1])
                total[:, span, span] = block
            return total, found[0][1]

        value = np.sum([sign * part for sign, part, *_ in parts], axis=0)
        yield Marginal(slice(None), slice(None), value, score, information)

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> FalseCalls:
        return FalseCalls({n: p.select(trials, predictor.layout) for n, p in self.rates.items()})


def _settled(logits: Logits) -> Logits:
    """Keep as detections, for the state, only those that are certain."""
    return logits._replace(y=logits.y * (logits.x == CONFIRMED))


class WithFalsePositives(Hidden):
    """What turns a state model whose `within` is `FalseCalls` into one with false positives."""

    within: FalseCalls

    plain, simulates, shares_trials = False, True, False

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        found = as_one(super().integrate(_settled(logits)))  # type: ignore[safe-super]
        (value, score, weigh), sums = self.within.empty(logits), Sums(self.unit_of)
        span = slice(first := logits.design.shape[1], first + score.shape[1])
        total = found.score.copy()
        total[:, span] += sums(score)

        def information(weights: Array) -> tuple[Array, Array]:
            own, residuals = found.information(weights)
            own[:, span, span] += weigh(weights[:, self.unit_of])[0]
            return own, residuals

        yield found._replace(value=found.value + sums(value), score=total, information=information)

    def means(self, logits: Logits) -> dict[str, Array]:
        return super().means(_settled(logits))

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return Hidden.information(self, likelihood, fit)

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        return flat[:, :0]

    def with_trials(self, wrap: Callable[[Latent], Latent]) -> None:
        return None

    def kinds(self, layout: Layout) -> None:
        return None

    def _single(self, sites: Predictor) -> Hidden:
        return FalsePositiveSites(sites, self.within)

    def _visited(self, process: Process, own: Own, empty: Array, rng: np.random.Generator) -> Array:
        predictor, x = process.predictor, process.respond(process.cuts(len(empty), rng))
        hits = {
            name: (rng.logistic(size=x.shape) < part.eta(own[name])) & predictor.used
            for name, part in self.within.rates.items()
        }
        x = np.where(hits.get("certain", False) & (x > 0), CONFIRMED, x)
        return np.where(empty[:, predictor.layout.owner] & predictor.used, hits["fp"] - 0.5, x)

    def switched(self, likelihood: Batch, params: Array) -> bool:
        """Whether a detection is on average no likelier at an occupied site than an empty one."""
        p, used = site_and_visit_logits(likelihood, params)[1], likelihood.predictor.used
        fp = self.within.rates["fp"].eta(likelihood.own(params)["fp"])
        return bool(special.expit(p[used]).mean() <= special.expit(fp[used]).mean())

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        """Swapping the states can leave the likelihood as it is, so prefer ends with p above fp."""
        predictors = {
            "covariates": likelihood.predictor,
            **self.within.rates,
            **self.site_predictors,
        }
        tries = [] if start is None else [np.clip(start, -starts.NEAR, starts.NEAR)]
        for psi, p, fp in STARTS[: 1 if start is not None else None]:
            levels = {"state": psi, "covariates": p, "fp": fp} | dict.fromkeys(CHANGES, -1.5)
            tries.append(point := np.zeros(likelihood.k))
            for name, part in predictors.items():
                level = part.link.predictor(np.array(levels.get(name, 0.0)))
                point[likelihood.parameters[name]] = [level, -1] @ starts.nearest_level(part)
        fits = [likelihood.climb(constraint, [point]) for point in tries]
        every = Fit(*map(np.concatenate, zip(*(vars(f).values() for f in fits), strict=True)))
        swapped = np.array([self.switched(likelihood, params) for params in every.params])
        return every[replace(every, value=every.value - 1e6 * swapped).best_rows(len(fits))]

    def mixed_starts(self, likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
        return [np.clip(plain, -starts.NEAR, starts.NEAR)]


@dataclass(frozen=True, eq=False)
class FalsePositiveSites(WithFalsePositives, Occupied):  # type: ignore[misc]
    """A single season."""


@dataclass(frozen=True, eq=False)
class FalsePositiveSeasons(WithFalsePositives, Seasons):  # type: ignore[misc]
    """The dynamic model."""

    def smoothed(self, logits: Logits) -> Belief:
        return super().smoothed(_settled(logits))
