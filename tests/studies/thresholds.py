"""Error rates on both sides of the rule's thresholds, and in surveys with few of something."""

from functools import partial

import numpy as np
from scipy import optimize, special

from binaryseq import Exponential, SequentialLogit
from occupancy import Occupancy
from tests.occupancy import surveys
from tests.studies import monitoring, regression, subjects, two_sample
from tests.studies.common import (
    CHEAP,
    COSTLY,
    SLOW,
    USUAL,
    Case,
    misses,
    occupancy_tests,
    reported,
    verdicts,
)


def coins(rng, sequences, n, sigma=0.0, levels=0, cov_type="nonrobust", **options):
    exog = np.resize(np.linspace(-1, 1, levels), sequences * n) if levels else None
    eta = sigma * rng.normal(size=sequences).repeat(n) + (exog if levels else 0)
    y, groups = rng.random(sequences * n) < special.expit(eta), np.arange(sequences).repeat(n)
    y[0] ^= y.all() or not y.any()  # a constant sequence cannot be fitted
    model = SequentialLogit(y, exog, groups=groups, **options)
    return model.fit(cov_type=cov_type)


def sequences(count, n, *, rng, draws=39, **options):
    return verdicts({"score": coins(rng, count, n, **options).score_test}, rng, n_resamples=draws)


def interval(count, n, *, sigma, rng):
    row = coins(rng, count, n, sigma).t_test("b = 0", n_resamples=79)
    return {"miss": lambda: misses(row.conf_int()[0], 0)}


def differing(count, n, decay, *, rng):
    """Draw subjects who differ in b."""
    data = subjects.simulate(subjects.Cell("equal", count, n, 0.0, 0.5, decay), 0.0, rng)
    model = SequentialLogit(data["y"], weights=Exponential(decay), groups=data["subject"])
    return verdicts({"score": model.fit().score_test}, rng)


def survey(unoccupied, occupied, repeats):
    """Find psi, p, the sites and the visits at which a sample expects these counts."""
    visits = 4 if repeats < 2.5 * occupied else 6
    p = optimize.brentq(lambda p: visits * p - 1 + (1 - p) ** visits - repeats / occupied, 0, 1)
    return occupied / (unoccupied + occupied), p, round(unoccupied + occupied), visits


def samples(test, *counts, rng, sided=False):
    psi, p, sites, visits = survey(*counts)
    cell = two_sample.Cell(psi, p, p, sites, sites, visits)
    tests = {test: occupancy_tests(two_sample.fit(cell, *two_sample.totals(cell, rng)))[test]}
    return verdicts(tests, rng, sided=tests if sided else ())


def regressed(null, *counts, rng):
    cell = regression.Cell(null, *survey(*counts))
    res, row = regression.model(cell, regression.survey(cell, rng)).fit(), regression.NAMES[null]
    figures = verdicts({"lr": res.lr_test}, rng, f"{row} = 0")
    return figures | {"summary": lambda: reported(res, f"{row} = 0", None)}


def clustered(count, n, *, rng):
    design = monitoring.named_clusters(monitoring.clustered(count, "x", "psi:x", site="plot"))
    res = design.build(surveys.survey(rng, **design.world | {"plots": count * n})).fit(**design.fit)
    return {"summary": lambda: reported(res, "psi:x = 0")}


def summarised(sites, visits, *, rng):
    cell = regression.Cell("slope", 0.5, 0.5, sites, visits)
    res = regression.model(cell, regression.survey(cell, rng)).fit()
    return {"summary": lambda: reported(res, "psi:slope = 0")}


def fading(sites, visits, *, rng):
    data = surveys.survey(rng, sites, 1, visits, 0.6, 0.3)
    res = Occupancy("y ~ 1", data, site="plot", order="visit", weights=Exponential()).fit()
    return {"summary": lambda: reported(res, "p:b = 0")}


def cells(design, text, datasets, draw, *shapes, **options):
    def examine(shape, rng):
        return draw(*shape, rng=rng, **options)

    return [Case(design, f"{text}: {s}", partial(examine, s), datasets) for s in shapes]


def few(text, datasets, draw, least, **options):
    """Put each count of `survey` a little below and above a number, and make the others ample."""
    for j in np.flatnonzero(least):
        ample = [max(round(2.5 * need), 20) for need in least]
        if j == 1:
            ample[2] = round(1.6 * least[2])  # few sites cannot have many repeats
        shapes = ((*ample[:j], round(share * least[j]), *ample[j + 1 :]) for share in (0.7, 1.4))
        yield from SMALL(text, datasets, draw, *shapes, **options)


SIDES = partial(cells, "Either side of each threshold")
SMALL = partial(cells, "Few sites, detections or clusters")
OF_PSI, OF_P, OF_B = (partial(regressed, null) for null in ("slope", "detection", "b"))
WALD, LR, SCORE, OBSERVED = (partial(samples, t) for t in ("wald", "lr", "score", "observed"))
CASES = [
    *SIDES("Units", USUAL, sequences, (4, 200), (5, 200), sigma=0.5, cov_type="auto"),
    *SIDES("Long data", CHEAP, sequences, (1, 450), (1, 550), (1, 999), (1, 1000)),
    *SIDES("Long data, short sequences", USUAL, sequences, (40, 18), (40, 22), (100, 10)),
    *SIDES("Long data, a clear sigma", COSTLY, sequences, (100, 10), (250, 10), sigma=0.75),
    *SIDES("Long data, drift", SLOW, sequences, (1, 70), (1, 100), drift=True),
    *SIDES("Ten strata", USUAL, sequences, (1, 40), (1, 50), levels=10),
    *SIDES("Pooled", SLOW, sequences, (2000, 100), (2001, 100), intercepts="common"),
    *SIDES("A long memory", COSTLY, differing, (26, 100, 0.2), (26, 100, 0.3)),
    *SIDES("Trials of a unit", COSTLY, differing, (26, 29, 0.7), (26, 30, 0.7)),
    *SIDES("A large survey, Wald", USUAL, WALD, (80, 119, 60), (80, 120, 60)),
    *SIDES("A large survey, LR", USUAL, LR, (20, 179, 90), (20, 180, 90)),
    *SIDES("A large survey, observed", USUAL, OBSERVED, (80, 119, 60), (80, 120, 60)),
    *SIDES("A large survey, slope", COSTLY, OF_PSI, (80, 119, 60), (80, 120, 60)),
    *SIDES(
        "Long data, p:b", SLOW, OF_B, (30, 60, 60), (45, 90, 90), (100, 240, 21), (100, 240, 42)
    ),
    *SIDES("Long data, p:b with an estimated decay", SLOW, fading, (60, 10), (110, 10)),
    *SMALL("Enumerating", CHEAP, sequences, (1, 12), (1, 10), draws=199),
    *SMALL("Clusters", COSTLY, sequences, (39, 30), (40, 30), cov_type="cluster"),
    *SMALL("Clusters of sites", COSTLY, clustered, (49, 6), (50, 6)),
    *SMALL("A slope in the summary", COSTLY, summarised, (50, 4), (400, 4)),
    *SMALL("An interval with sigma", SLOW, interval, (15, 10), (45, 10), sigma=1.5),
    *few("LR", USUAL, LR, (7, 0, 0)),
    *few("Wald", USUAL, WALD, (9, 15, 15)),
    *few("Observed score", USUAL, OBSERVED, (15, 25, 40)),
    *few("One-sided", USUAL, SCORE, (20, 40, 60), sided=True),
    *few("Slope of psi", SLOW, OF_PSI, (24, 24, 30)),
    *few("Slope of p", SLOW, OF_P, (0, 24, 40)),
]
