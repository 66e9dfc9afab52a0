"""Confidence intervals as the values that a test does not reject."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from binaryseq.basics import Array, InfeasibleError
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.profiles import Profile
from binaryseq.inference.testing.reference import rejects, t_cutoff
from binaryseq.inference.testing.statistics import Comparison

Ends = tuple[float, float]
# A test's p-values against "less" and against "greater".
Tails = Callable[[Constraint, Comparison], tuple[float, float]]

# How near its cut-off a test's normal deviate must come, before one last secant step.
TOLERANCE, ROUGH_TOLERANCE = 1e-4, 0.02
# The most walks to one end, each of which knows one more mode of the likelihood.
MODES = 3


class Tested(NamedTuple):
    """A value that has been tested already, with its two-sided p-value."""

    value: float
    pvalue: float


def wald_interval(fitted: Fitted, contrast: Array, alpha: float) -> Ends:
    value, error = fitted.coefficient(contrast)
    margin = t_cutoff(alpha, fitted.df(contrast) if error > 0 else np.inf) * error
    limits = fitted.parts.parameters.range_of(contrast)
    lower, upper = np.clip([value - margin, value + margin], *limits).tolist()
    return lower, upper


def _deviate(tail: float) -> float:
    return -float(special.ndtri(np.clip(tail, 1e-300, 1 - 1e-12)))


def least_tail(profile: Profile, tails: Tails, value: float) -> float:
    """Give the least p-value against the estimate's side, on the way from there to a value."""
    gap, error = value - profile.point, profile.fitted.coefficient(profile.contrast)[1]

    def height(log_share: float) -> float:
        tried = profile.point + gap * 2**log_share
        return -_deviate(tails(profile.null(tried), profile.at(tried))[int(gap < 0)])

    best = min(range(-1 - int(np.log2(max(abs(gap) / error / 2, 1))), 0), key=height)
    peak = optimize.minimize_scalar(height, bounds=(best - 1, best + 1), options={"xatol": 0.05})
    return float(special.ndtr(peak.fun))


class Inversion:
    """Inverts a test of one linear combination of the user's parameters.

    If the test draws so many `resamples` at each value, they must have common random numbers.
    An end that lies more than `far` from the middle is infinite.
    """

    def __init__(
        self, profile: Profile, tails: Tails, resamples: int = 0, far: float = 0.0
    ) -> None:
        self.profile, self.tails, self.resamples = profile, tails, resamples
        fitted, contrast = profile.fitted, profile.contrast
        self.value = float(fitted.maximum.coefficients(contrast[None])[0][0])
        self.error, self.df = fitted.coefficient(contrast)[1], fitted.estimate.least_df(contrast)
        self.unit = float(np.linalg.norm(contrast @ fitted.maximum.outward))
        self.range = fitted.parts.parameters.range_of(contrast)
        self.far = far or abs(self.profile.point) + 100 * float(np.fmax(self.unit, self.error))
        self.tolerance = ROUGH_TOLERANCE if self.profile.rough else TOLERANCE
        if resamples:  # the simulation error of a 2.5% point
            self.tolerance = min(2.6 / np.sqrt(resamples), 0.2)

    def _tails(self, value: float) -> tuple[float, float]:
        observed = self.profile.at(value)
        if self.resamples and self.profile.finds_mode(value):  # a search is cheaper than they are
            observed = self.profile.at(value)
        return self.tails(self.profile.null(value), observed)

    def interval(self, alpha: float, tested: Tested | None = None) -> Ends:
        """Find the accepted values around the estimate.

        The search knows the verdict on a `tested` value: it starts from there if that is accepted,
        and stays short of it if not.
        """
        level, centre = alpha / 2, self.profile.point
        if self.resamples:  # midway between the largest tail that rejects and the next one
            level = (np.floor(level * (self.resamples + 1) + 1e-9) + 0.5) / (self.resamples + 1)
            centre, tails, error = self._centre(max(level, 0.2))
            if min(tails) < level:
                return self.range
            inside = [_deviate(tail) - _deviate(level) for tail in tails[::-1]]
            steps = [-error * excess for excess in inside]
        else:
            inside, measured = [-_deviate(level)] * 2, self.error > 1e-8 * self.unit
            step = float(t_cutoff(alpha, self.df)) * self.error
            steps = [step if measured else abs(centre) / 2 + self.unit / 10] * 2
        ends = []
        for side, excess, step in zip((-1, 1), inside, steps, strict=True):
            start, bound = (centre, excess), np.inf
            if tested and tested.pvalue >= 0 and (away := side * (tested.value - centre)) > 0:
                if rejects(tested.pvalue, alpha):
                    bound = away
                else:
                    excess = _deviate(tested.pvalue / 2) - _deviate(alpha / 2)
                    share = min(max(excess / start[1], 0.02), 1.0)
                    start, step = (tested.value, excess), step * share
            ends.append(self._end(side, level, start, step, bound))
        return ends[0], ends[1]

    def _end(self, side: int, level: float, start: Ends, step: float, bound: float) -> float:
        def excess(value: float) -> float:
            try:
                return _deviate(self._tails(value)[side < 0]) - _deviate(level)
            except InfeasibleError:
                return np.inf

        if self.value == side * np.inf and not self.resamples:
            return self.value
        for _ in range(MODES):
            end = self._walk(excess, start, side * step, bound)
            if self.resamples or not (np.isfinite(end) and self.profile.finds_mode(end)):
                break
            step = abs(end - start[0]) or step
        return end

    def edge(self, alpha: float) -> Array:
        """Give the working parameters at the interval's upper end."""
        point = self.profile.point
        start, step = (point, -_deviate(alpha / 2)), abs(point) / 2 + self.unit / 10
        end = self._end(1, alpha / 2, start, step, np.inf)
        end = end if np.isfinite(end) else self.profile.nearest(end)
        return self.profile.at(end).restricted.params[0]

    def median_unbiased(self) -> float:
        """Find the value at which the resampled test's two tails are equal."""

        def leaning(tails: tuple[float, float]) -> float:
            lower, upper = (_deviate(min(tail, 1 - 0.5 / self.resamples)) for tail in tails)
            return (lower - upper) / 2

        centre, tails, error = self._centre(0.2)
        if abs(start := leaning(tails)) < 0.01:
            return centre
        side = -np.sign(start)
        return self._walk(
            lambda value: side * leaning(self._tails(value)),
            (centre, -abs(start)),
            -start * error,
        )

    def _centre(self, least: float) -> tuple[float, tuple[float, float], float]:
        """Find a value at which both tails are at `least` this, with those tails and its error.

        With a long memory the estimate is biased, and may itself be rejected.
        """
        value = start = self.value if np.isfinite(self.value) else 0.0
        step, heading, turned, tried = 0.0, 0, False, []
        for _ in range(12):
            observed = self.profile.at(value)
            lower, upper = self.tails(self.profile.null(value), observed)
            (row,), (hessian,) = observed.hypothesis.matrix, observed.restricted.hessian
            error = self.unit * np.sqrt(abs(row @ np.linalg.pinv(hessian, 1e-12) @ row))
            error = float(np.clip(error, self.far * 1e-7, self.far / 10))
            tried.append((value, (lower, upper), error))
            if min(lower, upper) >= least or abs(value - start) > self.far:
                break
            direction = 1 if upper < lower else -1
            turned = turned or direction == -heading
            step = step / 2 if turned else max(2 * step, error)
            value, heading = value + direction * step, direction
        return max(tried, key=lambda found: min(found[1]))

    def _walk(
        self, excess: Callable[[float], float], start: Ends, step: float, rejected: float = np.inf
    ) -> float:
        """Go by guarded secants from an accepted value, with its excess, to the first zero.

        That lies short of any distance that is known to be `rejected`.
        """
        (origin, last_excess), side = start, np.sign(step)
        limit = self.range[int(side > 0)]
        longest = side * (limit - origin) if np.isfinite(limit) else self.far
        if longest <= 1e-12 * self.far:
            return limit
        # A simulated curve has jumps. A smooth one may be walked from far out, as from infinity.
        width, known = self.tolerance / 2 if self.resamples else TOLERANCE, rejected
        least = abs(origin - self.profile.point) * bool(self.resamples) + abs(step) / 100
        accepted, last, distance = 0.0, 0.0, min(abs(step), longest, rejected * (1 - 1e-3))
        for _ in range(80):
            now = excess(origin + side * distance)
            if now <= 0 and distance == longest:
                return limit
            accepted, rejected = (distance, rejected) if now <= 0 else (accepted, distance)
            slope = (now - last_excess) / (distance - last)
            guess = distance - now / slope if 0 < slope < np.inf else np.inf
            if abs(now) < self.tolerance:
                distance = guess if accepted < guess < min(rejected, longest) else distance
                break
            if rejected - accepted < width * max(accepted, least):
                # At a jump, it is the rejected side that may have missed a mode.
                distance = rejected if rejected < known else distance
                break
            if now <= 0 and 2.5 * distance < rejected:
                guess = min(max(guess, distance * (1 + width)), 2.5 * distance)
            elif not accepted < guess < rejected or abs(now) > 0.8 * abs(last_excess):
                guess = (accepted + rejected) / 2
            last, last_excess, distance = distance, now, min(guess, longest)
        return float(origin + side * distance)
