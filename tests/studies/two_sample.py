"""The size of the two-sample occupancy tests, by chi-square and by default.

Run ``python -m tests.studies.two_sample``. It prints the table of docs/validation.md.
"""

import itertools
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from occupancy import TwoSampleOccupancy
from tests.studies.common import decisions, main, occupancy_tests, percent, stream, table

RESAMPLES = 199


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


def run(cell, datasets, chosen=slice(None)):
    rng = stream(cell)

    @cache
    def examine(*outcome):
        tests = occupancy_tests(fit(cell, *outcome))
        tests = [*tests, partial(tests[-1], rule="modified", method="resample")][chosen]
        textbook = [test(method="asymptotic").reject for test in tests]
        return textbook, decisions(tests, rng, RESAMPLES)

    textbook, default = zip(*(examine(*totals(cell, rng)) for _ in range(datasets)), strict=True)
    return {"textbook": np.mean(textbook, 0).tolist(), "default": np.mean(default, 0).tolist()}


def report(cells, results):
    groups = {}
    for cell, result in zip(cells, results, strict=True):
        alike = cell.p1 == cell.p2 and cell.sites1 == cell.sites2
        groups.setdefault(f"psi = {cell.psi}" if alike else "unequal p or sites", []).append(result)
    rows = []
    for name, members in groups.items():
        textbook, default = (
            np.max([r[key] for r in members], axis=0) for key in ("textbook", "default")
        )
        rows.append(
            [
                name,
                len(members),
                percent(*textbook[:4]),
                percent(*default[:4, 0]),
                percent(default[:4, 1:].max()),
                percent(textbook[4], default[4, 0]),
            ]
        )
    return table(
        ["Cells", "Count", "Chi-square size", "Default size", "One-sided", "Modified rule"], rows
    )


if __name__ == "__main__":
    main(__doc__, CELLS, run, report)
