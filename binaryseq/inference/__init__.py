"""The base of every model and results object, and their saved form."""

from binaryseq.basics import DataRemovedError, InfeasibleError
from binaryseq.inference.boundary import Boundary
from binaryseq.inference.comparison import Candidates, compare, named
from binaryseq.inference.crossvalidation import CrossValidation, Folds
from binaryseq.inference.diagnosis import (
    LEVEL,
    Arguments,
    Check,
    Conclusion,
    Departures,
    in_prose,
    refitted,
    require_small,
    skewed_tail,
    stated,
)
from binaryseq.inference.methods import SUPREMUM
from binaryseq.inference.model import Model
from binaryseq.inference.power import (
    CrossedEffects,
    Plan,
    Power,
    PowerCurve,
    Rates,
    Study,
    StudyPower,
    require_rows,
    simulated_rates,
)
from binaryseq.inference.prediction import (
    Link,
    Prediction,
    as_asked,
    delta_interval,
    from_probability,
    inverse_link,
    to_link,
)
from binaryseq.inference.results import Results
