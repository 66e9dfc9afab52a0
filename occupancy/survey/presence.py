"""PRESENCE's .pao files."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from binaryseq.basics import Array, counted, listing
from occupancy.survey import textfile
from occupancy.survey.textfile import Covariate, FilePath, Row, caution, error, number, whole

_PADDING = ' \t,;"\x1a'
_NO_SURVEY = ("-1", "-9999")
_NO_VALUE = ("-9999",)


class _Lines:
    """The lines still to be read. A blank one is skipped, or may stand for missing values."""

    def __init__(self, text: str, blanks_are_rows: bool) -> None:
        numbered = list(enumerate(re.sub(r"[^\S\t\n]", " ", text).rstrip("\n").split("\n"), 1))
        if not any(line.strip() for _, line in numbered[1::2]):  # double spacing
            numbered = numbered[::2]
        self.left = numbered[::-1]
        self.number = 1
        self.blanks_are_rows = blanks_are_rows
        self.blank_rows: list[int] = []
        self.commas: bool | None = None  # whether they separate the detections

    def __bool__(self) -> bool:
        return any(line.strip(_PADDING) for _, line in reversed(self.left))

    def text(self, expected: str, width: int = 0) -> str:
        """Read the next line that holds something, or that is an empty row of this width."""
        while self.left:
            place, line = self.left.pop()
            blank = not line.strip(_PADDING)
            if blank and 0 < width <= len(re.findall("[\t,;]", line)) + 1:
                self.blank_rows.append(place)
                blank = not self.blanks_are_rows
            if not blank:
                self.number = place
                return line
        raise error(self.number, f"the file ends here, before {expected}")

    def name(self, expected: str) -> str:
        return self.text(expected).strip(_PADDING)

    def count(self, role: str) -> int:
        return whole(self.name(role), self.number, role)

    def row(self, widths: tuple[int, ...], expected: str) -> Row:
        """Read a row. Between separators, an empty cell is a missing value."""
        line = self.text(expected, widths[0])
        if self.commas is None:
            self.commas = "," in line and not re.search("[\t;]", line)
        cells = _cells(line, self.commas)
        while len(cells) > widths[0] and not cells[-1]:
            cells.pop()
        if widths == (1,):
            # One value may hold spaces and commas, unless they part numbers.
            value = line.rstrip(_PADDING).lstrip(' "')
            if number(value) is not None or (
                cells[1:] and "\t" not in value and None in map(number, cells)
            ):
                cells = [value]
        if len(cells) not in widths:
            raise error(
                self.number,
                f"expected {counted(widths[0], 'value')} for {expected}, found {len(cells)}",
            )
        return self.number, cells


def _cells(line: str, commas: bool) -> list[str]:
    """Split a line at its tabs or semicolons, at `commas` if the file has those, or at spaces."""
    delimiter = next((mark for mark in "\t;" + "," * commas if mark in line), " ")
    cells = next(csv.reader([line.strip(" \x1a")], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells] or [""]


@dataclass
class _Contents:
    """The parts of a file, with its values still as text."""

    detections: list[Row]
    frequencies: list[int]
    covariates: list[Covariate]
    seasons: list[int]
    methods: int
    seasons_line: int
    rest: list[str]


def read_presence(
    path: FilePath,
    *,
    missing: Sequence[str | float] = (),
    text_covariates: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a PRESENCE .pao file into a row for each visit.

    The file gives the numbers of sites and surveys; the detections, each row with an optional
    frequency at its end; the site covariates; the survey covariates; and then, optionally, the
    surveys in each season, a title and the names of sites.

    Parameters
    ----------
    path : path
        The file.
    missing : list, optional
        More codes for a missed visit, beside ``-``, ``.``, NA, -1 and -9999. They do not apply to
        covariates, in which -9999 is missing and -1 is a number.
    text_covariates : list of str, optional
        Covariates to keep as text, though their values look like numbers.
    decimal : {".", ","}, optional
        The decimal mark of the covariates. Needed only where 1,250 could be read either way.
    encoding : str
        That of the text.

    Returns
    -------
    DataFrame
        ``site`` and ``visit`` from 1, ``y`` (0, 1, or NaN for no visit) and the covariates; also
        ``site_name`` if the file has names, ``season`` if it has several, and ``count`` if it has
        codes above 1.

    Warns
    -----
    AmbiguousDataWarning
        If codes above 1 were read as detections, a covariate was renamed, or the names of the
        sites could not be told from the lines around them.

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
    textfile.require_lists(missing=missing, text_covariates=text_covariates)
    file = _contents(Path(path).read_text(encoding=encoding))
    raw = textfile.counts(file.detections, [*_NO_SURVEY, *missing])
    lines = [line for line, _ in file.detections]
    values = _values(file.covariates, list(text_covariates), decimal)
    if 0 in file.frequencies and max(file.frequencies) <= max(1, np.nan_to_num(raw).max()):
        caution(
            lines[file.frequencies.index(0)],
            "the last value of each row was read as a frequency, which leaves out "
            f"{counted(file.frequencies.count(0), 'row')} with 0; if it is one more survey, "
            "correct the number of surveys at the top of the file",
        )
    if file.methods > 1:
        caution(
            file.seasons_line,
            f"the file has {file.methods} detection methods; each column was read as a visit",
        )
    labels: dict[str, Array] = {}
    if names := _site_names(file):
        labels["site_name"] = np.array([[name or np.nan] for name in names], dtype=object)
    if len(file.seasons) > 1:
        labels["season"] = np.arange(1, len(file.seasons) + 1).repeat(file.seasons)
    return textfile.long_table(raw, file.frequencies, lines, labels, values)


def _contents(text: str) -> _Contents:
    """Find the parts. The file's own counts show whether its blank lines hold missing values."""
    readings, failures = [], []
    for blanks_are_rows in (False, True):
        lines = _Lines(text, blanks_are_rows)
        try:
            readings.append(_parts(lines))
        except ValueError as failure:
            failures.append(failure)
        if not lines.blank_rows:
            break
    if not readings:
        raise failures[0]
    if len(readings) > 1:
        raise error(
            lines.blank_rows[0],
            "this blank line may or may not be a missing value; write '-' on it, or delete it",
        )
    return readings[0]


def _parts(lines: _Lines) -> _Contents:
    sites, visits = _header(lines)
    detections, frequencies = [], []
    widths: tuple[int, ...] = (visits, visits + 1)
    for site in range(1, sites + 1):
        line, cells = lines.row(widths, f"site {site} of {sites}")
        detections.append((line, cells[:visits]))
        frequencies.append(whole(cells[-1], line, "the frequency") if cells[visits:] else 1)
        widths = (len(cells),)
    covariates = _covariates(lines, "site", sites, 1) + _covariates(lines, "survey", sites, visits)
    seasons, methods = _seasons(lines, visits) if lines else ([visits], 1)
    rest = [line.strip(_PADDING) for _, line in reversed(lines.left)]
    while rest and not rest[-1]:
        rest.pop()
    return _Contents(detections, frequencies, covariates, seasons, methods, lines.number, rest)


def _header(lines: _Lines) -> tuple[int, int]:
    expected = "the numbers of sites and surveys"
    sizes: list[float | None] = [None]
    while None in sizes:  # a title
        sizes = [number(cell) for cell in re.findall(r'[^\s,;"]+', lines.name(expected))]
    found = [int(size) for size in sizes if size and size > 0 and size.is_integer()]
    if len(sizes) != 2 or len(found) != 2:
        raise error(lines.number, f"expected {expected}, such as '72 5'")
    return found[0], found[1]


def _covariates(lines: _Lines, kind: str, sites: int, width: int) -> list[Covariate]:
    covariates = []
    for _ in range(lines.count(f"the number of {kind} covariates") if lines else 0):
        name, line = lines.name(f"the name of a {kind} covariate"), lines.number
        if re.fullmatch(r"[-\d.\s,;]+", name):
            raise error(line, f"expected the name of a {kind} covariate, found {name!r}")
        rows = [lines.row((width,), f"{name!r} at site {site + 1}") for site in range(sites)]
        covariates.append(Covariate(name, line, rows))
    return covariates


def _seasons(lines: _Lines, visits: int) -> tuple[list[int], int]:
    """Read the surveys in each season and, after a semicolon, the number of methods."""
    role = "the number of surveys in a season"
    surveys, _, after = lines.name(role).partition(";")
    counts = [whole(cell, lines.number, role) for cell in re.findall(r'[^\s,"]+', surveys)]
    methods = whole(after.strip(_PADDING) or "1", lines.number, "the number of methods")
    if counts == [0]:
        return [visits], methods
    if len(counts) == 1 and not visits % counts[0]:
        return counts * (visits // counts[0]), methods
    if sum(counts) != visits:
        raise error(
            lines.number, f"the seasons have {sum(counts)} surveys, but the file has {visits}"
        )
    return counts, methods


def _values(
    covariates: list[Covariate], as_text: list[str], decimal: str | None
) -> list[tuple[Covariate, Array]]:
    """Read each covariate as numbers or as text."""
    names = [covariate.name for covariate in covariates]
    if unknown := [name for name in as_text if name not in names]:
        raise ValueError(f"text_covariates has {listing(unknown)}; the file has {listing(names)}")
    numeric = [c for c in covariates if c.name not in as_text and not _is_text(c)]
    read = textfile.numbers(numeric, decimal, _NO_VALUE)
    numbers = {covariate.line: values for covariate, values in zip(numeric, read, strict=True)}
    return [
        (c, textfile.filled(c, numbers[c.line], float))
        if c.line in numbers
        else (c, textfile.filled(c, {cell: cell for cell in c.cells(_NO_VALUE)}, object))
        for c in covariates
    ]


def _is_text(covariate: Covariate) -> bool:
    """Tell text from numbers. A few words among numbers are more likely slips than labels."""
    cells = covariate.cells(_NO_VALUE)
    words = {cell: line for cell, line in cells.items() if number(cell) is None}
    if not words or len(words) == len(cells):
        return bool(words)
    remedy = f"pass text_covariates=[{covariate.name!r}] if it is text"
    kinds = [cell in words for _, row in covariate.rows for cell in row if cell in cells]
    if np.mean(kinds) <= 0.5:
        word, line = next(iter(words.items()))
        raise error(
            line,
            f"{covariate.name} is {word!r} among numbers; write '-' for a missing value, or "
            + remedy,
        )
    cell = next(cell for cell in cells if cell not in words)
    caution(
        cells[cell],
        f"{covariate.name} is {cell!r} among words, and was read as text; correct it, or {remedy}",
    )
    return True


def _site_names(file: _Contents) -> tuple[str, ...]:
    """Find the names after the title, if the lines there can be read in just one way."""
    written = [line for line in file.rest if line]
    sites = len(file.detections)
    surveys = [f"{s + 1}-{j + 1}" for s, count in enumerate(file.seasons) for j in range(count)]
    found = {_names_in(lines, sites, surveys) for lines in (file.rest, written)} - {()}
    if len(found) == 1:
        return found.pop()
    if len(written) > 1:
        caution(
            file.seasons_line,
            f"the site names were left out: {counted(len(written), 'line')} follow this one, and "
            f"they are not plainly a title, the names of {counted(sites, 'site')} and, optionally, "
            f"those of {counted(len(surveys), 'survey')}",
        )
    return ()


def _names_in(lines: list[str], sites: int, surveys: list[str]) -> tuple[str, ...]:
    """Expect a title, the sites' names, and perhaps the surveys' names and a closing 0."""
    start = 0 if _in_series(lines[:2]) else 1
    names, after = lines[start : start + sites], lines[start + sites :]
    if len(names) < sites or names[-len(surveys) :] == surveys:
        return ()
    if after[: len(surveys)] == surveys:
        return tuple(names)
    # With no title, the closing 0 would make up the count and shift every name.
    if lines[-1] == "0" and after:
        after = after[:-1]
    elif lines[-1] == "0" and (lines[0].isdecimal() or not all(map(str.isdecimal, names))):
        return ()
    return tuple(names) if len(after) in (0, len(surveys)) and surveys[0] not in after[1:] else ()


def _in_series(lines: list[str]) -> bool:
    """Tell whether two lines run on as 'site 1' and 'site 2' do, so that neither is a title."""
    match = re.fullmatch(r"(.*?)(\d{1,9})\n\1(\d{1,9})", "\n".join(lines))
    return match is not None and int(match[3]) == int(match[2]) + 1
