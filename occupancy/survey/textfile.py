"""What the readers of PRESENCE and MARK files share: from cells of text to a table."""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from binaryseq.basics import AmbiguousDataWarning, Array, SizeLimitError, warn
from occupancy.survey.detections import (
    LARGEST,
    NO_VISIT,
    as_detections,
    parse_count,
    require_counts,
)

type FilePath = str | os.PathLike[str]
type Row = tuple[int, list[str]]  # a line's number, and cells from that line

VISIT_LIMIT = 20_000_000

_LOGICAL = {"true": "1", "false": "0"}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(inf|(?=\{mark}?\d)([1-9]\d{{0,2}}(\{thousands}\d{{3}})+|\d*)(\{mark}\d*)?"
        r"(?<!,)(e[-+]?\d+)?)"
    )
    for mark, thousands in (".,", ",.")
}


@dataclass
class Covariate:
    """A row for each record, of one cell or of a cell for each visit."""

    name: str
    line: int
    rows: list[Row]

    def cells(self, missing: Collection[str]) -> dict[str, int]:
        """Map each distinct value that is not missing to the first line that has it."""
        first: dict[str, int] = {}
        for line, row in self.rows:
            for cell in row:
                first.setdefault(cell, line)
        return {cell: line for cell, line in first.items() if not is_missing(cell, missing)}


def error(line: int, message: str) -> ValueError:
    return ValueError(f"line {line}: {message}")


def caution(line: int, message: str) -> None:
    warn(f"line {line}: {message}", AmbiguousDataWarning)


def require_lists(**arguments: object) -> None:
    for name, value in arguments.items():
        if isinstance(value, str | int | float):
            raise TypeError(f"{name} must be a list, such as [{value!r}]")


def _plain(cell: object) -> str:
    """Spell a code in one way, so that -1.0 is -1."""
    return re.sub(r"(?<=\d)(\.0+|,00?)$", "", str(cell).lower().replace("\N{MINUS SIGN}", "-"))


def is_missing(cell: str, codes: Collection[str] = ()) -> bool:
    return cell.lower() in NO_VISIT or _plain(cell) in codes


def number(cell: str, marks: str = ".,") -> float | None:
    """Read a cell with the first of the decimal marks that makes it a number."""
    text = _LOGICAL.get(cell.lower(), cell.lower()).replace("\N{MINUS SIGN}", "-")
    for mark in marks:
        if _NUMBER[mark].fullmatch(text):
            return float(text.replace(".,".replace(mark, ""), "").replace(mark, "."))
    return None


def is_whole(cell: str) -> bool:
    value = number(cell)
    return value is not None and value.is_integer()


def whole(cell: str, line: int, role: str) -> int:
    # 1,250 could be 1.25 as well, so it is not taken for a whole number.
    value = number(cell, "," if "," in cell else ".")
    if value is None or value < 0 or not value.is_integer() or re.search(r",\d{3}", cell):
        raise error(line, f"{role} is {cell!r}; it must be a whole number, 0 or more")
    return int(value)


def counts(rows: list[Row], missing: Iterable[object]) -> Array:
    """Read the detections as they stand, with NaN for no visit."""
    codes = set(map(_plain, missing))
    distinct = {cell for _, row in rows for cell in row}
    value = {c: np.nan if is_missing(c, codes) else parse_count(_plain(c)) for c in distinct}
    table = np.array([[value[cell] for cell in row] for _, row in rows])

    def where(i: int) -> str:
        record, visit = divmod(i, table.shape[1])
        line, row = rows[record]
        return f"line {line}: visit {visit + 1} has {row[visit]!r}, which is not in missing="

    require_counts(table.ravel(), where)
    return table


def numbers(
    covariates: list[Covariate], decimal: str | None, missing: Collection[str] = ()
) -> list[dict[str, float]]:
    """Give the value of each cell of each covariate. A file has one decimal mark."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")
    found = [covariate.cells(missing) for covariate in covariates]
    marks, doubts = decimal or ".,", []
    for covariate, cells in zip(covariates, found, strict=True):
        for cell, line in cells.items():
            about = f"{covariate.name} is {cell!r}, which"
            if not (marks := "".join(mark for mark in marks if number(cell, mark) is not None)):
                reason = "is not a number" if number(cell) is None else "has the other decimal mark"
                raise error(line, f"{about} {reason}")
            if len(marks) == 2 and "," in cell:
                readings = " or ".join(f"{number(cell, mark):.15g}" for mark in marks)
                doubts.append(
                    (line, f"{about} could be {readings}; pass decimal='.' or decimal=','")
                )
            if re.fullmatch(r"-9{3,}", _plain(cell)):
                caution(
                    line,
                    f"{covariate.name} is {cell}, which was read as a number; if it means a "
                    "missing value, replace it with NaN in the table",
                )
    if doubts and len(marks) == 2:
        raise error(*doubts[0])
    return [{cell: number(cell, marks) or 0.0 for cell in cells} for cells in found]


def filled(covariate: Covariate, values: dict[str, float] | dict[str, str], dtype: type) -> Array:
    table = [[values.get(cell, np.nan) for cell in row] for _, row in covariate.rows]
    return np.array(table, dtype=dtype)


def long_table(
    raw: Array,
    frequencies: list[int],
    lines: list[int],
    labels: dict[str, Array],
    covariates: Sequence[tuple[Covariate, Array]],
) -> pd.DataFrame:
    """Repeat each record by its frequency, and give a row for each visit.

    Every array has a row for each record, and one column or a column for each visit. The `labels`
    keep their names; a covariate gives way to them.
    """
    visits = raw.shape[1]
    if sum(frequencies) * visits > VISIT_LIMIT:
        raise SizeLimitError(
            f"line {lines[frequencies.index(max(frequencies))]}: with this frequency the file has "
            f"more than {VISIT_LIMIT:,} visits, which is the limit"
        )
    if not any(frequencies):
        raise error(lines[0], "every frequency is 0, so the file has no sites")
    record = np.arange(len(raw)).repeat(frequencies)
    largest = _largest_count(raw[record], np.array(lines)[record])
    tables = {"y": as_detections(raw)} | ({"count": raw} if largest > 1 else {}) | labels
    names = _distinct([covariate for covariate, _ in covariates], set(tables))
    tables |= {name: values for name, (_, values) in zip(names, covariates, strict=True)}
    columns = {
        "site": np.arange(1, len(record) + 1).repeat(visits),
        "visit": np.tile(np.arange(1, visits + 1), len(record)),
    }
    for name, values in tables.items():
        columns[name] = np.broadcast_to(values, raw.shape)[record].ravel()
    frame = pd.DataFrame(columns)
    if largest > 1:
        frame.attrs[LARGEST] = largest
    return frame


def _largest_count(raw: Array, lines: Array) -> int:
    """Find the largest code, and warn if it is above 1."""
    largest = int(np.nan_to_num(raw).max())
    if largest > 1:
        message = (
            f"the file has counts or multi-state codes up to {largest}. Each was read as a "
            "detection in 'y', and kept as it is in 'count'"
        )
        nines = np.isin(raw, [9, 99, 999, 9999, 99999])
        if nines.any():
            code = int(raw[nines].max())
            message += (
                f". If {code} on line {lines[(raw == code).any(axis=1)][0]} marks a missed "
                f"visit, pass missing=[{code}]"
            )
        caution(lines[(raw > 1).any(axis=1)][0], message)
    return largest


def _distinct(covariates: list[Covariate], reserved: set[str]) -> list[str]:
    """Give each covariate its own name, or else that name with a number."""
    taken, wanted = {"site", "visit", *reserved}, {covariate.name for covariate in covariates}
    names = []
    for covariate in covariates:
        name = covariate.name
        if name in taken:
            numbered = (f"{covariate.name}_{n}" for n in itertools.count(2))
            name = next(new for new in numbered if new not in taken | wanted)
            caution(
                covariate.line,
                f"the table already has a column {covariate.name!r}, so this covariate is {name!r}",
            )
        taken.add(name)
        names.append(name)
    return names
