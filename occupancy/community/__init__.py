"""The occupancy of many species, whose coefficients vary at random."""

from occupancy.community.inputs import species_keys
from occupancy.community.model import CommunityOccupancy
from occupancy.community.results import CommunityResults, MultiSpeciesResults
