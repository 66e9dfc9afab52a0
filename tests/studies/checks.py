"""How often goodness of fit rejects a true model, and how often occupancy's intervals miss."""

from functools import partial

from binaryseq import LastTrial
from occupancy import DynamicOccupancy, Occupancy, TwoSampleOccupancy
from tests.data import survey
from tests.occupancy import surveys
from tests.studies import starts
from tests.studies.common import ALPHA, COSTLY, SLOW, Case, misses


def clumped(visits, sites, rng):
    data, _ = starts.survey("LastTrial()", visits, 0.2, sites, rng)
    return Occupancy("y ~ 1", data, site="site", order="visit", weights=LastTrial()).fit()


def false_alarms(kind, visits, rng):
    if kind == "regression":
        res = Occupancy("y ~ year + elevation", survey(60, visits, seed=rng), "~ wind", site="site")
        res = res.fit()
    elif kind == "seasons":
        data = surveys.survey(rng, 60, 4, visits, persistence=0.7)
        res = DynamicOccupancy("y ~ 1", data, site="plot", season="year").fit()
    else:
        y = (rng.random((60, visits)) < 1.5 / visits) & (rng.random((60, 1)) < 0.7)
        res = TwoSampleOccupancy(y[:30], y[30:]).fit()
    check = res.goodness_of_fit(n_resamples=19, rng=rng)
    found = {"fit": check.pvalue, **check.statistics["pvalue"][["heterogeneity", "clumping"]]}
    return {name: partial(ALPHA.__ge__, pvalue) for name, pvalue in found.items()}


def mean_interval(rng):
    res = clumped(14, 200, rng)
    return {"miss": lambda: misses(res.mean_occupancy().iloc[0, 2:], starts.PSI)}


def difference_interval(first, second, rng):
    counts = rng.binomial(3 * (rng.random((2, 30)) < [[first], [second]]), 0.4)
    res = TwoSampleOccupancy.from_totals(30, 3, (counts > 0).sum(axis=1), counts.sum(axis=1)).fit()

    def missed(method):
        return misses(res.difference(method=method).iloc[2:], first - second)

    return {"textbook miss": partial(missed, "wald"), "miss": partial(missed, "auto")}


FITS = [(kind, visits) for kind in ("two samples", "regression") for visits in (5, 30)]
FITS += [("seasons", 3)]
CASES = [
    *(
        Case("Goodness of fit", "{}, {} visits".format(*fit), partial(false_alarms, *fit), COSTLY)
        for fit in FITS
    ),
    Case("Occupancy regression", "psi, clumped, 200 sites x 14", mean_interval, SLOW),
    *(
        Case(
            "Two samples",
            "psi {} and {}, 30 sites x 3".format(*psi),
            partial(difference_interval, *psi),
            COSTLY,
        )
        for psi in ((0.6, 0.5), (0.95, 0.85), (0.8, 0.4))
    ),
]
