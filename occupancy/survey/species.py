"""Finding a species' records by any of its names."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, MissingDataWarning, counted, listing, show, warn
from binaryseq.tables import column

_SCIENTIFIC = re.compile(r"species([\s._]?name)?|(scientific|latin)[\s._]?name|taxon")
_COMMON = re.compile(r"(common|vernacular)[\s._]?name")


def plain(label: Any) -> str:
    """Write a name without its letter case and stray spaces, and with its accents in one form."""
    text = "" if pd.isna(label) else unicodedata.normalize("NFC", str(label).casefold())
    return " ".join(text.split()).removesuffix(".0")


def _names(values: pd.Series) -> dict[str, Any]:
    """Give a column's names, with any unused categories, by their plain spelling."""
    labels = values.cat.categories if values.dtype == "category" else values.unique()
    return {plain(label): label for label in labels if plain(label)}


def _rows(values: pd.Series, names: Iterable[str]) -> Array:
    codes, found = pd.factorize(values)
    return np.r_[pd.Index([*map(plain, found)], dtype=object).isin(list(names)), False][codes]


def _wanted(species: Any) -> list[Any]:
    return ([*species] if pd.api.types.is_list_like(species) else [species]) or [None]


def _not_found(table: str, values: pd.Series, name: Any, known: dict[str, Any]) -> ValueError:
    near = [known[key] for key in difflib.get_close_matches(plain(name), known)]
    hint = (
        f"it has [{listing(sorted(known.values(), key=str), 20)}]" if known else "it has no names"
    )
    hint = f"did you mean {listing(near)}?" if near else hint
    return ValueError(f"{table}: column {show(values.name)} has no species {show(name)}; {hint}")


def _shared(table: str, name: Any, taxa: Iterable[Any]) -> ValueError:
    return ValueError(
        f"{table}: {show(name)} is the name of several taxa, {listing(taxa)}; give species= the "
        "scientific name, or a list of those to pool"
    )


def listed_species(
    values: pd.Series, species: Any, table: str, taxa: Sequence[tuple[str, str]]
) -> Array:
    """Mark the rows of a species. `taxa` pairs each listed name with its scientific one."""
    known, meant = {plain(name): name for name, _ in taxa} | _names(values), set[str]()
    for name in _wanted(species):
        if plain(name) not in known:
            raise _not_found(table, values, name, known)
        own = {plain(taxon): taxon for other, taxon in taxa if plain(other) == plain(name)}
        if len(own) > 1 and plain(name) not in own:
            raise _shared(table, name, own.values())
        meant |= {plain(name)} if plain(name) in own else {plain(name), *own}
    return _rows(values, meant)


class Species(NamedTuple):
    """Each record's place among the `labels`, or -1. Records that are pooled have no labels."""

    codes: Array
    labels: pd.Index | None = None

    @classmethod
    def pooled(cls, rows: Array) -> Species:
        return cls(rows - 1)

    @classmethod
    def listed(cls, species: Any, find: Callable[[Any], Array], table: str) -> Species:
        """Keep the records of each name apart."""
        names = _wanted(species)
        codes = np.full(len(find(names[0])), -1)
        for code, name in enumerate(names):
            if (earlier := codes[rows := find(name)].max(initial=-1)) >= 0:
                raise ValueError(
                    f"{table}: {show(names[earlier])} and {show(name)} name the same records"
                )
            codes[rows] = code
        return cls(codes, pd.Index(names))

    @classmethod
    def every(cls, values: pd.Series, table: str) -> Species:
        """Give each name its most frequent spelling."""
        codes, found = pd.factorize(values)
        spellings = sorted(zip(np.bincount(codes + 1)[1:], found, strict=True), key=lambda v: v[0])
        labels = {plain(v): " ".join(v.split()) if isinstance(v, str) else v for _, v in spellings}
        if not (names := sorted(labels.keys() - {""})):
            raise ValueError(f"{table}: column {show(values.name)} has no names")
        codes = np.r_[pd.Index(names).get_indexer([*map(plain, found)]), -1][codes]
        if (blank := codes < 0).any():
            warn(
                f"Left out of {table}: {counted(int(blank.sum()), 'record')} with no name in "
                f"column {show(values.name)}, in row {listing(values.index[blank])}.",
                MissingDataWarning,
            )
        return cls(codes, pd.Index([labels[name] for name in names]))

    def at(self, rows: Array) -> Species:
        return self._replace(codes=self.codes[rows])


def _columns(frame: pd.DataFrame, chosen: Any) -> tuple[list[pd.Series], ...]:
    """Find those that hold names: all or the `chosen` one, the genus, and the scientific ones."""
    scientific = [frame[key] for key in frame if _SCIENTIFIC.fullmatch(plain(key))]
    scientific.sort(key=lambda values: plain(values.name) != "species")
    genera = [frame[key] for key in frame if plain(key) == "genus"]
    columns = scientific + [frame[key] for key in frame if _COMMON.fullmatch(plain(key))]
    columns = columns if chosen is None else [column(frame, chosen, "species_column")]
    return columns, genera, scientific


def _binomial(genus: pd.Series, values: pd.Series) -> pd.Series:
    genus, epithet = (v.astype(object).fillna("").astype(str) for v in (genus, values))
    return (genus + " " + epithet).rename(values.name)


def each_species(frame: pd.DataFrame, species: Any, chosen: Any) -> Species:
    """Tell apart the records of the listed species, or of all."""
    if species is not None:
        return Species.listed(species, lambda n: recorded_species(frame, n, chosen), "records")
    columns, genera, scientific = _columns(frame, chosen)
    if not columns:
        raise _elsewhere(frame, None, columns)
    values = next((values for values in columns if _names(values.astype(object))), columns[0])
    if genera and any(values.name == other.name for other in scientific):
        epithets = _rows(values, [name for name in _names(values) if " " not in name])
        values = values.astype(object).mask(epithets, _binomial(genera[0], values))
    return Species.every(values, "records")


def recorded_species(frame: pd.DataFrame, species: Any, chosen: Any) -> Array:
    """Mark the records of a species, in the `chosen` column or in any that holds names."""
    columns, genera, scientific = _columns(frame, chosen)
    if not columns and species is None:
        return np.ones(len(frame), dtype=bool)
    if genera and columns:  # an epithet may be given with its genus
        columns.append(_binomial(genera[0], columns[0]))
    found = np.zeros(len(frame), dtype=bool)
    if species is None and not len(frame):
        return found
    for name in _wanted(_only_species(columns) if species is None else species):
        values = next((values for values in columns if plain(name) in _names(values)), None)
        if values is None:
            raise _elsewhere(frame, name, columns)
        rows = _rows(values, [plain(name)])
        for taxa in (_names(other[rows].astype(object)) for other in genera + scientific):
            if len(taxa) > 1:
                raise _shared("records", name, taxa.values())
        found |= rows
    return found


def _only_species(columns: list[pd.Series]) -> Any:
    named = [values for values in columns if _names(values.astype(object))]
    if not named:
        raise ValueError(
            f"records: column {show(columns[0].name)} has no names, so the records may all be "
            "blanks; name another in species_column=, or remove it if they are all of one species"
        )
    found = {plain(label): label for label in named[0].unique()}
    if len(found) > 1:
        raise ValueError(
            f"records: column {show(named[0].name)} has several species "
            f"({listing(sorted(found.values(), key=str))}); choose one with species=, or "
            "keep them apart with by_species=True"
        )
    return named[0].iloc[0]


def _elsewhere(frame: pd.DataFrame, name: Any, columns: list[pd.Series]) -> ValueError:
    """Point to any other column that has the name."""
    for key, values in frame.items():
        if values.dtype.kind in "OU" and plain(name) in _names(values):
            return ValueError(
                f"records: {show(name)} is in column {show(key)}; pass species_column={show(key)}"
            )
    if not columns:
        return ValueError(
            f"records: there is no column 'species' among [{listing(frame.columns, 20)}]; name it "
            "with species_column="
        )
    known = {key: label for values in columns for key, label in _names(values).items()}
    return _not_found("records", columns[0], name, known)
