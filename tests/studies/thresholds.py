"""The default's error rate just below, and just above, each threshold of ``method="auto"``."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from binaryseq import SequentialLogit
from tests.occupancy import surveys
from tests.studies import monitoring, regression, two_sample
from tests.studies.common import Case

# Each design draws one data set under the null. It says whether "auto" made the cheaper choice,
# and whether the test rejected or the interval missed.


def outcome(test, rng, cheap="chi-square", n_resamples=39, **options):
    found = test(n_resamples=n_resamples, rng=rng, **options)
    return found.source.replace("normal", "chi-square").endswith(cheap), found.reject


def coins(rng, sequences, n, sigma=0.0, levels=0, cov_type="nonrobust", **options):
    exog = np.resize(np.linspace(-1, 1, levels), sequences * n) if levels else None
    eta = sigma * rng.normal(size=sequences).repeat(n) + (exog if levels else 0)
    y, groups = rng.random(sequences * n) < special.expit(eta), np.arange(sequences).repeat(n)
    y[0] ^= y.all() or not y.any()  # a constant sequence cannot be fitted
    model = SequentialLogit(y, exog, groups=groups, **options)
    return model.fit(cov_type=cov_type)


def sequences(count, n, *, rng, cheap="chi-square", draws=39, **options):
    return outcome(coins(rng, count, n, **options).score_test, rng, cheap, draws)


def units(count, n, *, rng):
    test = coins(rng, count, n, 0.5, cov_type="auto").score_test(n_resamples=39, rng=rng)
    return test.source.startswith("t over"), test.reject


def interval(count, n, *, sigma, rng):
    res = coins(rng, count, n, sigma)
    summary = res.summary(n_resamples=79)
    lower, upper = map(float, next(row for row in summary.parts[1].rows if row[0] == "b")[4:])
    return "cut-off from" not in " ".join(summary.notes), not lower <= 0 <= upper


def survey(unoccupied, occupied, repeats):
    """Find psi, p, the sites and the visits at which a sample expects these counts."""
    visits = 4 if repeats < 2.5 * occupied else 6
    p = optimize.brentq(lambda p: visits * p - 1 + (1 - p) ** visits - repeats / occupied, 0, 1)
    return occupied / (unoccupied + occupied), p, round(unoccupied + occupied), visits


def samples(kind, *counts, rng, **options):
    psi, p, sites, visits = survey(*counts)
    cell = two_sample.Cell(psi, p, p, sites, sites, visits)
    res = two_sample.fit(cell, *two_sample.totals(cell, rng))
    return outcome(getattr(res, f"{kind}_test"), rng, n_resamples=199, **options)


def regressed(null, *counts, rng):
    cell = regression.Cell(null, *survey(*counts))
    res = regression.model(cell, regression.survey(cell, rng)).fit()
    return outcome(partial(res.lr_test, "p:slope = 0" if null == "detection" else None), rng)


def clustered(count, n, *, rng):
    design = monitoring.named_clusters(monitoring.clustered(count, "x", "psi:x", site="plot"))
    res = design.build(surveys.survey(rng, **design.world | {"plots": count * n})).fit(**design.fit)
    return reported(res, "psi:x")


def summarised(sites, visits, *, rng):
    cell = regression.Cell("slope", 0.5, 0.5, sites, visits)
    return reported(regression.model(cell, regression.survey(cell, rng)).fit(), "psi:slope")


def reported(res, name):
    row = res.t_test(name)
    textbook = 2 * special.ndtr(-abs(res.tvalues[name]))
    return bool(np.isclose(row.pvalue, textbook, rtol=1e-9, atol=0)), bool(row.pvalue <= 0.05)


def pair(text, design, below, above, **options):
    """Give a threshold's description, and its two designs with their shapes."""
    return text, *((shape, partial(design, *shape, **options)) for shape in (below, above))


def needs(name, text, design, least, **options):
    """Give each count a pair of designs, in which the other counts are ample."""
    found = {}
    for j, count in enumerate(["unoccupied", "occupied", "repeats"]):
        ample = [max(round(2.5 * need), 20) for need in least]
        if count == "occupied":
            ample[2] = round(1.6 * least[2])  # few sites cannot have many repeats
        shapes = ((*ample[:j], round(share * least[j]), *ample[j + 1 :]) for share in (0.7, 1.4))
        if least[j]:
            found[f"{name}.{count}"] = pair(f"{text}: {count}", design, *shapes, **options)
    return found


OF_P, OF_B = partial(regressed, "detection"), partial(regressed, "b")
WALD, LR, SCORE = (partial(samples, kind) for kind in ("wald", "lr", "score"))
DESIGNS = {
    "CLUSTERS": pair("Clusters", sequences, (39, 30), (40, 30), cov_type="cluster"),
    "WALD_CLUSTERS": pair("Clusters, in a summary", clustered, (49, 6), (50, 6)),
    "WALD_AGREEMENT": pair("Wald in a summary", summarised, (50, 4), (400, 4)),
    "UNITS": pair("Independent units", units, (4, 200), (5, 200)),
    "RESAMPLES": pair("Enumerating", sequences, (1, 12), (1, 10), cheap="arrangements", draws=199),
    "EFFECTIVE_TRIALS": pair("Effective trials", sequences, (1, 450), (1, 550)),
    "WIDE_TRIALS": pair("Effective trials, drift", sequences, (1, 70), (1, 100), drift=True),
    "SEQUENCE_LENGTH": pair("Trials a sequence", sequences, (40, 18), (40, 22)),
    "CLEARANCE": pair("Clear sigma", sequences, (100, 10), (250, 10), sigma=0.75),
    "PROFILE_CLEARANCE": pair("Clear sigma, interval", interval, (15, 10), (45, 10), sigma=1.5),
    "STRATUM": pair("Ten strata", sequences, (1, 40), (1, 50), levels=10, cheap="permutations"),
    "POOLED_TRIALS": pair("Pooled", sequences, (2000, 100), (2001, 100), intercepts="common"),
    **needs("LR_NEEDS", "LR", LR, (7, 0, 0)),
    **needs("WALD_NEEDS", "Wald", WALD, (9, 15, 15)),
    **needs("OBSERVED_NEEDS", "Observed score", SCORE, (15, 25, 40), information="observed"),
    **needs("OTHER_NEEDS", "One-sided", SCORE, (20, 40, 60), alternative="greater"),
    **needs("SLOPE_NEEDS", "Slope of psi", partial(regressed, "slope"), (24, 24, 30)),
    **needs("DETECTION_NEEDS", "Slope of p", OF_P, (0, 24, 40)),
    "EFFECTIVE_VISITS": pair("p:b: effective visits", OF_B, (30, 60, 60), (45, 90, 90)),
    "DEPENDENCE_REPEATS": pair("p:b: repeats", OF_B, (100, 240, 21), (100, 240, 42)),
}


class Cell(NamedTuple):
    threshold: str
    above: bool

    @property
    def design(self):
        return DESIGNS[self.threshold][1 + self.above][1]


CELLS = [Cell(name, above) for name in DESIGNS for above in (False, True)]


# The thresholds whose cells take a few milliseconds a data set.
QUICK = (
    "UNITS",
    "RESAMPLES",
    "EFFECTIVE_TRIALS",
    "STRATUM",
    "LR_",
    "WALD_NEEDS",
    "OBSERVED_",
    "OTHER_",
)


def examine(cell, rng):
    cheap, wrong = cell.design(rng=rng)
    return {"share cheap": lambda: cheap, "error": lambda: wrong}


def case(cell):
    text, *sides = DESIGNS[cell.threshold]
    name = f"{text}, {'above' if cell.above else 'below'}: {sides[cell.above][0]}"
    costly = not cell.threshold.startswith(QUICK)
    return Case("Either side of each threshold", name, partial(examine, cell), costly)


CASES = [*map(case, CELLS)]
