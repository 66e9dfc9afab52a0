"""Models of several species."""

from occupancy.community.model import CommunityOccupancy
from occupancy.community.results import CommunityResults
