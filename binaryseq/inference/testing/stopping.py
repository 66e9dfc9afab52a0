"""Ending a costly run of resamples as soon as its verdict is clear."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import stats

from binaryseq.basics import Array, Seed, Task, entropy, run
from binaryseq.inference.testing.decision import Request
from binaryseq.inference.testing.reference import rejects

# The sizes at which a run may end. Each makes 5% and 1% attainable levels.
STAGES = 199, 399, 999, 1999, 3999
# The work, counted in permuted trials, that a run does whatever its verdict.
BUDGET = 50_000_000
# A verdict is clear if the rest of the run has less than this chance of reversing it.
REVERSAL = 0.005
# The work of refitting a row; and less for goodness of fit, which may take far longer.
REFIT_EFFORT, CHECK_EFFORT = 40, 3


def affordable(work: float) -> int | None:
    """Give the resamples to draw in any case, if one takes so much `work`; None for all."""
    if 9999 * work <= BUDGET:
        return None
    return max(stage for stage in STAGES if stage * work <= BUDGET or stage == STAGES[0])


def clear(count: float, drawn: int, total: int, level: float) -> bool:
    """Say whether a tail with `count` of the `drawn` resamples settles the verdict of `total`."""
    most = np.floor(level * (total + 1) + 1e-9) - 1
    chance = stats.betabinom.cdf(most - count, total - drawn, count + 1, drawn - count + 1)
    # Small p-values are read at other levels too, so a rejection stops only at the least one.
    if rejects((count + 1) / (drawn + 1), level):
        return bool(count == 0 and 1 - chance < REVERSAL)
    return bool(chance < REVERSAL)


def until_clear(
    draw: Callable[[int, Seed], Array],
    pvalue: Callable[[Array], float],
    request: Request,
    sides: int = 1,
) -> Array:
    """Stack ``draw(count, seed)`` in stages, from ``request.least`` to ``request.n_resamples``.

    `pvalue` is that of the rows so far, and is so many `sides` times the smaller tail.
    """
    total, least = request.n_resamples, request.least or request.n_resamples
    if total <= least:
        return draw(total, request.rng)
    ends = [stage for stage in STAGES if least <= stage < total]
    seeds = np.random.SeedSequence(entropy(request.rng)).spawn(len(ends) + 1)
    rows = draw(ends[0], seeds[0])
    for end, further, seed in zip(ends, [*ends[1:], total], seeds[1:], strict=True):
        count = np.round(pvalue(rows) / sides * (len(rows) + 1)) - 1
        if clear(count, len(rows), total, request.alpha / sides):
            break
        rows = np.concatenate([rows, draw(further - end, seed)])
    return rows


def simulated_rows(
    task: Task[Array], cost: int, pvalue: Callable[[Array], float], request: Request
) -> Array:
    """Stack the rows that a task of `run` makes, until their `pvalue` is clear."""

    def draw(count: int, rng: Seed) -> Array:
        return np.concatenate(run(task, count, cost, rng, request.n_jobs, "Resampling"))

    return until_clear(draw, pvalue, request)


def resampling(
    n_resamples: int | None, rows: int, alpha: float, rng: Seed, n_jobs: int | None
) -> Request:
    """Ask for so many refits of data with these `rows`. None is 999, or fewer if that is clear."""
    request = Request(alpha=alpha, rng=rng, n_jobs=n_jobs)
    if n_resamples is None:
        return replace(request, n_resamples=999, least=affordable(CHECK_EFFORT * rows))
    return replace(request, n_resamples=n_resamples)
