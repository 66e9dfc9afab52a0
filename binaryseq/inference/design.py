"""Design matrices from formulas, remembered as plain data so that they can be saved."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy
from pandas.api import types

from binaryseq.inference.columns import (
    as_days,
    as_floats,
    column,
    is_number,
    levels,
    require_finite,
)
from binaryseq.inference.formula import (
    Formula,
    completed,
    environment,
    missing_rows,
    restore_scope,
    scope_state,
)
from binaryseq.inference.options import Array, listing, show
from binaryseq.inference.storage import rebuilt

_KEEP = patsy.NAAction(NA_types=[])


@dataclass(eq=False)
class Design:
    """What is needed to build the same columns from new data.

    patsy's own objects do not pickle, so `factors` and `terms` hold their content.

    Attributes
    ----------
    variables : dict
        For each column used: its ``kind``, its ``levels`` or range, and a ``typical`` value.
    scope : dict
        The caller's functions and constants that the formula mentions.
    """

    formula: str
    columns: list[str]
    variables: dict[str, dict[str, Any]]
    factors: dict[str, dict[str, Any]]
    terms: list[dict[str, Any]]
    scope: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def learn(
        cls, formula: Formula, variables: dict[str, pd.Series], used: Array, index: pd.Index
    ) -> tuple[Design, Array, Array]:
        """Learn levels and transforms from the `used` rows, which are complete.

        Also gives the matrix and offset of all rows, with NaN where they cannot be built.
        """
        if used.all():
            return cls._learn(formula, variables, index)
        chosen = {name: values[used] for name, values in variables.items()}
        design, *known = cls._learn(formula, chosen, index[used])
        spare = ~used & ~missing_rows(variables, len(used))
        matrix, offset = design.rows(
            variables, spare & ~design._unseen(variables, len(used)), index, False
        )
        matrix[used], offset[used] = known
        return design, matrix, offset

    @classmethod
    def _learn(
        cls, formula: Formula, variables: dict[str, pd.Series], index: pd.Index
    ) -> tuple[Design, Array, Array]:
        described = {name: _describe(values, formula.text) for name, values in variables.items()}
        data = _table(variables, described, len(index))
        with _explained(formula.text):
            (info,) = patsy.design_matrix_builders(
                [formula.terms], lambda: [data], environment(formula.scope), _KEEP
            )
        factors = {
            factor.code: {
                "type": about.type,
                "num_columns": about.num_columns,
                "categories": about.categories and pd.Index(about.categories).tolist(),
                "transforms": {name: vars(t) for name, t in about.state["transforms"].items()},
            }
            for factor, about in info.factor_infos.items()
        }
        terms = [
            {
                "name": term.name(),
                "factors": [factor.code for factor in term.factors],
                "subterms": [_subterm_state(subterm) for subterm in subterms],
            }
            for term, subterms in info.term_codings.items()
        ]
        design = cls(formula.text, info.column_names, described, factors, terms, formula.scope)
        return design, *design._build(info, data, index)

    @property
    def names(self) -> list[str]:
        """The columns that get a coefficient."""
        return [name for name in self.columns if not _is_offset(name)]

    @property
    def term_names(self) -> list[str]:
        """The term to which each of `names` belongs."""
        return [
            term["name"]
            for term in self.terms
            if not _is_offset(term["name"])
            for subterm in term["subterms"]
            for _ in range(subterm["num_columns"])
        ]

    def _unseen(self, variables: dict[str, pd.Series], n: int) -> Array:
        """Mark the rows that have a level which the fit did not see."""
        unseen = np.zeros(n, dtype=bool)
        for name, about in self.variables.items():
            if about["levels"] is not None:
                unseen |= ~variables[name].astype(object).isin(about["levels"]).to_numpy()
        return unseen

    def transform(self, frame: pd.DataFrame) -> tuple[Array, Array]:
        """Build the matrix and offset for new rows. A row with a missing value is all NaN."""
        variables = {name: column(frame, name, "new data") for name in self.variables}
        return self.rows(variables, ~missing_rows(variables, len(frame)), frame.index)

    def rows(
        self, variables: dict[str, pd.Series], wanted: Array, index: pd.Index, strict: bool = True
    ) -> tuple[Array, Array]:
        """Build the matrix and offset for the `wanted` rows, with NaN in the others."""
        matrix, offset = np.full((len(index), len(self.names)), np.nan), np.zeros(len(index))
        if wanted.any():
            chosen = {name: values[wanted] for name, values in variables.items()}
            data = _table(chosen, self.variables, int(wanted.sum()))
            matrix[wanted], offset[wanted] = self._build(self._info(), data, index[wanted], strict)
        return matrix, offset

    def _build(
        self, info: Any, data: pd.DataFrame, index: pd.Index, strict: bool = True
    ) -> tuple[Array, Array]:
        with _explained(self.formula):
            matrix = np.asarray(patsy.build_design_matrices([info], data, NA_action=_KEEP)[0])
        if strict:
            require_finite(matrix, self.columns, index)
        else:
            matrix[~np.isfinite(matrix).all(axis=1)] = np.nan
        offsets = np.array([_is_offset(name) for name in self.columns], dtype=bool)
        if not offsets.any():
            return matrix, np.zeros(len(matrix))
        return matrix[:, ~offsets], matrix[:, offsets].sum(axis=1)

    def _info(self) -> patsy.DesignInfo:
        scope = completed(self.scope, self.formula)
        infos = {}
        for code, about in self.factors.items():
            factor, state = patsy.EvalFactor(code), dict[str, Any]()
            factor.memorize_passes_needed(state, environment(scope))
            for name, learned in about["transforms"].items():
                vars(state["transforms"][name]).update(learned)
            infos[factor] = patsy.FactorInfo(
                factor, about["type"], state, about["num_columns"], about["categories"]
            )
        codings = OrderedDict(
            (
                patsy.Term(map(patsy.EvalFactor, term["factors"])),
                [_subterm(subterm) for subterm in term["subterms"]],
            )
            for term in self.terms
        )
        return patsy.DesignInfo(self.columns, infos, codings)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"scope": scope_state(self.scope)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Design:
        return rebuilt(cls, state, scope=restore_scope(state["scope"]))


@contextmanager
def _explained(formula: str) -> Iterator[None]:
    """Turn patsy's errors into ours. A term that is not finite is reported by name later."""
    try:
        with np.errstate(all="ignore"):
            yield
    except patsy.PatsyError as error:
        where = f" at {error.origin.relevant_code()!r}" if error.origin else ""
        raise ValueError(f"formula {formula!r}{where}: {error.message}") from None


def _is_offset(name: str) -> bool:
    return name.startswith("offset(")


def _describe(values: pd.Series, formula: str) -> dict[str, Any]:
    """Decide how a complete column enters formulas."""
    name = values.name
    inferred = types.infer_dtype(values) if values.dtype == object else None
    wrapped = any(f"C({form}" in formula for form in (name, f"Q('{name}'", f'Q("{name}"'))
    if values.dtype.kind == "M" and not wrapped:
        kind = "date" if f"{name}.dt" in formula else "days"
        days = as_days(values)
        return {
            "kind": kind,
            "levels": None,
            "typical": float(days.mean()),
            "range": [float(days.min()), float(days.max())],
        }
    if values.dtype.kind == "b" or inferred == "boolean":
        return {"kind": "bool", "levels": None, "typical": False, "choices": [False, True]}
    if is_number(values) or inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
        numbers = as_floats(values, "formula")
        require_finite(numbers[:, None], [name], values.index)
        whole = types.is_integer_dtype(values.dtype) or inferred == "integer"
        about = {"kind": "integer" if whole else "float", "levels": None}
        if wrapped:
            found = np.unique(numbers).tolist()
            return about | {"levels": found, "typical": found[0], "choices": found}
        span = [float(numbers.min()), float(numbers.max())]
        return about | {"typical": float(numbers.mean()), "range": span}

    found = levels(values)[1]
    if not wrapped and not isinstance(values.dtype, pd.CategoricalDtype) and len(found) > 10:
        text = pd.Series(found, dtype=object).astype(str)
        if pd.to_numeric(text.str.replace(",", "."), errors="coerce").notna().mean() > 0.8:
            odd = text[pd.to_numeric(text, errors="coerce").isna()]
            raise ValueError(
                f"column {show(name)} looks numeric but is stored as text (such as "
                f"{listing(odd if len(odd) else text, 2)}); convert it, or write C({name})"
            )
    return {"kind": "category", "levels": found, "typical": found[0], "choices": found}


def _table(
    variables: dict[str, pd.Series], described: dict[str, dict[str, Any]], n: int
) -> pd.DataFrame:
    """Convert complete columns to the dtypes that patsy handles."""
    data: dict[str, Any] = {}
    for name, about in described.items():
        values, kind = variables[name], about["kind"]
        if about["levels"] is not None:
            codes, found = pd.factorize(values)
            known = pd.Index(about["levels"], dtype=object).get_indexer(found.astype(object))
            if (known < 0).any():
                raise ValueError(
                    f"column {show(name)} has the level {listing(found[known < 0])}, which the "
                    f"model was not fitted to; its levels are {listing(about['levels'], 20)}"
                )
        if kind == "category":
            data[name] = pd.Categorical.from_codes(known[codes], pd.Index(about["levels"], object))
        elif kind in ("days", "date"):
            data[name] = as_days(values) if kind == "days" else pd.DatetimeIndex(values)
        else:
            data[name] = as_floats(values, "formula")
            # Whole numbers stay floats in arithmetic, where a power of an integer can overflow.
            if kind == "bool" or (kind == "integer" and about["levels"] is not None):
                data[name] = data[name].astype(bool if kind == "bool" else np.int64)
    return pd.DataFrame(data, index=pd.RangeIndex(n), copy=False)


def _subterm_state(subterm: Any) -> dict[str, Any]:
    return {
        "factors": [factor.code for factor in subterm.factors],
        "contrasts": {
            factor.code: (contrast.matrix, list(contrast.column_suffixes))
            for factor, contrast in subterm.contrast_matrices.items()
        },
        "num_columns": subterm.num_columns,
    }


def _subterm(state: dict[str, Any]) -> patsy.SubtermInfo:
    contrasts = {
        patsy.EvalFactor(code): patsy.ContrastMatrix(*contrast)
        for code, contrast in state["contrasts"].items()
    }
    factors = [patsy.EvalFactor(code) for code in state["factors"]]
    return patsy.SubtermInfo(factors, contrasts, state["num_columns"])
