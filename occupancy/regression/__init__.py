"""Occupancy and detection as logistic regressions."""

from occupancy.regression.abundance import RoyleNichols, RoyleNicholsResults
from occupancy.regression.inputs import Data, Spec, new_visits
from occupancy.regression.means import Means, average_predictions
from occupancy.regression.model import Occupancy, VisitModel
from occupancy.regression.parts import RegressionParts
from occupancy.regression.policy import RegressionPolicy
from occupancy.regression.prediction import (
    Values,
    detection_chances,
    linear_values,
    seen_sites,
    surely_where,
)
from occupancy.regression.random import refuse_terms
from occupancy.regression.results import OccupancyResults
from occupancy.regression.table import LinkName, VisitTable, complete, site_values
