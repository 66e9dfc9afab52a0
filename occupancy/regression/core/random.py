"""Random terms in any formula: from the user's columns to groups of sites, seasons or visits."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing
from binaryseq.effects import Effect
from binaryseq.likelihood.latent import TRIALS
from binaryseq.likelihood.mixed import Covariance
from binaryseq.series import Level, RandomTerm, in_levels
from binaryseq.tables import Bar, Formula, group_codes, missing_rows


class Table(NamedTuple):
    """The rows of one formula: sites, the seasons of sites, or the input rows for detection.

    `read` gives some of the user's columns at these rows, for a role. Those that are `used` are in
    the likelihood.
    """

    read: Callable[[Sequence[str], str], pd.DataFrame]
    columns: pd.Index  # all that the user's data have
    sites: Level
    used: Array


class Groups(NamedTuple):
    """Those of one grouping in the formula of a `block`, with (rows, effects) `values`.

    A row whose group is not known has the code -1.
    """

    block: str
    labels: pd.Index
    codes: Array
    values: Array


class Terms:
    """A model's random terms, by the block of their formula, each in the order of its levels."""

    def __init__(self, by_block: Mapping[str, Sequence[RandomTerm]]) -> None:
        self.by_block = {block: terms for block, terms in by_block.items() if terms}
        # For each of the model's `Groups`, its block and the terms that have that grouping.
        self.sets = [
            (block, list(own))
            for block, terms in self.by_block.items()
            for _, own in groupby(terms, lambda term: term.level)
        ]

    def __bool__(self) -> bool:
        return bool(self.sets)

    def effects(self, symbols: Mapping[str, str]) -> list[Effect]:
        return [
            Effect(name, term.name, place, None, f"{symbols[block]}:", term.exclusive)
            for place, (block, terms) in enumerate(self.sets)
            for term in terms
            for name, _, _ in term.effects
        ]

    @property
    def covariance(self) -> Covariance:
        return Covariance(tuple(size for _, terms in self.sets for t in terms for size in t.runs))

    def text(self, block: str) -> str:
        """Write a block's terms as they follow the other terms of its formula."""
        terms = self.by_block.get(block, ())
        bars = ("||" if len(t.runs) > 1 and not t.exclusive else "|" for t in terms)
        pairs = zip(terms, bars, strict=True)
        return "".join(f" + ({t.design.formula} {bar} {t.name})" for t, bar in pairs)

    def groups(self, tables: Mapping[str, Table]) -> list[Groups]:
        """Place the rows of these tables. A block that has no table gets no rows."""
        none = pd.Index([]), np.zeros(0, dtype=int), np.zeros((0, 0))
        return [
            _groups(b, terms, tables[b]) if b in tables else Groups(b, *none)
            for b, terms in self.sets
        ]

    def state(self) -> dict[str, Any]:
        return {block: [term.state() for term in terms] for block, terms in self.by_block.items()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Terms:
        return cls({block: list(map(RandomTerm.restore, terms)) for block, terms in state.items()})


def _level(grouping: list[str], table: Table) -> Level:
    """Read the groups. Without such a column, ``site`` stands for the model's sites."""
    role, codes = f"the random term of {':'.join(grouping)}", np.full(len(table.used), -1)
    if grouping == ["site"] and "site" not in table.columns:
        return table.sites
    if not (table.used.any() or set(grouping) <= set(table.columns)):
        return Level(pd.Index([]), codes)  # new rows, which are of no group in particular
    keys = table.read(grouping, role)
    if not (known := table.used | keys.notna().all(axis=1).to_numpy()).any():
        return Level(pd.Index([]), codes)
    codes[known], labels = group_codes([keys[name][known] for name in grouping], role)
    return Level(labels, codes)


def _values(term: RandomTerm, table: Table) -> Array:
    role = f"the random term of {term.name}"
    values = term.factors(rows := table.read(list(term.design.variables), role))
    if (lacking := np.isnan(values).any(axis=1) & table.used).any():
        raise ValueError(
            f"{role}: {listing(term.design.variables)} is missing at {listing(rows.index[lacking])}"
        )
    return values


def _groups(block: str, terms: list[RandomTerm], table: Table) -> Groups:
    values = np.hstack([_values(term, table) for term in terms])
    return Groups(block, *_level(terms[0].grouping, table), values)


def learn_terms(
    bars: Mapping[str, Sequence[Bar]], tables: Mapping[str, Table], frame: pd.DataFrame, scope: Any
) -> Terms:
    """Read the terms of each formula, and refuse those that the data cannot estimate."""
    found = {}
    for block, own in bars.items():
        table, terms, levels = tables[block], [], []
        for bar in own:
            role = f"the random term of {':'.join(bar.grouping)}"
            names = list(Formula(bar.effects, frame, scope, response=False).variables)
            formula = Formula(
                bar.effects, table.read(names, role).reset_index(drop=True), scope, response=False
            )
            used = table.used & ~missing_rows(formula.variables, len(table.used))
            term, codes = (
                RandomTerm.learn(bar, formula, used, {}),
                _level(bar.grouping, table).codes,
            )
            levels.append(np.unique(codes[table.used], return_inverse=True)[1])
            _require_estimable(block, term, levels[-1])
            terms.append(term.told_apart(_values(term, table)[table.used], levels[-1]))
        found[block] = in_levels(terms, levels)
    return Terms(found)


def _require_estimable(block: str, term: RandomTerm, codes: Array) -> None:
    if not codes.any():
        raise ValueError(f"the random term of {term.name} needs two or more groups; it has 1")
    if codes.max() + 1 < len(codes):
        return
    if block == TRIALS:
        raise ValueError(
            f"the random term of {term.name} in detection has one visit in each group, and one "
            "result cannot show how its chance varies; group the visits"
        )
    raise ValueError(
        f"the random term of {term.name} has one site in each group, and a site's one state cannot "
        "show how its chance varies. Group the sites; for a p that differs between sites, put the "
        "term in detection="
    )
