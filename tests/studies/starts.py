"""The bias of psi and p when detections were under way before the survey, by start."""

import zlib

import numpy as np
from scipy.special import expit

from binaryseq import Exponential, Lag, LastTrial, Streak, Window
from occupancy import Occupancy, to_long

PSI = 0.6
# The scheme, its effect given the earlier results as 0 and 1 (latest first), and the logit of p
# after nothing but misses.
WORLDS = {
    "LastTrial()": (LastTrial(), lambda y: 3.5 * y[0], -3.5),
    "Lag(2)": (Lag(2), lambda y: 3.0 * y[1], -3.2),
    "Window(3)": (Window(3), lambda y: 1.5 * y[:3].sum(0), -3.2),
    "Streak(2)": (Streak(2), lambda y: 1.5 * y[:2].sum(0), -3.0),
    "Lag(7)": (Lag(7), lambda y: 3.0 * y[6], -3.2),
    "Window(7)": (Window(7), lambda y: 0.7 * y[:7].sum(0), -3.0),
    "Exponential(0.5)": (Exponential(0.5), lambda y: 2.2 * 0.5 ** np.arange(60) @ y, -3.4),
    "Exponential(0.9)": (Exponential(0.9), lambda y: 0.5 * 0.9 ** np.arange(60) @ y, -3.0),
    "Exponential()": (Exponential(), lambda y: 1.4 * 0.7 ** np.arange(60) @ y, -3.2),
}
CELLS, SITES = list(WORLDS), 30_000


def survey(world, visits, missed, sites, rng):
    """Run the process for 150 days before the survey. Also gives its true rate."""
    _, effect, base = WORLDS[world]
    recent = np.zeros((60, sites))
    for _ in range(150 + visits):
        recent = np.vstack([rng.random(sites) < expit(base + effect(recent)), recent[:-1]])
    y = recent[:visits][::-1].T * (rng.random((sites, 1)) < PSI)
    return to_long(np.where(rng.random(y.shape) < missed, np.nan, y)), float(recent.mean())


def run(world):
    """Fit one survey of 14 visits, of which a fifth are missed."""
    rng = np.random.default_rng(zlib.crc32(world.encode()))
    data, rate = survey(world, 14, 0.2, SITES, rng)
    options, new = (
        {"site": "site", "order": "visit", "weights": WORLDS[world][0]},
        data[:1].drop(columns="y"),
    )
    running, fresh = (
        Occupancy("y ~ 1", data, start=s, **options).fit() for s in ("running", "fresh")
    )
    found = running.predict(new), fresh.predict(new), running.predict(new, which="p")
    found = dict(
        zip(["psi", "fresh psi", "p"], (round(float(v.iloc[0]), 4) for v in found), strict=True)
    )
    return {"weights": world, **found, "true p": round(rate, 4)}
