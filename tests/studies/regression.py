"""The size of the occupancy regression's tests, and the coverage of its summary's intervals."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from binaryseq import LastTrial
from occupancy import Occupancy
from tests.studies.common import COSTLY, Case, coverage, occupancy_tests, reported, verdicts


class Cell(NamedTuple):
    # A "slope" of psi or "detection" on a normal covariate, a "group" in both, or dependence "b".
    null: str
    psi: float
    p: float
    sites: int
    visits: int


CELLS = [
    Cell("slope", 0.9, 0.3, 60, 4),
    Cell("detection", 0.2, 0.5, 80, 3),
    Cell("slope", 0.6, 0.5, 25, 4),
    Cell("group", 0.95, 0.7, 100, 6),
    Cell("group", 0.4, 0.3, 40, 3),
    Cell("b", 0.4, 0.15, 50, 10),
]
INTERVALS = [
    Cell("slope", 0.6, 0.5, 25, 4),
    Cell("slope", 0.5, 0.4, 300, 4),
    Cell("detection", 0.5, 0.4, 50, 3),
]
NAMES = {"slope": "psi:slope", "group": "psi:group", "detection": "p:slope", "b": "p:b"}


def survey(cell, rng, effect=0.0):
    """Draw a survey. An `effect` is that of the cell's covariate."""
    site = np.arange(cell.sites).repeat(cell.visits)
    columns = {"slope": rng.normal(size=cell.sites)[site], "group": site % 2}
    shift = effect * (1 - 2 * columns["group"] if cell.null == "group" else columns["slope"])
    of_psi, of_p = (0, shift / 2) if cell.null == "detection" else (shift, 0)
    occupied = rng.logistic(size=cell.sites)[site] < logit(cell.psi) + of_psi
    y = occupied & (rng.logistic(size=len(site)) < logit(cell.p) + of_p)
    visit = np.tile(np.arange(cell.visits), cell.sites)
    return pd.DataFrame({"site": site, "visit": visit, **columns, "y": y})


def model(cell, data):
    if cell.null == "b":
        return Occupancy("y ~ 1", data, site="site", order="visit", weights=LastTrial())
    if cell.null == "detection":
        return Occupancy("y ~ 1", data, "~ slope", site="site")
    return Occupancy(
        f"y ~ {cell.null}", data, "~ group" if cell.null == "group" else "~ 1", site="site"
    )


def size(cell, rng):
    res, null = model(cell, survey(cell, rng)).fit(), f"{NAMES[cell.null]} = 0"
    tests = occupancy_tests(res)
    figures = {"textbook": lambda: res.lr_test(null, method="asymptotic").reject}
    figures["summary"] = lambda: reported(res, null, None)
    return figures | verdicts(tests, rng, null, sided=tests)


def interval(cell, rng):
    effect = 7 / np.sqrt(cell.sites)
    res, scale = model(cell, survey(cell, rng, effect)).fit(), {"group": -2, "detection": 0.5}
    return coverage(res, lambda: res, NAMES[cell.null], effect * scale.get(cell.null, 1))


def case(cell, examine=size):
    name = "{}, psi {}, p {}, {} sites x {}".format(*cell) + ", an effect" * (examine != size)
    return Case("Occupancy regression", name, partial(examine, cell), COSTLY)


CASES = [*map(case, CELLS), *(case(cell, interval) for cell in INTERVALS)]
