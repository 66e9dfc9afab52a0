"""A fitted occupancy regression."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import Array, Seed, check_count, check_fraction, listing, run, simulations
from binaryseq.frames import as_frame, group_codes, key_columns, sides
from binaryseq.inference import Prediction, Region
from binaryseq.inference.fitting import Estimate, Setting
from binaryseq.report import Axes, Figure, Summary, Table
from occupancy.checks import Fits, Subject, Visits
from occupancy.detection import Detections
from occupancy.regression import plots
from occupancy.regression.inputs import site_values
from occupancy.regression.means import Means
from occupancy.regression.prediction import Target
from occupancy.results import OccupancyResultsBase, difference_series

if TYPE_CHECKING:
    from occupancy.regression.model import Occupancy  # noqa: F401


_STARTS = {
    "running": "Start: running. Detections were under way before a site's first visit, and during "
    "any that it missed.",
    "fresh": "Start: fresh. A site's history begins at its first visit, and leaves out any that it "
    "missed; psi is biased if detections were already under way.",
}


class OccupancyResults(OccupancyResultsBase["Occupancy"]):
    """What `Occupancy.fit` returns.

    The summary has Wald p-values and intervals on the logit scale, or likelihood ones where an
    estimate is infinite. ``conf_int(method="profile")`` profiles every parameter.

    Examples
    --------
    >>> from occupancy import Occupancy, to_long
    >>> seen = ["110", "010", "000", "011", "000", "100", "000", "000", "101", "000"] * 3
    >>> visits = to_long({"y": seen, "wet": ([1] * 5 + [0] * 5) * 3}, history="y")
    >>> res = Occupancy.from_formula("y ~ wet", visits, site="site").fit()
    >>> res.mean_occupancy(by="wet")["predicted"].round(2).tolist()
    [0.49, 0.73]
    """

    def predict(self, exog: Any = None, *, which: Target = "psi") -> pd.Series:
        """Give probabilities for new data, or for the model's own sites or visits.

        Parameters
        ----------
        exog : DataFrame, optional
            It needs only the columns that the prediction uses.
        which : {"psi", "p", "conditional"}
            "conditional" is each site's occupancy given its history, so new data must have a row
            for each visit. With weights, "p" is the long-run rate at the visit's covariates. After
            a fresh start it follows the history instead, or is that of a first visit if new data
            have no response.

        Returns
        -------
        Series
            A value for each site or visit.
        """
        return self.get_prediction(exog, which=which).predicted

    def get_prediction(self, exog: Any = None, *, which: Target = "psi") -> Prediction:
        """Predict with standard errors and intervals.

        Parameters
        ----------
        exog, which : optional
            As for `predict`.

        Returns
        -------
        Prediction
            A row for each site or visit.
        """
        predict = partial(self.model.parts.predictions, exog, which)
        return Region(self._coefficients).prediction(predict)

    def _prepare_predictions(self) -> None:
        for which in ("psi", "p") if self._estimate.flat.size else ():
            self.get_prediction(which=which).conf_int()

    def _samples(self, exog: Any, by: Any) -> Means:
        parts, frame = self.model.parts, None if exog is None else as_frame(exog)
        predict = partial(parts.predictions, frame, "psi")
        if frame is None:
            used, visits = parts.data.used, parts.data.visits
            given = [] if by is None else key_columns(parts.table(visits.index), by, "by")
            keys = [key[used] for key in site_values({k.name: k for k in given}, visits).values()]
        else:
            used = np.ones(len(frame), bool)
            keys = [] if by is None else key_columns(frame, by, "by")
            if (missing := np.isnan(predict(Estimate.exact(self._estimate.finite)).logit)).any():
                raise ValueError(
                    f"a covariate of occupancy is missing in row {listing(frame.index[missing])}"
                )
        codes, labels = np.where(used, 0, -1), pd.Index(["all"])
        if keys:
            codes[used], labels = group_codes(keys, "by")
        return Means(Region(self._coefficients), predict, codes, labels)

    def mean_occupancy(
        self, exog: Any = None, *, by: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Average psi over a set of sites, with an interval by the delta method.

        Where a site's psi is fitted as 0 or 1, the interval is from the profile likelihood.

        Parameters
        ----------
        exog : DataFrame, optional
            A row for each site. By default the sites in the fit.
        by : column or columns, optional
            Gives a row for each group.
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        return self._samples(exog, by).table(alpha)

    def difference(
        self, by: Any, exog: Any = None, *, levels: Any = None, alpha: float = 0.05
    ) -> pd.Series:
        """Estimate the first sample's mean occupancy less the second's, with an interval.

        The interval is Wald's, or the profile likelihood's where a site's psi is fitted as 0 or 1.

        Parameters
        ----------
        by : column or columns
            Marks the samples. Each mean is over the sample's own sites.
        exog : DataFrame, optional
            A row for each site. To adjust for covariates, pass the same sites in both samples.
        levels : pair, optional
            Picks and orders two samples.
        alpha : float
            One less the level of the interval.

        Returns
        -------
        Series
            ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        check_fraction("alpha", alpha)
        means = self._samples(exog, by)
        labels = means.labels
        levels = labels.tolist() if levels is None else list(levels)
        if len(levels) != 2 or not all(level in labels for level in levels):
            raise ValueError(f"levels= must pick two of the samples, {listing(labels)}")
        one, two = map(labels.get_loc, levels)
        return difference_series(means.difference(one, two, alpha), levels)

    def simulate(
        self, n_simulations: int = 1, *, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Draw a new result for each input row.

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
            A column for each simulation. Missed visits stay NaN, and so do visits that a missing
            covariate left out.
        """
        visits, likelihood = self.model.parts.data.visits, self.model.parts.likelihood
        draw = partial(likelihood.simulate, self._fitted.point)
        x = simulations(draw, n_simulations, likelihood.cost, rng, n_jobs)
        return pd.DataFrame(visits.by_row(x * visits.used).T, index=visits.index)

    def bootstrap(
        self, nrep: int = 999, *, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Refit to sites drawn with replacement. If the fit has clusters they are drawn whole.

        Parameters
        ----------
        nrep : int
            The number of draws.
        rng, n_jobs : optional
            As for `score_test`.

        Returns
        -------
        DataFrame
            A row of estimates for each draw. One that diverges in a draw is infinite there, so
            summarise the rows by their quantiles.
        """
        check_count("nrep", nrep)
        parts, setting = self.model.parts, Setting(self._fitted.setting.maintained)
        likelihood, scaling, point = parts.likelihood, parts.scaling, self._fitted.point

        def refit(weights: Array) -> Array:
            drawn = likelihood.take(np.sort(likelihood.units.repeat(weights)))
            fit = drawn.maximize(setting.maintained, point)
            return Estimate.of(drawn, fit, scaling, setting).coefficients(self._rows)[0]

        def task(items: range, generator: np.random.Generator) -> list[Array]:
            return list(map(refit, self._site_weights(np.zeros(self.nobs), len(items), generator)))

        found = run(task, nrep, 20_000 + likelihood.nobs, rng, n_jobs, "Bootstrap")
        return pd.DataFrame(np.concatenate(found), columns=parts.names)

    def _subject(self) -> Subject:
        likelihood, params = self.model.parts.likelihood, self._fitted.fit.params
        maintained = self._fitted.setting.maintained

        def refitted(visits: Detections, items: range, rng: np.random.Generator) -> Iterable[Fits]:
            source = likelihood if visits.predictor.remembers else visits
            batch = source.resample(params[0], len(items), rng)
            return batch.fixed(batch.maximize(maintained, params[0]).params) if batch.size else []

        return Subject(next(likelihood.fixed(params)), refitted, self.model.parts.data.times)

    def _visits(self) -> Visits:
        data, parameters = self.model.parts.data, self.model.parts.parameters
        visits, rows, site = data.visits, data.visits.position, data.visits.row_codes
        # Sites in different groups, such as years, need not share the effects of occasions.
        design = np.nan_to_num(data.design)
        binary = np.c_[np.zeros(len(design)), design[:, np.isin(design, (0, 1)).all(axis=0)]]
        stratum = np.unique(binary, axis=0, return_inverse=True)[1].ravel()
        y = np.where(visits.used, visits.x + 0.5, np.nan)
        offset = self._estimate.finite[parameters["covariates"]] @ visits.covariates + visits.offset
        times = None if data.times is None else data.times[rows]
        return Visits(site, times, y[rows], stratum[site], offset[rows])

    def plot_effect(
        self,
        variable: str,
        which: Literal["psi", "p", None] = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw psi or p against one covariate, with a band.

        Parameters
        ----------
        variable : str
            The covariate's column.
        which : {"psi", "p"}, optional
            By default psi, if its formula has the variable.
        at : dict, optional
            Values for other covariates, which are otherwise at their mean or first level.
        alpha : float
            One less the level of the intervals.
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        spec = self.model.parts.spec
        return plots.plot_effect(spec, self.get_prediction, variable, which, at or {}, alpha, ax)

    @property
    def _label(self) -> str:
        spec = self.model.parts.spec
        psi, p = (sides(design.formula)[1] for design in (spec.occupancy, spec.detection_design))
        return f"psi({psi}) p({', '.join(filter(None, [p, spec.detection.weights]))})"

    def _describe(self, response: str, names: list[str], alpha: float) -> Summary:
        spec = self.model.parts.spec
        facts = [
            ("Response:", response),
            ("Sites:", f"{spec.nobs:,}"),
            ("Detected:", f"{spec.detected:,} (naive psi {spec.detected / spec.nobs:.3f})"),
            ("Visits:", f"{spec.detection.nobs:,}"),
            ("Detections:", f"{spec.detections:,}"),
            *self._fit_facts(),
        ]
        facts.insert(-2, ("AICc:", f"{self.aicc:.3f}"))
        table, notes = self._coefficients.table(names, alpha)
        if spec.detection.schemes:
            notes.insert(0, _STARTS["fresh" if spec.past is None else "running"])
        notes.insert(0, f"Model: {self._label}, with logit links.")
        return Summary("Occupancy regression", [Table.facts(facts), table], notes)
