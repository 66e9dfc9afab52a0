"""A fitted model's covariates as the user named them, and its columns at other values of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.report import CURVES
from binaryseq.sequential.core import SequentialParts, Spec
from binaryseq.series import History, scatter
from binaryseq.tables import (
    Design,
    Variable,
    as_numbers,
    column,
    from_numbers,
    level_codes,
    without_marks,
)


def covariate_names(spec: Spec) -> list[str]:
    if spec.design is None:
        return [name for name in spec.covariates if name != "Intercept"]
    return [*spec.design.variables]


def described(spec: Spec, name: str) -> Variable:
    """Say what kind of column a covariate is, of the formula or of ``dependence=``."""
    own = {key: {"kind": "float", "levels": None} for key in covariate_names(spec)}
    for design in filter(None, (spec.dependence, spec.design)):
        own |= design.variables
    if name not in own:
        raise ValueError(f"{show(name)} is not among the covariates, which are [{listing(own)}]")
    return own[name]


def covariate_values(parts: SequentialParts, name: str) -> Array:
    """Give its value in each trial: a number, or the position among its ``choices``.

    Where the columns of the model hold it, as they must in a loaded fit, it is read from them.
    """
    spec, data, about = parts.spec, parts.data, described(parts.spec, name)
    designs = (spec.design, data.covariates), (spec.dependence, data.factors)
    if name in spec.covariates:
        return data.covariates[spec.covariates.index(name)]
    lagged = {n: source for design, _ in designs if design for n, source in design.lagged.items()}
    source, k = lagged.get(name, (name, 0))
    for design, matrix in designs if parts.frame is None else ():
        if design and matrix is not None and (own := _main_effect(design, name)).any():
            if name in design.names:
                return matrix[design.names.index(name)]
            if "choices" in about:
                rows = columns_at(design, {name: about["choices"]})[:, own]
                return 1.0 * np.abs(rows[..., None] - matrix[own]).sum(axis=1).argmin(axis=0)
    given = without_marks(column(parts.table(data.index), source, f"the covariate {name}"))
    values = as_numbers(given, name) if about["levels"] is None else level_codes(given, about)
    return scatter(np.r_[values, np.nan][data.earlier(k)], data.position, len(data.x), np.nan)


def _main_effect(design: Design, name: str) -> Array:
    others = [design.uses(other) for other in design.variables if other != name]
    return design.uses(name) & ~np.any(others, axis=0)


def in_own_kind(values: Array, about: Variable) -> Any:
    """Undo `covariate_values`. A missing value becomes the typical one."""
    if "choices" in about:
        codes = np.maximum(np.nan_to_num(values), 0).astype(int)
        return pd.Index(about["choices"]).take(codes).to_numpy()
    return from_numbers(np.where(np.isnan(values), about["typical"], values), about)


def levels_of(parts: SequentialParts, name: str) -> list[Any]:
    """List the values of a covariate that has few."""
    if "choices" in (about := described(parts.spec, name)):
        return list(about["choices"])
    values = covariate_values(parts, name)[parts.data.used]
    if name.startswith("lag("):  # where there is no earlier value, its column has the mean
        values = values[np.isin(values, about["range"]) | ~np.isclose(values, about["typical"])]
    if len(values := np.unique(values[~np.isnan(values)])) > CURVES:
        raise ValueError(
            f"by= takes up to {CURVES} values, and {name} has {len(values):,}; use at="
        )
    return [int(value) if value % 1 == 0 else value for value in values.tolist()]


def partners(design: Design | None, names: Any) -> list[str]:
    """List the other covariates that share a term with any of these."""
    if design is None:
        return []
    changed = entered(design, names)
    return [n for n in design.variables if n not in names and (design.uses(n) & changed).any()]


def entered(design: Design, names: Any) -> Array:
    """Mark the columns that any of these covariates enters."""
    return np.any([design.uses(name) for name in names], axis=0)


def columns_at(design: Design, values: Mapping[str, Any]) -> Array:
    """Build the columns with some covariates at these values, and the rest at typical ones."""
    return design.transform(pd.DataFrame(design.typical | dict(values)))[0]


def history_columns(parts: SequentialParts, params: Array) -> Array:
    """Give the (schemes, trials) histories, before any ``dependence=`` multiplies them."""
    terms = parts.predictor.at(params[parts.parameters["tuning"]]).terms
    found = [term.lagged(parts.data.x[None])[0] for term in terms if isinstance(term, History)]
    return np.reshape(found, (-1, len(parts.data.x)))
