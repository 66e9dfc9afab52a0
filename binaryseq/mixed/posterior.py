"""What the data say of each group's effects and of the drift, at given parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.latent import Logits, joined
from binaryseq.mixed.laplace import Laplace
from binaryseq.mixed.system import Solution, System


class Normal(NamedTuple):
    """Posterior modes, their (co)variance, and on a last axis their slopes in the parameters."""

    mean: Array
    covariance: Array
    slope: Array


def _with_slopes(
    latent: Laplace, logits: Logits, read: Callable[[Logits, Solution], list[Array]]
) -> tuple[System, list[Array], list[Array]]:
    """Read some arrays off one data set's mode, and differentiate them."""
    mode = latent.mode(logits, None)
    system = latent.system(logits, mode.z, latent.response(logits, mode.solution.shift).weight)
    means, moves = read(logits, mode.solution), []
    for moved, steps in latent.nearby(logits):
        found = zip(read(moved, latent.mode(moved, mode).solution), means, strict=True)
        moves.append([np.moveaxis(new - old, 0, -1) / steps[:, 0] for new, old in found])
    return system, [mean[0] for mean in means], list(joined(moves, -1))


def group_effects(latent: Laplace, logits: Logits) -> list[Normal]:
    """Give each level's (groups, D) paths."""
    system, means, slopes = _with_slopes(latent, logits, lambda _, solution: solution.paths)
    parts = zip(means, system.levels.paths, slopes, strict=True)
    return [Normal(mean, covariance[0], slope) for mean, covariance, slope in parts]


def drift_path(latent: Laplace, logits: Logits, intercepts: Array) -> Normal:
    """Give each trial's drift, plus the effects that `intercepts` marks."""

    def read(at: Logits, solution: Solution) -> list[Array]:
        step = at.own["drift"] ** 2 * (1 - at.own["rho"] ** 2)
        return [step * solution.drift + latent.tree.leaves.spread(solution.paths[-1] @ intercepts)]

    system, (mean,), (slope,) = _with_slopes(latent, logits, read)
    return Normal(mean, system.variance(intercepts[None, :, None])[0], slope)
