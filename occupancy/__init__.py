"""Does a species occupy two areas or years equally, when a visit can miss it?"""

from binaryseq import (
    AmbiguousDataWarning,
    BoundaryWarning,
    CollinearityWarning,
    ConvergenceWarning,
    GoodnessOfFit,
    HypothesisTest,
    IdentificationWarning,
    InferenceWarning,
    MissingDataWarning,
    NegativeStatisticWarning,
    PowerCurve,
    SeparationWarning,
    SizeLimitError,
    StudyPower,
    UnreliableTestWarning,
    __version__,
    compare,
    show_progress,
)
from occupancy import datasets as datasets
from occupancy.dynamic import DynamicOccupancy, DynamicResults
from occupancy.planning import (
    LimitInformation,
    best_design,
    limit_information,
    power_curve,
    required_sites,
    simulate_statistics,
)
from occupancy.planning.power import power
from occupancy.regression import (
    Occupancy,
    OccupancyResults,
    RoyleNichols,
    RoyleNicholsResults,
    average_predictions,
)
from occupancy.survey import from_records, read_camtrap_dp, read_mark, read_presence, to_long
from occupancy.twosample import TwoSampleOccupancy, TwoSampleResults

__all__ = [
    "AmbiguousDataWarning",
    "BoundaryWarning",
    "CollinearityWarning",
    "ConvergenceWarning",
    "DynamicOccupancy",
    "DynamicResults",
    "GoodnessOfFit",
    "HypothesisTest",
    "IdentificationWarning",
    "InferenceWarning",
    "LimitInformation",
    "MissingDataWarning",
    "NegativeStatisticWarning",
    "Occupancy",
    "OccupancyResults",
    "PowerCurve",
    "RoyleNichols",
    "RoyleNicholsResults",
    "SeparationWarning",
    "SizeLimitError",
    "StudyPower",
    "TwoSampleOccupancy",
    "TwoSampleResults",
    "UnreliableTestWarning",
    "__version__",
    "average_predictions",
    "best_design",
    "compare",
    "from_records",
    "limit_information",
    "power",
    "power_curve",
    "read_camtrap_dp",
    "read_mark",
    "read_presence",
    "required_sites",
    "show_progress",
    "simulate_statistics",
    "to_long",
]
