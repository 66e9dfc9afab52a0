"""The parts of a model whose sites each have several sequences: for seasons, or for species."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from binaryseq.inference.fitting import Observations, label_keys
from binaryseq.series import Grouping, Level
from occupancy.regression.core.parts import RegressionParts


class LayeredParts(RegressionParts):
    @cached_property
    @abstractmethod
    def sites(self) -> Level:
        """The site of each of the visits' labels."""

    @cached_property
    def site_grouping(self) -> Grouping:
        visits, (labels, codes) = self.data.visits, self.sites
        return Grouping.by_level(visits, Level(labels, codes[visits.own_level.codes]), shares=True)

    def observe(self) -> Observations:
        """Describe the sites, each with all its sequences, in the order of the likelihood."""
        sites, order, (by_visit, labels) = (
            self.sites.labels,
            self.site_grouping.runs.group,
            self.grouping.terms,
        )
        term = np.full(len(sites), -1)
        np.maximum.at(term, self.site_grouping.units, by_visit)
        keys = label_keys(sites, order) if sites.nlevels > 1 else []
        of_row = self.site_grouping.units[self.data.visits.position]
        return Observations(term, labels, of_row, keys, self.own_key)
