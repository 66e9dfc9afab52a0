"""Designs that are drawn afresh for every data set, so that there is nothing to tune to.

The figure is the summary's p-value of a true null: pooled, and in each half by one setting.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from binaryseq import Cumulative, Exponential, Lag, LastTrial, SequentialLogit, Streak, Window
from occupancy import (
    CommunityOccupancy,
    CoOccupancy,
    DynamicOccupancy,
    Occupancy,
    RoyleNichols,
    TwoSampleOccupancy,
)
from tests.occupancy.surveys import community, misheard, several, survey
from tests.studies import crossed
from tests.studies.common import COSTLY, Case, reported

DATASETS = 2000
# From the shortest memory to the longest, each with the decay of the subjects' own dependence.
SCHEMES = [
    *((LastTrial(), 0.0), (LastTrial(), 0.0), (Lag(2), 0.0), (Streak(3), 0.0)),
    *((Exponential(0.5), 0.5), (Window(4), 0.6), (Exponential(0.9), 0.9), (Cumulative(), 1.0)),
]


class Settings:
    """Draws a design, and notes the half of its range in which each setting fell."""

    def __init__(self, rng):
        self.rng, self.upper = rng, {}

    def between(self, name, low, high):
        share = self.rng.random()
        self.upper[name] = share > 0.5
        return low + share * (high - low)

    def size(self, name, low, high):
        return round(np.exp(self.between(name, np.log(low), np.log(high))))

    def choice(self, name, options):
        return options[int(self.between(name, 0, len(options)))]

    def keys(self, *names):
        return self.choice("key order", [list(names), list(names[::-1])])

    def incomplete(self, data):
        """Leave out up to a fifth of the responses."""
        missing = self.rng.random(len(data)) < self.between("missing", 0, 0.2)
        return data.assign(y=(1.0 * data["y"]).mask(missing))


def one_sequence(draw, rng):
    n, weights = draw.size("trials", 20, 3000), draw.choice("weights", SCHEMES)[0]
    x = draw.choice("covariate", [np.zeros(n), rng.choice([-1.0, 1.0], n), rng.normal(size=n)])
    y = rng.random(n) < expit(logit(draw.between("rate", 0.15, 0.85)) + x)
    data = draw.incomplete(pd.DataFrame({"x": x, "y": y}))
    return SequentialLogit.from_formula(f"y ~ {'x' if x.any() else 1}", data, weights=weights), "b"


def subjects(draw, rng):
    count, sessions = draw.size("subjects", 5, 30), draw.size("sessions", 1, 3)
    n, (weights, decay) = draw.size("trials", 10, 100), draw.choice("weights", SCHEMES)
    subject, session = np.indices((count, sessions)).reshape(2, -1)
    level = logit(draw.between("rate", 0.3, 0.7)) + rng.normal(0, 0.2, len(subject))
    level += rng.normal(0, draw.between("SD of the rate", 0, 1), count)[subject]
    # A long memory adds up many trials, so its b is that much smaller.
    b = rng.normal(0, draw.between("SD of b", 0, 0.6) * max(1 - decay, 0.05), count)[subject]
    y, history = np.zeros((len(subject), n)), 0.0
    for t in range(n):
        y[:, t] = rng.random(len(subject)) < expit(level + b * history)
        history = decay * history + y[:, t] - 0.5
    lengths = n * (1 - draw.between("unequal lengths", 0, 0.7) * rng.random(count))[subject]
    row, trial = np.nonzero(np.arange(n) < lengths[:, None])
    data = pd.DataFrame({"subject": subject[row], "session": session[row], "y": y[row, trial]})
    options = {"groups": draw.keys("subject", "session"), "weights": weights}
    return SequentialLogit.from_formula("y ~ 1", draw.incomplete(data), **options), "b"


def observers_and_pairs(draw, rng):
    shape = draw.size("observers", 5, 20), draw.size("pairs", 5, 15), draw.size("trials", 8, 30)
    (weights, decay) = draw.choice("weights", [*SCHEMES[:2], *SCHEMES[:3], SCHEMES[4]])
    spreads = (draw.between(f"SD of b, {side}", 0, 0.7 * (1 - decay)) for side in ("who", "pair"))
    data = crossed.observers(rng, *shape, *spreads, decay, draw.between("rate", -0.7, 0.7))
    absent = rng.random(shape[:2]) < draw.between("absent cells", 0, 0.2)
    data = draw.incomplete(data[~absent[data["who"], data["pair"]]])
    options = {"groups": draw.keys("who", "pair"), "weights": weights}
    return SequentialLogit.from_formula("y ~ 1", data, **options), "b"


def _survey(draw, rng, plots, **world):
    rates = {"psi": draw.between("psi", 0.2, 0.85), "p": draw.between("p", 0.2, 0.7)}
    sizes = {"plots": draw.size("sites", *plots), "visits": draw.size("visits", 3, 8)}
    return draw.incomplete(survey(rng, **sizes | rates | world))


def two_samples(draw, rng):
    paired = draw.choice("paired", [False, True])
    p = np.array([[draw.between(f"{which} p", 0.2, 0.7)] for which in ("first", "second")])
    persistence = draw.between("persistence", 0.85, 1.0)
    world = {"persistence": persistence} if paired else {}
    sizes = draw.size("sites", 20, 200), 2, draw.size("visits", 2, 8)
    data = draw.incomplete(survey(rng, *sizes, draw.between("psi", 0.2, 0.85), p, **world))
    data["plot"] += 0 if paired else 1000 * data["year"]
    return TwoSampleOccupancy.from_formula("y ~ year", data, site="plot"), "psi[0] - psi[1]"


def single_season(draw, rng):
    data = _survey(draw, rng, (25, 300), wind=draw.between("wind", 0, 1))
    term = draw.choice("covariate", ["area", "x"])
    return Occupancy(f"y ~ {term}", data, "~ wind", site="plot"), f"psi:{term}"


def clumped_detections(draw, rng):
    data, weights = _survey(draw, rng, (25, 150)), draw.choice("weights", SCHEMES[1:5])[0]
    return Occupancy("y ~ 1", data, site="plot", order="visit", weights=weights), "p:b"


def plots_and_years(draw, rng):
    shape = draw.size("plots", 30, 150), draw.size("years", 5, 12)
    spreads = draw.between("SD of the years", 0, 0.5), draw.between("SD of the plots", 0, 2)
    rates = draw.between("psi", -1, 1), draw.between("p", 0.3, 0.7), draw.size("visits", 2, 5)
    data, term = crossed.plots(rng, *shape, *spreads, *rates), draw.choice("effect", ["year", "x"])
    absent = rng.random(shape) < draw.between("absent years", 0, 0.3)
    data = draw.incomplete(data[~absent[data["plot"], data["year"]]])
    return Occupancy(f"y ~ {term}", data, site=draw.keys("plot", "year")), f"psi:{term}"


def regions(draw, rng):
    world = {"regions": draw.size("regions", 6, 30), "sd_psi": draw.between("SD of psi", 0, 1)}
    data = _survey(draw, rng, (90, 400), shared=draw.between("shared x", 0, 1), **world)
    term = draw.choice("covariate", ["area", "x"])
    return Occupancy(f"y ~ {term}", data, site=draw.keys("region", "plot")), f"psi:{term}"


def dynamic(draw, rng):
    world = {
        "years": draw.size("years", 3, 6),
        "persistence": draw.between("persistence", 0.6, 0.9),
    }
    data, rate = _survey(draw, rng, (40, 150), **world), draw.choice("rate", ["col", "ext"])
    formulas = ("~ x", "~ 1") if rate == "col" else ("~ 1", "~ x")
    return DynamicOccupancy("y ~ 1", data, *formulas, site="plot", season="year"), f"{rate}:x"


def abundance(draw, rng):
    world = {"abundance": draw.between("abundance", 0.4, 2.5), "p": draw.between("r", 0.15, 0.5)}
    data = survey(rng, draw.size("sites", 30, 150), 1, draw.size("visits", 3, 8), **world)
    term = draw.choice("covariate", ["area", "x"])
    return RoyleNichols(f"y ~ {term}", draw.incomplete(data), site="plot"), f"lambda:{term}"


def drawn_community(draw, rng, sites, shared):
    sizes = draw.size("species", 6, 40), draw.size("sites", *sites), draw.size("visits", 3, 6)
    rates = draw.between("psi", -1.5, 0.5), draw.between("p", -1, 0.5)
    spreads = {"sd_psi": 1.8, "sd_slope": 1.0, "sd_p": 1.0} | ({"shared": 0.8} if shared else {})
    spreads = {name: draw.between(name, 0, most) for name, most in spreads.items()}
    data, *truth = community(rng, *sizes, *rates, **spreads)
    return draw.incomplete(data), *truth


def communities(draw, rng):
    """In the world, but not in the model, some sites suit all the species."""
    data, term = (
        drawn_community(draw, rng, (30, 150), shared=True)[0],
        draw.choice("effect", ["x", "trait"]),
    )
    return CommunityOccupancy(f"y ~ {term}", data, site="site", species="species"), f"psi:{term}"


def cooccurrence(draw, rng):
    """Independent species follow the same covariate."""
    sizes = draw.size("species", 2, 3), draw.size("sites", 60, 500), draw.size("visits", 3, 6)
    rates = draw.between("psi", -1, 0.5), draw.between("p", -0.7, 0.5), draw.between("slope", 0, 1)
    data = draw.incomplete(several(rng, *sizes, *rates))
    return CoOccupancy("y ~ x", data, site="site", species="species"), "psi[a:b]:Intercept"


def false_positives(draw, rng):
    """Windy visits give more false calls, at occupied sites too."""
    sizes = draw.size("sites", 60, 500), 1, draw.size("visits", 4, 10)
    data = survey(rng, *sizes, draw.between("psi", 0.2, 0.7), draw.between("p", 0.35, 0.7))
    share, certain = draw.choice("certain", [(0.0, None), (0.25, "checked")])
    data = draw.incomplete(misheard(rng, data, draw.between("fp", 0.005, 0.1), share))
    data["checked"] &= data["y"].notna()
    return Occupancy("y ~ x", data, site="plot", false_positive="~ 1", certain=certain), "psi:x"


def examine(family, rng):
    draw = Settings(rng)

    @cache
    def rejected():
        # A constant response cannot be fitted, and such a data set does not count.
        return reported(model.fit(), f"{name} = 0") if np.nanstd(model.endog) else None

    def within(setting, upper):
        return rejected() if draw.upper[setting] == upper else None

    model, name = family(draw, rng)
    halves = {
        f"half by {setting}, {side}": partial(within, setting, side == "upper")
        for setting in draw.upper
        for side in ("lower", "upper")
    }
    return {"pooled": rejected, **halves}


FAMILIES = {
    "Subjects": subjects,
    "Observers crossed with pairs": observers_and_pairs,
    "One sequence": one_sequence,
    "Two samples": two_samples,
    "One season": single_season,
    "Clumped detections": clumped_detections,
    "Plots crossed with years": plots_and_years,
    "Plots in regions": regions,
    "Dynamic": dynamic,
    "Royle-Nichols": abundance,
}
# These take up to a second for each data set.
SLOWER = {
    "Communities": communities,
    "Co-occurrence": cooccurrence,
    "False positives": false_positives,
}
CASES = [
    Case("Random designs", f"{name}, at random", partial(examine, family), count)
    for families, count in ((FAMILIES, DATASETS), (SLOWER, COSTLY))
    for name, family in families.items()
]
