"""A safeguarded Newton maximiser, batched, with linear constraints and bounds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from binaryseq.basics import Array, InfeasibleError
from binaryseq.inference.fitting.constraints import Constraint

Derivatives = tuple[Array, Array, Array]
Bounds = tuple[Array, Array]
# From parameters, and the data set of each of their rows, to the value, score and Hessian.
type Objective = Callable[[Array, Array], Derivatives]

# Per observation: the gain at which to stop, and the least curvature that counts.
PRECISION = 1e-14
MAX_ITERATIONS = 150
# After this many steps the climb is creeping along a ridge, and asks for less.
PATIENCE = 50
# With more parameters than this, a single climb takes its steps by Cholesky's factor if it can.
CROWD = 15
# With less to gain, and less at each step, a climb has shown where it will end.
SETTLED = 1e-4

_limits = ContextVar("limits", default=(MAX_ITERATIONS, 0.0))


@contextmanager
def step_limit(steps: int | None, enough: float = 0.0) -> Iterator[None]:
    """Give every climb inside the block this many steps, or the default, and this `enough`."""
    token = _limits.set((steps or MAX_ITERATIONS, enough))
    try:
        yield
    finally:
        _limits.reset(token)


def enough_gain() -> float:
    """Give the `enough` of any `step_limit` that is in force."""
    return _limits.get()[1]


@dataclass(frozen=True, eq=False)
class Fit:
    """Maxima for a batch of data sets, with the derivatives there."""

    params: Array
    value: Array
    score: Array
    hessian: Array
    converged: Array

    def __getitem__(self, rows: Array) -> Fit:
        return Fit(*(part[rows] for part in vars(self).values()))

    def best_rows(self, starts: int) -> Array:
        """Find each data set's highest point. The rows are those of one start after another."""
        # The first start wins ties, so rounding does not decide between points of a flat ridge.
        values = self.value.reshape(starts, -1)
        best, size = np.argmax(values >= values.max(axis=0) - 1e-9, axis=0), values.shape[1]
        return best * size + np.arange(size)

    def replacing(self, rows: Array, other: Fit) -> Fit:
        """Return a copy in which `other` supplies the given rows."""
        parts = [part.copy() for part in vars(self).values()]
        for part, new in zip(parts, vars(other).values(), strict=True):
            part[rows] = new
        return Fit(*parts)


def newton(
    objective: Objective,
    start: Array,
    rows: Array,
    constraint: Constraint,
    bounds: Bounds | None,
    nobs: float,
    enough: float = 0.0,
    race: bool = False,
) -> Fit:
    """Climb from each row of `start`, which must satisfy the constraint and the bounds.

    ``objective(params, rows)`` gives the value, score and Hessian of data set ``rows[i]`` at
    ``params[i]``. Curvatures are taken in absolute value, so that every step climbs, and steps
    are held within a radius that shrinks when one fails. Where the supremum lies at infinity the
    climb ends once nothing is left to gain, at a large finite point. A gain below `enough`
    ends it sooner. In a `race` only the highest end is wanted, so those that cannot win stop.
    """
    x = np.array(start, dtype=float)
    value, score, hessian = objective(x, rows)
    tolerance = PRECISION * max(nobs, 10)
    radius = np.full(len(x), 4.0)
    converged = np.zeros(len(x), dtype=bool)
    live = np.flatnonzero(np.isfinite(value))
    steps, enough = _limits.get()[0], max(enough, _limits.get()[1])
    gains = np.zeros(len(x))
    for iteration in range(steps):
        if not len(live):
            break
        state = score[live], hessian[live], radius[live]
        if bounds is None:
            step, gain = _step(state, constraint, tolerance)
            trial = x[live] + step
        else:
            trial, gain = _bounded_step(x[live], state, constraint, bounds, tolerance)
            step = trial - x[live]
        length = np.sqrt((step**2).sum(axis=1))

        # A collapsed radius means that the objective's own noise hides what gain is left.
        least = max(tolerance, enough, 1e-7 * (iteration > PATIENCE))
        done = (gain < least) | (radius[live] < 1e-8)
        if race:
            fading, gains[live] = gain < gains[live], gain
            done |= fading & _beaten(value, gains)[live]
        if done.any():
            converged[live[done]] = gain[done] < max(1e-4, enough)
            last = done & (length < 1e-5)
            x[live[last]] = trial[last]
            score[live[last]] += (hessian[live[last]] @ step[last, :, None])[..., 0]
            live, trial, gain, length = (part[~done] for part in (live, trial, gain, length))
            if not len(live):
                break

        new = objective(trial, rows[live])
        # Close to the top the score is a better guide than differences of values.
        slack = np.where((gain < 1e-5) & (length < 1e-2), 1e-7, 0.0) + tolerance
        better = (new[0] >= value[live] - slack) & np.isfinite(new[2]).all(axis=(1, 2))
        # The radius bounds each axis of a step, so with many parameters its length is far more.
        shrunk = np.minimum(radius[live], length) / 4
        radius[live] = np.where(better, np.maximum(radius[live], 2 * length), shrunk)
        moved = live[better]
        x[moved] = trial[better]
        value[moved], score[moved], hessian[moved] = (part[better] for part in new)
    else:
        converged[live] = gain < 1e-5
    return Fit(x, value, score, hessian, converged)


class Secants:
    """An `Objective` for a single climb, whose Hessian takes symmetric rank-one updates.

    The `quick` objective has none. The Hessian is the `opening` one or that of `guide` at first,
    and the guide's again after as many steps as that would cost twice over. Updates are from the
    best point yet.
    """

    def __init__(self, quick: Objective, guide: Objective, opening: Array | None) -> None:
        self._quick, self._guide, self._opening, self._age = quick, guide, opening, 0
        self._best: tuple[Array, Array, Array, Array] | None = None

    def __call__(self, point: Array, rows: Array) -> Derivatives:
        value, score, _ = self._quick(point, rows)
        if self._best is not None and not value > self._best[1] - 1e-7:
            return value, score, self._best[3]  # the step will be shortened
        if self._best is None and self._opening is not None:
            hessian = self._opening
        elif self._best is None or self._age > 2 * point.size + 4:
            hessian, self._age = self._guide(point, rows)[2], 0
        else:
            (before, _, slope, hessian), self._age = self._best, self._age + 1
            step = (point - before)[0]
            miss = (score - slope)[0] - hessian[0] @ step
            if abs(miss @ step) > 1e-3 * np.linalg.norm(miss) * np.linalg.norm(step):
                hessian = hessian + np.outer(miss, miss) / (miss @ step)
        self._best = point.copy(), value.copy(), score.copy(), hessian.copy()
        return value, score, hessian


def _beaten(value: Array, gain: Array) -> Array:
    """Mark the climbs that have all but ended, below the best or level with an earlier one.

    Towards infinity, where climbs are long, the `gain` is just what is left.
    """
    settled = (gain < SETTLED) & np.isfinite(value)
    limit = np.where(settled, value + gain, -np.inf)
    level = limit >= limit.max() - 1e-7
    beaten = settled & (level | (limit < limit.max() - 10 * SETTLED))
    beaten[level.argmax()] = False
    return beaten


def _full_step(score: Array, hessian: Array, matrix: Array, floor: float) -> Array | None:
    """Give Newton's step by Cholesky's factor, if the likelihood is concave where it may move."""
    system = matrix.T @ matrix * np.abs(hessian.diagonal()).max() - hessian
    system[np.diag_indices_from(system)] += floor
    _, solved, failed = lapack.dposv(system, np.column_stack([score, matrix.T]))
    if failed:
        return None
    free, across = solved[:, 0], solved[:, 1:]
    return free - across @ np.linalg.lstsq(matrix @ across, matrix @ free, rcond=None)[0]


def _step(state: Sequence[Array], constraint: Constraint, floor: float) -> tuple[Array, Array]:
    """Return a step that keeps to the constraint, and twice the gain that a full one promises."""
    score, hessian, radius = state
    if score.shape[1] > CROWD and len(score) == 1:
        step = _full_step(score[0], hessian[0], constraint.normalized.matrix, floor)
        if step is not None:  # shortened as a whole, since the axes of many flat directions mix
            return step * np.minimum(radius / (np.linalg.norm(step) + 1e-300), 1)[
                None
            ], score @ step
    basis = constraint.basis
    curvature, axes = np.linalg.eigh(basis.T @ hessian @ basis)
    slope = ((score @ basis)[:, None, :] @ axes)[:, 0]
    full = slope / np.maximum(np.abs(curvature), floor)
    held = np.maximum(np.minimum(full, radius[:, None]), -radius[:, None])
    return (axes @ held[..., None])[..., 0] @ basis.T, (slope * full).sum(axis=1)


def _bounded_step(
    x: Array, state: Derivatives, constraint: Constraint, bounds: Bounds, floor: float
) -> tuple[Array, Array]:
    """Like `_step`, but pin parameters that press on a bound and stop at the first one met."""
    lower, upper = bounds
    step, gain = _step(state, constraint, floor)
    trial = x + step
    if ((np.minimum(x, trial) > lower) & (np.maximum(x, trial) < upper)).all():
        return trial, gain
    side = (x >= upper).astype(float) - (x <= lower)
    pinned = side * (state[0] @ constraint.basis @ constraint.basis.T) > 0
    fresh = (pinned | (side * step > 0)).any(axis=1)
    while fresh.any():
        for pattern in {row.tobytes(): row for row in pinned[fresh]}.values():
            group, face = fresh & (pinned == pattern).all(axis=1), constraint.pinning(pattern)
            step[group], gain[group] = _step([part[group] for part in state], face, floor)
        step[pinned] = 0.0
        outward = side * step > 0
        pinned |= outward
        fresh = outward.any(axis=1)

    target = np.where(step > 0, upper, lower)
    room = np.divide(target - x, step, out=np.full_like(x, np.inf), where=np.abs(step) > 1e-200)
    share = np.minimum(room.min(axis=1, keepdims=True), 1.0)
    return np.where(room <= share * (1 + 1e-9), target, x + share * step), gain


def slid(fit: Fit, restriction: Constraint, maintained: Constraint) -> Array:
    """Move one fit onto a single restriction, by the path that its curvature resists least."""
    (row,), (value,), (point,) = restriction.matrix, restriction.values, fit.params
    (path,), _ = _step((row[None], fit.hessian, np.array([np.inf])), maintained, 1e-6)
    return point + path * (value - row @ point) / (row @ path + 1e-300)


def feasible(points: Array, constraint: Constraint, bounds: Bounds | None) -> Array:
    """Move starting points onto the constraint and inside the bounds."""
    points = constraint.project(points)
    if bounds is None or ((points >= bounds[0]) & (points <= bounds[1])).all():
        return points
    # Alternate projections; a margin at first keeps starts off bounds where the likelihood is 0.
    lower, upper = bounds
    for margin in (1e-2, 1e-4, 1e-7, 0.0):
        for _ in range(60):
            inside = np.clip(points, lower, upper)
            if np.abs(inside - points).max() < 1e-12:
                return inside
            room = margin * np.minimum(upper - lower, 1.0)
            points = constraint.project(np.clip(points, lower + room, upper - room))
    raise InfeasibleError("the hypothesis puts a parameter outside its range")
