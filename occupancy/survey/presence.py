"""PRESENCE's .pao files."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pandas as pd

from binaryseq.inference.options import Array
from occupancy.survey import textfile
from occupancy.survey.textfile import FilePath, error, whole


class _Lines:
    """The lines that hold something, with their numbers."""

    def __init__(self, text: str) -> None:
        numbered = enumerate(text.split("\n"), 1)
        self.left = [(n, line) for n, line in numbered if line.strip(' \t,;"\x1a')][::-1]
        self.number = 1

    def text(self, expected: str) -> str:
        if not self.left:
            raise error(self.number, f"the file ends here, before {expected}")
        self.number, line = self.left.pop()
        return line

    def name(self, expected: str) -> str:
        return self.text(expected).strip(' \t,;"')

    def cells(self, expected: str) -> list[str]:
        return _cells(self.text(expected))

    def row(self, widths: tuple[int, ...], expected: str) -> list[str]:
        """Read a row. Between separators, an empty cell is a missing value."""
        line = self.text(expected)
        cells = _cells(line)
        if len(cells) < widths[0] <= len(re.findall("[\t,;]", line)) + 1:
            cells += [""] * (widths[0] - len(cells))
        if len(cells) not in widths:
            raise error(
                self.number, f"expected {widths[0]} values for {expected}, found {len(cells)}"
            )
        return cells


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in "\t;," if mark in line), None)
    cells = [cell.strip(' "') for cell in line.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def read_presence(path: FilePath, *, encoding: str = "utf-8-sig") -> pd.DataFrame:
    """Read a PRESENCE .pao file into a row for each visit.

    The file gives the numbers of sites and surveys; the detections, each row with an optional
    frequency at its end; the site covariates; the survey covariates; and then, optionally, the
    surveys in each season, a title and the names of sites.

    Returns
    -------
    DataFrame
        ``site`` and ``visit`` from 1, ``y`` (0, 1, or NaN for no visit) and the covariates; also
        ``site_name`` if the file has names, and ``season`` if it has several.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from occupancy import read_presence
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "frogs.pao")
    ...     _ = path.write_text("2 3\\n0 1 -\\n0 0 0\\n1\\nwet\\n1\\n0\\n0\\n")
    ...     read_presence(path).columns.tolist()
    ['site', 'visit', 'y', 'wet']
    """
    lines = _Lines(Path(path).read_text(encoding=encoding))
    sites, visits = _header(lines)
    y, frequencies, numbers, width = [], [], [], (visits, visits + 1)
    for site in range(1, sites + 1):
        cells = lines.row(width, f"site {site} of {sites}")
        y.append(textfile.detections(cells[:visits], lines.number))
        frequencies.append(whole(cells[-1], lines.number, "the frequency") if cells[visits:] else 1)
        numbers.append(lines.number)
        width = (len(cells),) * 2
    taken = ["site", "visit", "y", "site_name"]
    by_site = {
        name: table[:, 0] for name, table in _covariates(lines, "site", sites, 1, taken).items()
    }
    by_visit = _covariates(lines, "survey", sites, visits, taken)

    if lines.left:
        seasons = _seasons(lines, visits)
        if len(seasons) > 1:
            if "season" in taken:
                raise error(
                    lines.number, "the file has several seasons and a covariate named 'season'"
                )
            by_visit["season"] = np.tile(np.arange(1, len(seasons) + 1).repeat(seasons), (sites, 1))
    rest = [lines.name("") for _ in range(len(lines.left))]
    # After an optional title come the names of the sites, of the surveys, and perhaps a 0.
    rest = rest[:-1] if rest[-1:] == ["0"] else rest
    for title in (1, 0):
        if len(rest) - title in (sites, sites + visits):
            by_site["site_name"] = np.array(rest[title : title + sites])
            break
    return textfile.long_table(np.array(y), frequencies, numbers, by_site, by_visit)


def _header(lines: _Lines) -> tuple[int, int]:
    expected = "the numbers of sites and surveys"
    cells = lines.cells(expected)
    while not all(cell.isdecimal() for cell in cells):  # a title
        cells = lines.cells(expected)
    if len(cells) != 2 or not all(map(int, cells)):
        raise error(lines.number, f"expected {expected}, such as '72 5'")
    return int(cells[0]), int(cells[1])


def _covariates(
    lines: _Lines, kind: str, sites: int, width: int, taken: list[str]
) -> dict[str, Array]:
    if not lines.left:
        return {}
    role, tables = f"the number of {kind} covariates", {}
    for _ in range(whole(lines.row((1,), role)[0], lines.number, role)):
        name = lines.name(f"the name of a {kind} covariate")
        if name in taken or re.fullmatch(r"[-\d.\s,;]+", name):
            raise error(lines.number, f"expected a new name for a {kind} covariate, found {name!r}")
        taken.append(name)
        rows = (lines.row((width,), f"{name!r} at site {site + 1}") for site in range(sites))
        tables[name] = np.array(
            [[textfile.number(c, lines.number, name) for c in row] for row in rows]
        )
    return tables


def _seasons(lines: _Lines, visits: int) -> list[int]:
    """Read the surveys in each season. After a semicolon comes the number of methods."""
    role = "the number of surveys in a season"
    cells = re.findall(r'[^\s,"]+', lines.name(role).partition(";")[0])
    counts = [whole(cell, lines.number, role) for cell in cells]
    if counts == [0]:
        return [visits]
    if len(counts) == 1 and not visits % counts[0]:
        return counts * (visits // counts[0])
    if sum(counts) != visits:
        raise error(
            lines.number, f"the seasons have {sum(counts)} surveys, but the file has {visits}"
        )
    return counts
