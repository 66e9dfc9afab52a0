"""The size of the two-sample occupancy tests, by chi-square and by default."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from occupancy import TwoSampleOccupancy
from tests.studies.common import Case, occupancy_tests, verdicts


class Cell(NamedTuple):
    psi: float
    p1: float
    p2: float
    sites1: int
    sites2: int
    visits: int


OCCUPANCIES = (0.2, 0.4, 0.6, 0.8, 0.95)
CELLS = [
    Cell(psi, p, p, sites, sites, visits)
    for psi, p, sites, visits in itertools.product(
        OCCUPANCIES, (0.2, 0.45, 0.7), (20, 50, 100), (2, 3, 6)
    )
] + [
    Cell(psi, *rest, visits)
    for psi, rest, visits in itertools.product(
        (0.2, 0.6, 0.95), ((0.2, 0.7, 50, 50), (0.7, 0.7, 20, 100), (0.3, 0.5, 20, 100)), (2, 6)
    )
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


def case(cell):
    name = "psi {}, p {} and {}, {} and {} sites x {}".format(*cell)
    return Case("Two samples", name, partial(size, cell))


CASES = [*map(case, CELLS)]
