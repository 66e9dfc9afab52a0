"""Random intercepts of psi and of p: from their formulas to the groups of some sites."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.frames import (
    Bar,
    Formula,
    column,
    constant_within,
    group_codes,
    missing_rows,
    split_bars,
)
from binaryseq.series import RandomTerm, Trials
from occupancy.detection import OF_P, OF_PSI
from occupancy.regression.core.table import site_values


class SiteGroups(NamedTuple):
    """A term's groups, and for each site in label order its group and (sites, m) kind of SD."""

    labels: pd.Index
    codes: Array
    kinds: Array

    @classmethod
    def of(cls, term: RandomTerm, frame: pd.DataFrame, visits: Trials) -> SiteGroups:
        role, sites = f"the random term of {term.name}", visits.labels
        codes, labels = np.arange(len(sites)), sites
        if term.grouping != ["site"] or "site" in frame:
            keys = _by_site([column(frame, name, role) for name in term.grouping], visits, role)
            codes, labels = group_codes([keys[name] for name in term.grouping], role)
        columns = [column(frame, name, role) for name in term.design.variables]
        kinds = term.design.transform(_by_site(columns, visits, role))[0]
        if np.isnan(kinds).any():
            where = listing(sites[np.isnan(kinds).any(axis=1)])
            raise ValueError(f"{role}: {listing(term.design.variables)} is missing at site {where}")
        one_each = np.isin(kinds, (0, 1)).all() and (kinds.sum(axis=1) == 1).all()
        if not one_each or len(constant_within(kinds.argmax(axis=1), codes)[1]):
            raise ValueError(
                f"{role} can only be an intercept, (1 | {term.name}), or one whose SD differs "
                f"between samples that hold whole groups, (0 + C(sample) | {term.name})"
            )
        return cls(labels, codes, kinds)


def _by_site(columns: list[pd.Series], visits: Trials, role: str) -> pd.DataFrame:
    values = site_values({part.name: part for part in columns}, visits, role)
    return pd.DataFrame(values, index=visits.labels)


def learn_terms(
    bars: dict[str, list[Bar]], frame: pd.DataFrame, visits: Trials, kept: Array, scope: Any
) -> dict[str, RandomTerm]:
    """Read the term of each formula, if it has one. Levels are learned from the `kept` sites."""
    terms = {}
    for block, (bar, *more) in ((name, own) for name, own in bars.items() if own):
        if more:
            names = listing(":".join(part.grouping) for part in (bar, *more))
            raise ValueError(f"a formula of occupancy takes one random term; got those of {names}")
        formula = Formula(bar.effects, frame, scope, response=False)
        used = kept[visits.row_codes] & ~missing_rows(formula.variables, len(frame))
        terms[block] = RandomTerm.learn(bar, formula, used, {})
    return terms


def outermost_first(groups: dict[str, SiteGroups]) -> list[str]:
    """Order the terms. Where they share their groups, p's is outside psi's, which costs less."""
    return sorted(groups, key=lambda name: (len(groups[name].labels), name != OF_P))


def require_usable(
    terms: dict[str, RandomTerm], groups: dict[str, SiteGroups], kept: Array
) -> None:
    """Refuse terms that the data cannot estimate, and crossed ones."""
    for block, term in terms.items():
        sizes = np.bincount(groups[block].codes[kept])
        if np.count_nonzero(sizes) < 2:
            raise ValueError(f"the random term of {term.name} needs two or more groups; it has 1")
        if block == OF_PSI and sizes.max() == 1:
            raise ValueError(
                f"the random term of {term.name} in psi has one site in each group, and a site's "
                "one state cannot show how its psi varies. Group the sites; for a p that differs "
                "between sites, put the term in detection="
            )
    if len(terms) == 2:
        outer, inner = outermost_first(groups)
        if len(split := constant_within(groups[outer].codes, groups[inner].codes)[1]):
            one, two = terms[outer].name, terms[inner].name
            raise ValueError(
                f"the random terms of {one} and {two} are crossed: {two} "
                f"{show(groups[inner].labels[split[0]])} occurs with several values of {one}. If "
                f"each {one} has its own, write {one}:{two}; otherwise make one a fixed effect"
            )


def refuse_terms(model: str, *formulas: str) -> None:
    if any(split_bars(formula)[1] for formula in formulas):
        raise ValueError(
            f"{model} has no random terms, which only Occupancy can integrate out. To allow for "
            "groups of sites, name the group first, as in site=['region', 'plot']"
        )
