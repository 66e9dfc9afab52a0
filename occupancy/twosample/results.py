"""A fitted two-sample model."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import (
    Array,
    IntervalMethod,
    Method,
    Seed,
    check_count,
    check_option,
    listing,
    run,
    simulations,
)
from binaryseq.inference import Boundary, Departures, Prediction, Study, as_asked, from_probability
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import Coefficients, HypothesisTest, Request
from binaryseq.report import Axes, Figure, Summary, Table, canvas, level_ticks, literal
from binaryseq.tables import as_frame, completed, left_side, match
from occupancy.checks import SiteCounts, Subject, Visits
from occupancy.common import OccupancyResultsBase
from occupancy.twosample.checks import subject, two_sample_departures
from occupancy.twosample.groups import TwoGroups
from occupancy.twosample.inputs import Spec
from occupancy.twosample.pairs import EQUAL, Pairs
from occupancy.twosample.planned import planned_samples
from occupancy.twosample.summary import two_sample_summary
from occupancy.twosample.totals import Totals

if TYPE_CHECKING:
    from occupancy.twosample.model import TwoSampleOccupancy  # noqa: F401

type Probability = Literal["psi", "p", "linear"]


def wanted_parameters(spec: Spec, exog: Any, which: Probability) -> tuple[Array, pd.Index]:
    """Find the parameter that each row of a prediction is, and the rows' labels."""
    check_option("which", which, Probability)
    if exog is None:
        wanted = pd.Series(spec.labels, index=pd.Index(spec.labels, name=spec.factor))
    elif isinstance(exog, dict) or hasattr(exog, "columns"):
        scope = completed(spec.scope, spec.factor)
        wanted = left_side(spec.rule or spec.factor, as_frame(exog), scope).response()
    else:
        wanted = pd.Series(exog)
    sample = match(wanted.tolist(), spec.labels)
    if (sample < 0).any():
        unknown = listing(wanted[sample < 0].unique())
        raise ValueError(f"{unknown} is not one of the samples, {listing(spec.labels)}")
    return 2 * sample + (which == "p"), wanted.index


class TwoSampleResults(OccupancyResultsBase["TwoSampleOccupancy"]):
    """What `TwoSampleOccupancy.fit` returns.

    Examples
    --------
    >>> from occupancy import TwoSampleOccupancy
    >>> res = TwoSampleOccupancy.from_totals(50, 3, (35, 14), (60, 22)).fit()
    >>> test = res.score_test(information="observed", rule="modified")
    >>> round(test.statistic, 3), test.reject
    (-10.788, True)
    """

    def difference(self, alpha: float = 0.05, *, method: IntervalMethod = "auto") -> pd.Series:
        """Estimate the first sample's psi less the second's.

        Parameters
        ----------
        alpha, method : optional
            As for `conf_int`.

        Returns
        -------
        Series
            ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``. The default interval inverts
            `score_test`.

        Examples
        --------
        >>> from occupancy import TwoSampleOccupancy
        >>> res = TwoSampleOccupancy.from_totals((27, 14), 3, (23, 10), (42, 18)).fit()
        >>> res.difference().round(2).tolist()
        [0.14, 0.17, -0.22, 0.48]
        """
        return self._groups(method).difference(np.eye(2), alpha)

    def _groups(self, method: IntervalMethod = "auto") -> TwoGroups:
        return TwoGroups(self._coefficients, pd.Index(self.model.parts.names[::2]), method)

    def ratio(self, alpha: float = 0.05, *, method: IntervalMethod = "auto") -> pd.Series:
        """Estimate the first sample's psi over the second's.

        Parameters
        ----------
        alpha, method : optional
            As for `conf_int`.

        Returns
        -------
        Series
            The entries of `difference`. ``100 * (ratio - 1)`` is the percentage change from the
            second sample to the first. The interval excludes 1 just when the difference's
            excludes 0.

        Examples
        --------
        >>> from occupancy import TwoSampleOccupancy
        >>> res = TwoSampleOccupancy.from_totals((27, 14), 3, (23, 10), (42, 18)).fit()
        >>> res.ratio().round(2).tolist()
        [1.18, 0.25, 0.79, 1.93]
        """
        return self._groups(method).ratio(np.eye(2), alpha)

    def equivalence_test(
        self,
        margin: float,
        *,
        alpha: float = 0.05,
        method: Method = "auto",
        n_resamples: int = 999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> HypothesisTest:
        """Test that the two psi are within a margin of each other, by two one-sided score tests.

        Parameters
        ----------
        margin : float
            The largest difference that does not matter, such as 0.1.
        alpha, method, n_resamples, rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        HypothesisTest
            It rejects when the difference is shown to be smaller than the margin.
        """
        request = Request("score", "two-sided", method, alpha, n_resamples, rng, n_jobs)
        return self._groups().equivalence(np.eye(2), margin, request)

    def pairwise(self, by: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Give `difference` and the default test as a table, like the other models' `pairwise`.

        Parameters
        ----------
        by : column, optional
            That which marks the samples.
        alpha : float
            One less the level of the interval.

        Returns
        -------
        DataFrame
            One row, whose ``pvalue`` needs no adjustment.
        """
        spec = self.model.parts.spec
        if by is not None and by != spec.factor:
            raise ValueError(f"the samples are marked by {spec.factor!r}, and not by {by!r}")
        labels = pd.Index(spec.labels, tupleize_cols=False)
        return TwoGroups(self._coefficients, labels).pairwise(alpha)

    def predict(self, exog: Any = None, *, which: Probability = "psi") -> pd.Series:
        """Give each sample's psi or p.

        Parameters
        ----------
        exog : list or DataFrame, optional
            Samples' labels; by default the two samples.
        which : {"psi", "p", "linear"}
            Occupancy, the probability of detection, or the logit of occupancy.

        Returns
        -------
        Series
            A value for each label.
        """
        return self.get_prediction(exog, which=which).predicted

    def get_prediction(self, exog: Any = None, *, which: Probability = "psi") -> Prediction:
        """Predict with standard errors and intervals.

        Parameters
        ----------
        exog, which : optional
            As for `predict`.

        Returns
        -------
        Prediction
            A row for each label, with the interval that `conf_int` gives it.
        """
        positions, index = wanted_parameters(self.model.parts.spec, exog, which)
        rows = self._rows[positions]

        def predict(estimate: Estimate) -> Prediction:
            found = from_probability(*estimate.coefficients(rows), index)
            loose = np.isinf(found.logit) & ~self._fitted.fixed(rows)
            return replace(found, gradient=rows, loose=loose, df=estimate.least_df(rows))

        def inverted(alpha: float) -> Array:
            return special.logit(self.conf_int(alpha).to_numpy()[positions])

        found = Boundary(self._coefficients).prediction(predict)
        has_data = self.model.parts.stored is not None
        return as_asked(replace(found, inverted=inverted if has_data else None), which)

    def _outcomes(self) -> tuple[pd.Series, Array]:
        data, (psi, p) = self.model.parts.data, self._estimate.point.reshape(2, 2).T
        sample, visits, counts = data.by_site("fittedvalues")
        site, index = data.row_site if data.y is None else data.site, data.result_index
        expected = (psi * p)[sample] * (visits if data.y is None else 1)
        observed = np.r_[counts, np.nan][site] if data.y is None else data.y
        return pd.Series(np.r_[expected, np.nan][site], index), observed

    def _site_counts(self) -> SiteCounts:
        parts, counts = self.model.parts, self.model.parts.data.by_site("quantile_residuals")[2]
        draw = partial(parts.likelihood.draw_sites, self._estimate.point)
        return SiteCounts(parts.data.labels, counts, draw, len(counts))

    def simulate(
        self, n_simulations: int = 1, *, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Draw new data in the form of the input.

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
            A column for each simulation. For a formula the rows are those of the data. For
            histories they are (site, visit), with the first sample's sites first. For totals they
            are each sample's ``detected`` and ``detections``.
        """
        parts, data, params = self.model.parts, self.model.parts.data, self._estimate.point
        spec, (psi, p) = parts.spec, params.reshape(2, 2).T

        def draw(size: int, source: np.random.Generator) -> Array:
            if data.sample is None or data.row_site is None:
                samples = zip(spec.sites, psi, p, strict=True)
                drawn = [Totals.drawn(*one, spec.visits, size, source) for one in samples]
                return np.array([t.detected for t in drawn] + [t.detections for t in drawn], int).T
            if data.y is None:
                counts = parts.likelihood.draw_sites(params, size, source)
                return np.where(data.row_site < 0, np.nan, counts[:, data.row_site])
            occupied = source.random((size, len(data.sample))) < psi[data.sample]
            seen = source.random((size, len(data.y))) < p[data.sample][data.site]
            return np.where(np.isnan(data.y), np.nan, seen & occupied[:, data.site])

        if (index := data.result_index) is None:
            index = pd.MultiIndex.from_product([["detected", "detections"], spec.labels])
        return pd.DataFrame(
            simulations(draw, n_simulations, len(index), len(index), rng, n_jobs).T, index
        )

    def bootstrap(
        self, nrep: int = 999, *, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Refit to sites drawn with replacement: within samples, or as whole units if any.

        Parameters
        ----------
        nrep : int
            The number of draws.
        rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        DataFrame
            A row of estimates for each draw. A sample that comes out with no detections has NaN.
        """
        check_count("nrep", nrep)
        spec = self.model.parts.spec
        sample, visits, counts = self.model.parts.data.by_site("bootstrap")
        maintained, kind = self._fitted.setting.maintained, np.searchsorted(spec.visits, visits)
        cell = np.eye(spec.sites.size)[sample * len(spec.visits) + kind]

        def task(items: range, generator: np.random.Generator) -> Array:
            weights = self._site_weights(sample, len(items), generator)
            sums = (weights * values @ cell for values in (1, counts > 0, counts))
            sites, detected, detections = (part.reshape(2 * len(items), -1) for part in sums)
            totals = Totals.of(sites, detected, detections.sum(axis=1), spec.visits)
            rows = np.arange(0, len(totals), 2)
            batch = Pairs.of(totals[rows], totals[rows + 1], spec.sites)
            identified = batch.identified.T.repeat(2, axis=1)
            return np.where(identified, batch.maximize(maintained).params, np.nan)

        cost = len(cell) + self.model.parts.likelihood.cost
        parts = run(task, nrep, cost, rng, n_jobs, "Bootstrap")
        return pd.DataFrame(np.concatenate(parts), columns=self.model.parts.names)

    def plot(self, alpha: float = 0.05, ax: Axes | None = None) -> Figure:
        """Draw each sample's occupancy and detection probability with intervals.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        spec, (figure, ax) = self.model.parts.spec, canvas(ax)
        values, ends = self.params.to_numpy(), self.conf_int(alpha).to_numpy()
        for j, (name, shift) in enumerate((("occupancy, psi", -0.08), ("detection, p", 0.08))):
            (points,) = ax.plot(np.arange(2) + shift, values[j::2], "os"[j], label=name)
            ax.vlines(np.arange(2) + shift, *ends[j::2].T, color=points.get_color())
        naive = spec.detected.sum(axis=1) / spec.sites.sum(axis=1)
        ax.plot(np.arange(2) - 0.16, naive, "x", color="grey", label="naive occupancy")
        level_ticks(ax, spec.labels)
        ax.set(ylim=(0, 1.03), xlabel=literal(spec.factor))
        ax.set_ylabel(f"probability, with {100 * (1 - alpha):g}% interval")
        ax.legend()
        return figure

    def _study(self, sites: int | None, visits: int | None) -> Study:
        return planned_samples(self._fitted, sites, visits)

    @property
    def _departures(self) -> Departures:
        return two_sample_departures(self._fitted)

    def _subject(self) -> Subject:
        parts, maintained = self.model.parts, self._fitted.setting.maintained
        return subject(parts.data, parts.likelihood, self._estimate.point, maintained)

    def _visits(self) -> Visits:
        return self.model.parts.data.by_visit("independence_test")

    @property
    def _model_text(self) -> str:
        spec = self.model.parts.spec
        first, second = spec.sites.sum(axis=1)
        return (
            f"We compared the occupancy of two samples, of {first:,} and {second:,} sites, with a "
            "zero-inflated binomial model (MacKenzie et al. 2002) in which each has its own "
            "probability of detection (Karavarsamis et al. 2018)."
        )

    def _method_rows(self) -> pd.DataFrame:
        source, names, rows = self._coefficients, self.model.parts.names, self.summary_frame()
        own = [source.pvalue(EQUAL.matrix[0])[1], source.interval(EQUAL.matrix[0], 0.05)[2]]
        difference = pd.DataFrame([own], [f"{names[0]} - {names[2]}"], ["test", "interval"])
        return pd.concat([difference, rows[["test", "interval"]]])

    @property
    def _label(self) -> str:
        names, spec = self.model.parts.names, self.model.parts.spec
        return self._fitted.restriction.describe(names) or f"{spec.response} ~ {spec.factor}"

    def _describe(
        self, source: Coefficients, response: str, names: list[str], alpha: float
    ) -> Summary:
        spec = self.model.parts.spec
        facts = [("Response:", response), ("Samples:", spec.factor), ("Sites:", f"{spec.nobs:,}")]
        facts += [("Visits:", f"{int((spec.sites @ spec.visits).sum()):,}"), *self._fit_facts()]
        return two_sample_summary(spec, source, Table.facts(facts), names, alpha)
