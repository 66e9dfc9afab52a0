"""Occupancy and detection as logistic regressions."""

from occupancy.regression.means import average_predictions
from occupancy.regression.model import Occupancy
from occupancy.regression.results import OccupancyResults
