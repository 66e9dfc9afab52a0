"""The work that users wait for: summaries, goodness of fit and planning."""

import numpy as np
import pandas as pd
from scipy.special import expit

import binaryseq
from binaryseq import SequentialLogit
from occupancy import Occupancy, TwoSampleOccupancy, to_long
from tests.benchmarks.cases import WEIGHTS, sequences
from tests.data import public
from tests.occupancy.surveys import survey

SEQUENCES = {
    "boat_race": ("cambridge_win ~ 1", None),
    "fruend_plaid": ("response ~ 1", ["observer", "block"]),
    "fruend_plaid, with its covariate": ("response ~ signed_intensity", ["observer", "block"]),
    "gvt_cornell": ("make ~ 1", "shooter"),
    "kobe_2009": ("hit ~ 1", "game"),
    "seattle_rain": ("wet ~ 1", None),
    "snoqualmie_january": ("wet ~ 1", "year"),
    "urai_motion_rt": ("response ~ stimulus", ["subject", "session"]),
}
SURVEYS = {
    "black_bear": "y ~ land_type",
    "black_bear_all": "y ~ land_type",
    "chicago_opossum": "y ~ season",
    "coyote": "y ~ dist_5km",
    "frogs_pfer": "y ~ 1",
    "grosbeak": "y ~ bqi",
    "marsh_rabbit": "y ~ period",
    "salamander": "y ~ 1",
    "synthetic_long_histories": "y ~ 1",
    "weta": "y ~ browsed",
}
KEYS = {"site": "site", "order": "visit"}


def file_summary(name, weights, options=None):
    """Give the default summary of a public file. A survey also runs without weights."""
    scheme = WEIGHTS.get(weights)
    if name in SURVEYS:
        data = public(f"occupancy/{name}")
        return lambda: Occupancy(SURVEYS[name], data, weights=scheme, **KEYS).fit().summary()
    data, (formula, groups) = public(f"sequences/{name.partition(',')[0]}"), SEQUENCES[name]
    return lambda: (
        SequentialLogit.from_formula(formula, data, weights=scheme, groups=groups)
        .fit(**options or {})
        .summary()
    )


def community():
    """Summarise the twelve species of Hubbard Brook, one after another."""
    species = [part for _, part in public("occupancy/hubbard_brook_2015").groupby("species")]
    formula, detection = "y ~ elev + I(elev**2)", "~ day + tod"
    return lambda: [Occupancy(formula, part, detection, **KEYS).fit().summary() for part in species]


def paired():
    data = survey(np.random.default_rng(0), 267, years=2, visits=4, persistence=0.8)
    return lambda: TwoSampleOccupancy.from_formula("y ~ year", data, site="plot").fit().summary()


def sparse_factor(kind, levels=200):
    """Give each level five trials or three sites, so that many estimates are infinite."""
    rng = np.random.default_rng(0)
    if kind == "sequences":
        data = sequences(1, 5 * levels, sigma=0)
        data["level"] = rng.permutation(len(data)) % levels
        return lambda: SequentialLogit.from_formula("y ~ C(level)", data).fit().summary()
    site = np.arange(3 * levels).repeat(4)
    occupied = rng.random(3 * levels) < expit(0.3 + rng.normal(0, 0.5, levels).repeat(3))
    y = occupied[site] & (rng.random(len(site)) < 0.5)
    data = pd.DataFrame({"site": site, "level": site // 3, "y": y * 1})
    return lambda: Occupancy("y ~ C(level)", data, site="site").fit().summary()


def cameras(sites, days):
    """Make detections that clump, with a memory that fades."""
    rng, y = np.random.default_rng(0), np.zeros((sites, days + 30))
    occupied, history = rng.random(sites) < 0.6, np.zeros(sites)
    for day in range(y.shape[1]):
        y[:, day] = occupied & (rng.random(sites) < expit(-0.6 + 0.8 * history))
        history = 0.5 * history + y[:, day] - 0.5
    return to_long(y[:, 30:])


def fading_summary():
    data, weights = cameras(60, 30), WEIGHTS["estimated"]
    return lambda: Occupancy("y ~ 1", data, weights=weights, **KEYS).fit().summary()


def survey_goodness():
    res = Occupancy("y ~ 1", cameras(2000, 100), weights=WEIGHTS["last"], **KEYS).fit()
    return res.goodness_of_fit


def panel_goodness():
    data = sequences(10_000, 10)
    return SequentialLogit.from_formula("y ~ 1", data, groups="subject").fit().goodness_of_fit


def required_trials():
    return lambda: binaryseq.required_trials(0, 0.3)
