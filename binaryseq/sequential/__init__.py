"""The sequential logistic model."""

from binaryseq.sequential.margins import MarginalEffects
from binaryseq.sequential.model import SequentialLogit
from binaryseq.sequential.planning import power, required_trials
from binaryseq.sequential.results import SequentialResults
