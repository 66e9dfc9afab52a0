"""Summaries as text, HTML, LaTeX and CSV, in which users' labels stay text."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.iolib import summary as statsmodels_summary
from statsmodels.iolib.table import SimpleTable

WIDTH = 78
_FORMULA = re.compile(r"(?!-([\d.]+(e[-+]\d+)?)?\Z)\s*[-=+@]")
_SIGNS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a line break they would be read as options
    | {character: f"\\text{name}{{}}" for character, name in (_SIGNS | {"|": "bar"}).items()}
)


def number(value: float) -> str:
    """Write an estimate with four decimals, or with an exponent where those would mislead."""
    if np.isnan(value):
        return "-"
    if abs(value) < 1e-13:
        return "0.0000"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e6 else f"{value:.3g}"


def probability(value: float) -> str:
    """Write a p-value, keeping the order of magnitude of a small one."""
    if np.isnan(value):
        return "-"
    if value < 1e-300:
        return "<1e-300"
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}"


def interval_heads(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def _csv(rows: list[list[str]]) -> str:
    """Write rows, with an apostrophe before any cell that a spreadsheet would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        # The writer quotes only its own line ending, so no other may stay in a cell.
        cells = (re.sub(r"\r\n?", "\n", cell) for cell in row)
        writer.writerow("'" * bool(_FORMULA.match(cell)) + cell for cell in cells)
    return text.getvalue()


@dataclass(frozen=True)
class Table:
    """Cells of text, with ``l`` or ``r`` in `align` for each column."""

    header: list[str] | None
    rows: list[list[str]]
    align: str

    @classmethod
    def of(cls, frame: pd.DataFrame, write: Callable[[float], str] = number) -> Table:
        rows = [[str(label), *map(write, row)] for label, row in frame.iterrows()]
        return cls(["", *map(str, frame.columns)], rows, "l" + "r" * frame.shape[1])

    @classmethod
    def facts(cls, pairs: list[tuple[str, str]]) -> Table:
        """Lay out named values in two columns."""
        half = (len(pairs) + 1) // 2
        right = [*pairs[half:], ("", "")]
        return cls(None, [[*pairs[i], *right[i]] for i in range(half)], "lllr")

    @property
    def cells(self) -> list[list[str]]:
        return self.rows if self.header is None else [self.header, *self.rows]

    def lines(self) -> list[str]:
        rows = self.cells
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        sides = [{"l": "<", "r": ">"}[side] for side in self.align]
        lines = [
            "   ".join(map("{:{}{}}".format, row, sides, widths, strict=True)).rstrip()
            for row in rows
        ]
        if self.align != "ll":
            return lines
        indent = " " * (widths[0] + 3)
        wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent=indent)
        return [part for line in lines for part in wrapper.wrap(line)]

    def as_html(self) -> str:
        def line(row: list[str], tag: str) -> str:
            cells = (
                f'<{tag} style="text-align: {"left" if side == "l" else "right"}">'
                f"{html.escape(cell)}</{tag}>"
                for cell, side in zip(row, self.align, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = [] if self.header is None else [line(self.header, "th")]
        body = [line(row, "td") for row in self.rows]
        return "\n".join(['<table class="simpletable">', *head, *body, "</table>"])

    def as_latex(self) -> str:
        def line(row: list[str]) -> str:
            return " & ".join(cell.translate(_LATEX) for cell in row) + r" \\"

        head = [] if self.header is None else [line(self.header), r"\hline"]
        columns = r"lp{0.75\linewidth}" if self.align == "ll" else self.align
        opening = [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
        return "\n".join([*opening, *head, *map(line, self.rows), r"\hline", r"\end{tabular}"])


class _EscapedTable(SimpleTable):
    """An entry of ``Summary.tables``. statsmodels' own would let labels through as markup."""

    def __init__(self, part: Table) -> None:
        super().__init__(part.rows, headers=part.header)
        self.part = part

    def as_html(self) -> str:
        return self.part.as_html()

    def as_csv(self) -> str:
        return _csv(self.part.cells)

    def as_latex_tabular(self, center: bool = True) -> str:
        table = self.part.as_latex()
        return f"\\begin{{center}}\n{table}\n\\end{{center}}" if center else table


class Summary(statsmodels_summary.Summary):
    """A title, tables and notes, with ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.

    The paragraphs of any `lead` come before the tables.
    """

    lead: Sequence[str] = ()

    def __init__(
        self, title: str, parts: list[Table], notes: list[str], lead: Sequence[str] = ()
    ) -> None:
        self.title, self.parts, self.notes, self.lead = title, parts, notes, lead
        self.tables = [_EscapedTable(part) for part in parts]
        self.extra_txt = "\n".join(notes) or None

    @property
    def _paragraphs(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        blocks = [part.lines() for part in self.parts]
        width = max([WIDTH] + [len(line) for block in blocks for line in block])
        lines = [self.title.center(width).rstrip(), "=" * width]
        for paragraph in self.lead:
            lines += [*textwrap.wrap(paragraph, width, break_on_hyphens=False), "=" * width]
        for part, block in zip(self.parts, blocks, strict=True):
            if part.header is not None:
                block.insert(1, "-" * width)
            lines += [*block, "=" * width]
        for note in self._paragraphs:
            lines += textwrap.wrap(note, width, subsequent_indent="  ", break_on_hyphens=False)
        return "\n".join(lines)

    def as_html(self) -> str:
        title = f"<p><strong>{html.escape(self.title)}</strong></p>"
        lead, notes = (
            [f"<p>{html.escape(text)}</p>" for text in own] for own in (self.lead, self._paragraphs)
        )
        return "\n".join([title, *lead, *(part.as_html() for part in self.parts), *notes])

    def as_latex(self) -> str:
        title = rf"\textbf{{{self.title.translate(_LATEX)}}}"
        tables = "\n\n\\medskip\n".join([title, *(part.as_latex() for part in self.parts)])
        lead, notes = (
            [r"\noindent " + text.translate(_LATEX) for text in own]
            for own in (self.lead, self._paragraphs)
        )
        return "\n\n".join([*lead, f"\\begin{{center}}\n{tables}\n\\end{{center}}", *notes])

    def as_csv(self) -> str:
        tables = [row for part in self.parts for row in [*part.cells, []]]
        lead, notes = ([[text] for text in own] for own in (self.lead, self._paragraphs))
        return _csv([[self.title], *lead, *tables, *notes])

    def __repr__(self) -> str:
        return self.as_text()


class FrameSummary(Summary):
    """The title and notes of a summary, over some facts and a frame. Its `tables` are frames."""

    def __init__(self, first: Summary, facts: Table, frame: pd.DataFrame, form: str) -> None:
        table = Table.of(frame, lambda value: "-" if np.isnan(value) else form % value)
        super().__init__(first.title, [facts, table], first.notes, first.lead)
        self.tables = [pd.DataFrame(facts.rows), frame]
