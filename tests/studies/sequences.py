"""Size, power and coverage of the sequential model's defaults, beside the textbook's.

Run ``python -m tests.studies.sequences``. It prints the table of docs/validation.md.
"""

import itertools
import zlib
from typing import NamedTuple

import numpy as np
from scipy import special

from binaryseq import Cumulative, Exponential, LastTrial, SequentialLogit, reporting
from binaryseq.inference.constraints import Constraint
from binaryseq.inference.statistics import Setting
from binaryseq.inference.tester import Request, Tester
from tests.studies.common import ALPHA, decisions, main, percent, table

# The fitted weights, and the decay with which the data are made.
WEIGHTS = {
    "last trial": (LastTrial(), 0.0),
    "exponential 0.9": (Exponential(0.9), 0.9),
    "cumulative": (Cumulative(), 1.0),
    "estimated decay": (Exponential(), 0.5),
}
KINDS = ("score", "lr", "wald")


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


def _tester(model):
    return Tester(model, Setting(Constraint.none(model._likelihood.k)))


def run(cell, datasets):
    rng = np.random.default_rng(zlib.crc32(repr(tuple(cell)).encode()))
    shape = cell.sequences, cell.n
    values = {"normal": rng.normal(size=shape), "binary": rng.choice([-1.0, 1.0], shape)}
    covariate = values.get(cell.covariate, np.zeros(shape))
    default, pooled = (
        SequentialLogit(
            np.arange(covariate.size) % 2,
            covariate.ravel() if cell.covariate else None,
            WEIGHTS[cell.weights][0],
            np.arange(cell.sequences).repeat(cell.n),
            intercepts,
        )
        for intercepts in ("random", "common")
    )
    many, position = cell.sequences > 1, default.exog_names.index("b")
    draws = 39 if many or cell.n > 100 else 199
    contrast = np.eye(default.nparams)[position]
    textbook = [Request(kind, method="asymptotic") for kind in KINDS]

    def examine(x, b):
        model = default._with_responses(x)
        vars(model._predictor)["memory"] = default._predictor.memory
        results = model.fit()
        lower, upper, _ = reporting.interval(results, contrast, ALPHA, draws, until=b)
        found = {"covers": lower <= b <= upper}
        if b:
            request = Request("score", n_resamples=draws if cell.covariate else 199)
            return found | {"power": decisions(results._tester, [request], rng, draws // 4)[0]}
        requests = [Request(kind, n_resamples=draws) for kind in KINDS]
        plain = _tester(pooled._with_responses(x)) if many else results._tester
        return found | {
            "default": decisions(results._tester, requests, rng, draws // 4),
            "textbook": decisions(plain, textbook, rng),
        }

    outcome = {}
    for b in (0.0, 0.5):
        records, known, constant = [], {}, 0
        while len(records) < datasets:
            x = simulate(cell, b, covariate, 100, rng)
            varied = default._data.layout.varies(x, default._data.used)
            constant += int((~varied).sum())
            for row in x[varied]:
                key = row.tobytes() if cell.n * cell.sequences <= 10 else len(records)
                if key not in known:
                    known[key] = examine(row, b)
                records.append(known[key])
        outcome[str(b)] = {
            name: np.mean([r[name] for r in records], axis=0).tolist() for name in records[0]
        }
        outcome[str(b)]["constant"] = constant / (constant + len(records))
    return outcome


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
        null, other = result["0.0"], result["0.5"]
        data = (
            f"{cell.n:,}" if cell.sequences == 1 else f"{cell.sequences} x {cell.n}, {cell.rates}"
        )
        rows.append(
            [
                cell.weights,
                data + (f", {cell.covariate} covariate" if cell.covariate else ""),
                cell.rate,
                percent(*np.array(null["textbook"])[:, 0]),
                percent(*np.array(null["default"])[:, 0]),
                percent(*np.array(null["default"])[:, 1:].max(axis=0)),
                percent(other["power"][0]),
                percent(null["covers"], other["covers"]),
                percent(null["constant"], other["constant"]),
            ]
        )
    return table(header, rows)


if __name__ == "__main__":
    main(__doc__, CELLS, run, report)
