"""The likelihood of binary series, with what is not seen integrated out."""

from binaryseq.latent.chain import (
    STATE_LIMIT,
    Cells,
    Chain,
    state_fillings,
    state_responses,
    steady_state,
)
from binaryseq.latent.lapses import LAPSE_LIMIT, Lapse, Lapses, lapse_block, lapse_rates
from binaryseq.latent.likelihood import (
    FAR,
    TRIALS,
    Batch,
    Latent,
    Logits,
    Own,
    SeriesLikelihood,
    SiteLogits,
    joined,
    repeated,
)
from binaryseq.latent.marginal import Marginal, as_one, normalised, over_nodes
from binaryseq.latent.missed import Missed, MissedByTrial, count_within
from binaryseq.latent.observed import EachSequence, EachTrial, sequence_sums
from binaryseq.latent.permuted import Moments
from binaryseq.latent.response import (
    CERTAIN,
    Response,
    SharedShift,
    chance_of,
    observed_logits,
    response_at,
)
from binaryseq.latent.tally import signatures
from binaryseq.latent.tuned import series_likelihood
