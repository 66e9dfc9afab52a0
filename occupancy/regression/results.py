"""A fitted occupancy regression."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, Seed, check_count, listing, run, simulations
from binaryseq.effects import GroupResults
from binaryseq.inference import SUPREMUM, Boundary, Departures, Prediction, Study, as_asked
from binaryseq.inference.fitting import Estimate, Setting
from binaryseq.inference.testing import Coefficients, HypothesisTest, Request
from binaryseq.likelihood.latent import TRIALS
from binaryseq.report import Axes, Figure, Summary, Table
from binaryseq.tables import as_frame, group_codes, key_columns, sides
from occupancy.checks import Fits, SiteCounts, Subject, Visits
from occupancy.common import OccupancyResultsBase
from occupancy.detection import Detections
from occupancy.regression import plots
from occupancy.regression.core import (
    Known,
    RegressionParts,
    planned_survey,
    site_values,
)
from occupancy.regression.diagnosis import OccupancyDepartures
from occupancy.regression.means import Means
lazy from occupancy.regression.model import Occupancy  # which imports this module

_STARTS = {
    "running": "Start: running. Detections were under way before a site's first visit, and during "
    "any that it missed.",
    "fresh": "Start: fresh. A site's history begins at its first visit, and leaves out any that it "
    "missed; psi is biased if detections were already under way.",
}


class OccupancyResults(OccupancyResultsBase["Occupancy"], GroupResults):
    """What `Occupancy.fit` returns.

    The summary has each coefficient's score test, and the interval that inverts it.
    ``conf_int(method="profile")`` profiles every parameter.

    Examples
    --------
    >>> from occupancy import Occupancy, to_long
    >>> seen = ["110", "010", "000", "011", "000", "100", "000", "000", "101", "000"] * 3
    >>> visits = to_long({"y": seen, "wet": ([1] * 5 + [0] * 5) * 3}, history="y")
    >>> res = Occupancy.from_formula("y ~ wet", visits, site="site").fit()
    >>> res.mean_occupancy(by="wet")["predicted"].round(2).tolist()
    [0.49, 0.73]
    """

    def predict(self, exog: Any = None, *, which: str = "psi") -> pd.Series:
        """Give probabilities for new data, or for the model's own sites or visits.

        Parameters
        ----------
        exog : DataFrame, optional
            It needs only the columns that the prediction uses.
        which : {"psi", "p", "conditional", "linear"}
            "conditional" is each site's occupancy given its history, so new data must have a row
            for each visit. With weights, "p" is the long-run rate at the visit's covariates. After
            a fresh start it follows the history instead, or is that of a first visit if new data
            have no response. With random terms, a row of a fitted group has that group's effects,
            and "psi" and "p" are averaged over those of any other. "linear" is the linear predictor
            of psi. A model with false positives has "fp" too, and any "certain".
            `RoyleNicholsResults` and `DynamicResults` list their own.

        Returns
        -------
        Series
            A value for each site or visit.
        """
        return self.get_prediction(exog, which=which).predicted

    def get_prediction(self, exog: Any = None, *, which: str = "psi") -> Prediction:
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
        predict = partial(self.model.parts.predictions, exog, which, known=Known(self._effects))
        return as_asked(Boundary(self._coefficients).prediction(predict), which)

    def _outcomes(self) -> tuple[pd.Series, Array]:
        # The product is determined even where its two factors are not.
        parts, point = self.model.parts, Estimate.exact(self._estimate.finite)
        psi, p = (parts.predictions(None, which, point).predicted for which in ("psi", "p"))
        occupied = psi.to_numpy()[parts.row_sites()]
        false = parts.predictions(None, "fp", point).predicted.to_numpy() if parts.spec.calls else 0
        return p * occupied + false * (1 - occupied), np.minimum(self.model.endog, 1)

    def _site_counts(self) -> SiteCounts:
        data, likelihood = self.model.parts.data, self.model.parts.likelihood
        visits, sites = data.visits, data.visits.places[data.used]

        def count(x: Array) -> Array:
            return visits.layout.sums((x > 0) & visits.used)[..., sites]

        def draw(size: int, rng: np.random.Generator) -> Array:
            return count(likelihood.simulate(self._fitted.point, size, rng))

        return SiteCounts(visits.labels[data.used], count(visits.x), draw, likelihood.cost)

    def _prepare_predictions(self) -> None:
        for which in self.model.parts.spec.designs if self._estimate.flat.size else ():
            self.get_prediction(which=which).conf_int()
        self._keep_effects()

    def _samples(self, exog: Any, by: Any) -> Means:
        parts, frame = self.model.parts, None if exog is None else as_frame(exog)
        predict = partial(parts.predictions, frame, "psi")
        if frame is None:
            used, visits = parts.counted("psi"), parts.data.visits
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
        predict = partial(predict, known=Known(self._effects, [str(key.name) for key in keys]))
        if keys:
            codes[used], labels = group_codes(keys, "by")
        return Means(Boundary(self._coefficients), predict, codes, labels)

    def _compared(self, exog: Any, by: Any) -> Means:
        """Give the samples, which by default are the values of psi's only covariate."""
        names = list(self.model.parts.spec.occupancy.variables)
        if by is None and len(names) != 1:
            raise ValueError("by= must name the column that marks the samples")
        means, parts = self._samples(exog, names[0] if by is None else by), self.model.parts
        if exog is None:
            return replace(means, covariates=parts.data.design)
        # Samples that the survey did not have are scenarios, which may differ in any way.
        surveyed = parts.frame is not None and set(means.labels.names) <= set(parts.frame.columns)
        covariates = parts.spec.occupancy.transform(as_frame(exog))[0] if surveyed else None
        return replace(means, covariates=covariates)

    def mean_occupancy(
        self, exog: Any = None, *, by: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Average psi over a set of sites, with an interval by the delta method.

        It is widened where a parameter lies on a boundary.

        Parameters
        ----------
        exog : DataFrame, optional
            A row for each site. By default the sites in the fit.
        by : column or columns, optional
            Gives a row for each group. If it has the columns of a random term, each of those
            groups has its own effects. Other random effects are averaged over.
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        return self._samples(exog, by).table(alpha)

    def difference(
        self, by: Any = None, exog: Any = None, *, levels: Any = None, alpha: float = 0.05
    ) -> pd.Series:
        """Estimate the first sample's mean occupancy less the second's, with an interval.

        The interval is by the delta method, widened where a parameter lies on a boundary.

        Parameters
        ----------
        by : column or columns, optional
            Marks the samples: by default psi's only covariate, or a dynamic model's seasons. Each
            mean is over the sample's own sites. Samples that no term of the formula separates
            are refused.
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
        means = self._compared(exog, by)
        return means.difference(means.pair(levels), alpha)

    def ratio(
        self, by: Any = None, exog: Any = None, *, levels: Any = None, alpha: float = 0.05
    ) -> pd.Series:
        """Estimate the first sample's mean occupancy over the second's, with an interval.

        Parameters
        ----------
        by, exog, levels, alpha : optional
            As for `difference`.

        Returns
        -------
        Series
            The entries of `difference`. ``100 * (ratio - 1)`` is the percentage change from the
            second sample to the first. The interval excludes 1 just when the difference's
            excludes 0.
        """
        means = self._compared(exog, by)
        return means.ratio(means.pair(levels), alpha)

    def equivalence_test(
        self,
        by: Any = None,
        exog: Any = None,
        *,
        margin: float,
        levels: Any = None,
        alpha: float = 0.05,
    ) -> HypothesisTest:
        """Test that two samples' mean occupancies are within a margin, by two one-sided tests.

        Parameters
        ----------
        by, exog : optional
            As for `difference`.
        margin : float
            The largest difference that does not matter, such as 0.1.
        levels, alpha : optional
            As for `difference`.

        Returns
        -------
        HypothesisTest
            It rejects when the interval of the difference at ``2 * alpha`` lies within the margin.
        """
        means = self._compared(exog, by)
        return means.equivalence(means.pair(levels), margin, Request(alpha=alpha))

    def pairwise(self, by: Any = None, exog: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Give the `difference` of every two samples, adjusted for their number.

        Parameters
        ----------
        by, exog : optional
            As for `difference`.
        alpha : float
            The chance that any of the intervals misses (Bonferroni).

        Returns
        -------
        DataFrame
            The entries of `difference`, Holm's adjusted ``pvalue``, and the ``unadjusted`` one.
        """
        return self._compared(exog, by).pairwise(alpha)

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
            covariate left out. A certain detection is 2.
        """
        self.model.parts.require_fixed_covariates()
        visits, likelihood = self.model.parts.data.visits, self.model.parts.likelihood
        draw = partial(likelihood.simulate, self._fitted.point)
        x = simulations(draw, n_simulations, len(visits.x), likelihood.cost, rng, n_jobs)
        return pd.DataFrame(visits.by_row(x * visits.used).T, index=visits.index)

    def bootstrap(
        self, nrep: int = 999, *, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Refit to sites drawn with replacement. Any units or clusters are drawn whole.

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
        if self._fitted.crossed:
            raise ValueError(
                "crossed random terms leave no independent sites to draw; refit to the data sets "
                "of simulate() instead"
            )

        def refit(weights: Array) -> Array:
            unit_of = likelihood.latent.unit_of
            times = np.bincount(likelihood.units, weights, len(unit_of)).astype(int)[unit_of]
            drawn = likelihood.take(np.arange(len(unit_of)).repeat(times))
            fit = drawn.maximize(setting.maintained, point)
            return Estimate.of(drawn, fit, scaling, setting).coefficients(self._rows)[0]

        def task(items: range, generator: np.random.Generator) -> list[Array]:
            return list(
                map(
                    refit,
                    self._site_weights(np.zeros(len(likelihood.units)), len(items), generator),
                )
            )

        found = run(task, nrep, 20_000 + likelihood.nobs, rng, n_jobs, "Bootstrap")
        return pd.DataFrame(np.concatenate(found), columns=parts.names)

    def _study(self, sites: int | None, visits: int | None) -> Study:
        return planned_survey(self._fitted, sites, visits)

    def _as_regression(self) -> tuple[RegressionParts, dict[str, Any]]:
        """Restate the model as an `Occupancy`, with the fields of its departures that differ."""
        return self.model.parts, {}

    @property
    def _departures(self) -> Departures:
        (given, differing), parts = self._as_regression(), self.model.parts

        def before() -> float:
            psi = parts.predictions(None, "psi", self._estimate).predicted
            return float(psi.reindex(given.data.visits.labels[given.data.used]).mean())

        return OccupancyDepartures(
            self._fitted,
            given,
            Occupancy.from_parts,
            before,
            lambda: parts.observations,
            **differing,
        )

    def _subject(self) -> Subject:
        likelihood, params = self.model.parts.likelihood, self._fitted.fit.params
        maintained, spec = self._fitted.setting.maintained, self.model.parts.spec
        compact = likelihood.latent.plain and not likelihood.predictor.remembers
        by_site = likelihood.latent.by_site

        def refitted(visits: Detections, items: range, rng: np.random.Generator) -> Iterable[Fits]:
            batch = (visits if compact else likelihood).resample(params[0], len(items), rng)
            return (
                by_site(batch, batch.maximize(maintained, params[0]).params) if batch.size else []
            )

        fitted, times = next(iter(by_site(likelihood, params))), self.model.parts.data.times
        return Subject(
            fitted, refitted, times, compact=compact, varies=TRIALS in spec.terms.by_block
        )

    def _visits(self) -> Visits:
        data, parameters = self.model.parts.data, self.model.parts.parameters
        visits, rows, site = data.visits, data.visits.position, data.visits.row_codes
        y = np.where(visits.used, visits.x > 0, np.nan)
        offset = self._estimate.finite[parameters["covariates"]] @ visits.covariates + visits.offset
        times = None if data.times is None else data.times[rows]
        logits = self.model.parts.predictor.link.logits(offset[rows]).logit
        return Visits(site, times, y[rows], self.model.parts.strata()[site], logits)

    def plot_effect(
        self,
        variable: str,
        which: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw psi, p or another of the model's rates against one covariate, with a band and a rug.

        Parameters
        ----------
        variable : str
            The covariate's column.
        which : str, optional
            Such as "psi" or "p"; by default the first whose formula has the variable.
        at : dict, optional
            Values for other covariates, which are otherwise at their mean or first level, as the
            title says. A list gives a curve for each of its values, which may be those of the
            grouping of a random term.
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
        return plots.plot_effect(parts, self.get_prediction, variable, which, at, alpha, ax)

    @property
    def _label(self) -> str:
        spec = self.model.parts.spec
        texts = {symbol: [sides(design.formula)[1]] for symbol, design in spec.designs.items()}
        for block, symbol in spec.block_symbols.items():
            texts[symbol][0] += spec.terms.text(block)
        texts[spec.symbols[1]] += filter(None, [spec.detection.weights])
        texts[spec.symbols[1]] += [f"b {d.formula}" for d in [spec.detection.dependence] if d]
        label = " ".join(f"{symbol}({', '.join(text)})" for symbol, text in texts.items())
        links = zip(spec.symbols, self._links, strict=True)
        return label + "".join(
            f", {link} {symbol}" for symbol, link in links if link in ("probit", "cloglog")
        )

    _title = "Occupancy regression"
    _cited = "a single-season occupancy model (MacKenzie et al. 2002)"

    @property
    def _survey(self) -> str:
        spec = self.model.parts.spec
        return f"{spec.detection.nobs:,} visits to {spec.nobs:,} sites"

    @property
    def _site_facts(self) -> list[tuple[str, str]]:
        spec = self.model.parts.spec
        return [
            ("Sites:", f"{spec.nobs:,}"),
            ("Detected:", f"{spec.detected:,} (naive psi {spec.detected / spec.nobs:.3f})"),
            ("Visits:", f"{spec.detection.nobs:,}"),
        ]

    @property
    def _model_text(self) -> str:
        spec = self.model.parts.spec
        links = " and ".join(dict.fromkeys(self._links))
        text = f"We analysed {self._survey} with {self._cited}: {self._label}, with {links} links."
        if spec.calls:
            text += " An empty site could give false positives (Miller et al. 2011)."
        if spec.detection.schemes:
            start = "fresh" if spec.past is None else "running"
            text += f" A detection could depend on the earlier ones, from a {start} start."
        return f"{text} {SUPREMUM}" if spec.parameters.blocks["tuning"].size else text

    @property
    def _links(self) -> tuple[str, ...]:
        return self.model.parts.spec.links

    def _describe(
        self, source: Coefficients, response: str, names: list[str], alpha: float
    ) -> Summary:
        spec = self.model.parts.spec
        facts = [
            ("Response:", response),
            *self._site_facts,
            ("Detections:", f"{spec.detections:,}"),
            *self._fit_facts(),
        ]
        facts.insert(7, ("AICc:", f"{self.aicc:.3f}"))
        table, notes = source.table(names, alpha)
        if spec.detection.schemes:
            notes.insert(0, _STARTS["fresh" if spec.past is None else "running"])
        if how := source.integration:
            notes.insert(0, f"The random effects are integrated out by {how}.")
        links = ", with logit links" * (set(self._links) == {"logit"})
        notes.insert(0, f"Model: {self._label}{links}.")
        return Summary(self._title, [Table.facts(facts), table], notes)
