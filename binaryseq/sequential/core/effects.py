"""The random effects of the fitted groups, and what they add to the logits of any trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from binaryseq.basics import Array
from binaryseq.frames import constant_within, index_state, match, restore_index
from binaryseq.mixed import Normal, group_effects, learnt, learnt_intercept
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.spec import Spec
from binaryseq.series import Level, Trials


@dataclass(frozen=True, eq=False)
class Shifts:
    """For each level, the fitted groups and the posterior of their paths, in the user's units."""

    labels: Sequence[pd.Index]
    outermost: Sequence[Array]  # the group of the first level that holds each
    paths: Sequence[Normal]

    @classmethod
    def of(cls, parts: SequentialParts, params: Array) -> Shifts:
        paths = []
        for mean, covariance, slope in group_effects(parts.laplace, parts.logits(params)):
            sizes = parts.sizes[: mean.shape[1], None]
            slope = slope @ parts.scaling.inward / sizes
            paths.append(Normal(mean / sizes.T, covariance / sizes / sizes.T, slope))
        levels = parts.spec.levels(parts.data)
        outermost = [constant_within(levels[0].codes, level.codes)[0] for level in levels]
        return cls([level.labels for level in levels], outermost, paths)

    def state(self) -> dict[str, Any]:
        return vars(self) | {
            "labels": [*map(index_state, self.labels)],
            "paths": [*map(list, self.paths)],
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Shifts:
        paths = [Normal(*path) for path in state["paths"]]
        return cls([*map(restore_index, state["labels"])], state["outermost"], paths)


def _known(
    levels: Sequence[Level], z: Array, k: int, fitted: Shifts | None
) -> tuple[Normal, Array]:
    """Give each trial the path of its innermost fitted group, and the length of that path."""
    n = z.shape[1]
    found, depth = Normal(np.zeros(n), np.zeros(n), np.zeros((n, k))), np.zeros(n, dtype=int)
    rest = np.ones(n, dtype=bool)
    for level, labels, path in (
        [*zip(levels, fitted.labels, fitted.paths, strict=True)][::-1] if fitted else ()
    ):
        same = level.labels is labels
        groups = (np.arange(len(labels)) if same else match(level.labels, labels))[level.codes]
        trials = np.flatnonzero(rest & (groups >= 0))
        groups, size = groups[trials], path.mean.shape[1]
        rest[trials], depth[trials], columns = False, size, z[:size, trials].T
        for j, values in enumerate(columns.T):
            found.mean[trials] += values * path.mean[groups, j]
            found.covariance[trials] += values * (path.covariance[groups, j] * columns).sum(axis=1)
            found.slope[trials] += values[:, None] * path.slope[groups, j]
    return found, depth


def shifts(
    spec: Spec, data: Trials, params: Array, eta: Array, design: Array, fitted: Shifts | None
) -> Normal:
    """Take known groups' effects from the fit. Learn the others, and any drift, trial by trial."""
    own, levels = spec.parameters.split(params, spec.parameters.blocks), spec.levels(data)
    (z,) = spec.slopes(data).columns(spec.predictor(data).at(own["tuning"]), data.x[None])
    known, depth = _known(levels, z, len(params), fitted)
    new = np.arange(len(z))[:, None] >= depth
    if not (spec.drift or new.any()):
        return known
    if spec.random and not spec.wide:
        (sigma,), found = own["sigma"], learnt_intercept(data, eta, design, own["sigma"][0])
        found.slope[:, spec.parameters["sigma"]] = (2 * found.mean * found.covariance / sigma**3)[
            :, None
        ]
        for part in found:
            part[~new[0]] = 0.0
    else:
        goes_on = np.r_[False, np.diff(data.layout.owner) == 0]
        kept = [goes_on & (np.diff(levels[e.level].codes, prepend=-1) == 0) for e in spec.effects]
        shares = np.vstack([*kept, own["rho"][:, None] * goes_on])
        z = np.vstack([z * new, np.ones((int(spec.drift), len(eta)))])
        prior = block_diag(
            spec.covariance.matrix({n: v[None] for n, v in own.items()})[0],
            np.diag(own["drift"] ** 2),
        )
        found = learnt(
            data, eta + known.mean, design + known.slope, z.T, shares.T, prior, own["lapse"]
        )
    return Normal(*(one + other for one, other in zip(known, found, strict=True)))


def own_slopes(
    parts: SequentialParts, fitted: Shifts | None, name: str
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each level's departures from a coefficient, their slopes, and each trial's group."""
    for j, effect in enumerate(parts.spec.effects):
        if fitted and name in (effect.name, f"{effect.name}:Intercept"):
            path = fitted.paths[effect.level]
            yield (
                path.mean[:, j],
                path.slope[:, j],
                parts.spec.levels(parts.data)[effect.level].codes,
            )
