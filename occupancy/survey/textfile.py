"""What the readers of PRESENCE and MARK files share."""

from __future__ import annotations

import os
from typing import TypeAlias

import numpy as np
import pandas as pd

from binaryseq.inference.exceptions import SizeLimitError
from binaryseq.inference.options import Array
from occupancy.survey.detections import NO_VISIT, parse_count, require_counts

FilePath: TypeAlias = str | os.PathLike[str]

VISIT_LIMIT = 20_000_000


def error(line: int, message: str) -> ValueError:
    return ValueError(f"line {line}: {message}")


def detections(cells: list[str], line: int) -> Array:
    counts = np.array([parse_count(cell) for cell in cells])
    require_counts(counts, lambda i: f"line {line}: visit {i + 1} has {cells[i]!r}")
    return np.minimum(counts, 1.0)


def number(cell: str, line: int, role: str) -> float:
    """Read a covariate, which may be missing."""
    try:
        return np.nan if cell.lower() in NO_VISIT else float(cell)
    except ValueError:
        raise error(line, f"{role} is {cell!r}, which is not a number") from None


def whole(cell: str, line: int, role: str) -> int:
    value = number(cell, line, role)
    if not (value >= 0 and value.is_integer()):
        raise error(line, f"{role} is {cell!r}; it must be a whole number, 0 or more")
    return int(value)


def long_table(
    y: Array,
    frequencies: list[int],
    lines: list[int],
    by_site: dict[str, Array],
    by_visit: dict[str, Array],
) -> pd.DataFrame:
    """Repeat each record by its frequency, and give a row for each visit."""
    visits = y.shape[1]
    if sum(frequencies) * visits > VISIT_LIMIT:
        raise SizeLimitError(
            f"line {lines[frequencies.index(max(frequencies))]}: with this frequency the file has "
            f"more than {VISIT_LIMIT:,} visits, which is the limit"
        )
    record = np.arange(len(y)).repeat(frequencies)
    columns = {
        "site": np.arange(1, len(record) + 1).repeat(visits),
        "visit": np.tile(np.arange(1, visits + 1), len(record)),
        "y": y[record].ravel(),
    }
    columns |= {name: values[record].repeat(visits) for name, values in by_site.items()}
    return pd.DataFrame(
        columns | {name: values[record].ravel() for name, values in by_visit.items()}
    )
