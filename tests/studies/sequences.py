"""Size and coverage of the sequential model's defaults, beside the textbook's."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from binaryseq import Cumulative, Exponential, LastTrial, SequentialLogit
from tests.data import staircase
from tests.studies.common import COSTLY, SLOW, USUAL, Case, coverage, three_tests, verdicts

# The fitted weights, and the decay with which the data are made.
WEIGHTS = {
    "last trial": (LastTrial(), 0.0),
    "exponential 0.9": (Exponential(0.9), 0.9),
    "cumulative": (Cumulative(), 1.0),
    "estimated decay": (Exponential(), 0.5),
}
B = 0.5  # the dependence at which coverage is measured


class Cell(NamedTuple):
    weights: str
    sequences: int
    n: int
    rates: str  # "equal", or "Beta" for rates drawn from Beta(4, 4)
    rate: float
    covariate: str = ""


CELLS = [
    *(Cell(weights, 1, n, "equal", 0.5) for weights in list(WEIGHTS)[:3] for n in (10, 100)),
    *(Cell(weights, 1, 30, "equal", 0.7) for weights in list(WEIGHTS)[:3]),
    Cell("exponential 0.9", 1, 1000, "equal", 0.7),
    Cell("cumulative", 1, 1000, "equal", 0.5),
    Cell("last trial", 1, 30, "equal", 0.5, "normal"),
    Cell("cumulative", 1, 100, "equal", 0.5, "normal"),
    Cell("estimated decay", 1, 100, "equal", 0.5),
    Cell("last trial", 50, 10, "Beta", 0.5, "normal"),
    Cell("last trial", 26, 100, "Beta", 0.5),
    Cell("last trial", 26, 100, "equal", 0.7),
    Cell("exponential 0.9", 50, 10, "Beta", 0.5),
    Cell("cumulative", 26, 100, "equal", 0.5),
]
INTERVALS = [
    Cell("last trial", 1, 30, "equal", 0.5),
    *(Cell(weights, 1, 100, "equal", 0.5) for weights in list(WEIGHTS)[1:]),
    Cell("last trial", 50, 10, "Beta", 0.5),
    Cell("last trial", 26, 100, "Beta", 0.5),
]


def simulate(cell, b, rng):
    """Draw a data set from the model's definition, without the library, until one varies."""
    shape, decay = (cell.sequences, cell.n), WEIGHTS[cell.weights][1]
    covariate = {"normal": rng.normal(size=shape), "binary": rng.choice([-1.0, 1.0], shape)}
    covariate, x = covariate.get(cell.covariate, np.zeros(shape)), np.zeros(shape)
    while not np.ptp(x, axis=1).any():
        rates = rng.beta(4, 4, (cell.sequences, 1)) if cell.rates == "Beta" else cell.rate
        cuts = rng.logistic(size=shape) - special.logit(rates) - covariate
        x, history = (cuts < 0) - 0.5, np.zeros(cell.sequences)
        for i in range(cell.n if b else 0):
            x[:, i] = (cuts[:, i] < b * history) - 0.5
            history = decay * history + x[:, i]
    return x.ravel() > 0, covariate.ravel() if cell.covariate else None


def fits(cell, b, rng):
    """Give the default fit, and a function for the textbook's."""
    groups = np.arange(cell.sequences).repeat(cell.n)
    model = partial(SequentialLogit, *simulate(cell, b, rng), WEIGHTS[cell.weights][0], groups)
    res, several = model().fit(), cell.sequences > 1
    return res, lambda: model("common").fit(cov_type="nonrobust") if several else res


def size(cell, rng):
    res, textbook = fits(cell, 0.0, rng)
    figures = {"textbook": lambda: textbook().score_test(method="asymptotic").reject}
    return figures | verdicts(three_tests(res), rng, sided=["score", "lr", "wald"])


def interval(cell, rng):
    return coverage(*fits(cell, B, rng), "b", B)


def adaptive(design, rng):
    res = SequentialLogit.from_formula("y ~ x", staircase(rng, **design), groups="subject").fit()
    # The other two tests are undefined where they would resample.
    return verdicts(three_tests(res) if "subjects" in design else {"score": res.score_test}, rng)


def case(cell, examine=size):
    several, long = cell.sequences > 1, cell.weights != "last trial"
    data = f"{cell.sequences} x {cell.n}, {cell.rates} rates" if several else f"{cell.n} trials"
    name = f"{cell.weights}, {data}" + f", P(1) = {cell.rate}" * (cell.rate != 0.5)
    name += f", {cell.covariate} covariate" * bool(cell.covariate) + ", b = 0.5" * (examine != size)
    design = ("Several sequences" if several else "One sequence") + ", long memory" * long
    costly = several or examine != size or cell.weights == "estimated decay"
    return Case(
        design,
        name,
        partial(examine, cell),
        SLOW if several and long else COSTLY if costly else USUAL,
    )


CASES = [*map(case, CELLS), *(case(cell, interval) for cell in INTERVALS)]
STAIRCASES = {
    "a staircase, 40 trials": {"n": 40},
    "a three-down staircase, 80 trials": {"down": 3},
    "two interleaved staircases, 80 trials": {"tracks": 2},
    "staircases, 20 x 60": {"subjects": 20, "n": 60},
}
CASES += [Case("Staircases", name, partial(adaptive, d), COSTLY) for name, d in STAIRCASES.items()]
