"""MARK's .inp files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from binaryseq.inference.options import listing
from occupancy.survey import textfile
from occupancy.survey.textfile import FilePath, error


def _records(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line on which each record starts, and its fields."""
    # A comment keeps its line breaks, so that line numbers stay right.
    text = re.sub(r"/\*.*?(?:\*/|\Z)", _blanked, text, flags=re.DOTALL)
    fields: list[str] = []
    start = 1
    for number, line in enumerate(text.split("\n"), 1):
        found = re.findall(r';|[^\s;,"\x1a]+', line)
        # A record may run over several lines, but not into what is itself a whole record.
        if (
            fields
            and len(found) == len(fields) + (found[-1:] == [";"])
            and len(found[0]) == len(fields[0]) > 1
        ):
            raise error(start, "this record does not end with a semicolon")
        for field in found:
            if field == "/*":
                raise error(number, "this comment is never closed with */")
            if field != ";":
                start = start if fields else number
                fields.append(field)
            elif fields:
                yield start, fields
                fields = []
    if fields:
        raise error(start, "this record does not end with a semicolon")


def _blanked(comment: re.Match[str]) -> str:
    closed = len(comment[0]) > 3 and comment[0].endswith("*/")
    return " " + "\n" * comment[0].count("\n") if closed else " /* "


def read_mark(
    path: FilePath,
    *,
    groups: Sequence[str] | None = None,
    covariates: Sequence[str] | None = None,
    visit_covariates: Sequence[str] = (),
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a MARK .inp file into a row for each visit.

    A record is a history, a frequency for each group, any covariates, and a semicolon. The file
    does not say which number is which, so the arguments do.

    Parameters
    ----------
    path : path
    groups : list of str, optional
        A label for each frequency column. By default there is one such column.
    covariates : list of str, optional
        Names for the site covariates. By default x1, x2 and so on.
    visit_covariates : list of str
        Names for the covariates that come last, with a column for each visit.
    encoding : str

    Returns
    -------
    DataFrame
        ``site`` and ``visit`` from 1, ``y`` (0, 1, or NaN for no visit), ``group`` if `groups`
        is given, and the covariates.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from occupancy import read_mark
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "frogs.inp")
    ...     _ = path.write_text("01. 2 0;\\n000 1 4;\\n")
    ...     visits = read_mark(path, groups=["wet", "dry"])
    >>> visits.groupby("group")["site"].nunique().to_dict()
    {'dry': 4, 'wet': 3}
    """
    if any(isinstance(names, str | int) for names in (groups, covariates, visit_covariates)):
        raise TypeError("groups, covariates and visit_covariates must be lists of names")
    records = list(_records(Path(path).read_text(encoding=encoding)))
    if not records:
        raise error(1, "the file has no records")
    first, (example, *fields) = records[0]
    if re.search(r"[^\d.\-]", example):
        raise error(first, f"{example!r} is not a history; a title must be inside /* and */")
    visits, count = len(example), 1 if groups is None else len(groups)
    spare = len(fields) - count - visits * len(visit_covariates)
    names = [f"x{j + 1}" for j in range(spare)] if covariates is None else list(covariates)
    width = count + len(names) + visits * len(visit_covariates)
    columns = ["site", "visit", "y", *["group"] * (groups is not None), *names, *visit_covariates]
    if len(set(columns)) < len(columns):
        raise ValueError(f"the columns need distinct names; got {listing(columns, 20)}")

    y, frequencies, values = [], [], []
    for line, (history, *fields) in records:
        if len(history) != visits:
            raise error(
                line,
                f"the history {history!r} has {len(history)} visits, and the first had {visits}",
            )
        if len(fields) != width:
            raise error(
                line,
                f"expected {width} numbers after the history ({count} for frequencies), found "
                f"{len(fields)}; is a semicolon, a group or a covariate missing?",
            )
        y.append(textfile.detections(list(history), line))
        frequencies += [textfile.whole(cell, line, "a frequency") for cell in fields[:count]]
        values.append([textfile.number(cell, line, "a covariate") for cell in fields[count:]])
        if groups is None and covariates is None and width > 1 and not frequencies[-1]:
            raise error(line, "a frequency of 0 suggests several groups; name them with groups=")

    table = np.array(values).repeat(count, axis=0)
    by_site = {} if groups is None else {"group": np.tile(np.array(groups), len(records))}
    by_site |= {name: table[:, j] for j, name in enumerate(names)}
    by_visit = {
        name: table[:, len(names) + j * visits :][:, :visits]
        for j, name in enumerate(visit_covariates)
    }
    lines = [line for line, _ in records for _ in range(count)]
    return textfile.long_table(
        np.array(y).repeat(count, axis=0), frequencies, lines, by_site, by_visit
    )
