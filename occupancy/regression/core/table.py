"""The user's table of visits, as every model with covariates reads it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option, counted, listing, show
from binaryseq.series import (
    Gaps,
    LinkName,
    SeriesSpec,
    Trials,
    read_sources,
    refuse_present_outcomes,
    refuse_repeated_history,
    scatter,
    schemes_of,
    with_columns,
)
from binaryseq.tables import (
    Design,
    Formula,
    as_frame,
    column,
    missing_rows,
    needs_intercept,
    order_values,
    placed_rows,
    quoted,
    rows_of,
    unified,
    without_marks,
)
from occupancy.detection import Start, read_past
from occupancy.survey import as_detections, counts_note, read_visits, unvisited_note, visit_numbers


def site_values(
    variables: dict[str, pd.Series], visits: Trials, term: str | None = None
) -> dict[str, pd.Series]:
    """Take each site's value of the site covariates, or of the keys of a random `term`.

    It may be blank in some of the site's rows.
    """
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
            cause = f"{show(name)} varies within site {show(visits.labels[site[row]])} ({both})"
            raise ValueError(
                f"{term}: {cause}. In this formula a group must hold whole sites; what changes "
                "between visits belongs in detection="
                if term
                else f"the site covariate {cause}. If these are separate surveys of one place, "
                f"write site=[{keys}]; if it varies by visit, it belongs in detection="
            )
        found[name] = values.iloc[example].set_axis(visits.labels)
    return found


def site_factors(formula: Formula, visits: Trials, used: Array) -> tuple[Design, Array]:
    """Build the columns of ``dependence=`` for each row, of which some are `used`."""
    variables, labels = site_values(formula.variables, visits), visits.labels
    kept = np.bincount(visits.row_codes, used) > 0
    if (lacking := kept & missing_rows(variables, len(labels))).any():
        raise ValueError(
            f"dependence: {listing(variables)} is missing at site {listing(labels[lacking])}"
        )
    design, factors, _ = Design.learn(formula, kept, (variables, labels))
    if not factors.shape[1]:
        raise ValueError(f"dependence={formula.text!r} has no terms")
    return design, factors[visits.row_codes]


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
    return f"{text} + offset({quoted(name)})"


def without_offset_values(text: str, role: str) -> str:
    """Take out an offset that was given as values, since the user's data lack its column."""
    return re.sub(rf" \+ offset\({role}_*\)$", "", text)


@dataclass(frozen=True, eq=False)
class VisitTable:
    """The rows that are visits, arranged by site, and the two formulas that are about them."""

    frame: pd.DataFrame
    visits: Trials
    by_site: Formula
    by_visit: Formula
    dependence: Formula | None
    keys: tuple[Any, Any]  # the site and the order
    start: Start
    series: dict[str, Any]  # what is known so far of the visits' `SeriesSpec`
    about: dict[str, Any]  # and of the model's `Spec`

    @classmethod
    def read(
        cls,
        text: str,
        data: Any,
        detection: str,
        scope: Any,
        links: tuple[LinkName, LinkName],
        *,
        site: Any,
        offsets: tuple[Any, Any],
        order: Any = None,
        gaps: Gaps = "ignore",
        weights: Any = None,
        dependence: str | None = None,
        start: Start = None,
    ) -> VisitTable:
        check_option("start", start, Start)
        check_option("link", links[0], LinkName)
        check_option("detection_link", links[1], LinkName)
        frame = as_frame(data)
        if site is None:
            raise ValueError("site= must name the column or columns that identify a site")
        if weights is not None and order is None:
            raise ValueError(
                "weights= needs order=, the column that puts a site's visits in time order"
            )
        if weights is None and dependence is not None:
            raise ValueError("dependence= says how p:b varies, but without weights= there is none")
        text = _with_offset(text, offsets[0], "offset", frame)
        by_site = Formula(text, frame, scope, response=True)
        detection = _with_offset(detection, offsets[1], "detection_offset", frame)
        by_visit = Formula(detection, frame, scope, response=False)
        response = by_site.response()
        counts = read_visits(response)
        about = {"counts": counts_note(counts, frame), "links": links}
        keep, skipped = placed_rows(frame, np.isnan(counts), site=site, order=order)
        series: dict[str, Any] = {"response": str(response.name), "skipped": skipped, "gaps": gaps}
        series["schemes"] = schemes_of(weights, keep, frame.index)
        site, order, frame = (rows_of(part, keep, frame.index) for part in (site, order, frame))
        x = np.nan_to_num(as_detections(counts[keep]) - 0.5)
        visits = Trials.of(frame, x, site, order, gaps, "site")
        visits.require_neighbours(gaps if series["schemes"] else "ignore")
        formulas = by_site.only(keep), by_visit.only(keep)
        varying = None if dependence is None else Formula(dependence, frame, scope, response=False)
        return cls(frame, visits, *formulas, varying, (site, order), start, series, about)

    @cached_property
    def _x(self) -> Array:
        return self.visits.x[self.visits.position]

    def used(self, unknown: Array) -> Array:
        """Mark the rows of the likelihood, given the sites that lack a covariate."""
        used = (self._x != 0) & ~unknown[self.visits.row_codes]
        used &= ~missing_rows(self.by_visit.variables, len(used))
        if not used.any():
            raise ValueError("no visit has both a result and all of its covariates")
        return used

    def described(
        self, unknown: Array, blank: list[str], designs: list[Array]
    ) -> tuple[dict[str, Any], Trials, Array | None]:
        """Give the fields of the `Spec`, the visits with their covariates, and their times.

        `blank` are the covariates that `unknown` sites lack. `designs` are the sites' fitted rows.
        """
        frame, visits, x, used = self.frame, self.visits, self._x, self.used(unknown)
        by_site, codes, series = self.by_site, visits.row_codes, dict(self.series)
        design, matrix, offset = Design.learn(self.by_visit, used)
        if not all(part.shape[1] for part in (*designs, matrix)):
            raise ValueError("the formulas for occupancy and detection each need a term, such as 1")
        given = series["schemes"], frame, series["response"], x, visits.layout.longest
        sources, series["source_codings"] = read_sources(*given)
        columns = with_columns(series["schemes"], frame, visits, series["response"])
        visits, factors = replace(visits, columns=columns), None
        if self.dependence is not None:
            series["dependence"], factors = site_factors(self.dependence, visits, used)
        visits = visits.including(
            matrix, np.where((x != 0) & ~used, np.nan, offset), factors, sources
        )
        past, series["schemes"] = read_past(series["schemes"], visits, self.start)
        series.update(formula=by_site.text, scope=by_site.scope, rule=by_site.rule)
        series.update(coding=(0, 1), design=design, covariates=design.names)
        seen, visited, kept = (
            used & (x > 0),
            np.bincount(codes, x != 0) > 0,
            np.bincount(codes, used) > 0,
        )
        blank = blank + [
            n for n, v in self.by_visit.variables.items() if v.isna().to_numpy()[x != 0].any()
        ]
        lost = (x != 0) & ~used
        detection = SeriesSpec.of(visits, frame, *self.keys, **series)
        refuse_repeated_history(detection, visits)
        refuse_present_outcomes(detection.schemes, visits)
        about = self.about | {
            "detection": detection,
            "nobs": int(kept.sum()),
            "detected": int(np.count_nonzero(np.bincount(codes, seen))),
            "detections": int(seen.sum()),
            "left_out": _left_out(blank, lost, x > 0, visited & ~kept, visits)
            if lost.any()
            else "",
            "unvisited": unvisited_note(visits.labels[~visited]),
            "spans_constant": not all(map(needs_intercept, (*designs, matrix[used]))),
            "past": past,
        }
        order = self.keys[1]
        times = (
            visit_numbers(frame) if order is None else order_values(column(frame, order, "order"))
        )
        return (
            about,
            visits,
            None if times is None else scatter(times, visits.position, len(visits.x)),
        )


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


def complete(design: Array) -> Array:
    """Mark the rows that have all their covariates."""
    return np.logical_not(np.isnan(design).any(axis=1))
