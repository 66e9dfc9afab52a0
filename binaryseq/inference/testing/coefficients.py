"""The rows of a summary: each parameter's test, and the interval that inverts it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, IntervalMethod, check_count, check_fraction, check_option
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing.decision import FLOOR, Request
from binaryseq.inference.testing.intervals import Inversion, Tested, least_tail, wald_interval
from binaryseq.inference.testing.procedure import Procedure, crossed_name
from binaryseq.inference.testing.profiles import Profile
from binaryseq.inference.testing.reference import t_cutoff, t_tail
from binaryseq.inference.testing.stopping import STAGES
from binaryseq.report import Table, interval_heads, number, probability

# The two ends, and how they were obtained.
Interval = tuple[float, float, str]
PROFILE = Request("lr", method="asymptotic")
# Parameters for which 0 is an arbitrary point of the range, and often its edge.
UNTESTED = "tuning", "correlation", "rho"
# A p-value below this is not worth the fits that might find a smaller one.
OVERWHELMING = 1e-6


@dataclass(frozen=True, eq=False)
class Coefficients(Procedure):
    """Adds `known`, which holds what was found as plain data, and so outlasts `remove_data`."""

    known: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def remember[T](self, compute: Callable[[], T], *key: Any) -> T:
        plain = tuple(tuple((a + 0.0).ravel().tolist()) if np.ndim(a) else a for a in key)
        if plain not in self.known:
            self.known[plain] = compute()
        return self.known[plain]

    @property
    def integration(self) -> str:
        """How any random effects were integrated out, if that is known."""
        parts = self.fitted.parts
        known = parts.stored is not None or ("integration",) in self.known
        return self.remember(lambda: parts.integration, "integration") if known else ""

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
        null = Constraint.single(contrast, value)
        if self._settled(contrast) or self.policy.involves(null, *UNTESTED):
            return np.nan, ""
        fewest = 999 if self.fitted.parts.stored is None else STAGES[0]
        small = [alpha] if (fewest + 1) * alpha < FLOOR else []
        find = partial(self._pvalue, null, min([0.05, *small]))
        return self.remember(find, "p", contrast, null.values, *small)

    def _pvalue(self, null: Constraint, alpha: float) -> tuple[float, str]:
        fitted, (contrast,) = self.fitted, null.matrix
        value, error = fitted.coefficient(contrast)
        if np.isnan(value) and not self.policy.involves(null, "dependence"):
            return np.nan, ""
        if reason := fitted.parts.ruled_out(null):
            return 0.0, reason
        request = self.policy.row_test(fitted, null, alpha)
        if request.kind == "wald":
            size = abs(value - null.values[0]) / error
            return float(2 * t_tail(size, fitted.df(contrast))), self._wald_name(contrast)
        if self._blind(null, request):
            request = self.policy.profile_test(fitted, alpha)
        test = self.test(null, replace(request, n_resamples=self.policy.draws(request.n_resamples)))
        if test.pvalue > OVERWHELMING and self._flattens(null):
            tails = partial(self.tails, request=request)
            least = 2 * least_tail(Profile(fitted, contrast, thorough=False), tails, null.values[0])
            if least < test.pvalue:
                return least, f"{request.noun}, {test.source}, at the statistic's peak"
        return test.pvalue, "" if test.reason else f"{request.noun}, {test.source}"

    def _flattens(self, null: Constraint) -> bool:
        """Whether the likelihood levels off towards the null, so that a statistic can fall again.

        The interval ends at the first value that is rejected, so the row must reject all beyond.
        """
        fitted, bounded = self.fitted, null.involves(self.fitted.parts.parameters.bounded)
        covariate = not (bounded or self.policy.involves(null, "dependence"))
        if not covariate or fitted.estimate.flat.size:
            return False
        # It shows as a profile that is convex, or a score that is well short of the ratio.
        observed = fitted.comparison(null)
        score, ratio = (observed.statistic(kind).value[0] for kind in ("score", "lr"))
        return bool(score < 0.8 * ratio or observed.statistic("score", "observed").value[0] < 0)

    def _blind(self, null: Constraint, request: Request) -> bool:
        """Whether a coefficient's restricted fit is on a boundary, where it has no score."""
        if request.kind != "score" or self.policy.involves(null, "dependence"):
            return False
        return bool(self.fitted.comparison(null).statistic("score").blind[0])

    def _wald_name(self, contrast: Array) -> str:
        units = self.fitted.measuring(contrast)
        if self.fitted.crossed:
            return f"Wald test, {crossed_name(1, self.fitted.df(contrast))}"
        return "Wald" if units is None else f"Wald test, {self.distribution_name(1, units)}"

    def interval(
        self, contrast: Array, alpha: float, method: IntervalMethod = "auto", null: float = 0.0
    ) -> Interval:
        """Give a contrast's interval. The default inverts the test that `pvalue` reports."""
        check_fraction("alpha", alpha)
        check_option("method", method, IntervalMethod)
        if self._settled(contrast):
            value = self.fitted.coefficient(contrast)[0]
            return value, value, ""
        if method == "wald":
            return self._wald(contrast, alpha)
        if method == "profile" and self.fitted.clusters is not None:
            raise ValueError("the profile likelihood does not apply with cov_type='cluster'")
        find = partial(self._interval, contrast, alpha, method, null)
        return self.remember(find, method, contrast, alpha, *([null] if null else []))

    def _wald(self, contrast: Array, alpha: float) -> Interval:
        lower, upper = wald_interval(self.fitted, contrast, alpha)
        return lower, upper, "Wald" if lower <= upper else ""

    def _interval(self, contrast: Array, alpha: float, method: str, value: float) -> Interval:
        null = Constraint.single(contrast, value)
        if method == "profile":
            return self.inverted(contrast, alpha, PROFILE)
        if self.policy.involves(null, "correlation") and np.count_nonzero(contrast) == 1:
            return self._correlation(contrast, alpha)
        request = self.policy.row_test(self.fitted, null, alpha)
        if request.kind == "wald":
            return self._wald(contrast, alpha)
        tested = Tested(value, self.pvalue(contrast, value, alpha)[0])
        return self.inverted(contrast, alpha, request, tested)

    def inversion(self, contrast: Array, request: Request) -> Inversion:
        """Prepare to invert a test, with fewer resamples than a single p-value gets."""
        profile = Profile(self.fitted, contrast, thorough=request.kind == "lr")
        usual = np.clip(self.fitted.parts.parameters.range_of(contrast), -1, 2).mean()
        if not self.resamples(Constraint.single(contrast, usual), request):  # not 0, nor a bound
            return Inversion(profile, partial(self.tails, request=request))
        least = self.policy.simulations
        draws = self.policy.draws(max(least, int((least + 1) * 0.02 / request.alpha) - 1))
        tails = partial(self.simulated_tails, n_resamples=draws)
        return Inversion(profile, tails, draws, self.policy.far(contrast))

    def inverted(
        self, contrast: Array, alpha: float, request: Request, tested: Tested | None = None
    ) -> Interval:
        """Invert a test. An SD at the limit of its range may be any larger."""
        inversion = self.inversion(contrast, request)
        if self.fitted.parts.adaptive if inversion.resamples else np.isnan(inversion.value):
            return np.nan, np.nan, ""
        lower, upper = inversion.interval(alpha, tested)
        if upper == inversion.range[1] and self.fitted.parts.unbounded(contrast):
            upper = np.inf
        how = "profile likelihood" if request.kind == "lr" else "inverted score test"
        if inversion.resamples:
            how += f", {inversion.resamples:,} simulations at each value"
        return lower, upper, how

    def _correlation(self, contrast: Array, alpha: float) -> Interval:
        """Give Wald's interval on Fisher's scale. On a boundary there is none."""
        weight = contrast.sum()
        value, error = self.fitted.coefficient(contrast / weight)
        if not error > 0:
            return np.nan, np.nan, ""
        margin = t_cutoff(alpha, self.fitted.df(contrast)) * error / (1 - value**2)
        lower, upper = sorted(weight * np.tanh(np.arctanh(value) + np.array([-margin, margin])))
        return float(lower), float(upper), "Wald, on Fisher's scale"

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
            parts = (f"{k}: {text}" for k, text in (("p-value", test), ("interval", how)) if text)
            methods.setdefault("; ".join(parts), []).append(name)
        header = ["", "coef", "std err", "p-value", *interval_heads(alpha)]
        notes = [f"{', '.join(group)} - {how}." for how, group in methods.items() if how]
        return Table(header, rows, "lrrrrr"), notes
