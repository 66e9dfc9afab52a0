"""Model-free testing: statistics, null distributions, the policy of "auto", and intervals."""

from binaryseq.inference.testing.between import modelled_interval, scaled_interval, scaled_root
from binaryseq.inference.testing.coefficients import Coefficients, agreeing
from binaryseq.inference.testing.decision import FLOOR, Decision, Request, resamples_for
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.intervals import (
    Ends,
    Interval,
    Inversion,
    cautious_interval,
    normal_cutoff,
    profile_interval,
    score_interval,
    t_cutoff,
    t_tail,
    wald_interval,
    wald_pvalue,
)
from binaryseq.inference.testing.outcome import GoodnessOfFit, HypothesisTest, NullDistribution
from binaryseq.inference.testing.policy import (
    UNITS,
    WALD_CLUSTERS,
    Caution,
    Policy,
    Threshold,
    Wider,
    few_clusters,
)
from binaryseq.inference.testing.procedure import UNMEASURED, Procedure
from binaryseq.inference.testing.reference import (
    Reference,
    bootstrap,
    chi_square_pvalue,
    first_among,
    from_tails,
    rejects,
    replicate,
    tails,
)
from binaryseq.inference.testing.statistics import Comparison
from binaryseq.inference.testing.stopping import (
    REFIT_EFFORT,
    affordable,
    resampling,
    simulated_rows,
)
