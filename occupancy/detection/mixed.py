"""Any occupancy model with random effects, as the checks of sites need it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Fit
from binaryseq.likelihood.latent import TRIALS, Batch, Logits, Own
from binaryseq.likelihood.mixed import Effects, RandomEffects, Shifted
from binaryseq.series import Predictor
from occupancy.detection.hidden import Detections, Hidden

# The posterior SD whose quadrature rule is long enough to simulate the information.
SIMULATING = 1.1


@dataclass(frozen=True, eq=False)
class Mixed(RandomEffects, Hidden):
    """The `base` is the model without them."""

    base: Hidden

    @property
    def sites(self) -> Predictor:  # type: ignore[override]
        return self.base.sites

    @property
    def unit_of(self) -> Array:
        return self.units[self.predictor.layout.starts]

    def occupancy(self, own: Own) -> tuple[Array, Array]:
        return self.base.occupancy(own)

    def means(self, logits: Logits) -> dict[str, Array]:
        return {name: values[None] for name, values in self.posterior(logits).means.items()}

    def simulates_information(self, predictor: Predictor) -> bool:
        return not self.approximate

    @cached_property
    def _simulator(self) -> Mixed:
        return replace(self, widest=SIMULATING)

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        if self.approximate:  # each simulated data set would need a search for its mode
            return super().information(likelihood, fit)
        return Hidden.information(self, likelihood.under(self._simulator, 0.0), fit)

    def _given_effects(self, likelihood: Batch, point: Array) -> tuple[dict[str, Array], Array]:
        """Give the posterior's shifts of the predictors, and where the base's parameters lie."""
        shifts = self.posterior(next(likelihood.logits(point[None]))).shifts()
        blocks = *likelihood.predictor.parameters.blocks, *self.base.blocks
        return shifts, likelihood.parameters.positions(*blocks)

    def by_cell(
        self, likelihood: Batch, point: Array, directions: Array, cells: Array, values: Array
    ) -> tuple[Array, Array]:
        """Cells hold whole sites, whose effects are taken at the centre of their posterior."""
        shifts, rest = self._given_effects(likelihood, point)
        used = np.flatnonzero(self.sites.used)
        given = type(likelihood)(
            likelihood.predictor, Shifted(self.base, shifts), likelihood.x, used
        )
        return given.by_cell(point[rest], directions[rest], cells[used], values, False)

    @cached_property
    def _alone(self) -> Mixed:
        """The same with each site in groups of its own, which keeps its marginal distribution."""
        layout, terms = self.predictor.layout, []
        for level, name in enumerate(dict.fromkeys(term.predictor for term in self.terms)):
            first, *more = own = [term for term in self.terms if term.predictor == name]
            codes = layout.owner if name == TRIALS else np.arange(len(layout.lengths))
            values, runs = np.vstack([t.values for t in own]), sum((t.runs for t in own), ())
            terms.append(
                Effects(name, level, codes, values, runs, (), first.exclusive and not more)
            )
        return replace(self, terms=tuple(terms), units=layout.owner, nodes=0)

    def by_site(self, likelihood: Batch, params: Array) -> Iterable[tuple[Detections, Array]]:
        """Average over the effects. Where a site has several seasons, take them as fitted."""
        if len(self.sites.used) == len(self.predictor.layout.lengths):
            parts = likelihood.predictor, self._alone, likelihood.x, np.flatnonzero(self.sites.used)
            yield from type(likelihood)(*parts).fixed(params)
            return
        for x, point in zip(likelihood.x, params, strict=True):
            shifts, rest = self._given_effects(one := likelihood.like(x[None]), point)
            predictor = one.predictor.shifted(shifts.get(TRIALS, np.zeros(len(x)))[: len(x)])
            given = type(one)(predictor, base := self.base.shifted(shifts), one.x, one.units)
            yield from base.by_site(given, point[None, rest])
