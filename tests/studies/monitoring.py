"""Occupancy on real designs: revisited plots, clusters of sites, and the wider models.

Each cell draws surveys in which one effect is absent, and counts how often the defaults report it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from binaryseq import LastTrial
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols, TwoSampleOccupancy
from tests.occupancy.surveys import survey
from tests.studies.common import ALPHA, RESAMPLES, Case, misses, occupancy_tests, verdicts

AREA, YEAR = "psi:C(area)[T.1]", "psi:C(year)[T.1]"
PLOTS, REGIONS, SEASONS = ["plot", "year"], ["region", "plot"], {"site": "plot", "season": "year"}


class Design(NamedTuple):
    world: dict
    build: object
    null: str | None  # a coefficient, or None for equal occupancy of two samples
    by: str | None = None  # what marks samples of equal occupancy
    cost: int = 1  # what the number of data sets is divided by
    fit: dict = {}  # noqa: RUF012


def paired(plots, visits, psi, p, persistence, overlap=1.0):
    def build(data):
        data = data[(data["year"] == 0) | (data["plot"] < overlap * plots)]
        return TwoSampleOccupancy.from_formula("y ~ year", data, site="plot")

    world = {"plots": plots, "years": 2, "visits": visits, "psi": psi, "p": p}
    return Design(world | {"persistence": persistence}, build, None, "year")


def regression(terms, null, by=None, detection="~ 1", site=PLOTS, options=(), cost=1, **world):
    def build(data):
        keys = {"site": site, "order": "visit", **dict(options)}
        return Occupancy(f"y ~ {terms}", data, detection, **keys)

    return Design(world, build, null, by, cost)


def stacked(terms, null, plots, years, by=None, **world):
    return regression(terms, null, by, plots=plots, years=years, persistence=0.9, **world)


def clustered(count, terms, null, by=None, site=REGIONS, cost=1):
    world = {"plots": count * (20 if count < 20 else 8), "regions": count}
    return regression(terms, null, by, site=site, cost=cost, sd_psi=0.8, shared=0.5, **world)


def named_clusters(design):
    return design._replace(fit={"cov_type": "cluster", "cov_kwds": {"groups": "region"}})


def two_areas(count, site=REGIONS):
    def build(data):
        return TwoSampleOccupancy.from_formula("y ~ area", data, site=site)

    return clustered(count, "", None, "area")._replace(build=build)


def cameras(terms, null, by=None, detection="~ (1 | site)", cost=3, **world):
    return regression(terms, null, by, detection, "plot", cost=cost, **{"visits": 6} | world)


def abundance(terms, null, by=None, detection="~ 1", **world):
    def build(data):
        return RoyleNichols(f"y ~ {terms}", data, detection, site="plot")

    return Design(world | {"psi": 1 - np.exp(-world["abundance"])}, build, null, by, 3)


def dynamic(null, *formulas, by=None, **world):
    def build(data):
        return DynamicOccupancy("y ~ 1", data, *formulas, **SEASONS)

    return Design({"visits": 3, "persistence": 0.75} | world, build, null, by, 3)


CLOGLOG = {"link": "cloglog", "detection_link": "cloglog"}
BY_AREA = "~ 0 + C(area) + (0 + C(area) | site)"
DESIGNS = {
    "Paired, 70 plots x 3": paired(70, 3, 0.6, 0.5, 0.9),
    "Paired, 20 plots x 4": paired(20, 4, 0.5, 0.6, 0.9),
    "Paired, 50 x 3, sparse": paired(50, 3, 0.3, 0.3, 0.8),
    "Paired, 40 x 6, few changes": paired(40, 6, 0.5, 0.7, 0.95),
    "Paired, 50 x 3, psi = 0.9": paired(50, 3, 0.9, 0.45, 0.95),
    "Paired, 100 plots of which 20 again": paired(100, 4, 0.6, 0.5, 0.9, 0.2),
    "Paired, 60 x 4, p of 0.15 and 0.7": paired(60, 4, 0.4, np.array([[0.15], [0.7]]), 0.9),
    "Paired, 60 x 3, no persistence": paired(60, 3, 0.5, 0.5, 0.5),
    "Stacked, 80 x 6 years, plot covariate": stacked("x", "psi:x", 80, 6),
    "Stacked, 80 x 6 years, trend": stacked("year", "psi:year", 80, 6),
    "Stacked, 25 x 4 years, plot covariate": stacked("x", "psi:x", 25, 4),
    "Stacked, 40 x 2 years, year": stacked("C(year)", YEAR, 40, 2, "year"),
    "Stacked, 30 x 5 years, area": stacked("C(area)", AREA, 30, 5, "area"),
    **{f"{n} clusters, area": clustered(n, "C(area)", AREA, "area") for n in (6, 12, 40)},
    **{f"{n} clusters, covariate": clustered(n, "x", "psi:x") for n in (6, 12, 40)},
    **{f"{n} clusters, two samples": two_areas(n) for n in (6, 20)},
    **{
        f"{n} named clusters, area": named_clusters(
            clustered(n, "C(area)", AREA, "area", "plot", 2)
        )
        for n in (6, 40)
    },
    "6 named clusters, two samples": named_clusters(two_areas(6, "plot"))._replace(cost=3),
    **{
        f"Random psi, {n} groups, {name}": clustered(n, f"{terms} + (1 | region)", *null, cost=3)
        for n, name, terms, *null in (
            (6, "area", "C(area)", AREA, "area"),
            (20, "area", "C(area)", AREA, "area"),
            (10, "covariate", "x", "psi:x"),
        )
    },
    "Random psi, its SD": regression(
        "(1 | region)", "psi:sd(Intercept | region)", site="plot", plots=150, regions=15, cost=3
    ),
    "Random psi and p, 12 groups": regression(
        "C(area) + (1 | region)",
        AREA,
        "area",
        "~ (1 | region)",
        "plot",
        cost=8,
        plots=120,
        regions=12,
        sd_psi=0.7,
        sd_p=0.5,
    ),
    "Heterogeneity, 100 x 6, covariate": cameras("x", "psi:x", plots=100, cameras=1.0),
    "Heterogeneity, SD 1.3 in one of two samples": cameras(
        "C(area)", AREA, "area", BY_AREA, 6, plots=200, cameras=(1.3, 0.0)
    ),
    "Heterogeneity, its SD": cameras("1", "p:sd(Intercept | site)", plots=100),
    "Heterogeneity, p:b": cameras(
        "1", "p:b", options={"weights": LastTrial()}, cost=10, plots=60, visits=12, cameras=1.0
    ),
    "Royle-Nichols, 100 x 5, covariate": abundance(
        "x", "lambda:x", plots=100, visits=5, abundance=1.2, p=0.3
    ),
    "Royle-Nichols, 40 x 4, area": abundance(
        "C(area)", "lambda:C(area)[T.1]", "area", plots=40, abundance=0.8, p=0.3
    ),
    "Royle-Nichols, 80 x 8, wind": abundance(
        "1", "r:wind", None, "~ wind", plots=80, visits=8, abundance=2, p=0.15
    ),
    "Dynamic, 100 x 5 seasons, extinction": dynamic(
        "ext:x", "~ 1", "~ x", plots=100, years=5, by="year"
    ),
    "Dynamic, 40 x 4 seasons, colonisation": dynamic("col:x", "~ x", plots=40, years=4, by="year"),
    "Dynamic, 60 x 3 seasons, few changes": dynamic(
        "p:wind", "~ 1", "~ 1", "~ wind", plots=60, years=3, by="year", persistence=0.93
    ),
    "Cloglog, 60 x 4, covariate": regression(
        "x", "psi:x", None, "~ offset(np.log(effort))", "plot", CLOGLOG, effort=True
    ),
    "Cloglog, 50 x 4, wind": regression(
        "1",
        "p:wind",
        None,
        "~ wind + offset(np.log(effort))",
        "plot",
        CLOGLOG,
        effort=True,
        plots=50,
    ),
}


def examine(design, rng):
    model = design.build(survey(rng, **design.world))
    res, null = model.fit(**design.fit), design.null and f"{design.null} = 0"
    tests = occupancy_tests(res)
    if "sd(" in str(null):  # only the likelihood ratio tests an SD
        tests = {"lr": tests["lr"]}
    if design.fit:  # and it alone cannot take named clusters
        del tests["lr"]

    def textbook():
        return model.fit(cov_type="nonrobust").wald_test(null, method="asymptotic").reject

    def mean():
        normal = stats.norm.ppf((np.arange(999) + 0.5) / 999)
        psi = expit(logit(design.world.get("psi", 0.55)) + design.world.get("sd_psi", 0) * normal)
        found = res.mean_occupancy(by=design.by) if null else res.get_prediction().conf_int()[:1]
        return misses(found.iloc[-1, -2:], psi.mean())

    figures = {"textbook": textbook, **verdicts(tests, rng, null), "miss of the mean": mean}
    if null:
        figures["summary"] = lambda: res.t_test(null, n_resamples=RESAMPLES).pvalue <= ALPHA
    if design.by:
        samples = {"by": design.by, "levels": (0, 1)} if null else {}
        figures["miss of the difference"] = lambda: misses(res.difference(**samples).iloc[2:], 0)
    return figures


def case(name):
    return Case(name.split(",")[0], name, partial(examine, DESIGNS[name]), True)


CASES = [*map(case, DESIGNS)]
