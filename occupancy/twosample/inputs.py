"""The four forms of two-sample input, validated once into arrays."""

import ast
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, listing, show
from binaryseq.inference.fitting import Block, Parameters
from binaryseq.series import arrange
from binaryseq.tables import (
    Formula,
    as_frame,
    categorised,
    column,
    group_codes,
    index_state,
    key_columns,
    left_side,
    levels,
    order_values,
    placed_rows,
    rebuilt,
    refuse_totals,
    require_complete,
    restore_index,
    restore_scope,
    rows_of,
    scope_state,
    whole_labels,
)
from occupancy.checks import Visits
from occupancy.survey import (
    as_detections,
    checked_table,
    counts_note,
    padded,
    read_counts,
    read_table,
    read_visits,
    require_counts,
    split_histories,
    unlike_visits,
    unvisited_note,
    visit_numbers,
)

VISIT_LIMIT = 100_000
# The parameters' blocks.
SAMPLES = "first", "second"


@dataclass(frozen=True, eq=False)
class Spec:
    """The two samples in outline."""

    labels: list[Any]
    visits: Array  # the distinct numbers of visits to a site
    sites: Array  # (2, len(visits)): the sites with so many visits
    detected: Array  # those of them with a detection
    detections: Array  # (2,)
    response: str = "y"
    factor: str = "sample"  # the column or expression that marks the samples
    unvisited: str = ""  # any note on sites that had no visit
    scope: dict[str, Any] = field(default_factory=dict)  # the outside names that `factor` uses
    rule: str | None = None  # `factor`, as new data are to evaluate it
    skipped: str = ""  # any note on rows that were not visits
    counts: str = ""  # on counts above 1
    ordered: bool = False  # whether ``order`` was given

    constant = False  # there is no intercept

    @property
    def parameters(self) -> Parameters:
        blocks = (Block.named([f"psi[{s}]", f"p[{s}]"], lower=0.0, upper=1.0) for s in self.labels)
        return Parameters(dict(zip(SAMPLES, blocks, strict=True)))

    @property
    def formula(self) -> str | None:
        return self.rule and f"{self.response} ~ {self.factor}"

    @property
    def nobs(self) -> int:
        return int(self.sites.sum())

    def state(self) -> dict[str, Any]:
        labels = index_state(pd.Index(self.labels, tupleize_cols=False))
        return vars(self) | {"labels": labels, "scope": scope_state(self.scope)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Spec:
        labels = restore_index(state["labels"]).tolist()
        return rebuilt(cls, state, labels=labels, scope=restore_scope(state["scope"]))


@dataclass(frozen=True, eq=False)
class Data:
    """What is known beyond the totals. With totals alone, every attribute is None."""

    sample: Array | None = None  # for each site with a visit: 0 or 1
    visits: Array | None = None
    counts: Array | None = None  # its detections
    labels: pd.Index | None = None
    index: pd.Index | None = None  # the label of each input row; a history is one row
    row_site: Array | None = None  # its site, or -1
    site: Array | None = None  # for each recorded visit, its site or -1
    time: Array | None = None  # its time, if an order was given
    y: Array | None = None  # 0, 1 or NaN
    widths: Array | None = None  # for histories, the length of each

    @property
    def result_index(self) -> pd.Index | None:
        """The label of each recorded result: an input row, or a place in a history."""
        if self.widths is None:
            return self.index
        cells = [(site, j) for site, width in enumerate(self.widths) for j in range(width)]
        return pd.MultiIndex.from_tuples(cells, names=["site", "visit"])

    def by_site(self, purpose: str) -> tuple[Array, Array, Array]:
        """Give each site's sample, visits and detections."""
        if self.sample is None or self.visits is None or self.counts is None:
            raise ValueError(
                f"{purpose} needs the data of each site, and the model has only totals"
            )
        return self.sample, self.visits, self.counts

    def by_visit(self, purpose: str) -> Visits:
        if self.sample is None or self.site is None or self.y is None:
            raise ValueError(
                f"{purpose} needs the result of each visit, and the model has only counts"
            )
        kept = self.site >= 0
        site, time = self.site[kept], None if self.time is None else self.time[kept]
        return Visits(site, time, self.y[kept], self.sample[site], np.zeros(len(site)))

    def as_visits(self, purpose: str) -> Visits:
        """Give `by_visit`; from counts, with each site's detections first."""
        sample, made, counts = self.by_site(purpose)
        if self.y is not None:
            return self.by_visit(purpose)
        site = np.arange(len(made)).repeat(made)
        y = 1.0 * (np.arange(len(site)) - np.searchsorted(site, site) < counts[site])
        return Visits(site, None, y, sample[site], np.zeros(len(site)))

    def state(self) -> dict[str, Any]:
        labelled = ("labels", "index") if self.index is not None else ()
        return vars(self) | {name: index_state(getattr(self, name)) for name in labelled}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Data:
        labelled = ("labels", "index") if state["index"] is not None else ()
        return rebuilt(cls, state, **{name: restore_index(state[name]) for name in labelled})


def pair(value: Any, name: str) -> Array:
    """Read one number for both samples, or one for each."""
    try:
        numbers = np.asarray(value, dtype=float)
    except TypeError, ValueError:
        numbers = np.zeros(0)
    if numbers.shape not in ((), (2,)):
        raise ValueError(
            f"{name} must be a number, or one for each of the two samples; got {value!r}"
        )
    return numbers.repeat(2) if not numbers.ndim else numbers


def whole_pair(value: Any, name: str, least: int) -> Array:
    numbers = pair(value, name)
    if not ((numbers >= least) & (numbers < 2**53) & (numbers == np.floor(numbers))).all():
        raise ValueError(f"{name} must be whole numbers, {least} or more; got {value!r}")
    return numbers.astype(np.int64)


def _labels(labels: Any) -> list[Any]:
    found = [1, 2] if labels is None else list(labels)
    if len(found) != 2 or str(found[0]) == str(found[1]):
        raise ValueError(f"labels must name the two samples differently; got {labels!r}")
    return found


def from_totals(
    sites: Any, visits: Any, detected: Any, detections: Any, labels: Any
) -> tuple[Spec, Data]:
    names = _labels(labels)
    n, k = whole_pair(sites, "sites", 1), whole_pair(visits, "visits", 1)
    s, d = whole_pair(detected, "detected", 0), whole_pair(detections, "detections", 0)
    if k.max() > VISIT_LIMIT:
        raise SizeLimitError(f"visits is limited to {VISIT_LIMIT:,} a site; got {k.max():,}")
    for j, label in enumerate(names):
        if s[j] > n[j]:
            raise ValueError(
                f"sample {show(label)}: detected is {s[j]}, but there are {n[j]} sites"
            )
        if not s[j] <= d[j] <= s[j] * k[j]:
            raise ValueError(
                f"sample {show(label)}: {d[j]} detections are impossible; {s[j]} detected sites "
                f"with {k[j]} visits each give between {s[j]} and {s[j] * k[j]}"
            )
    distinct = np.unique(k)
    member = k[:, None] == distinct
    return Spec(names, distinct, n[:, None] * member, s[:, None] * member, d), Data()


def from_sites(
    about: dict[str, Any], sums: tuple[Array, ...], labels: pd.Index, **rows: Any
) -> tuple[Spec, Data]:
    """Sum the sites that had a visit. `sums` are their samples, visits and detections."""
    visited = sums[1] > 0
    if not visited.all():
        about["unvisited"] = unvisited_note(labels[~visited])
        number = np.where(visited, np.cumsum(visited) - 1, -1)
        rows |= {name: number[rows[name]] for name in ("row_site", "site") if name in rows}
        sums, labels = tuple(part[visited] for part in sums), labels[visited]
    sample, visits, counts = sums
    distinct = np.unique(visits)
    cell = sample * len(distinct) + np.searchsorted(distinct, visits)
    tally = partial(np.bincount, minlength=2 * len(distinct))
    sites, detected = tally(cell).reshape(2, -1), tally(cell[counts > 0]).reshape(2, -1)
    for label, total in zip(about["labels"], sites.sum(axis=1), strict=True):
        if not total:
            raise ValueError(f"sample {show(label)} has no visits; the model needs two samples")
    detections = np.bincount(sample, counts, 2).astype(np.int64)
    spec = Spec(visits=distinct, sites=sites, detected=detected, detections=detections, **about)
    return spec, Data(sample, visits, counts, labels, **rows)


def _histories(table: Any, name: str) -> Array:
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame | np.ndarray) or table.ndim == 1:
        rows = pd.Series(list(table), name=name)
        if len(rows) and all(isinstance(row, str) for row in rows.dropna()):
            table = split_histories(rows)
        elif len(rows) and all(np.ndim(row) == 1 for row in rows):
            table = padded(rows)
    if np.ndim(table) != 2 or not np.size(table):
        raise ValueError(f"{name} must have a row for each site and a column for each visit")
    if isinstance(table, pd.DataFrame) or table.dtype.kind not in "biuf":
        return _only_visits(read_table(table := pd.DataFrame(table)), table.columns, name)
    counts = np.ma.filled(table.astype(float), np.nan)

    def where(i: int) -> str:
        row, visit = divmod(i, counts.shape[1])
        return f"{name} has {counts[row, visit]:g} in row {row}, column {visit}"

    require_counts(counts, where)
    return _only_visits(checked_table(counts, where), range(counts.shape[1]), name)


def _only_visits(counts: Array, columns: Any, name: str) -> Array:
    if odd := unlike_visits(counts):
        raise ValueError(
            f"{name}: the column {listing(columns[j] for j in odd)} does not look like a visit, "
            "as the others do; leave it out or, if it does hold counts, write them as 1"
        )
    return counts


def from_histories(y1: Any, y2: Any, labels: Any) -> tuple[Spec, Data]:
    tables = _histories(y1, "y1"), _histories(y2, "y2")
    sample = np.arange(2).repeat([len(table) for table in tables])
    widths = np.array([table.shape[1] for table in tables])[sample]
    site = np.arange(len(sample)).repeat(widths)
    counts, index = np.concatenate([t.ravel() for t in tables]), pd.RangeIndex(len(sample))
    y, about = as_detections(counts), {"labels": _labels(labels), "counts": counts_note(counts)}
    rows = {"index": index, "row_site": np.array(index), "site": site, "y": y, "widths": widths}
    return from_sites(about, (sample, *_sums(site, y)), index, **rows)


def _sums(site: Array, y: Array) -> tuple[Array, Array]:
    """Count each site's visits and detections."""
    return np.bincount(site, y >= 0).astype(np.int64), np.bincount(site, y > 0).astype(np.int64)


def _factor(formula: Formula, frame: pd.DataFrame, scope: Any) -> Formula:
    terms = [term for term in formula.terms if term.factors]
    if len(terms) != 1 or len(terms[0].factors) != 1:
        raise ValueError(
            f"the formula {formula.text!r} must have one variable on the right, which marks the "
            "two samples; for covariates use Occupancy"
        )
    (expression,) = formula.expressions
    inner = categorised(expression.tree)
    return left_side(expression.code if inner is None else ast.unparse(inner), frame, scope)


def from_formula(
    text: str, data: Any, site: Any, visits: Any, order: Any, scope: Any
) -> tuple[Spec, Data, pd.DataFrame]:
    if site is None and visits is None:
        raise ValueError(
            "give site= for data with a row for each visit, or visits= for a row for each site"
        )
    if visits is not None and order is not None:
        raise ValueError("order= needs a row for each visit")
    frame = as_frame(data)
    formula = Formula(text, frame, scope, response=True)
    marks = _factor(formula, frame, scope)
    response, factor = formula.response(), marks.response()
    counts = read_visits(response) if visits is None else read_counts(response)
    note, index = counts_note(counts, frame) if visits is None else "", frame.index
    for _, cells in frame.items() if visits is not None else []:
        refuse_totals(cells, "the table")
    keep, skipped = placed_rows(frame, np.isnan(counts), site=site, order=order, samples=factor)
    given = site, order, visits, response, factor, counts, frame
    site, order, visits, response, factor, counts, frame = (rows_of(p, keep, index) for p in given)
    sample, found = levels(factor)
    require_complete(factor, sample < 0, "the samples")
    if len(found) != 2:
        raise ValueError(
            f"column {show(factor.name)} must mark two samples, but has {len(found)}: "
            f"{listing(found)}; Occupancy compares any number"
        )
    about: dict[str, Any] = {"labels": whole_labels(found), "response": str(response.name)}
    about |= {"scope": formula.scope, "ordered": order is not None}
    about |= {"factor": str(factor.name), "rule": marks.rule, "skipped": skipped, "counts": note}

    codes, labels = np.arange(len(frame)), frame.index
    if site is not None:
        keys = [key for key in key_columns(frame, site, "site") if key.name != factor.name]
        codes, labels = group_codes([factor, *keys], "site")
    site_sample = np.empty(len(labels), dtype=np.int64)
    site_sample[codes] = sample
    rows: dict[str, Any] = {"index": frame.index, "row_site": codes}
    if visits is not None:
        if len(labels) < len(frame):
            twice = labels[np.bincount(codes) > 1]
            raise ValueError(f"with visits= each site has one row, but {listing(twice)} has more")
        made, counts = (part[np.argsort(codes)] for part in _counts(frame, response, visits))
    else:
        rows |= {"site": codes, "y": as_detections(counts)}
        made, counts = _sums(codes, rows["y"])
        rows["time"] = visit_numbers(frame)
        if order is not None:
            times = column(frame, order, "order")
            arrange(codes, labels, times, "ignore", "site")  # refuses duplicates
            rows["time"] = order_values(times)
    return *from_sites(about, (site_sample, made, counts), labels, **rows), frame


def _counts(frame: pd.DataFrame, response: pd.Series, visits: Any) -> tuple[Array, Array]:
    """Read the visits and detections of a table with a row for each site."""
    if isinstance(visits, str) or np.ndim(visits):
        made = read_counts(column(frame, visits, "visits"))
    else:
        made = np.full(len(frame), float(whole_pair(visits, "visits", 1)[0]))
    counts = read_counts(response)
    if (unknown := np.isnan(made) & ~np.isnan(counts)).any():
        raise ValueError(f"the number of visits is missing in row {listing(frame.index[unknown])}")
    if (excess := counts > made).any():
        row = int(np.argmax(excess))
        raise ValueError(
            f"column {show(response.name)} has {counts[row]:g} detections in row "
            f"{show(frame.index[row])}, more than its {made[row]:g} visits"
        )
    made = np.where(np.isnan(counts), 0, made)
    return made.astype(np.int64), np.nan_to_num(counts).astype(np.int64)
