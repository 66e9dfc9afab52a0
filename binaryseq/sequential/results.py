"""A fitted sequential model."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from binaryseq.basics import (
    Alternative,
    Array,
    Method,
    MissingDataWarning,
    Seed,
    check_count,
    show,
    simulations,
    unavailable,
    warn,
)
from binaryseq.exact import Adjustment, chosen_term, sequence_tests
from binaryseq.inference import Prediction, Region, Results
from binaryseq.inference.testing import GoodnessOfFit, HypothesisTest, Request
from binaryseq.report import Axes, Figure, Summary, Table
from binaryseq.sequential import goodness, plots
from binaryseq.sequential.lags import lag_effects
from binaryseq.sequential.prediction import Effects, Shifts, own_intercepts, predictions

if TYPE_CHECKING:
    from binaryseq.sequential.model import SequentialLogit  # noqa: F401


class SequentialResults(Results["SequentialLogit"]):
    """What `SequentialLogit.fit` returns.

    The p-value of a dependence parameter is that of the default two-sided score test, and its
    interval is calibrated too. Both are computed when first asked for.

    Examples
    --------
    >>> from binaryseq import SequentialLogit
    >>> res = SequentialLogit("0001111000011100000111110001").fit()
    >>> bool(res.pvalues["b"] == res.score_test().pvalue)
    True
    """

    def predict(
        self,
        exog: Any = None,
        *,
        endog: Any = None,
        groups: Any = None,
        order: Any = None,
        effects: Effects = "sequence",
    ) -> pd.Series:
        """Give each trial's probability of a 1, given the responses before it.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New data; by default the model's own. For a formula, a frame with the covariates,
            the response and the key columns. A row whose response is NaN gets a forecast.
        endog, groups, order : array_like, optional
            For new data, where the model was built from arrays.
        effects : {"sequence", "typical"}
            With random intercepts: use each sequence's own, or that of a typical sequence, which
            is 0. A sequence whose label was in the fit has its fitted intercept. Any other starts
            from 0, and each trial has the intercept that its earlier trials suggest.

        Returns
        -------
        Series
            Its name says which label it is the probability of.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> res = SequentialLogit("0001111000011100000111110001").fit()
        >>> res.predict(endog=[0, 1, None]).round(2).tolist()
        [0.49, 0.25, 0.73]
        """
        found = self.get_prediction(exog, endog=endog, groups=groups, order=order, effects=effects)
        return found.predicted

    def get_prediction(
        self,
        exog: Any = None,
        *,
        endog: Any = None,
        groups: Any = None,
        order: Any = None,
        effects: Effects = "sequence",
    ) -> Prediction:
        """Predict with standard errors and intervals, given the history.

        Parameters
        ----------
        exog, endog, groups, order, effects : optional
            As for `predict`.

        Returns
        -------
        Prediction
            A row for each trial.
        """
        data = self.model.parts.trials(exog, endog, groups, order)
        predict = partial(predictions, self.model.parts.spec, data, self._intercepts, effects)
        return Region(self._coefficients).prediction(predict)

    @cached_property
    def _shifts(self) -> Shifts:
        return own_intercepts(self.model.parts, self._estimate.finite)

    def _intercepts(self, params: Array) -> Shifts | None:
        if self.model.parts.stored is not None:
            own = np.array_equal(params, self._estimate.finite)
            return self._shifts if own else own_intercepts(self.model.parts, params)
        if ("intercepts",) in self._coefficients.known:
            return Shifts.restore(self._coefficients.known["intercepts",])
        warn(
            "These results were saved without their data or their sequences' intercepts, so every "
            "sequence is predicted as a new one; fit and save again to keep the intercepts.",
            MissingDataWarning,
        )
        return None

    def _prepare_predictions(self) -> None:
        if self.model.parts.spec.random:
            self._coefficients.known["intercepts",] = self._shifts.state()
        if self._estimate.flat.size:
            self.get_prediction().conf_int()

    @property
    def fittedvalues(self) -> pd.Series:
        """The same as ``predict()``."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The responses, as 0 and 1, less `fittedvalues`."""
        return (self.model.endog - self.predict()).rename("resid")

    @property
    def random_effects(self) -> pd.Series:
        """The posterior mode of each sequence's departure from the intercept."""
        if not self.model.parts.spec.random:
            raise ValueError("this model has a common intercept, and so no random effects")
        fitted = own_intercepts(self.model.parts, self._estimate.finite)
        return pd.Series(fitted.shift, fitted.labels)

    def simulate(
        self, n_simulations: int = 1, *, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Draw new responses.

        The history is regenerated and random intercepts are drawn afresh. Missing responses stay
        missing, and trials with a missing covariate keep theirs.

        Parameters
        ----------
        n_simulations : int
            How many.
        rng : int or Generator, optional
            Without one, each call differs.
        n_jobs : int, optional
            The joblib workers.

        Returns
        -------
        DataFrame
            0 and 1, with a column for each simulation.
        """
        data, likelihood = self.model.parts.data, self.model.parts.likelihood
        draw = partial(likelihood.simulate, self._fitted.point)
        x = simulations(draw, n_simulations, likelihood.cost, rng, n_jobs)
        return pd.DataFrame(data.by_row(x).T, index=data.index)

    bootstrap = unavailable(
        "resampling rows would destroy the sequences; conf_int() and method='resample' simulate "
        "whole sequences, and simulate() gives them to you"
    )

    def exact_test(
        self,
        *,
        term: str | None = None,
        alternative: Alternative = "greater",
        method: Method = "auto",
        alpha: float = 0.05,
        n_resamples: int = 9999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> HypothesisTest:
        """Run the paper's test of b = 0 against b > 0, given each sequence's number of ones.

        That is the runs test for last-trial weights, the Wilcoxon test for cumulative weights
        and one sequence, and otherwise a permutation test of the score U. The Wilcoxon test
        detects drift, not the sign of b, so it can disagree with `score_test`. With covariates,
        only trials that share their values are exchanged.

        Parameters
        ----------
        term : str, optional
            Picks one of a dict of schemes.
        alternative, method, alpha, n_resamples, rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        HypothesisTest
            Its ``name`` says which test it is.

        Examples
        --------
        >>> from binaryseq import Cumulative, SequentialLogit
        >>> test = SequentialLogit("0000001111", weights=Cumulative()).fit().exact_test()
        >>> test.name, round(test.pvalue * 210)
        ('Wilcoxon test', 2)
        """
        request = Request("score", alternative, method, alpha, n_resamples, rng, n_jobs)
        return self.model.parts.exact_test(term, request)

    def by_sequence(
        self,
        adjust: Adjustment = "holm",
        *,
        term: str | None = None,
        alternative: Alternative = "two-sided",
        method: Method = "auto",
        alpha: float = 0.05,
        n_resamples: int = 9999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Run `exact_test` on each sequence, by default for repetition and alternation alike.

        A sequence whose permuted p-value is near its floor is permuted again, with as many
        resamples as the adjustment needs to be able to reject.

        Parameters
        ----------
        adjust : {"holm", "bh", None}
            Holm's adjustment, or Benjamini and Hochberg's (also "fdr_bh").
        term, alternative, method, alpha, n_resamples, rng, n_jobs : optional
            As for `exact_test`.

        Returns
        -------
        DataFrame
            ``n``, ``ones``, ``test``, ``method``, ``statistic``, ``pvalue``, ``pvalue_adjusted``
            and ``reject``, with a row for each sequence.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> res = SequentialLogit("0000001111 0101001010", groups=["a"] * 10 + ["b"] * 10).fit()
        >>> res.by_sequence()["reject"].to_dict()
        {'a': True, 'b': True}
        >>> res.by_sequence(alternative="greater")["reject"].to_dict()
        {'a': True, 'b': False}
        """
        request = Request("score", alternative, method, alpha, n_resamples, rng, n_jobs)
        parts = self.model.parts
        history = chosen_term(parts.spec, parts.data, term)
        return sequence_tests(parts.data, parts.predictor, history, adjust, request)

    def goodness_of_fit(
        self,
        *,
        lags: int = 5,
        alpha: float = 0.05,
        n_resamples: int = 999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> GoodnessOfFit:
        """Compare run lengths and residual autocorrelations with simulations from the fit.

        Parameters
        ----------
        lags : int
            The autocorrelations to compare.
        alpha, n_resamples, rng, n_jobs : optional
            As for `score_test`. Each simulation is refitted.

        Returns
        -------
        GoodnessOfFit
            Its ``table`` shows where the model fails.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> SequentialLogit("000111" * 10).fit().goodness_of_fit().reject
        True
        """
        check_count("lags", lags)
        request = Request(alpha=alpha, n_resamples=n_resamples, rng=rng, n_jobs=n_jobs)
        return goodness.check(self.model.parts.likelihood, self._fitted, lags, request)

    def kernel(self, lags: int = 10, alpha: float = 0.05) -> pd.DataFrame:
        """Give the log odds ratio of a 1 against a 0 at each lag, summed over the schemes.

        The weights are those at the end of the longest sequence. Intervals are obtained as in
        `conf_int`, or by the delta method where a scheme has estimated parameters.

        Parameters
        ----------
        lags : int
            How many trials back.
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            ``history``, ``lag``, ``effect``, ``lower`` and ``upper``.
        """
        check_count("lags", lags)
        return lag_effects(self.model.parts.spec, self._coefficients, lags, alpha)

    def plot_kernel(self, lags: int = 10, alpha: float = 0.05, ax: Axes | None = None) -> Figure:
        """Draw `kernel`.

        Parameters
        ----------
        lags, alpha : optional
            As there.
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        return plots.plot_kernel(self.kernel(lags, alpha), alpha, ax)

    def plot_sequence(self, sequence: Any = None, ax: Axes | None = None) -> Figure:
        """Draw one sequence with its fitted probability.

        Parameters
        ----------
        sequence : label, optional
            By default the first.
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        parts = self.model.parts
        return plots.plot_sequence(parts.spec, parts.data, self.predict(), sequence, ax)

    @property
    def _label(self) -> str:
        spec = self.model.parts.spec
        parts = [spec.formula or f"{spec.response} ~ {' + '.join(spec.covariates)}", spec.weights]
        parts += [f"b {spec.dependence.formula}"] if spec.dependence else []
        return ", ".join(parts + ["random intercepts"] * spec.random)

    def _describe(self, response: str, names: list[str], alpha: float) -> Summary:
        spec = self.model.parts.spec
        facts = [
            ("Response:", response),
            ("Coding:", f"1 = {show(spec.coding[1])}, 0 = {show(spec.coding[0])}"),
            ("Intercepts:", "random" if spec.random else "common"),
            ("Sequences:", f"{spec.sequences:,}"),
            ("Trials:", f"{spec.nobs:,}" + f" (+ {spec.missing:,} missed)" * bool(spec.missing)),
            ("Estimates:", "Firth" if self._fitted.firth else "ML"),
            *self._fit_facts(),
        ]
        table, notes = self._coefficients.table(names, alpha)
        if spec.dependence is not None and spec.dependence.variables:
            varying = ", ".join(spec.dependence.variables)
            notes.insert(0, f"The dependence varies with {varying} at the current trial.")
        values, ends = self.params.to_numpy(), self.conf_int(alpha).to_numpy()
        if ((values < ends[:, 0]) | (values > ends[:, 1])).any():
            notes.append(
                "An estimate lies outside its interval: with a long memory or few trials the "
                "estimate of dependence is biased, and the interval allows for that."
            )
        return Summary(
            "Sequential logit", [Table.facts(facts), table], [f"Weights: {spec.weights}.", *notes]
        )
