"""Power and design of two-sample surveys, and the limit of the score test."""

from occupancy.planning.design import best_design, required_sites
from occupancy.planning.limit import LimitInformation, limit_information
from occupancy.planning.power import power_curve, simulate_statistics
