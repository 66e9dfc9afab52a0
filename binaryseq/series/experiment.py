"""Reading the columns that weight schemes name in ``columns``, ``time=`` and ``same=``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_count, show
from binaryseq.series.context import Context
from binaryseq.series.layout import scatter
from binaryseq.series.leakage import given_away
from binaryseq.series.trials import Trials
from binaryseq.tables import (
    as_numbers,
    column,
    column_names,
    is_number,
    key_columns,
    require_complete,
    time_kind,
    unified,
    without_marks,
)
from binaryseq.weights import (
    GIVEN,
    Exponential,
    Timed,
    TrialColumns,
    WeightScheme,
    at_typical,
    columns_of,
    is_pairwise,
    pair_weights,
)

# The usual steps of a time column at which a decay for each of its units can be estimated.
STEPS = 0.2, 100.0
# The attributes of a scheme that may have a value for each row.
OWN_ROWS = "of", "same"


def with_columns(
    schemes: dict[str, WeightScheme], frame: pd.DataFrame, trials: Trials, response: Any
) -> dict[str, Array]:
    """Read the columns of our own copies of the schemes, and name those given as arrays."""
    given = dict[str, pd.Series]()
    for key, scheme in schemes.items():
        _check(scheme, len(frame), trials)
        if isinstance(scheme, Timed) and np.ndim(scheme.time):
            given[name := f"{GIVEN} of times for {key}>"] = column(frame, scheme.time, "time")
            scheme = scheme.at(time=name)
        if scheme.same is not None:
            keys = key_columns(frame, scheme.same, "same")
            names = [own.name for own in keys]
            if column_names(scheme.same, frame) is False:
                names = [f"{GIVEN} {j} of same for {key}>" for j in range(1, len(keys) + 1)]
                given |= zip(names, keys, strict=True)
            scheme = scheme.at(same=tuple(names))
        if response in columns_of(scheme):
            raise ValueError(
                f"{scheme!r} reads the response {response!r} as a column. Its weights multiply the "
                "earlier responses already, and a resample could not change the column"
            )
        schemes[key] = scheme
    columns = read_columns(schemes, frame.assign(**given) if given else frame, trials)
    for key, scheme in schemes.items():
        if isinstance(scheme, Exponential) and scheme.time is not None and scheme.estimated:
            schemes[key] = scheme.at(_step=_usual_step(scheme.time, columns, trials))
    return columns


def _check(scheme: WeightScheme, rows: int, trials: Trials) -> None:
    if is_pairwise(scheme) and scheme.reach is not None:
        check_count("reach", scheme.reach)
    if is_pairwise(scheme) and "position" in scheme.columns:
        raise ValueError("position is each trial's number in its sequence; rename that column")
    for name, value in vars(scheme).items() if len(trials.lengths) > 1 else ():
        held = isinstance(value, np.ndarray | pd.Series | list) and np.shape(value)[:1] == (rows,)
        if held and not type(scheme).__module__.startswith("binaryseq") and name not in OWN_ROWS:
            raise ValueError(
                f"{type(scheme).__name__}.{name} has a value for each row, but matrix(n) and "
                "history(x) do not know which sequence they are given. Name the column in "
                "columns, and write weight(now, then)"
            )


def read_columns(
    schemes: Mapping[str, WeightScheme], frame: pd.DataFrame, trials: Trials
) -> dict[str, Array]:
    """Give each column in the order of the trials. A trial without a response may lack a value."""
    times = {s.time for s in schemes.values() if isinstance(s, Timed)}
    columns = {}
    for name in dict.fromkeys(name for scheme in schemes.values() for name in columns_of(scheme)):
        values = without_marks(column(frame, name, "weights"))
        missing = values.isna().to_numpy()
        require_complete(values, missing & (trials.x != 0)[trials.position], "weights")
        if name in times or is_number(values) or time_kind(values):
            columns[name] = _numbers(values, trials)
        else:
            text = np.where(missing, "", unified(values).to_numpy(dtype=object)).astype(str)
            columns[name] = scatter(text, trials.position, len(trials.x), "")
        if name in times:
            _require_rising(columns[name], values, trials)
    return columns


def _numbers(values: pd.Series, trials: Trials) -> Array:
    """Fill in the missing ones from their neighbours in the sequence."""
    numbers, layout = as_numbers(values, "weights"), trials.layout
    if np.isinf(numbers).any():
        row = values.index[np.isinf(numbers)][0]
        raise ValueError(f"weights: column {show(values.name)} is infinite in row {show(row)}")
    flat = pd.Series(scatter(numbers, trials.position, layout.total, np.nan))
    if not flat.hasnans:
        return flat.to_numpy()
    before, after = flat.groupby(layout.owner).ffill(), flat.groupby(layout.owner).bfill()
    filled = flat.interpolate().where(before.notna() & after.notna(), before.fillna(after))
    return filled.fillna(0.0).to_numpy()


def _require_rising(times: Array, given: pd.Series, trials: Trials) -> None:
    falls = np.r_[False, np.diff(times) * trials.layout.linked[:-1] < 0][trials.position]
    if falls.any():
        raise ValueError(
            f"time: column {show(given.name)} falls in row {show(given.index[falls][0])}. It must "
            "be a clock that runs on within each sequence; for the gaps between trials, pass "
            "their cumulative sum"
        )


def _usual_step(name: str, columns: Mapping[str, Array], trials: Trials) -> float:
    step = Context(trials.layout, columns).clocks.get(name, 0.0)
    if not STEPS[0] <= step <= STEPS[1]:
        raise ValueError(
            f"time: trials are usually {step:.3g} apart in {show(name)}, so the decay for each "
            f"unit is too near to 0 or 1 to estimate. Use a unit in which they are {STEPS[0]:g} to "
            f"{STEPS[1]:g} apart, such as seconds; dates and durations count as days"
        )
    return step


def refuse_present_outcomes(schemes: Mapping[str, WeightScheme], trials: Trials) -> None:
    """Refuse weights that depend on a column of the trial predicted, if it gives that away."""
    used, context = trials.used, trials.context
    for scheme in schemes.values():
        names = set(scheme.same or ())
        if is_pairwise(scheme) and trials.layout.longest > 1:
            columns, last = {**trials.columns, "position": trials.layout.trial_number}, len(used)
            now, then = (TrialColumns(columns, np.array([last - back])) for back in (1, 2))
            pair_weights(at_typical(scheme), now, then)
            names |= now.columns_read.keys() - {"position"}
        codes = {name: context.codes(name)[used] for name in sorted(names)}
        if name := given_away(codes, trials.covariates.T[used], trials.x[used] > 0):
            raise ValueError(
                f"{scheme!r} reads {name!r} at the trial that it predicts. That column follows "
                "from the response and the covariates, so it gives the response away and b would "
                "be wrong. Weights may read it at earlier trials only"
            )
