"""Binary series in arrays, their grouping, and the predictor of their responses."""

from binaryseq.series.exogeneity import adaptive_covariate, refuse_repeated_history
from binaryseq.series.experiment import refuse_present_outcomes, with_columns
from binaryseq.series.grouping import Grouping, Runs
from binaryseq.series.inputs import (
    labelled,
    new_response,
    new_trials,
    read_responses,
    read_sources,
    schemes_of,
)
from binaryseq.series.layout import Gaps, Layout, arrange, scatter
from binaryseq.series.leakage import given_away
from binaryseq.series.link import (
    ABSENT,
    BLOCK,
    LINKS,
    LOGIT,
    LinkName,
    Logit,
    Restated,
    curvature,
    log_product,
)
from binaryseq.series.predictor import Linearized, Predictor
from binaryseq.series.random import RandomTerm, in_levels, on_trials, same_groups, with_terms
from binaryseq.series.resizing import Resized, copied_groups, evenly, resized
from binaryseq.series.responses import centred, learn_coding
from binaryseq.series.simulation import Process
from binaryseq.series.spec import SeriesSpec, edge_notes
from binaryseq.series.terms import Covariates, Feedback, History, Term
from binaryseq.series.trials import Level, Trials
