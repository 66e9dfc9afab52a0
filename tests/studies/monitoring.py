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
from tests.studies.common import COSTLY, SLOW, Case, misses, occupancy_tests, reported, verdicts

AREA = "psi:C(area)[T.1]"
PLOTS, REGIONS, SEASONS = ["plot", "year"], ["region", "plot"], {"site": "plot", "season": "year"}


class Design(NamedTuple):
    world: dict
    build: object
    null: str | None  # a coefficient, or None for equal occupancy of two samples
    by: str | None = None  # what marks samples of equal occupancy
    fit: dict = {}  # noqa: RUF012


def paired(plots, visits, psi, p, persistence, overlap=1.0):
    def build(data):
        data = data[(data["year"] == 0) | (data["plot"] < overlap * plots)]
        return TwoSampleOccupancy.from_formula("y ~ year", data, site="plot")

    world = {"plots": plots, "years": 2, "visits": visits, "psi": psi, "p": p}
    return Design(world | {"persistence": persistence}, build, None, "year")


def regression(terms, null, by=None, detection="~ 1", site=PLOTS, options=(), **world):
    def build(data):
        keys = {"site": site, "order": "visit", **dict(options)}
        return Occupancy(f"y ~ {terms}", data, detection, **keys)

    return Design(world, build, null, by)


def stacked(terms, null, plots, years, by=None, **world):
    return regression(terms, null, by, plots=plots, years=years, persistence=0.9, **world)


def clustered(count, terms, null, by=None, site=REGIONS):
    world = {"plots": count * (20 if count < 20 else 8), "regions": count}
    return regression(terms, null, by, site=site, sd_psi=0.8, shared=0.5, **world)


def named_clusters(design):
    return design._replace(fit={"cov_type": "cluster", "cov_kwds": {"groups": "region"}})


def two_areas(count):
    def build(data):
        return TwoSampleOccupancy.from_formula("y ~ area", data, site=REGIONS)

    return clustered(count, "", None, "area")._replace(build=build)


def cameras(terms, null, by=None, detection="~ (1 | site)", **world):
    return regression(terms, null, by, detection, "plot", **{"visits": 6} | world)


def abundance(terms, null, by=None, detection="~ 1", **world):
    def build(data):
        return RoyleNichols(f"y ~ {terms}", data, detection, site="plot")

    return Design(world | {"psi": 1 - np.exp(-world["abundance"])}, build, null, by)


def dynamic(null, *formulas, by=None, **world):
    def build(data):
        return DynamicOccupancy("y ~ 1", data, *formulas, **SEASONS)

    return Design({"visits": 3, "persistence": 0.75} | world, build, null, by)


CLOGLOG = {"link": "cloglog", "detection_link": "cloglog"}
DESIGNS = {
    "Random intercepts, psi and p, 10 groups": regression(
        "C(area) + (1 | region)",
        AREA,
        "area",
        "~ (1 | region)",
        "plot",
        plots=60,
        regions=10,
        sd_psi=0.7,
        sd_p=0.5,
    ),
    "Random intercepts, psi, 6 groups": clustered(6, "C(area) + (1 | region)", AREA, "area"),
    "Random intercepts, the SD of psi": regression(
        "(1 | region)", "psi:sd(Intercept | region)", site="plot", plots=150, regions=15
    ),
    "Random intercepts, cameras, covariate": cameras("x", "psi:x", plots=100, cameras=1.0),
    "Random intercepts, the SD of p": cameras("1", "p:sd(Intercept | site)", plots=100),
    "Random intercepts, cameras, p:b": cameras(
        "1", "p:b", options={"weights": LastTrial()}, plots=60, visits=12, cameras=1.0
    ),
    "Paired, 70 plots x 3": paired(70, 3, 0.6, 0.5, 0.9),
    "Paired, 50 x 3, sparse": paired(50, 3, 0.3, 0.3, 0.8),
    "Paired, 60 x 4, p of 0.15 and 0.7": paired(60, 4, 0.4, np.array([[0.15], [0.7]]), 0.9),
    "Stacked, 80 x 6 years, plot covariate": stacked("x", "psi:x", 80, 6),
    "Stacked, 80 x 6 years, trend": stacked("year", "psi:year", 80, 6),
    "Stacked, 30 x 5 years, area": stacked("C(area)", AREA, 30, 5, "area"),
    **{f"Clusters, {n}, area": clustered(n, "C(area)", AREA, "area") for n in (6, 40)},
    "Clusters, 6, two samples": two_areas(6),
    "Clusters, 6 named, area": named_clusters(clustered(6, "C(area)", AREA, "area", "plot")),
    "Royle-Nichols, 40 x 4, area": abundance(
        "C(area)", "lambda:C(area)[T.1]", "area", plots=40, abundance=0.8, p=0.3
    ),
    "Dynamic, 100 x 5 seasons, extinction": dynamic(
        "ext:x", "~ 1", "~ x", plots=100, years=5, by="year"
    ),
    "Cloglog, 60 x 4, covariate": regression(
        "x", "psi:x", None, "~ offset(np.log(effort))", "plot", CLOGLOG, effort=True
    ),
}


def examine(design, rng):
    model = design.build(survey(rng, **design.world))
    res, null = model.fit(**design.fit), design.null and f"{design.null} = 0"
    tests = occupancy_tests(res)
    if "sd(" in str(null):  # the summary's test of these
        tests = {"lr": tests["lr"]}

    def textbook():
        return (
            (model.fit(cov_type="nonrobust") if design.fit else res)
            .wald_test(null, method="asymptotic")
            .reject
        )

    def mean():
        normal = stats.norm.ppf((np.arange(999) + 0.5) / 999)
        psi = expit(logit(design.world.get("psi", 0.55)) + design.world.get("sd_psi", 0) * normal)
        found = res.mean_occupancy(by=design.by) if null else res.get_prediction().conf_int()[:1]
        return misses(found.iloc[-1, -2:], psi.mean())

    figures = {"textbook": textbook, **verdicts(tests, rng, null), "miss of the mean": mean}
    if null:
        figures["summary"] = lambda: reported(res, null)
    if design.by:
        samples = {"by": design.by, "levels": (0, 1)} if null else {}
        figures["miss of the difference"] = lambda: misses(res.difference(**samples).iloc[2:], 0)
    return figures


def case(name):
    design = name.split(",")[0]
    datasets = SLOW if design in ("Random intercepts", "Royle-Nichols", "Dynamic") else COSTLY
    return Case(design, name, partial(examine, DESIGNS[name]), datasets)


CASES = [*map(case, DESIGNS)]
