"""Randomised quantile residuals of sites, for occupancy and for detection."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, Draw, Seed, check_count, entropy, run


class SiteCounts(NamedTuple):
    """Each site's number of detections, and a way to draw them anew at some `cost`."""

    labels: pd.Index
    observed: Array
    draw: Draw
    cost: int


def quantile_residuals(
    sites: SiteCounts, total: int, rng: Seed, n_jobs: int | None
) -> pd.DataFrame:
    """Rank each site among its simulations, breaking ties at random, and take normal quantiles."""
    check_count("n_simulations", total)
    observed, seen, seed = sites.observed, sites.observed > 0, entropy(rng)

    def task(items: range, generator: np.random.Generator) -> Array:
        drawn = sites.draw(len(items), generator)
        return np.array(
            [flags.sum(axis=0) for flags in (drawn == 0, drawn < observed, drawn == observed)]
        )

    none, fewer, same = reduce(
        np.add, run(task, total, sites.cost, np.random.default_rng(seed), n_jobs, "Simulating")
    )
    jitter = np.random.default_rng([*seed, 1]).random((2, len(seen)))
    found = total - none
    occupancy = (none * seen + jitter[0] * (np.where(seen, found, none) + 1)) / (total + 1)
    detection = np.where(seen, (fewer - none + jitter[1] * (same + 1)) / (found + 1), np.nan)
    ranks = pd.DataFrame({"occupancy": occupancy, "detection": detection}, sites.labels)
    return ranks.apply(special.ndtri)
