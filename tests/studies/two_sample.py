"""The size of the two-sample occupancy tests, by chi-square and by default."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from occupancy import TwoSampleOccupancy
from tests.studies.common import CHEAP, USUAL, Case, occupancy_tests, verdicts


class Cell(NamedTuple):
    psi: float
    p1: float
    p2: float
    sites1: int
    sites2: int
    visits: int


# Every test, on each side, where the textbook ones are at their worst.
CELLS = [
    *(Cell(psi, 0.2, 0.2, 50, 50, 3) for psi in (0.2, 0.4, 0.6, 0.95)),
    *(Cell(psi, 0.45, 0.45, 20, 20, 3) for psi in (0.4, 0.8)),
    Cell(0.8, 0.2, 0.2, 100, 100, 2),
    Cell(0.95, 0.7, 0.7, 20, 20, 6),
    Cell(0.95, 0.7, 0.7, 100, 100, 3),
    *(Cell(psi, 0.2, 0.7, 50, 50, 2) for psi in (0.2, 0.6)),
    Cell(0.95, 0.3, 0.5, 20, 100, 6),
]
# The default test alone.
GRID = [
    Cell(psi, *rest, visits)
    for psi, visits in itertools.product((0.2, 0.6, 0.95), (2, 6))
    for rest in [*((p, p, n, n) for p in (0.2, 0.7) for n in (20, 100)), (0.2, 0.7, 20, 100)]
]


def totals(cell, rng):
    """Draw each sample's sites with a detection, and its detections."""
    counts = [
        rng.binomial(cell.visits * (rng.random(sites) < cell.psi), p)
        for sites, p in ((cell.sites1, cell.p1), (cell.sites2, cell.p2))
    ]
    return tuple(map(np.count_nonzero, counts)), tuple(map(np.sum, counts))


def fit(cell, detected, detections):
    sites = cell.sites1, cell.sites2
    return TwoSampleOccupancy.from_totals(sites, cell.visits, detected, detections).fit()


def size(cell, rng):
    tests = occupancy_tests(fit(cell, *totals(cell, rng)))
    modified = partial(tests["observed"], rule="modified")
    figures = {
        "textbook": lambda: tests["observed"](method="asymptotic").reject,
        "textbook modified rule": lambda: modified().reject,
    }
    resampled = {"modified rule": partial(modified, method="resample")}
    return figures | verdicts(tests | resampled, rng, sided=tests)


def default(cell, rng):
    return verdicts({"score": fit(cell, *totals(cell, rng)).score_test}, rng)


def case(cell, examine=size):
    name = "psi {}, p {} and {}, {} and {} sites x {}".format(*cell)
    return Case("Two samples", name, partial(examine, cell), USUAL if examine is size else CHEAP)


CASES = [*map(case, CELLS), *(case(cell, default) for cell in GRID if cell not in CELLS)]
