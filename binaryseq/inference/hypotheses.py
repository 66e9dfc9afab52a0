"""The second layer of `Results`: its hypothesis tests."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from binaryseq.basics import (
    Alternative,
    Array,
    IdentificationWarning,
    Information,
    Method,
    Rule,
    Seed,
    unavailable,
    warn,
)
from binaryseq.inference.estimates import Estimates
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.model import Model
from binaryseq.inference.nesting import as_hypothesis
from binaryseq.inference.testing import Coefficients, HypothesisTest, Request, chi_square_pvalue
from binaryseq.report import Summary, Table, interval_heads, number, probability


class Tests[ModelT: Model[Any, Any]](Estimates[ModelT]):
    """Adds the three tests, and statsmodels' other ways to ask for them."""

    def _run(self, hypothesis: Any, request: Request) -> HypothesisTest:
        return self._coefficients.test(self.model.parts.hypothesis(hypothesis), request)

    def score_test(
        self,
        hypothesis: Any = None,
        *,
        information: Information = "expected",
        rule: Rule = "standard",
        alternative: Alternative = "two-sided",
        method: Method = "auto",
        alpha: float = 0.05,
        n_resamples: int = 9999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> HypothesisTest:
        """Test a linear hypothesis by the slope of the likelihood at the restricted fit.

        Parameters
        ----------
        hypothesis : str, array_like or (R, q), optional
            Such as ``"b = 0.5"`` or ``"psi[a] = psi[b]"``. By default the model's own null: no
            dependence, or equal occupancy.
        information : {"expected", "observed"}
            The observed information is minus the Hessian.
        rule : {"standard", "modified"}
            The modified rule also rejects when the observed-information statistic is negative.
        alternative : {"two-sided", "greater", "less"}
            About the left side of the hypothesis: "greater" is b > 0, or a higher first psi.
        method : {"auto", "asymptotic", "exact", "resample"}
            "auto" follows the rule of inference. For the modified rule it is the published
            chi-square rule. The others take the variance from the model, or the plain sandwich
            with ``cov_type="cluster"``, even where the fit has independent units.
        alpha : float
            The level at which to reject.
        n_resamples : int
            Permutations or simulations, where the method takes any.
        rng : int or Generator, optional
            By default a fixed seed, so the same call gives the same numbers.
        n_jobs : int, optional
            The joblib workers. The result does not depend on their number.

        Returns
        -------
        HypothesisTest
            A test that cannot be made has a NaN p-value and a ``reason``.

        See Also
        --------
        lr_test, wald_test : The tests that use the unrestricted fit.

        References
        ----------
        Karavarsamis, Guillera-Arroita, Huggins and Morgan. How can the score test be consistent?
        arXiv:1805.05002.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> test = SequentialLogit("0001111000").fit().score_test(alternative="greater")
        >>> test.source, round(test.pvalue, 4)
        ('all 210 arrangements', 0.0333)
        """
        request = Request(
            "score", alternative, method, alpha, n_resamples, rng, n_jobs, information, rule
        )
        return self._run(hypothesis, request)

    def lr_test(
        self,
        hypothesis: Any = None,
        *,
        alternative: Alternative = "two-sided",
        method: Method = "auto",
        alpha: float = 0.05,
        n_resamples: int = 9999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> HypothesisTest:
        """Test by the likelihood ratio.

        Parameters
        ----------
        hypothesis : str, array_like, (R, q) or Results, optional
            As for `score_test`, or the results of a smaller model, fitted to the same rows.
        alternative, method, alpha, n_resamples, rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        HypothesisTest
            Scaled to the variation between any independent units.
        """
        if isinstance(hypothesis, Tests):
            hypothesis = as_hypothesis(self._fitted, hypothesis._fitted)
        elif hasattr(hypothesis, "llf"):
            raise ValueError("the results are not nested: they come from another library's model")
        request = Request("lr", alternative, method, alpha, n_resamples, rng, n_jobs)
        return self._run(hypothesis, request)

    def wald_test(
        self,
        hypothesis: Any = None,
        *,
        alternative: Alternative = "two-sided",
        method: Method = "auto",
        alpha: float = 0.05,
        n_resamples: int = 9999,
        rng: Seed = None,
        n_jobs: int | None = None,
        r_matrix: Any = None,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool | None = True,
    ) -> HypothesisTest:
        """Test by the estimate's distance from the null.

        Parameters
        ----------
        hypothesis, alternative, method, alpha, n_resamples, rng, n_jobs : optional
            As for `score_test`.
        r_matrix, cov_p, invcov, use_f, df_constraints, scalar : optional
            As in statsmodels. `cov_p`, `invcov` and `df_constraints` give the textbook test with
            your own variance, and `use_f` gives the F statistic. A p-value by chi-square is
            then by F.

        Returns
        -------
        HypothesisTest
            The statistic is a scalar: in chi-square form, unless `use_f` is set.
        """
        if hypothesis is not None and r_matrix is not None:
            raise TypeError("give the hypothesis once, not as both hypothesis and r_matrix")
        null = self.model.parts.hypothesis(r_matrix if hypothesis is None else hypothesis)
        request = Request("wald", alternative, method, alpha, n_resamples, rng, n_jobs)
        if cov_p is None and invcov is None and df_constraints is None:
            test = self._run(null, request)
        else:
            test = self._own_variance(null, request, cov_p, invcov, df_constraints)
        if not use_f:
            return test
        test = replace(test, statistic=test.statistic / test.df)
        if test.source != "chi-square" or alternative != "two-sided":
            return test
        pvalue = stats.f.sf(test.statistic, test.df, self.df_resid)
        return replace(test, pvalue=float(pvalue), source="F")

    def _own_variance(
        self, null: Constraint, request: Request, cov_p: Any, invcov: Any, df: int | None
    ) -> HypothesisTest:
        if request.method not in ("auto", "asymptotic"):
            raise ValueError("cov_p, invcov and df_constraints cannot be used with resampling")
        distance = self._estimate.coefficients(null.matrix)[0] - null.values
        variance = self.cov_params(null.matrix, cov_p=cov_p)
        about = request.heading(null.describe(self.model.parts.names), df or len(null))
        if not (np.isfinite(distance).all() and np.isfinite(variance).all()):
            return HypothesisTest(**about, reason="an estimate or its variance is not finite")
        value = distance @ (np.linalg.pinv(variance) if invcov is None else invcov) @ distance
        root = np.copysign(np.sqrt(value), distance[0])
        pvalue = float(chi_square_pvalue(root, about["df"], request.alternative))
        note = "With a variance of your own, the p-value is not calibrated."
        about.update(statistic=float(value), pvalue=pvalue, source="chi-square")
        return HypothesisTest(**about, notes=(note,))

    def f_test(self, r_matrix: Any, cov_p: Any = None, invcov: Any = None) -> ContrastResults:
        """Give `wald_test` in F form.

        Parameters
        ----------
        r_matrix, cov_p, invcov : optional
            As for `wald_test`.

        Returns
        -------
        ContrastResults
            With the calibrated p-value.
        """
        test = _announced(self.wald_test(r_matrix, cov_p=cov_p, invcov=invcov, use_f=True))
        result = ContrastResults(F=test.statistic, df_num=test.df, df_denom=self.df_resid)
        result.pvalue = test.pvalue
        return result

    def t_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        use_t: bool | None = None,
        *,
        n_resamples: int | None = None,
    ) -> ContrastResults:
        """Estimate contrasts.

        Parameters
        ----------
        r_matrix : str, array_like or (R, q)
            The contrasts, and the values to test.
        cov_p : array_like, optional
            Gives the textbook p-values and intervals for this covariance.
        use_t : bool, optional
            It cannot be True.
        n_resamples : int, optional
            As for `conf_int`; it limits those of the p-values too.

        Returns
        -------
        ContrastResults
            P-values and intervals are obtained as in `pvalues` and `conf_int`.
        """
        if use_t:
            self.use_t = use_t
        null = self.model.parts.hypothesis(r_matrix)
        effect, error = self._estimate.coefficients(null.matrix)
        if cov_p is not None:
            error = np.sqrt(np.diag(self.cov_params(null.matrix, cov_p=cov_p)))
        z = (effect - null.values) / np.where(error > 0, error, np.nan)
        textbook = {"effect": effect, "statistic": z, "sd": error, "df_denom": self.df_resid}
        if cov_p is not None:
            return _TextbookContrasts(**textbook, distribution="norm")
        return _Contrasts(textbook, self._coefficients.rougher(n_resamples), null)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Run `wald_test` on each term of the formulas.

        Parameters
        ----------
        skip_single, extra_constraints, combine_terms, scalar : optional
            As in statsmodels.

        Returns
        -------
        WaldTestResults
            Its ``table`` has a row for each term.
        """
        model = self.model
        terms, rows = np.array(model.parts.parameters.terms), self._rows
        usable = ~model.parts.scaling.collinear & ~self._fitted.fixed(rows)
        members = {str(term): usable & (terms == term) for term in terms}
        members = {term: part for term, part in members.items() if part.sum() > skip_single}
        for part in combine_terms or []:
            members[part] = usable & np.array([part in term for term in terms])
            if not members[part].any():
                raise ValueError(f"combine_terms: no term contains {part!r}")
        wanted = {term: rows[part] for term, part in members.items()}
        wanted.update(extra_constraints or [])
        tests = [_announced(self.wald_test(hypothesis)) for hypothesis in wanted.values()]
        cells = [(test.statistic, test.pvalue, test.df) for test in tests]
        table = pd.DataFrame(cells, list(wanted), ["statistic", "pvalue", "df_constraint"])
        return WaldTestResults(None, "chi2", None, table=table)

    t_test_pairwise = unavailable("write the pairwise contrasts out and pass them to t_test")


def _announced(test: HypothesisTest) -> HypothesisTest:
    """Warn of an undefined test where its reason would not reach the user."""
    if test.reason is not None:
        warn(f"The test of {test.null} is undefined: {test.reason}.", IdentificationWarning)
    return test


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
