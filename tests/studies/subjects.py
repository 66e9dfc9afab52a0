"""Size and coverage of the sequential defaults where subjects differ, lapse or drift."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binaryseq import Cumulative, Exponential, Lags, LastTrial, SequentialLogit
from tests.studies.common import COSTLY, SLOW, Case, coverage, three_tests, verdicts

WEIGHTS = {0.0: LastTrial(), 0.5: Exponential(0.5), 0.9: Exponential(0.9), 1.0: Cumulative()}
MEMORIES = {0.0: "last trial", 0.5: "exponential 0.5", 0.9: "exponential 0.9", 1.0: "cumulative"}


class Cell(NamedTuple):
    """`n` trials a sequence on average. Coverage is measured at `b`."""

    design: str
    subjects: int
    n: int
    b: float
    sd: float = 0.0  # that of b between subjects
    decay: float = 0.0


CELLS = [
    Cell("equal", 12, 100, 0.3),
    *(Cell("equal", subjects, 100, 0.3, 0.6) for subjects in (6, 12, 26)),
    Cell("unequal", 6, 100, 0.3, 0.6),
    Cell("unequal", 26, 100, 0.3, 0.3),
    Cell("70% ones", 100, 100, 0.1, 0.6),
    Cell("5 sessions", 6, 40, 0.3, 0.6),
    Cell("slopes", 6, 100, 0.3, 0.6),
    Cell("equal", 26, 100, 0.1, 0.6, 0.9),
    Cell("equal", 26, 100, 0.03, 0.6, 1.0),
    Cell("lag 2 of Lags(3)", 26, 200, 0.0, 0.6),
    Cell("covariate between", 6, 100, 0.0),
    Cell("covariate between, 5 sessions", 12, 40, 0.0),
    Cell("condition between", 6, 100, 0.0, 0.6),
    Cell("drift: wave", 1, 1000, 0.35),
    Cell("drift: 0.98", 1, 200, 0.6),
    Cell("lapses", 1, 1000, 0.5),
    Cell("lapses, slopes", 12, 200, 0.5),
    Cell("panel", 1000, 5, 2.0),
]
INTERVALS = [
    Cell("equal", 26, 100, 0.2, 0.6),
    Cell("70% ones", 100, 100, 0.1, 0.6),
    Cell("5 sessions", 6, 40, 0.3, 0.6),
    Cell("equal", 26, 100, 0.18, 0.6, 0.5),
    Cell("drift: walk", 1, 1000, 0.35),
    Cell("lapses", 1, 1000, 0.5),
]
BURN_IN = 50


def wandering(kind, shape, rng):
    """Draw drifts with an SD of about 0.7."""
    noise, trial = rng.normal(size=shape), np.arange(shape[1])
    if kind == "walk":
        return np.cumsum(noise, axis=1) * 1.7 / np.sqrt(shape[1])
    if kind == "wave":
        return np.sin(2 * np.pi * (trial / 365 + rng.random((shape[0], 1))))
    if kind == "none":
        return np.zeros(shape)
    for i in trial[1:]:
        noise[:, i] = float(kind) * noise[:, i - 1] + np.sqrt(1 - float(kind) ** 2) * noise[:, i]
    return 0.7 * noise


def repeating(shape, rng):
    """Draw graded stimuli whose sign repeats 80% of the time."""
    signs = np.cumprod(np.where(rng.random(shape) < 0.8, 1, -1), axis=1)
    return signs * rng.choice([-1, 1], (shape[0], 1)) * rng.choice([0.25, 0.5, 1, 2], shape)


def simulate(cell, b, rng):
    """Draw a study straight from its description, without the library."""
    design, panel = cell.design, cell.design == "panel"
    subject = np.arange(cell.subjects).repeat(5 if "sessions" in design else 1)
    lengths = np.full(len(subject), cell.n + BURN_IN * panel)
    if design == "unequal":  # the longest has 50 times the trials of the shortest
        lengths = np.geomspace(1, 50, len(subject))
        lengths = np.round(lengths * cell.n / lengths.mean()).astype(int)
    shape = (len(subject), lengths.max())
    (level, slope, gain, age) = rng.normal(size=(4, cell.subjects))[:, subject]
    eta = np.zeros(shape) + {"panel": -1.5, "70% ones": 0.85}.get(design, 0.0)
    eta += (1.0 if panel else 0.5 * (cell.subjects > 1)) * level[:, None]
    eta += 0.3 * rng.normal(size=(len(subject), 1)) * ("sessions" in design)
    x, lapse = age[:, None] + np.zeros(shape), 0.05 * design.startswith("lapses")
    if design.startswith("drift"):
        eta += wandering(design.removeprefix("drift: "), shape, rng)
    if lapse:
        x = repeating(shape, rng)
        eta += (2.5 + 0.6 * ("slopes" in design) * gain[:, None]) * x

    y, history, noise = np.empty(shape), np.zeros(len(subject)), rng.random(shape)
    for i in range(shape[1]):
        chance = special.expit(eta[:, i] + (b + cell.sd * slope) * history)
        y[:, i] = noise[:, i] < lapse + (1 - 2 * lapse) * chance
        history = cell.decay * history + y[:, i] - 0.5
    kept = (np.arange(shape[1]) < lengths[:, None]) & (np.arange(shape[1]) >= BURN_IN * panel)
    session = np.nonzero(kept)[0]
    columns = {"subject": subject[session], "session": session, "condition": subject[session] % 2}
    return pd.DataFrame(columns | {"x": x[kept], "y": y[kept]})


def model(cell, data, plain=False):
    """Build the model that suits a design; `plain` has random intercepts alone."""
    design = cell.design
    options = {"weights": WEIGHTS[cell.decay], "groups": ["subject", "session"]}
    options["dependence"] = "~ condition" if design.startswith("condition") else None
    if design.endswith("Lags(3)"):
        options["weights"] = Lags(3)
    formula = "y ~ x" if design.startswith(("covariate", "lapses")) else "y ~ 1"
    if not plain:
        formula += {"slopes": " + (1 + b | subject)", "lapses, slopes": " + (1 + x | subject)"}.get(
            design, ""
        )
        options |= {"drift": design.startswith("drift"), "lapse": design.startswith("lapses")}
        options["start"] = "running" if design == "panel" else "fresh"
    return SequentialLogit.from_formula(formula, data, **options)


def fits(cell, b, rng):
    """Give the default fit, and a function for the textbook's."""
    data = simulate(cell, b, rng)
    return model(cell, data).fit(), lambda: model(cell, data, True).fit(cov_type="nonrobust")


def size(cell, rng):
    names = {"covariate": "x", "condition": "b:condition", "lag": "b[2]"}
    null, (res, textbook) = f"{names.get(cell.design.split()[0], 'b')} = 0", fits(cell, 0.0, rng)
    wider = cell.design.startswith(("drift", "lapses", "panel", "slopes"))
    figures = {
        "textbook": lambda: (
            (textbook() if wider else res).wald_test(null, method="asymptotic").reject
        )
    }
    return figures | verdicts(three_tests(res), rng, null)


def interval(cell, rng):
    return coverage(*fits(cell, cell.b, rng), "b", cell.b)


def case(cell, examine=size):
    designs = {"drift:": "Drift, with `drift=True`", "lapses": "Lapses, with `lapse=True`"}
    designs |= {"panel": 'A panel, with `start="running"`'}
    designs |= dict.fromkeys(["covariate", "condition"], "An effect between subjects")
    usual = "Subjects who differ" + ", long memory" * bool(cell.decay)
    name = f"{cell.design}, {MEMORIES[cell.decay]}, {cell.subjects} x {cell.n}"
    name += f", SD of b {cell.sd}" * bool(cell.sd) + f", b = {cell.b}" * (examine != size)
    design = designs.get(cell.design.split()[0].rstrip(","), usual)
    slow = cell.decay or cell.subjects > 50 or cell.design.startswith(("lapses", "lag", "drift"))
    return Case(design, name, partial(examine, cell), SLOW if slow else COSTLY)


CASES = [*map(case, CELLS), *(case(cell, interval) for cell in INTERVALS)]
