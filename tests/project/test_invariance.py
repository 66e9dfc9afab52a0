"""No fit changes with a covariate's origin or unit, or with a factor's reference level."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from binaryseq import Exponential, LastTrial, SequentialLogit
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols, TwoSampleOccupancy
from tests.data import experiment
from tests.occupancy.surveys import survey


def sequential(formula, **options):
    def build(data):
        return SequentialLogit.from_formula(formula, data, groups=["subject", "session"], **options)

    return build


SITES = {"site": ["plot", "year"]}
SEQUENCES = {
    "lags": sequential("y ~ x + lag(z) + I(lag(z) ** 2) + lag(z, 2)"),
    "interactions": sequential("y ~ x + z * lag(z) + f * lag(f) + lag(f):lag(z)"),
    "splines": sequential("y ~ x + bs(lag(z), df=3) + scale(z)", weights=Exponential(0.6)),
    "dependence": sequential("y ~ x", dependence="~ lag(z) + lag(f)", start="running"),
    "random terms": sequential("y ~ x + lag(z) + (1 + lag(z) | subject)"),
    "lapses": sequential("y ~ x + lag(f) + z", lapse=True, intercepts="common"),
}
SURVEYS = {
    "regression": lambda d: Occupancy("y ~ z * f", d, "~ w + I(w**2)", **SITES),
    "weights": lambda d: Occupancy(
        "y ~ z", d, "~ w + f", weights=LastTrial(), order="visit", **SITES
    ),
    "random intercept": lambda d: Occupancy("y ~ z + f + (1 | region)", d, link="cloglog", **SITES),
    "abundance": lambda d: RoyleNichols("y ~ z + f", d, "~ w", **SITES),
    "seasons": lambda d: DynamicOccupancy(
        "y ~ z", d, "~ f", "~ z", "~ w", site="plot", season="year"
    ),
    "two samples": lambda d: TwoSampleOccupancy.from_formula(
        "y ~ f", d[d["f"] != d["f"][0]], **SITES
    ),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", SEQUENCES | SURVEYS)
def test_origin_unit_and_reference_level(name, seed):
    rng = np.random.default_rng(seed)
    if name in SEQUENCES:
        data = experiment(6, 4, 25, lapse=0.04, seed=seed)
        data["z"], data["f"] = data["rt"].mask(rng.random(600) < 0.03), rng.integers(3, size=600)
        data["y"] = data["y"].mask(data["z"].isna())
    else:
        data = survey(
            rng, 150, 3, 4, slope=0.5, regions=6, sd_psi=0.7, persistence=0.7, cameras=0.5
        )
        data["z"], data["f"] = data["x"], data["plot"] % 3
    fits = []
    for unit, origin, levels in (
        (1, 0, "abc"),
        (10 ** rng.uniform(-3, 3), rng.uniform(-50, 50), "cab"),
    ):
        moved = data.assign(z=unit * (data["z"] + origin), f=np.array([*levels])[data["f"]])
        moved["w"] = unit * (data.get("wind", 0) - origin)
        fits.append((SEQUENCES | SURVEYS)[name](moved).fit())
    assert fits[1].llf == pytest.approx(fits[0].llf, abs=1e-4)
    assert_allclose(fits[1].fittedvalues, fits[0].fittedvalues, atol=1e-3)


def test_a_random_slope_far_from_zero_is_centred():
    data = experiment(10, 2, 40, seed=1)
    data["year"] = data["x"] + 2020
    near, far = (sequential(f"y ~ {x} + (1 + {x} | subject)")(data).fit() for x in ("x", "year"))
    assert_allclose(far.params[1:], near.params[1:], atol=1e-4)
    assert_allclose(far.predict(data[:9]), near.predict(data[:9]), atol=1e-4)
    assert_allclose(*(res.group_estimates()[["estimate", "se"]] for res in (far, near)), atol=1e-3)
    assert "year is centred at 2020" in " ".join(far.summary().notes)
