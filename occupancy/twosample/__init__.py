"""The two-sample model of Karavarsamis, Guillera-Arroita, Huggins and Morgan."""

from occupancy.twosample.inputs import VISIT_LIMIT, pair, whole_pair
from occupancy.twosample.model import TwoSampleOccupancy
from occupancy.twosample.pairs import EQUAL, Pairs, Samples
from occupancy.twosample.rates import (
    AUTO_PAIRS,
    EXACT_PAIRS,
    TESTS,
    Survey,
    Verdict,
    by_chi_square,
    compared,
    enumerated,
    judge,
)
from occupancy.twosample.results import TwoSampleResults
from occupancy.twosample.totals import Totals, count_probabilities
