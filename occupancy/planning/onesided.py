"""The default one-sided test, which in small surveys simulates from its restricted fit.

To do that afresh for each planned survey would take hours. So each is simulated from once, and
surveys with like restricted fits pool their simulations for a cut-off.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.testing import Comparison, Decision, Request, from_tails, rejects, tails
from occupancy.common import needs
from occupancy.twosample import Pairs, Totals, compared, short

# The fewest simulations that a pool must expect past its cut-off.
TAIL = 60


def one_sided(batch: Pairs, rows: Array, comparison: Comparison, request: Request) -> Array:
    verdicts = Decision(comparison, request).reject
    if (request.kind, request.information) != ("score", "expected"):
        return verdicts
    return resampled(batch, comparison, request, comparison.statistic("score").root, verdicts)


def resampled(
    batch: Pairs, comparison: Comparison, request: Request, roots: Array, otherwise: Array
) -> Array:
    """Set `roots` against the score test's simulations, in the surveys where it makes any."""
    verdicts = otherwise.copy()
    params, visits, rng = (
        comparison.restricted.params,
        batch.totals.visits,
        np.random.default_rng(0),
    )
    places = np.flatnonzero(short(batch, params, needs(request)))
    if not len(places):
        return verdicts
    least = int(TAIL / request.alpha)
    source = np.resize(places, max(len(places), least))
    samples = zip(batch.sites, params[source].T[::2], params[source].T[1::2], strict=True)
    drawn = (Totals.drawn(*one, visits, len(source), rng) for one in samples)
    again = Pairs.of(next(drawn), next(drawn), batch.sites)
    kept, null = np.flatnonzero(again.identified.all(axis=0)), np.full(len(source), np.nan)
    null[kept] = compared(again.only(kept)).statistic("score").root
    for pool in _pools(params[source][:, [1, 3, 0]], np.arange(len(source)), least):
        own, drawn_roots = source[pool], null[pool][~np.isnan(null[pool])]
        sides = tails(roots[own, None], drawn_roots[:, None], False)
        verdicts[own] = rejects(from_tails(*sides, request.alternative), request.alpha)
    return verdicts


def _pools(fits: Array, rows: Array, least: int, depth: int = 0) -> Iterator[Array]:
    """Halve the rows by one parameter after another, while each half has the `least` number."""
    if len(rows) < 2 * least:
        yield rows
        return
    for half in np.array_split(rows[np.argsort(fits[rows, depth % 3], kind="stable")], 2):
        yield from _pools(fits, half, least, depth + 1)
