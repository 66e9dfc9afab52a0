"""Checks of a fitted occupancy model: goodness of fit, and independence of visits."""

from occupancy.checks.goodness import Discrepancy, Fits, Subject, goodness_of_fit
from occupancy.checks.independence import Visits, independence_test
from occupancy.checks.residuals import SiteCounts, quantile_residuals
from occupancy.checks.scores import clumping, heterogeneity
