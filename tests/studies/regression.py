"""The size of the occupancy regression's tests, by chi-square and by default, and the summary's.

Run ``python -m tests.studies.regression``. It prints the table of docs/validation.md.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from binaryseq import LastTrial
from occupancy import Occupancy
from tests.studies.common import (
    ALPHA,
    decisions,
    main,
    misses,
    occupancy_tests,
    percent,
    stream,
    table,
)


class Cell(NamedTuple):
    # A "slope" of psi or "detection" on a normal covariate, a "group" in both, or dependence "b".
    null: str
    psi: float
    p: float
    sites: int
    visits: int


SURVEYS = [
    (0.4, 0.3, 40, 3),
    (0.6, 0.5, 25, 4),
    (0.5, 0.4, 50, 3),
    (0.2, 0.5, 80, 3),
    (0.9, 0.3, 60, 4),
    (0.95, 0.7, 100, 6),
    (0.5, 0.4, 300, 4),
]
CELLS = [Cell(null, *design) for null in ("slope", "group", "detection") for design in SURVEYS]
CELLS += [Cell("b", 0.6, 0.3, 40, 6), Cell("b", 0.4, 0.15, 50, 10), Cell("b", 0.7, 0.4, 100, 8)]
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


def run(cell, datasets):
    rng, null, sizes, others = stream(cell, datasets), f"{NAMES[cell.null]} = 0", [], []
    for _ in range(datasets // 4 if cell.null == "b" else datasets):
        res = model(cell, survey(cell, rng)).fit()
        tests = [partial(test, null) for test in occupancy_tests(res)]
        sizes.append([decisions(tests, rng, method="asymptotic"), decisions(tests, rng)])
        if cell.null == "b":  # its summary takes the default LR test
            continue
        effect = 7 / np.sqrt(cell.sites)
        real = model(cell, survey(cell, rng, effect)).fit()
        row, truth = real.t_test(null), effect * {"group": -2, "detection": 0.5}.get(cell.null, 1)
        textbook = real.wald_test(null, method="asymptotic")
        found = textbook.pvalue, real.score_test(null).pvalue, row.pvalue
        verdicts = np.less_equal([res.t_test(null).pvalue, *found], ALPHA)
        others.append([verdicts[0], misses(row.conf_int()[0], truth), *verdicts[1:]])
    rates = np.mean(others, axis=0).tolist() if others else [None] * 3
    return [len(sizes), *np.mean(sizes, axis=0).tolist(), rates[:2], rates[2:]]


def report(cells, results):
    rows = []
    for cell, (count, textbook, default, summary, power) in zip(cells, results, strict=True):
        textbook, default = np.array([textbook, default])
        sizes = textbook[:, 0], default[:, 0], [default[:, 1:].max()], summary, power
        rows.append([*cell, f"{count:,}", *(percent(*part) for part in sizes)])
    design = ["Null", "psi", "p", "Sites", "Visits", "Surveys"]
    return table([*design, "Chi-square", "Default", "One-sided", "Summary", "Power"], rows)


if __name__ == "__main__":
    main(__doc__, CELLS, run, report)
