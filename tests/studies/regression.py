"""The size of the occupancy regression's tests, by chi-square and by default.

Run ``python -m tests.studies.regression``. It prints the table of docs/validation.md.
"""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq import LastTrial
from binaryseq.inference.constraints import Constraint
from binaryseq.inference.statistics import Setting
from binaryseq.inference.tester import Request, Tester
from occupancy import Occupancy
from tests.studies.common import decisions, main, percent, table


class Cell(NamedTuple):
    null: str  # "slope" of psi on a normal covariate, "group" in psi and p, or the dependence "b"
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
    return Occupancy(
        f"y ~ {cell.null}", data, "~ group" if cell.null == "group" else "~ 1", site="site"
    )


def run(cell, datasets):
    rng = np.random.default_rng(zlib.crc32(repr(tuple(cell)).encode()))
    requests = [
        Request(*test, n_resamples=39)
        for test in (["wald"], ["lr"], ["score"], ["score", "observed"])
    ]
    textbook, records = [replace(request, method="asymptotic") for request in requests], []
    for _ in range(datasets):
        built = model(cell, survey(cell, rng))
        tester = Tester(built, Setting(Constraint.none(built._likelihood.k)))
        records.append([decisions(tester, textbook, rng), decisions(tester, requests, rng, 13)])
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
