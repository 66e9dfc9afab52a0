"""Whether a few species occupy sites independently."""

from occupancy.cooccurrence.model import CoOccupancy
from occupancy.cooccurrence.results import CoOccupancyResults
