"""The regression below its public classes: input, parts, policy, prediction and planning."""

from occupancy.regression.core.calls import with_calls, with_false_positives
from occupancy.regression.core.effects import UNKNOWN, Departures, Known, lambda_root
from occupancy.regression.core.inputs import (
    Data,
    Spec,
    as_plain,
    new_histories,
    new_visits,
    own_rows,
    read_regression,
    require_few_visits,
    single_season,
)
from occupancy.regression.core.layered import LayeredParts
from occupancy.regression.core.parts import RegressionParts
from occupancy.regression.core.planned import at_size, place_codes, planned_survey
from occupancy.regression.core.policy import RegressionPolicy
from occupancy.regression.core.prediction import (
    Rows,
    Values,
    detection_chances,
    detection_values,
    given_groups,
    given_history,
    linear_values,
    posterior_values,
    seen_sites,
    state_values,
    surely_where,
    with_effects,
)
from occupancy.regression.core.random import Table, Terms, learn_terms
from occupancy.regression.core.table import (
    VisitTable,
    complete,
    site_values,
    without_offset_values,
)
from occupancy.regression.core.widening import (
    in_time_order,
    of_sites,
    stacked,
    two_samples,
    widened,
)
