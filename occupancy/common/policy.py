"""The threshold of the rule of inference that all occupancy models share."""

# The sites, or those in each of two samples, from which every test of a coefficient takes
# chi-square. With fewer, only the default score test does.
LARGE_SURVEY = 200
