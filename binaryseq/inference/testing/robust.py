"""The three tests with the cluster-robust variance, by t or F."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from binaryseq.basics import Alternative, Array, Information
from binaryseq.inference.fitting import (
    Constraint,
    Independent,
    RobustVariance,
    matrix_power,
)
from binaryseq.inference.testing.decision import Request
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.reference import (
    NORMAL_DF,
    expected_upcrossings,
    t_tail,
    turning_angle,
)
from binaryseq.inference.testing.statistics import Comparison


@dataclass(frozen=True, eq=False)
class Studentised:
    """A chi-square form on `df` restrictions, with the variance between some `units`."""

    value: float
    sign: float
    df: int
    df_denom: float
    hotelling: float  # (v - df + 1) / v, for the units' own v degrees of freedom
    nominal: float  # the same form with the model's own variance
    residuals: Array  # (units, df)
    units: Independent
    design_effect: float | None = None  # on a boundary, what divides `nominal`
    # For the best of several tests: their number, and the angle through which the scores turn.
    tries: int = 1
    angle: float = np.inf

    @property
    def root(self) -> float:
        return float(self.sign * np.sqrt(self.value))

    def pvalue(self, alternative: Alternative) -> float:
        """Refer it to t or F. The best of several has Davies's bound, or Bonferroni's."""
        df = min(self.df_denom, NORMAL_DF)
        if alternative == "two-sided":
            pvalue = special.fdtrc(self.df, df, self.value * self.hotelling / self.df)
        else:
            pvalue = t_tail(self.root if alternative == "greater" else -self.root, df)
        bound = pvalue + expected_upcrossings(self.root, df, self.angle, alternative)
        return float(min(self.tries * pvalue, bound, 1.0))


def cluster_robust_test(
    fitted: Fitted, hypothesis: Constraint, observed: Comparison, request: Request
) -> Studentised | None:
    """Give the statistic; None if no grouping of the study can measure the hypothesis.

    The score and likelihood-ratio statistics are scaled as the sandwich scales Wald's (Rao and
    Scott). But under a null, any variance in the model takes up part of the effect, and a diverging
    estimate has no Wald statistic. Those tests go by the step of scoring from the null.
    """
    if observed.sections:
        parts = (_one_step_test(fitted, section, request) for section in observed.sections)
        return _supremum([part for part in parts if part], request.alternative)
    estimate, matrix = fitted.found, observed.hypothesis.matrix
    finite = not estimate.meets(hypothesis.matrix, estimate.flat).any()
    distance = matrix @ estimate.point - observed.hypothesis.values
    regular = finite and observed.likelihood.coefficients.all()
    if request.kind != "wald" and len(hypothesis) == 1 and fitted.on_boundary(hypothesis.matrix[0]):
        found = _by_design_effect(_null_variance(fitted, observed), observed)
    elif request.kind != "wald" and regular and hypothesis.involves(fitted.parts.site_proportions):
        found = _against_single_sites(_null_variance(fitted, observed), matrix)
    elif request.kind != "wald" and finite and not regular and not observed.restricted.converged[0]:
        # Far out, a fit that has not converged has no score or ratio, and Wald's must serve.
        return _studentised(fitted.variance, matrix, distance)
    elif request.kind == "wald" or regular:
        # Only its direction matters, since the model's own statistic is scaled.
        found = _studentised(fitted.variance, matrix, distance + (not distance.any()))
    else:
        return _one_step_test(fitted, observed, request, fitted.variance if finite else None)
    return _scaled(found, observed, request)


def _scaled(
    found: Studentised | None, observed: Comparison, request: Request
) -> Studentised | None:
    """Divide the model's own statistic by the design effect that `found` shows.

    The variance is the units', so a score test has no use for the observed information here.
    """
    if found is None:
        return None
    own = observed.statistic(request.kind)
    value = abs(float(own.value[0])) * found.value / max(found.nominal, 1e-300)
    return replace(found, value=value, sign=float(own.sign[0]))


def _studentised(variance: RobustVariance, matrix: Array, distance: Array) -> Studentised | None:
    contrasts, q = matrix @ variance.basis, len(matrix)
    if np.linalg.matrix_rank(contrasts) < q:
        return None
    white = np.linalg.inv(np.linalg.cholesky(contrasts @ contrasts.T))
    z, unit = white @ distance, (white @ contrasts).T
    if variance.measures(unit):
        covariance, df, units_df = variance.spread(unit)
        sizes, axes = np.linalg.eigh(covariance)
        if sizes[0] > 1e-8 and units_df >= q - 0.5:
            value, hotelling = float(np.sum((z @ axes) ** 2 / sizes)), 1 - (q - 1) / units_df
            sign, residuals = np.sign(z[0]) if q == 1 else 1, variance.sandwich.residuals @ unit
            law = q, df * hotelling, hotelling
            return Studentised(value, sign, *law, float(z @ z), residuals, variance.units)
    return _studentised(variance.inner, matrix, distance) if variance.inner else None


def _information(observed: Comparison, kind: Information) -> Array:
    """Give that at the null, with the unrestricted fit's correlation of variances and coefficients.

    At the null that correlation also measures the distance from the estimate. Projected along it,
    the units' scores would seem to agree more than they do.
    """
    likelihood, information = observed.likelihood, observed.null_information(kind)[0]
    plain = likelihood.coefficients
    rest = ~plain & ~likelihood.held(observed.restricted.params)[0]
    if not rest.any():
        return information
    top, information = observed.unrestricted, information.copy()
    cross = -top.hessian[0][np.ix_(plain, rest)] * ~likelihood.held(top.params)[0][rest]
    blocks = [np.ix_(part, part) for part in (plain, rest)]
    one, other = (matrix_power(top.hessian[0][block], -0.5) for block in blocks)
    left, sizes, right = np.linalg.svd(one @ cross @ other, full_matrices=False)
    one, other = (matrix_power(information[block], 0.5) for block in blocks)
    cross = one @ (left * np.minimum(sizes, 0.99)) @ right @ other
    information[np.ix_(plain, rest)], information[np.ix_(rest, plain)] = cross, cross.T
    return information


def _null_variance(
    fitted: Fitted, observed: Comparison, kind: Information = "expected"
) -> RobustVariance:
    likelihood, fit = observed.likelihood, observed.restricted
    held = Constraint.zero(likelihood.k, likelihood.held(fit.params)[0])
    basis = (observed.setting.maintained + held).basis
    sizes, axes = np.linalg.eigh(basis.T @ _information(observed, kind) @ basis)
    informed = np.abs(sizes) > 1e-9 * likelihood.nobs
    root = basis @ axes[:, informed] / np.sqrt(np.abs(sizes[informed]))
    assert fitted.units is not None
    return RobustVariance.of(likelihood, fit.params[0], root, fitted.units, fitted.corrected)


def _one_step_test(
    fitted: Fitted, observed: Comparison, request: Request, variance: RobustVariance | None = None
) -> Studentised | None:
    """Set one step of scoring from the null against the estimate's `variance`, or else the null's.

    With equal units, that is the t test of their efficient scores.
    """
    own, matrix = _null_variance(fitted, observed, request.information), observed.hypothesis.matrix
    step, rows = matrix @ own.basis @ (observed.restricted.score[0] @ own.basis), matrix @ own.basis
    if not (found := _studentised(variance or own, matrix, step)) or request.kind == "score":
        return found
    nominal = float(np.square(np.linalg.pinv(rows) @ step).sum())
    return _scaled(replace(found, nominal=nominal), observed, request)


def _against_single_sites(variance: RobustVariance, matrix: Array) -> Studentised | None:
    """Measure the design effect on a share of sites at the null, against the sites taken singly.

    The sandwich of a probability shrinks as its estimate nears 0 or 1, and at a false null it
    exceeds the model's variance with or without clusters.
    """
    if not (found := _studentised(variance, matrix, np.ones(len(matrix)))):
        return None
    directions = variance.basis @ np.linalg.qr((matrix @ variance.basis).T)[0]
    terms = variance.likelihood.contributions(variance.point[None])[1][0] @ directions
    return replace(found, value=found.value * float(np.square(terms).sum()) / len(matrix))


def _by_design_effect(variance: RobustVariance, observed: Comparison) -> Studentised | None:
    """Divide the model's statistic by the squared scores of the units over those of their terms.

    Units that all lie on a boundary agree, which the sandwich would take for no error at all.
    Here each of them then counts as a single observation.
    """
    white, units = observed.hypothesis.matrix[0] @ variance.basis, variance.units
    if not (length := np.linalg.norm(white)):
        return None
    if np.square(variance.sandwich.unmeasured @ white).sum() > length**2 / 2:
        return _by_design_effect(variance.inner, observed) if variance.inner else None
    direction = variance.basis @ white / length
    terms = variance.likelihood.contributions(variance.point[None])[1][0] @ direction
    sums, z = np.bincount(units.codes, terms), float(observed.restricted.score[0] @ direction)
    effect = float((sums @ sums + 1e-300) / (terms @ terms + 1e-300))
    law = 1, np.inf, 1.0
    return Studentised(z * z / effect, np.sign(z), *law, z * z, sums[:, None], units, effect)


def _supremum(parts: list[Studentised], alternative: Alternative) -> Studentised | None:
    if not parts:
        return None
    best, angle = min(parts, key=lambda part: part.pvalue(alternative)), np.inf
    if best.df == 1 and all(part.units is best.units for part in parts):
        angle = turning_angle(np.hstack([part.residuals for part in parts]))
    return replace(best, tries=len(parts), angle=angle)
