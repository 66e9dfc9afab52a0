"""The base of every results object: its layers, with a summary, refits and saving."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults

from binaryseq.basics import InferenceWarning, check_count, check_fraction
from binaryseq.inference import storage
from binaryseq.inference.baseline import Baseline
from binaryseq.inference.boundary import Boundary
from binaryseq.inference.diagnosis import WIDER_RESAMPLES, Departures, Diagnosis
from binaryseq.inference.methods import methods_text
from binaryseq.inference.model import Model
from binaryseq.inference.testing import Coefficients
from binaryseq.report import FrameSummary, Summary, Table, interval_heads

_SCALED = {
    True: "Overdispersion: variances are multiplied by {:.4g}, and statistics divided by it.",
    False: "The scale of {:.4g} enters QAICc alone: the variation between units or clusters has "
    "any overdispersion in it already. With cov_type='nonrobust' it multiplies the variances.",
}
_ADAPTIVE = (
    "{} follows from the earlier responses, as in an adaptive staircase, so nothing is resampled. "
    "A row that would need that, as with a long memory, has no p-value or interval."
)


class Results[ModelT: Model[Any, Any]](Baseline[ModelT], ABC):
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

        The departures are "variation" of b between subjects, "drift" and "lapse" for sequences,
        and "heterogeneity" and "clumping" for occupancy. If those two pass and their sum does not,
        there is a row "overdispersion" too. Each check is a score test at 5%. Where
        several fail, one wider model allows for them all; variation has its own. The main result
        is b, the difference between two samples, or mean occupancy.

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
        """Summarise the fit, and end with the checks of `diagnose`.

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
        notes = [*summary.notes, *self.notes]
        if (units := self._fitted.units) is not None:
            crossed = "".join(f", crossed with the {key}" for key in units.crossed)
            notes.append(
                f"The independent units are the {units}{crossed}: standard errors, tests and "
                "intervals come from the variation between them."
            )
        parts = self.model.parts
        if adaptive := source.remember(lambda: parts.stored and parts.adaptive, "adaptive"):
            notes.append(_ADAPTIVE.format(adaptive))
        if self.scale != 1:
            notes.append(_SCALED[self.cov_type == "nonrobust"].format(self.scale))
        if len(self._fitted.restriction):
            notes.append(f"Fitted under {self._fitted.restriction.describe(names)}.")
        return Summary(
            title or summary.title, summary.parts, notes + self._check_lines(source, alpha)
        )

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
            return methods_text(self._model_text, self._fitted, self._method_rows())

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
        frame = self.summary_frame(alpha).iloc[:, :5]
        frame.insert(2, "z", self.tvalues)
        columns = ["Coef.", "Std.Err.", "z", "P>|z|", *interval_heads(alpha)]
        frame = pd.DataFrame(frame.to_numpy(), frame.index if xname is None else xname, columns)
        return FrameSummary(first, Table.facts(facts + self._fit_facts()), frame, float_format)

    def _fit_facts(self) -> list[tuple[str, str]]:
        covariance = "nonrobust"
        if (units := self._fitted.units) is not None:
            counts = f"{units.count:,}" + "".join(f" x {key.count:,}" for key in units.crossed)
            covariance = f"{counts} {'clusters' if self._fitted.clusters else 'units'}"
        return [
            ("Log-likelihood:", f"{round(self.llf, 3) + 0.0:.3f}"),
            ("AIC:", f"{self.aic:.3f}"),
            ("BIC:", f"{self.bic:.3f}"),
            *[("QAICc:", f"{self.qaicc:.3f}")] * (self.scale != 1),
            ("Covariance:", covariance),
        ]

    def _require_checkable(self) -> None:
        """Refuse a goodness of fit whose simulations would not be comparable with the data."""
        self.model.parts.require_fixed_covariates()
        if not self.converged:
            raise ValueError(
                "the fit did not converge, so there is no fitted model whose goodness of fit could "
                "be checked; simplify it, or fit again with start_params or a larger maxiter"
            )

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
