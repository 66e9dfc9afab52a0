"""The input of the occupancy regression, validated once into arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option, counted, listing, show
from binaryseq.frames import (
    Design,
    Formula,
    as_frame,
    column,
    missing_rows,
    needs_intercept,
    order_values,
    placed_rows,
    rebuilt,
    rows_of,
    unified,
    without_marks,
)
from binaryseq.inference.fitting import Block, Parameters
from binaryseq.series import Gaps, SeriesSpec, Trials, read_sources, scatter, schemes_of
from occupancy.detection import Past, Start, read_past
from occupancy.survey import as_detections, counts_note, read_visits, unvisited_note, visit_numbers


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

    @property
    def constant(self) -> bool:
        """Whether either regression has an intercept, or columns that add up to one."""
        return self.spans_constant or "Intercept" in self.occupancy.names or self.detection.constant

    @property
    def response(self) -> str:
        return self.detection.response

    @cached_property
    def parameters(self) -> Parameters:
        psi = Block.named(self.occupancy.names, self.occupancy.term_names).prefixed("psi:")
        detection = {name: block.prefixed("p:") for name, block in self.detection.blocks.items()}
        return Parameters({"psi": psi} | detection)

    @property
    def detection_design(self) -> Design:
        assert self.detection.design is not None
        return self.detection.design

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "occupancy": self.occupancy.state(),
            "detection": self.detection.state() | {"random": False},  # a field of the format
            "past": self.past and vars(self.past),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Spec:
        detection = {name: value for name, value in state["detection"].items() if name != "random"}
        parts = {"occupancy": Design.restore(state["occupancy"])}
        past = state.get("past") and Past(**state["past"])
        return rebuilt(cls, state, detection=SeriesSpec.restore(detection), past=past, **parts)


@dataclass(frozen=True, eq=False)
class Data:
    """The visits, and the design of psi for the sites in label order, NaN where it is unknown."""

    visits: Trials
    design: Array
    offset: Array
    times: Array | None

    @property
    def used(self) -> Array:
        """Which sites, in label order, are in the likelihood."""
        return self.visits.layout.sums(self.visits.used)[self.visits.places] > 0

    def state(self) -> dict[str, Any]:
        return vars(self) | {"visits": self.visits.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Data:
        return rebuilt(cls, state, visits=Trials.restore(state["visits"]))


def site_values(variables: dict[str, pd.Series], visits: Trials) -> dict[str, pd.Series]:
    """Take each site's value of the site covariates. It may be blank in some of the site's rows."""
    site, found = visits.row_codes, {}
    for name, values in variables.items():
        values = unified(without_marks(values))
        rows = np.flatnonzero(values.notna().to_numpy())
        example = np.empty(len(visits.labels), dtype=np.int64)
        example[site] = np.arange(len(site))
        example[site[rows]] = rows
        native = isinstance(values.dtype, np.dtype) and values.dtype != object
        plain = values.to_numpy() if native else pd.factorize(values)[0]
        differing = rows[plain[rows] != plain[example[site[rows]]]]
        if len(differing):
            row, keys = differing[0], listing([*visits.labels.names, name])
            both = listing(values.iloc[[row, example[site[row]]]])
            raise ValueError(
                f"the site covariate {show(name)} varies within site "
                f"{show(visits.labels[site[row]])} ({both}). If these are separate surveys of one "
                f"place, write site=[{keys}]; if it varies by visit, it belongs in detection="
            )
        found[name] = values.iloc[example].set_axis(visits.labels)
    return found


def _with_offset(text: str, offset: Any, role: str, frame: pd.DataFrame) -> str:
    """Write an offset argument into the formula, adding it to our own frame if it is values."""
    if offset is None:
        return text
    name = offset if isinstance(offset, str) else role
    given = np.full(len(frame), offset) if isinstance(offset, float) else offset
    values = column(frame, given, role)
    while name in frame and not isinstance(offset, str):
        name += "_"
    frame[name] = values
    return f"{text} + offset({name if name.isidentifier() else f'Q({name!r})'})"


def read(
    text: str,
    data: Any,
    detection: str,
    site: Any,
    order: Any,
    gaps: Gaps,
    weights: Any,
    start: Start,
    offsets: tuple[Any, Any],
    scope: Any,
) -> tuple[Spec, Data, pd.DataFrame]:
    check_option("start", start, Start)
    frame = as_frame(data)
    if site is None:
        raise ValueError("site= must name the column or columns that identify a site")
    if weights is not None and order is None:
        raise ValueError(
            "weights= needs order=, the column that puts a site's visits in time order"
        )
    by_site = Formula(_with_offset(text, offsets[0], "offset", frame), frame, scope, response=True)
    detection = _with_offset(detection, offsets[1], "detection_offset", frame)
    by_visit = Formula(detection, frame, scope, response=False)
    response = by_site.response()
    counts = read_visits(response)
    counted_as = counts_note(counts, frame)
    keep, skipped = placed_rows(frame, np.isnan(counts), site=site, order=order)
    schemes = schemes_of(weights, keep, frame.index)
    site, order, frame = (rows_of(part, keep, frame.index) for part in (site, order, frame))
    by_site, by_visit = by_site.only(keep), by_visit.only(keep)
    x = np.nan_to_num(as_detections(counts[keep]) - 0.5)
    visits = Trials.of(frame, x, site, order, gaps, "site")
    visits.require_neighbours(gaps if schemes else "ignore")
    codes, labels = visits.row_codes, visits.labels

    variables = site_values(by_site.variables, visits)
    unknown = missing_rows(variables, len(labels))
    used = (x != 0) & ~unknown[codes] & ~missing_rows(by_visit.variables, len(frame))
    if not used.any():
        raise ValueError("no visit has both a result and all of its covariates")
    kept = np.bincount(codes, used) > 0
    occupancy, design, offset = Design.learn(by_site, kept, (variables, labels))
    visit_design, matrix, visit_offset = Design.learn(by_visit, used)
    if not (occupancy.names and visit_design.names):
        raise ValueError("the formulas for occupancy and detection each need a term, such as 1")
    sources, codings = read_sources(schemes, frame, response.name, x, visits.layout.longest)
    visit_offset = np.where((x != 0) & ~used, np.nan, visit_offset)
    visits = visits.including(matrix, visit_offset, None, sources)
    past, schemes = read_past(schemes, visits, start)

    seen, visited = used & (x > 0), np.bincount(codes, x != 0) > 0
    about: dict[str, Any] = {"response": str(response.name), "coding": (0, 1), "skipped": skipped}
    about.update(formula=by_site.text, scope=by_site.scope, rule=by_site.rule, design=visit_design)
    about.update(covariates=visit_design.names, schemes=schemes, source_codings=codings, gaps=gaps)
    detection_spec = SeriesSpec.of(visits, frame, site, order, **about)
    blank = [name for name, values in variables.items() if values.isna().to_numpy()[visited].any()]
    blank += [name for name, v in by_visit.variables.items() if v.isna().to_numpy()[x != 0].any()]
    left_out = _left_out(blank, (x != 0) & ~used, x > 0, visited & ~kept, visits) if blank else ""
    constant = "Intercept" in occupancy.names
    constant = constant or not (needs_intercept(design[kept]) and needs_intercept(matrix[used]))
    totals = int(kept.sum()), int(np.count_nonzero(np.bincount(codes, seen))), int(seen.sum())
    unvisited = unvisited_note(labels[~visited])
    spec = Spec(occupancy, detection_spec, *totals, left_out, unvisited, constant, counted_as, past)
    times = visit_numbers(frame) if order is None else order_values(column(frame, order, "order"))
    times = None if times is None else scatter(times, visits.position, len(visits.x))
    return spec, Data(visits, design, offset, times), frame


def _left_out(columns: list[str], rows: Array, seen: Array, sites: Array, visits: Trials) -> str:
    def lost(chosen: Array, noun: str) -> str:
        names = visits.labels[np.unique(visits.row_codes[chosen])]
        where = f" (row {listing(visits.index[chosen])} at site {listing(names)})"
        return counted(int(chosen.sum()), noun) + where * bool(chosen.any())

    whole = counted(int(sites.sum()), "whole site")
    whole += f" ({listing(visits.labels[sites])})" * bool(sites.any())
    return (
        f"Missing values of {listing(dict.fromkeys(columns))} leave out {lost(rows, 'visit')}, "
        f"with {lost(rows & seen, 'detection')}, and {whole}."
    )
