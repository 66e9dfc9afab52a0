"""Model-free testing: statistics, null distributions, the policy of "auto", and intervals."""

from binaryseq.inference.testing.coefficients import Coefficients
from binaryseq.inference.testing.decision import FLOOR, Decision, Request, resamples_for
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.intervals import Ends, Tested, wald_interval
from binaryseq.inference.testing.outcome import GoodnessOfFit, HypothesisTest, NullDistribution
from binaryseq.inference.testing.policy import LONG_DATA, LONG_WIDE_DATA, Policy
from binaryseq.inference.testing.procedure import Procedure
from binaryseq.inference.testing.reference import (
    Reference,
    bootstrap,
    chi_square_pvalue,
    first_among,
    from_tails,
    rejects,
    t_cutoff,
    t_tail,
    tails,
)
from binaryseq.inference.testing.statistics import Comparison
from binaryseq.inference.testing.stopping import (
    REFIT_EFFORT,
    affordable,
    resampling,
    simulated_rows,
)
