"""Random effects and drift, in any predictor of any model."""

from binaryseq.mixed.covariance import SINGULAR, Covariance
from binaryseq.mixed.drift import RHO, drift_blocks
from binaryseq.mixed.effects import SPREAD_LIMIT, RandomEffects
from binaryseq.mixed.layer import Shifted
from binaryseq.mixed.learning import learnt, learnt_intercept
from binaryseq.mixed.posterior import Normal, Posterior, with_slopes, working_cells
from binaryseq.mixed.rules import SIGMA_LIMIT
from binaryseq.mixed.structure import connected
from binaryseq.mixed.terms import Effects, group_of_units, rescaled
