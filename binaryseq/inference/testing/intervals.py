"""Confidence intervals as the values that a test does not reject."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from binaryseq.basics import Array, InfeasibleError, Kind, entropy, progress_bar
from binaryseq.inference.testing.decision import Request
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.profiles import Profile
from binaryseq.inference.testing.reference import bootstrap, tails
from binaryseq.inference.testing.statistics import Comparison

Curve = Callable[[float], float]
Ends = tuple[float, float]
# The two ends, and how they were obtained.
Interval = tuple[float, float, str]
WALD = "Wald"

# An end of a rough `Profile` is found to within this of its cut-off.
ROUGH = 2e-3
# The random numbers that all the values of one interval share.
_COMMON = np.random.SeedSequence(entropy(None))


def normal_cutoff(alpha: float) -> float:
    return float(special.ndtri(1 - alpha / 2))


def t_cutoff(alpha: float, freedom: Array | float) -> Array:
    """Give Student's cut-off, which is the normal one where `freedom` is infinite."""
    # Rounded down to four digits, a million rows have few values to invert.
    distinct, place = np.unique(
        np.exp(np.floor(np.log(freedom) * 1e4) / 1e4) if np.size(freedom) > 1000 else freedom,
        return_inverse=True,
    )
    student = special.stdtrit(np.minimum(distinct, 1e9), 1 - alpha / 2)
    return np.where(distinct < np.inf, student, normal_cutoff(alpha))[place].reshape(
        np.shape(freedom)
    )


def t_tail(value: Array | float, freedom: float) -> Array:
    """Give the chance that Student's t exceeds `value`."""
    return special.ndtr(-value) if np.isinf(freedom) else special.stdtr(freedom, -value)


def wald_interval(fitted: Fitted, contrast: Array, alpha: float) -> Interval:
    value, error = fitted.coefficient(contrast)
    freedom = fitted.freedom(contrast) if error > 0 else np.inf
    margin = t_cutoff(alpha, freedom) * error * fitted.estimate.widening(contrast)
    limits = fitted.parts.parameters.range_of(contrast)
    lower, upper = np.clip([value - margin, value + margin], *limits).tolist()
    return lower, upper, _wald_name(fitted) if error >= 0 else ""


def wald_pvalue(fitted: Fitted, contrast: Array, null: float) -> tuple[float, str]:
    """Give the level at which `wald_interval` reaches `null`, and the method's name."""
    value, error = fitted.coefficient(contrast)
    size = abs(value - null) / error / fitted.estimate.widening(contrast)
    return float(2 * t_tail(size, fitted.freedom(contrast))), _wald_name(fitted)


def _wald_name(fitted: Fitted) -> str:
    if fitted.clusters and fitted.estimate.careful is not None:
        return f"t over {fitted.clusters.count} clusters, with the small-sample sandwich"
    return WALD if fitted.units is None else f"t over {fitted.units}"


def score_interval(fitted: Fitted, contrast: Array, alpha: float) -> Interval:
    """Find the values around the estimate that the score test accepts by chi-square."""
    inversion, cutoff = Inversion(fitted, contrast), normal_cutoff(alpha)
    if np.isnan(inversion.value):
        return np.nan, np.nan, ""
    lower, upper = (
        inversion.further(inversion.follow("score", side, cutoff)[0], side, cutoff)
        for side in (-1, 1)
    )
    return lower, upper, "score"


def cautious_interval(fitted: Fitted, contrast: Array, alpha: float) -> Interval:
    """Go on past the profile likelihood's ends for as long as the score test accepts.

    A step that happens to fit the data inflates the likelihood ratio, and not the score.
    """
    inversion, (*ends, how) = Inversion(fitted, contrast), profile_interval(fitted, contrast, alpha)
    lower, upper = (
        inversion.further(end, side, inversion.profile_cutoff(side, alpha))
        if np.isfinite(end)
        else end
        for end, side in zip(ends, (-1, 1), strict=True)
    )
    return lower, upper, how if [lower, upper] == ends or not how else "score"


def profile_interval(fitted: Fitted, contrast: Array, alpha: float) -> Interval:
    inversion = Inversion(fitted, contrast)
    if np.isnan(inversion.value):
        return np.nan, np.nan, ""
    cutoffs = inversion.profile_cutoff(-1, alpha), inversion.profile_cutoff(1, alpha)
    how = "profile likelihood" + ", each cluster as one unit" * (fitted.clusters is not None)
    return *inversion.asymptotic("lr", cutoffs), how


class Inversion:
    """The intervals for one linear combination of the user's parameters."""

    def __init__(self, fitted: Fitted, contrast: Array) -> None:
        self.fitted, self.contrast, estimate = fitted, contrast, fitted.maximum
        self.value, self.error = (float(part[0]) for part in estimate.coefficients(contrast[None]))
        self.point = float(contrast @ estimate.finite)
        self.unit = float(np.linalg.norm(contrast @ estimate.outward))
        self.range = fitted.parts.parameters.range_of(contrast)
        self.profile = Profile.of(fitted, contrast)

    def at(self, value: float) -> Comparison:
        """Set the data against one value of the contrast."""
        return self.profile.at(value)

    def asymptotic(self, kind: Kind, cutoffs: Ends) -> Ends:
        """Find where the signed root reaches the cut-offs: with "lr", the profile likelihood."""
        return self.crossing(kind, -1, cutoffs[0]), self.crossing(kind, 1, cutoffs[1])

    def crossing(self, kind: Kind, side: int, cutoff: float) -> float:
        """Find one end of `asymptotic`: the lower if `side` is -1, the upper if it is 1."""
        likelihood, profile = self.fitted.parts.likelihood, self.profile

        def root(value: float) -> float:
            return self.at(value).statistic(kind).root[0]

        if kind == "lr" and not profile.searched:
            return self.follow("lr", side, cutoff)[0]
        if kind != "lr" or not (profile.rough or likelihood.many_starts):
            return self.outward(root, side, cutoff)
        # Followed from fit to fit the profile can only end too soon, so one search checks it.
        end = self.follow("lr", side, cutoff, thorough=False)[0]
        tolerance = ROUGH if profile.rough else 1e-6
        if end == self.range[side > 0] or abs(root(end)) > cutoff - tolerance:
            return end
        return self.outward(root, side, cutoff, tolerance, abs(end - self.point))

    def further(self, start: float, side: int, cutoff: float) -> float:
        """Walk on from `start`, with full searches, until the score test rejects."""

        def excess(value: float) -> float:
            return float(abs(self.at(value).statistic("score").root[0]) - cutoff)

        if np.isinf(start) or (inside := excess(start)) > -2.5 * ROUGH:
            return start
        step, far = (abs(start) + self.unit) / 4, abs(start) + 100 * self.unit
        return self._end(excess, start, inside, side * step, far, 1e-3)

    def edge(self, side: int, cutoff: float) -> Array:
        """Give the working parameters at one end of the profile likelihood's interval."""
        return self.follow("lr", side, cutoff)[1]

    def follow(
        self, kind: Kind, side: int, cutoff: float, tolerance: float = 1e-6, thorough: bool = True
    ) -> tuple[float, Array]:
        """Find an end and the parameters there, starting each fit at the last."""
        top = self.fitted.fit
        found, thorough = [top.params[0]], thorough and self.profile.searched

        def root(value: float) -> float:
            fit, observed = self.profile.onward(value, found[-1], thorough), self.at(value)
            size = observed.score_at(fit).value if kind == "score" else 2 * (top.value - fit.value)
            distance = np.sqrt(max(size[0], 0.0) / self.fitted.setting.scale)
            found.extend(fit.params[: int(distance - cutoff < (1e-4 if thorough else 1.0))])
            return distance

        # Far out the score statistic falls again, so it is only followed within the profile's end.
        first = 0.0
        if kind == "score":
            end, point = self.follow("lr", side, cutoff, 0.3)
            found.append(point)
            if np.isinf(end) or root(end) < cutoff:
                return end, found[-1]
            first = abs(end - self.point)
        tolerance = max(tolerance, ROUGH) if self.profile.rough and not thorough else tolerance
        return self.outward(root, side, cutoff, tolerance, first), found[-1]

    def profile_cutoff(self, side: int, alpha: float) -> float:
        """Give the cut-off for the signed root of the likelihood ratio, at an end on a boundary.

        Clusters that all lie on the boundary show nothing of how their units hang together, so
        each is taken to be worth no more than one unit. Independent units raise it by as much as
        they raise the standard error.
        """
        cutoff, clusters = normal_cutoff(alpha), self.fitted.clusters
        if clusters is None:
            fitted, others = self.fitted, ~self.fitted.parts.likelihood.coefficients
            plain = (
                np.isfinite(self.value) and not (self.contrast @ fitted.found.outward)[others].any()
            )
            student = t_cutoff(alpha, fitted.freedom(self.contrast) if plain else np.inf)
            return max(cutoff, float(student) * fitted.estimate.inflation(self.contrast))
        points = self.fitted.fit.params, self.edge(side, cutoff)[None]
        top, end = (self.fitted.parts.likelihood.contributions(p)[0][0] for p in points)
        return cutoff * float(np.sqrt(clusters.worst_design_effect(top - end)))

    def outward(
        self, root: Curve, side: int, cutoff: float, tolerance: float = 1e-6, first: float = 0.0
    ) -> float:
        """Walk from the estimate until `root` reaches the cut-off; `first` sets a first step."""

        def excess(value: float) -> float:
            try:
                return float(abs(root(value)) - cutoff)
            except InfeasibleError:
                return np.inf

        if self.value == side * np.inf:
            return self.value
        measured = self.error > 1e-8 * self.unit
        step = cutoff * self.error if measured else abs(self.point) / 2 + self.unit / 10
        step = first if 0 < first < np.inf else step
        far = abs(self.point) + 100 * float(np.fmax(self.unit, self.error))
        return self._end(excess, self.point, -cutoff, side * min(step, far), far, tolerance)

    def simulated(self, alpha: float, far: float, n_resamples: int) -> Ends:
        """Invert the score test by simulating at each value, with common random numbers.

        The accepted values can form several pieces. This is the one around the median-unbiased
        estimate. An end that lies more than `far` from there is infinite.
        """
        # Midway between the largest tail probability that rejects and the next one.
        level = (np.floor(alpha / 2 * (n_resamples + 1) + 1e-9) + 0.5) / (n_resamples + 1)

        def probe(value: float) -> tuple[float, float, float]:
            bar.update()
            return self._probe(far, n_resamples, value)

        def excess(value: float) -> float:
            return float(special.ndtri(level) - special.ndtri(min(*probe(value)[:2], 0.5)))

        with progress_bar("Interval", unit=" simulations") as bar:
            centre = _centre(probe, self.value if np.isfinite(self.value) else 0.0, far)
            inside = excess(centre)
            if inside > 0:
                return self.range
            step = -inside * probe(centre)[2]
            lower, upper = (self._end(excess, centre, inside, s * step, far, 0.04) for s in (-1, 1))
        return lower, upper

    def median_unbiased(self, far: float, n_resamples: int) -> float:
        """Find the value, among those that `simulated` accepts, at which both tails are equal."""
        probe = partial(self._probe, far, n_resamples)

        def leaning(value: float) -> float:
            lower, upper = special.ndtri(np.minimum(probe(value)[:2], 1 - 0.5 / n_resamples))
            return float(upper - lower) / 2

        centre = _centre(probe, self.value if np.isfinite(self.value) else 0.0, far)
        if abs(start := leaning(centre)) < 0.01:
            return centre
        side, step = -np.sign(start), -start * probe(centre)[2]
        return self._end(lambda value: side * leaning(value), centre, -abs(start), step, far, 0.03)

    def _probe(self, far: float, n_resamples: int, value: float) -> tuple[float, float, float]:
        """Give the tails of the score test at one value, and the standard error there."""
        observed = self.at(value)
        fit, request = observed.restricted, Request(n_resamples=n_resamples, rng=_COMMON)
        reference = bootstrap(observed.likelihood, fit.params[0], n_resamples)
        roots = self.fitted.replicates(observed, request, reference)
        lower, upper = tails(observed.extremes("score"), roots, complete=False)
        variance = observed.hypothesis.matrix @ np.linalg.pinv(-fit.hessian[0], 1e-12)
        error = self.unit * np.sqrt(abs(variance[0] @ observed.hypothesis.matrix[0]))
        return float(lower[0]), float(upper[0]), float(np.clip(error, far * 1e-7, far / 10))

    def _end(
        self, excess: Curve, start: float, inside: float, step: float, far: float, tolerance: float
    ) -> float:
        """Walk from an accepted value to the first zero of `excess`, by guarded secants."""
        side = np.sign(step)
        limit = self.range[int(side > 0)]
        longest = side * (limit - start) if np.isfinite(limit) else far
        if longest <= 1e-12 * far:
            return limit
        # A simulated curve has jumps. A smooth one may be walked from far out, as from infinity.
        width = tolerance if tolerance > ROUGH else min(tolerance, 1e-4)
        accepted, rejected = 0.0, np.inf
        last, last_excess, distance = 0.0, inside, abs(step)
        for _ in range(80):
            distance = min(distance, longest)
            now = excess(start + side * distance)
            if now <= 0 and distance == longest:
                return limit
            accepted, rejected = (distance, rejected) if now <= 0 else (accepted, distance)
            if abs(now) < tolerance:
                break
            slope = (now - last_excess) / (distance - last)
            guess = distance - now / slope if 0 < slope < np.inf else np.inf
            if np.isinf(rejected):
                guess = min(max(guess, distance * (1 + tolerance)), 2.5 * distance)
            elif not accepted < guess < rejected or abs(now) > 0.8 * abs(last_excess):
                guess = (accepted + rejected) / 2
            last, last_excess, distance = distance, now, guess
            if rejected - accepted < width * accepted:
                break
        return float(start + side * distance)


def _centre(
    probe: Callable[[float], tuple[float, float, float]], start: float, far: float
) -> float:
    """Find a value at which the observed statistic lies in the middle of its distribution."""
    value, step, heading, turned = start, 0.0, 0, False
    tried = []
    for _ in range(12):
        lower, upper, error = probe(value)
        tried.append((min(lower, upper), value))
        if min(lower, upper) >= 0.2 or abs(value - start) > far:
            break
        direction = 1 if upper < lower else -1
        turned = turned or direction == -heading
        step = step / 2 if turned else max(2 * step, error)
        value, heading = value + direction * step, direction
    return max(tried, key=lambda pair: pair[0])[1]
