"""What every layer uses: errors, option checks, wording, and the runner of simulations."""

from binaryseq.basics.dataset import Dataset, generator
from binaryseq.basics.exceptions import (
    AmbiguousDataWarning,
    BoundaryWarning,
    CollinearityWarning,
    ConvergenceWarning,
    DataRemovedError,
    ExtrapolationWarning,
    IdentificationWarning,
    InfeasibleError,
    InferenceWarning,
    MissingDataWarning,
    NegativeStatisticWarning,
    SeparationWarning,
    SizeLimitError,
    UnreliableTestWarning,
    caller_depth,
    unavailable,
    warn,
)
from binaryseq.basics.options import (
    Alternative,
    Array,
    CovType,
    Criterion,
    Information,
    IntervalMethod,
    Kind,
    Method,
    Penalty,
    Rule,
    Seed,
    check_count,
    check_fraction,
    check_option,
    choices,
)
from binaryseq.basics.progress import progress_bar, show_progress
from binaryseq.basics.runner import CHUNK, LIMIT, Draw, Task, entropy, run, simulations
from binaryseq.basics.wording import counted, listing, show
