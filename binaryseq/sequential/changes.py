"""How the model's columns change with one covariate or history, for its marginal effect."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.sequential.core import SequentialParts
from binaryseq.sequential.covariates import (
    columns_at,
    covariate_values,
    history_columns,
    in_own_kind,
    partners,
)
from binaryseq.tables import Design

# The step of a numerical derivative, as a share of the covariate's range.
STEP = 1e-7


class Change(NamedTuple):
    """The columns at `places` move by `step`, (places, trials), for each unit of `name`.

    If that takes two values, `start` first moves each trial to the lower.
    """

    name: str
    places: Array
    step: Array
    start: Array | None = None

    def among(self, kept: Array) -> Change:
        """Keep to some of the trials."""
        step = self.step if self.step.shape[1] == 1 else self.step[:, kept]
        return self._replace(step=step, start=None if self.start is None else self.start[:, kept])

    def averaged(self) -> Change:
        start = None if self.start is None else self.start.mean(axis=1, keepdims=True)
        return self._replace(step=self.step.mean(axis=1, keepdims=True), start=start)


def unit_changes(parts: SequentialParts, params: Array, columns: Array) -> Iterator[Change]:
    """Give the covariates' changes and then the schemes'. `columns` are the used trials'."""
    spec, data = parts.spec, parts.data
    histories, design = history_columns(parts, params)[:, data.used], spec.design
    done = set[str]()
    for j, name in enumerate(spec.covariates):
        variables = [n for n in design.variables if design.uses(n)[j]] if design else []
        if design is None or _stands_alone(design, spec.dependence, j, variables):
            if np.ptp(columns[:, j]):
                yield _of_column(name, np.array([j]), np.ones((1, 1)), columns[:, j])
            continue
        for variable in (n for n in variables if n not in done):
            done.add(variable)
            yield from _of_variable(parts, design, variable, histories, columns)
    factors = np.ones((1, 1)) if data.factors is None else data.factors[:, data.used]
    places = spec.parameters.positions("dependence").reshape(-1, len(factors))
    for key, own, history in zip(spec.schemes, places, histories, strict=True):
        if np.ptp(history):
            yield _of_column(key, own, factors, history)


def _stands_alone(design: Design, dependence: Design | None, j: int, variables: list[str]) -> bool:
    """Whether a column is no interaction, and its covariates enter no other."""
    if dependence is not None and not set(variables).isdisjoint(dependence.variables):
        return False
    single = len(variables) < 2 or design.term_names[j] in design.factors
    return single and all(design.uses(name).sum() == 1 for name in variables)


def _of_column(name: str, places: Array, step: Array, values: Array) -> Change:
    return Change(name, places, step, _to_lower(step, values))


def _to_lower(step: Array, values: Array) -> Array | None:
    """A 0/1 column goes from 0 to 1, and the history of one response from -1/2 to +1/2."""
    for lower in (0.0, -0.5):
        if np.isin(values, (0, lower, lower + 1)).all():
            return step * (lower - values)
    return None


def _of_variable(
    parts: SequentialParts, design: Design, name: str, histories: Array, columns: Array
) -> Iterator[Change]:
    spec, used, about = parts.spec, parts.data.used, design.variables[name]
    varying = spec.dependence if spec.dependence and name in spec.dependence.variables else None
    given = {}
    for part in filter(None, (design, varying)):
        for other in partners(part, [name]):
            given[other] = in_own_kind(covariate_values(parts, other)[used], part.variables[other])
    places = spec.parameters.positions("covariates")[design.uses(name)]
    if varying:
        by_scheme = spec.parameters.positions("dependence").reshape(len(histories), -1)
        places = np.r_[places, by_scheme[:, varying.uses(name)].ravel()]

    def at(values: Array) -> Array:
        setting = given | {name: in_own_kind(values, about)}
        found = columns_at(design, setting).T[design.uses(name)]
        if not varying:
            return found
        factors = columns_at(varying, setting).T[varying.uses(name)]
        return np.vstack([found, *(history * factors for history in histories)])

    if factor := _levels(parts, design, name):
        label, codes = factor
        levels = [at(np.full(used.sum(), code)) for code in codes.values()]
        # The reference is the level at which the factor's columns are 0, or else the first.
        first = next((j for j, level in enumerate(levels) if not level.any()), 0)
        start = levels[first] - columns[:, places].T
        for j, level in enumerate(codes):
            if j != first:
                yield Change(f"{label}[T.{level}]", places, levels[j] - levels[first], start)
        return
    lower, upper = about["range"]
    values, step = covariate_values(parts, name)[used], STEP * (upper - lower)
    values = np.clip(np.nan_to_num(values, nan=about["typical"]), lower + step, upper - step)
    left, right = np.diff([at(values + side * step) for side in (-1, 0, 1)], axis=0) / step
    # The smaller one-sided slope leaves out a jump, such as that of sign(x) at 0.
    slope = np.where(np.abs(left) < np.abs(right), left, right) * (left * right > 0)
    yield Change(name, places, slope, _to_lower(slope, covariate_values(parts, name)[used]))


def _levels(
    parts: SequentialParts, design: Design, name: str
) -> tuple[str, dict[Any, float]] | None:
    """Name a covariate that enters only as a factor, and give a value for each of its levels."""
    about, (label, *more) = design.variables[name], design.factors_of(name)
    if "choices" in about:
        return name if more else label, {level: j for j, level in enumerate(about["choices"])}
    if more or not (categories := design.factors[label]["categories"]):
        return None
    values = covariate_values(parts, name)[parts.data.used]  # it is cut into classes
    frame = pd.DataFrame(design.typical | {name: in_own_kind(values, about)})
    indicators = design.factor_columns(label, dict(frame), ~np.isnan(values))
    examples = values[~np.isnan(values)][indicators.argmax(axis=0)]
    return label, dict(zip(categories, examples, strict=True))
