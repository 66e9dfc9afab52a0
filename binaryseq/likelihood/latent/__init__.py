"""The likelihood of binary series, with what is not seen integrated out."""

from binaryseq.likelihood.latent.chain import (
    STATE_LIMIT,
    Cells,
    Chain,
    state_fillings,
    state_responses,
    steady_state,
)
from binaryseq.likelihood.latent.lapses import Lapse, Lapses, lapse_block, lapse_rates
from binaryseq.likelihood.latent.likelihood import (
    FAR,
    TRIALS,
    Batch,
    Latent,
    Logits,
    Own,
    SeriesLikelihood,
    SiteLogits,
    ZeroInflated,
    joined,
    repeated,
)
from binaryseq.likelihood.latent.marginal import Marginal, Weigher, as_one, normalised, over_nodes
from binaryseq.likelihood.latent.missed import Missed, MissedByTrial, count_within
from binaryseq.likelihood.latent.observed import EachSequence, EachTrial, sequence_sums
from binaryseq.likelihood.latent.permuted import Moments
from binaryseq.likelihood.latent.response import (
    CERTAIN,
    Response,
    SharedShift,
    asymptotes,
    chance_of,
    observed_logits,
    response_at,
)
from binaryseq.likelihood.latent.tally import signatures
from binaryseq.likelihood.latent.tuned import series_likelihood
