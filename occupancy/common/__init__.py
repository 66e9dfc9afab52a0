"""What all occupancy models share: results, comparisons of samples, and checks."""

from occupancy.common.persistence import Persistence
from occupancy.common.policy import LARGE_SURVEY
from occupancy.common.results import OccupancyResultsBase
from occupancy.common.samples import Groups
