"""The simulated studies have the true values that they state."""

import pandas as pd
import pytest

import binaryseq
import occupancy
from binaryseq import SequentialLogit
from occupancy import CommunityOccupancy, CoOccupancy, DynamicOccupancy, Occupancy, from_records

SEQUENCES, SURVEYS, fit = binaryseq.datasets, occupancy.datasets, SequentialLogit.from_formula
# The function, a large size, and the model that its docstring names.
STUDIES = [
    (
        SEQUENCES.two_conditions,
        200,
        lambda d: fit("response ~ stimulus", d, groups="observer", dependence="~ condition"),
    ),
    (
        SEQUENCES.psychophysics,
        60,
        lambda d: fit(
            "response ~ stimulus + (1 + b || subject)", d, groups=["subject", "session"], lapse=True
        ),
    ),
    (
        SEQUENCES.pattern_pairs,
        200,
        lambda d: fit(
            "response ~ 1 + (1 + b || pair) + (1 | observer:pair)",
            d,
            groups=["observer", "pair"],
            order="trial",
        ),
    ),
    (SEQUENCES.wet_days, 20_000, lambda d: fit("wet ~ season", d)),
    (
        SURVEYS.two_years,
        3000,
        lambda d: Occupancy("y ~ C(year) + elevation", d, "~ wind", site=["plot", "year"]),
    ),
    (SURVEYS.unequal_cameras, 2000, lambda d: Occupancy("y ~ 1", d, "~ (1 | site)", site="site")),
    (
        SURVEYS.monitoring,
        1000,
        lambda d: DynamicOccupancy(
            "y ~ 1", d, "~ 1", "~ forest", "~ wind", site="plot", season="year"
        ),
    ),
    (
        SURVEYS.community,
        100,
        lambda d: CommunityOccupancy("y ~ forest", d, site="site", species="species"),
    ),
    (
        SURVEYS.camera_community,
        60,
        lambda *tables: CommunityOccupancy(
            "y ~ forest", from_records(*tables, by_species=True), site="site", species="species"
        ),
    ),
    (
        SURVEYS.carnivores,
        10_000,
        lambda d: CoOccupancy("y ~ housing", d, site="site", species="species"),
    ),
    (
        SURVEYS.camera_survey,
        1500,
        lambda *tables: Occupancy(
            "y ~ canopy",
            from_records(*tables, species="fox", day_start=12),
            "~ trail + offset(np.log(effort)) + (1 | site)",
            site="site",
            detection_link="cloglog",
        ),
    ),
]


@pytest.mark.parametrize(("make", "size", "model"), STUDIES, ids=[s[0].__name__ for s in STUDIES])
def test_a_large_study_gives_its_truth_back(make, size, model):
    *tables, truth = make(size, rng=1)
    res = model(*tables).fit()
    assert list(truth) == list(res.params.index)
    assert ((res.params - pd.Series(truth)).abs() < 4 * res.bse).all()
    assert make()[0].equals(make()[0])
    assert not make()[0].equals(make(rng=2)[0])
    with pytest.raises(ValueError, match="must be"):
        make(0)
