"""The input of co-occurrence. The visits have a sequence for each species at each site.

Labels have all the sites of the first species, then those of the second, and so on. Detection is
one regression, in which each species' terms are multiplied by its indicator.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, listing, show
from binaryseq.inference.fitting import Parameters
from binaryseq.likelihood.latent import TRIALS
from binaryseq.series import Trials
from binaryseq.tables import (
    Bar,
    Design,
    Formula,
    as_frame,
    column,
    group_codes,
    index_state,
    match,
    missing_rows,
    restore_index,
    sides,
    split_bars,
)
from occupancy.community import species_keys
from occupancy.detection import features
from occupancy.regression.core import (
    Data,
    Spec,
    VisitTable,
    learn_terms,
    require_few_visits,
    single_season,
    site_values,
)
from occupancy.survey import unvisited_note

# A site has two to the power of their number of states.
SPECIES_LIMIT = 6
INDICATOR = "species_indicator_"

type Formulas = str | Mapping[Any, str]


@dataclass(frozen=True, eq=False, kw_only=True)
class CoSpec(Spec):
    """Each block of the sites has a set of species. The first is "state", which has `occupancy`."""

    species: pd.Index
    sets: dict[str, list[int]]
    others: dict[str, Design]
    detection_formulas: list[str]  # those of each species

    @property
    def regressions(self) -> dict[str, tuple[str, Design]]:
        designs = {"state": self.occupancy} | self.others
        names = {n: ":".join(map(str, self.species[own])) for n, own in self.sets.items()}
        return {block: (f"psi[{name}]", designs[block]) for block, name in names.items()}

    @cached_property
    def table(self) -> Array:
        return features(len(self.species), list(self.sets.values()))

    @cached_property
    def parameters(self) -> Parameters:
        def renamed(name: str) -> str:
            found = re.fullmatch(rf"p:{INDICATOR}(\d):?(.*)", name)
            assert found
            return f"p[{self.species[int(found[1])]}]:{found[2] or 'Intercept'}"

        plain = super().parameters
        own = plain.blocks["covariates"]
        own = replace(own, names=[*map(renamed, own.names)], terms=[*map(renamed, own.terms)])
        return plain | {"covariates": own}

    def state(self) -> dict[str, Any]:
        others = {name: design.state() for name, design in self.others.items()}
        return super().state() | {"others": others, "species": index_state(self.species)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Spec:
        others = {name: Design.restore(design) for name, design in state["others"].items()}
        return super().restore(
            state | {"others": others, "species": restore_index(state["species"])}
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CoData(Data):
    """Each design and offset has a row for every label, which are alike within a site."""

    others: dict[str, tuple[Array, Array]]

    @property
    def designs(self) -> dict[str, tuple[Array, Array]]:
        return {"state": (self.design, self.offset)} | self.others


def species_codes(species: pd.Index, given: Any) -> Array:
    """Find some labels among the model's."""
    codes, found = pd.factorize(pd.Series(given), use_na_sentinel=False)
    if ((places := match(found.tolist(), species.tolist())) < 0).any():
        raise ValueError(
            f"{listing(found[places < 0])} is not one of the species, {listing(species)}"
        )
    return places[codes]


def with_indicators(frame: pd.DataFrame, codes: Array, count: int) -> pd.DataFrame:
    return frame.assign(**{f"{INDICATOR}{j}": 1.0 * (codes == j) for j in range(count)})


def _by_species(given: Formulas, species: pd.Index, role: str) -> list[str]:
    if not isinstance(given, Mapping):
        return [given] * len(species)
    texts = dict(zip(species_codes(species, list(given)), given.values(), strict=True))
    if lacking := [name for j, name in enumerate(species) if j not in texts]:
        raise ValueError(f"{role} has no formula for {listing(lacking)}")
    return [texts[j] for j in range(len(species))]


def _by_pair(given: Formulas | None, species: pd.Index) -> dict[tuple[int, ...], str]:
    """A pair that is not named, or whose formula is ``~ 0``, has no interaction."""
    found: dict[tuple[int, ...], Any] = dict.fromkeys(combinations(range(len(species)), 2), given)
    if isinstance(given, Mapping):
        found = dict.fromkeys(found)
        for key, text in given.items():
            names = key.split(":") if isinstance(key, str) else key
            labels = species.astype(str) if isinstance(key, str) else species
            pair = tuple(sorted(species_codes(labels, names).tolist()))
            if pair not in found or found[pair] is not None:
                raise ValueError(f"interaction: {show(key)} must name two species, and only once")
            found[pair] = text
    return {pair: text for pair, text in found.items() if text and sides(text) != ("", "0")}


def _detection(texts: list[str], frame: pd.DataFrame, scope: Any) -> tuple[str, list[Bar]]:
    """Join the species' formulas into one. Any random terms are shared."""
    terms, bars = [], list[Bar]()
    for j, (text, own) in enumerate(map(split_bars, texts)):
        bars += [bar for bar in own if bar not in bars]
        for term in Formula(text, frame, scope, response=False).terms:
            name, mark = term.name(), f"{INDICATOR}{j}"
            if name.startswith("offset("):
                terms.append(f"offset({mark} * {name.removeprefix('offset')})")
            else:
                terms.append(f"{mark}:{name}" if term.factors else mark)
    return f"~ 0 + {' + '.join(terms)}", bars


def require_whole_sites(visits: Trials, species: pd.Index) -> None:
    site, sites = visits.labels.droplevel(0).factorize()
    if (lacking := np.bincount(site) < len(species)).any():
        first = lacking.argmax()
        absent = species[~species.isin(visits.labels.get_level_values(0)[site == first])]
        raise ValueError(
            f"site {show(sites[first])} has no rows for {listing(absent)}. Every site needs rows "
            "for every species: with 0 where it was not detected, or NaN where it was not surveyed"
        )


def shared_values(
    variables: dict[str, pd.Series], visits: Trials, count: int
) -> dict[str, pd.Series]:
    """Give each label its site's covariates, which any species' rows may hold."""
    sites = visits.labels.droplevel(0)[: len(visits.labels) // count]
    whole = replace(visits, labels=sites, sequence=visits.sequence % len(sites))
    rows = np.tile(np.arange(len(sites)), count)
    values = site_values(variables, whole).items()
    return {name: own.iloc[rows].set_axis(visits.labels) for name, own in values}


def _species(frame: pd.DataFrame, name: str) -> tuple[Array, pd.Index]:
    codes, species = group_codes([column(frame, name, "species")], "species")
    if len(species) < 2:
        raise ValueError(f"co-occurrence needs two species or more; {show(name)} has only one")
    if len(species) > SPECIES_LIMIT:
        raise SizeLimitError(
            f"co-occurrence is limited to {SPECIES_LIMIT} species, and {show(name)} has "
            f"{len(species):,}; choose some, or use CommunityOccupancy"
        )
    return codes, species


def read(
    formulas: tuple[Formulas, Formulas | None, Formulas],
    data: Any,
    site: Any,
    name: Any,
    scope: Any,
    **options: Any,
) -> tuple[CoSpec, CoData, pd.DataFrame]:
    """Read the formulas of the species, of the pairs and of detection."""
    frame = as_frame(data)
    keys = species_keys(frame, site, name)
    codes, species = _species(frame, keys[0])
    frame = with_indicators(frame, codes, len(species))
    texts = _by_species(formulas[0], species, "formula")
    own: dict[tuple[int, ...], str] = {(j,): text for j, text in enumerate(texts)}
    if len(responses := {sides(text)[0] for text in own.values()}) > 1:
        raise ValueError(f"the formulas must have one response; got {listing(sorted(responses))}")
    own |= _by_pair(formulas[1], species)
    sets = {f"state {pair}" if j else "state": list(pair) for j, pair in enumerate(own)}
    split = dict(zip(sets, map(split_bars, own.values()), strict=True))
    texts = _by_species(formulas[2], species, "detection")
    detection, of_p = _detection(texts, frame, scope)
    table = VisitTable.read(split["state"][0], frame, detection, scope, site=keys, **options)
    visits, frame = table.visits, table.frame
    require_whole_sites(visits, species)
    bars = {block: terms for block, (_, terms) in split.items()} | {TRIALS: of_p}
    if any(bars.values()):
        require_few_visits(visits)
    parsed = {
        n: Formula(t, frame, scope, response=len(sets[n]) == 1) for n, (t, _) in split.items()
    }
    variables = {key: values for own in parsed.values() for key, values in own.variables.items()}
    variables = shared_values(variables, visits, len(species))
    unknown = missing_rows(variables, len(visits.labels))
    kept = (np.bincount(visits.row_codes, table.used(unknown)) > 0).reshape(len(species), -1)
    # One species' rows stand for the sites, so that a transform sees each site once.
    first = np.r_[kept.any(axis=0), np.zeros(kept[1:].size, dtype=bool)]
    designs, arrays = {}, {}
    for block, formula in parsed.items():
        columns = {key: variables[key] for key in formula.variables}, visits.labels
        designs[block], *rows = Design.learn(formula, first, columns)
        arrays[block] = (
            np.tile(rows[0][: kept.shape[1]], (len(species), 1)),
            np.tile(rows[1][: kept.shape[1]], len(species)),
        )
    blank = [key for key, values in variables.items() if values.isna().any()]
    about, visits, times = table.described(unknown, blank, [x[first] for x, _ in arrays.values()])
    seen, visited = (
        (visits.layout.sums(rows)[visits.places] > 0).reshape(kept.shape).any(axis=0)
        for rows in (visits.used & (visits.x > 0), visits.x != 0)
    )
    about.update(nobs=int(first.sum()), detected=int(seen.sum()), species=species, sets=sets)
    about["unvisited"] = unvisited_note(visits.labels.droplevel(0)[: len(visited)][~visited])
    tables = single_season(frame, visits, visits.used)
    tables |= dict.fromkeys(sets, tables["state"]._replace(used=first))
    terms = learn_terms(bars, tables, frame, scope)
    spec = CoSpec(
        designs.pop("state"), others=designs, detection_formulas=texts, terms=terms, **about
    )
    given = visits, *arrays.pop("state"), times, terms.groups(tables)
    return spec, CoData(*given, others=arrays), frame


def new_histories(spec: CoSpec, visits: Trials, frame: pd.DataFrame) -> CoData:
    """Read the covariates of some new `visits`."""
    require_whole_sites(visits, spec.species)
    frame = frame if len(frame) == len(visits.index) else frame.loc[visits.index]
    names = {name for _, design in spec.regressions.values() for name in design.variables}
    columns = {name: column(frame, name, "new data") for name in names}
    sites = pd.DataFrame(shared_values(columns, visits, len(spec.species)), visits.labels)
    arrays = {block: design.transform(sites) for block, (_, design) in spec.regressions.items()}
    tables = single_season(frame, visits, visits.used)
    groups = spec.terms.groups(tables | dict.fromkeys(spec.sets, tables["state"]))
    return CoData(visits, *arrays.pop("state"), None, groups, others=arrays)
