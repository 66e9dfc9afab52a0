"""The occupancy regression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference import Model, as_asked
from binaryseq.inference.fitting import Estimate
from binaryseq.series import Gaps, LinkName
from binaryseq.tables import caller_scope
from occupancy.detection import Start
from occupancy.regression.core import (
    Known,
    RegressionParts,
    RegressionPolicy,
    Spec,
    read_regression,
    with_false_positives,
)
from occupancy.regression.results import OccupancyResults


class VisitModel[PartsT: RegressionParts, ResultsT: OccupancyResults](Model[PartsT, ResultsT]):
    """The base of the models that are built from formulas and a row for each visit."""

    @classmethod
    def from_formula(cls, formula: str, data: Any, *others: str, **options: Any) -> Self:
        """Build the model, as the class does.

        Parameters
        ----------
        formula, data, *others, **options : any
            As there; `site` is required.

        Returns
        -------
        Model
            The model, not yet fitted.
        """
        build: Callable[..., Self] = cls
        return build(formula, data, *others, **options)

    @property
    def endog(self) -> Array:
        """The result of each input row: 0, 1, 2 if it is certain, or NaN for no visit."""
        return self.parts.data.visits.by_row(self.parts.data.visits.x)

    @property
    def exog(self) -> Array:
        """The columns of occupancy and then of detection, for each input row."""
        data = self.parts.data
        by_visit = data.visits.exog(self.parts.predictor)
        return np.hstack([self.parts.site_columns(), by_visit])

    def predict(self, params: Any, exog: Any = None, *, which: str = "psi") -> pd.Series:
        """Give the probabilities at given parameters.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.
        exog, which : optional
            As for `OccupancyResults.predict`.

        Returns
        -------
        Series
            A value for each site or visit.
        """
        estimate = Estimate.exact(self.parts.vector(params))
        known = Known(self.parts.fitted_effects)
        return as_asked(self.parts.predictions(exog, which, estimate, known), which).predicted


class Occupancy(VisitModel[RegressionParts, OccupancyResults]):
    """Single-season occupancy, with logistic regressions for psi and for p.

    The parameters are ``psi:<term>``, then ``p:<term>``, then those of any random terms. The
    default null is that all sites have the same occupancy.

    Parameters
    ----------
    formula : str
        The result of each visit on the left, and the site covariates of psi on the right. A
        count above 1 is a detection; NaN, ``NA``, ``-`` and ``.`` are no visit.
    data : DataFrame
        A row for each visit, in pandas or polars. `to_long` makes one from a wide table.
    detection : str
        The formula for p, with site or visit covariates. Either formula may have random terms as in
        lme4, crossed or nested and with slopes: ``(1 | region)``, ``(1 | observer)``,
        ``(1 | site)`` for a p that differs between sites, or ``(0 + C(year) | site)`` for one whose
        SD differs between samples.
    site : column or columns
        What identifies a site. A plot surveyed in two years is two sites: ``["plot", "year"]``.
        The first column then gives the independent units.
    order : column, optional
        Numbers or dates that put a site's visits in time order. Duplicates are an error.
    weights : WeightScheme or dict, optional
        Lets a detection depend on the earlier ones at its site, through ``p:b``. Needs `order`.
    dependence : str, optional
        A formula of site covariates, such as ``"~ C(year)"``, for how ``p:b`` varies.
    start : {"running", "fresh"}, optional
        With `weights`. "running", the default, takes detections to have been under way before
        the first visit and during missed ones. "fresh" puts each of these halfway between a hit
        and a miss; it is the default only for weights with no steady state, such as `Cumulative`.
    gaps : {"ignore", "missing"}
        "missing" treats skipped values of `order` as missed visits.
    link, detection_link : {"logit", "probit", "cloglog"}
        Those of psi and of p. With "cloglog", an offset of log(area) or log(effort) makes the
        rest of the formula a rate.
    offset, detection_offset : column or array_like, optional
        Added to the linear predictors. ``offset(...)`` in a formula does the same.
    false_positive : str, optional
        The formula for the logit of a detection at an empty site, whose parameters are
        ``fp:<term>``. That is taken to be rarer than one at an occupied site.
    certain : column, optional
        With `false_positive`, it marks the detections that cannot be false. ``certain:Intercept``
        is the logit of their share of the true ones.
    eval_env : int or EvalEnvironment, optional
        Where to look up names that are not columns; by default in the caller.

    See Also
    --------
    TwoSampleOccupancy : Two samples with no covariates, on the probability scale.

    References
    ----------
    Karavarsamis, Guillera-Arroita, Huggins and Morgan. How can the score test be consistent?
    arXiv:1805.05002.

    Examples
    --------
    >>> from occupancy import Occupancy, to_long
    >>> visits = to_long({"y": ["110", "010", "000", "011", "000", "000", "100"]}, history="y")
    >>> Occupancy.from_formula("y ~ 1", visits, site="site").fit().params.round(2).to_dict()
    {'psi:Intercept': 1.09, 'p:Intercept': -0.48}
    """

    _parts_class, _policy_class = RegressionParts, RegressionPolicy
    _results_class = OccupancyResults

    def __init__(
        self,
        formula: str,
        data: Any,
        detection: str = "~ 1",
        *,
        site: Any,
        order: Any = None,
        weights: Any = None,
        dependence: str | None = None,
        start: Start = None,
        gaps: Gaps = "ignore",
        link: LinkName = "logit",
        detection_link: LinkName = "logit",
        offset: Any = None,
        detection_offset: Any = None,
        false_positive: str | None = None,
        certain: str | None = None,
        eval_env: Any = None,
    ) -> None:
        scope = caller_scope(eval_env)
        given = Spec, (formula, detection), data, scope, (link, detection_link)
        options = {"site": site, "order": order, "gaps": gaps, "weights": weights, "start": start}
        found = read_regression(
            *given, offsets=(offset, detection_offset), dependence=dependence, **options
        )
        super().__init__(
            self._parts_class(*with_false_positives(found, false_positive, certain, scope))
        )
        self.parts.check()
