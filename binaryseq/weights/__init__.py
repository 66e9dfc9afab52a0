"""Weight schemes: their interface, and the built-in ones."""

from binaryseq.weights.binding import (
    GIVEN,
    Binder,
    Bound,
    check_size,
    columns_of,
    described,
    differenced,
    expansion,
    family,
    grouped,
    is_pairwise,
    read_weights,
    reads_context,
    restore_scheme,
    scheme_state,
)
from binaryseq.weights.builtin import (
    Cumulative,
    Exponential,
    Kernel,
    Lag,
    Lags,
    LastTrial,
    Streak,
    Timed,
    WeightFunction,
    WeightMatrix,
    Window,
    delayed,
)
from binaryseq.weights.reach import FORGOTTEN, REACH, SPAN, span_of
from binaryseq.weights.scheme import (
    Parameter,
    TrialColumns,
    WeightScheme,
    apply_matrix,
    at_typical,
    pair_weights,
)
