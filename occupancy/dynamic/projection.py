"""Each season's occupancy as the model projects it, with any random effects."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.likelihood.latent import SiteLogits
from occupancy.detection import Seasons
from occupancy.dynamic.inputs import DynamicData, DynamicSpec
from occupancy.regression.core import Departures, Known, lambda_root

# The draws over which a projection is averaged, where some effects are not known.
DRAWS = 64


def _draws(spec: DynamicSpec, data: DynamicData, block: str, rng: np.random.Generator) -> Array:
    """Give (draws, effects, rows) values of u. Each group has the normal's quantiles."""
    quantiles = special.ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
    rows = np.arange(len(data.designs[block][0]))
    found = np.zeros((DRAWS, len(spec.effects), len(rows)), dtype=np.float32)
    for j, effect in enumerate(spec.effects):
        if (groups := data.groups[effect.term]).block == block:
            codes = np.where(
                groups.codes < 0, len(groups.labels) + rows % len(data.grid.sites), groups.codes
            )
            table = np.tile(quantiles / quantiles.std(), (int(codes.max()) + 1, 1))
            found[:, j] = rng.permuted(table, axis=1)[codes].T
    return found


def _predictor_draws(
    spec: DynamicSpec, data: DynamicData, block: str, known: Known, params: Array
) -> tuple[list[tuple[Array, Array]] | Iterator[tuple[Array, Array]], Array]:
    """Give a predictor with its (k, rows) gradient at each draw, and the errors of known effects.

    Those errors are (m, rows) columns, which are taken as independent.
    """
    (design, offset), gradient = (
        data.designs[block],
        np.zeros((len(params), len(data.designs[block][0]))),
    )
    gradient[spec.parameters[block]] = np.nan_to_num(design.T)
    eta = params @ gradient + np.nan_to_num(offset)
    if block not in spec.terms.by_block:
        return [(eta, gradient)], gradient[:0]
    (mean, variance, slope), other = Departures.of(spec, block, data.groups, known, params)
    errors, count = np.sqrt(variance)[None], len(data.grid.sites)
    by_season = np.sqrt(variance).reshape(-1, count)
    if (by_season != by_season[0]).any():  # the groups differ between seasons
        errors = errors * np.eye(len(by_season)).repeat(count, axis=1)
    eta, gradient, other = eta + mean, gradient + slope.T, np.nan_to_num(other)
    if not other.any():
        return [(eta, gradient)], errors
    (root, slopes), own = (
        lambda_root(spec, params),
        spec.parameters.positions("sigma", "correlation"),
    )

    def drawn(u: Array) -> tuple[Array, Array]:
        moved = gradient.copy()
        moved[own] += (slopes @ u * other).sum(axis=1)
        return eta + (root @ u * other).sum(axis=0), moved

    return map(
        drawn, _draws(spec, data, block, np.random.default_rng(list(data.designs).index(block)))
    ), errors


def projection(
    seasons: Seasons,
    spec: DynamicSpec,
    data: DynamicData,
    entries: Mapping[str, Array],
    known: Known,
    params: Array,
) -> tuple[Array, Array, Array | None]:
    """Give (seasons, sites) logits, their gradient, and their variance from the known effects."""
    found = {block: _predictor_draws(spec, data, block, known, params) for block in entries}
    count = 1 if all(isinstance(drawn, list) for drawn, _ in found.values()) else DRAWS
    draws = (drawn * count if isinstance(drawn, list) else drawn for drawn, _ in found.values())
    totals: list[Array | float] = [0.0, 0.0, 0.0]
    for draw in zip(*draws, strict=True):
        sites = {
            block: SiteLogits(np.vstack([gradient, found[block][1]])[:, rows], eta[None, rows])
            for (block, rows), (eta, gradient) in zip(entries.items(), draw, strict=True)
        }
        (logit,), (slope,) = seasons.projected(sites)
        p, q = special.expit(logit), special.expit(-logit)
        totals = [total + part for total, part in zip(totals, (p, q, p * q * slope), strict=True)]
    p, q, slope = map(np.asarray, totals)
    ends = np.cumsum([len(params) + len(errors) for _, errors in found.values()])
    parts = np.split(slope * (1 / p + 1 / q), ends[:-1])
    variance = np.sum([np.square(part[len(params) :]).sum(axis=0) for part in parts], axis=0)
    gradient = np.sum([part[: len(params)] for part in parts], axis=0)
    return np.log(p) - np.log(q), gradient, variance if spec.terms else None
