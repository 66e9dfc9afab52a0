"""Comparing the occupancy of samples: differences, ratios, equivalence, and all pairs."""

import itertools
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special
from statsmodels.stats.multitest import multipletests

from binaryseq.basics import Alternative, Array, SizeLimitError, check_fraction, listing
from binaryseq.inference.testing import Ends, HypothesisTest, Request
from binaryseq.report import probability

FIELDS = ["estimate", "se", "ci_lower", "ci_upper"]
# A ratio whose logarithm lies past this is 0 or infinite.
LOG_LIMIT = 10.0
# The most samples whose pairs are all compared.
PAIRWISE_LIMIT = 100


class Groups(ABC):
    """Some samples' occupancies. `weights` have an entry for each, and make a weighted sum."""

    labels: pd.Index
    # How closely an end of a ratio's interval is found, in its logarithm.
    tolerance = 1e-7

    @abstractmethod
    def estimate(self, weights: Array) -> tuple[float, float]:
        """Give a sum and its standard error."""

    @abstractmethod
    def interval(self, weights: Array, alpha: float) -> Ends:
        """Give the interval of a sum."""

    @abstractmethod
    def test(self, weights: Array, null: float, request: Request) -> tuple[float, str]:
        """Give the p-value of a sum being `null`, and how it was obtained."""

    def require_distinct(self, pair: Array) -> None:  # noqa: B027
        """Refuse two samples that the model cannot tell apart."""

    def beyond(self, weights: Array, side: int, alpha: float) -> float:
        """Measure how far 0 lies outside the interval: below it if `side` is -1, or else above."""
        return -side * self.interval(weights, alpha)[side > 0]

    def pair(self, levels: Any) -> Array:
        """Give the weights of two samples' means, a row for each."""
        levels = self.labels.tolist() if levels is None else list(levels)
        if len(levels) != 2 or not all(level in self.labels for level in levels):
            raise ValueError(f"levels= must pick two of the samples, {listing(self.labels)}")
        if levels[0] == levels[1]:
            raise ValueError(f"levels= names {listing(levels[:1])} twice")
        pair = np.c_[[self.labels.get_loc(v) for v in levels]] == np.arange(len(self.labels))
        self.require_distinct(pair)
        return 1.0 * pair

    def _name(self, pair: Array, sign: str) -> str:
        return f" {sign} ".join(map(str, self.labels[pair.argmax(axis=1)].tolist()))

    def difference(self, pair: Array, alpha: float) -> pd.Series:
        check_fraction("alpha", alpha)
        value, error = self.estimate(pair[0] - pair[1])
        ends = (np.nan, np.nan) if np.isnan(value) else self.interval(pair[0] - pair[1], alpha)
        return pd.Series([value, error, *ends], FIELDS, name=self._name(pair, "-"))

    def ratio(self, pair: Array, alpha: float) -> pd.Series:
        """The interval has each r for which that of ``first - r * second`` holds 0 (Fieller)."""
        check_fraction("alpha", alpha)
        first, second = (self.estimate(row)[0] for row in pair)
        found = pd.Series(np.nan, FIELDS, name=self._name(pair, "/"))
        if not first + second > 0:
            return found
        value = first / second if second else np.inf
        error = self.estimate(pair[0] - value * pair[1])[1] / second if second else np.nan
        centre = float(np.log(np.clip(value, np.exp(-LOG_LIMIT), np.exp(LOG_LIMIT))))
        ends = [self._end(pair, centre, side, alpha) for side in (-1, 1)]
        found[:] = value, error, *np.exp(ends)
        return found

    def _end(self, pair: Array, centre: float, side: int, alpha: float) -> float:
        @cache
        def beyond(log: float) -> float:
            return self.beyond(special.expit([-log, log]) * [1, -1] @ pair, side, alpha)

        # The search knows the verdict on a ratio of 1, which is that on the difference.
        inside, step = centre, 0.4
        if side * centre < 0 and beyond(0.0) < 0:
            inside = 0.0
        while side * inside < LOG_LIMIT:
            outside = float(np.clip(inside + side * step, -LOG_LIMIT, LOG_LIMIT))
            outside = 0.0 if inside * outside < 0 else outside
            if np.isnan(beyond(outside)):
                return np.nan
            if beyond(inside) >= 0:
                return inside
            if beyond(outside) > 0:
                return float(optimize.brentq(beyond, inside, outside, xtol=self.tolerance))
            inside, step = outside, 3 * step
        return side * np.inf

    def equivalence(self, pair: Array, margin: float, request: Request) -> HypothesisTest:
        check_fraction("margin", margin)
        weights, name = pair[0] - pair[1], self._name(pair, "-")
        about = request.heading(f"|{name}| >= {margin:g}", name="Test of equivalent occupancy")
        value, sides = self.estimate(weights)[0], dict[Alternative, float]()
        sides["greater"], sides["less"] = -margin, margin
        about["alternative"] = "less"
        if np.isnan(value):
            return HypothesisTest(**about, reason="the data do not identify a sample's occupancy")
        (above, how), (below, other) = (
            self.test(weights, null, replace(request, alternative=side))
            for side, null in sides.items()
        )
        if np.isnan(above + below):
            return HypothesisTest(**about, reason="the data cannot measure the difference's error")
        note = (
            f"The statistic is the difference. Its p-value is the larger of {probability(above)} "
            f"for its being above {-margin:g} and {probability(below)} for its being below "
            f"{margin:g}; rejecting shows that the samples are within the margin."
        )
        pvalue, how = max((above, how), (below, other))
        about["method"] = "resample" if "simulations" in how else "asymptotic"
        return HypothesisTest(**about, statistic=value, pvalue=pvalue, source=how, notes=(note,))

    def pairwise(self, alpha: float) -> pd.DataFrame:
        check_fraction("alpha", alpha)
        if (count := len(self.labels)) < 2:
            raise ValueError(f"there is only one sample to compare, {listing(self.labels)}")
        if count > PAIRWISE_LIMIT:
            raise SizeLimitError(f"pairwise is limited to {PAIRWISE_LIMIT} samples; got {count:,}")
        places = list(itertools.combinations(range(count), 2))
        pairs, each = np.eye(count)[places], alpha / len(places)
        for pair in pairs:
            self.require_distinct(pair)
        labels = self.labels.tolist()
        index = pd.MultiIndex.from_tuples([(labels[i], labels[j]) for i, j in places])
        table = pd.DataFrame([self.difference(pair, each) for pair in pairs])
        plain = np.array([self.test(one - two, 0.0, Request(alpha=each))[0] for one, two in pairs])
        holm = multipletests(np.nan_to_num(plain, nan=1.0), method="holm")[1]
        table = table.assign(pvalue=np.where(np.isnan(plain), np.nan, holm), unadjusted=plain)
        return table.set_axis(index.set_names(["first", "second"]))
