"""Crossed designs: observers with pattern pairs, and plots with good and bad years."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from binaryseq import Exponential, SequentialLogit
from occupancy import Occupancy
from tests.studies.common import COSTLY, SLOW, USUAL, Case, misses, reported, three_tests, verdicts


def observers(rng, count, pairs, n, sd_observer, sd_pair, decay=0.0, rate=0.0, b=0.0):
    """Draw a sequence for each observer and pair. Both vary in b, and the pairs in rate too."""
    level = rate + rng.normal(0, 1, pairs) + rng.normal(0, 0.5, (count, pairs))
    b = b + rng.normal(0, sd_observer, (count, 1)) + rng.normal(0, sd_pair, pairs)
    y, history = np.zeros((count, pairs, n)), 0.0
    for t in range(n):
        y[..., t] = rng.random((count, pairs)) < expit(level + b * history)
        history = decay * history + y[..., t] - 0.5
    who, pair, trial = np.indices(y.shape).reshape(3, -1)
    return pd.DataFrame({"who": who, "pair": pair, "trial": trial, "y": y.ravel()})


def plots(rng, count, years, sd_year, sd_plot=1.5, psi=0.0, p=0.5, visits=3, trend=0.0):
    """Draw plots and years that differ in logit psi. The plots' covariate x has no effect."""
    level = psi + rng.normal(0, sd_plot, (count, 1)) + rng.normal(0, sd_year, years)
    level += trend * (np.arange(years) - (years - 1) / 2)
    occupied = rng.random((count, years)) < expit(level)
    y = occupied[..., None] & (rng.random((count, years, visits)) < p)
    plot, year, _ = np.indices(y.shape).reshape(3, -1)
    x = rng.normal(size=count)[plot]
    return pd.DataFrame({"plot": plot, "year": year, "x": x, "y": y.ravel() * 1.0})


def sequences(shape, keys, rng, formula="y ~ 1", decay=0.0, **fit):
    weights = {"weights": Exponential(decay)} if decay else {}
    data = observers(rng, *shape, decay)
    res = SequentialLogit.from_formula(formula, data, groups=keys, **weights).fit(**fit)
    figures = {"textbook": lambda: res.model.fit(cov_type="nonrobust").tvalues["b"] ** 2 > 3.841}
    figures["miss of the intercept"] = lambda: reported(res, "Intercept = 0")
    return figures | verdicts(three_tests(res), rng)


def surveys(shape, keys, term, rng, random="", **fit):
    model = Occupancy.from_formula(f"y ~ {term}{random}", plots(rng, *shape), site=keys)
    res, name = model.fit(**fit), f"psi:{term}"
    return {
        "textbook": lambda: model.fit(cov_type="nonrobust").tvalues[name] ** 2 > 3.841,
        "summary": lambda: reported(res, f"{name} = 0"),
        "miss of the mean": lambda: misses(res.mean_occupancy().iloc[0, 2:], 0.5),
        **verdicts(three_tests(res), rng, f"{name} = 0"),
    }


def clusters(*groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": list(groups)}}


WHO, PLOT = ["who", "pair"], ["plot", "year"]
PAIRS = {
    "20 observers x 10 pairs x 10, SD of the pairs' b 0.8": (20, 10, 10, 0.0, 0.8),
    "8 observers x 20 pairs x 10, SD of the pairs' b 0.8": (8, 20, 10, 0.0, 0.8),
    "16 observers x 12 pairs x 20, both SDs of b 0.5": (16, 12, 20, 0.5, 0.5),
    "12 observers x 6 pairs x 50, SD of the observers' b 0.6": (12, 6, 50, 0.6, 0.0),
}
YEARS = {
    "trend, 200 plots x 10 years, SD of the years 0.3": ((200, 10, 0.3), "year"),
    "trend, 100 plots x 6 years, SD of the years 0.4": ((100, 6, 0.4), "year"),
    "plot covariate, 80 plots x 6 years, SD of the years 0.3": ((80, 6, 0.3), "x"),
}
BOTH, TREND = (16, 12, 20, 0.5, 0.5), (60, 6, 0.4)
OF_PAIRS = partial(Case, "Observers crossed with pairs")
OF_YEARS = partial(Case, "Plots crossed with years")
CASES = [
    *(
        OF_PAIRS(f"{name}, {keys[0]} first", partial(sequences, shape, keys), COSTLY)
        for name, shape in PAIRS.items()
        for keys in (WHO, WHO[::-1])
    ),
    OF_PAIRS("the same two as clusters", partial(sequences, BOTH, WHO, **clusters(*WHO)), COSTLY),
    OF_PAIRS(
        "a random b for each observer",
        partial(sequences, BOTH, WHO, formula="y ~ (0 + b | who) + (1 | who:pair)"),
        SLOW,
    ),
    OF_PAIRS(
        "10 observers x 8 pairs x 30, exponential 0.5, both SDs of b 0.3",
        partial(sequences, (10, 8, 30, 0.3, 0.3), WHO, decay=0.5),
        SLOW,
    ),
    *(
        OF_YEARS(f"{name}, {keys[0]} first", partial(surveys, shape, keys, term), COSTLY)
        for name, (shape, term) in YEARS.items()
        for keys in (PLOT, PLOT[::-1])
    ),
    OF_YEARS(
        "plots and years as clusters",
        partial(surveys, TREND, PLOT, "year", **clusters(*PLOT)),
        USUAL,
    ),
    OF_YEARS(
        "a random intercept for each plot",
        partial(surveys, TREND, PLOT, "year", random=" + (1 | plot)"),
        SLOW,
    ),
]
