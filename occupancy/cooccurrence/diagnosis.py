"""The checks of co-occurrence, and its test of independence in the model that allows for them."""

from dataclasses import dataclass, replace
from typing import Any, cast

from binaryseq.inference import Conclusion, stated
from binaryseq.likelihood.latent import TRIALS
from binaryseq.tables import quoted
from occupancy.cooccurrence.parts import CoParts
from occupancy.regression import OccupancyDepartures
from occupancy.regression.core import RegressionParts, Terms


@dataclass(frozen=True, eq=False)
class CoDepartures(OccupancyDepartures):
    """They are checked with each species as a sample of its own."""

    has_rival = False

    def _widened(self, allowing: list[str]) -> RegressionParts:
        own, stacked = cast("CoParts", self.fitted.parts), super()._widened(allowing)
        terms = Terms({**own.spec.terms.by_block, **stacked.spec.terms.by_block})
        spec = replace(own.spec, detection=stacked.spec.detection, past=stacked.spec.past)
        groups = [*(g for g in own.data.groups if g.block != TRIALS), *stacked.data.groups]
        data = replace(
            own.data, visits=stacked.data.visits, times=stacked.data.times, groups=groups
        )
        return CoParts(replace(spec, terms=terms), data)

    def _detection(self, term: str) -> Any:
        spec = cast("CoParts", self.fitted.parts).spec
        texts = [f"{text} + {term}" for text in spec.detection_formulas]
        return texts[0] if len(set(texts)) == 1 else dict(zip(spec.species, texts, strict=True))

    @property
    def _factor(self) -> str | None:
        species = cast("CoParts", self.fitted.parts).spec.species
        return f"C({quoted(species.name)})" if len(species) == 2 else None

    def _main(self, results: Any, alpha: float, n_resamples: int) -> Conclusion:
        if not len(rows := results.model.parts.interactions):
            return Conclusion(words="the estimates may differ.")
        pvalue = results.score_test(alpha=alpha, n_resamples=n_resamples).pvalue
        values = ", ".join(f"{name} is {v:.3g}" for name, v in results.params.iloc[rows].items())
        return Conclusion(
            pvalue=pvalue, words=f"{values}. Its test of independence has {stated(pvalue)}."
        )
