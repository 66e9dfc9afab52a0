"""The sequential logistic model."""

from binaryseq.sequential.inputs import Spec
from binaryseq.sequential.model import SequentialLogit
from binaryseq.sequential.parts import SequentialParts
from binaryseq.sequential.planning import Power, power, required_trials
from binaryseq.sequential.policy import SequentialPolicy
from binaryseq.sequential.results import SequentialResults
