"""What the defaults pay in power, beside the model's own variance."""

from functools import partial

from binaryseq import LastTrial
from occupancy import Occupancy
from tests.occupancy.surveys import survey
from tests.studies import crossed, monitoring, regression, subjects
from tests.studies.common import COSTLY, RESAMPLES, SLOW, Case, reported


def sequences(cell, rng):
    res, textbook = subjects.fits(cell, cell.b, rng)
    options = {"n_resamples": RESAMPLES, "rng": int(rng.integers(2**32))}
    return {
        "share found": lambda: res.score_test(**options).reject,
        "share found by the model": lambda: textbook().score_test(**options).reject,
    }


def slope(rng):
    cell = regression.Cell("slope", 0.5, 0.4, 50, 3)
    res = regression.model(cell, regression.survey(cell, rng, 1.0)).fit()
    return {
        "share found": lambda: reported(res, "psi:slope = 0"),
        "share found by the model": lambda: res.wald_test(method="asymptotic").reject,
    }


def surveyed(design, rng):
    """Set the summary's p-value beside that of a fit with the model's own variance."""
    model, null = design.build(survey(rng, **design.world)), design.null or "psi[0] - psi[1]"
    return {
        "share found": lambda: reported(model.fit(), f"{null} = 0"),
        "share found by the model": lambda: reported(
            model.fit(cov_type="nonrobust"), f"{null} = 0"
        ),
    }


def steady_years(rng):
    data = crossed.plots(rng, 100, 10, 0.0, trend=0.07)
    model = Occupancy("y ~ year", data, site=crossed.PLOT)
    by_plot = {"cov_type": "cluster", "cov_kwds": {"groups": "plot"}}
    return {
        "share found": lambda: reported(model.fit(), "psi:year = 0"),
        "share found by the model": lambda: reported(model.fit(**by_plot), "psi:year = 0"),
    }


def changed(design, **world):
    return design._replace(world=design.world | world)


SURVEYS = {
    "Paired, 70 plots x 3, psi falls by a quarter": changed(
        monitoring.paired(70, 3, 0.6, 0.5, 0.7), trend=0.75
    ),
    "Stacked, 40 plots x 4 years, a slope of 0.7": changed(
        monitoring.stacked("x", "psi:x", 40, 4), slope=0.7
    ),
    "6 regions of 20 plots, a slope of 1": changed(monitoring.clustered(6, "x", "psi:x"), slope=1),
    "The same with a random intercept": changed(
        monitoring.clustered(6, "x + (1 | region)", "psi:x"), slope=1
    ),
    "A `p:b` of 0.8, 50 sites x 6": monitoring.regression(
        "1", "p:b", site="plot", options={"weights": LastTrial()}, plots=50, visits=6, b=0.8
    ),
}
CELLS = {
    "6 subjects x 100 who do not differ, b = 0.41": subjects.Cell("equal", 6, 100, 0.41),
    "26 subjects x 100 who do not differ, b = 0.2": subjects.Cell("equal", 26, 100, 0.2),
    "The same with cumulative weights, b = 0.03": subjects.Cell("equal", 26, 100, 0.03, 0.0, 1.0),
    "`drift=True`, 1,000 steady trials, b = 0.35": subjects.Cell("drift: none", 1, 1000, 0.35),
}
CASES = [
    *(Case("Power", name, partial(sequences, cell), SLOW) for name, cell in CELLS.items()),
    Case("Power", "A slope of psi of 1, 50 sites x 3: the summary against Wald", slope, COSTLY),
    *(Case("Power", name, partial(surveyed, design), SLOW) for name, design in SURVEYS.items()),
    Case("Power", "A trend, 100 plots x 10 steady years: against plots alone", steady_years, SLOW),
]
