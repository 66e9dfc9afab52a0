"""The three tests with the variance that a study's independent units show."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit, Independent, Sandwich
from binaryseq.inference.testing.decision import Request
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.intervals import (
    Ends,
    Interval,
    Inversion,
    normal_cutoff,
    t_cutoff,
    t_tail,
)
from binaryseq.inference.testing.statistics import Comparison

# With fewer degrees of freedom, the sandwich is too noisy to lower a variance that is modelled.
FEW = 6


@dataclass(frozen=True, eq=False)
class Studentised:
    """A chi-square form on `df` restrictions, whose variance has `freedom` degrees of freedom."""

    value: float
    sign: float
    df: int
    freedom: float
    nominal: float  # the same form with the model's own variance
    residuals: Array  # (units, df)

    @property
    def root(self) -> float:
        return float(self.sign * np.sqrt(self.value))

    def pvalue(self, request: Request) -> float:
        """Refer it to Student's t, or for several restrictions to Hotelling's T-squared."""
        freedom = min(self.freedom, 1e9)
        if request.alternative != "two-sided":
            side = 1 if request.alternative == "greater" else -1
            return float(t_tail(side * self.root, freedom))
        left = freedom - self.df + 1
        return float(special.fdtrc(self.df, left, self.value * left / (freedom * self.df)))


def between_units(
    fitted: Fitted, hypothesis: Constraint, request: Request, modelled: bool = False
) -> tuple[Studentised, float] | None:
    """Give the statistic and its p-value; None if the units are too few to measure it.

    `modelled` marks a likelihood ratio whose model has a variance for the effect.
    """
    assert fitted.units is not None
    observed = fitted.comparison(hypothesis)
    if observed.sections:
        parts = [_section(part, request, fitted.units) for part in observed.sections]
        return _supremum([part for part in parts if part], request) if any(parts) else None
    at_null = request.kind == "score" or (request.kind == "lr" and fitted.parts.ridged)
    if at_null or fitted.found.meets(hypothesis.matrix, fitted.found.flat).any():
        found = _score(observed, request, fitted.units)
    else:
        matrix = observed.hypothesis.matrix
        distance = matrix @ fitted.found.point - observed.hypothesis.values
        found = _studentised(fitted.sandwich, matrix, distance)
    if found and request.kind == "lr":
        found = _scaled(found, observed, request)
    if found and modelled:  # the null's variance absorbs some of the effect, as in a t test
        freedom, value = min(found.freedom, 1e9), found.value
        if freedom < FEW:
            value = min(value, float(observed.statistic("lr").value[0]))
        found = replace(found, value=freedom * float(np.expm1(min(value / freedom, 300))))
    return (found, found.pvalue(request)) if found else None


def modelled_interval(fitted: Fitted, contrast: Array, alpha: float) -> Ends:
    """Invert the test of `between_units` for an effect whose variation is modelled."""
    freedom = min(fitted.freedom(contrast), 1e9)
    cutoff = np.sqrt(freedom * np.log1p(t_cutoff(alpha, freedom) ** 2 / freedom))
    least = cutoff if freedom < FEW else normal_cutoff(alpha)
    cutoff = max(cutoff * fitted.estimate.inflation(contrast), least)
    return Inversion(fitted, contrast).asymptotic("lr", (cutoff, cutoff))


def scaled_root(observed: Comparison, units: Independent, alpha: float) -> float:
    """Give the likelihood ratio's signed root, scaled at the null, as a share of its cut-off."""
    if (found := _score(observed, Request(), units)) is None:
        return float(observed.statistic("lr").root[0]) / normal_cutoff(alpha)
    return _scaled(found, observed, Request("lr")).root / float(t_cutoff(alpha, found.freedom))


def scaled_interval(fitted: Fitted, contrast: Array, alpha: float) -> Interval:
    """Invert that test. The units can narrow the profile likelihood's interval, or widen it."""
    inversion, units = Inversion(fitted, contrast), fitted.units
    assert units is not None
    cutoff = normal_cutoff(alpha)

    def near(observed: Comparison) -> Fit:
        return observed.likelihood.maximize(observed.null, fitted.fit.params[0])

    def root(value: float) -> float:
        observed = fitted.given(Constraint.single(contrast, value), near)
        return cutoff * scaled_root(observed, units, alpha)

    first = 0.7 * cutoff * fitted.coefficient(contrast)[1]
    lower, upper = (inversion.outward(root, side, cutoff, 1e-4, first) for side in (-1, 1))
    return lower, upper, f"profile likelihood, scaled to the {units}"


def _studentised(sandwich: Sandwich, matrix: Array, distance: Array) -> Studentised | None:
    contrasts, df = matrix @ sandwich.basis, len(matrix)
    if np.linalg.matrix_rank(contrasts) < df:
        return None
    white = np.linalg.inv(np.linalg.cholesky(contrasts @ contrasts.T))
    distance, spread = white @ distance, white @ matrix @ sandwich.root
    sizes, axes = np.linalg.eigh(spread @ spread.T)
    if sizes[0] < 1e-8 or (freedom := sandwich.freedom(matrix)) < df - 0.5:
        return None
    value = float(np.sum((distance @ axes) ** 2 / sizes))
    sign = np.sign(distance[0]) if df == 1 else 1
    residuals = sandwich.residuals @ contrasts.T
    return Studentised(value, sign, df, freedom, float(distance @ distance), residuals)


def _power(matrix: Array, exponent: float) -> Array:
    sizes, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(np.abs(sizes), 1e-9) ** exponent) @ axes.T


def _information(observed: Comparison, request: Request) -> Array:
    """Give that at the null, with the unrestricted fit's correlation of variances and coefficients.

    At the null that correlation also measures the distance from the estimate. Projected along it,
    the units' scores would seem to agree more than they do.
    """
    likelihood, information = observed.likelihood, observed.null_information(request.information)[0]
    plain = likelihood.coefficients
    rest = ~plain & ~likelihood.held(observed.restricted.params)[0]
    if not rest.any():
        return information
    top, information = observed.unrestricted, information.copy()
    cross = -top.hessian[0][np.ix_(plain, rest)] * ~likelihood.held(top.params)[0][rest]
    blocks = [np.ix_(part, part) for part in (plain, rest)]
    one, other = (_power(top.hessian[0][block], -0.5) for block in blocks)
    left, sizes, right = np.linalg.svd(one @ cross @ other, full_matrices=False)
    one, other = (_power(information[block], 0.5) for block in blocks)
    cross = one @ (left * np.minimum(sizes, 0.99)) @ right @ other
    information[np.ix_(plain, rest)], information[np.ix_(rest, plain)] = cross, cross.T
    return information


def _score(observed: Comparison, request: Request, units: Independent) -> Studentised | None:
    likelihood, fit, matrix = observed.likelihood, observed.restricted, observed.hypothesis.matrix
    held = Constraint.zero(likelihood.k, likelihood.held(fit.params)[0])
    basis = (observed.setting.maintained + held).basis
    sizes, axes = np.linalg.eigh(basis.T @ _information(observed, request) @ basis)
    informed = np.abs(sizes) > 1e-9 * likelihood.nobs
    root = basis @ axes[:, informed] / np.sqrt(np.abs(sizes[informed]))
    sandwich = Sandwich.of(likelihood, fit.params[0], root, units)
    found = _studentised(sandwich, matrix, matrix @ root @ (fit.score[0] @ root))
    if found is None or not units.skewed:
        return found
    # Skewed scores vary least when their sum is furthest out on one side. So the sites' own
    # variance is kept at the model's or above, and the units show how the sites hang together.
    own = likelihood.contributions(fit.params)[1][0] @ root @ np.linalg.qr((matrix @ root).T)[0]
    return replace(found, value=found.value * min(float(np.square(own).sum()) / found.df, 1.0))


def _scaled(found: Studentised, observed: Comparison, request: Request) -> Studentised:
    """Scale the model's own statistic as the units' variance scales `found` (Rao and Scott)."""
    own = observed.statistic(request.kind)
    value = float(own.value[0]) * found.value / max(found.nominal, 1e-300)
    return replace(found, value=value, sign=float(own.sign[0]))


def _section(section: Comparison, request: Request, units: Independent) -> Studentised | None:
    """Test at one point of a grid. All three tests take their scale from the score there."""
    found = _score(section, request, units)
    return _scaled(found, section, request) if found and request.kind != "score" else found


def _supremum(parts: list[Studentised], request: Request) -> tuple[Studentised, float]:
    """Bound the chance of the best of several tests: by Davies's bound, or Bonferroni's."""
    best = min(parts, key=lambda part: part.pvalue(request))
    pvalue, freedom = best.pvalue(request), min(best.freedom, 1e9)
    bound = len(parts) * pvalue
    if best.df == 1:
        path = np.hstack([part.residuals for part in parts])
        path /= np.maximum(np.linalg.norm(path, axis=0), 1e-300)
        angle = np.arccos(np.clip((path[:, 1:] * path[:, :-1]).sum(axis=0), -1, 1)).sum()
        sides = 2 if request.alternative == "two-sided" else 1
        crossing = (1 + best.value / freedom) ** (-freedom / 2) / (2 * np.pi)
        bound = min(bound, pvalue + sides * angle * crossing)
    return best, min(float(bound), 1.0)
