"""Occupancy over several seasons, with colonisation and extinction."""

from occupancy.dynamic.model import DynamicOccupancy
from occupancy.dynamic.results import DynamicResults
