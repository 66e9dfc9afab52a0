"""The coverage of thresholds and just noticeable differences, over designs drawn at random."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from binaryseq import SequentialLogit
from tests.studies.common import COSTLY, USUAL, Case, misses
from tests.studies.random_designs import Settings

QUANTILES = {"logit": special.logit, "probit": special.ndtri}
CURVES = {"logit": special.expit, "probit": special.ndtr}


def missed(table, truth):
    return lambda: misses(table().iloc[0, 2:], truth)


def one_observer(guess, trials, rng):
    """The curve's JND is 1. The stimuli span 2 to 4 on each side of a point near its middle."""
    draw = Settings(rng)
    link, n = draw.choice("link", list(CURVES)), draw.size("trials", *trials)
    levels = np.linspace(-1, 1, draw.size("levels", 5, 12)) * draw.between("range", 2, 4)
    x = rng.choice(levels + draw.between("centre", -0.5, 1), n)
    lapse, slope = draw.choice("lapse", [0, 0, 0.01, 0.04]), QUANTILES[link](0.75)
    low, b, y = lapse if guess is None else guess, draw.between("b", -0.5, 0.5) * slope, [0.5]
    for eta, noise in zip(slope * x, rng.random(n), strict=True):
        y.append(noise < low + (1 - low - lapse) * CURVES[link](eta + b * (y[-1] - 0.5)))
    options = {"link": link, "guess": guess, "lapse": draw.choice("fitted", [True, bool(lapse)])}
    res = SequentialLogit.from_formula("y ~ x", {"x": x, "y": y[1:]}, **options).fit()
    level = QUANTILES[link]((0.75 - low) / (1 - low - lapse)) - b * (np.mean(y[:-1]) - 0.5)
    shift = partial(res.threshold, "x", by="lag(y)", differences=True)
    return {
        "miss: threshold": missed(partial(res.threshold, "x"), level / slope),
        "miss: jnd": missed(partial(res.jnd, "x"), 1.0),
        "miss: shift": missed(shift, -b / slope),
    }


def subjects(rng):
    """Subjects differ in bias and in slope. The first one's own values are wanted too."""
    draw = Settings(rng)
    count, n = draw.size("subjects", 6, 25), draw.size("trials", 200, 400)
    bias = rng.normal(0, draw.between("SD of the bias", 0.1, 0.6), (count, 1))
    slope = rng.normal(1.2, draw.between("SD of the slope", 0.05, 0.3), (count, 1))
    x = rng.choice([-2, -1, -0.3, 0.3, 1, 2], (count, n))
    y, who = rng.logistic(size=x.shape) < bias + slope * x, np.arange(count).repeat(n)
    data = pd.DataFrame({"who": who, "x": x.ravel(), "y": y.ravel()})
    res = SequentialLogit.from_formula("y ~ x + (1 + x || who)", data, weights=None).fit()
    own = (np.log(3) - bias[0, 0]) / slope[0, 0]
    return {
        "miss: threshold": missed(partial(res.threshold, "x"), np.log(3) / 1.2),
        "miss: jnd": missed(partial(res.jnd, "x"), np.log(3) / 1.2),
        "miss: own threshold": missed(partial(res.threshold, "x", by="who"), own),
        "miss: own jnd": missed(partial(res.jnd, "x", by="who"), np.log(3) / slope[0, 0]),
    }


CASES = [
    *(
        Case(
            "Psychometric functions",
            f"{task}, {trials[0]} to {trials[1]:,} trials",
            partial(one_observer, guess, trials),
            USUAL,
        )
        for task, guess in (("yes or no", None), ("two alternatives", 0.5))
        for trials in ((200, 250), (250, 2000))
    ),
    Case("Psychometric functions", "thresholds of subjects", subjects, COSTLY),
]
