"""Turnover and equilibrium occupancy, against their definitions and a simulated world."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from statsmodels.tools.numdiff import approx_fprime

from occupancy import BoundaryWarning, DynamicOccupancy


def world(rng, plots=150, years=4, col=0.2, ext=0.3, slope=0.0, sd=0.0):
    """Give the visits, and the (plots, years) states. Regions differ in colonisation by `sd`."""
    x, region = rng.normal(size=plots), np.arange(plots) % 10
    gain = col and expit(logit(col) + slope * x + sd * np.linspace(-1.5, 1.5, 10)[region])
    states = [rng.random(plots) < 0.6]
    for _ in range(years - 1):
        states.append(rng.random(plots) < np.where(states[-1], 1 - ext, gain))
    z = np.transpose(states)
    y = z[..., None] & (rng.random((plots, years, 4)) < 0.6)
    plot, year, _ = np.indices(y.shape).reshape(3, -1)
    data = pd.DataFrame({"plot": plot, "year": year, "y": y.ravel()})
    return data.assign(x=x[plot], region=region[plot]), z


def fit(data, colonization="~ 1"):
    return DynamicOccupancy("y ~ 1", data, colonization, site="plot", season="year").fit()


def test_both_follow_from_the_rates_with_the_delta_methods_errors():
    data = world(np.random.default_rng(0), slope=1.0)[0]
    res, x = fit(data, "~ x"), data.groupby("plot")["x"].first().to_numpy()

    def by_hand(params):
        psi, col, ext, found = (
            expit(params[0]),
            expit(params[1] + params[2] * x),
            expit(params[3]),
            [],
        )
        for _ in range(3):
            new, psi = col * (1 - psi), col * (1 - psi) + (1 - ext) * psi
            found.append(new.sum() / psi.sum())
        return np.r_[found, np.full(3, (col / (col + ext)).mean())]

    table = pd.concat([res.turnover(), res.equilibrium_occupancy()])
    slopes = approx_fprime(res.params.to_numpy(), by_hand, centered=True)
    assert table.index.tolist() == [1, 2, 3, 0, 1, 2]
    assert_allclose(table["predicted"], by_hand(res.params.to_numpy()))
    assert_allclose(table["se"] ** 2, np.diag(slopes @ res.cov_params() @ slopes.T), rtol=1e-5)
    new = pd.DataFrame({"x": x[:2], "year": [2, 1]})
    for which in ("turnover", "equilibrium"):
        own = res.predict(which=which)
        assert len(own) == 3 * len(x)
        assert_allclose(res.predict(new, which=which), own[[(0, 2), (1, 1)]])
    assert res.predict(new.assign(year=0), which="turnover").isna().all()


@pytest.mark.slow
def test_each_regions_turnover_is_that_of_its_true_states():
    data, z = world(np.random.default_rng(1), plots=3000, sd=1.0)
    table = fit(data, "~ (1 | region)").turnover(by="region")
    new, occupied = (
        v.reshape(-1, 10, 3).sum(axis=(0, 2)) for v in (z[:, 1:] > z[:, :-1], z[:, 1:])
    )
    assert np.ptp(new / occupied) > 0.2
    chance = table["predicted"] * (1 - table["predicted"]) / occupied  # that of the states
    assert (abs(table["predicted"] - new / occupied) < 3 * np.sqrt(table["se"] ** 2 + chance)).all()


def test_without_colonisation_both_are_zero_with_a_one_sided_interval():
    data, z = world(np.random.default_rng(2), col=0.0)
    with pytest.warns(BoundaryWarning, match="col is fitted as 0"):
        res = fit(data.assign(y=data["y"] | (z.ravel().repeat(4) & (data.index % 4 == 0))))
    for table in (res.turnover(), res.equilibrium_occupancy()):
        assert_allclose(table[["predicted", "ci_lower"]], 0)
        assert table["ci_upper"].between(0.002, 0.06).all()
