"""What the calibration studies share."""

import warnings
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from binaryseq import InferenceWarning

ALPHA = 0.05
SIDES = ("two-sided", "greater", "less")
# The fewest resamples with which a two-sided test can have a size of exactly 5%.
RESAMPLES = 39
# The data sets of a cell, by what one of them costs: up to about 10, 30, 100 and 300 ms.
CHEAP, USUAL, COSTLY, SLOW = 2000, 1000, 400, 200


class Case(NamedTuple):
    """One cell of a study.

    ``examine(rng)`` draws a data set, and gives a function for each figure. That says whether a
    test rejected or an interval missed, or is None if the data set does not count. It is only
    called if the figure is wanted.
    """

    design: str  # its row in the manual's table
    name: str
    examine: Callable
    datasets: int


def count(case, datasets, figures=None, stage=0):
    """Count each figure, and the data sets behind it. Each has random numbers of its own."""
    totals = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InferenceWarning)
        for number in datasets:
            found = case.examine(np.random.default_rng([_seed(case.name), stage, number]))
            for name in figures or found:
                total = totals.setdefault(name, [0, 0])
                if (outcome := found[name]()) is not None:
                    total[:] = total[0] + bool(outcome), total[1] + 1
    return totals


def rates(case, datasets, figures=None):
    """Give each figure's share, for a quick test."""
    return {name: n / of for name, (n, of) in count(case, range(datasets), figures).items()}


def reported(res, null, n_resamples=RESAMPLES):
    """Whether the summary's p-value rejects.

    Its seed is fixed, so data sets of one design share the error of a short run, which is up to
    three points. Where it can be afforded, None gives the run that a user gets.
    """
    return bool(res.t_test(null, n_resamples=n_resamples).pvalue <= ALPHA)


def verdicts(tests, rng, null=None, sided=(), n_resamples=RESAMPLES):
    """Give a figure for each test, and for each side of those in `sided`."""
    options = {"n_resamples": n_resamples, "rng": int(rng.integers(2**32))}

    def rejects(name, side):
        return tests[name](null, alternative=side, **options).reject

    figures = {name: partial(rejects, name, SIDES[0]) for name in tests}
    return figures | {f"{n} {s}": partial(rejects, n, s) for n in sided for s in SIDES[1:]}


def three_tests(res):
    return {"score": res.score_test, "lr": res.lr_test, "wald": res.wald_test}


def occupancy_tests(res):
    return three_tests(res) | {"observed": partial(res.score_test, information="observed")}


def misses(ends, truth):
    """Whether an interval leaves the truth out. One that cannot be given does not."""
    lower, upper = ends
    return bool(lower > truth or upper < truth)


def coverage(res, textbook, name, truth):
    """Give the figures for a parameter's default interval, and for a textbook fit's Wald one."""
    null = f"{name} = 0"
    return {
        "textbook miss": lambda: misses(textbook().conf_int(method="wald").loc[name], truth),
        "miss": lambda: misses(res.t_test(null, n_resamples=79).conf_int()[0], truth),
    }


def _seed(text):
    return zlib.crc32(text.encode())


def stream(cell):
    """Give a quick test of a cell random numbers of its own."""
    return np.random.default_rng(_seed(str(tuple(cell))))


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
