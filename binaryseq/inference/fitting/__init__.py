"""Model-free fitting: parameters, constraints, the optimiser and estimates."""

from binaryseq.inference.fitting.constraints import Constraint, null_space
from binaryseq.inference.fitting.estimate import Estimate, Setting
from binaryseq.inference.fitting.likelihood import Likelihood, inverted, solve, totals
from binaryseq.inference.fitting.optimiser import (
    CROWD,
    PRECISION,
    Derivatives,
    Fit,
    Objective,
    Secants,
    enough_gain,
    feasible,
    newton,
    slid,
    step_limit,
)
from binaryseq.inference.fitting.parameters import Block, Parameters
from binaryseq.inference.fitting.parts import Finding, Linear, Parts
from binaryseq.inference.fitting.robust import Component, RobustVariance
from binaryseq.inference.fitting.sandwich import matrix_power, positive_part
from binaryseq.inference.fitting.scaling import Scaling
from binaryseq.inference.fitting.units import (
    MIN_UNITS,
    Clusters,
    Crossed,
    Independent,
    Key,
    Observations,
    combinations,
    label_keys,
)
