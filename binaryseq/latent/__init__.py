"""The likelihood of binary series, with what is not seen integrated out."""

from binaryseq.latent.intercepts import SECOND_START, RandomIntercepts
from binaryseq.latent.likelihood import FAR, Batch, Latent, Logits, Own, SeriesLikelihood, joined
from binaryseq.latent.marginal import Marginal, normalised, over_nodes
from binaryseq.latent.observed import EachSequence, EachTrial, sequence_sums
from binaryseq.latent.quadrature import SIGMA_LIMIT, rule
from binaryseq.latent.tally import signatures
from binaryseq.latent.tuned import series_likelihood
