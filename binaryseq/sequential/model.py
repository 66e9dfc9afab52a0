"""The sequential logistic model."""

from typing import Any

import pandas as pd

from binaryseq.basics import Alternative, Array, Method, Seed
from binaryseq.inference import Model, as_asked
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import HypothesisTest, Request
from binaryseq.likelihood.latent import Lapse
from binaryseq.sequential.core import (
    Drift,
    Effects,
    Intercepts,
    Opening,
    Options,
    Scale,
    SequentialParts,
    SequentialPolicy,
    from_arrays,
    from_formula,
    predictions,
    with_default_slopes,
)
from binaryseq.sequential.results import SequentialResults
from binaryseq.series import Gaps, LinkName
from binaryseq.tables import caller_scope
from binaryseq.weights import LastTrial

_LAST_TRIAL = LastTrial()


class SequentialLogit(Model[SequentialParts, SequentialResults]):
    """A binary response that may depend on the earlier ones.

    ``logit P(y[i] = 1) = Intercept + covariates + b * S[i - 1]``, where S sums the earlier
    responses, coded +1/2 and -1/2, with the given weights.

    Parameters
    ----------
    y : array_like or str
        Any two values or labels, in time order unless `order` is given. A missing response
        keeps its place in the sequence.
    exog : array_like, optional
        Numeric covariates. An intercept is added unless they already span one.
    weights : WeightScheme, Lags, callable, dict or None
        A dict gives one dependence parameter for each key. None leaves the history out.
    groups : array_like or column names, optional
        Separate sequences, in each of which the history starts afresh.
    intercepts : {"random", "common"}, optional
        With several sequences, a normal random intercept for each, or one for all. The default has
        random intercepts and, with a long memory and five or more subjects, a random b for each
        subject too. Giving either value, or any random term, keeps the model as written.
    order : array_like or column name, optional
        Numbers or dates that sort the trials within a sequence.
    gaps : {"ignore", "missing"}
        "missing" treats skipped values of `order` as missed trials.
    success : label, optional
        The response that counts as 1. By default the later in sort or category order.
    dependence : str, optional
        A formula, such as ``"~ condition"``, for how b varies between trials.
    lapse : bool or "asymmetric"
        Estimate a rate of lapses: ``P(1) = lapse + (1 - 2 lapse) expit(logit)``. "asymmetric"
        gives the floor and the ceiling a rate each.
    drift : bool or list of str
        The coefficients that wander slowly within each sequence, each as a latent AR(1). True is
        the intercept alone.
    start : {"fresh", "running"}
        "running" is for a process that was under way before the first trial, as in a panel. The
        first response is then taken as given, and the random intercept depends on it and on the
        covariates (Wooldridge 2005). Missed responses are summed over.
    link : {"logit", "probit", "cloglog"}
        The function of P(1) that is linear in the terms.
    guess : float, optional
        In a forced choice, where 1 is a right answer, the chance of guessing it:
        ``P(1) = guess + (1 - guess - lapse) expit(logit)``.

    See Also
    --------
    runs_test : The exact test, without a model.

    References
    ----------
    Fidler and de Jonge (1983). Testing for independence of binary responses. KM 12, 42-48.

    Examples
    --------
    >>> from binaryseq import SequentialLogit
    >>> res = SequentialLogit("0001111000011100000111110001").fit()
    >>> res.params.round(2).to_dict()
    {'Intercept': -0.05, 'b': 2.09}
    """

    _parts_class, _policy_class = SequentialParts, SequentialPolicy
    _results_class = SequentialResults

    def __init__(
        self,
        y: Any,
        exog: Any = None,
        weights: Any = _LAST_TRIAL,
        groups: Any = None,
        intercepts: Intercepts | None = None,
        *,
        order: Any = None,
        gaps: Gaps = "ignore",
        success: Any = None,
        dependence: str | None = None,
        lapse: Lapse = False,
        drift: Drift = False,
        start: Opening = "fresh",
        link: LinkName = "logit",
        guess: float | None = None,
    ) -> None:
        keys = groups, intercepts, order, gaps
        options = Options(weights, *keys, success, dependence, lapse, drift, start, link, guess)
        given = from_arrays(y, exog, options, dependence and caller_scope())
        parts = SequentialParts(*given)
        parts.check()
        super().__init__(with_default_slopes(parts))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        weights: Any = _LAST_TRIAL,
        groups: Any = None,
        intercepts: Intercepts | None = None,
        order: Any = None,
        gaps: Gaps = "ignore",
        success: Any = None,
        dependence: str | None = None,
        lapse: Lapse = False,
        drift: Drift = False,
        start: Opening = "fresh",
        link: LinkName = "logit",
        guess: float | None = None,
        eval_env: Any = None,
    ) -> SequentialLogit:
        """Build the model from a formula and a frame.

        Parameters
        ----------
        formula : str
            The response on the left, and the covariates on the right. ``lag(x, k=1)`` is x from k
            trials earlier. Random terms, such as ``(1 + b | subject)``, are written as in lme4,
            with ``b`` or a key of `weights` for the dependence.
        data : DataFrame
            A row for each trial, in pandas or polars.
        weights, groups, intercepts, order, gaps, success, dependence : any
            As for the class. They may name columns.
        lapse, drift, start, link, guess : optional
            As for the class.
        eval_env : int or EvalEnvironment, optional
            Where to look up names that are not columns; by default in the caller.

        Returns
        -------
        SequentialLogit
            The model, not yet fitted.

        Examples
        --------
        >>> from binaryseq import Cumulative, SequentialLogit
        >>> data = {"shot": list("HMMHHHMMHM"), "far": [0, 1, 1, 0, 1, 0, 0, 1, 0, 1]}
        >>> model = SequentialLogit.from_formula("shot ~ far", data, weights=Cumulative())
        >>> model.exog_names
        ['Intercept', 'far', 'b']
        """
        keys = groups, intercepts, order, gaps
        options = Options(weights, *keys, success, dependence, lapse, drift, start, link, guess)
        parts = SequentialParts(*from_formula(formula, data, options, caller_scope(eval_env)))
        parts.check()
        return cls.from_parts(with_default_slopes(parts))

    @property
    def endog(self) -> Array:
        """The responses as 0 and 1, with NaN where missing, in the order of the input rows."""
        return self.parts.data.by_row(self.parts.data.x)

    @property
    def exog(self) -> Array:
        """The covariates, then the history columns, in the order of the input rows."""
        return self.parts.data.exog(self.parts.predictor)

    def predict(
        self,
        params: Any,
        exog: Any = None,
        *,
        endog: Any = None,
        groups: Any = None,
        order: Any = None,
        effects: Effects = "sequence",
        which: Scale = "mean",
    ) -> pd.Series:
        """Give the probabilities at given parameters.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.
        exog, endog, groups, order, effects, which : optional
            As for `SequentialResults.predict`.

        Returns
        -------
        Series
            A value for each trial.
        """
        parts, fitted = self.parts, self.parts.fitted_effects
        data = parts.trials(exog, endog, groups, order, effects)
        estimate = Estimate.exact(parts.vector(params))
        return as_asked(
            predictions(parts.spec, data, fitted, effects, which, estimate), which
        ).predicted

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
        """Run `SequentialResults.exact_test` with no fit.

        Parameters
        ----------
        term, alternative, method, alpha, n_resamples, rng, n_jobs : optional
            As there.

        Returns
        -------
        HypothesisTest
            A constant response gives p = 1.
        """
        request = Request("score", alternative, method, alpha, n_resamples, rng, n_jobs)
        return self.parts.exact_test(term, request)
