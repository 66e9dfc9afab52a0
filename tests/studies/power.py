"""What the defaults pay in power, where the textbook test would have held its level."""

from functools import partial

from tests.studies import regression, subjects
from tests.studies.common import ALPHA, RESAMPLES, Case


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
        "share found": lambda: res.t_test("psi:slope = 0", n_resamples=RESAMPLES).pvalue <= ALPHA,
        "share found by the model": lambda: res.wald_test(method="asymptotic").reject,
    }


CELLS = {
    "6 subjects x 100 who do not differ, b = 0.41": subjects.Cell("equal", 6, 100, 0.41),
    "26 subjects x 100 who do not differ, b = 0.2": subjects.Cell("equal", 26, 100, 0.2),
    "The same with cumulative weights, b = 0.03": subjects.Cell("equal", 26, 100, 0.03, 0.0, 1.0),
    "`drift=True`, 1,000 steady trials, b = 0.35": subjects.Cell("drift: none", 1, 1000, 0.35),
}
CASES = [
    *(Case("Power", name, partial(sequences, cell), True) for name, cell in CELLS.items()),
    Case("Power", "A slope of psi of 1, 50 sites x 3: the summary against Wald", slope, True),
]
