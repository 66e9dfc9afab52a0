"""The input of a community: a regression whose sequences are the species at each site."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import MissingDataWarning, listing, show, warn
from binaryseq.series import Trials
from binaryseq.tables import (
    Formula,
    as_frame,
    column,
    index_state,
    key_columns,
    quoted,
    restore_index,
    split_bars,
    unified,
)
from occupancy.regression.core import Data, Spec, Terms, as_plain, read_regression


@dataclass(frozen=True, eq=False, kw_only=True)
class CommunitySpec(Spec):
    species: pd.Index  # the labels, and then the traits that the formula of psi uses
    sites: int

    def state(self) -> dict[str, Any]:
        return super().state() | {"species": index_state(self.species)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Spec:
        return super().restore(state | {"species": restore_index(state["species"])})


def species_keys(frame: pd.DataFrame, site: Any, species: Any) -> list[str]:
    """Name the column of the species, and then those of a site."""
    for role, given in {"site": site, "species": species}.items():
        if not all(
            isinstance(key, str)
            for key in (given if role == "site" and isinstance(given, list) else [given])
        ):
            raise TypeError(f"{role}= must be the name of a column")
    name = column(frame, species, "species").name
    if not (keys := [key.name for key in key_columns(frame, site, "site") if key.name != name]):
        raise ValueError(f"site= and species= both name {show(name)}")
    return [name, *keys]


def _traits(variables: dict[str, pd.Series], species: pd.Series) -> pd.DataFrame:
    """Give each species its values of the covariates that do not vary within any."""
    groups = pd.DataFrame(variables, species.index).groupby(species.to_numpy())
    return groups.first().loc[:, groups.nunique().max() <= 1]


def _varying(text: str, frame: pd.DataFrame, species: pd.Series, scope: Any, response: bool) -> str:
    """Add a random term with every coefficient but those of traits, which are fixed by species."""
    formula, terms = Formula(text, frame, scope, response=response), ["0"]
    traits = set(_traits(formula.variables, species).columns)
    for term in formula.terms:
        if not term.factors:
            terms[0] = "1"
        elif not term.name().startswith("offset("):
            own = Formula(term.name(), frame[:1], scope, response=False).variables
            terms += [] if traits & own.keys() else [term.name()]
    return text if terms == ["0"] else f"{text} + ({' + '.join(terms)} | {quoted(species.name)})"


def warn_of_absent_rows(visits: Trials) -> None:
    """A table of detections alone would make every species seem to be everywhere."""
    (site, sites), (kind, kinds) = (
        labels.factorize()
        for labels in (visits.labels.droplevel(0), visits.labels.get_level_values(0))
    )
    if (lacking := np.bincount(kind) < len(sites)).any():
        others = np.setdiff1d(site, site[kind == lacking.argmax()])
        warn(
            f"{lacking.sum():,} species ({listing(kinds[lacking], 4)}) "
            f"lack rows for some sites, the first for {listing(sites[others], 4)}. Those count as "
            "not surveyed for them. If they were looked for and not found, add rows with a 0.",
            MissingDataWarning,
        )


def read_community(
    formulas: tuple[str, str], data: Any, site: Any, species: Any, scope: Any, **options: Any
) -> tuple[CommunitySpec, Data, pd.DataFrame]:
    """In a formula without random terms, each coefficient varies independently by species."""
    frame = as_frame(data)
    keys = species_keys(frame, site, species)
    labels, given = unified(frame[keys[0]]), [bool(split_bars(text)[1]) for text in formulas]
    psi, p = (
        text if own else _varying(text, frame, labels, scope, response)
        for text, own, response in zip(formulas, given, (True, False), strict=True)
    )
    spec, read, frame = read_regression(Spec, (psi, p), frame, scope, site=keys, **options)
    warn_of_absent_rows(read.visits)
    by_block = {
        block: terms if given[block != "state"] else [replace(terms[0], correlated=False)]
        for block, terms in spec.terms.by_block.items()
    }
    kinds = read.visits.labels.get_level_values(0)
    variables = {name: frame[name] for name in spec.occupancy.variables if name != keys[0]}
    traits = _traits(variables, pd.Series(kinds[read.visits.row_codes], frame.index))
    traits = traits.rename_axis(keys[0]).set_index(list(traits.columns), append=True)
    sites = read.visits.labels[read.used].droplevel(0).nunique()
    plain = as_plain(spec, terms=Terms(by_block))
    return CommunitySpec(**vars(plain), species=traits.index, sites=sites), read, frame
