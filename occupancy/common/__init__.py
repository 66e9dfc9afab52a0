"""What all occupancy models share: independent units, comparisons of samples, and checks."""

from occupancy.common.persistence import Persistence
from occupancy.common.results import OccupancyResultsBase
from occupancy.common.samples import Groups
from occupancy.common.thresholds import Needs, needs
from occupancy.common.units import places, recurring
