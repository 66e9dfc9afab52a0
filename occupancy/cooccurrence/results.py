"""A fitted model of co-occurrence."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from binaryseq.basics import listing
from binaryseq.inference import Boundary, Departures, Prediction, stated
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import Coefficients
from binaryseq.report import Axes, Figure, Summary
from binaryseq.tables import as_frame, sides
from occupancy.checks import Subject
from occupancy.community import MultiSpeciesResults
from occupancy.cooccurrence.diagnosis import CoDepartures
from occupancy.cooccurrence.inputs import INDICATOR, species_codes
from occupancy.cooccurrence.parts import CoParts
from occupancy.regression import Means, draw_effect
from occupancy.regression.core import Known, stacked


class CoOccupancyResults(MultiSpeciesResults):
    """What `CoOccupancy.fit` returns.

    The tests' default null is that the species are independent. In `predict`, "psi" is a species'
    marginal occupancy, and new rows that name no species are repeated for each. Random effects of
    groups that were not fitted are taken as 0. The samples that are compared are by default the
    species.

    Examples
    --------
    >>> from occupancy import CoOccupancy, datasets
    >>> data = datasets.carnivores().data
    >>> res = CoOccupancy("y ~ 1", data, site="site", species="species").fit()
    >>> res.mean_occupancy()["predicted"].round(2).to_dict()
    {'coyote': 0.5, 'fox': 0.52}
    """

    _title = "Co-occurrence"
    _cited = "a model of co-occurrence (Rota et al. 2016)"

    @property
    def _parts(self) -> CoParts:
        return cast("CoParts", self.model.parts)

    def conditional_occupancy(
        self, species: Any, given: Mapping[Any, bool], exog: Any = None
    ) -> Prediction:
        """Predict one species' occupancy where others are present or absent.

        Parameters
        ----------
        species : label
            Whose occupancy.
        given : dict
            For some other species, whether each is present. The rest may be either.
        exog : DataFrame, optional
            A row for each site. By default the sites of the fit.

        Returns
        -------
        Prediction
            A row for each site; ``summary_frame()`` has the intervals.
        """
        parts, frame = self._parts, None if exog is None else as_frame(exog)
        if not isinstance(given, Mapping) or not all(v in (0, 1) for v in given.values()):
            raise ValueError("given= must map other species to True or False")
        own, *others = species_codes(parts.spec.species, [species, *given]).tolist()
        if own in others:
            raise ValueError("given= must name species other than the one that is predicted")
        states, known = dict(zip(others, given.values(), strict=True)), Known(self._effects)

        def predict(estimate: Estimate) -> Prediction:
            source = parts.data if frame is None else frame
            count = len(parts.strata() if frame is None else frame)
            values = parts.chances(source, np.full(count, own), states, estimate, known)
            if frame is None:
                values = values.at(parts.strata() == own, parts.sites.labels)
            return values.prediction(estimate)

        return Boundary(self._coefficients).prediction(predict)

    def _samples(self, exog: Any, by: Any) -> Means:
        parts, name = self._parts, self._parts.spec.species.name
        if exog is not None:
            return super()._samples(parts.by_species(as_frame(exog)), name if by is None else by)
        visits = parts.data.visits
        own = pd.Series(visits.labels.get_level_values(0)[visits.row_codes], visits.index)
        return super()._samples(None, own if by is None else by)

    def _compared(self, exog: Any, by: Any) -> Means:
        return self._samples(exog, by)

    def _subject(self) -> Subject:
        codes = self._parts.strata()[self._parts.data.visits.sequence]
        species = pd.Categorical.from_codes(codes, self._parts.spec.species.astype(str))
        return replace(super()._subject(), seasons=species)

    @property
    def _departures(self) -> Departures:
        parts, build = self._parts, type(self.model).from_parts
        given = stacked(parts, parts.strata())
        return CoDepartures(self._fitted, given, build, lambda: np.nan, lambda: parts.observations)

    def plot_effect(
        self,
        variable: str,
        which: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw each species' marginal psi, or its p, against one covariate.

        Parameters
        ----------
        variable, which, at, alpha, ax : optional
            As for `OccupancyResults.plot_effect`. `at` can choose among the species.

        Returns
        -------
        Figure
            That of the axes.
        """
        spec, of_psi = self._parts.spec, dict[str, Any]()
        for _, design in spec.regressions.values():
            of_psi |= design.variables
        of_p = {n: v for n, v in spec.detection_design.variables.items() if INDICATOR not in n}
        options, which = {"psi": of_psi, "p": of_p}, which or ("psi" if variable in of_psi else "p")
        if which not in options:
            raise ValueError(f"which must be one of {listing(options)}; got {which!r}")
        at = {(name := str(spec.species.name)): spec.species.tolist(), **(at or {})}
        given = self._parts.frame, options[which], self.get_prediction, variable, which
        return draw_effect(*given, at, alpha, ax, [name])

    @property
    def _label(self) -> str:
        spec, texts = self._parts.spec, {}
        for block, (symbol, design) in spec.regressions.items():
            texts[symbol] = sides(design.formula)[1] + spec.terms.text(block)
        for name, text in zip(spec.species, spec.detection_formulas, strict=True):
            texts[f"p[{name}]"] = ", ".join(filter(None, [sides(text)[1], spec.detection.weights]))
        return " ".join(f"{symbol}({text})" for symbol, text in texts.items())

    @property
    def _species_and_sites(self) -> tuple[int, int]:
        return len(self._parts.spec.species), self._parts.spec.nobs

    def _describe(
        self, source: Coefficients, response: str, names: list[str], alpha: float
    ) -> Summary:
        summary = super()._describe(source, response, names, alpha)
        notes = [
            "A species' own coefficients are those of its logit where all the others are absent. A "
            "pair's are what the presence of either adds to the logit of the other."
        ]
        if len(self._parts.interactions) > 1:
            pvalue = source.remember(lambda: self.score_test().pvalue, "independence")
            notes.insert(
                0, f"The score test that the species are independent has {stated(pvalue)}."
            )
        return Summary(summary.title, summary.parts, [*notes, *summary.notes])
