"""The input of the occupancy regression, validated once into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError
from binaryseq.effects import Effect, variance_blocks
from binaryseq.inference.fitting import Block, Parameters
from binaryseq.likelihood.latent import TRIALS
from binaryseq.likelihood.mixed import SIGMA_LIMIT, Covariance
from binaryseq.series import (
    LINKS,
    Level,
    LinkName,
    Predictor,
    SeriesSpec,
    Trials,
    new_response,
    new_trials,
)
from binaryseq.tables import (
    Design,
    column,
    index_state,
    missing_rows,
    rebuilt,
    restore_index,
    split_bars,
)
from occupancy.detection import CONFIRMED, Past
from occupancy.regression.core.random import Groups, Table, Terms, learn_terms
from occupancy.regression.core.table import VisitTable, site_values
from occupancy.survey import as_detections, read_visits

# The most visits, where each is evaluated at many values of a site's intercepts or abundance.
SUMMED_LIMIT = 10_000_000


@dataclass(frozen=True, eq=False)
class Spec:
    """What an occupancy regression is, apart from its data."""

    occupancy: Design
    detection: SeriesSpec  # the visits, with a sequence for each site
    nobs: int  # the sites in the likelihood
    detected: int  # those with a detection
    detections: int
    left_out: str  # any note on what a missing covariate left out
    unvisited: str  # on sites with no visit
    spans_constant: bool = False
    counts: str = ""  # on counts above 1
    past: Past | None = None  # None for a fresh start
    links: tuple[LinkName, LinkName] = ("logit", "logit")  # of psi and of p
    terms: Terms = field(default_factory=lambda: Terms({}))
    nodes: int = 0  # see `RandomEffects`
    averaged: bool = False  # whether fitted groups are predicted as new ones, as 0.2.0 saved them
    # With false positives, the designs of "fp" and of any "certain", and the column for that.
    calls: dict[str, Design] = field(default_factory=dict)
    certain: str | None = None

    # What the names of the parameters begin with: those of the sites, and those of the visits.
    symbols = "psi", "p"
    # Whether even without random terms a site's state has many values to sum over.
    summed = False

    @property
    def constant(self) -> bool:
        """Whether either regression has an intercept, or columns that add up to one."""
        return self.spans_constant or "Intercept" in self.occupancy.names or self.detection.constant

    @property
    def response(self) -> str:
        return self.detection.response

    @property
    def formula(self) -> str:
        """That of the sites' state, with any random term."""
        return f"{self.detection.formula}{self.terms.text('state')}"

    @property
    def block_symbols(self) -> dict[str, str]:
        """What begins the names of each formula's parameters, by the block of its predictor."""
        return {n: symbol for n, (symbol, _) in self.regressions.items()} | {
            TRIALS: self.symbols[1]
        }

    @cached_property
    def effects(self) -> list[Effect]:
        return self.terms.effects(self.block_symbols)

    @cached_property
    def covariance(self) -> Covariance:
        return self.terms.covariance

    @property
    def origins(self) -> dict[str, float]:
        """The values at which random slopes were centred."""
        terms = ((self.block_symbols[block], t) for block, own in self.terms.sets for t in own)
        return {f"{symbol}:{n}": value for symbol, t in terms for n, value in t.origins.items()}

    @property
    def regressions(self) -> dict[str, tuple[str, Design]]:
        """The symbol and the design of each block that describes the sites."""
        return {"state": (self.symbols[0], self.occupancy)}

    @property
    def designs(self) -> dict[str, Design]:
        """Those of all the regressions, by their symbols."""
        of_p = self.symbols[1], self.detection_design
        return dict([*self.regressions.values(), of_p]) | self.calls

    @cached_property
    def parameters(self) -> Parameters:
        blocks = {
            name: Block.named(design.names, design.term_names).prefixed(f"{symbol}:")
            for name, (symbol, design) in self.regressions.items()
        }
        of_p = f"{self.symbols[1]}:"
        blocks |= {name: block.prefixed(of_p) for name, block in self.detection.blocks.items()}
        for name, design in self.calls.items():
            blocks[name] = Block.named(design.names, design.term_names).prefixed(f"{name}:")
        limits = [SIGMA_LIMIT if e.departs == "Intercept" else np.inf for e in self.effects]
        return Parameters(blocks | variance_blocks(self.effects, self.covariance, limits))

    def predictor(self, visits: Trials) -> Predictor:
        """Build that of p, in the user's units."""
        return replace(self.detection.predictor(visits), link=LINKS[self.links[1]])

    @property
    def detection_design(self) -> Design:
        assert self.detection.design is not None
        return self.detection.design

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "occupancy": self.occupancy.state(),
            "detection": self.detection.state() | {"random": False},  # a field of the format
            "past": self.past and vars(self.past),
            "terms": self.terms.state(),
            "calls": {name: design.state() for name, design in self.calls.items()},
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Spec:
        detection = {name: value for name, value in state["detection"].items() if name != "random"}
        parts: dict[str, Any] = {"occupancy": Design.restore(state["occupancy"])}
        parts["terms"] = Terms.restore(state.get("terms", {}))
        parts["calls"] = {n: Design.restore(own) for n, own in state.get("calls", {}).items()}
        past = state.get("past") and Past(**state["past"])
        return rebuilt(cls, state, detection=SeriesSpec.restore(detection), past=past, **parts)


@dataclass(frozen=True, eq=False)
class Data:
    """The visits, and the design of psi for the sites in label order, NaN where it is unknown."""

    visits: Trials
    design: Array
    offset: Array
    times: Array | None
    groups: Sequence[Groups] = ()  # one for each of `Terms.sets`
    # For each of `Spec.calls`, its (k + 1, trials) columns and offset.
    calls: dict[str, Array] = field(default_factory=dict)

    def calls_at(self, trials: Array) -> dict[str, Array]:
        return {name: rows[:, trials] for name, rows in self.calls.items()}

    @property
    def surely(self) -> Array:
        """Which sites, in label order, have a detection that cannot be false."""
        sure = self.visits.x == CONFIRMED if self.calls else self.visits.x > 0
        return self.visits.layout.sums(sure)[self.visits.places] > 0

    @property
    def used(self) -> Array:
        """Which sites, in label order, are in the likelihood."""
        return self.visits.layout.sums(self.visits.used)[self.visits.places] > 0

    def state(self) -> dict[str, Any]:
        groups = [(block, index_state(labels), *rest) for block, labels, *rest in self.groups]
        return vars(self) | {"visits": self.visits.state(), "groups": groups}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Data:
        saved = state.get("groups", ())
        groups = [Groups(block, restore_index(labels), *rest) for block, labels, *rest in saved]
        return rebuilt(cls, state, visits=Trials.restore(state["visits"]), groups=groups)


def read_regression(
    kind: type[Spec],
    formulas: tuple[str, str],
    data: Any,
    scope: Any,
    links: tuple[LinkName, LinkName],
    **options: Any,
) -> tuple[Spec, Data, pd.DataFrame]:
    """Read the formulas of a site's state and of detection; `options` are `VisitTable.read`'s."""
    (text, of_psi), (detection, of_p) = map(split_bars, formulas)
    table = VisitTable.read(text, data, detection, scope, links, **options)
    if of_psi or of_p or kind.summed:
        require_few_visits(table.visits)
    variables = site_values(table.by_site.variables, table.visits)
    labels = table.visits.labels
    unknown = missing_rows(variables, len(labels))
    kept = np.bincount(table.visits.row_codes, table.used(unknown)) > 0
    occupancy, design, offset = Design.learn(table.by_site, kept, (variables, labels))
    visited = table.visits.layout.sums(table.visits.x != 0)[table.visits.places] > 0
    blank = [name for name, values in variables.items() if values.isna().to_numpy()[visited].any()]
    about, visits, times = table.described(unknown, blank, [design[kept]])
    tables = single_season(table.frame, visits, visits.used)
    terms = learn_terms({"state": of_psi, TRIALS: of_p}, tables, table.frame, scope)
    data = Data(visits, design, offset, times, terms.groups(tables))
    return kind(occupancy, terms=terms, **about), data, table.frame


def require_few_visits(visits: Trials) -> None:
    if len(visits.x) > SUMMED_LIMIT:
        raise SizeLimitError(
            f"a model with random terms or abundance is limited to {SUMMED_LIMIT:,} visits; got "
            f"{len(visits.x):,}"
        )


def own_rows(frame: pd.DataFrame, sites: Level | None = None, used: Array | None = None) -> Table:
    """Take a frame's rows as they are. By default they are new, and of no site in particular."""

    def read(names: Sequence[str], role: str) -> pd.DataFrame:
        return pd.DataFrame({name: column(frame, name, role).array for name in names}, frame.index)

    sites = sites or Level(pd.Index([]), np.full(len(frame), -1))
    return Table(read, frame.columns, sites, np.zeros(len(frame), bool) if used is None else used)


def single_season(frame: pd.DataFrame, visits: Trials, used: Array) -> dict[str, Table]:
    """Give the rows of psi and of p, where these visits are `used`."""

    def read(names: Sequence[str], role: str) -> pd.DataFrame:
        values = site_values({name: column(frame, name, role) for name in names}, visits, role)
        return pd.DataFrame(values, index=visits.labels)

    labels, used = visits.labels, used[visits.position]
    sites = Level(labels, np.arange(len(labels)))
    return {
        "state": Table(read, frame.columns, sites, np.bincount(visits.row_codes, used) > 0),
        TRIALS: own_rows(frame, Level(labels, visits.row_codes), used),
    }


def new_visits(spec: Spec, frame: pd.DataFrame, history: bool) -> Trials:
    """Read new rows as the visits to some sites, or without `history` each as a first visit."""
    detection = spec.detection
    if not history:
        first = replace(detection, keys={"groups": None, "order": None}, gaps="ignore")
        sources = {s.of for s in detection.schemes.values()} - {None, *frame.columns}
        frame, n = frame.assign(**dict.fromkeys(sources, np.nan)), len(frame)
        return new_trials(first, frame, np.full(n, np.nan), np.arange(n), None)
    y = as_detections(read_visits(new_response(detection, frame)))
    return new_trials(detection, frame, y, None, None)


def new_histories(spec: Spec, frame: pd.DataFrame) -> Data:
    """Read a row for each visit to some new sites."""
    visits = new_visits(spec, frame, True)
    frame = frame if len(frame) == len(visits.index) else frame.loc[visits.index]
    columns = {name: column(frame, name, "new data") for name in spec.occupancy.variables}
    sites = pd.DataFrame(site_values(columns, visits), index=visits.labels)
    groups = spec.terms.groups(single_season(frame, visits, visits.used))
    return Data(visits, *spec.occupancy.transform(sites), None, groups)


def as_plain(spec: Spec, **changes: Any) -> Spec:
    """Keep what a model that extends the regression shares with it."""
    return Spec(**{own.name: getattr(spec, own.name) for own in fields(Spec)} | changes)
