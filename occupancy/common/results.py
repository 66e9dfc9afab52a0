"""What the results of all occupancy models share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Alternative, Array, Seed
from binaryseq.inference import Model, Plan, PowerCurve, Results, Study, StudyPower
from binaryseq.inference.testing import GoodnessOfFit, HypothesisTest, Request, resampling
from occupancy.checks import (
    Discrepancy,
    SiteCounts,
    Subject,
    Visits,
    goodness_of_fit,
    independence_test,
    quantile_residuals,
)


class OccupancyResultsBase[ModelT: Model[Any, Any]](Results[ModelT]):
    """The base of every occupancy model's results."""

    @abstractmethod
    def _subject(self) -> Subject:
        """Give what `goodness_of_fit` checks."""

    @abstractmethod
    def _visits(self) -> Visits:
        """Give what `independence_test` exchanges."""

    @abstractmethod
    def _study(self, sites: int | None, visits: int | None) -> Study:
        """Give what `power` simulates."""

    @abstractmethod
    def _outcomes(self) -> tuple[pd.Series, Array]:
        """Give what the model expects of each recorded result, and those results."""

    @abstractmethod
    def _site_counts(self) -> SiteCounts:
        """Give what `quantile_residuals` ranks."""

    @property
    def fittedvalues(self) -> pd.Series:
        """Each visit's chance of a detection, psi times p, as unmarked's ``fitted``.

        A row that holds a site's count has the expected count.
        """
        return self._outcomes()[0].rename("fitted")

    @property
    def resid(self) -> pd.Series:
        """The results less `fittedvalues`; NaN where there was no visit."""
        expected, observed = self._outcomes()
        return (observed - expected).rename("resid")

    def quantile_residuals(
        self, *, n_simulations: int = 999, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Give each site's randomised quantile residuals, which are standard normal under the fit.

        Plot them against a covariate: a trend or a bend shows which formula lacks it.

        Parameters
        ----------
        n_simulations : int
            The surveys among which each site is ranked.
        rng, n_jobs : optional
            As for `score_test`. Try a few seeds, since ties are broken at random.

        Returns
        -------
        DataFrame
            A row for each site that was visited. ``occupancy`` is for whether it had a detection.
            ``detection`` is for their number given at least one, and otherwise NaN.
        """
        self.model.parts.require_fixed_covariates()
        return quantile_residuals(self._site_counts(), n_simulations, rng, n_jobs)

    def power(
        self,
        hypothesis: Any = None,
        *,
        params: Mapping[str, float] | None = None,
        sites: Any = None,
        visits: Any = None,
        alternative: Alternative = "two-sided",
        alpha: float = 0.05,
        n_simulations: int = 500,
        n_resamples: int = 199,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> StudyPower | PowerCurve:
        """Plan a survey like this one, by simulating its default test.

        Parameters
        ----------
        hypothesis : str, array_like or (R, q), optional
            As for `score_test`.
        params : dict, optional
            True values that differ from the estimates. If a covariate does not reach 0, its new
            slope turns about its value nearest to 0, such as the first year, unless the intercept
            is given too.
        sites : int or list of int, optional
            The places, each a copy of one of the pilot's with all its years. For two samples, the
            sites in each.
        visits : int or list of int, optional
            Those to each site in each year, whose covariates are cut short or repeated.
        alternative, alpha : optional
            As for `score_test`.
        n_simulations : int
            The surveys at each size: so many for the power, and as many for the size of the test.
        n_resamples, rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        StudyPower or PowerCurve
            The second, which has ``plot()``, if a size is a list.

        Examples
        --------
        >>> from occupancy import TwoSampleOccupancy
        >>> res = TwoSampleOccupancy.from_totals((27, 14), 3, (23, 10), (42, 18)).fit()
        >>> curve = res.power(params={"psi[2]": 0.5}, sites=[10, 100], n_simulations=50)
        >>> (curve["power"] > 0.8).tolist()
        [False, True]
        """
        request = Request("score", alternative, "auto", alpha, n_resamples, rng, n_jobs)
        plan = Plan(self._fitted, self.model.policy, hypothesis, params, request, n_simulations)
        return plan.power(self._study, self._failed, sites=sites, visits=visits)

    def goodness_of_fit(
        self,
        statistic: Discrepancy = "auto",
        *,
        alpha: float = 0.05,
        n_resamples: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> GoodnessOfFit:
        """Set the detection histories against simulations from the fit, and estimate c-hat.

        Visits are taken in the model's `order`; without one, by a column named ``visit``, or else
        in row order.

        Parameters
        ----------
        statistic : str
            "mackenzie-bailey" compares whole histories, within cohorts of sites that missed the
            same visits. "heterogeneity" looks for a p that differs between sites, "clumping" for
            detections that the next visit repeats, and "frequencies" at the sites' numbers of
            detections; "combined" sums those three. "auto" is MacKenzie and Bailey's with up to
            12 visits a site, and otherwise the combined one.
        alpha, n_resamples, rng, n_jobs : optional
            As for `score_test`. Each simulation is refitted. By default there are 999, or for large
            data as few as 199 once the verdict is clear.

        Returns
        -------
        GoodnessOfFit
            Its ``name`` says which statistic decides, and ``statistics`` has the others too.

        Examples
        --------
        >>> from occupancy import TwoSampleOccupancy
        >>> clumped = ["111000", "000111", "001110", "110000", "000011", "000000"] * 3
        >>> check = TwoSampleOccupancy(clumped, clumped).fit().goodness_of_fit(n_resamples=99)
        >>> check.name, check.statistics["pvalue"]["clumping"].item()
        ('MacKenzie-Bailey goodness of fit', 0.01)
        """
        self._require_checkable()
        subject = self._subject()
        request = resampling(n_resamples, subject.fitted[0].cost, alpha, rng, n_jobs)
        return goodness_of_fit(subject, statistic, request)

    def independence_test(
        self,
        *,
        alternative: Alternative = "two-sided",
        alpha: float = 0.05,
        n_resamples: int = 999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> HypothesisTest:
        """Test the assumption that a detection does not depend on the visit before.

        The statistic counts detections that are followed by another. The test conditions on each
        site's total and, within samples, on each occasion's total, so it holds its level when p
        varies by site or by visit. Visits are ordered as for `goodness_of_fit`.

        Parameters
        ----------
        alternative : {"two-sided", "greater", "less"}
            "greater" means that detections come in clumps.
        alpha, n_resamples, rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        HypothesisTest
            Undefined if the totals leave nothing to exchange.

        Examples
        --------
        >>> from occupancy import TwoSampleOccupancy
        >>> clumped = ["111000", "000111", "001110", "110000", "000011", "000000"] * 3
        >>> TwoSampleOccupancy.from_histories(clumped, clumped).fit().independence_test().reject
        True
        """
        request = Request("score", alternative, "resample", alpha, n_resamples, rng, n_jobs)
        return independence_test(self._visits(), request)

    def _site_weights(self, strata: Array, size: int, rng: np.random.Generator) -> Array:
        """Count how often each site is drawn: within strata, or by whole units if any."""
        if (units := self._fitted.units) is not None:
            count = units.count
            return rng.multinomial(count, np.full(count, 1 / count), size)[:, units.codes]
        weights = np.empty((size, len(strata)), dtype=np.int64)
        for stratum in np.unique(strata):
            count = int((strata == stratum).sum())
            weights[:, strata == stratum] = rng.multinomial(count, np.full(count, 1 / count), size)
        return weights
