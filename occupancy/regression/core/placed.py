"""A model's random terms on the entries of its predictors, as the likelihood takes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.likelihood.latent import TRIALS
from binaryseq.likelihood.mixed import SIGMA_LIMIT, SPREAD_LIMIT, Effects, connected, rescaled
from binaryseq.series import Grouping, Level, Resized, copied_groups, same_groups, scatter
from binaryseq.tables import constant_within
from occupancy.regression.core.inputs import Data, Spec
from occupancy.regression.core.random import Groups
from occupancy.regression.core.table import complete


class Components(NamedTuple):
    """The sets of sites that random terms link, with a code for each site.

    They are `crossed` unless they are the sites themselves, or the groups of one term.
    """

    name: str
    labels: pd.Index
    codes: Array
    crossed: bool = False


@dataclass(frozen=True, eq=False)
class Placed:
    """`sites` are the units without the terms. `entries` orders the rows of each block of sites."""

    spec: Spec
    data: Data
    sites: Grouping
    entries: Mapping[str, Array]

    @cached_property
    def _units(self) -> dict[str, Array]:
        """That of each entry of each predictor. A block has the sites in order, once or more."""
        count = len(self.sites.labels)
        sites = {name: np.arange(len(rows)) % count for name, rows in self.entries.items()}
        return {TRIALS: self.sites.units} | sites

    def _ordered(self, groups: Groups) -> tuple[Array, Array]:
        """Give the codes and values of the entries."""
        if groups.block != TRIALS:
            rows = self.entries[groups.block]
            return groups.codes[rows], groups.values[rows]
        places = self.data.visits.position, len(self.data.visits.x)
        return scatter(groups.codes, *places, -1), scatter(groups.values, *places, np.nan)

    def _completed(self, groups: Groups) -> tuple[Array, Array]:
        """Give an entry outside the likelihood those of its site, so that it links no others."""
        (codes, values), owners = self._ordered(groups), [self._units[groups.block]]
        if groups.block == TRIALS:
            owners.insert(0, self.data.visits.layout.owner)
        for owner in owners:
            codes = _filled(codes, codes >= 0, owner)
            values = _filled(values, complete(values), owner)
        return np.where(codes < 0, codes[np.argmax(codes >= 0)], codes), np.nan_to_num(values)

    @cached_property
    def _given(self) -> list[Effects]:
        """The terms in the user's units. Those that group the sites alike have one level."""
        found, levels = list[Effects](), dict[bytes, int]()
        for groups, (block, terms) in zip(self.data.groups, self.spec.terms.sets, strict=True):
            (codes, values), level = self._completed(groups), len(found)
            by_site, split = constant_within(codes, self._units[block])
            level = level if len(split) else levels.setdefault(by_site.tobytes(), level)
            runs = tuple(size for term in terms for size in term.runs)
            exclusive = len(terms) == 1 and terms[0].exclusive
            found.append(Effects(block, level, codes, values.T.copy(), runs, (), exclusive))
        return found

    @cached_property
    def sizes(self) -> Array:
        """The root mean square of each effect's column, but 1 for an intercept."""
        sizes = np.array([np.sqrt(np.square(row).mean()) for t in self._given for row in t.values])
        return np.where((sizes > 0) & (np.array(self.limits) != SIGMA_LIMIT), sizes, 1.0)

    @cached_property
    def limits(self) -> list[float]:
        """Those of the SDs."""
        return [
            SIGMA_LIMIT if e.departs == "Intercept" else SPREAD_LIMIT for e in self.spec.effects
        ]

    @cached_property
    def effects(self) -> tuple[Effects, ...]:
        return rescaled(self._given, self.sizes)

    @cached_property
    def components(self) -> Components:
        terms, owners = self._given, [self._units[term.predictor] for term in self._given]
        linked = connected(owners, [t.codes for t in terms], [t.level for t in terms])
        sets = zip(terms, owners, self.data.groups, self.spec.terms.sets, strict=True)
        for term, units, groups, (_, (first, *_)) in sets:
            if same_groups(term.codes, linked[units]):
                codes = constant_within(term.codes, units)[0]
                return Components(f"values of {first.name}", groups.labels, codes)
        if linked.max() + 1 == len(linked):  # every group lies within a site
            return Components("sites", self.sites.labels, self.sites.runs.group)
        labels = pd.RangeIndex(linked.max() + 1, name="block")
        return Components("blocks of crossed groups", labels, linked, crossed=True)

    @property
    def of_visits(self) -> Level:
        """The component of each."""
        return Level(self.components.labels, self.components.codes[self.sites.units])

    def copied(self, new: Resized, sources: Mapping[str, Array]) -> list[Groups]:
        """Follow copies of the sites. `sources` are the old rows of each block of sites."""
        by_visit, found = new.units[self.data.visits.own_level.codes], []
        by_site = constant_within(by_visit, self.sites.runs.group[self.sites.units])[0]
        for groups in self.data.groups:
            if groups.block == TRIALS:
                (codes, values), units, kept = self._ordered(groups), by_visit, new.origin
                copy = new.copy[new.trials.own_level.codes]
            else:  # the rows are the sites in order, once or more
                codes, values, kept = groups.codes, groups.values, sources[groups.block]
                units, copy = np.resize(by_site, len(codes)), _turns(kept)
            level = copied_groups(codes, units, kept, copy)
            found.append(Groups(groups.block, *level, values[kept]))
        return found

    @property
    def variances(self) -> list[dict[str, Array]]:
        """Describe each SD and correlation, for `variance_design`."""
        keys, columns = [], [row for term in self._given for row in term.values]
        for effect in self.spec.effects:
            groups = hash(pd.factorize(self._given[effect.term].codes)[0].tobytes())
            keys.append(f"{effect.prefix}{effect.departs} | {groups}")
        pairs = zip(*self.spec.covariance.pairs, strict=True)
        correlations = [{str(sorted([keys[i], keys[j]])): np.ones(1)} for i, j in pairs]
        return [*({key: own} for key, own in zip(keys, columns, strict=True)), *correlations]


def _turns(source: Array) -> Array:
    """Count the earlier rows that have the same source."""
    return pd.Series(source).groupby(source).cumcount().to_numpy()


def _filled(values: Array, known: Array, owner: Array) -> Array:
    """Give the rows that are not `known` the values of a known one with the same owner, if any."""
    if known.all():
        return values
    source = np.full(owner.max() + 1, -1)
    source[owner[known]] = np.flatnonzero(known)
    return values[np.where(known | (source[owner] < 0), np.arange(len(owner)), source[owner])]
