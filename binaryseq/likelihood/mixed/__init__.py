"""Random effects and drift, in any predictor of any model."""

from binaryseq.likelihood.mixed.covariance import SINGULAR, Covariance
from binaryseq.likelihood.mixed.drift import RHO, drift_blocks
from binaryseq.likelihood.mixed.effects import SPREAD_LIMIT, RandomEffects
from binaryseq.likelihood.mixed.layer import Shifted
from binaryseq.likelihood.mixed.learning import learnt, learnt_intercept
from binaryseq.likelihood.mixed.posterior import Normal, Posterior, with_slopes, working_cells
from binaryseq.likelihood.mixed.rules import SIGMA_LIMIT
from binaryseq.likelihood.mixed.structure import connected
from binaryseq.likelihood.mixed.sums import Sums
from binaryseq.likelihood.mixed.terms import Effects, group_of_units, rescaled
