"""A study's independent units, and the keys that are crossed with them.

They follow from the keys' values alone: no column's name plays a part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.inference.fitting.likelihood import totals
from binaryseq.tables import constant_within, group_codes, key_columns, rebuilt

# The fewest values of a key whose variation says enough, as units or as a crossed key.
MIN_UNITS = 5


class Key(NamedTuple):
    """A grouping of the observations. `columns` are those of the labels that make it."""

    name: str
    codes: Array
    columns: tuple[int, ...] = ()


def label_keys(labels: pd.Index, of_observation: Array) -> list[Key]:
    """Make a key of each column of the labels, given each observation's position among them."""
    columns = (pd.factorize(labels.get_level_values(j))[0] for j in range(labels.nlevels))
    return [
        Key(str(name), codes[of_observation], (j,))
        for j, (name, codes) in enumerate(zip(labels.names, columns, strict=True))
    ]


def combinations(first: Array, second: Array) -> Array:
    """Number the pairs of two codes that occur."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _renumbered(codes: Array) -> Array:
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


@dataclass(frozen=True, eq=False)
class Crossed:
    """A key whose values recur across the units, with its `cells`: their pairs with a unit.

    Codes are given for each term of the likelihood. Where a random effect spans several values,
    the key `splits` those terms, and codes are given for each observation.
    """

    name: str
    count: int
    cells: Array
    unit_of_cell: Array
    value_of_cell: Array
    splits: bool = False

    def __str__(self) -> str:
        return f"{self.count:,} {self.name}"


@dataclass(frozen=True, eq=False)
class Independent:
    """The independent unit of each term of the likelihood.

    `inner` is the next grouping inward, which measures the effects that these units cannot.
    """

    codes: Array
    name: str
    crossed: tuple[Crossed, ...] = ()
    inner: Independent | None = None
    columns: tuple[int, ...] = ()  # as in `Key`

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def __str__(self) -> str:
        return f"{self.count:,} {self.name}"

    @property
    def described(self) -> str:
        """The units with their crossed keys, in words."""
        return " crossed with ".join(map(str, [self, *self.crossed]))

    def outline(self) -> Independent:
        """Keep only the names and the numbers of values."""
        none = np.zeros(0, dtype=int)
        crossed = tuple(Crossed(key.name, key.count, none, none, none) for key in self.crossed)
        return Independent(np.array([self.count - 1]), self.name, crossed)

    def state(self) -> dict[str, Any]:
        crossed = [vars(key) for key in self.crossed]
        return vars(self) | {"crossed": crossed, "inner": self.inner and self.inner.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Independent:
        crossed = tuple(Crossed(**key) for key in state["crossed"])
        inner = state["inner"] and cls.restore(state["inner"])
        return rebuilt(cls, state, crossed=crossed, inner=inner)


@dataclass(frozen=True, eq=False)
class Clusters:
    """The first column of ``cov_type="cluster"``, as the plain sandwich takes it.

    `correction` is statsmodels' small-sample factor, which is 1 with ``use_correction=False``.
    """

    codes: Array
    correction: float

    def total(self, scores: Array) -> Array:
        """Sum (size, terms, m) scores to (size, clusters, m)."""
        return totals(scores.swapaxes(0, 1), self.codes).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class Observations:
    """The trials or sites of a model, with the keys that group them.

    The likelihood is a sum of terms, each of which holds one observation or, with random effects,
    several. `own` is the model's own grouping: its sequences, or its outermost random groups.
    """

    term: Array  # that of each observation, or -1 if it is not in the likelihood
    term_labels: pd.Index
    of_row: Array  # the observation of each input row, or -1
    keys: Sequence[Key] = ()
    own: Key | None = None

    @cached_property
    def _used(self) -> Array | slice:
        return slice(None) if self.term.min() >= 0 else np.flatnonzero(self.term >= 0)

    @property
    def term_of_row(self) -> Array:
        return np.r_[self.term, -1][self.of_row]

    def count(self, key: Key) -> int:
        return int(np.count_nonzero(np.bincount(key.codes[self._used])))

    def _by_term(self, codes: Array) -> tuple[Array, Array]:
        """Give each term's code, and the terms that have several."""
        found, split = constant_within(codes[self._used], self.term[self._used])
        return _renumbered(found), split

    def groupings(self) -> Iterator[Key]:
        """Go inward through the keys. One with too few values is joined to those before it."""
        joint = None
        for key in self.keys:
            if joint is not None:
                codes, columns = combinations(joint.codes, key.codes), joint.columns + key.columns
                joint = Key(f"{joint.name}:{key.name}", codes, columns)
            joint = joint or key
            found = key if self.count(key) >= MIN_UNITS else joint
            # A key with a value for each observation groups nothing.
            if MIN_UNITS <= self.count(found) < len(self.term[self._used]):
                yield found._replace(name=f"values of {found.name}")
        if self.own is not None and self.count(self.own) >= MIN_UNITS:
            yield self.own

    @cached_property
    def units(self) -> Independent | None:
        """Those of ``cov_type="auto"``."""
        return self._nested(list(self.groupings()), self.keys)

    def _nested(self, groupings: list[Key], keys: Sequence[Key]) -> Independent | None:
        """Take the first grouping that holds whole terms, and then those inward of it."""
        for place, key in enumerate(groupings):
            codes, split = self._by_term(key.codes)
            if len(split):
                continue
            keys = [other for other in keys if other.columns != key.columns]
            recurring = (k for k in keys if self._spanning(k, key) >= MIN_UNITS)
            crossed = tuple(self._crossed(codes, k.codes, f"values of {k.name}") for k in recurring)
            finer = [other for other in groupings[place + 1 :] if self._spanning(key, other)]
            return Independent(codes, key.name, crossed, self._nested(finer, keys), key.columns)
        return None

    def _spanning(self, key: Key, other: Key) -> int:
        """Count the values of a key that occur with several values of the other."""
        return len(constant_within(other.codes[self._used], key.codes[self._used])[1])

    def _crossed(self, units: Array, codes: Array, name: str) -> Crossed:
        values, split = self._by_term(codes)
        if len(split):  # observations outside the likelihood add nothing to the first cell
            values, units = np.zeros_like(codes), units[np.maximum(self.term, 0)]
            values[self._used] = _renumbered(codes[self._used])
        cells = combinations(units, values)
        unit, value = (constant_within(part, cells)[0] for part in (units, values))
        return Crossed(name, int(values.max()) + 1, cells, unit, value, splits=bool(len(split)))

    def few_valued(self) -> list[str]:
        """Name the keys that have several values, but too few to generalise from."""
        counts = ((self.count(key), key.name) for key in self.keys)
        return [f"the {n} values of {name}" for n, name in counts if 1 < n < MIN_UNITS]

    def clusters(self, frame: pd.DataFrame, groups: Any) -> Independent:
        """Take as units the user's column, crossed with any second one; None gives `own`."""
        if groups is None:
            columns = [self.term if self.own is None else self.own.codes]
            names = ["clusters"]
        else:
            given = (
                list(groups.T) if isinstance(groups, np.ndarray) and groups.ndim == 2 else groups
            )
            keys = key_columns(frame, given, "cov_kwds groups")
            if len(keys) > 2:
                raise ValueError(f"cov_kwds groups takes one column or two; got {len(keys)}")
            columns = [self._read(key) for key in keys]
            if len(self._by_term(columns[0])[1]):  # the units must hold whole terms
                keys, columns = keys[::-1], columns[::-1]
            self._require_whole(keys[0], self._by_term(columns[0])[1])
            names = ["clusters", *(f"values of {key.name}" for key in keys[1:])]
        counts = [self.count(Key("", codes)) for codes in columns]
        if min(counts) < 2:
            raise ValueError("cov_type='cluster' needs two or more clusters; name them in groups")
        first, codes = Key(names[0], columns[0]), self._by_term(columns[0])[0]
        second = [Key(*pair) for pair in zip(names[1:], columns[1:], strict=True)]
        crossed = [
            self._crossed(codes, k.codes, k.name) for k in second if self._spanning(k, first)
        ]
        finer = [key for key in (*second, *self.groupings()) if self._spanning(first, key)]
        units = Independent(codes, first.name, tuple(crossed))
        return replace(units, inner=self._nested(finer, ()))

    def key(self, frame: pd.DataFrame, groups: Any) -> Key:
        """Read the user's groups, which must hold whole observations."""
        rows, keys = np.flatnonzero(self.term_of_row >= 0), key_columns(frame, groups, "groups")
        by_row = group_codes([key.iloc[rows] for key in keys], "groups")[0]
        codes, name = np.zeros(len(self.term), dtype=np.int64), ":".join(str(k.name) for k in keys)
        codes[self.of_row[rows]] = by_row
        if len(split := rows[codes[self.of_row[rows]] != by_row]):
            row = show(frame.index[split[0]])
            raise ValueError(f"groups: {name} varies within the site of row {row}")
        return Key(f"values of {name}", codes)

    def by_row(self, units: Independent) -> list[Array]:
        """Give each input row its unit, and its value of any crossed key."""
        terms = self.term_of_row
        crossed = (
            k.value_of_cell[k.cells][self.of_row if k.splits else terms] for k in units.crossed
        )
        return [units.codes[terms], *crossed]

    def _read(self, column: pd.Series) -> Array:
        """Give each observation its code in a column that has a value for each input row."""
        rows = np.flatnonzero(self.term_of_row >= 0)
        by_row = group_codes([column.iloc[rows]], "cov_kwds groups")[0]
        codes = np.zeros(len(self.term), dtype=np.int64)
        codes[self.of_row[rows]] = by_row
        varies = rows[codes[self.of_row[rows]] != by_row]
        self._require_whole(column, np.unique(self.term_of_row[varies]))
        return codes

    def _require_whole(self, column: pd.Series, split: Array) -> None:
        if len(split):
            raise ValueError(
                f"cov_kwds groups: {show(column.name)} varies within "
                f"{listing(self.term_labels[split])}; each cluster must hold whole sites or "
                "sequences"
            )
