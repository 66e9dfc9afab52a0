"""Does a yes/no response depend on the earlier ones? A sequential logit, and exact tests."""

from binaryseq import datasets as datasets
from binaryseq.basics import (
    AmbiguousDataWarning,
    BoundaryWarning,
    CollinearityWarning,
    ConvergenceWarning,
    Dataset,
    ExtrapolationWarning,
    IdentificationWarning,
    InferenceWarning,
    MissingDataWarning,
    NegativeStatisticWarning,
    SeparationWarning,
    SizeLimitError,
    UnreliableTestWarning,
    show_progress,
)
from binaryseq.exact import balance_test, runs_test, wilcoxon_test
from binaryseq.inference import CrossValidation, Power, PowerCurve, StudyPower, compare
from binaryseq.inference.testing import GoodnessOfFit, HypothesisTest
from binaryseq.sequential import (
    MarginalEffects,
    SequentialLogit,
    SequentialResults,
    power,
    required_trials,
)
from binaryseq.weights import (
    Cumulative,
    Exponential,
    Kernel,
    Lag,
    Lags,
    LastTrial,
    Parameter,
    Streak,
    WeightFunction,
    WeightMatrix,
    WeightScheme,
    Window,
)

__version__ = "0.2.0"

__all__ = [
    "AmbiguousDataWarning",
    "BoundaryWarning",
    "CollinearityWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "Cumulative",
    "Dataset",
    "Exponential",
    "ExtrapolationWarning",
    "GoodnessOfFit",
    "HypothesisTest",
    "IdentificationWarning",
    "InferenceWarning",
    "Kernel",
    "Lag",
    "Lags",
    "LastTrial",
    "MarginalEffects",
    "MissingDataWarning",
    "NegativeStatisticWarning",
    "Parameter",
    "Power",
    "PowerCurve",
    "SeparationWarning",
    "SequentialLogit",
    "SequentialResults",
    "SizeLimitError",
    "Streak",
    "StudyPower",
    "UnreliableTestWarning",
    "WeightFunction",
    "WeightMatrix",
    "WeightScheme",
    "Window",
    "balance_test",
    "compare",
    "power",
    "required_trials",
    "runs_test",
    "show_progress",
    "wilcoxon_test",
]
