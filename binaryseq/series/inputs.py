"""Reading binary series: bare ones, their schemes' columns, and new data for a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.series.experiment import read_columns
from binaryseq.series.layout import Gaps
from binaryseq.series.responses import Coding, as_series, centred, learn_coding, read_source
from binaryseq.series.spec import SeriesSpec
from binaryseq.series.trials import Trials
from binaryseq.tables import (
    Expression,
    as_frame,
    column,
    completed,
    covariate_matrix,
    left_side,
    placed_rows,
    rows_of,
    sides,
)
from binaryseq.weights import GIVEN, Timed, WeightScheme, check_size, columns_of, read_weights


def schemes_of(weights: Any, keep: Array, index: pd.Index) -> dict[str, WeightScheme]:
    """Read the weights, and keep some rows of any column that they were given as an array."""
    schemes = {} if weights is None else read_weights(weights)
    for key, scheme in schemes.items():
        names = ["of", "same", *(["time"] if isinstance(scheme, Timed) else [])]
        schemes[key] = scheme.at(**{n: rows_of(getattr(scheme, n), keep, index) for n in names})
    return schemes


def labelled(y: Any, *others: Any) -> pd.Series:
    """Read a response. If it has no labels, it takes those of the first argument that does."""
    series = as_series(y)
    if not isinstance(y, pd.Series | pd.DataFrame):
        for other in others:
            if isinstance(other, pd.Series | pd.DataFrame) and len(other) == len(series):
                return series.set_axis(other.index)
    return series


def read_responses(y: Any, groups: Any = None, order: Any = None, gaps: Gaps = "ignore") -> Trials:
    """Read bare sequences, for the tests that need no model."""
    series = labelled(y, groups, order)
    frame = pd.DataFrame(index=series.index)
    keep, _ = placed_rows(frame, series.isna().to_numpy(), groups=groups, order=order)
    groups, order, series = (rows_of(part, keep, frame.index) for part in (groups, order, series))
    return Trials.of(frame[keep], centred(series, learn_coding(series)), groups, order, gaps)


def read_sources(
    schemes: dict[str, WeightScheme], frame: pd.DataFrame, response: Any, x: Array, longest: int
) -> tuple[dict[str, Array], dict[str, Coding]]:
    """Check our own copies of the schemes against the data, and read their ``of=`` columns."""
    sources, codings = dict[str, Array](), {}
    for key, scheme in schemes.items():
        check_size(scheme, longest)
        if isinstance(scheme.of, str) and scheme.of == response:
            schemes[key] = scheme.at(of=None)  # resamples must regenerate this history
            continue
        if scheme.of is None:
            continue
        values, coding = read_source(frame, scheme.of)
        if np.ndim(scheme.of) and np.array_equal(values, x):
            schemes[key] = scheme.at(of=None)
            continue
        sources[key], codings[key] = values, coding
        if np.ndim(scheme.of):
            first = next(k for k, other in sources.items() if np.array_equal(other, values))
            schemes[key] = scheme.at(of=f"{GIVEN} of {first}>")
    return sources, codings


def new_trials(
    spec: SeriesSpec, exog: Any, endog: Any, groups: Any, order: Any, typical: bool = False
) -> Trials:
    """Read new data as the model read its own.

    A `typical` sequence needs no keys or responses: its rows are then in order, with no history.
    """
    if spec.design is not None:
        frame = as_frame(exog) if exog is not None else pd.DataFrame(index=as_series(endog).index)
    else:
        index = labelled(np.zeros(len(exog)) if endog is None else endog, exog).index
        frame, matrix = _new_arrays(spec, exog, index)

    keys = {"groups": groups, "order": order}
    for role, names in spec.keys.items():
        if keys[role] is not None or (typical and not _has_columns(frame, names)):
            continue
        if names is False:
            raise ValueError(f"the model was given {role} as an array, so new data need {role}=")
        keys[role] = names
    sources = {}
    for key, coding in spec.source_codings.items():
        if str(spec.schemes[key].of).startswith(GIVEN):
            raise ValueError(f"{key}: to predict for new data, give of= as the name of a column")
        sources[key] = read_source(frame, spec.schemes[key].of, coding)[0]
    x = centred(_any_response(spec, frame, endog, typical), spec.coding)
    keep, _ = placed_rows(frame, x == 0, **keys)
    x, groups, order, frame = (rows_of(p, keep, frame.index) for p in (x, *keys.values(), frame))
    trials = Trials.of(frame, x, groups, order, spec.gaps)
    trials = replace(trials, columns=_new_columns(spec, frame, trials))
    given = spec.given(trials)[trials.position]
    if spec.design is None:
        matrix, offset = matrix[keep], np.zeros(len(frame))
    else:
        matrix, offset = spec.design.transform(frame, trials.earlier, given)
    factors = (
        spec.dependence.transform(frame, trials.earlier, given)[0] if spec.dependence else None
    )
    trials = trials.including(matrix, offset, factors, {k: v[keep] for k, v in sources.items()})
    return spec.typical(trials) if typical else spec.completed(trials, frame)


def _new_columns(spec: SeriesSpec, frame: pd.DataFrame, trials: Trials) -> dict[str, Array]:
    """Read those of the schemes. Where no response is given, no weight matters."""
    names = [name for scheme in spec.schemes.values() for name in columns_of(scheme)]
    if any(str(name).startswith(GIVEN) for name in names):
        raise ValueError("to predict for new data, give time= and same= as names of columns")
    if not (trials.x.any() or spec.source_codings):
        frame = frame.assign(**{name: 0.0 for name in names if name not in frame})
    return read_columns(spec.schemes, frame, trials)


def _has_columns(frame: pd.DataFrame, names: Any) -> bool:
    return names is not False and set(names if isinstance(names, list) else [names]) <= {*frame}


def _new_arrays(spec: SeriesSpec, exog: Any, index: pd.Index) -> tuple[pd.DataFrame, Array]:
    wanted = spec.covariates[spec.added_intercept :]
    if isinstance(exog, pd.DataFrame) and set(wanted) <= set(exog.columns):
        exog = exog[wanted]
    matrix, names = covariate_matrix(exog, pd.DataFrame(index=index), "exog")
    unnamed = names == [f"x{j + 1}" for j in range(len(wanted))]
    if names != wanted and not unnamed:
        raise ValueError(f"exog must have the columns [{listing(wanted)}]; got [{listing(names)}]")
    frame = pd.DataFrame(matrix, index=index, columns=wanted)
    return frame, np.column_stack([np.ones((len(index), int(spec.added_intercept))), matrix])


def new_response(spec: SeriesSpec, frame: pd.DataFrame) -> pd.Series:
    """Evaluate the left side of the model's formula on new data."""
    assert spec.formula is not None
    left, scope = sides(spec.formula)[0], completed(spec.scope, spec.formula)
    return left_side(spec.rule or left, frame, scope).response()


def _any_response(spec: SeriesSpec, frame: pd.DataFrame, endog: Any, typical: bool) -> pd.Series:
    if endog is not None:
        return column(frame, labelled(endog, frame), "endog")
    used = set(Expression(spec.rule).values if spec.rule else [spec.response])
    computed = not spec.response.isidentifier() and not (
        typical and used - {*spec.scope, "np", "pd", *frame}
    )
    if spec.formula is not None and (spec.response in frame or computed):
        return new_response(spec, frame)
    if typical or len(spec.source_codings) == len(spec.schemes):
        return pd.Series(np.nan, index=frame.index)
    raise ValueError(
        f"a prediction depends on the earlier responses, so new data need {show(spec.response)} "
        "(as a column, or endog=); use NaN for trials that have not happened yet"
    )
