"""Properties of intervals and p-values beside a boundary, on random surveys."""

import numpy as np
import pytest
from scipy import special, stats

from occupancy import DynamicOccupancy, Occupancy, TwoSampleOccupancy
from tests.occupancy.surveys import survey

pytestmark = pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
Z = stats.norm.isf(0.025)


def no_colonisation(seed):
    """Give a rate to each year, in one of which no plot is colonised."""
    rng = np.random.default_rng(seed)
    data = survey(rng, 80, 4, 4, psi=0.45, p=0.7, persistence=0.85)
    seen = data.groupby(["plot", "year"])["y"].max().unstack()
    data.loc[(data["year"] == 2) & data["plot"].isin(seen.index[seen[1] == 0]), "y"] = 0
    return DynamicOccupancy("y ~ 1", data, "~ C(year) - 1", "~ 1", site="plot", season="year"), {}


def an_extreme_region(seed):
    """Give a psi to each region, of which one is empty or full."""
    data = survey(np.random.default_rng(seed), 90, 2, 4, regions=3, persistence=0.8)
    data.loc[(data["region"] == 0) & ((data["visit"] == 1) | (seed % 2 == 0)), "y"] = seed % 2
    return Occupancy("y ~ C(region) - 1", data, site=["plot", "year"]), {"by": "area"}


def mean_with(params, by):
    """Work out the means from the parameters, without the library's predictions."""
    rates = special.expit(params)
    if by:
        return np.array([(rates[0] + rates[2]) / 2, rates[1]])
    psi = [rates[0]]
    for gain in rates[1:4]:
        psi.append(psi[-1] * (1 - rates[4]) + (1 - psi[-1]) * gain)
    return np.array(psi)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("design", [no_colonisation, an_extreme_region])
def test_no_side_is_shorter_than_with_the_boundary_fixed(design, seed):
    model, by = design(seed)
    res = model.fit()
    params, free = res.params.to_numpy(), np.isfinite(res.params.to_numpy())
    assert not free.all()

    def logits(shift):
        return special.logit(mean_with(params + shift, by))

    slopes = np.array([(logits(h) - logits(-h)) / 2e-5 for h in 1e-5 * np.eye(len(free))[free]])
    covariance = res.cov_params().to_numpy()[np.ix_(free, free)]
    margin = Z * np.sqrt(np.diag(slopes.T @ covariance @ slopes))
    centre, *ends = special.logit(res.mean_occupancy(**by).drop(columns="se").to_numpy().T)
    assert centre == pytest.approx(logits(0), abs=1e-6)
    sides = np.array([centre - ends[0], ends[1] - centre])
    assert (sides >= margin * (1 - 1e-4)).all()
    assert (sides > margin * 1.001).any()


def persistent(seed):
    data = survey(np.random.default_rng(seed), 60, 6, 3, slope=0.3, persistence=1.0)
    return Occupancy("y ~ x", data, site=["plot", "year"]), "psi:x", 0.6


def single_season(seed):
    data = survey(np.random.default_rng(seed), 100, 1, 4, slope=0.5)
    return Occupancy("y ~ x", data, site="plot"), "psi:x", 0.6


def nearly_saturated_pairs(seed):
    data = survey(np.random.default_rng(seed), 50, 2, 3, psi=0.9, p=0.3, persistence=0.95)
    return TwoSampleOccupancy.from_formula("y ~ year", data, site="plot"), "psi[0] - psi[1]", 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("design", [persistent, single_season, nearly_saturated_pairs])
def test_pvalues_fall_with_distance_and_cross_the_level_at_the_ends(design, seed):
    model, contrast, step = design(seed)
    res = model.fit()
    row = res.t_test(f"{contrast} = 0")
    (value,), (ends,) = row.effect, row.conf_int()
    for side, end in zip((-1, 1), ends, strict=True):
        values = value + side * step * np.array([0.2, 1, 2, 3, 4, 6, 8])
        pvalues = np.array([res.t_test(f"{contrast} = {v:.8f}").pvalue for v in values])
        # A peak of the statistic is found to a few per cent, and not sought below 1e-6.
        floored = np.maximum(pvalues, 1e-6)
        assert (floored[1:] < 1.05 * np.minimum.accumulate(floored)[:-1]).all()
        assert ((pvalues < 0.05) == (side * (values - end) > 0)).all()
