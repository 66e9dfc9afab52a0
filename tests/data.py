"""Made-up data for the tests, and access to the public data where they are present."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def shared(relative):
    if not (SHARED / relative).exists():
        pytest.skip(f"the public data are not in ../shared ({relative})")
    return SHARED / relative


def public(name):
    return pd.read_csv(shared(f"data/{name}.csv"))


def reference(name):
    return json.loads(shared(f"reference/{name}.json").read_text())


def trials(sequences=6, n=40, b=0.6, sigma=0.7, decay=0.0, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for subject in range(sequences):
        level, history = sigma * rng.normal(), 0.0
        for trial in range(n):
            x, stimulus = rng.normal(), rng.choice([-1, 1])
            y = int(rng.random() < expit(level + 0.5 * x + b * history))
            history = decay * history + y - 0.5
            rows.append((f"s{subject:02}", trial, x, stimulus, "ab"[subject % 2], y))
    return pd.DataFrame(rows, columns=["subject", "trial", "x", "stimulus", "condition", "y"])


def survey(sites=120, visits=4, b=0.0, seed=0):
    """Two years of the same plots, with a site covariate and a visit covariate."""
    rng, rows = np.random.default_rng(seed), []
    for site in range(sites):
        elevation, year, last = rng.normal(), "ab"[site % 2], 0.0
        occupied = rng.random() < expit(0.6 + 0.7 * elevation - 0.8 * (year == "b"))
        for visit in range(1, visits + 1):
            wind = rng.normal()
            y = float(occupied and rng.random() < expit(0.1 - 0.6 * wind + b * last))
            last = y - 0.5
            rows.append((site, site // 2, year, visit, elevation, wind, y))
    return pd.DataFrame(rows, columns=["site", "plot", "year", "visit", "elevation", "wind", "y"])


def arrangements(y):
    """List every distinct rearrangement of a 0/1 sequence."""
    n = len(y)
    return np.array(
        [np.isin(np.arange(n), ones) for ones in itertools.combinations(range(n), int(sum(y)))],
        dtype=int,
    )


def digits(text):
    return np.array([int(mark) for mark in text])


def in_dateutil_zone(dates):
    return pd.DatetimeIndex(dates.tz_convert("dateutil/Europe/London").tolist())


def definitions(page):
    """Run the python blocks of a page of the manual, and give the names that they define."""
    names = {"__name__": page.stem}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), names)
    return names


def experiment(subjects=8, sessions=2, n=40, lapse=0.0, seed=0):
    """Subjects who differ in bias, sensitivity and dependence, with a bias in each session too."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        bias, gain, b = rng.normal([0, 1.5, 0.4], [0.6, 0.5, 0.7])
        for session in range(sessions):
            level, last = bias + 0.5 * rng.normal(), 0.0
            for trial in range(n):
                x, rt = rng.choice([-3, -1, -0.3, 0.3, 1, 3]), round(rng.lognormal(0, 0.3), 2)
                y = int(rng.random() < lapse + (1 - 2 * lapse) * expit(level + gain * x + b * last))
                rows.append((subject, session, trial, x, rt, y, int(y == (x > 0)), last))
                last = y - 0.5
    columns = ["subject", "session", "trial", "x", "rt", "y", "correct", "last"]
    return pd.DataFrame(rows, columns=columns)


def staircase(seed, subjects=1, n=80, down=1, tracks=1):
    """Each track goes down after so many ones in a row, and up after a zero. b is 0."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        levels, runs = np.full(tracks, 2.0), np.zeros(tracks, dtype=int)
        for j in rng.integers(tracks, size=n):
            y = int(rng.random() < expit(1.5 * levels[j]))
            rows.append((subject, levels[j], y))
            runs[j] = (runs[j] + 1) * y
            levels[j] += 0.5 if not y else -0.5 * (runs[j] % down == 0)
    return pd.DataFrame(rows, columns=["subject", "x", "y"])
