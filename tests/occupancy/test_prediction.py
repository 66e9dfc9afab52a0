"""What a fitted occupancy regression predicts, simulates and averages."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import LastTrial
from occupancy import Occupancy, average_predictions, compare
from tests.data import survey

DATA = survey(200)


def fit(formula="y ~ year + elevation", data=DATA, **options):
    return Occupancy(formula, data, "~ wind", site="site", **options).fit()


def delta(res, function):
    slope = np.atleast_2d(approx_fprime(res.params.to_numpy(), function, centered=True))
    return np.sqrt(np.diag(slope @ res.cov_params().to_numpy() @ slope.T))


def test_new_data_reuse_what_the_fit_learned():
    data = DATA.assign(year=pd.Categorical(DATA["year"], ["b", "a"]))
    res = fit("y ~ year + scale(elevation) + center(plot)", data)
    new = (
        DATA.groupby("site")
        .first()
        .loc[[7, 2]]
        .assign(year=lambda d: pd.Categorical(d["year"], ["a", "z", "b"]))
    )
    assert_allclose(res.predict(new), res.predict()[[7, 2]])
    assert "psi:year[T.a]" in res.params
    assert res.predict(new.assign(elevation=[np.nan, 0])).isna().tolist() == [True, False]
    with pytest.raises(ValueError, match="'year' has the level 'z'"):
        res.predict(new.assign(year="z"))
    with pytest.raises(ValueError, match="no column 'wind'"):
        res.predict({"year": ["a"]}, which="p")


def test_occupancy_given_the_history():
    res = fit()
    psi, missed = res.predict(), (1 - res.predict(which="p")).groupby(DATA["site"]).prod()
    seen = DATA.groupby("site")["y"].max() > 0
    found = res.get_prediction(which="conditional")
    assert_allclose(found.predicted, np.where(seen, 1, psi * missed / (1 - psi + psi * missed)))
    expected = delta(res, lambda params: res.model.predict(params, which="conditional").to_numpy())
    assert_allclose(found.se[~seen], expected[~seen], rtol=1e-5)
    assert_allclose(res.predict(DATA[40:80][::-1], which="conditional"), found.predicted[10:20])


def test_after_a_fresh_start_detection_follows_the_history():
    res = fit(order="visit", weights=LastTrial(), start="fresh")
    last = (DATA["y"] - 0.5).groupby(DATA["site"]).shift(fill_value=0)
    a, slope, b = res.params[["p:Intercept", "p:wind", "p:b"]]
    expected = expit(a + slope * DATA["wind"] + b * last)
    assert_allclose(res.predict(which="p"), expected)
    assert_allclose(res.predict(DATA[:8], which="p"), expected[:8])
    assert res.predict({"wind": [0]}, which="p")[0] == pytest.approx(
        expit(res.params["p:Intercept"])
    )


def test_mean_occupancy_and_its_difference():
    res, year = fit(), DATA.groupby("site")["year"].first()

    def means(params):
        return res.model.predict(params).groupby(year).mean().to_numpy()

    table = res.mean_occupancy(by="year")
    assert_allclose(
        [table["predicted"], table["se"]], [means(res.params), delta(res, means)], rtol=1e-6
    )
    assert res.mean_occupancy()["predicted"]["all"] == pytest.approx(res.predict().mean())
    found = res.difference("year", levels=["b", "a"])
    assert found["estimate"] == pytest.approx(np.diff(means(res.params))[0])
    assert found["se"] == pytest.approx(delta(res, lambda params: np.diff(means(params)))[0])
    assert_allclose(res.difference("year", DATA.groupby("site").first(), levels=["b", "a"]), found)


def test_profile_intervals_are_where_lr_is_just_significant():
    res = fit()
    for end in res.conf_int(0.1, method="profile").loc["psi:elevation"]:
        assert 2 * (res.llf - res.fit({"psi:elevation": end}).llf) == pytest.approx(
            stats.chi2.isf(0.1, 1), abs=1e-4
        )


def test_simulation_has_the_fitted_rates():
    res = fit()
    draws, psi, p = res.simulate(3000, rng=0), res.predict(), res.predict(which="p")
    assert_allclose(draws.mean(axis=1), psi[DATA["site"]].to_numpy() * p, atol=0.04)
    seen = psi * (1 - (1 - p).groupby(DATA["site"]).prod())
    assert draws.groupby(DATA["site"]).max().to_numpy().mean() == pytest.approx(
        seen.mean(), abs=0.003
    )


@pytest.mark.slow
def test_the_bootstrap_over_sites_agrees_with_the_sandwich():
    res = fit(data=survey(800))  # large enough for the estimates to be near normal
    assert_allclose(res.bootstrap(200).std(), np.sqrt(np.diag(res.covjhj)), rtol=0.2)


def test_model_averaging():
    fits = [fit("y ~ elevation"), fit()]
    weights, new = compare(fits)["weight"], {"year": ["b"], "elevation": [1.0]}
    weights = weights[["psi(elevation) p(wind)", "psi(year + elevation) p(wind)"]].to_numpy()
    assert weights[0] / weights[1] == pytest.approx(np.exp((fits[1].aicc - fits[0].aicc) / 2))
    parts = pd.concat([res.get_prediction(new).summary_frame() for res in fits])
    mean, found = weights @ parts["predicted"], average_predictions(fits, new)
    assert found.predicted[0] == pytest.approx(mean)
    assert found.se[0] ** 2 == pytest.approx(
        weights @ (parts["se"] ** 2 + (parts["predicted"] - mean) ** 2)
    )
