"""The input of the dynamic model. The visits have a sequence for each site in each season.

A grid has a row for each site in the first season, then for each in the second, and so on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, listing, show
from binaryseq.likelihood.latent import TRIALS
from binaryseq.series import Level, Trials
from binaryseq.tables import (
    Design,
    Formula,
    as_frame,
    column,
    column_names,
    index_state,
    key_columns,
    match,
    missing_rows,
    restore_index,
    split_bars,
    time_kind,
)
from occupancy.detection import CHANGES
from occupancy.dynamic.calendar import all_seasons
from occupancy.regression.core import (
    Data,
    Spec,
    Table,
    VisitTable,
    complete,
    learn_terms,
    new_visits,
    own_rows,
    require_few_visits,
    site_values,
)
from occupancy.survey import unvisited_note

SYMBOLS = dict(zip(CHANGES, ("col", "ext"), strict=True))
# Sites times seasons.
GRID_LIMIT = 5_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class DynamicSpec(Spec):
    changes: dict[str, Design]  # by block
    seasons: pd.Index
    unsurveyed: list[str]  # the seasons without a visit

    @property
    def regressions(self) -> dict[str, tuple[str, Design]]:
        return super().regressions | {n: (SYMBOLS[n], d) for n, d in self.changes.items()}

    def state(self) -> dict[str, Any]:
        changes = {name: design.state() for name, design in self.changes.items()}
        return super().state() | {"changes": changes, "seasons": index_state(self.seasons)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Spec:
        changes = {name: Design.restore(design) for name, design in state["changes"].items()}
        return super().restore(
            state | {"changes": changes, "seasons": restore_index(state["seasons"])}
        )


@dataclass(frozen=True, eq=False)
class Grid:
    """`cells`, (seasons, sites), has the position of each among the visits' labels, or -1."""

    sites: pd.Index
    seasons: pd.Index
    cells: Array

    @classmethod
    def of(cls, labels: pd.Index, seasons: pd.Index) -> Grid:
        """`labels` are those of the sites, with the season last."""
        site, sites = labels.droplevel(-1).factorize()
        codes, found = pd.factorize(labels.get_level_values(-1))
        season = match(found.tolist(), seasons.tolist())
        if (season < 0).any():
            raise ValueError(
                f"{listing(found[season < 0])} is not one of the seasons, {listing(seasons)}"
            )
        if len(sites) * len(seasons) > GRID_LIMIT:
            raise SizeLimitError(
                f"the model is limited to {GRID_LIMIT:,} sites times seasons; got {len(sites):,} "
                f"sites and {len(seasons)} seasons"
            )
        cells = np.full((len(seasons), len(sites)), -1)
        cells[season[codes], site] = np.arange(len(labels))
        return cls(sites.set_names(labels.names[:-1]), seasons, cells)

    @cached_property
    def index(self) -> pd.MultiIndex:
        """The label of each row."""
        season, site = np.indices(self.cells.shape).reshape(2, -1)
        keys = [self.sites.get_level_values(j)[site] for j in range(self.sites.nlevels)]
        return pd.MultiIndex.from_arrays([*keys, self.seasons[season]])

    @cached_property
    def rows(self) -> Array:
        """The row of each of the visits' labels."""
        return np.argsort(self.cells, axis=None)[np.count_nonzero(self.cells < 0) :]

    @cached_property
    def by_site(self) -> Array:
        """The rows, with each site's seasons together."""
        return np.arange(self.cells.size).reshape(self.cells.shape).T.ravel()

    def spread(self, values: Array, absent: Any = False) -> Array:
        """Lay a value for each of the visits' labels out as (seasons, sites)."""
        return np.where(self.cells < 0, absent, values[self.cells])

    def filled(self, values: pd.Series) -> pd.Series:
        """Give a covariate in each row. One of sites or of seasons holds where it is blank too."""
        if values.name == self.seasons.name:
            dated = (
                self.seasons.astype(values.dtype) if values.dtype == "category" else self.seasons
            )
            return pd.Series(dated.repeat(len(self.sites)), self.index)
        codes = self.spread(pd.factorize(values)[0], -1)
        source = np.where(codes < 0, -1, self.cells)
        for axis in (0, 1):
            if ((codes == codes.max(axis, keepdims=True)) | (codes < 0)).all():
                source = np.broadcast_to(source.max(axis, keepdims=True), source.shape)
                break
        found = values.iloc[source.ravel()].set_axis(self.index)
        return found.mask(source.ravel() < 0) if (source < 0).any() else found

    def span(self, block: str) -> slice:
        """Find the rows of a block: the first season, or for a change all but the last."""
        return slice(len(self.sites) if block == "state" else -len(self.sites))

    def columns(
        self, block: str, variables: dict[str, pd.Series], visits: Trials
    ) -> tuple[dict[str, pd.Series], pd.Index]:
        """Take a block's covariates from the rows of the visits, and give its rows' labels."""
        values, rows = site_values(variables, visits), self.span(block)
        return {name: self.filled(v).iloc[rows] for name, v in values.items()}, self.index[rows]

    def state(self) -> tuple[Any, ...]:
        return index_state(self.sites), index_state(self.seasons), self.cells


@dataclass(frozen=True, eq=False, kw_only=True)
class DynamicData(Data):
    """`design` is that of the first season. `changes` has the design and offset of the others."""

    grid: Grid
    changes: dict[str, tuple[Array, Array]]

    @property
    def designs(self) -> dict[str, tuple[Array, Array]]:
        return {"state": (self.design, self.offset)} | self.changes

    @cached_property
    def known(self) -> Array:
        """Which (seasons, sites) have all the covariates that lead up to them."""
        return known_before(self.grid, {n: ~complete(d) for n, (d, _) in self.designs.items()})

    @cached_property
    def informed(self) -> Array:
        return _informed(self.grid, self.used)

    def state(self) -> dict[str, Any]:
        state = super().state() | {"grid": self.grid.state()}
        return {name: state[name] for name in self.__dataclass_fields__}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Data:
        sites, seasons, cells = state["grid"]
        return super().restore(
            state | {"grid": Grid(restore_index(sites), restore_index(seasons), cells)}
        )


def known_before(grid: Grid, lacking: dict[str, Array]) -> Array:
    """Mark the (seasons, sites) to which no row leads that a block is `lacking`."""
    steps = np.r_[lacking["state"], np.any([lacking[name] for name in CHANGES], axis=0)]
    return ~np.logical_or.accumulate(steps.reshape(grid.cells.shape))


def _informed(grid: Grid, used: Array) -> Array:
    """Mark the (seasons, sites) that have a visit in the likelihood, or come before one."""
    return np.logical_or.accumulate(grid.spread(used)[::-1])[::-1]


def fitted_rows(block: str, informed: Array) -> Array:
    """Mark the rows of a block that the likelihood depends on."""
    return informed[0] if block == "state" else informed[1:].ravel()


def _keys(frame: pd.DataFrame, site: Any, season: Any) -> list[Any]:
    """Give the keys of a site in a season: by name, unless some are not columns."""
    if site is None or season is None:
        raise ValueError("site= and season= must each name a column")
    when = column(frame, season, "season")
    keys = [*(key for key in key_columns(frame, site, "site") if key.name != when.name), when]
    if len(keys) == 1:
        raise ValueError(f"site= and season= both name {show(when.name)}")
    named = column_names(site, frame) and column_names(season, frame)
    return [key.name for key in keys] if named else keys


def read(
    formulas: tuple[str, ...], data: Any, site: Any, season: Any, scope: Any, **options: Any
) -> tuple[DynamicSpec, DynamicData, pd.DataFrame]:
    """Read the formulas of psi, colonisation, extinction and p."""
    formulas, bars = zip(*map(split_bars, formulas), strict=True)
    frame = as_frame(data)
    keys = _keys(frame, site, season)
    table = VisitTable.read(formulas[0], frame, formulas[3], scope, site=keys, **options)
    visits, frame = table.visits, table.frame
    if any(bars):
        require_few_visits(visits)
    dates = None if table.keys[1] is None else column(frame, table.keys[1], "order")
    dates = dates if dates is not None and time_kind(dates) == "date" else frame.get("date")
    grid = Grid.of(visits.labels, all_seasons(column(frame, table.keys[0][-1], "season"), dates))
    parsed = {"state": table.by_site}
    for block, text in zip(CHANGES, formulas[1:3], strict=True):
        parsed[block] = Formula(text, frame, scope, response=False)
    own = {block: grid.columns(block, f.variables, visits) for block, f in parsed.items()}
    lacking = {block: missing_rows(columns, len(index)) for block, (columns, index) in own.items()}
    unknown = ~known_before(grid, lacking).ravel()[grid.rows]
    used = np.bincount(visits.row_codes, table.used(unknown)) > 0
    made, informed = grid.spread(used), _informed(grid, used)
    _require_revisits(made, grid.seasons.name)
    designs, arrays = {}, {}
    for block, formula in parsed.items():
        designs[block], matrix, offset = Design.learn(
            formula, fitted_rows(block, informed), own[block]
        )
        arrays[block] = matrix, offset
    blank = [name for columns, _ in own.values() for name, v in columns.items() if v.isna().any()]
    fitted = [matrix[fitted_rows(block, informed)] for block, (matrix, _) in arrays.items()]
    about, visits, times = table.described(unknown, blank, fitted)
    seen, visited = (
        grid.spread(visits.layout.sums(rows)[visits.places] > 0).any(axis=0)
        for rows in (visits.used & (visits.x > 0), visits.x != 0)
    )
    about.update(nobs=int(informed[0].sum()), detected=int(seen.sum()), seasons=grid.seasons)
    about["unvisited"] = unvisited_note(grid.sites[~visited])
    about["unsurveyed"] = [show(label) for label in grid.seasons[~made.any(axis=1)]]
    tables = _tables(frame, visits, grid, visits.used)
    terms = learn_terms(
        dict(zip(("state", *CHANGES, TRIALS), bars, strict=True)), tables, frame, scope
    )
    spec = DynamicSpec(designs.pop("state"), changes=designs, terms=terms, **about)
    given = visits, *arrays.pop("state"), times, terms.groups(tables)
    return spec, DynamicData(*given, grid=grid, changes=arrays), frame


def _tables(frame: pd.DataFrame, visits: Trials, grid: Grid, used: Array) -> dict[str, Table]:
    """Give the rows of each formula, for its random terms, where these visits are `used`."""

    def of_sites(block: str) -> Table:
        def read(names: Sequence[str], role: str) -> pd.DataFrame:
            values = site_values({name: column(frame, name, role) for name in names}, visits, role)
            return pd.DataFrame({n: grid.filled(v).array for n, v in values.items()}, grid.index)[
                rows
            ]

        rows = grid.span(block)
        sites = Level(grid.sites, np.arange(grid.cells.size)[rows] % len(grid.sites))
        return Table(read, frame.columns, sites, fitted_rows(block, informed))

    used = used[visits.position]
    informed = _informed(grid, np.bincount(visits.row_codes, used) > 0)
    sites = Level(grid.sites, grid.rows[visits.row_codes] % len(grid.sites))
    return {name: of_sites(name) for name in ("state", *CHANGES)} | {
        TRIALS: own_rows(frame, sites, used)
    }


def _require_revisits(made: Array, season: Any) -> None:
    if made.sum(axis=0).max() < 2:
        raise ValueError(
            f"no site has visits in two values of {show(season)}, so no change can be seen; site= "
            "must be the same for a place in every season"
        )


def new_data(spec: DynamicSpec, frame: pd.DataFrame, history: bool) -> tuple[DynamicData, Array]:
    """Read new rows, and give the row of the grid for each.

    Without the columns of the sites, each row is one. Without that of the season, it is the first.
    """
    names, name = spec.detection.keys["groups"], spec.seasons.name
    if history:
        visits = new_visits(spec, frame, True)
        frame = frame if len(frame) == len(visits.index) else frame.loc[visits.index]
    else:
        frame = frame if name in frame else frame.assign(**{name: spec.seasons[0]})
        keyed = names and all(key in frame for key in names)
        keys = names if keyed else [pd.Series(range(len(frame)), frame.index), frame[name]]
        visits = Trials.of(frame, np.zeros(len(frame)), keys, unit="site")
        visits = replace(visits, covariates=np.zeros((len(spec.detection.covariates), len(frame))))
    grid, found = Grid.of(visits.labels, spec.seasons), {}
    later = (grid.cells[1:] >= 0).any()
    for block, (_, design) in spec.regressions.items():
        # The first season's occupancy needs no covariates of change.
        source = frame if block == "state" or later else frame.reindex(columns=[*design.variables])
        variables = {name: column(source, name, "new data") for name in design.variables}
        columns, index = grid.columns(block, variables, visits)
        found[block] = design.transform(
            pd.DataFrame({n: v.array for n, v in columns.items()}, index)
        )
    tables = _tables(frame, visits, grid, visits.used)
    if not history:
        del tables[TRIALS]
    groups = spec.terms.groups(tables)
    data = DynamicData(visits, *found.pop("state"), None, groups, grid=grid, changes=found)
    return data, grid.rows[visits.row_codes]
