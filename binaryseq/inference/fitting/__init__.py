"""Model-free fitting: parameters, constraints, the optimiser and estimates."""

from binaryseq.inference.fitting.clusters import Clusters, Units
from binaryseq.inference.fitting.constraints import Constraint, null_space
from binaryseq.inference.fitting.estimate import Estimate, Setting
from binaryseq.inference.fitting.likelihood import Likelihood, inverted, solve, totals
from binaryseq.inference.fitting.optimiser import (
    CROWD,
    PRECISION,
    Derivatives,
    Fit,
    feasible,
    newton,
    slid,
    step_limit,
)
from binaryseq.inference.fitting.parameters import Block, Parameters
from binaryseq.inference.fitting.parts import Finding, Linear, Parts
from binaryseq.inference.fitting.sandwich import Independent, Sandwich
from binaryseq.inference.fitting.scaling import Scaling
