"""The size of the occupancy regression's tests, by chi-square and by default.

Run ``python -m tests.studies.regression``. It prints the table of docs/validation.md.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq import LastTrial
from occupancy import Occupancy
from tests.studies.common import decisions, main, occupancy_tests, percent, stream, table


class Cell(NamedTuple):
    # A "slope" of psi or "detection" on a normal covariate, a "group" in both, or dependence "b".
    null: str
    psi: float
    p: float
    sites: int
    visits: int


CELLS = [
    Cell("slope", 0.4, 0.3, 40, 3),
    Cell("group", 0.95, 0.7, 100, 6),
    Cell("b", 0.6, 0.3, 40, 6),
]


def survey(cell, rng):
    site = np.arange(cell.sites).repeat(cell.visits)
    occupied = rng.random(cell.sites) < cell.psi
    return pd.DataFrame(
        {
            "site": site,
            "visit": np.tile(np.arange(cell.visits), cell.sites),
            "slope": rng.normal(size=cell.sites)[site],
            "group": site % 2,
            "y": occupied[site] & (rng.random(len(site)) < cell.p),
        }
    )


def model(cell, data):
    if cell.null == "b":
        return Occupancy("y ~ 1", data, site="site", order="visit", weights=LastTrial())
    if cell.null == "detection":
        return Occupancy("y ~ 1", data, "~ slope", site="site")
    return Occupancy(
        f"y ~ {cell.null}", data, "~ group" if cell.null == "group" else "~ 1", site="site"
    )


def run(cell, datasets):
    rng, records = stream(cell), []
    for _ in range(datasets):
        tests = occupancy_tests(model(cell, survey(cell, rng)).fit())
        records.append([decisions(tests, rng, method="asymptotic"), decisions(tests, rng)])
    return np.mean(records, axis=0).tolist()


def report(cells, results):
    rows = [
        [*cell, percent(*textbook[:, 0]), percent(*default[:, 0]), percent(default[:, 1:].max())]
        for cell, (textbook, default) in zip(cells, np.array(results), strict=True)
    ]
    return table(
        ["Null", "psi", "p", "Sites", "Visits", "Chi-square size", "Default size", "One-sided"],
        rows,
    )


if __name__ == "__main__":
    main(__doc__, CELLS, run, report)
