"""The base of every results object.

It holds a fit's state and documents its interface. The work is done by the functions it imports.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from binaryseq.basics import (
    Alternative,
    Array,
    InferenceWarning,
    Information,
    IntervalMethod,
    Method,
    Rule,
    Seed,
    check_count,
    check_fraction,
    unavailable,
)
from binaryseq.inference import storage
from binaryseq.inference.baseline import baseline_hypothesis, baseline_pvalue
from binaryseq.inference.boundary import Boundary
from binaryseq.inference.contrasts import (
    contrast_table,
    f_contrast,
    in_f_form,
    term_contrasts,
    textbook_wald_test,
    wald_table,
)
from binaryseq.inference.covariance import outer_product, selected_covariance
from binaryseq.inference.criteria import criteria
from binaryseq.inference.crossvalidation import CrossValidation, Folds
from binaryseq.inference.diagnosis import CHECK, WIDER_RESAMPLES, Departures, Diagnosis
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.methods import methods_text
from binaryseq.inference.model import Model
from binaryseq.inference.nesting import as_hypothesis
from binaryseq.inference.summaries import fit_facts, inference_notes, statsmodels_columns
from binaryseq.inference.testing import Coefficients, Fitted, HypothesisTest, Request
from binaryseq.report import FrameSummary, Summary, Table


class Results[ModelT: Model[Any, Any]](GenericLikelihoodModelResults, ABC):
    """A fitted model. It comes from ``fit``, and is not built directly.

    Attributes
    ----------
    model : Model
    nobs : int
        Trials in the likelihood, or sites that had a visit.
    cov_type : str
        "auto" only where the study has independent units; without them it is "nonrobust".
    scale : float
        The overdispersion that ``fit`` was given; otherwise 1.
    converged : bool
    notes : list of str
        What to know about this fit; the summary prints them.
    """

    def __init__(
        self, model: ModelT, fitted: Fitted, notes: list[str], known: dict[tuple[Any, ...], Any]
    ) -> None:
        self.model, self.notes = model, notes
        self._fitted, self._estimate = fitted, fitted.estimate
        self._coefficients = Coefficients(model.policy, fitted, known)
        self.nobs, self.k_constant = model.nobs, model.k_constant
        self.df_model = self.df_modelwc - self.k_constant
        self.df_resid = self.nobs - self.df_modelwc
        self.cov_type = "cluster" if fitted.clusters else "auto" if fitted.units else "nonrobust"
        self.converged, self.scale = self._estimate.converged, fitted.scale
        self.mle_retvals = {"converged": self.converged}

    def fit(
        self,
        constraints: Any = None,
        *,
        maxiter: int | None = None,
        disp: bool | int = False,
    ) -> Self:
        """Refit from these estimates, with the same covariance type, penalty and scale.

        Parameters
        ----------
        constraints, maxiter, disp : optional
            As for `Model.fit`. Earlier constraints do not carry over.

        Returns
        -------
        Results
            With `constraints`, the restricted fit.
        """
        fitted, start = self._fitted, self._fitted.point[None]
        return self.model._fit(constraints, fitted.options, start, maxiter, disp)

    # Estimates, their covariance and information criteria

    def _series(self, values: Any) -> pd.Series:
        return pd.Series(values, index=self.model.parts.names, dtype=float)

    def _square(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.model.parts.names, columns=self.model.parts.names)

    @property
    def _rows(self) -> Array:
        return np.eye(self.model.nparams)

    @property
    def params(self) -> pd.Series:
        """Estimates: infinite where they diverge, NaN where the data do not determine them."""
        return self._series(self._estimate.coefficients(self._rows)[0])

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return self._series(self._estimate.coefficients(self._rows)[1])

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors. `pvalues` need not come from these."""
        return self.params / self.bse.mask(self._fitted.fixed(self._rows))

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates; its supremum if they diverge."""
        return self._estimate.llf

    @property
    def df_modelwc(self) -> int:
        """The number of free parameters."""
        return len(self._estimate.point) - len(self._fitted.restriction)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return criteria(self.llf, self.df_modelwc, self.nobs)["aic"]

    @property
    def aicc(self) -> float:
        """AIC with the small-sample correction; infinite if there are too few observations."""
        return criteria(self.llf, self.df_modelwc, self.nobs)["aicc"]

    @property
    def qaicc(self) -> float:
        """AICc with the log-likelihood divided by `scale`, which counts as a parameter."""
        return criteria(self.llf, self.df_modelwc, self.nobs, self.scale)["aicc"]

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return criteria(self.llf, self.df_modelwc, self.nobs)["bic"]

    @property
    def use_t(self) -> bool:
        """Always False; ``cov_type="auto"`` uses t where it applies."""
        return False

    @use_t.setter
    def use_t(self, value: bool) -> None:
        if value:
            raise NotImplementedError("use_t cannot be set: cov_type chooses the distribution")

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The same as ``cov_params()``."""
        missing = self.bse.isna().to_numpy()
        covariance = self._estimate.covariance()
        return self._square(np.where(missing | missing[:, None], np.nan, covariance))

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Give the covariance of the estimates.

        Parameters
        ----------
        r_matrix : array_like, optional
            Gives that of ``r_matrix @ params``.
        column : label, position or list, optional
            Gives that of these parameters.
        scale : float, optional
            Multiplies it.
        cov_p : array_like, optional
            Stands in for the fit's own.
        other : array_like, optional
            Gives that of ``r_matrix @ params`` with ``other @ params``.

        Returns
        -------
        DataFrame or ndarray
            NaN wherever a parameter with no standard error enters.
        """
        full = self.normalized_cov_params if cov_p is None else self._square(np.asarray(cov_p))
        return selected_covariance(
            full * (1.0 if scale is None else scale), r_matrix, column, other
        )

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each parameter being 0, as in the summary."""
        return self._series([self._coefficients.pvalue(row)[0] for row in self._rows])

    def conf_int(
        self,
        alpha: float = 0.05,
        *,
        method: IntervalMethod = "auto",
        n_resamples: int | None = None,
    ) -> pd.DataFrame:
        """Give confidence intervals.

        Parameters
        ----------
        alpha : float
            One less their level.
        method : {"auto", "profile", "wald"}
            "auto" gives the summary's intervals, which invert its tests. "profile" is the model's
            own profile likelihood, which takes no account of independent units.
        n_resamples : int, optional
            The most resamples for each end that needs any. Fewer are quicker, and rougher.

        Returns
        -------
        DataFrame
            A row for each parameter, with the ends in columns 0 and 1.
        """
        source = self._coefficients.rougher(n_resamples)
        ends = [source.interval(row, alpha, method)[:2] for row in self._rows]
        return pd.DataFrame(ends, index=self.model.parts.names)

    @property
    def score_obsv(self) -> Array:
        """The score of each unit at the estimates."""
        return self.model.score_obs(self._estimate.finite)

    @property
    def hessv(self) -> Array:
        """The Hessian at the estimates."""
        return self.model.hessian(self._estimate.finite)

    def _outer_product(self) -> Array:
        regular = not self._fitted.restriction and self.bse.notna().all()
        return outer_product(self.score_obsv, regular)

    @property
    def covjac(self) -> Array:
        """The covariance from the outer product of the units' scores."""
        return np.linalg.inv(self._outer_product())

    @property
    def covjhj(self) -> Array:
        """The sandwich covariance over units, with no small-sample factor."""
        meat = self._outer_product()
        bread = np.linalg.inv(self.hessv)
        return bread @ meat @ bread

    # Tests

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
        if isinstance(hypothesis, Results):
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
            variance = self.cov_params(null.matrix, cov_p=cov_p)
            test = textbook_wald_test(self._fitted, null, request, variance, invcov, df_constraints)
        return in_f_form(test, self.df_resid) if use_f else test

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
        test = self.wald_test(r_matrix, cov_p=cov_p, invcov=invcov, use_f=True)
        return f_contrast(test, self.df_resid)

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
        variance = None if cov_p is None else self.cov_params(null.matrix, cov_p=cov_p)
        source = self._coefficients.rougher(n_resamples)
        return contrast_table(source, null, variance, self.df_resid)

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
        hypotheses = term_contrasts(self._fitted, skip_single, combine_terms or [])
        hypotheses.update(extra_constraints or [])
        return wald_table({name: self.wald_test(null) for name, null in hypotheses.items()})

    # The fit against one without covariates or dependence

    @cached_property
    def _baseline(self) -> Constraint:
        return baseline_hypothesis(self._fitted)

    @property
    def llnull(self) -> float:
        """The log-likelihood with no covariates and no dependence.

        Intercepts, offsets, variances, lapses and drift stay. Two samples share psi and p.
        """
        return float(self._fitted.comparison(self._baseline).restricted.value[0])

    @property
    def llr(self) -> float:
        """Twice the gain of `llf` over `llnull`."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of the default `lr_test` of `llnull`'s model.

        It is NaN if the two models are the same.
        """
        return baseline_pvalue(self._coefficients, self._baseline)

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, ``1 - llf / llnull``."""
        return 1 - self.llf / null if (null := self.llnull) < -1e-9 else np.nan

    def cross_validate(
        self, folds: int = 5, *, groups: Any = None, rng: Seed = None
    ) -> CrossValidation:
        """Refit without each part of the data in turn, and score the part that was left out.

        The parts are whole independent units, such as subjects or plots, or else sites. With under
        five sequences they are consecutive blocks of each, whose responses still feed the history.

        Parameters
        ----------
        folds : int
            How many parts; with fewer units, one for each.
        groups : column names or array_like, optional
            What to leave out whole, in place of the units.
        rng : int or Generator, optional
            It deals the units into folds. By default a fixed seed.

        Returns
        -------
        CrossValidation
            A float: the held-out log-likelihood.

        See Also
        --------
        binaryseq.compare : Ranks models by it, on the same folds.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> SequentialLogit("0001111000011100000111110001" * 3).fit().cross_validate()
        <Held-out log-likelihood -50.019, from 5 folds of consecutive trials>
        """
        return Folds(self._fitted, folds, groups, rng).held_out()

    # Checks and summaries

    @property
    @abstractmethod
    def _label(self) -> str:
        """A short name for this fit."""

    @abstractmethod
    def _describe(
        self, source: Coefficients, response: str, names: list[str], alpha: float
    ) -> Summary: ...

    @property
    @abstractmethod
    def _departures(self) -> Departures:
        """What `diagnose` checks."""

    @cached_property
    def _diagnoses(self) -> dict[tuple[float, int], Diagnosis]:
        return {}

    def _diagnosis(self, alpha: float, n_resamples: int) -> Diagnosis:
        if (key := (alpha, n_resamples)) not in self._diagnoses:
            self._diagnoses[key] = Diagnosis.of(self._departures, *key)
        return self._diagnoses[key]

    @property
    def _failed(self) -> list[str]:
        """The checks that fail, from any diagnosis so far, or else afresh without their refits."""
        made = next(iter(self._diagnoses.values()), None)
        checks = self._departures.checks() if made is None else made.checks
        return [check.name for check in checks if check.failed]

    def diagnose(self, alpha: float = 0.05, *, n_resamples: int = WIDER_RESAMPLES) -> pd.DataFrame:
        """Check the model's assumptions, and give the main result again where one fails.

        For sequences the departures are "variation" of b, differing "sensitivity", "stimulus
        history", "longer lags", "drift" and "lapse", which share a level of 14%. For occupancy they
        are "heterogeneity" and "clumping", each at 5%; if those two pass and their sum does not,
        there is a row "overdispersion" too. All rows that fail have the result of one wider model.
        The main result is b, the difference between two samples, or mean occupancy.

        Parameters
        ----------
        alpha : float
            One less the level of the interval.
        n_resamples : int
            The most resamples for the wider model's test, and for each end of its interval.

        Returns
        -------
        DataFrame
            A row for each departure that applies, with the check's ``pvalue`` and whether it
            ``failed``. If so, ``estimate``, ``ci_lower``, ``ci_upper`` and ``effect_pvalue`` are
            the wider model's, ``refit`` is a dict of the arguments that fit it, and ``note`` has
            the result in words. If the data cannot support a check, ``note`` says why.

        Examples
        --------
        >>> import numpy as np
        >>> from binaryseq import SequentialLogit
        >>> y = np.random.default_rng(0).logistic(size=1500) < np.sin(np.arange(1500) / 60)
        >>> SequentialLogit(y).fit().diagnose().loc["drift", "refit"]
        drift=True
        """
        check_fraction("alpha", alpha)
        check_count("n_resamples", n_resamples)
        return self._diagnosis(alpha, n_resamples).frame()

    def _check_lines(self, source: Coefficients, alpha: float) -> list[str]:
        if self.model.parts.stored is None and ("checks", alpha) not in source.known:
            return []  # saved by a release that made no checks
        draws = source.policy.draws(WIDER_RESAMPLES)
        return source.remember(lambda: self._diagnosis(alpha, draws).lines(), "checks", alpha)

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        *,
        n_resamples: int | None = None,
    ) -> Summary:
        """Summarise the fit, with the checks of `diagnose`. If one fails, its result comes first.

        Parameters
        ----------
        yname, xname, title : str, list of str, str, optional
            Other names for the response, the parameters and the table.
        alpha : float
            One less the level of the intervals.
        n_resamples : int, optional
            The most resamples for each p-value or end that needs any. Fewer are quicker.

        Returns
        -------
        Summary
            It has ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.
        """
        names = list(self.model.parts.names if xname is None else xname)
        if len(names) != self.model.nparams:
            raise ValueError(f"xname needs {self.model.nparams} names; got {len(names)}")
        source = self._coefficients.rougher(n_resamples)
        summary = self._describe(source, yname or self.model.endog_names, names, alpha)
        notes = [*summary.notes, *self.notes, *inference_notes(source, names)]
        lines = self._check_lines(source, alpha)
        notes += [line for line in lines if line.startswith(CHECK)]
        lead = [line for line in lines if not line.startswith(CHECK)]
        return Summary(title or summary.title, summary.parts, notes, lead)

    @property
    @abstractmethod
    def _model_text(self) -> str:
        """The model and its data for a paper, citing `methods.REFERENCES`."""

    def methods(self) -> str:
        """Write the paragraph on methods for a paper.

        Returns
        -------
        str
            The model, the independent units, the tests and intervals that the summary reports, and
            then their references.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> "Fidler and de Jonge" in SequentialLogit("0001111000011100").fit().methods()
        True
        """
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InferenceWarning)
            return methods_text(self._model_text, self._coefficients, self._method_rows())

    def _method_rows(self) -> pd.DataFrame:
        """Give the ``test`` and ``interval`` of each row that the summary reports."""
        return self.summary_frame()

    def summary_frame(self, alpha: float = 0.05, *, n_resamples: int | None = None) -> pd.DataFrame:
        """Give the table of coefficients as a data frame.

        Parameters
        ----------
        alpha, n_resamples : optional
            As for `summary`.

        Returns
        -------
        DataFrame
            A row for each parameter: its ``estimate``, ``se``, ``pvalue``, ``ci_lower`` and
            ``ci_upper``, and in ``test`` and ``interval`` how they were obtained.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> SequentialLogit("0001111000011100000111110001").fit().summary_frame().shape
        (2, 7)
        """
        return self._coefficients.rougher(n_resamples).frame(self.model.parts.names, alpha)

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> Summary:
        """Summarise the fit in statsmodels' second layout, whose tables are data frames.

        Parameters
        ----------
        yname, xname, title, alpha : optional
            As for `summary`.
        float_format : str
            For the printed coefficients.

        Returns
        -------
        Summary
            ``tables[1]`` has statsmodels' columns. Its p-values and intervals are those of
            `summary`, so they need not follow from ``z``.
        """
        first = self.summary(yname, xname, title, alpha)
        facts = [("Dependent Variable:", yname or self.model.endog_names)]
        facts += [("No. Observations:", f"{self.nobs:,}"), ("Df Model:", f"{self.df_model}")]
        frame = statsmodels_columns(self.summary_frame(alpha), self.tvalues, xname, alpha)
        return FrameSummary(first, Table.facts(facts + self._fit_facts()), frame, float_format)

    def _fit_facts(self) -> list[tuple[str, str]]:
        return fit_facts(self._fitted, self.aic, self.bic, self.qaicc)

    def _require_checkable(self) -> None:
        """Refuse a goodness of fit whose simulations would not be comparable with the data."""
        self.model.parts.require_fixed_covariates()
        if not self.converged:
            raise ValueError(
                "the fit did not converge, so there is no fitted model whose goodness of fit could "
                "be checked; simplify it, or fit again with start_params or a larger maxiter"
            )

    # Saving

    def _prepare_predictions(self) -> None:
        """Work out and remember what prediction for new data needs from the model's own."""

    def remove_data(self) -> None:
        """Discard the data, keeping the estimates, `summary()` and prediction for new data.

        The p-values and 95% intervals are computed first. Other results of the same model keep
        their data.
        """
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InferenceWarning)
            self.summary()
            self.pvalues  # noqa: B018
            if self.model.parts.stored is not None:
                Boundary(self._coefficients).edges(0.05)
                self._prepare_predictions()
        self._fitted, known = self._fitted.without_data(), self._coefficients.known
        self.model = self.model.from_parts(self._fitted.parts)
        self._coefficients = Coefficients(self.model.policy, self._fitted, known)

    def __reduce__(self) -> tuple[Any, ...]:
        # With the data at hand, what is known is found again by the release that loads the file.
        known = self._coefficients.known if self.model.parts.stored is None else {}
        state = self._fitted.state() | {"notes": self.notes, "known": known}
        return storage.load_results, (storage.saved(type(self.model), self.model.parts, state),)

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Pickle the results.

        Parameters
        ----------
        fname : path or file
            Where to.
        remove_data : bool
            Leave the data out of the file. This object keeps them.
        """
        results = self
        if remove_data:
            results = object.__new__(type(self))
            results.__dict__.update(vars(self))
            results.remove_data()
        GenericLikelihoodModelResults.save(results, fname)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._label}; call .summary()>"

    initialize = unavailable("results cannot be given other parameters; use fit(constraints)")
    get_nlfun = unavailable("apply the function to conf_int() or to bootstrap draws")
    t_test_pairwise = unavailable("write the pairwise contrasts out and pass them to t_test")
