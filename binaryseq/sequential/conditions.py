"""The linear predictor along one covariate, in each of the conditions that ``by=`` and ``at=`` set.

Whatever they leave open is averaged over the trials on the scale of the link, and a random effect
that they do not settle is 0.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from binaryseq.basics import Array, SizeLimitError, listing, show
from binaryseq.effects import FittedEffects
from binaryseq.likelihood.mixed import Normal
from binaryseq.sequential.core import SequentialParts, weights_by_lag
from binaryseq.sequential.covariates import (
    covariate_values,
    described,
    entered,
    history_columns,
    in_own_kind,
    levels_of,
    partners,
)
from binaryseq.series import Level
from binaryseq.tables import Design, column, constant_within, group_codes, match

# The most conditions in one table.
CONDITION_LIMIT = 5000
# Of the differences in a scheme's parameter, as a share of the way to the middle of its range.
STEP = 1e-5


class Condition(NamedTuple):
    """Along the grid, eta is ``columns @ params + offset + z @ effects``."""

    columns: Array
    offset: Array
    z: Array
    effects: list[Normal]  # one for each of `Conditions.fitted`


@dataclass(frozen=True, eq=False)
class Conditions:
    """`grid` has the values of `variable`, and `fitted` the groups' effects at some parameters.

    The first of those are `params`. Each is None if the model has no random effects.
    """

    parts: SequentialParts
    params: Array
    fitted: Sequence[FittedEffects | None]
    variable: str
    grid: Array

    def each(self, by: Sequence[str], at: Mapping[str, Any]) -> Iterator[tuple[Any, Condition]]:
        """Yield the labels of each combination of the values of `by`, with its condition."""
        if self.variable in (*by, *at) or set(by) & set(at):
            raise ValueError("a name can stand only once among the variable, by= and at=")
        if len(groupings := [name for name in (*by, *at) if self.grouping(name)]) > 1:
            raise ValueError(f"by= and at= take one grouping; got {listing(groupings)}")
        options = [self._values(name) for name in by]
        if (count := np.prod([*map(len, options)])) > CONDITION_LIMIT:
            raise SizeLimitError(f"by= is limited to {CONDITION_LIMIT:,} rows; got {count:,}")
        for labels in itertools.product(*options):
            yield labels, self._condition({**at, **dict(zip(by, labels, strict=True))})

    @cached_property
    def _known(self) -> dict[Any, Any]:
        return {}

    @cached_property
    def _variables(self) -> set[str]:
        spec = self.parts.spec
        own = {*spec.covariates} if spec.design is None else {*spec.design.variables}
        return own | {*(spec.dependence.variables if spec.dependence else ())}

    def _lag(self, name: str) -> int:
        """Give k if the name is that of the response k trials earlier, and otherwise 0."""
        response = re.escape(self.parts.spec.response)
        found = re.fullmatch(rf"{response}|lag\({response}(?:, *(?:k *= *)?([1-9]\d*))?\)", name)
        return int(found[1] or 1) if found else 0

    def grouping(self, name: str) -> Level | None:
        """Give the groups of a name that is neither a covariate nor an earlier response."""
        if name in self._variables or self._lag(name):
            return None
        if name not in self._known:
            spec, data = self.parts.spec, self.parts.data
            terms = {effect.grouping: effect.term for effect in spec.effects}
            frame = self.parts.table(data.index)
            keys = data.labels.to_frame(index=False).iloc[data.row_codes].set_axis(data.index)
            source = keys if name in keys else frame
            self._known[name] = (
                spec.levels(data)[terms[name]]
                if name in terms
                else data.level(*group_codes([column(source, name, "by")], "by"))
            )
        return self._known[name]

    def _values(self, name: str) -> list[Any]:
        if self._lag(name):
            return list(self.parts.spec.coding)
        level = self.grouping(name)
        return level.labels.to_flat_index().tolist() if level else levels_of(self.parts, name)

    def _condition(self, setting: Mapping[str, Any]) -> Condition:
        spec, data = self.parts.spec, self.parts.data
        values = {name: value for name, value in setting.items() if name in self._variables}
        histories, n = self._histories(setting, self.params), len(self.grid)
        columns = np.zeros((n, len(self.params)))
        places = spec.parameters["covariates"]
        columns[:, places], offset = self._columns(spec.design, data.covariates, values)
        factors = np.ones((n, 1))
        if spec.dependence is not None and data.factors is not None:
            factors = self._columns(spec.dependence, data.factors, values)[0]
        products = histories[:, None] * factors[:, None]
        columns[:, spec.parameters["dependence"]] = products.reshape(n, -1)
        b = self.params[spec.parameters["dependence"]].reshape(len(histories), factors.shape[1])
        for j in spec.parameters.positions("tuning"):  # eta is linearised in these
            step = STEP * (
                sum(end[j] for end in spec.parameters.bounds) / 2 - self.params[j] or 1.0
            )
            moved = self._histories(setting, self.params + step * np.eye(len(self.params))[j])
            columns[:, j] = factors @ ((moved - histories) @ b) / step
            offset = offset - columns[:, j] * self.params[j]
        groups = [(name, value) for name, value in setting.items() if self.grouping(name)]
        if not groups:
            none = [_stacked([], len(self.params))] * len(self.fitted)
            return Condition(columns, offset, np.zeros((n, 0)), none)
        members, effects = zip(
            *(self._effects(own, *groups[0]) for own in self.fitted), strict=True
        )
        return Condition(columns, offset, self._z(values, histories)[:, members[0]], [*effects])

    def _histories(self, setting: Mapping[str, Any], params: Array) -> Array:
        """Give each scheme's mean history, moved by any earlier responses that are set."""
        spec, data = self.parts.spec, self.parts.data
        if (key := params.tobytes()) not in self._known:
            self._known[key] = history_columns(self.parts, params)[:, data.used].mean(axis=1)
        histories, tuning = (
            self._known[key].copy(),
            iter(params[spec.parameters["tuning"]].tolist()),
        )
        schemes = [s.at(**{n: next(tuning) for n in s.estimated}) for s in spec.schemes.values()]
        for name, label in setting.items():
            if not (lag := self._lag(name)):
                continue
            if (side := match([label], spec.coding)[0]) < 0:
                raise ValueError(f"{name} is {listing(spec.coding)}; got {show(label)}")
            own = [j for j, scheme in enumerate(schemes) if scheme.of is None]
            weights = np.array([weights_by_lag(self.parts, lag, schemes[j])[-1] for j in own])
            if not (weights.any() or name in self._variables):
                raise ValueError(f"{name} has no weight in this model, so it moves no curve")
            histories[own] += weights * (side - 0.5 - data.x[data.used].mean())
        return histories

    def _columns(
        self, design: Design | None, observed: Array, values: Mapping[str, Any]
    ) -> tuple[Array, Array]:
        """Give the mean (grid, k) columns of a design, whose `observed` ones are (k, trials)."""
        if (key := (id(design), *values.items())) in self._known:
            return self._known[key]
        spec, used, n = self.parts.spec, self.parts.data.used, len(self.grid)
        columns, offset = np.tile(observed[:, used].mean(axis=1), (n, 1)), np.zeros(n)
        values = {**values, self.variable: self.grid}
        if design is None:
            for name, value in values.items():
                columns[:, spec.covariates.index(name)] = value
            return columns, offset
        changed = entered(design, values)
        columns[:, changed] = 0.0
        for share, levels in self._factor_levels(design, values):
            own = design.typical | levels | values
            frame = pd.DataFrame({name: own[name] for name in design.variables}, range(n))
            matrix, shift = design.rows_in_domain(frame)
            columns[:, changed] += share * matrix[:, changed]
            offset += share * shift
        self._known[key] = columns, offset
        return columns, offset

    def _factor_levels(
        self, design: Design, values: Mapping[str, Any]
    ) -> list[tuple[float, dict[str, Any]]]:
        """List the levels of the factors that interact with these `values`, with their shares."""
        names = [n for n in partners(design, values) if n in self._variables]
        about = {n: v for n in names if "choices" in (v := described(self.parts.spec, n))}
        if not about:
            return [(1.0, {})]
        codes = pd.DataFrame({n: covariate_values(self.parts, n) for n in about})
        shares = codes[self.parts.data.used].value_counts(normalize=True)
        rows = shares.index.to_frame(index=False)
        levels = pd.DataFrame({n: in_own_kind(rows[n].to_numpy(), about[n]) for n in about})
        return list(zip(shares, levels.to_dict("records"), strict=True))

    def _z(self, values: Mapping[str, Any], histories: Array) -> Array:
        """Give the (grid, effects) columns of the random effects."""
        spec, slopes = self.parts.spec, self.parts.data.slopes
        columns, first = [np.ones(len(self.grid))] * (len(spec.unit_slopes.keys) + spec.random), 0
        for term in spec.terms:
            assert slopes is not None
            observed = np.zeros((len(term.design.names), slopes.shape[1]))
            for row, (name, j, _) in enumerate(term.effects, first):
                observed[j] = slopes[row] + term.origins.get(name, 0.0)
            own, first = self._columns(term.design, observed, values)[0], first + len(term.effects)
            columns += [own[:, j] - term.origins.get(name, 0.0) for name, j, _ in term.effects]
        history = dict(zip(spec.schemes, histories, strict=True))
        return np.transpose(columns) * [history.get(e.scheme or "", 1.0) for e in spec.effects]

    def _effects(
        self, fitted: FittedEffects | None, name: str, label: Any
    ) -> tuple[list[int], Normal]:
        """Give the effects that a group settles: its path, and the mean of those inside it."""
        spec, data, level = self.parts.spec, self.parts.data, self.grouping(name)
        assert level is not None
        if (code := level.labels.to_flat_index().get_indexer([label])[0]) < 0:
            raise ValueError(f"{name} has no group {show(label)}")
        rows, members, found = data.used & (level.codes == code), list[int](), list[Normal]()
        for term, (_, codes) in [*enumerate(spec.levels(data) if fitted else ())][::-1]:
            assert fitted is not None
            path, on_path = fitted.paths[term], fitted.members[term].tolist()
            holds, inside = self._nesting(name, term, codes)
            own = [j for j in on_path if j not in members]
            own = [j for j in own if holds or (inside and spec.effects[j].term == term)]
            if not own:
                continue
            shares = np.bincount(codes[rows], minlength=len(path.mean)) / max(rows.sum(), 1)
            at = [on_path.index(j) for j in own]
            mean, slope = (np.tensordot(shares, part[:, at], 1) for part in (path.mean, path.slope))
            covariance = np.tensordot(shares**2, path.covariance[:, at][..., at], 1)
            members, found = members + own, [*found, Normal(mean, covariance, slope)]
        if not members:
            raise ValueError(
                f"nothing in the model differs between the values of {name}; make it a covariate, "
                f"or add a random term such as (1 + {self.variable} | {name})"
            )
        return members, _stacked(found, len(self.params))

    def _nesting(self, name: str, term: int, codes: Array) -> tuple[bool, bool]:
        """Whether a term's groups hold those of `name`, and whether they lie inside them."""
        if (name, term) not in self._known:
            pairs = (codes, self._known[name].codes), (self._known[name].codes, codes)
            self._known[name, term] = tuple(not len(constant_within(*pair)[1]) for pair in pairs)
        return self._known[name, term]


def _stacked(parts: Sequence[Normal], k: int) -> Normal:
    """Join independent effects, whose slopes are in k parameters."""
    none = Normal(np.zeros(0), np.zeros((0, 0)), np.zeros((0, k)))
    means, covariances, slopes = zip(none, *parts, strict=True)
    return Normal(np.concatenate(means), block_diag(*covariances), np.vstack(slopes))
