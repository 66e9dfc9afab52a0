"""Which checks an occupancy fit gets, and its main result in the model that allows for them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from binaryseq.basics import Array, SizeLimitError
from binaryseq.inference import (
    LEVEL,
    Arguments,
    Check,
    Conclusion,
    Departures,
    Model,
    refitted,
    require_small,
    stated,
)
from binaryseq.inference.fitting import Constraint, Observations
from binaryseq.inference.testing import Fitted
from binaryseq.likelihood.latent import TRIALS
from binaryseq.tables import quoted, sides
from binaryseq.weights import LastTrial
from occupancy.checks import clumping, heterogeneity
from occupancy.detection import levels_of
from occupancy.regression.core import (
    RegressionParts,
    Terms,
    at_size,
    in_time_order,
    place_codes,
    two_samples,
    widened,
    without_offset_values,
)

# Past so many visits times parameters, the checks take a part of the sites.
CHECK_LIMIT = 500_000
# With fewer, heterogeneity that biases the result often passes the check.
FEW_VISITS = 5
# The most visits times parameters of a refit, by its having a p for each site, and weights.
REFIT_LIMITS = {(False, True): 200_000, (True, False): 60_000, (True, True): 20_000}
# How many times more a refit costs with crossed random terms.
CROSSED_COST = 20
# The difference in AIC from which one explanation is preferred to another.
CLEAR = 4.0
_ALLOWING = {"heterogeneity": "a p that differs between sites", "clumping": "clumped detections"}
EITHER = "overdispersion"
_ALONE = {
    EITHER: "Detections gather at some sites; the data cannot tell heterogeneity from clumping.",
    "heterogeneity": "Heterogeneity is at work, and clumping does not show.",
    "clumping": "Clumping is at work, and heterogeneity does not show.",
}
_BOTH = "Both heterogeneity and clumping are at work: neither explains the other."


def _climbed(parts: RegressionParts) -> Array:
    """Make one quick climb, from a balanced start, in working coordinates."""
    likelihood = parts.likelihood.like(parts.likelihood.x, 1e-3)
    start = levels_of(likelihood)[0]
    start[:, likelihood.parameters["tuning"]] = [p.typical for p in likelihood.predictor.estimated]
    return likelihood.climb(Constraint.none(likelihood.k), [start]).params[0]


@dataclass(frozen=True, eq=False)
class OccupancyDepartures(Departures):
    """`given` is the `fitted` model as an `Occupancy`, which `build` makes of such parts.

    `same` are the arguments that make it one, and `own` the departures that the fitted model
    allows for in another way. `before` gives its main result, and `rows` places each input row.
    """

    fitted: Fitted
    given: RegressionParts
    build: Callable[[RegressionParts], Model[Any, Any]]
    before: Callable[[], float]
    rows: Callable[[], Observations]
    same: dict[str, Any] = field(default_factory=dict)
    own: tuple[str, ...] = ()
    ordered: bool = True  # False if only each site's number of detections is known

    # Whether the model could have false positives in place of heterogeneity.
    has_rival = True

    @property
    def constructor(self) -> str:  # type: ignore[override]
        return "Occupancy.from_formula" * bool(self.same)

    @cached_property
    def _parts(self) -> RegressionParts:
        return in_time_order(self.given)

    def checks(self) -> list[Check]:
        try:
            return self._checks
        except SizeLimitError:
            return [Check(name, note="the sites have too many visits") for name in self._wanted]

    @property
    def _wanted(self) -> list[str]:
        spec = self.given.spec
        has = {
            "heterogeneity": TRIALS in spec.terms.by_block,
            "clumping": bool(spec.detection.schemes),
        }
        return [name for name in has if not (has[name] or name in self.own)]

    @cached_property
    def _checks(self) -> list[Check]:
        spec, data, notes = self._parts.spec, self._parts.data, []
        if not (wanted := self._wanted):
            return []
        if spec.calls:
            return [Check(name, note="the model has false positives") for name in wanted]
        if not (spec.detections and data.visits.layout.sums(data.visits.used).max() > 2):
            return [
                Check(name, note="it needs three visits to a site, and detections")
                for name in wanted
            ]
        if adaptive := self._parts.adaptive:
            return [Check(name, note=f"{adaptive} follows from the detections") for name in wanted]
        parts = RegressionParts(replace(spec, terms=Terms({})), replace(data, groups=()))
        if (share := CHECK_LIMIT / (spec.detection.nobs * len(parts.names))) < 1:
            count = int(place_codes(parts)[0].max()) + 1
            parts = at_size(parts, max(int(share * count), min(count, 50)), None)
            notes.append(f"made on {parts.spec.nobs:,} of the sites")
        samples, found = two_samples(parts)[1][parts.data.visits.sequence], []
        if "heterogeneity" in wanted:
            null = widened(parts, ["clumping"] * (self.ordered and "clumping" in wanted))
            check = heterogeneity(null.likelihood, _climbed(null), samples)
            few = spec.detection.nobs / spec.nobs < FEW_VISITS and not check.failed
            more = ["clumping can fail it too"] * (not self.ordered)
            more += [f"with under {FEW_VISITS} visits a site it is weak"] * few
            found.append(_noted(check, notes + more))
        if "clumping" in wanted and not self.ordered:
            found.append(Check("clumping", note="it needs the result of each visit"))
        elif "clumping" in wanted:
            check = clumping(parts.likelihood, plain := _climbed(parts), samples)
            found.append(
                _noted(check, notes + ["visits taken in row order"] * (data.times is None))
            )
        if sum(check.pvalue > LEVEL for check in found) == 2:
            # With few visits the two are hard to tell apart, and their sum shows before either.
            check = heterogeneity(parts.likelihood, plain, samples)._replace(name=EITHER)
            found += [_noted(check, notes)] * check.failed
        return found

    def _allowing(self, failed: list[str]) -> list[str]:
        wanted = [*failed, *self.own, *["heterogeneity"] * (EITHER in failed)]
        return [name for name in _ALLOWING if name in wanted]

    @property
    def _factor(self) -> str | None:
        """The term of two samples, each of which gets departures of its own."""
        factor = two_samples(self._parts)[0]
        return factor and (sides(self.same["formula"])[1] if "formula" in self.same else factor)

    def _detection(self, term: str) -> Any:
        """Add a random term to that formula."""
        fixed = sides(self.same.get("detection", self._parts.spec.detection_design.formula))[1]
        fixed = without_offset_values(fixed, "detection_offset")
        return f"~ {term}" if fixed == "1" else f"~ {fixed} + {term}"

    def _widened(self, allowing: list[str]) -> RegressionParts:
        return widened(self._parts, allowing)

    def arguments(self, failed: list[str]) -> Arguments:
        series, factor, found = self._parts.spec.detection, self._factor, Arguments(self.same)
        if "heterogeneity" in self._allowing(failed):
            keys = found.get("site", series.keys["groups"]) or "site"
            site = ":".join(map(quoted, keys if isinstance(keys, list) else [keys]))
            found["detection"] = self._detection(f"({f'0 + {factor}' if factor else 1} | {site})")
            found.update({"detection_offset": None} if "offset(" in str(found["detection"]) else {})
        if "clumping" in failed:
            found["weights"] = LastTrial()
            found.update({"dependence": f"~ {factor}"} if factor else {})
            found.update({"order": "visit"} if series.keys["order"] is None else {})
            if series.gaps != self.given.spec.detection.gaps:
                found["gaps"] = series.gaps
        return found

    def conclusion(self, failed: list[str], alpha: float, n_resamples: int) -> Conclusion:
        allowing = self._allowing(failed)
        parts = self._widened(allowing)
        unequal, clumped = TRIALS in parts.spec.terms.by_block, bool(parts.spec.detection.schemes)
        limit = REFIT_LIMITS[unequal, clumped] // (1 if parts.crossed_df is None else CROSSED_COST)
        require_small(parts, parts.spec.detection.nobs, "visits", limit)
        results = refitted(self.build(parts), self.fitted, self.rows)
        found = self._main(results, alpha, n_resamples)
        causes = " and for ".join(map(_ALLOWING.__getitem__, allowing))
        words = f"In a model that allows for {causes}, {found.words}"
        if sum(check.pvalue >= 0 for check in self._checks) > 1:
            words = f"{_BOTH if len(failed) == 2 else _ALONE[failed[0]]} {words}"
        found = found._replace(words=words)
        alone = allowing == ["heterogeneity"] and not clumped and self.has_rival
        return (
            self._beside_false_positives(found, results.aic, alpha, n_resamples) if alone else found
        )

    def _beside_false_positives(
        self, found: Conclusion, aic: float, alpha: float, n_resamples: int
    ) -> Conclusion:
        """They too leave many sites with one detection, but move occupancy the other way."""
        try:
            rival = refitted(self.build(self._widened(["false positives"])), self.fitted, self.rows)
        except ValueError:
            return found
        if rival.aic > aic + CLEAR:
            return found
        other, formula = self._main(rival, alpha, n_resamples), f"~ 0 + {self._factor}"
        refit = Arguments(self.same, false_positive=formula if self._factor else "~ 1")
        if rival.aic < aic - CLEAR:
            words = "False positives explain that better than a p that differs between sites."
            return other._replace(words=f"{words} In a model with them, {other.words}", refit=refit)
        words = (
            "False positives fit about as well, and the data cannot choose between the two. With "
            f"false_positive={refit['false_positive']!r} instead, {other.words} The first is the "
            "model to take if detections cannot be false."
        )
        return found._replace(words=f"{found.words} {words}")

    def _main(self, results: Any, alpha: float, n_resamples: int) -> Conclusion:
        pvalue = np.nan
        if results.model.parts.parameters.blocks["state"].size > 1:
            pvalue = results.score_test(alpha=alpha, n_resamples=n_resamples).pvalue
        found, name = self.main(results, alpha, pvalue)
        words = f"{name}, against {self.before():.3g} without that.{self.afterword(pvalue)}"
        return found._replace(words=words)

    def main(self, results: Any, alpha: float, pvalue: float) -> tuple[Conclusion, str]:
        """Give the wider model's main result, and the same in words."""
        estimate, _, lower, upper = results.mean_occupancy(alpha=alpha).iloc[0]
        found = Conclusion(estimate, lower, upper)
        return found._replace(pvalue=pvalue), f"mean occupancy is {found.figures(alpha)}"

    def afterword(self, pvalue: float) -> str:
        return f" Its test of equal occupancy has {stated(pvalue)}." if pvalue >= 0 else ""


def _noted(check: Check, notes: list[str]) -> Check:
    return check._replace(note=check.note or "; ".join(notes))
