"""Occupancy and detection as logistic regressions."""

from occupancy.regression.abundance import RoyleNichols, RoyleNicholsResults
from occupancy.regression.averaging import average_coefficients, average_predictions
from occupancy.regression.diagnosis import OccupancyDepartures
from occupancy.regression.means import Means
from occupancy.regression.model import Occupancy, VisitModel
from occupancy.regression.plots import draw_effect
from occupancy.regression.results import OccupancyResults
