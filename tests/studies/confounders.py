"""The verdict of the checks over designs drawn at random, in worlds that mimic dependence."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

from binaryseq import SequentialLogit
from tests.studies.common import ALPHA, COSTLY, RESAMPLES, SLOW, Case
from tests.studies.random_designs import Settings
from tests.studies.subjects import wandering

# Each is drawn from a quarter of this size up to all of it.
CONFOUNDERS = {
    "last stimulus": 0.3,  # its slope, of either sign
    "sensitivity": 0.5,  # the SD of the slope's logarithm
    "longer lags": 0.45,  # the mean effect of lags 2 to 7
    "drift": 0.8,  # its SD; it is fast in a third of the studies
    "learning": 0.9,  # the slope grows from 1 - that to 1 + that, times its mean
    "lapses": 0.08,
}


def experiment(rng, confounders, b=0.0):
    """Draw one long sequence, or 5 to 20 subjects. Their stimuli repeat up to 80% of the time."""
    draw = Settings(rng)
    size = dict.fromkeys(CONFOUNDERS, 0.0)
    size |= {name: CONFOUNDERS[name] * draw.between(name, 0.25, 1) for name in confounders}
    alone = draw.between("alone", 0, 1) < 0.3 and not size["sensitivity"]
    count = 1 if alone else draw.size("subjects", 5, 20)
    shape = count, draw.size("trials", *((300, 3000) if alone else (60, 400)))
    signs = np.where(rng.random(shape) < draw.between("repeats", 0.5, 0.8), 1, -1).cumprod(axis=1)
    x = signs * rng.choice([-1, 1], (count, 1)) * rng.choice([0.25, 0.5, 1, 2], shape)
    slope = draw.between("slope", 0.8, 2.5) * np.exp(rng.normal(0, size["sensitivity"], (count, 1)))
    eta = rng.normal(0, draw.between("SD of the bias", 0, 0.6), (count, 1))
    eta = eta + slope * (1 + size["learning"] * np.linspace(-1, 1, shape[1])) * x
    eta[:, 1:] += rng.choice([-1, 1]) * size["last stimulus"] * x[:, :-1]
    eta += (
        size["drift"] / 0.7 * wandering(draw.choice("kind", ["0.95", "0.98", "walk"]), shape, rng)
    )
    b = b * np.sqrt(3000 / eta.size)  # so that power is moderate at every size
    kernel, lapse = np.r_[size["longer lags"] * rng.uniform(0.5, 1.5, 6), b], size["lapses"]
    past = np.zeros((count, 7 + shape[1]))
    for t, noise in enumerate(rng.random(shape).T):
        chance = lapse + (1 - 2 * lapse) * expit(eta[:, t] + past[:, t : t + 7] @ kernel)
        past[:, t + 7] = (noise < chance) - 0.5
    who = np.arange(count).repeat(shape[1])
    data = pd.DataFrame({"who": who, "x": x.ravel(), "y": past[:, 7:].ravel() > 0})
    return SequentialLogit.from_formula("y ~ x", data, groups="who").fit()


def outcomes(res, rng):
    """Give functions for whether a check fails, the default test rejects, and the verdict does."""
    table, seed = res.diagnose(n_resamples=RESAMPLES), int(rng.integers(2**32))
    default = cache(lambda: res.score_test(n_resamples=RESAMPLES, rng=seed).reject)
    wider = table["effect_pvalue"].dropna()
    return (
        table["failed"].any,
        default,
        lambda: wider.iloc[-1] <= ALPHA if len(wider) else default(),
    )


def confounded(names, rng):
    names = names or rng.choice(list(CONFOUNDERS), rng.integers(2, 4), replace=False)
    failed, default, verdict = outcomes(experiment(rng, names), rng)
    return {"share failed": failed, "textbook": default, "verdict": verdict}


def sound(rng):
    """The verdict's power, as the share of the default test's rejections that it loses."""
    failed, default, verdict = outcomes(experiment(rng, (), rng.choice([-0.3, 0.3])), rng)
    return {"any alarm": failed, "lost power": lambda: not verdict() if default() else None}


DESIGN = "Checks: random designs"
CASES = [
    *(
        Case(DESIGN, f"{name}, at random", partial(confounded, [name]), SLOW)
        for name in CONFOUNDERS
    ),
    Case(DESIGN, "several confounders, at random", partial(confounded, None), SLOW),
    Case(DESIGN, "no confounder, at random", sound, COSTLY),
]
