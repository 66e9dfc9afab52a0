"""The size of the two-sample occupancy tests, by chi-square and by default.

Run ``python -m tests.studies.two_sample``. It prints the table of docs/validation.md.
"""

import itertools
import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from binaryseq.inference.reference import rejects
from occupancy.planning.power import read_survey
from occupancy.planning.rates import TESTS, compared
from occupancy.twosample.calibration import regular
from occupancy.twosample.likelihood import Totals
from occupancy.twosample.pairs import Pairs
from tests.studies.common import ALPHA, SIDES, main, percent, table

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


def draw(survey, params, size, rng):
    """Simulate `size` data sets at each row of parameters."""
    parts, k = [], int(survey.visits[0])
    for j in (0, 1):
        psi, p = params[:, 2 * j, None], params[:, 2 * j + 1, None]
        chances = psi * stats.binom.pmf(np.arange(k + 1), k, p) + (1 - psi) * (
            np.arange(k + 1) == 0
        )
        chances /= chances.sum(axis=1, keepdims=True)
        counts = rng.multinomial(survey.sites[j], chances[:, None], (len(params), size)).reshape(
            -1, k + 1
        )
        detected = counts[:, 1:].sum(axis=1, keepdims=True)
        parts.append(Totals.of(survey.table[j], detected, counts @ np.arange(k + 1), survey.kinds))
    return Pairs.of(*parts, survey.table)


def measures(batch):
    """Rank every data set for each test, (size, tests); NaN where the tests are undefined."""
    defined = np.flatnonzero(batch.identified.all(axis=0))
    _, first, inverse = np.unique(
        batch.pairs[0, defined] * 2**31 + batch.pairs[1, defined], True, True
    )
    comparison, values = (
        compared(batch.only(defined[first])),
        np.full((batch.size, len(TESTS)), np.nan),
    )
    values[defined] = np.column_stack([test.measure(comparison)[:, 0] for test in TESTS.values()])[
        inverse
    ]
    return values


def run(cell, datasets):
    rng = np.random.default_rng(zlib.crc32(repr(tuple(cell)).encode()))
    survey = read_survey((cell.sites1, cell.sites2), cell.visits)
    batch = draw(survey, np.array([[cell.psi, cell.p1, cell.psi, cell.p2]]), datasets, rng)
    batch = batch.only(np.flatnonzero(batch.identified.all(axis=0)))
    observed, seen = compared(batch), measures(batch)
    params = observed.restricted.params
    null = np.concatenate(
        [measures(draw(survey, part, RESAMPLES, rng)) for part in np.array_split(params, 10)]
    )
    null = null.reshape(batch.size, RESAMPLES, -1)

    # Tail probabilities as in binaryseq.inference.reference.tails, for all data sets at once.
    margin, total = 1e-6 * np.maximum(np.abs(seen), 1)[:, None], (~np.isnan(null)).sum(axis=1) + 1
    upper = ((null >= seen[:, None] - margin).sum(axis=1) + 1) / total
    lower = ((null <= seen[:, None] + margin).sum(axis=1) + 1) / total
    both = 2 * np.minimum(lower, upper)
    both[:, -1] = (((np.abs(null) >= np.abs(seen)[:, None] - margin).sum(axis=1) + 1) / total)[
        :, -1
    ]

    outcome = {"textbook": [], "default": []}
    for j, test in enumerate(TESTS.values()):
        statistic, shares = observed.statistic(test.kind, test.information), []
        for side, pvalues in zip(SIDES, (both, upper, lower), strict=True):
            request = replace(test, alternative=side)
            simulated = rejects(pvalues[:, j], ALPHA) & ~statistic.blind
            if (
                test.rule == "standard"
            ):  # the last entry is the modified rule with method="resample"
                plain = regular(batch, params, request, True) | (statistic.value < 0)
                simulated = np.where(plain, request.asymptotic_rejects(statistic), simulated)
            shares.append(simulated.sum() / datasets)
        outcome["default"].append(shares)
        outcome["textbook"].append(test.asymptotic_rejects(statistic).sum() / datasets)
    return outcome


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
