"""Which checks a sequential fit gets, and what b is in the model that allows for their failure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from binaryseq.inference import (
    Arguments,
    Check,
    Conclusion,
    Departures,
    Model,
    refitted,
    require_small,
)
from binaryseq.inference.fitting import MIN_UNITS, Independent
from binaryseq.inference.testing import Fitted, rejects
from binaryseq.likelihood.mixed import RHO
from binaryseq.sequential.checks import Residuals
from binaryseq.sequential.core import (
    SequentialParts,
    Source,
    logits,
    varies,
    with_slopes,
)
from binaryseq.tables import quoted
from binaryseq.weights import family

# Trials times the wider model's parameters.
REFIT_LIMIT = 250_000
# An SD of b from which the subjects differ strongly, in logits after a typical history.
STRONG = 0.3
_ALLOWING = {"drift": "a drifting rate", "lapse": "lapses"}


@dataclass(frozen=True, eq=False)
class SequentialDepartures(Departures):
    """The main result is the first parameter of dependence."""

    fitted: Fitted
    units: Independent | None
    effects: Source
    build: Callable[[SequentialParts], Model[Any, Any]]

    @property
    def _parts(self) -> SequentialParts:
        return cast("SequentialParts", self.fitted.parts)

    @property
    def _keys(self) -> list[str]:
        """The first scheme, with any others that `Lags` made with it."""
        keys = list(self._parts.spec.schemes)
        return [key for key in keys if family(key) == family(keys[0])]

    def checks(self) -> Iterator[Check]:
        parts, units, params = self._parts, self.units, self.fitted.estimate.finite
        spec, data = parts.spec, parts.data
        main = np.eye(len(params))[parts.parameters["dependence"]][:1]
        # A model with parts of its own has assumptions of its own.
        if type(parts) is not SequentialParts or not spec.schemes or self.fitted.fixed(main)[0]:
            return
        eta = logits(spec, data, self.effects, "sequence", params)[0].mean
        codes = np.zeros(len(eta), dtype=int) if units is None else parts.trial_units(units)
        residuals = Residuals(parts, params, eta, codes)
        if units is not None and not varies(parts, units, self._keys[0]):
            yield residuals.variation()
        elif units is None and spec.sequences > 1:
            yield Check("variation", note=f"there are fewer than {MIN_UNITS} independent units")
        if parts.unseen.any():
            yield Check("drift", note="a model with drift cannot sum over missed responses")
        elif not spec.drift:
            why = "the weights' long memory makes slow swings too"
            yield residuals.drift() if parts.forgets else Check("drift", note=why)
        given = data.given()
        if not spec.lapse and (moves := (given != given[:, :1]).any(axis=0)).any():
            graded = np.ptp(given[:, moves], axis=1).any()
            yield (
                residuals.lapse()
                if graded
                else Check("lapse", note="the covariates take only two values")
            )

    def models(self, failed: list[str]) -> list[list[str]]:
        # Default tests allow for variation already, so its model only measures it.
        return [[name for name in failed if (name == "variation") == own] for own in (True, False)]

    def arguments(self, failed: list[str]) -> Arguments:
        if "variation" not in failed:
            return Arguments(dict.fromkeys(failed, True))
        assert self.units is not None
        spec, names = self._parts.spec, [*map(quoted, self._parts.data.labels.names)]
        outer = [*map(quoted, spec.terms[0].grouping)] if spec.terms else names
        outer = [names[j] for j in self.units.columns] or outer
        same = spec.random and outer == names
        bar = "||" if same or len(self._keys) > 1 else "|"
        terms = [f"({int(same)} + {family(self._keys[0])} {bar} {':'.join(outer)})"]
        terms += [f"(1 | {':'.join(names)})"] * (spec.random and not same)
        plain = " + ".join(map(quoted, spec.covariates[spec.added_intercept :]))
        plain = f"{quoted(spec.response)} ~ {plain or 1}"
        return Arguments(formula=" + ".join([spec.formula or plain, *terms]))

    def _widened(self, failed: list[str]) -> SequentialParts:
        if "variation" in failed:
            assert self.units is not None
            return with_slopes(self._parts, self.units, self._keys)
        spec, data = replace(self._parts.spec, **self.arguments(failed)), self._parts.data
        spec = replace(spec, drift=("Intercept",)) if "drift" in failed else spec
        return SequentialParts(spec, data)

    def conclusion(self, failed: list[str], alpha: float, n_resamples: int) -> Conclusion:
        parts, wider = self._parts, self._widened(failed)
        require_small(wider, parts.spec.nobs, "trials", REFIT_LIMIT)
        results = refitted(self.build(wider), self.fitted, lambda: parts.observations)
        place, params = parts.parameters["dependence"].start, results.params
        row = results.t_test(np.eye(len(params))[place], n_resamples=n_resamples)
        (lower, upper), name = row.conf_int(alpha)[0], parts.names[place]
        found = Conclusion(params.iloc[place], lower, upper, float(row.pvalue))
        clear = bool(rejects(found.pvalue, alpha))
        if "variation" in failed:
            sd = params.iloc[wider.parameters["sigma"].start]
            differ = "subjects differ" + " strongly" * bool(2 * sd * wider.sizes[0] >= STRONG)
            small = not clear and abs(found.estimate) < sd / 2
            verdict = f"The mean {name} is near 0, but {differ}" if small else f"The {differ}"
            verdict = verdict if sd > 0 else "The subjects may not differ after all"
            words = (
                f"{verdict}: in a model that gives each its own, {name} has a mean of "
                f"{found.figures(alpha)} and an SD of {sd:.2g}."
            )
            return found._replace(words=words)
        before = self.fitted.coefficient(np.eye(len(parts.names))[place])[0]
        sentences = [
            f"In a model that allows for {' and for '.join(_ALLOWING[kind] for kind in failed)}, "
            f"{name} is {found.figures(alpha)}, against {before:.3g} without that."
        ]
        if "lapse" in failed:
            sentences.append(f"The rate of lapses is {params['lapse']:.1%} each way.")
        if "drift" in failed:
            sentences += _on_drift(name, params, before, clear)
        return found._replace(words=" ".join(sentences))


def _on_drift(name: str, params: pd.Series, before: float, clear: bool) -> Iterator[str]:
    if before > 0 and params[name] < 0.9 * before:
        part = clear and params[name] > 0
        share = (
            "Part of the apparent dependence is" if part else "The apparent dependence may all be"
        )
        yield f"{share} slow drift, as with seasons, learning or fatigue."
    if params["drift"] > 0 and params["rho"] == RHO[0]:
        yield (
            "This drift is as fast as the model allows, so it may instead be dependence on earlier "
            f"trials, for which it lowers {name} too much."
        )
