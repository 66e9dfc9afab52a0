"""False alarms of the summary's checks, and the size of the verdict that follows from them.

The verdict is the wider model's test where a check fails, and otherwise the default test.
"""

from functools import partial

import numpy as np
from scipy.special import expit

from binaryseq import SequentialLogit
from occupancy import Occupancy, TwoSampleOccupancy
from tests.occupancy.surveys import survey
from tests.studies.common import ALPHA, COSTLY, RESAMPLES, SLOW, Case
from tests.studies.subjects import repeating, wandering


def observers(rng, subjects=1, n=1000, b=0.0, slope=0.0, **world):
    """Fit last-trial weights to subjects whose intercepts have an SD of 0.5.

    `slope` is that of graded stimuli which repeat. The keywords are the `sd_b` and `sd_slope`
    between subjects, the `decay` of the true memory, the `lapse` rate, and the SD of a `drift`
    with its `kind`.
    """
    get, shape = world.get, (subjects, n)
    (level, own_b, gain), x = rng.normal(size=(3, subjects)), repeating(shape, rng)
    eta = (0.5 * (subjects > 1) * level + (slope + get("sd_slope", 0) * gain) * x.T).T
    if get("drift"):
        eta += get("drift") / 0.7 * wandering(get("kind", "0.98"), shape, rng)
    lapse, noise, b = get("lapse", 0), rng.random(shape), b + get("sd_b", 0) * own_b
    y, history = noise < lapse + (1 - 2 * lapse) * expit(eta), np.zeros(subjects)
    for i in range(n if b.any() else 0):
        y[:, i] = noise[:, i] < lapse + (1 - 2 * lapse) * expit(eta[:, i] + b * history)
        history = get("decay", 0) * history + y[:, i] - 0.5
    groups = np.arange(subjects).repeat(n)
    return SequentialLogit(y.ravel(), x.ravel() if slope else None, groups=groups).fit()


def two_areas(rng, plots=100, visits=6, cameras=0.0, b=0.0, false=0.0):
    """Both have a psi of 0.55. The first has unequal `cameras`, a `b`, or `false` calls."""
    world = {"cameras": (cameras, 0.0)} | ({"b": np.resize([b, 0], (2 * plots, 1))} if b else {})
    data = survey(rng, 2 * plots, visits=visits, p=0.35, **world)
    if false:
        data["y"] = data["y"].mask((data["area"] == 0) & (rng.random(len(data)) < false), 1.0)
    return TwoSampleOccupancy.from_formula("y ~ area", data, site="plot").fit()


def season(rng, **world):
    """Fit a survey through which p rises, and which misses a tenth of its visits."""
    data = survey(rng, 150, visits=8, p=0.3, rising=0.3, **world)
    data = data[rng.random(len(data)) > 0.1]
    return Occupancy("y ~ 1", data, "~ visit", site="plot", order="visit").fit()


def examine(fit, world, absent, null, rng):
    """Count an alarm for each `absent` departure, and under a true null the verdict as `null`."""
    res = fit(rng, **world)
    table, seed = res.diagnose(n_resamples=RESAMPLES), int(rng.integers(2**32))
    figures = {f"alarm: {name}": partial(table["failed"].get, name, False) for name in absent}
    figures["share failed"] = table["failed"].any

    def default():
        return res.score_test(n_resamples=RESAMPLES, rng=seed).reject

    def verdict():
        wider = table["effect_pvalue"].dropna()
        return wider.iloc[-1] <= ALPHA if len(wider) else default()

    return figures | ({"textbook": default, null: verdict} if null else {})


def case(design, fit, absent, null="verdict", **world):
    name = ", ".join([fit.__name__.replace("_", " "), *(f"{k} {v}" for k, v in world.items())])
    return Case(
        f"Checks: {design}",
        name,
        partial(examine, fit, world, absent, null),
        COSTLY if "fit" in design else SLOW,
    )


SEQUENCE, SURVEY = ["variation", "drift", "lapse"], ["heterogeneity", "clumping", "overdispersion"]
CASES = [
    case("sequences that fit", observers, ["drift", "lapse"], slope=2.5),
    case("sequences that fit", observers, ["drift"], n=100),
    case("sequences that fit", observers, ["drift"], None, b=2),
    *(
        case("sequences that fit", observers, ["drift"], None, n=500, b=b, decay=0.5)
        for b in (0.6, -0.8)
    ),
    case("sequences that fit", observers, SEQUENCE, None, subjects=60, n=30, b=1, slope=1.5),
    case(
        "sequences that fit", observers, SEQUENCE, None, subjects=12, n=200, slope=2, sd_slope=0.6
    ),
    case("variation", observers, ["drift"], subjects=20, n=100, sd_b=0.5),
    *(case("drift", observers, [], drift=sd) for sd in (0.25, 0.4, 0.7)),
    case("drift", observers, [], drift=0.45, kind="0.95"),
    case("drift", observers, [], n=200, drift=0.7),
    case("fast drift, 300 trials", observers, [], n=300, drift=0.7, kind="0.95"),
    *(case("lapses", observers, ["drift"], slope=2.5, lapse=rate) for rate in (0.02, 0.1)),
    case("lapses", observers, [], subjects=12, n=200, slope=2.5, lapse=0.03),
    case("surveys that fit", two_areas, SURVEY),
    case("surveys that fit", two_areas, SURVEY, plots=40, visits=4),
    case("surveys that fit", season, SURVEY, None),
    *(case("heterogeneity", two_areas, ["clumping"], cameras=sd) for sd in (0.8, 1.3)),
    case("heterogeneity, four visits", two_areas, ["clumping"], visits=4, cameras=1.3),
    case("heterogeneity", season, ["clumping"], None, cameras=1.0),
    *(case("clumping", two_areas, ["heterogeneity"], b=b) for b in (0.8, 1.5, 2.5)),
    case("false positives", two_areas, ["clumping"], false=0.03),
]
