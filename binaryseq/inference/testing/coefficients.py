"""The p-values and intervals that a fit reports, each found once and made to agree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from binaryseq.basics import Array, IntervalMethod, check_count, check_fraction, check_option
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing.decision import FLOOR, Request
from binaryseq.inference.testing.intervals import (
    Ends,
    Interval,
    normal_cutoff,
    profile_interval,
    wald_interval,
)
from binaryseq.inference.testing.procedure import Procedure
from binaryseq.inference.testing.reference import rejects
from binaryseq.inference.testing.stopping import STAGES
from binaryseq.report import Table, interval_heads, number, probability

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Coefficients(Procedure):
    """Adds `known`, which holds what was found as plain data, and so outlasts `remove_data`."""

    known: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def remember(self, compute: Callable[[], _T], *key: Any) -> _T:
        plain = tuple(tuple((a + 0.0).ravel().tolist()) if np.ndim(a) else a for a in key)
        if plain not in self.known:
            self.known[plain] = compute()
        return self.known[plain]

    def rougher(self, n_resamples: int | None) -> Coefficients:
        """Give the same with at most so many resamples for each p-value and each end."""
        if n_resamples is None:
            return self
        check_count("n_resamples", n_resamples)
        return Coefficients(type(self.policy)(self.policy.parts, n_resamples), self.fitted)

    def _settled(self, contrast: Array) -> bool:
        """Whether a contrast is fixed by the constraints, or has only collinear columns."""
        fitted = self.fitted
        return fitted.fixed(contrast[None])[0] or not (contrast @ fitted.estimate.outward).any()

    def pvalue(self, contrast: Array, value: float = 0.0, alpha: float = 0.05) -> tuple[float, str]:
        """Give the two-sided p-value of a contrast being `value`, and how it was obtained.

        A small `alpha` gets enough resamples for the p-value to reach it.
        """
        if self._settled(contrast):
            return np.nan, ""
        fewest = 999 if self.fitted.parts.stored is None else STAGES[0]
        null, small = Constraint.single(contrast, value), [alpha] * ((fewest + 1) * alpha < FLOOR)

        def find() -> tuple[float, str]:
            chosen = self.policy.reported_test(self.fitted, null, min([0.05, *small]))
            if not isinstance(chosen, Request):
                return chosen
            draws = self.policy.draws(chosen.n_resamples)
            test = self.test(null, replace(chosen, n_resamples=draws))
            return test.pvalue, "" if test.reason else f"{chosen.noun}, {test.source}"

        return self.remember(find, "p", contrast, null.values, *small)

    def interval(
        self, contrast: Array, alpha: float, method: IntervalMethod = "auto", null: float = 0.0
    ) -> Interval:
        """Give a contrast's interval. The default excludes `null` just when `pvalue` rejects it."""
        check_fraction("alpha", alpha)
        check_option("method", method, IntervalMethod)
        if self._settled(contrast):
            value = self.fitted.coefficient(contrast)[0]
            return value, value, ""
        if method == "wald" or self.fitted.estimate.unmeasured(contrast[None])[0]:
            return wald_interval(self.fitted, contrast, alpha)
        find = partial(self._agreeing, contrast, alpha, null)
        if method == "profile":
            if self.fitted.clusters is not None:
                raise ValueError("the profile likelihood does not apply with cov_type='cluster'")
            find = partial(profile_interval, self.fitted, contrast, alpha)
        return self.remember(find, method, contrast, alpha, *[null] * bool(null))

    def _agreeing(self, contrast: Array, alpha: float, null: float) -> Interval:
        lower, upper, how = self.policy.interval(self.fitted, contrast, alpha)
        value, pvalue = self.fitted.coefficient(contrast)[0], self.pvalue(contrast, null, alpha)[0]
        unit = float(np.linalg.norm(contrast @ self.fitted.estimate.outward)) / 2
        ends = agreeing((lower, upper), value, null, pvalue, alpha, unit)
        if ends == (lower, upper):
            return lower, upper, how
        lower, upper = np.clip(ends, *self.fitted.parts.parameters.range_of(contrast)).tolist()
        return lower, upper, f"{how}, one end set by the p-value"

    def frame(self, names: list[str], alpha: float) -> pd.DataFrame:
        """Tabulate the parameters, with how each p-value and interval was obtained."""
        rows = []
        for row in np.eye(len(names)):
            (pvalue, test), (*ends, how) = self.pvalue(row, 0.0, alpha), self.interval(row, alpha)
            rows.append([*self.fitted.coefficient(row), pvalue, *ends, test, how])
        columns = ["estimate", "se", "pvalue", "ci_lower", "ci_upper", "test", "interval"]
        return pd.DataFrame(rows, names, columns)

    def table(self, names: list[str], alpha: float) -> tuple[Table, list[str]]:
        """Write `frame` as a table, with the methods in notes."""
        rows, methods = [], dict[str, list[str]]()
        for name, value, error, pvalue, *ends, test, how in self.frame(names, alpha).itertuples():
            rows.append(
                [name, number(value), number(error), probability(pvalue), *map(number, ends)]
            )
            parts = [f"p-value: {test}"] * bool(test) + [f"interval: {how}"] * bool(how)
            methods.setdefault("; ".join(parts), []).append(name)
        header = ["", "coef", "std err", "p-value", *interval_heads(alpha)]
        notes = [f"{', '.join(group)} - {how}." for how, group in methods.items() if how]
        return Table(header, rows, "lrrrrr"), notes


def agreeing(
    ends: Ends, estimate: float, null: float, pvalue: float, alpha: float, unit: float
) -> Ends:
    """Make an interval exclude `null` exactly when the test of `null` rejects.

    The test has the last word: it may be exact where the interval is approximate. If they
    disagree, the nearer end is put as many standard errors from `null` as the p-value's normal
    deviate is from its cut-off; but an interval gives up no more than a tenth of one past `null`,
    since the test speaks of no other value. `unit` stands in for a missing standard error.
    """
    lower, upper = map(float, ends)
    rejected = bool(rejects(pvalue, alpha))
    if np.isnan([pvalue, lower, upper]).any() or rejected != (lower <= null <= upper):
        return ends
    middle = lower + upper - 2 * null
    leanings = middle if np.isfinite(middle) else np.nan, estimate - null, middle, 1.0
    side = next(np.sign(leaning) for leaning in leanings if abs(leaning) > 0)
    cutoff, far = normal_cutoff(alpha), upper if side > 0 else lower
    error = (upper - lower) / (2 * cutoff) if 0 < upper - lower < np.inf else unit
    distance = error * max(abs(normal_cutoff(max(pvalue, 1e-15)) - cutoff), 0.005)
    if rejected:
        reach = [side * (value - null) for value in (estimate, far)]
        distance = min([distance, error / 10, *(length / 2 for length in reach if length > 0)])
    near = float(null + side * distance * (1 if rejected else -1))
    return (near, max(far, near)) if side > 0 else (min(far, near), near)
