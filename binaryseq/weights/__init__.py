"""Weight schemes: their interface, and the built-in ones."""

from binaryseq.weights.binding import (
    Binder,
    Bound,
    check_size,
    described,
    expansion,
    family,
    read_weights,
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
    WeightFunction,
    WeightMatrix,
    Window,
    delayed,
)
from binaryseq.weights.reach import REACH, span_of
from binaryseq.weights.scheme import Parameter, WeightScheme
