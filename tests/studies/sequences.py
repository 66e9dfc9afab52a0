"""Size, power and coverage of the sequential model's defaults, beside the textbook's.

Run ``python -m tests.studies.sequences``. It prints the table of docs/validation.md.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from binaryseq import Cumulative, Exponential, LastTrial, SequentialLogit
from tests.studies import subjects
from tests.studies.common import decisions, main, percent, stream, table

# The fitted weights, and the decay with which the data are made.
WEIGHTS = {
    "last trial": (LastTrial(), 0.0),
    "exponential 0.9": (Exponential(0.9), 0.9),
    "cumulative": (Cumulative(), 1.0),
    "estimated decay": (Exponential(), 0.5),
}
B = 0.5  # the dependence at which power and coverage are measured


class Cell(NamedTuple):
    weights: str
    sequences: int
    n: int
    rates: str  # "equal", or "Beta" for rates drawn from Beta(4, 4)
    rate: float
    covariate: str = ""


DESIGNS = [(1, n, "equal") for n in (10, 30, 100, 1000)]
DESIGNS += [(*shape, rates) for shape in ((50, 10), (26, 100)) for rates in ("equal", "Beta")]
CELLS = [
    Cell(weights, *design, rate)
    for weights, design, rate in itertools.product(list(WEIGHTS)[:3], DESIGNS, (0.5, 0.7))
    if design[2] == "equal" or rate == 0.5
] + [
    Cell("last trial", 1, 30, "equal", 0.5, "normal"),
    Cell("cumulative", 1, 100, "equal", 0.5, "normal"),
    Cell("exponential 0.9", 1, 100, "equal", 0.7, "binary"),
    Cell("last trial", 50, 10, "Beta", 0.5, "normal"),
    Cell("estimated decay", 1, 100, "equal", 0.5),
]


def simulate(cell, b, covariate, size, rng):
    """Draw centred responses straight from the model's definition, without the library."""
    shape = size, cell.sequences
    intercept = special.logit(cell.rate) + special.logit(rng.beta(4, 4, shape)) * (
        cell.rates == "Beta"
    )
    x, history = np.empty((*shape, cell.n)), np.zeros(shape)
    for i in range(cell.n):
        chance = special.expit(intercept + covariate[:, i] + b * history)
        x[..., i] = (rng.random(shape) < chance) - 0.5
        history = WEIGHTS[cell.weights][1] * history + x[..., i]
    return x.reshape(size, -1)


class Design:
    """The covariate of a cell, with a stream of random numbers of its own."""

    def __init__(self, cell, purpose=""):
        self.cell, self.rng, shape = cell, stream(cell, purpose), (cell.sequences, cell.n)
        values = {
            "normal": self.rng.normal(size=shape),
            "binary": self.rng.choice([-1.0, 1.0], shape),
        }
        self.covariate = values.get(cell.covariate, np.zeros(shape))
        self.draws = 39 if cell.sequences > 1 or cell.n > 100 else 199

    def fit(self, x, intercepts="random", cov_type="auto"):
        cell, groups = self.cell, np.arange(self.cell.sequences).repeat(self.cell.n)
        exog = self.covariate.ravel() if cell.covariate else None
        return SequentialLogit(x > 0, exog, WEIGHTS[cell.weights][0], groups, intercepts).fit(
            cov_type=cov_type
        )

    def average(self, examine, b, datasets):
        """Average over data sets that can be tested. Also gives the share of the others."""
        records, known, constant = [], {}, 0
        while len(records) < datasets:
            x = simulate(self.cell, b, self.covariate, 100, self.rng)
            varied = np.ptp(x.reshape(len(x), -1, self.cell.n), axis=2).any(axis=1)
            constant += int((~varied).sum())
            for row in x[varied]:
                key = row.tobytes() if len(row) <= 10 else len(records)
                if key not in known:
                    known[key] = examine(row)
                records.append(known[key])
        return np.mean(records, axis=0).tolist(), constant / (constant + len(records))


def rejections(cell, datasets):
    design = Design(cell)

    def decide(res, **options):
        return decisions([res.score_test, res.lr_test, res.wald_test], design.rng, **options)

    def size(x):
        default = decide(design.fit(x), n_resamples=design.draws)
        return default, decide(design.fit(x, "common", "nonrobust"), method="asymptotic")

    def power(x):
        draws = design.draws if cell.covariate else 199
        return design.fit(x).score_test(n_resamples=draws, rng=design.rng).reject

    (default, textbook), null = design.average(size, 0.0, datasets)
    rejected, other = design.average(power, B, datasets)
    return {"default": default, "textbook": textbook, "power": rejected, "constant": [null, other]}


def coverage(cell, datasets):
    design = Design(cell, "coverage")

    def covers(x):
        res = design.fit(x)
        if cell.sequences > 1:
            data = {"y": x > 0, "subject": np.arange(cell.sequences).repeat(cell.n)}
            decay = WEIGHTS[cell.weights][1]
            return subjects.covers(decay, data, res, "b", B)
        lower, upper = res.t_test("b = 0").conf_int()[0]
        return lower <= B <= upper

    return design.average(covers, B, datasets)[0]


def run(cell, datasets):
    datasets //= 5 if cell.sequences > 1 else 1
    return rejections(cell, datasets) | {"coverage": coverage(cell, datasets)}


def report(cells, results):
    header = [
        "Weights",
        "Data",
        "P(1)",
        "Textbook size",
        "Default size",
        "One-sided",
        "Power",
        "Coverage",
        "Constant",
    ]
    rows = []
    for cell, result in zip(cells, results, strict=True):
        data = (
            f"{cell.n:,}" if cell.sequences == 1 else f"{cell.sequences} x {cell.n}, {cell.rates}"
        )
        rows.append(
            [
                cell.weights,
                data + (f", {cell.covariate} covariate" if cell.covariate else ""),
                cell.rate,
                percent(*np.array(result["textbook"])[:, 0]),
                percent(*np.array(result["default"])[:, 0]),
                percent(*np.array(result["default"])[:, 1:].max(axis=0)),
                percent(result["power"]),
                percent(result["coverage"]),
                percent(*result["constant"]),
            ]
        )
    return table(header, rows)


if __name__ == "__main__":
    main(__doc__, CELLS, run, report)
