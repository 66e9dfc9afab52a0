"""Design matrices from formulas, remembered as plain data so that they can be saved."""

from collections import OrderedDict
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import patsy

from binaryseq.basics import Array, listing
from binaryseq.tables.columns import column, require_finite
from binaryseq.tables.expressions import Expression, Factor, row_by_row
from binaryseq.tables.formula import (
    Formula,
    advice,
    completed,
    environment,
    missing_rows,
    restore_scope,
    scope_state,
)
from binaryseq.tables.labels import without_marks
from binaryseq.tables.lags import Earlier, Lagged, shifted
from binaryseq.tables.plain import rebuilt
from binaryseq.tables.variables import Variable, describe, from_numbers, level_codes, table

type Columns = tuple[dict[str, pd.Series], pd.Index]
_KEEP = patsy.NAAction(NA_types=[])


@dataclass(eq=False)
class Design:
    """What is needed to build the same columns from new data.

    patsy's own objects do not pickle, so `factors` and `terms` hold their content.
    """

    formula: str
    columns: list[str]
    variables: dict[str, Variable]  # each column that is used
    factors: dict[str, dict[str, Any]]
    terms: list[dict[str, Any]]
    scope: dict[str, Any] = field(default_factory=dict)  # the caller's functions and constants
    # Any terms whose value in one row depends on other rows in a way that was not kept.
    unrepeatable: str = ""
    lagged: Lagged = field(default_factory=dict)
    # What a lagged factor is where there is no earlier value: the mean of its columns, or for a
    # categorical one the shares of its levels. Fits that were saved without these have 0.
    means: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def learn(
        cls, formula: Formula, used: Array, other: Columns | None = None
    ) -> tuple[Design, Array, Array]:
        """Learn levels and transforms from the `used` rows, which are complete.

        Also gives the matrix and offset of all rows, with NaN where they cannot be built.
        `other` stands in for the formula's own columns and index.
        """
        variables, index = other or (formula.variables, formula.index)
        if used.all():
            design, matrix, offset = cls._learn(formula, variables, index)
        else:
            chosen = {name: values[used] for name, values in variables.items()}
            design, *known = cls._learn(formula, chosen, index[used])
            spare = ~used & ~missing_rows(variables, len(used))
            spare &= not design.unrepeatable
            matrix, offset = design.rows(variables, design.familiar(variables, spare), index, False)
            matrix[used], offset[used] = known
        for label, lacks in design.lacking_factors(formula.lacking).items():
            if (rows := used & ~lacks).any():
                design.means[label] = design.factor_columns(label, variables, rows).mean(axis=0)
        return design, design.filled(variables, formula.lacking, matrix), offset

    def _source(self, label: str) -> Expression:
        return Expression(self.factors[label].get("source", label))

    def factors_of(self, name: str) -> list[str]:
        """List the factors that are built from a column."""
        return [label for label in self.factors if name in self._source(label).values]

    def uses(self, name: str) -> Array:
        """Mark which of `names` are built from a column."""
        users = set(self.factors_of(name))
        terms = {term["name"] for term in self.terms if users.intersection(term["factors"])}
        return np.array([term in terms for term in self.term_names], dtype=bool)

    def lacking_factors(self, lacking: dict[str, Array]) -> dict[str, Array]:
        """Mark, for each factor of a lagged column, the rows that have no earlier value."""
        users = {
            f: [lacking[n] for n in self._source(f).values if n in lacking] for f in self.factors
        }
        return {label: np.any(rows, axis=0) for label, rows in users.items() if rows}

    def factor_columns(self, label: str, variables: dict[str, pd.Series], rows: Array) -> Array:
        """Give one factor's values in some rows, or the indicators of its levels."""
        factor, about = next(p for p in self._info().factor_infos.items() if p[0].label == label)
        width = about.num_columns or len(about.categories)
        names = [str(j) for j in range(width)]
        coding = {factor: patsy.ContrastMatrix(np.eye(width), names)} if about.categories else {}
        alone = OrderedDict({patsy.Term([factor]): [patsy.SubtermInfo([factor], coding, width)]})
        data = table({k: v[rows] for k, v in variables.items()}, self.variables, int(rows.sum()))
        with _explained(self.formula):
            info = patsy.DesignInfo(names, {factor: about}, alone)
            return np.asarray(patsy.build_design_matrices([info], data, NA_action=_KEEP)[0])

    def filled(
        self, variables: dict[str, pd.Series], lacking: dict[str, Array], matrix: Array
    ) -> Array:
        """Put each lagged factor at its mean in the rows that lack it, and multiply out its terms.

        The fit then does not depend on a covariate's origin or reference level.
        """
        factors = self.lacking_factors(lacking)
        if not factors:
            return matrix
        rows = np.any([*factors.values()], axis=0) & ~np.isnan(matrix).any(axis=1)
        terms, first = (term for term in self.terms if not _is_offset(term["name"])), 0
        for subterm in (subterm for term in terms for subterm in term["subterms"]):
            columns = slice(first, first := first + subterm["num_columns"])
            if factors.keys().isdisjoint(subterm["factors"]) or not rows.any():
                continue
            product = np.ones((rows.sum(), 1))
            for label in subterm["factors"]:
                values = self.factor_columns(label, variables, rows)
                if label in factors:
                    values[factors[label][rows]] = self.means.get(label, 0.0)
                if label in subterm["contrasts"]:
                    values = values @ subterm["contrasts"][label][0]
                # In patsy's order of columns, the first factor varies fastest.
                product = (values[:, :, None] * product[:, None, :]).reshape(len(values), -1)
            matrix[rows, columns] = product
        return matrix

    @classmethod
    def _learn(
        cls, formula: Formula, variables: dict[str, pd.Series], index: pd.Index
    ) -> tuple[Design, Array, Array]:
        described = {name: describe(values, formula) for name, values in variables.items()}
        data, names = table(variables, described, len(index)), environment(formula.scope)
        with _explained(formula.text):
            settle = partial(Factor.settled, environment=names, data=data)
            settled = [
                patsy.Term([settle(f.code, formula.codes[f.code]) for f in t.factors])
                for t in formula.terms
            ]
            (info,) = patsy.design_matrix_builders([settled], lambda: [data], names, _KEEP)
        factors = {
            factor.label: {
                "source": factor.source,
                "code": factor.code,
                "times": factor.times,
                "type": about.type,
                "num_columns": about.num_columns,
                "categories": about.categories and pd.Index(about.categories).tolist(),
                "transforms": {name: vars(t) for name, t in about.state["transforms"].items()},
            }
            for factor, about in info.factor_infos.items()
        }
        terms = [_term_state(term, subterms) for term, subterms in info.term_codings.items()]
        design = cls(
            formula.text,
            info.column_names,
            described,
            factors,
            terms,
            formula.scope,
            lagged=formula.lagged,
        )
        try:
            matrix, offset = design._build(info, data, index)
        except ValueError:
            _refuse_loose_rows(formula, index)
            raise
        design.unrepeatable = design._probe(data, matrix, offset)
        if design.unrepeatable:
            _refuse_loose_rows(formula, index)
        return design, matrix, offset

    def _probe(self, data: pd.DataFrame, matrix: Array, offset: Array) -> str:
        """Find the terms that come out differently when they are built from fewer rows."""
        suspects = [f for f in self.factors if self._source(f).subject not in self.variables]
        if not suspects:
            return ""
        info = self._info()

        def build(rows: Array) -> Array:
            some = data.iloc[rows].reset_index(drop=True)
            return np.column_stack(self._build(info, some, some.index, strict=False))

        try:
            same = row_by_row(build, np.column_stack([matrix, offset]))
        except ValueError:
            return listing(suspects)
        return listing(dict.fromkeys(np.array([*self.term_names, "the offset"])[~same]))

    @property
    def names(self) -> list[str]:
        """The columns that get a coefficient."""
        return [name for name in self.columns if not _is_offset(name)]

    @property
    def term_names(self) -> list[str]:
        """The term to which each of `names` belongs."""
        terms = (term for term in self.terms if not _is_offset(term["name"]))
        return [t["name"] for t in terms for s in t["subterms"] for _ in range(s["num_columns"])]

    def familiar(self, variables: dict[str, pd.Series], wanted: Array) -> Array:
        """Narrow `wanted` to the rows whose levels the fit saw."""
        wanted = wanted.copy()
        for name, about in self.variables.items():
            if about["levels"] is not None:
                wanted &= level_codes(variables[name], about) >= 0
        factors = (label for label, about in self.factors.items() if about["categories"])
        computed = {label for label in factors if self._source(label).subject is None}
        if not (computed and wanted.any()):
            return wanted
        rows = np.flatnonzero(wanted)
        data = table({k: v[wanted] for k, v in variables.items()}, self.variables, len(rows))
        for factor, about in self._info().factor_infos.items():
            if factor.label in computed:
                with _explained(self.formula):
                    value = factor.eval(about.state, data)
                labels = pd.Series(value.data if hasattr(value, "contrast") else value)
                wanted[rows] &= labels.isin(about.categories).to_numpy()
        return wanted

    def _require_repeatable(self) -> None:
        if self.unrepeatable:
            raise ValueError(
                f"formula {self.formula!r}: the value of {self.unrepeatable} in one row depends on "
                "the other rows, so it cannot be built for new data. Make it a column of the "
                "data, or use a transform that is remembered, such as center(), scale() or bs()"
            )

    def transform(
        self, frame: pd.DataFrame, earlier: Earlier | None = None, given: Array | None = None
    ) -> tuple[Array, Array]:
        """Build the matrix and offset for new rows. A row with a missing value is all NaN.

        Without `earlier`, a lagged column is read under its own name. The `given` rows get no
        prediction, and so may have any level.
        """
        self._require_repeatable()
        lagged = self.lagged if earlier else {}
        names = {name: lagged.get(name, (name,))[0] for name in self.variables}
        variables = {n: without_marks(column(frame, of, "new data")) for n, of in names.items()}
        lacking = dict[str, Array]()
        if earlier:
            variables, lacking = shifted(variables, lagged, earlier, self.typical)
        given = np.zeros(len(frame), dtype=bool) if given is None else given
        wanted = ~missing_rows(variables, len(frame)) & ~given
        matrix, offset = self.rows(variables, wanted, frame.index)
        self.build_given(variables, given, frame.index, matrix, offset)
        return self.filled(variables, lacking, matrix), offset

    def build_given(
        self,
        variables: dict[str, pd.Series],
        given: Array,
        index: pd.Index,
        matrix: Array,
        offset: Array,
    ) -> None:
        """Fill in rows that may have a level of their own, as the opening wave of a panel has.

        The first level stands in for it, since only the other covariates are wanted.
        """
        rows = given & np.isnan(matrix).any(axis=1) & ~missing_rows(variables, len(index))
        if self.unrepeatable or not rows.any():
            return
        variables = dict(variables)
        for name, about in self.variables.items():
            if about["levels"] is not None:
                codes = np.maximum(level_codes(variables[name], about), 0)
                variables[name] = pd.Series(pd.Index(about["levels"])[codes], index)
        built = self.rows(variables, self.familiar(variables, rows), index, False)
        matrix[rows], offset[rows] = (part[rows] for part in built)

    @property
    def typical(self) -> dict[str, Any]:
        """A value of each column: its mean, or its first level."""
        return {name: from_numbers(v["typical"], v) for name, v in self.variables.items()}

    def rows(
        self, variables: dict[str, pd.Series], wanted: Array, index: pd.Index, strict: bool = True
    ) -> tuple[Array, Array]:
        """Build the matrix and offset for the `wanted` rows, with NaN in the others."""
        matrix, offset = np.full((len(index), len(self.names)), np.nan), np.zeros(len(index))
        if wanted.any():
            chosen = {name: values[wanted] for name, values in variables.items()}
            data = table(chosen, self.variables, int(wanted.sum()))
            matrix[wanted], offset[wanted] = self._build(self._info(), data, index[wanted], strict)
        return matrix, offset

    def rows_in_domain(self, frame: pd.DataFrame) -> tuple[Array, Array]:
        """Do so for complete rows. Those outside a function's domain, as of a log, are NaN."""
        self._require_repeatable()
        with np.errstate(all="ignore"):
            return self.rows(dict(frame), np.ones(len(frame), dtype=bool), frame.index, False)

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
        factors, infos = dict[str, Factor](), {}
        for label, about in self.factors.items():
            factor = factors[label] = Factor(
                label, self._source(label).code, about["code"], about["times"], learned=True
            )
            state = dict[str, Any]()
            factor.memorize_passes_needed(state, environment(scope))
            for name, learned in about["transforms"].items():
                vars(state["transforms"][name]).update(learned)
            shape = about["num_columns"], about["categories"]
            infos[factor] = patsy.FactorInfo(factor, about["type"], state, *shape)
        codings = OrderedDict[patsy.Term, list[patsy.SubtermInfo]]()
        for term in self.terms:
            key = patsy.Term([factors[label] for label in term["factors"]])
            codings[key] = [_subterm(subterm, factors) for subterm in term["subterms"]]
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
        raise ValueError(f"formula {formula!r}{where}: {error.message}{advice(formula)}") from None


def _refuse_loose_rows(formula: Formula, index: pd.Index) -> None:
    """Refuse outside values, one for each site or complete row, which have nothing to match by."""
    n = len(index)
    for name, value in () if index.equals(formula.index) else formula.scope.items():
        if isinstance(value, Sized) and getattr(value, "shape", None) != () and len(value) == n:
            raise ValueError(
                f"formula {formula.text!r}: {name!r} is not a column, and its {n:,} values "
                f"cannot be matched to the {len(formula.index):,} rows; merge it into the data"
            )


def _is_offset(name: str) -> bool:
    return name.startswith("offset(")


def _term_state(term: patsy.Term, subterms: list[patsy.SubtermInfo]) -> dict[str, Any]:
    parts = []
    for subterm in subterms:
        pairs, labels = subterm.contrast_matrices.items(), [f.label for f in subterm.factors]
        contrasts = {f.label: (c.matrix, list(c.column_suffixes)) for f, c in pairs}
        parts += [{"factors": labels, "contrasts": contrasts, "num_columns": subterm.num_columns}]
    return {"name": term.name(), "factors": [f.label for f in term.factors], "subterms": parts}


def _subterm(state: dict[str, Any], factors: dict[str, Factor]) -> patsy.SubtermInfo:
    contrasts = {factors[f]: patsy.ContrastMatrix(*c) for f, c in state["contrasts"].items()}
    used = [factors[label] for label in state["factors"]]
    return patsy.SubtermInfo(used, contrasts, state["num_columns"])
