"""The sequential model below its public classes: input, parts, policy and prediction."""

from binaryseq.sequential.core.effects import drift_table, drifting, own_slopes
from binaryseq.sequential.core.inputs import (
    GIVEN_DATES,
    Drift,
    Intercepts,
    Opening,
    Options,
    from_arrays,
    from_formula,
)
from binaryseq.sequential.core.lags import lag_effects, weights_by_lag
from binaryseq.sequential.core.panels import estimable
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.planned import planned_study
from binaryseq.sequential.core.policy import RoughPolicy, SequentialPolicy
from binaryseq.sequential.core.prediction import (
    Effects,
    Scale,
    Source,
    logits,
    predictions,
)
from binaryseq.sequential.core.spec import Spec, UnitSlopes
from binaryseq.sequential.core.varying import with_default_slopes
