"""MARK's .inp files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from binaryseq.basics import counted, listing
from occupancy.survey import textfile
from occupancy.survey.textfile import Covariate, FilePath, caution, error, is_whole, number

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_STATEMENT = re.compile(
    r"(proc\s+\w+|glabel|icovariates|time\s+intervals?|strata|title|comment)\b(.*)",
    re.DOTALL | re.IGNORECASE,
)
_UNENDED = "does not end with a semicolon"


@dataclass
class _Record:
    """The fields up to a semicolon, and the line that each is on."""

    fields: list[str]
    lines: list[int]


@dataclass
class _Contents:
    """The records of a file, and what its statements declare, each with its line."""

    records: list[_Record] = field(default_factory=list)
    labels: dict[int, tuple[int, str]] = field(default_factory=dict)
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    covariates: list[str] | None = None


def read_mark(
    path: FilePath,
    *,
    groups: Sequence[str] | None = None,
    covariates: Sequence[str] | None = None,
    visit_covariates: Sequence[str] = (),
    missing: Sequence[str | float] = (),
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a MARK .inp file into a row for each visit.

    A record is a history, a frequency for each group, any covariates, and a semicolon. The records
    do not say which number is which, so the arguments do, or else the file's statements.

    Parameters
    ----------
    path : path
        The file.
    groups : list of str, optional
        A label for each frequency column. By default those of the file's ``glabel`` statements,
        or else there is one such column. If a second column could be frequencies too, pass this
        or `covariates`.
    covariates : list of str, optional
        Names for the site covariates. By default those of the file's ``icovariates`` statement,
        or else x1, x2 and so on.
    visit_covariates : list of str
        Names for the covariates that come last, with a column for each visit.
    missing : list, optional
        More characters that mark a missed visit in a history, beside ``.`` and ``-``.
    decimal : {".", ","}, optional
        The decimal mark of the covariates. Needed only where 1,250 could be read either way.
    encoding : str
        That of the text.

    Returns
    -------
    DataFrame
        ``site`` and ``visit`` from 1, ``y`` (0, 1, or NaN for no visit) and the covariates; also
        ``group`` if there are groups, ``site_name`` if a comment names each site, and ``count`` if
        the histories have codes above 1.

    Warns
    -----
    AmbiguousDataWarning
        If codes above 1 were read as detections, or unnamed whole numbers as a covariate.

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
    textfile.require_lists(
        groups=groups, covariates=covariates, visit_covariates=visit_covariates, missing=missing
    )
    given = [*([] if covariates is None else covariates), *visit_covariates]
    columns = ["site", "visit", "y", *["group"] * (groups is not None), *given]
    if len(set(columns)) < len(columns):
        raise ValueError(f"the columns need distinct names; got {listing(columns, 20)}")
    text = Path(path).read_text(encoding=encoding)
    file = _contents(text)
    records, visits = file.records, _visits(file)
    labels = _groups(file, groups)
    count, last = len(labels) or 1, visits * len(visit_covariates)
    if covariates is None and file.covariates is not None:
        covariates = file.covariates[: -last or None]
    width = _width(records, count + last, None if covariates is None else len(covariates))
    frequencies = [_frequency(record, 1 + j) for record in records for j in range(count)]
    if covariates is None:
        covariates = [f"x{j + 1}" for j in range(width - count - last)]
        if covariates and not labels and "groups" not in file.sizes:
            _require_one_group(records, frequencies)

    found, start = [], 1 + count
    for j, name in enumerate([*covariates, *visit_covariates]):
        stop = start + (1 if j < len(covariates) else visits)
        rows = [(record.lines[start], record.fields[start:stop]) for record in records]
        found.append(Covariate(name, rows[0][0], rows))
        start = stop
    values = [
        (covariate, textfile.filled(covariate, numbers, float).repeat(count, axis=0))
        for covariate, numbers in zip(found, textfile.numbers(found, decimal), strict=True)
    ]
    raw = textfile.counts([(r.lines[0], list(r.fields[0])) for r in records], missing)
    if visits > 2 and not visits % 2 and (raw > 1).any() and not (raw[:, ::2] > 0).any():
        caution(
            records[0].lines[0],
            "each digit of a history was read as a visit, but these look like counts with two "
            "digits for each visit; if so, delete the first digit of each pair",
        )
    extra = {"group": np.tile(np.array(labels), len(records))[:, None]} if labels else {}
    if "site_name" not in given and (names := _site_names(text, records, frequencies)):
        extra["site_name"] = np.array(names).repeat(count)[:, None]
    lines = [record.lines[0] for record in records for _ in range(count)]
    return textfile.long_table(raw.repeat(count, axis=0), frequencies, lines, extra, values)


def _passages(text: str) -> Iterator[tuple[int, str]]:
    """Yield what comes before each semicolon, without comments, and the line it starts on."""

    def blanked(comment: re.Match[str]) -> str:
        if len(comment[0]) < 4 or not comment[0].endswith("*/"):
            line = text.count("\n", 0, comment.start()) + 1
            raise error(line, "this comment is never closed with */")
        before, reopened, _ = comment[0][2:].partition("/*")
        if reopened and re.search(r"[\d.][\s,]+[-\d.]+\s*;", before):
            caution(
                text.count("\n", 0, comment.start()) + 1,
                "this comment runs over a record and into another comment; is its */ missing?",
            )
        # A comment keeps its line breaks, so that line numbers stay right.
        return " " + "\n" * comment[0].count("\n")

    line, pieces = 1, _COMMENT.sub(blanked, text).split(";")
    for place, piece in enumerate(pieces, 1):
        if found := re.search(r'[^\s,"\x1a]', piece):
            start = line + piece.count("\n", 0, found.start())
            if place == len(pieces):
                raise error(start, f"this record {_UNENDED}")
            yield start, piece[found.start() :]
        line += piece.count("\n")


def _record(line: int, passage: str) -> _Record:
    """Split a record. If no comma parts its first fields, one between digits is in a number."""
    spaced = re.match(r"[^\s,]+\s+[^\s,]+\s", passage)
    record = _Record([], [])
    for place, text in enumerate(passage.split("\n"), line):
        for quoted, word in re.findall(r'"([-+]?\d[\d.]*,[\d.,]+)"|([^\s"\x1a]+)', text):
            intact = quoted or (spaced and not word.startswith(",") and number(word) is not None)
            fields = [quoted or word] if intact else re.findall("[^,]+", word)
            record.fields += fields
            record.lines += [place] * len(fields)
    return record


def _contents(text: str) -> _Contents:
    file, statements, analysis = _Contents(), [], False
    for line, passage in _passages(text):
        statement = _STATEMENT.match(passage)
        keyword = " ".join(statement[1].lower().split()) if statement else ""
        if keyword == "proc chmatrix" and file.records:
            raise error(line, "a second data set starts here; put it in a file of its own")
        if keyword.startswith("proc"):
            # The models that follow the data have rows of numbers too.
            analysis = keyword not in ("proc title", "proc chmatrix", "proc stop")
        if analysis:
            continue
        record = _record(line, passage)
        if statement:
            _declare(file, keyword, statement[2], line)
            statements.append(record)
        elif re.match(r"[\d.\-]", record.fields[0]) or file.records:
            file.records.append(record)
        else:
            raise error(
                line, f"{record.fields[0]!r} is not a history; a title must be inside /* and */"
            )
    if not file.records:
        raise error(1, "the file has no records")
    first = file.records[0].fields
    if len(first) == 1:
        raise error(
            file.records[0].lines[0],
            f"{first[0]!r} has no frequency; a semicolon ends a record, and cannot separate values",
        )
    for record in statements:
        # Without its semicolon, a statement would swallow the record after it.
        for i in range(1, len(record.fields) - 1):
            history, *rest = record.fields[i:]
            if (
                record.lines[i] > record.lines[i - 1]
                and re.fullmatch(rf"[\d.\-]{{{len(first[0])}}}", history)
                and is_whole(rest[0])
                and len(rest) == len(first) - 1
            ):
                raise error(record.lines[0], f"this statement {_UNENDED}")
    return file


def _declare(file: _Contents, keyword: str, body: str, line: int) -> None:
    """Note what a statement says about the records."""
    if re.search(r"\n\s*(glabel\s*\(|proc\s+chmatrix|icovariates\b)", body, re.IGNORECASE):
        raise error(line, f"this statement {_UNENDED}")
    if keyword == "glabel":
        match = re.fullmatch(r"\s*\(\s*([1-9]\d{0,5})\s*\)\s*=(.*)", body, re.DOTALL)
        if not match:
            raise error(line, "expected a label such as 'glabel(1)=Wet;'")
        label = " ".join(match[2].split()).strip("\"'")
        if file.labels.setdefault(int(match[1]), (line, label))[1] != label:
            raise error(line, f"group {match[1]} already has a label")
    elif keyword == "proc chmatrix":
        for name, size in re.findall(r"\b(groups|occasions)\s*=\s*(\d{1,6})", body.lower()):
            file.sizes[name] = line, int(size)
    elif keyword == "icovariates":
        file.covariates = re.findall(r"[^\s,=]+", body)


def _visits(file: _Contents) -> int:
    visits = len(file.records[0].fields[0])
    line, occasions = file.sizes.get("occasions", (0, visits))
    if occasions != visits:
        raise error(
            line,
            f"the file declares {counted(occasions, 'occasion')}, but a history has "
            f"{counted(visits, 'character')}; only one character for each visit can be read",
        )
    for record in file.records:
        if len(history := record.fields[0]) != visits:
            raise error(
                record.lines[0],
                f"the history {history!r} has {counted(len(history), 'visit')}, and the first had "
                f"{visits}; a spreadsheet may have dropped leading zeros",
            )
    return visits


def _groups(file: _Contents, given: Sequence[str] | None) -> list[str]:
    """Label each frequency column. With no labels, there is one column."""
    highest = max(file.labels, default=0)
    line, count = file.sizes.get("groups") or (file.labels.get(highest, (0,))[0], highest)
    if highest > count:
        raise error(file.labels[highest][0], f"group {highest} is past groups={count}")
    if given is not None:
        if not len(given):
            raise ValueError("groups needs a label for each frequency column; got none")
        if len(given) < count or ("groups" in file.sizes and len(given) > count):
            raise error(
                line, f"the file has {counted(count, 'group')}, but groups= has {len(given)}"
            )
        return list(given)
    if count < 2 and not file.labels:
        return []
    labels = [file.labels.get(j, (0, ""))[1] or f"Group {j}" for j in range(1, count + 1)]
    if len(set(labels)) < count:
        raise error(line, "two groups have the same label; name them with groups=")
    return labels


def _width(records: list[_Record], known: int, covariates: int | None) -> int:
    """Count the numbers after a history. A record that lacks its semicolon has too many."""
    codes = {*"01.-", *(code for record in records for code in record.fields[0])}
    single = [record for record in records if not _holds_another(record, codes)]
    if covariates is not None:
        width = known + covariates
    elif single:
        width = max(mode(len(record.fields) for record in single) - 1, known)
    else:
        raise error(
            records[0].lines[0],
            f"this record {_UNENDED}; if it does run over several lines, pass covariates=",
        )
    for record in records:
        if (found := len(record.fields) - 1) == width:
            continue
        if _holds_another(record, codes):
            raise error(record.lines[0], f"this record {_UNENDED}")
        raise error(
            record.lines[0],
            f"expected {counted(width, 'number')} after the history, found {found}; is a semicolon "
            "or a value missing, or a name from groups= or covariates=?",
        )
    return width


def _holds_another(record: _Record, codes: set[str]) -> bool:
    """Tell whether a later line starts what could be a whole record in its own right."""
    fields, lines = record.fields, record.lines
    return any(
        lines[i] > lines[i - 1]
        and not len(fields) % i
        and len(fields[i]) == len(fields[0])
        and (set(fields[i]) <= codes or re.match(r"0\d", fields[i]))
        and is_whole(fields[i + 1])
        for i in range(2, len(fields) - 1)
    )


def _frequency(record: _Record, place: int) -> int:
    cell, line = record.fields[place], record.lines[place]
    if (number(cell) or 0) < 0:
        raise error(
            line,
            f"a frequency is {cell!r}. In MARK a minus sign marks animals lost on capture, which "
            "has no meaning for sites; remove the sign, or check groups= and covariates=",
        )
    return textfile.whole(cell, line, "a frequency")


def _require_one_group(records: list[_Record], frequencies: list[int]) -> None:
    """Object if the column after the frequencies could be the frequencies of a second group."""
    second = [cell for record in records if not textfile.is_missing(cell := record.fields[2])]
    if not second or not all(map(is_whole, second)):
        return
    line = records[0].lines[2]
    remedy = "name the frequency columns with groups=, or the covariates with covariates="
    if set(frequencies) != {1}:
        raise error(
            line, f"the second number could be another group's frequency or a covariate; {remedy}"
        )
    caution(
        line,
        "each record has a frequency of 1, so the second number was read as the covariate x1, "
        f"though it could be another group's frequency; {remedy}",
    )


def _site_names(text: str, records: list[_Record], frequencies: list[int]) -> list[str]:
    """Take comments for names if each record is one site, with a comment of its own beside it."""
    if (np.reshape(frequencies, (len(records), -1)).sum(axis=1) > 1).any():
        return []
    comments: dict[int, list[str]] = {}
    line, seen = 1, 0
    for comment in _COMMENT.finditer(text):
        line, seen = line + text.count("\n", seen, comment.start()), comment.start()
        comments.setdefault(line, []).append(" ".join(comment[0][2:-2].split()))
    names = []
    for record in records:
        beside = [name for line in set(record.lines) for name in comments.get(line, [])]
        if len(beside) != 1:
            return []
        names += beside
    return names if all(names) and len(set(names)) == len(names) else []
