"""Size, coverage and power of the sequential defaults where subjects differ, lapse or drift.

Run ``python -m tests.studies.subjects``. It prints the tables of docs/validation.md.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binaryseq import Cumulative, Exponential, Lags, LastTrial, SequentialLogit
from tests.studies.common import main, percent, stream, table

WEIGHTS = {0.0: LastTrial(), 0.5: Exponential(0.5), 0.9: Exponential(0.9), 1.0: Cumulative()}
MEMORIES = {0.0: "last trial", 0.5: "exponential 0.5", 0.9: "exponential 0.9", 1.0: "cumulative"}


class Cell(NamedTuple):
    """`n` trials a sequence on average. Power and coverage are measured at `b`."""

    design: str
    subjects: int
    n: int
    b: float
    sd: float = 0.0  # that of b between subjects
    decay: float = 0.0

    @property
    def cost(self):
        """The number of data sets is divided by this."""
        if self.decay:
            return 8 if self.subjects == 100 else 4
        return 2 if self.design.startswith(("drift", "lapses", "lag")) else 1


def varying(design, subjects, sd, decay=0.0):
    # Where b does not vary, the model's own test has a power of about 70% at this b.
    b = {0.0: 10, 0.5: 9, 0.9: 6, 1.0: 1.5}[decay] / np.sqrt(100 * subjects)
    return Cell(design, subjects, 100, round(float(b), 2), sd, decay)


SUBJECTS = (6, 12, 26, 100)
CELLS = [
    *(varying(d, s, sd) for d in ("equal", "unequal") for s in SUBJECTS for sd in (0.0, 0.3, 0.6)),
    *(
        varying(design, subjects, sd, decay)
        for decay in (0.9, 1.0)
        for subjects in SUBJECTS
        for design, sd in (("equal", 0.0), ("unequal", 0.3), ("equal", 0.6))
    ),
    varying("equal", 26, 0.6, 0.5),
    varying("70% ones", 100, 0.6),
    Cell("equal", 50, 10, 0.5),
    Cell("lag 2 of Lags(3)", 26, 200, 0.0, 0.6),
    *(Cell("5 sessions", subjects, 40, 0.3, 0.6) for subjects in (6, 12)),
    *(Cell("covariate between", subjects, 100, 0.3) for subjects in (6, 26)),
    Cell("covariate between, 5 sessions", 12, 40, 0.3),
    *(Cell("condition between", subjects, 100, 0.3, 0.6) for subjects in (6, 12, 26)),
    *(Cell("slopes", subjects, 100, 0.3, sd) for subjects, sd in ((6, 0.6), (12, 0.0))),
    *(Cell(f"drift: {d}", 1, 1000, 0.35) for d in ("none", "0.98", "0.995", "walk", "wave")),
    Cell("drift: 0.98", 1, 200, 0.6),
    Cell("drift: 0.98", 8, 200, 0.3),
    Cell("drift: none", 26, 100, 0.0, 0.6),
    Cell("lapses", 1, 1000, 0.5),
    Cell("lapses", 12, 200, 0.5),
    Cell("lapses, slopes", 12, 200, 0.5),
    Cell("panel", 1000, 5, 2.0),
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
    """Build the model that suits a design; `plain` leaves out what 0.1.0 did not have."""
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


def covers(decay, data, res, name, value):
    """With units, the default interval holds a Wald or profile interval that is quicker."""
    if res.cov_type == "auto" and decay:
        options = {"weights": WEIGHTS[decay], "groups": "subject"}
        slopes = SequentialLogit.from_formula("y ~ (1 + b || subject)", data, **options)
        if not slopes.fit(cov_type="nonrobust").lr_test({name: value}, method="asymptotic").reject:
            return True
    elif res.cov_type == "auto":
        lower, upper = res.conf_int(method="wald").loc[name]
        if lower <= value <= upper:
            return True
    lower, upper = res.t_test(f"{name} = 0").conf_int()[0]
    return bool(lower <= value <= upper)


def run(cell, datasets):
    rng, records = stream(cell), []
    name = {"covariate": "x", "condition": "b:condition", "lag": "b[2]"}.get(
        cell.design.split()[0], "b"
    )
    null, truth = f"{name} = 0", cell.b * (name == "b")
    datasets //= cell.cost
    for _ in range(datasets):
        data = simulate(cell, 0.0, rng)
        options = {"n_resamples": 39, "rng": int(rng.integers(2**32))}
        res = model(cell, data).fit()
        tests = [
            test(null, **options).reject for test in (res.score_test, res.lr_test, res.wald_test)
        ]
        before = model(cell, data, plain=True).score_test(null, method="asymptotic").reject
        record = [before, *tests, not res.converged, np.nan, np.nan, np.nan]
        if truth and cell.sd != 0.3:
            data, options["n_resamples"] = simulate(cell, cell.b, rng), 199
            res = model(cell, data).fit()
            record[5] = covers(cell.decay, data, res, name, truth)
            if not cell.sd and cell.design.endswith(("equal", "none")):
                own = model(cell, data, plain=True).fit(cov_type="nonrobust")
                record[6:] = (fit.score_test(**options).reject for fit in (res, own))
        records.append(record)
    means = [None if np.isnan(mean) else mean for mean in np.mean(records, axis=0).tolist()]
    shares = {"textbook": means[0], "size": means[1:4], "failed": means[4], "coverage": means[5]}
    return shares | {"power": means[6:], "datasets": datasets}


def report(cells, results):
    header = [
        "Design",
        "Weights",
        "Data",
        "SD of b",
        "Data sets",
        "Textbook size",
        "Default size",
        "b",
        "Coverage",
        "Power",
    ]
    rows = [
        [
            cell.design,
            MEMORIES[cell.decay],
            f"{cell.subjects:,} x {cell.n:,}",
            f"{cell.sd:g}",
            f"{found['datasets']:,}",
            percent(found["textbook"]),
            percent(*found["size"]),
            *(
                ["", ""]
                if found["coverage"] is None
                else [f"{cell.b:g}", percent(found["coverage"])]
            ),
            "" if found["power"][0] is None else percent(*found["power"]),
        ]
        for cell, found in zip(cells, results, strict=True)
    ]
    return table(header, rows)


if __name__ == "__main__":
    main(__doc__, CELLS, run, report)
