"""Which checks a sequential fit gets, and what b is in the model that allows for their failure."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference import (
    Arguments,
    Check,
    Conclusion,
    Departures,
    Model,
    in_prose,
    refitted,
    require_small,
    stated,
)
from binaryseq.inference.fitting import Constraint, Fit
from binaryseq.inference.testing import Fitted, rejects
from binaryseq.likelihood.mixed import RHO
from binaryseq.sequential.core import SequentialParts, Source
from binaryseq.sequential.screening import DRIFT, HISTORY, LAGS, LEARNING, Screening
from binaryseq.sequential.widening import EARLIER, Widening

# Trials times the wider model's parameters and linked effects.
REFIT_LIMIT = 600_000
# An SD of b from which the subjects differ strongly, in logits after a typical history.
STRONG = 0.3
# The gain in log-likelihood at which a fit that only compares two explanations ends.
COMPARING = 0.01
_ALLOWING = {
    "variation": "a b that varies",
    "sensitivity": "subjects' differing sensitivity",
    HISTORY: "the last stimulus",
    LAGS: "longer lags",
    DRIFT: "a drifting rate",
    LEARNING: "a sensitivity that changes",
    "lapse": "lapses",
}
# Departures that leave the same traces.
_RIVALS = (DRIFT, LAGS), ("lapse", "sensitivity"), ("lapse", LEARNING)


class Rough(NamedTuple):
    """A rough fit. `merit` is its log-likelihood plus the parameters that it saves, as in AIC."""

    params: dict[str, float]
    merit: float


@dataclass(frozen=True, eq=False)
class SequentialDepartures(Departures):
    """The main result is the first parameter of dependence."""

    fitted: Fitted
    effects: Source
    build: Callable[[SequentialParts], Model[Any, Any]]

    @property
    def _parts(self) -> SequentialParts:
        return cast("SequentialParts", self.fitted.parts)

    @cached_property
    def _screening(self) -> Screening:
        return Screening(self.fitted, self.effects)

    def checks(self) -> list[Check]:
        parts = self._parts
        main = np.eye(len(parts.names))[parts.parameters["dependence"]][:1]
        # A model with parts of its own has assumptions of its own.
        if type(parts) is not SequentialParts or not len(main) or self.fitted.fixed(main)[0]:
            return []
        return self._screening.checks

    def arguments(self, failed: list[str]) -> Arguments:
        return self._screening.widening(self._screening.suspects).arguments

    def _rough_fits(self, rivals: Collection[str]) -> tuple[Rough, dict[str, Rough]]:
        """Fit all the suspects, and then all but one of the `rivals`."""
        parts, widening = self._parts, self._screening.widening(self._screening.suspects)
        wider, without = widening.wider({}), {}
        require_small(wider, parts.spec.nobs, "trials", REFIT_LIMIT, wider.linked_effects)
        likelihood = wider.likelihood.under(wider.latent.scout, COMPARING)
        kept = wider.scaling.working(self.fitted.restriction.renamed(parts.names, wider.names))
        whole = likelihood.maximize(kept)

        def rough(fit: Fit, count: int) -> Rough:
            params = wider.scaling.outward @ fit.params[0]
            return Rough(dict(zip(wider.names, params, strict=True)), fit.value[0] + count)

        for name in rivals:
            zeroed, count = _parameters_of(name, widening, wider)
            null = kept + wider.scaling.working(Constraint.zero(len(wider.names), zeroed))
            without[name] = rough(likelihood.climb_from(whole, null, [whole.params]), count)
        return rough(whole, 0), without

    def _refit(self, departures: Collection[str], near: Rough) -> tuple[Any, Array]:
        """Give the results, and the contrast of the main one."""
        wider = self._screening.widening(departures).wider(near.params)
        results = refitted(self.build(wider), self.fitted, lambda: self._parts.observations)
        return results, np.eye(len(wider.names))[wider.parameters["dependence"].start]

    def conclusion(self, failed: list[str], alpha: float, n_resamples: int) -> Conclusion:
        parts, place = self._parts, self._parts.parameters["dependence"].start
        suspects = self._screening.suspects
        pairs = [pair for pair in _RIVALS if set(pair) <= set(suspects)]
        whole, without = self._rough_fits({name for pair in pairs for name in pair})
        spare = {name for name, fit in without.items() if fit.merit >= whole.merit}
        won = [(a, b) for pair in pairs for a, b in (pair, pair[::-1]) if {a, b} & spare == {b}]
        kept = [name for name in suspects if name not in (loser for _, loser in won)]
        undecided = [pair for pair in pairs if set(pair) <= spare & set(kept)]
        near = without[won[0][1]] if won else whole
        (results, contrast), name = self._refit(kept, near), parts.names[place]
        row, params = results.t_test(contrast, n_resamples=n_resamples), results.params
        lower, upper = row.conf_int(alpha)[0]
        found = Conclusion(params[name], lower, upper, float(row.pvalue))
        before = self.fitted.coefficient(np.eye(len(parts.names))[place])[0]
        clear = bool(rejects(found.pvalue, alpha))
        allowed = in_prose(_ALLOWING[kind] for kind in kept)
        sentences = [
            f"In a model that allows for {allowed}, {name} is {found.figures(alpha)}, "
            f"against {before:.3g} without that.",
            *_remarks(kept, results.model.parts, params, before, clear),
        ]
        if len(kept) > 1 and (items := [own.name for own in self._screening.varying_items]):
            sentences.append(f"Its test allows for the variation over {' and '.join(items)}.")
        sentences += [
            f"The likelihood prefers {_ALLOWING[winner]} to {_ALLOWING[loser]}."
            for winner, loser in won
        ]
        for pair in undecided:
            alone = []
            for one, other in (pair, pair[::-1]):
                own, contrast = self._refit(
                    [kind for kind in kept if kind != other], without[other]
                )
                pvalue = own.score_test(contrast, n_resamples=n_resamples).pvalue
                alone.append(f"{own.params[name]:.3g} ({stated(pvalue)}) with {_ALLOWING[one]}")
            sentences.append(
                f"The data cannot choose between two of these, so it has both. With one alone, "
                f"{name} is {alone[0]}, and {alone[1]}."
            )
        return found._replace(
            words=" ".join(sentences), refit=self._screening.widening(kept).arguments
        )


def _parameters_of(departure: str, widening: Widening, wider: SequentialParts) -> tuple[Array, int]:
    """Mark those that are 0 without a departure. Also count them with those that they hide."""
    if departure in (DRIFT, LEARNING):
        own = [
            n in widening.drift and (n == "Intercept") == (departure == DRIFT)
            for n in wider.spec.drift
        ]
        return wider.parameters.positions("drift")[own], 2 * sum(own)
    if departure == "sensitivity":
        old = {effect.name for effect in widening.parts.spec.effects} | {"Intercept"}
        own = [effect.name not in old and effect.scheme is None for effect in wider.spec.effects]
        return wider.parameters.positions("sigma")[own], 2 * sum(own)
    prefix = f"{EARLIER}[" if departure == LAGS else "lapse"
    places = np.flatnonzero([name.startswith(prefix) for name in wider.names])
    return places, len(places)


def _remarks(
    kept: list[str], wider: SequentialParts, params: pd.Series, before: float, clear: bool
) -> Iterator[str]:
    """Say what the wider model shows of each departure."""
    name, key = wider.names[wider.parameters["dependence"].start], next(iter(wider.spec.schemes))
    slopes = [(j, e) for j, e in enumerate(wider.spec.effects) if e.name == key]
    for j, effect in slopes if "variation" in kept else ():
        sd = params.iloc[wider.parameters["sigma"].start + j]
        who = "subjects" if effect is slopes[0][1] else f"values of {effect.grouping}"
        differ = f"{who} differ" + (" strongly" if 2 * sd * wider.sizes[j] >= STRONG else "")
        small = not clear and abs(params[name]) < sd / 2 and who == "subjects"
        verdict = f"The mean {name} is near 0, but {differ}" if small else f"The {differ}"
        verdict = verdict if sd > 0 else f"The {who} may not differ after all"
        yield f"{verdict}: their own {name} has an SD of {sd:.2g}."
    if "lapse" in kept:
        sides = " each way" if wider.spec.guess is None else ""
        yield f"The rate of lapses is {params['lapse']:.1%}{sides}."
    if kept == [DRIFT] and before > 0 and params[name] < 0.9 * before:
        part = clear and params[name] > 0
        share = (
            "Part of the apparent dependence is" if part else "The apparent dependence may all be"
        )
        yield f"{share} slow drift, as with seasons, learning or fatigue."
    if DRIFT in kept and params["drift"] > 0 and params["rho"] == RHO[0] and LAGS not in kept:
        yield (
            "This drift is as fast as the model allows, so it may instead be dependence on earlier "
            f"trials, for which it lowers {name} too much."
        )
