"""Wald's tests and tables of contrasts, in the forms that statsmodels' results offer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from binaryseq.basics import Array, IdentificationWarning, warn
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import (
    Coefficients,
    Fitted,
    HypothesisTest,
    Request,
    chi_square_pvalue,
)
from binaryseq.report import Summary, Table, interval_heads, number, probability


def textbook_wald_test(
    fitted: Fitted, null: Constraint, request: Request, variance: Array, invcov: Any, df: int | None
) -> HypothesisTest:
    """Refer d' V^-1 d to chi-square, for the distance d from the null and the user's variance V.

    `invcov` stands in for V^-1, and `df` for the number of restrictions.
    """
    if request.method not in ("auto", "asymptotic"):
        raise ValueError("cov_p, invcov and df_constraints cannot be used with resampling")
    distance = fitted.estimate.coefficients(null.matrix)[0] - null.values
    about = request.heading(null.describe(fitted.parts.names), df or len(null))
    if not (np.isfinite(distance).all() and np.isfinite(variance).all()):
        return HypothesisTest(**about, reason="an estimate or its variance is not finite")
    value = distance @ (np.linalg.pinv(variance) if invcov is None else invcov) @ distance
    root = np.copysign(np.sqrt(value), distance[0])
    pvalue = float(chi_square_pvalue(root, about["df"], request.alternative))
    note = "With a variance of your own, the p-value is not calibrated."
    about.update(statistic=float(value), pvalue=pvalue, source="chi-square")
    return HypothesisTest(**about, notes=(note,))


def in_f_form(test: HypothesisTest, df_denom: int) -> HypothesisTest:
    """Divide a chi-square form by its degrees of freedom. A p-value by chi-square is then by F."""
    test = replace(test, statistic=test.statistic / test.df)
    if test.source != "chi-square" or test.alternative != "two-sided":
        return test
    pvalue = stats.f.sf(test.statistic, test.df, df_denom)
    return replace(test, pvalue=float(pvalue), source="F")


def f_contrast(test: HypothesisTest, df_denom: int) -> ContrastResults:
    """Put a test that is in F form, with its own p-value, in statsmodels' class."""
    _warn_if_undefined(test)
    result = ContrastResults(F=test.statistic, df_num=test.df, df_denom=df_denom)
    result.pvalue = test.pvalue
    return result


def term_contrasts(
    fitted: Fitted, skip_single: bool, combine_terms: Sequence[str]
) -> dict[str, Array]:
    """Give the rows that pick each term's free parameters, and those of each combination."""
    terms = np.array(fitted.parts.parameters.terms)
    rows = np.eye(len(terms))
    usable = ~fitted.parts.scaling.collinear & ~fitted.fixed(rows)
    members = {str(term): usable & (terms == term) for term in terms}
    members = {term: part for term, part in members.items() if part.sum() > skip_single}
    for text in combine_terms:
        members[text] = usable & np.array([text in term for term in terms])
        if not members[text].any():
            raise ValueError(f"combine_terms: no term contains {text!r}")
    return {term: rows[part] for term, part in members.items()}


def wald_table(tests: Mapping[str, HypothesisTest]) -> WaldTestResults:
    """Tabulate named tests in statsmodels' class."""
    for test in tests.values():
        _warn_if_undefined(test)
    cells = [(test.statistic, test.pvalue, test.df) for test in tests.values()]
    table = pd.DataFrame(cells, list(tests), ["statistic", "pvalue", "df_constraint"])
    return WaldTestResults(None, "chi2", None, table=table)


def _warn_if_undefined(test: HypothesisTest) -> None:
    """Give the reason, which statsmodels' classes have no place for."""
    if test.reason is not None:
        warn(f"The test of {test.null} is undefined: {test.reason}.", IdentificationWarning)


def contrast_table(
    source: Coefficients, null: Constraint, variance: Array | None, df_denom: int
) -> ContrastResults:
    """Estimate each row of `null`. With the user's own `variance`, inference is the textbook's."""
    effect, error = source.fitted.estimate.coefficients(null.matrix)
    if variance is not None:
        error = np.sqrt(np.diag(variance))
    z = (effect - null.values) / np.where(error > 0, error, np.nan)
    textbook = {"effect": effect, "statistic": z, "sd": error, "df_denom": df_denom}
    if variance is not None:
        return _TextbookContrasts(**textbook, distribution="norm")
    return _Contrasts(textbook, source, null)


class _TextbookContrasts(ContrastResults):
    """statsmodels' table of contrasts, whose summary keeps the user's names as text."""

    def summary(
        self, xname: Sequence[str] | None = None, alpha: float = 0.05, title: str | None = None
    ) -> Summary:
        names = self.c_names if xname is None else xname
        if len(names) != len(self.effect):
            raise ValueError(f"xname needs {len(self.effect)} names; got {len(names)}")
        columns = self.effect, self.sd, self.statistic, np.ravel(self.pvalue), self.conf_int(alpha)
        rows = [
            [str(name), *map(number, row[:3]), probability(row[3]), *map(number, row[4:])]
            for name, row in zip(names, np.column_stack(columns), strict=True)
        ]
        table = Table(
            ["", "coef", "std err", "z", "P>|z|", *interval_heads(alpha)], rows, "lrrrrrr"
        )
        return Summary("Test for Constraints" if title is None else title, [table], [])


class _Contrasts(_TextbookContrasts):
    """The same with our p-values and intervals."""

    def __init__(self, textbook: dict[str, Any], source: Coefficients, null: Constraint) -> None:
        super().__init__(**textbook, distribution="norm")
        self._source, self._nulls = source, list(zip(null.matrix, null.values, strict=True))
        self.pvalue = np.squeeze([source.pvalue(row, value)[0] for row, value in self._nulls])

    def conf_int(self, alpha: float = 0.05) -> Array:
        return np.array([self._source.interval(c, alpha, null=v)[:2] for c, v in self._nulls])
