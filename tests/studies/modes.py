"""Do the wider models' fits find the global maximum of small studies? Many more starts check.

The starts are random, and each is climbed in the model's own likelihood, which other tests check.
Usage: ``python -m tests.studies.modes [data sets]``.
"""

import sys
import warnings

import numpy as np

from binaryseq import InferenceWarning, LastTrial, SequentialLogit
from binaryseq.inference.fitting import Constraint
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols
from tests.data import experiment
from tests.occupancy.surveys import survey
from tests.studies.common import table

# A shortfall in log-likelihood that would change no conclusion.
NEGLIGIBLE = 0.01


def sequences(rng, terms="", subjects=6, **options):
    data = experiment(subjects, 1, 240 // subjects, 0.05, seed=rng)
    return SequentialLogit.from_formula(f"y ~ x{terms}", data, groups="subject", **options)


def visits(rng, **world):
    return survey(rng, 50, slope=0.5, **world)


MODELS = {
    "Random slopes, 6 x 40": lambda rng: sequences(rng, " + (1 + b | subject)"),
    "Lapses, 240 trials": lambda rng: sequences(rng, subjects=1, lapse=True),
    "Drift, 240 trials": lambda rng: sequences(rng, subjects=1, drift=True),
    "Random p, 50 sites x 6": lambda rng: Occupancy(
        "y ~ x", visits(rng, visits=6, sd_p=1.0), "~ (1 | site)", site="plot"
    ),
    "Random psi, 50 sites x 4": lambda rng: Occupancy(
        "y ~ x + (1 | region)", visits(rng, visits=4, regions=10, sd_psi=1.0), site="plot"
    ),
    "A running start, 50 sites x 6": lambda rng: Occupancy(
        "y ~ x", visits(rng, visits=6), site="plot", order="visit", weights=LastTrial()
    ),
    "Royle-Nichols, 50 sites x 5": lambda rng: RoyleNichols(
        "y ~ x", visits(rng, visits=5, abundance=1.5, p=0.2), site="plot"
    ),
    "Dynamic, 50 sites x 4 x 3": lambda rng: DynamicOccupancy(
        "y ~ 1",
        visits(rng, years=4, visits=3, persistence=0.7),
        "~ 1",
        "~ x",
        site="plot",
        season="year",
    ),
}


def shortfalls(name, numbers, starts=12):
    """Give, for each numbered data set, how far the fit lies below the best of many starts."""
    found = []
    for number in numbers:
        rng = np.random.default_rng([number, len(name)])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InferenceWarning)
            model = MODELS[name](rng)
            llf = model.fit(cov_type="nonrobust").llf
        likelihood = model.parts.likelihood
        lower, upper = likelihood.parameters.bounds
        spread = rng.uniform(np.maximum(lower, 0), np.minimum(upper, 2.5), (starts, likelihood.k))
        points = np.where(np.isinf(upper), rng.normal(0, 1.5, spread.shape), spread)
        # A few at a time, so that none is stopped for lagging behind.
        fits = (likelihood.climb(Constraint.none(likelihood.k), [*p]) for p in np.split(points, 2))
        found.append(max(fit.value[0] for fit in fits) - llf)
    return np.array(found)


if __name__ == "__main__":
    total, rows = int(sys.argv[1]) if sys.argv[1:] else 100, []
    for name in MODELS:
        found = shortfalls(name, range(total))
        rows.append([name, f"{np.sum(found > NEGLIGIBLE)} of {total}", f"{max(*found, 0):.2f}"])
    print(table(["Model", "Fits that fell short", "Largest shortfall"], rows))
