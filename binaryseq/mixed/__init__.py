"""The wider latent parts: random terms, drift and lapses."""

from binaryseq.mixed.covariance import SINGULAR, Covariance
from binaryseq.mixed.differenced import VANISHING
from binaryseq.mixed.drift import RHO, drift_blocks
from binaryseq.mixed.laplace import Laplace
from binaryseq.mixed.lapses import Lapses
from binaryseq.mixed.learning import learnt, learnt_intercept
from binaryseq.mixed.link import (
    LAPSE_LIMIT,
    Lapse,
    chance_of,
    lapse_block,
    observed_logits,
    response_at,
)
from binaryseq.mixed.posterior import Normal, drift_path, group_effects
from binaryseq.mixed.slopes import Slopes
from binaryseq.mixed.tree import Sums, Tree
