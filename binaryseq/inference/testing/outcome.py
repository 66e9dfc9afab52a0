"""What a test returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Alternative, Array
from binaryseq.inference.testing.reference import rejects
from binaryseq.report import Axes, Figure, Summary, Table, canvas, null_plot, number, probability


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """What the observed value was compared with.

    Attributes
    ----------
    label : str
        The quantity, such as the signed root of the statistic.
    observed : float
    values : ndarray
        Resampled values, or the support of an exact distribution.
    probabilities : ndarray or None
        The probability of each value; None for equally likely resamples.
    """

    label: str
    observed: float
    values: Array
    probabilities: Array | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class HypothesisTest:
    """The outcome of a test.

    Attributes
    ----------
    name : str
    null : str
        The null hypothesis.
    statistic : float
        For the score, Wald and LR tests, the chi-square form whatever the method.
    pvalue : float
    df : int
        The number of restrictions.
    alpha : float
    reject : bool
    alternative : str
    method : {"asymptotic", "exact", "resample"}
    source : str
        How the p-value was obtained, in words.
    reason : str or None
        Why the test is undefined, in which case the statistic and p-value are NaN.
    notes : tuple of str
    eigenvalues : ndarray or None
        For a score test, those of the information that it used, smallest first.

    Examples
    --------
    >>> from binaryseq import runs_test
    >>> test = runs_test("0000001111")
    >>> test.statistic, round(test.pvalue, 4), test.reject, test.method
    (2.0, 0.0095, True, 'exact')
    """

    name: str
    null: str
    statistic: float = np.nan
    pvalue: float = np.nan
    df: int = 1
    alpha: float = 0.05
    reject: bool = field(init=False)
    alternative: Alternative = "two-sided"
    method: str = "asymptotic"
    source: str = ""
    reason: str | None = None
    notes: tuple[str, ...] = ()
    eigenvalues: Array | None = field(default=None, compare=False)
    _distribution: Callable[[], NullDistribution] | None = field(default=None, compare=False)
    _size: Callable[[], float] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "reject", bool(rejects(self.pvalue, self.alpha)))

    @property
    def negative(self) -> bool:
        """Whether `pvalue` is only a rule's verdict, 0 or 1, on a negative score statistic."""
        ruled = self.method == "asymptotic" and self.eigenvalues is not None
        return ruled and self.statistic < 0

    @cached_property
    def size(self) -> float | None:
        """How often the published modified rule rejects at the fitted null; None for others."""
        return None if self._size is None else self._size()

    @cached_property
    def distribution(self) -> NullDistribution | None:
        """The null distribution behind the p-value; None for an undefined test."""
        return None if self._distribution is None else self._distribution()

    def __getstate__(self) -> dict[str, Any]:
        # The lazy parts hold on to the model, so a pickle gets their values instead.
        values = {"size": self.size, "distribution": self.distribution}
        return vars(self) | values | {"_size": None, "_distribution": None}

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the null distribution with the observed value.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        null = self.distribution
        if null is None:
            raise ValueError(f"the test is undefined, so there is nothing to plot: {self.reason}")
        figure, ax = canvas(ax)
        null_plot(null.values, null.probabilities, null.observed, ax)
        ax.set(xlabel=null.label, title=f"{self.name}, p = {probability(self.pvalue)}")
        return figure

    def summary(self) -> Summary:
        """Lay the test out.

        Returns
        -------
        Summary
            It has ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.
        """
        return Summary(self.name, self._tables(), list(self.notes))

    def _tables(self) -> list[Table]:
        rows = [["Null", self.null], ["Alternative", self.alternative]]
        if self.reason is not None:
            rows.append(["Undefined", self.reason])
            return [Table(None, rows, "ll")]
        verdict = "rejected" if self.reject else "not rejected"
        rows.append(["Statistic", f"{number(self.statistic)} (df = {self.df})"])
        pvalue = f"{probability(self.pvalue)} ({self.source})"
        rows.append(["P-value", "none: the statistic is negative" if self.negative else pvalue])
        rows.append(["Verdict", f"{verdict} at alpha = {self.alpha:g}"])
        if self.eigenvalues is not None and len(self.eigenvalues) <= 6:
            rows.append(["Eigenvalues", ", ".join(f"{value:.4g}" for value in self.eigenvalues)])
        return [Table(None, rows, "ll")]

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


@dataclass(frozen=True, kw_only=True, repr=False)
class GoodnessOfFit(HypothesisTest):
    """A `HypothesisTest` of the model as a whole, by simulation.

    Attributes
    ----------
    table : DataFrame
        What was observed beside what the model expects.
    c_hat : float
        The statistic over its mean in the simulations; near 1 for a model that fits.
    statistics : DataFrame or None
        For occupancy: the ``statistic``, ``pvalue`` and ``c_hat`` of each kind that was computed.
    """

    table: pd.DataFrame = field(compare=False)
    c_hat: float
    statistics: pd.DataFrame | None = field(default=None, compare=False)

    def _tables(self) -> list[Table]:
        (head,) = super()._tables()
        rows = [*head.rows[:1], *head.rows[2:], ["c-hat", f"{self.c_hat:.3f}"]]
        rows[1] = ["Statistic", number(self.statistic)]
        tables = [Table(None, rows, "ll")]
        tables += [] if self.statistics is None else [Table.of(self.statistics)]
        return tables if len(self.table) > 20 else [*tables, Table.of(self.table)]
