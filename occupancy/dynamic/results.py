"""A fitted dynamic model."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option
from binaryseq.inference import Boundary
from binaryseq.inference.testing import Coefficients
from binaryseq.report import (
    Axes,
    Figure,
    Summary,
    Table,
    band,
    canvas,
    interval_heads,
    literal,
    tick,
)
from binaryseq.series import Level
from binaryseq.tables import column, group_codes, quoted, sides
from occupancy.checks import Subject
from occupancy.dynamic.parts import DynamicParts
from occupancy.dynamic.projection import Projected
from occupancy.regression import Means, OccupancyResults
from occupancy.regression.core import (
    Known,
    RegressionParts,
    seen_sites,
    site_values,
    stacked,
)


class DynamicResults(OccupancyResults):
    """What `DynamicOccupancy.fit` returns.

    In `predict`, ``which`` may be "psi", each site's occupancy in each season as the model projects
    it; "conditional", that given all the site's visits; "col" and "ext", the chances of change from
    a season to the next; "turnover" and "equilibrium", as in those methods; or "p". For "psi", a
    new row is projected to its season: with its own covariates throughout, or with those of its
    site's rows if it has the columns of ``site``.

    "linear" is the logit of "psi". The samples that are compared are by default the seasons.

    Examples
    --------
    >>> from occupancy import DynamicOccupancy, to_long
    >>> seen = ["110010", "011000", "000000", "101110", "000010", "010000", "000000", "111011"] * 5
    >>> visits = to_long({"y": seen}, history="y").eval("year = 2023 + (visit > 3)")
    >>> res = DynamicOccupancy.from_formula("y ~ 1", visits, site="site", season="year").fit()
    >>> res.mean_occupancy()["predicted"].round(2).to_dict()
    {2023: 0.7, 2024: 0.56}
    """

    _title = "Dynamic occupancy"
    _cited = "a dynamic occupancy model (MacKenzie et al. 2003)"

    @property
    def _parts(self) -> DynamicParts:
        return cast("DynamicParts", self.model.parts)

    def _grouped(self, by: Any, used: Array) -> tuple[Array, pd.Index, Known]:
        """Give the group of each of the `used` rows of the grid, by default its season."""
        parts, grid, keys = self._parts, self._parts.data.grid, []
        rows, visits = grid.by_site[used[grid.by_site]], parts.data.visits
        by = grid.seasons.name if by is None else by
        for key in by if isinstance(by, list) else [by]:
            if isinstance(key, str) and key == grid.seasons.name:
                order = pd.Categorical.from_codes(rows // len(grid.sites), grid.seasons)
                keys.append(pd.Series(order, grid.index[rows], name=key))
                continue
            given = column(parts.table(visits.index), key, "by")
            keys.append(
                grid.filled(site_values({given.name: given}, visits)[given.name]).iloc[rows]
            )
        codes = np.full(len(used), -1)
        codes[rows], labels = group_codes(keys, "by")
        return codes, labels, Known(self._effects, [str(key.name) for key in keys])

    def _samples(self, exog: Any, by: Any, which: str = "psi") -> Means:
        parts, data = self._parts, self._parts.data
        if exog is not None:
            if which != "psi":
                raise ValueError("a mean given the histories is for the model's own sites")
            return super()._samples(exog, parts.spec.seasons.name if by is None else by)
        codes, labels, known = self._grouped(by, (data.known & data.informed[0]).ravel())
        predict = partial(parts.predictions, None, which, known=known)
        return Means(Boundary(self._coefficients), predict, codes[data.grid.by_site], labels)

    def _pooled(self, which: Projected, by: Any, alpha: float) -> pd.DataFrame:
        parts, data = self._parts, self._parts.data
        used = parts.placed_rows(which) & np.tile(data.informed[0], len(data.grid.seasons))
        codes, labels, known = self._grouped(by, used)
        predict = partial(parts.pooled, which, used, Level(labels, codes[used]), known)
        return Boundary(self._coefficients).prediction(predict).summary_frame(alpha)

    def turnover(self, *, by: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Give the share of each season's occupied sites that were empty the season before.

        Parameters
        ----------
        by, alpha : optional
            As for `mean_occupancy`.

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``, from the second season on.
        """
        return self._pooled("turnover", by, alpha)

    def equilibrium_occupancy(self, *, by: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Give the sites' mean col / (col + ext), where occupancy would settle at a season's rates.

        Parameters
        ----------
        by, alpha : optional
            As for `mean_occupancy`.

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``, for all seasons but the last.
        """
        return self._pooled("equilibrium", by, alpha)

    def _as_regression(self) -> tuple[RegressionParts, dict[str, Any]]:
        """Stack the seasons, each with a psi of its own."""
        parts, keys = self._parts, self._parts.data.visits.labels.names
        left = sides(parts.spec.detection.formula or "")[0]
        same = {"formula": f"{left} ~ C({quoted(keys[-1])})", "site": list(keys)}
        return stacked(parts, parts.strata()), {"same": same}

    def _subject(self) -> Subject:
        data = self._parts.data
        codes = self._parts.strata()[data.visits.sequence]
        seasons = pd.Categorical.from_codes(codes, data.grid.seasons.astype(str))
        return replace(super()._subject(), seasons=seasons)

    def _site_covariates(self, exog: Any) -> Array | None:
        """Give each season of each site its number, and the means of the site's covariates."""
        if exog is not None:
            return None
        data, count = self._parts.data, len(self._parts.data.grid.sites)
        season, site = np.divmod(data.grid.by_site, count)
        designs = (design for design, _ in data.designs.values())
        means = (pd.DataFrame(d).groupby(np.arange(len(d)) % count).mean() for d in designs)
        return np.column_stack([season, *(part.to_numpy()[site] for part in means)])

    def _compared(self, exog: Any, by: Any) -> Means:
        return replace(self._samples(exog, by), covariates=self._site_covariates(exog))

    def mean_occupancy(
        self,
        exog: Any = None,
        *,
        by: Any = None,
        which: Literal["psi", "conditional"] = "psi",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Give each season's occupancy, with an interval.

        Parameters
        ----------
        exog : DataFrame, optional
            A row for each site and season. By default the sites in the fit, in every season.
        by : column or columns, optional
            Gives a row for each group; by default for each season.
        which : {"psi", "conditional"}
            "psi" is what the model projects for sites like these. "conditional" is the share of
            these very sites that were occupied, given their histories; its interval allows for the
            doubt about each of them, and `by` must include the season.
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        check_option("which", which, Literal["psi", "conditional"])
        means = self._samples(exog, by, which)
        if which == "psi":
            return means.table(alpha)
        if self._parts.spec.seasons.name not in means.labels.names:
            raise ValueError("with which='conditional', by= must include the season")
        occupied = self.predict(which=which).to_numpy()
        doubt = means.average(occupied * (1 - occupied)) / means.sizes
        table = means.prediction(doubt).summary_frame(alpha)
        table["ci_lower"] = np.fmax(table["ci_lower"], means.average(occupied == 1))
        table["ci_upper"] = table["ci_upper"].fillna(table["predicted"])
        return table

    def plot(self, alpha: float = 0.05, ax: Axes | None = None) -> Figure:
        """Draw each season's occupancy: projected, given the histories, and naive.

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
        figure, ax = canvas(ax)
        projected, given = (
            self.mean_occupancy(which=w, alpha=alpha) for w in ("psi", "conditional")
        )
        x, data = np.arange(len(projected)), self._parts.data
        (line,) = ax.plot(x, projected["predicted"], label="projected")
        band(ax, x, projected["ci_lower"], projected["ci_upper"], line.get_color())
        (points,) = ax.plot(x, given["predicted"], "o", label="given the histories")
        ax.vlines(x, given["ci_lower"], given["ci_upper"], color=points.get_color())
        seen, made = (
            data.grid.spread(v & data.used).sum(axis=1) for v in (seen_sites(data.visits), True)
        )
        naive = np.where(made, seen / np.maximum(made, 1), np.nan)
        ax.plot(x, naive[x], "x", color="grey", label="naive")
        every = slice(None, None, len(x) // 12 + 1)
        ax.set_xticks(x[every], list(map(tick, projected.index[every])))
        ax.set(xlabel=literal(projected.index.name), ylim=(0, 1.03))
        ax.set_ylabel(f"occupancy, with {100 * (1 - alpha):g}% interval")
        ax.legend()
        return figure

    def _describe(
        self, source: Coefficients, response: str, names: list[str], alpha: float
    ) -> Summary:
        summary, seasons = (
            super()._describe(source, response, names, alpha),
            self._parts.spec.seasons,
        )

        def by_season() -> list[list[str]]:
            return Table.of(self.mean_occupancy(alpha=alpha)).rows

        rows = source.remember(by_season, "seasons", alpha)
        ends = interval_heads(alpha)
        header = [str(seasons.name), "occupancy", "std err", *ends]
        note = "Occupancy is projected by the model. col and ext lead from a season to the next."
        parts = [*summary.parts, Table(header, rows, "lrrrr")]
        return Summary(summary.title, parts, [*summary.notes, note])
