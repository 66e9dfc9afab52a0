"""A fitted community."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from binaryseq.inference import Boundary, Prediction
from binaryseq.report import Axes, Figure
from binaryseq.tables import as_frame
from occupancy.community.parts import CommunityParts
from occupancy.regression import OccupancyResults, draw_effect
from occupancy.regression.core import Known, RegressionParts, as_plain, seen_sites


class MultiSpeciesResults(OccupancyResults):
    """The summary and the methods of a model of several species count those, and the sites."""

    @property
    @abstractmethod
    def _species_and_sites(self) -> tuple[int, int]: ...

    @property
    def _survey(self) -> str:
        species, sites = self._species_and_sites
        return f"the detections of {species:,} species at {sites:,} sites"

    @property
    def _site_facts(self) -> list[tuple[str, str]]:
        (species, sites), rows = self._species_and_sites, self.model.parts.spec.detection.nobs
        return [("Species:", f"{species:,}"), ("Sites:", f"{sites:,}"), ("Rows:", f"{rows:,}")]


class CommunityResults(MultiSpeciesResults):
    """What `CommunityOccupancy.fit` returns.

    Predictions have a row for each species and site. New data that name a fitted species get its
    own effects, and others the mean over species. `plot_random_effects` draws the caterpillar plot,
    and ``mean_occupancy(by=)`` the column of species gives each one's occupancy.

    Examples
    --------
    >>> from occupancy import CommunityOccupancy, datasets
    >>> data = datasets.community().data
    >>> res = CommunityOccupancy("y ~ forest", data, site="site", species="species").fit()
    >>> res.richness({"forest": [-1, 1]})["predicted"].round(1).tolist()
    [3.0, 7.2]
    """

    _title = "Community occupancy"
    _cited = "a multi-species occupancy model (Dorazio and Royle 2005)"

    @property
    def _parts(self) -> CommunityParts:
        return cast("CommunityParts", self.model.parts)

    def species_estimates(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give each species' own coefficients, shrunken towards the community's, with intervals.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``, for each ``effect`` and species.
            The effects of any traits are not added.
        """
        name, table = self._parts.spec.species.names[0], self.group_estimates(alpha)
        table = table[table["grouping"] == name].set_index(["effect", "group"])
        return table.drop(columns=["grouping", "departure"]).rename_axis(["effect", name])

    def _richness(self, frame: pd.DataFrame | None, which: str = "richness") -> Prediction:
        predict = partial(self._parts.richness, frame, Known(self._effects))
        return Boundary(self._coefficients).prediction(predict)

    def richness(self, exog: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Count the species, of those in the data, that occupy each site.

        Parameters
        ----------
        exog : DataFrame, optional
            The covariates of sites, for each of which the mean richness of such sites is given.
            By default the sites of the fit get their own, given their histories.
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``. The sites of the fit also have the
            number ``observed``, and their intervals end at whole numbers.
        """
        parts, frame = self._parts, None if exog is None else as_frame(exog)
        table = self._richness(frame).summary_frame(alpha)
        ends, most = ["ci_lower", "ci_upper"], len(parts.spec.species)
        table[ends] = table[ends].clip(0, most)
        if frame is None:
            visits = parts.data.visits
            seen = np.bincount(visits.labels.droplevel(0).factorize()[0], seen_sites(visits))
            table[ends] = np.maximum(table[ends].round(), seen[:, None])
            table.insert(0, "observed", seen.astype(int))
        return table

    def plot_richness(
        self,
        variable: str,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the mean `richness` against one covariate of the sites, with a band and a rug.

        Parameters
        ----------
        variable, at, alpha, ax : optional
            As for `OccupancyResults.plot_effect`.

        Returns
        -------
        Figure
            That of the axes.
        """
        spec, frame = self._parts.spec, self._parts.frame
        own = {n: v for n, v in spec.occupancy.variables.items() if n not in spec.species.names}
        return draw_effect(frame, own, self._richness, variable, "richness", at, alpha, ax)

    def _as_regression(self) -> tuple[RegressionParts, dict[str, Any]]:
        return RegressionParts(as_plain(self._parts.spec), self._parts.data), {}

    @property
    def _species_and_sites(self) -> tuple[int, int]:
        return len(self._parts.spec.species), self._parts.spec.sites
