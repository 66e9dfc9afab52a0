"""A layer of `SequentialResults`: fitted values, predictions and the groups' own effects."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.effects import GroupResults
from binaryseq.inference import Boundary, Model, Prediction, Results, as_asked
from binaryseq.sequential.core import Effects, Scale, drift_table, predictions
from binaryseq.series import LINKS


class Predictions[ModelT: Model[Any, Any]](Results[ModelT], GroupResults):
    """What a fit says of single trials and"""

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

    def drift_path(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the drifting intercept at each trial, from all the trials of its sequence.

        Parameters
        ----------
        alpha : float
            One less the level of the pointwise band.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``, random intercepts included.
        """
        return drift_table(self.model.parts, self._estimate, alpha)
