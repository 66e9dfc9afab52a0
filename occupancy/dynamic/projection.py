"""Each season's occupancy, turnover and equilibrium, as the model projects them."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.likelihood.latent import SiteLogits
from occupancy.detection import CHANGES, Seasons
from occupancy.dynamic.inputs import DynamicData, DynamicSpec
from occupancy.regression.core import Departures, Known, lambda_root

# The draws over which a projection is averaged, where some effects are not known.
DRAWS = 64

type Projected = Literal["psi", "turnover", "equilibrium"]


class Odds(NamedTuple):
    """The chances for and against, as (2, ...), which add up over draws and over sites.

    They have their (2, k, ...) `slopes`, and (2, m, ...) independent `errors` from known effects.
    """

    chances: Array
    slopes: Array
    errors: Array

    def logit(self) -> tuple[Array, Array, Array]:
        """Give it with its gradient, and its variance from the known effects."""
        chances = np.maximum(self.chances, 1e-300)
        slopes, errors = (np.subtract(*part / chances[:, None]) for part in self[1:])
        return np.subtract(*np.log(chances)), slopes, np.square(errors).sum(axis=0)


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


def _either(logit: Array, slope: Array) -> tuple[Array, Array]:
    p, q = special.expit(logit), special.expit(-logit)
    return np.array([p, q]), np.multiply.outer([1, -1], p * q * slope)


def _chances(
    which: Projected, seasons: Seasons, sites: Mapping[str, SiteLogits]
) -> tuple[Array, Array]:
    """Give those for and against, with their slopes in the columns of each block in turn.

    Turnover is col (1 - psi) against (1 - ext) psi, and the equilibrium is col against ext.
    """
    (logit,), (slope,) = seasons.projected(sites)
    if which == "psi":
        return _either(logit, slope)
    ends, changes = list(accumulate(len(part.design) for part in sites.values())), []
    for name, first, last in zip(CHANGES, ends, ends[1:], strict=False):
        own = np.zeros(slope[:, 1:].shape)
        own[first:last] = sites[name].design.reshape(own[first:last].shape)
        changes.append((sites[name].eta.reshape(own.shape[1:]), own))
    (col, of_col), (ext, of_ext) = (_either(*change) for change in changes)
    if which == "equilibrium":
        col, ext = np.maximum(col, 1e-300), np.maximum(ext, 1e-300)
        return _either(np.log(col[0] / ext[0]), of_col[0] / col[0] - of_ext[0] / ext[0])
    before, of_before = _either(-logit[:-1], -slope[:, :-1])
    step, of_step = np.array([col[0], ext[1]]), np.array([of_col[0], of_ext[1]])
    return before * step, of_before * step[:, None] + before[:, None] * of_step


def projection(
    which: Projected,
    seasons: Seasons,
    spec: DynamicSpec,
    data: DynamicData,
    entries: Mapping[str, Array],
    known: Known,
    params: Array,
) -> Odds:
    """Give them by season and site. Turnover lacks the first season, and equilibrium the last."""
    found = {block: _predictor_draws(spec, data, block, known, params) for block in entries}
    count = 1 if all(isinstance(drawn, list) for drawn, _ in found.values()) else DRAWS
    draws = (drawn * count if isinstance(drawn, list) else drawn for drawn, _ in found.values())
    totals: list[Array | float] = [0.0, 0.0]
    for draw in zip(*draws, strict=True):
        sites = {
            block: SiteLogits(np.vstack([gradient, found[block][1]])[:, rows], eta[None, rows])
            for (block, rows), (eta, gradient) in zip(entries.items(), draw, strict=True)
        }
        parts = _chances(which, seasons, sites)
        totals = [total + part for total, part in zip(totals, parts, strict=True)]
    (chances, slopes), k = map(np.asarray, totals), len(params)
    ends = np.cumsum([k + len(errors) for _, errors in found.values()])
    blocks = np.split(slopes, ends[:-1], axis=1)
    errors = np.concatenate([part[:, k:] for part in blocks], axis=1)
    return Odds(chances, np.sum([part[:, :k] for part in blocks], axis=0), errors)
