"""A fitted sequential model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import (
    Alternative,
    Method,
    Seed,
    check_count,
    check_option,
    simulations,
    unavailable,
)
from binaryseq.effects import GroupResults
from binaryseq.inference import (
    Boundary,
    Departures,
    Folds,
    Plan,
    PowerCurve,
    Prediction,
    Results,
    StudyPower,
    as_asked,
)
from binaryseq.inference.testing import (
    Coefficients,
    GoodnessOfFit,
    HypothesisTest,
    Request,
    resampling,
)
from binaryseq.report import Axes, Figure, Summary
from binaryseq.sequential import goodness, plots
from binaryseq.sequential.core import (
    Effects,
    Scale,
    drift_table,
    drifting,
    lag_effects,
    planned_study,
    predictions,
)
from binaryseq.sequential.covariates import levels_of
from binaryseq.sequential.curves import effect_curves
from binaryseq.sequential.deviance import deviance_shares
from binaryseq.sequential.diagnosis import SequentialDepartures
from binaryseq.sequential.margins import At, MarginalEffects, marginal_effects
from binaryseq.sequential.subjects import Adjustment, by_sequence
from binaryseq.sequential.summary import describe, median_unbiased, model_text
from binaryseq.sequential.thresholds import Thresholds, threshold_marks
from binaryseq.series import LINKS

if TYPE_CHECKING:
    from binaryseq.sequential.model import SequentialLogit  # noqa: F401


class SequentialResults(Results["SequentialLogit"], GroupResults):
    """What `SequentialLogit.fit` returns.

    The p-value of a dependence parameter is that of the default two-sided score test, which its
    interval inverts. Both are computed when first asked for.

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
        which: Scale = "mean",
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
            Use each sequence's own random effects and drift, or those of a typical one, which
            are 0. A group whose label was in the fit has its fitted effects. Any other starts
            from 0, and each trial has those that its earlier trials suggest; so does a drift.
            "typical" needs only the covariates. Without responses it has no history.
        which : {"mean", "linear"}
            The probability, or the linear predictor: its logit, before any lapses.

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
        keys = {"endog": endog, "groups": groups, "order": order}
        return self.get_prediction(exog, effects=effects, which=which, **keys).predicted

    def get_prediction(
        self,
        exog: Any = None,
        *,
        endog: Any = None,
        groups: Any = None,
        order: Any = None,
        effects: Effects = "sequence",
        which: Scale = "mean",
    ) -> Prediction:
        """Predict with standard errors and intervals, given the history.

        Parameters
        ----------
        exog, endog, groups, order, effects, which : optional
            As for `predict`.

        Returns
        -------
        Prediction
            A row for each trial.
        """
        data = self.model.parts.trials(exog, endog, groups, order, effects)
        predict = partial(predictions, self.model.parts.spec, data, self._effects, effects, which)
        return as_asked(Boundary(self._coefficients).prediction(predict), which)

    def _prepare_predictions(self) -> None:
        self._keep_effects()
        if Boundary(self._coefficients).edges(0.05):
            self.get_prediction().conf_int()

    @property
    def fittedvalues(self) -> pd.Series:
        """The probabilities of ``predict()``. In statsmodels' Logit these are logits."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The responses, as 0 and 1, less `fittedvalues`."""
        return (self.model.endog - self.predict()).rename("resid")

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over each response's standard deviation; 0 where it is fitted with certainty."""
        signs = 2 * self.model.endog - 1
        found = self.get_prediction()
        logit = LINKS[found.link].logits(found.logit).logit
        return pd.Series(signs * np.exp(-signs * logit / 2), found.index, name="resid_pearson")

    @property
    def random_effects(self) -> pd.Series | dict[Any, pd.Series]:
        """The posterior modes of the random effects.

        For the default intercepts, a value for each sequence; `group_estimates` has any default
        slopes. With random terms, as in statsmodels' MixedLM, a dict with a Series for each
        outermost group. If terms are crossed, its keys are pairs of the grouping and the label.
        """
        fitted = self._fitted_effects
        if self.model.parts.spec.random:
            return pd.Series(fitted.paths[-1].mean[:, -1], fitted.labels[-1])
        return super().random_effects

    def drift_path(self, alpha: float = 0.05, *, coefficient: str | None = None) -> pd.DataFrame:
        """Give a drifting coefficient at each trial, from all the trials of its sequence.

        Parameters
        ----------
        alpha : float
            One less the level of the pointwise band.
        coefficient : str, optional
            By default the first of those that drift.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``, with any random effects on it.
        """
        parts = self.model.parts
        return drift_table(parts, self._estimate, drifting(parts.spec, coefficient), alpha)

    @property
    def median_unbiased(self) -> pd.Series:
        """An estimate of b that errs as often either way; NaN unless the sequence is short."""
        where = self.model.parts.parameters["dependence"]
        values = [median_unbiased(self._coefficients, row) for row in self._rows[where]]
        return pd.Series(values, self.model.parts.names[where], dtype=float)

    def get_margeff(
        self, at: At = "overall", method: str = "dydx", *, dummy: bool = False
    ) -> MarginalEffects:
        """Give the effects of the covariates and the history on the probability of a 1.

        A covariate has one effect, through all the powers and interactions that it enters, and a
        factor has one for each level against the first. A lone transform, such as ``log(x)``, keeps
        its name and its unit.

        Parameters
        ----------
        at : {"overall", "mean"}
            Average over the trials, or evaluate at the columns' means. Each trial has its group's
            random effects.
        method : {"dydx"}
            The slope of the probability.
        dummy : bool
            For a factor, a 0/1 column or the last response, take the difference between two values.

        Returns
        -------
        MarginalEffects
            With statsmodels' ``margeff``, ``margeff_se``, ``conf_int`` and ``summary``.
        """
        check_option("method", method, Literal["dydx"])
        return marginal_effects(self.model.parts, self._coefficients, self._effects, at, dummy)

    def threshold(
        self,
        variable: str,
        p: float = 0.75,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        differences: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Give the value of a covariate at which the probability of a 1 is `p`.

        It is that of a typical subject, whose random effects and drift are 0. The other covariates
        and the history are averaged over the trials, on the scale of the link.

        Parameters
        ----------
        variable : str
            The stimulus, as it is named in the data. It may enter the formula transformed.
        p : float
            The probability itself, with any guesses and lapses. Between two responses, 0.5 gives
            the point of subjective equality.
        at : dict, optional
            Fixes some of the names that `by` takes, or numeric covariates.
        by : str or list of str, optional
            Gives a row for each value: of a covariate, of a grouping such as the subjects, or of an
            earlier response, written as ``"lag(response)"`` or ``"lag(response, 2)"``.
        differences : bool
            Subtract the first value of the last name in `by` from each of its others.
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``. The interval is Fieller's, and
            is infinite if the curve may be flat.

        See Also
        --------
        jnd : The width of the curve.

        Examples
        --------
        >>> from binaryseq import SequentialLogit, datasets
        >>> data = datasets.two_conditions().data
        >>> res = SequentialLogit.from_formula("response ~ stimulus", data, groups="observer").fit()
        >>> res.threshold("stimulus", 0.5, by="lag(response)")["estimate"].round(2).tolist()
        [0.38, -0.77]
        """
        return self._thresholds(variable, p, at, by, differences, alpha)

    def jnd(
        self,
        variable: str,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        differences: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Give the just noticeable difference: half the distance from 25% to 75% of the range.

        The range is that between the curve's floor and its ceiling.

        Parameters
        ----------
        variable, at, by, differences, alpha : optional
            As for `threshold`.

        Returns
        -------
        DataFrame
            As there.
        """
        return self._thresholds(variable, None, at, by, differences, alpha)

    def _thresholds(
        self, variable: str, p: float | None, at: Any, by: Any, differences: bool, alpha: float
    ) -> pd.DataFrame:
        parts, by = self.model.parts, [by] if isinstance(by, str) else list(by or ())
        fitted = self._effects if parts.spec.effects and (by or at) else None
        found = Thresholds(parts, self._coefficients, fitted, variable, p, alpha)
        return found.table(at or {}, by, differences)

    def explained_deviance(self, folds: int | None = None) -> pd.DataFrame:
        """Split the deviance that the model explains between the stimulus and the history.

        The stimulus is all covariates of the present trial. The history is all `weights` and
        ``lag()`` terms. Random slopes and drifts go with their coefficients.

        Parameters
        ----------
        folds : int, optional
            Take the deviance of `cross_validate` with so many, in place of the fit's own.

        Returns
        -------
        DataFrame
            For each of the two, what it explains ``alone`` and when it is added ``last``, their
            mean ``deviance``, and the ``share`` of that in their sum.
        """
        fitted = self._fitted
        if folds is None:
            return deviance_shares(
                self.model.parts, lambda null: fitted.comparison(null).restricted.value[0]
            )
        return deviance_shares(self.model.parts, Folds(fitted, folds, None, None).held_out)

    def simulate(
        self, n_simulations: int = 1, *, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Draw new responses.

        The history is regenerated and random effects are drawn afresh. Missing responses stay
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
        self.model.parts.require_fixed_covariates()
        data, likelihood = self.model.parts.data, self.model.parts.likelihood
        draw = partial(likelihood.simulate, self._fitted.point)
        x = simulations(draw, n_simulations, len(data.x), likelihood.cost, rng, n_jobs)
        return pd.DataFrame(data.by_row(x).T, index=data.index)

    @property
    def _departures(self) -> Departures:
        return SequentialDepartures(self._fitted, self._effects, self.model.from_parts)

    def power(
        self,
        hypothesis: Any = None,
        *,
        params: Mapping[str, float] | None = None,
        subjects: Any = None,
        trials: Any = None,
        alternative: Alternative = "two-sided",
        alpha: float = 0.05,
        n_simulations: int = 500,
        n_resamples: int = 199,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> StudyPower | PowerCurve:
        """Plan a study like this one, by simulating its default test.

        Parameters
        ----------
        hypothesis : str, array_like or (R, q), optional
            As for `score_test`.
        params : dict, optional
            True values that differ from the estimates. If a covariate does not reach 0, its new
            slope turns about its value nearest to 0, unless the intercept is given too.
        subjects : int or list of int, optional
            The values of the first column of ``groups``. Each is a copy of one of the pilot's
            designs, with new random effects.
        trials : int or list of int, optional
            Those of each sequence, whose covariates are cut short or repeated.
        alternative, alpha : optional
            As for `score_test`.
        n_simulations : int
            The studies at each size: so many for the power, and as many for the size of the test.
        n_resamples, rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        StudyPower or PowerCurve
            The second, which has ``plot()``, if a size is a list.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> res = SequentialLogit("0001111000011100000111110001").fit()
        >>> curve = res.power(params={"b": 1}, trials=[20, 600], n_simulations=20)
        >>> (curve["power"] > 0.8).tolist()
        [False, True]
        """
        request = Request("score", alternative, "auto", alpha, n_resamples, rng, n_jobs)
        plan = Plan(self._fitted, self.model.policy, hypothesis, params, request, n_simulations)
        build = partial(planned_study, self._fitted)
        return plan.power(build, self._failed, subjects=subjects, trials=trials)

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
        by: Any = None,
        estimates: bool = True,
        term: str | None = None,
        alternative: Alternative = "two-sided",
        method: Method = "auto",
        alpha: float = 0.05,
        n_resamples: int = 9999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Fit and test each sequence alone, by default for repetition and alternation alike.

        The test is `exact_test`, or with continuous covariates or drift, `score_test`. A p-value
        near its floor is resampled again, as often as the adjustment needs to be able to reject.
        With lapses or drift, simulation starts from at most 199.

        Parameters
        ----------
        adjust : {"holm", "bh", None}
            Holm's adjustment, or Benjamini and Hochberg's (also "fdr_bh").
        by : column names or array_like, optional
            Pools the sequences that share its value, such as a subject's sessions.
        estimates : bool
            False leaves out the estimates and intervals, which take most of the time.
        term, alternative, method, alpha, n_resamples, rng, n_jobs : optional
            As for `exact_test`.

        Returns
        -------
        DataFrame
            ``n``, ``ones``, ``test``, ``method``, ``statistic``, ``pvalue``, ``pvalue_adjusted``,
            ``reject``, and the ``estimate`` of b with its unadjusted ``ci_lower`` and ``ci_upper``.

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
        return by_sequence(self.model.parts, term, by, adjust, estimates, request)

    def goodness_of_fit(
        self,
        *,
        lags: int = 5,
        alpha: float = 0.05,
        n_resamples: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> GoodnessOfFit:
        """Compare run lengths and residual autocorrelations with simulations from the fit.

        Parameters
        ----------
        lags : int
            The autocorrelations to compare.
        alpha, n_resamples, rng, n_jobs : optional
            As for `score_test`. Each simulation is refitted. By default there are 999, or for large
            data as few as 199 once the verdict is clear.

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
        self._require_checkable()
        likelihood = self.model.parts.likelihood
        request = resampling(n_resamples, likelihood.cost, alpha, rng, n_jobs)
        return goodness.check(likelihood, self._fitted, lags, request)

    def kernel(self, lags: int = 10, alpha: float = 0.05) -> pd.DataFrame:
        """Give the log odds ratio of a 1 against a 0 at each lag, summed over the schemes.

        The weights are those at the end of the longest sequence. Those of ``weight(now, then)`` or
        ``time=`` are averaged over the trials, and with ``same=`` lags count the trials that share
        the value. Intervals are obtained as in `conf_int`, or by the delta method where a scheme
        has estimated parameters.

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
        return lag_effects(self.model.parts, self._coefficients, lags, alpha)

    def plot_kernel(self, lags: int = 10, alpha: float = 0.05, ax: Axes | None = None) -> Figure:
        """Draw `kernel`, at the lags that the weights reach.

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
        """Draw one sequence with its fitted probability; past 200 trials, as running means.

        Time is the dates or the column given as ``order``, or an index of dates, or else the
        trial's number.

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
        return plots.plot_sequence(self.model.parts, self.predict(), sequence, ax)

    def plot_effect(
        self,
        variable: str,
        *,
        at: Mapping[str, Any] | None = None,
        by: str | None = None,
        threshold: float | bool = True,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the psychometric curve after each of the two responses, over the binned data.

        Both curves average the fitted probabilities of the same trials, with the covariate and the
        last response set to each value in turn. The points are the trials at the title's values,
        weighted so that each sequence counts the same after either response. A point's area grows
        with its number of trials.

        Parameters
        ----------
        variable : str
            The covariate on the horizontal axis.
        at : dict, optional
            Values for other covariates; a list gives a pair of curves for each. Those that interact
            with `variable` are otherwise at their mean or first level, as the title says.
        by : str, optional
            A covariate with few values, each of which gets a pair of curves. For win-stay,
            lose-shift, that is ``"lag(correct)"`` in a model whose ``dependence`` has it.
        threshold : float or bool
            The probability at which to mark each curve's `threshold`, with its interval. True is
            0.75 with a guess rate, and otherwise 0.5. One outside the data's range is left out.
        alpha : float
            One less the level of the intervals.
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        parts = self.model.parts
        find = partial(effect_curves, parts, self._estimate, self._effects, variable, alpha=alpha)
        at = {**(at or {}), **({} if by is None else {by: levels_of(parts, by)})}
        p = (0.5 if parts.spec.guess is None else 0.75) if threshold is True else float(threshold)
        make = partial(Thresholds, parts, self._coefficients, None, variable, p, alpha)
        marks = partial(threshold_marks, make)
        return plots.plot_effect(parts.spec, find, marks, variable, at, alpha, ax)

    def plot_drift(
        self,
        sequence: Any = None,
        *,
        coefficient: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw `drift_path` for one sequence.

        Parameters
        ----------
        sequence : label, optional
            By default the first.
        coefficient : str, optional
            By default all that drift.
        alpha : float
            One less the level of the band.
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        spec = self.model.parts.spec
        names = spec.drift if spec.drift and coefficient is None else [drifting(spec, coefficient)]
        paths = {name: self.drift_path(alpha, coefficient=name) for name in names}
        return plots.plot_drift(self.model.parts, paths, sequence, alpha, ax)

    @property
    def _label(self) -> str:
        spec = self.model.parts.spec
        parts = [
            spec.formula or f"{spec.response} ~ {' + '.join(spec.covariates)}",
            spec.weights or "no history",
        ]
        parts += [f"b {spec.dependence.formula}"] if spec.dependence else []
        parts += ["random intercepts"] * spec.random
        parts += [f"random {key}" for key in spec.unit_slopes.keys] + ["lapses"] * bool(spec.lapse)
        parts += [] if spec.guess is None else [f"guess {spec.guess:.3g}"]
        parts += [*spec.parameters.blocks["drift"].names, *(["running start"] if spec.lead else [])]
        return ", ".join(parts)

    @property
    def _model_text(self) -> str:
        return model_text(self.model.parts.spec)

    def _describe(
        self, source: Coefficients, response: str, names: list[str], alpha: float
    ) -> Summary:
        return describe(source, response, names, alpha, self._fit_facts())
