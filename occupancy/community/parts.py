"""The parts of a community, and its richness."""

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference import Prediction, inverse_link
from binaryseq.inference.fitting import Estimate
from binaryseq.likelihood.mixed import Sums
from occupancy.community.inputs import CommunitySpec
from occupancy.regression.core import Known, RegressionParts


class CommunityParts(RegressionParts):
    spec_class = CommunitySpec
    spec: CommunitySpec
    outer_keys = 1

    def richness(self, frame: pd.DataFrame | None, known: Known, estimate: Estimate) -> Prediction:
        """Sum the species' occupancies: at the model's own sites, given their histories."""
        if frame is None:
            codes, index = self.data.visits.labels.droplevel(0).factorize()
            index = index.set_names(self.data.visits.labels.names[1:])
            each = self.predictions(None, "conditional", estimate, known)
            occupied = each.predicted.to_numpy()
            return _summed(each, occupied * (1 - occupied), codes, index, estimate)
        species = self.spec.species.to_frame(index=False)
        rows = frame.drop(columns=species.columns, errors="ignore").merge(species, how="cross")
        each = self.predictions(rows, "psi", estimate, known)
        doubt = np.square(inverse_link(each.link, each.logit)[1] * each.effect_se)
        return _summed(
            each, doubt, np.arange(len(frame)).repeat(len(species)), frame.index, estimate
        )


def _summed(
    each: Prediction, doubt: Array, codes: Array, index: pd.Index, estimate: Estimate
) -> Prediction:
    """At given parameters the species are independent, each with a variance of `doubt`."""
    assert each.gradient is not None
    (chance, slope), sums = inverse_link(each.link, each.logit), Sums(codes, len(index))
    gradient = sums(each.gradient.T * np.nan_to_num(slope)).T
    share = np.square(estimate.spread(gradient))
    variance = share + sums(doubt)
    df = estimate.least_df(gradient) * np.square(np.maximum(variance / (share + 1e-100), 1))
    loose = np.zeros(len(index), dtype=bool)
    return Prediction(sums(chance), np.sqrt(variance), index, df=df, loose=loose, link="identity")
