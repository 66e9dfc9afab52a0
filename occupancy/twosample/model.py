"""The two-sample occupancy model."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference import Model
from binaryseq.tables import caller_scope
from occupancy.twosample import inputs
from occupancy.twosample.parts import TwoSampleParts
from occupancy.twosample.policy import TwoSamplePolicy
from occupancy.twosample.results import Probability, TwoSampleResults, wanted_parameters


class TwoSampleOccupancy(Model[TwoSampleParts, TwoSampleResults]):
    """Occupancy psi and detection probability p in each of two samples.

    The parameters are probabilities, in the order ``psi[A]``, ``p[A]``, ``psi[B]``, ``p[B]``. The
    default null is equal occupancy, with each sample keeping its own p.

    Parameters
    ----------
    y1, y2 : array_like
        Sites by visits, or a string such as ``01-0`` for each site. NaN is no visit, and any
        count above 0 is a detection.
    labels : pair, optional
        Names for the samples; by default 1 and 2.

    See Also
    --------
    Occupancy : Any number of samples, and covariates.

    References
    ----------
    Karavarsamis, Guillera-Arroita, Huggins and Morgan. How can the score test be consistent?
    arXiv:1805.05002.

    Examples
    --------
    >>> from occupancy import TwoSampleOccupancy
    >>> model = TwoSampleOccupancy.from_totals(
    ...     sites=(27, 14), visits=3, detected=(23, 10), detections=(42, 18)
    ... )
    >>> model.fit().params.round(3).to_dict()
    {'psi[1]': 0.934, 'p[1]': 0.555, 'psi[2]': 0.79, 'p[2]': 0.543}
    """

    _parts_class, _policy_class = TwoSampleParts, TwoSamplePolicy
    _results_class = TwoSampleResults

    def __init__(self, y1: Any, y2: Any, *, labels: Any = None) -> None:
        super().__init__(TwoSampleParts(*inputs.from_histories(y1, y2, labels)))

    @classmethod
    def from_histories(cls, y1: Any, y2: Any, *, labels: Any = None) -> TwoSampleOccupancy:
        """Build the model from each sample's table of sites by visits, as the class does.

        Parameters
        ----------
        y1, y2, labels : any
            As there.

        Returns
        -------
        TwoSampleOccupancy
            The model, not yet fitted.

        Examples
        --------
        >>> from occupancy import TwoSampleOccupancy
        >>> TwoSampleOccupancy.from_histories([[1, 0, 1], [0, 0, None]], ["110", "000"]).nobs
        4
        """
        return cls(y1, y2, labels=labels)

    @classmethod
    def from_totals(
        cls, sites: Any, visits: Any, detected: Any, detections: Any, *, labels: Any = None
    ) -> TwoSampleOccupancy:
        """Build the model from totals, each a pair or one number for both samples.

        Parameters
        ----------
        sites : int or pair
            Sites that were visited.
        visits : int or pair
            Visits to each site.
        detected : int or pair
            Sites with at least one detection.
        detections : int or pair
            Visits with a detection.
        labels : pair, optional
            Names for the samples; by default 1 and 2.

        Returns
        -------
        TwoSampleOccupancy
            The model, not yet fitted.
        """
        given = inputs.from_totals(sites, visits, detected, detections, labels)
        return cls.from_parts(TwoSampleParts(*given))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        site: Any = None,
        visits: Any = None,
        order: Any = None,
        eval_env: Any = None,
    ) -> TwoSampleOccupancy:
        """Build the model from a frame and a formula such as ``"y ~ year"``.

        Parameters
        ----------
        formula : str
            The right side is the column that marks the samples, in sort or category order.
        data : DataFrame
            A row for each visit or site, in pandas or polars.
        site : column or columns
            For a row for each visit. Labels that occur in both samples make the samples paired.
        visits : column or int
            For a row for each site, when the response counts its detections.
        order : column, optional
            The time of each visit, for the checks of fit and to catch duplicate rows.
        eval_env : int or EvalEnvironment, optional
            Where to look up names that are not columns; by default in the caller.

        Returns
        -------
        TwoSampleOccupancy
            The model, not yet fitted.

        Examples
        --------
        >>> from occupancy import TwoSampleOccupancy
        >>> data = {"seen": [2, 0, 1, 3, 0, 0], "year": [2001] * 3 + [2002] * 3}
        >>> TwoSampleOccupancy.from_formula("seen ~ year", data, visits=3).exog_names
        ['psi[2001]', 'p[2001]', 'psi[2002]', 'p[2002]']
        """
        given = inputs.from_formula(formula, data, site, visits, order, caller_scope(eval_env))
        return cls.from_parts(TwoSampleParts(*given))

    @property
    def endog(self) -> Array:
        """The detections at each site, or in each sample if only totals were given."""
        counts = self.parts.data.counts
        return (self.parts.spec.detections if counts is None else counts).copy()

    @property
    def exog(self) -> Array:
        """Indicators of the two samples, for the rows of `endog`."""
        return np.eye(2) if self.parts.data.sample is None else np.eye(2)[self.parts.data.sample]

    def predict(self, params: Any, exog: Any = None, *, which: Probability = "psi") -> pd.Series:
        """Give the probabilities at given parameters.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.
        exog, which : optional
            As for `TwoSampleResults.predict`.

        Returns
        -------
        Series
            A value for each sample or label.
        """
        positions, index = wanted_parameters(self.parts.spec, exog, which)
        values = self.parts.vector(params)[positions]
        if which == "linear":
            return pd.Series(special.logit(values), index, name="linear")
        return pd.Series(values, index, name="predicted")
