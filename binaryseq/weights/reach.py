"""How far back a scheme looks."""

import numpy as np

from binaryseq.weights.binding import Bound, columns_of
from binaryseq.weights.builtin import WeightFunction, WeightMatrix
from binaryseq.weights.scheme import WeightScheme, at_typical

# A memory that ends within this many trials is followed to its end, and any other as far as REACH.
SPAN, REACH = 32, 200
# The share of a steady history that may come from further back than REACH.
FORGOTTEN = 0.2


def span_of(scheme: WeightScheme) -> int | None:
    """Find it by trying the scheme: 0 if its memory fades, and None if it has no steady state."""
    if isinstance(scheme, WeightMatrix | WeightFunction) or columns_of(scheme):
        return None
    typical = at_typical(scheme)
    probe = np.random.default_rng(0).integers(2, size=(8, 2 * REACH + 1)) - 0.5
    probe[:3], probe[2, -REACH:] = [[0.5], [-0.5], [0.5]], -0.5
    try:
        whole, recent = (Bound(typical, n).history for n in (probe.shape[1], REACH))
    except ValueError, IndexError:  # written for the length of these data alone
        return None
    last = whole(probe)[:, -1]
    distant = np.abs(last - recent(probe[:, -REACH:])[:, -1]).max()
    if distant > FORGOTTEN * np.abs(last).max():
        return None
    flips = 1 - 2 * np.eye(REACH)[::-1, None, :]
    influence = np.abs(recent(probe[:, -REACH:] * flips) - recent(probe[:, -REACH:]))[..., -1]
    influence = influence.max(axis=1) / max(influence.max(), 1e-300)
    span = int(np.flatnonzero(influence > 1e-10).max(initial=0)) + 1
    return span if span <= SPAN and influence[span - 1] > 1e-4 and not scheme.estimated else 0
