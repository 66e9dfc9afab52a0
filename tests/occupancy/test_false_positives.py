"""False positives, against likelihoods that are written out and a world with a classifier."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import LastTrial
from occupancy import BoundaryWarning, DynamicOccupancy, Occupancy, compare
from tests.occupancy.surveys import misheard, survey

RNG, SHAPE = np.random.default_rng(0), (90, 3, 5)
DATA = misheard(
    RNG, survey(RNG, *SHAPE, 0.4, 0.6, persistence=0.7, slope=0.6, regions=6), 0.08, 0.3
)
DATA.loc[[2, 40, 41], ["y", "checked"]] = np.nan, False
each = pytest.mark.parametrize(
    ("dynamic", "certain"), [*itertools.product([False, True], [None, "checked"])]
)


def build(dynamic, certain, data=DATA, formula="y ~ x", **more):
    options = {"false_positive": "~ wind", "certain": certain} | more
    if dynamic:
        return DynamicOccupancy(formula, data, site="plot", season="year", **options)
    return Occupancy(formula, data, site=["plot", "year"], **options)


def joint(params, dynamic):
    """Give every path of states, and each plot's chance of that path with its visits."""
    y, wind, x, sure = (
        DATA[n].to_numpy(float).reshape(SHAPE) for n in ("y", "wind", "x", "checked")
    )
    p, fp = expit(params["p:Intercept"]), expit(params["fp:Intercept"] + params["fp:wind"] * wind)
    share, sure = (
        expit(params.get("certain:Intercept", -np.inf)),
        sure * ("certain:Intercept" in params),
    )
    occupied = np.nanprod((1 - y) * (1 - p) + y * p * np.where(sure, share, 1 - share), axis=2)
    empty = np.nanprod((1 - y) * (1 - fp) + y * fp * (1 - sure), axis=2)
    paths = np.array([*itertools.product((0, 1), repeat=3)])[:, None]
    psi = expit(params["psi:Intercept"] + params["psi:x"] * x[..., 0]) + 0 * paths
    if dynamic:
        changes = expit(-params["ext:Intercept"]), expit(params["col:Intercept"])
        psi[..., 1:] = np.where(paths[..., :-1], *changes)
    return paths[:, 0], np.where(paths, psi * occupied, (1 - psi) * empty).prod(axis=-1)


@each
def test_the_likelihood_its_derivatives_and_occupancy_given_the_histories(dynamic, certain):
    res = build(dynamic, certain).fit()
    model, params = res.model, res.params + 0.2 * np.cos(np.arange(len(res.params)))
    assert model.loglike(params) == pytest.approx(np.log(joint(params, dynamic)[1].sum(0)).sum())
    for function, slope in ((model.loglike, model.score), (model.score, model.hessian)):
        numerical = approx_fprime(params.to_numpy(), function, centered=True)
        assert_allclose(slope(params), numerical, atol=1e-5)
    paths, chances = joint(res.params, dynamic)
    posterior = (chances / chances.sum(axis=0)).T @ paths
    assert_allclose(res.predict(which="conditional"), posterior.ravel(), atol=1e-8)
    assert_allclose(res.predict(DATA, which="conditional"), posterior.ravel(), atol=1e-8)
    loaded = pickle.loads(pickle.dumps(res))
    assert_allclose(loaded.predict(DATA, which="fp"), loaded.predict(which="fp"))


@each
def test_simulations_have_a_mean_score_of_zero_and_the_fitted_rate(dynamic, certain):
    res = build(dynamic, certain).fit()
    likelihood, point = res.model.parts.likelihood, res._fitted.point
    drawn = likelihood.like(likelihood.simulate(point, 200, np.random.default_rng(0)))
    scores = drawn.contributions(np.tile(point, (200, 1)))[1].sum(axis=1)
    assert (np.abs(scores.mean(axis=0)) < 4 * scores.std(axis=0) / 200**0.5).all()
    seen = res.simulate(200, rng=0).dropna() > 0
    assert seen.mean(axis=None) == pytest.approx(res.fittedvalues.mean(), abs=0.006)
    table = res.goodness_of_fit(n_resamples=2).table
    assert table.index.str.contains("2$").any() == bool(certain)
    assert table["expected"].sum() == pytest.approx(270)
    assert res._study(100, 3).parts.likelihood.nobs > 880


@pytest.mark.parametrize("dynamic", [False, True])
def test_random_terms(dynamic):
    model = build(dynamic, "checked", formula="y ~ x + (1 | region)", detection="~ (1 | visit)")
    plain = build(dynamic, "checked").fit()
    params = np.r_[plain.params, 0.0, 0.0]
    assert model.loglike(params) == pytest.approx(plain.llf)
    params[-2:], step = 0.5, 1e-4 * np.cos(np.arange(len(params)))
    change = (model.loglike(params + step) - model.loglike(params - step)) / 2
    assert model.score(params) @ step == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize("confirmed", [0.0, 0.2])
def test_a_classifiers_false_calls_no_longer_inflate_psi(confirmed):
    rng = np.random.default_rng(1)
    data = misheard(rng, survey(rng, 3000, 1, 6, 0.3, 0.5), 0.03, confirmed)
    options = {"false_positive": "~ wind", "certain": "checked" if confirmed else None}
    naive, res = (Occupancy("y ~ 1", data, site="plot", **own).fit() for own in ({}, options))
    assert naive.predict().iloc[0] > 0.4
    assert res.predict().iloc[0] == pytest.approx(0.3, abs=0.025)
    if confirmed:
        with pytest.raises(ValueError, match="same rows and responses"):
            compare([naive, res])
    else:
        assert compare({"naive": naive, "fp": res}).index[0] == "fp"
        with pytest.raises(ValueError, match="not nested"):
            res.lr_test(naive)


@pytest.mark.parametrize(
    ("sites", "cameras", "rate", "words"),
    [
        (1000, 0.0, 0.03, "False positives explain that better"),
        (400, 1.5, 1e-9, "In a model that allows for a p that differs"),
    ],
)
def test_the_summary_chooses_between_false_positives_and_unequal_cameras(
    sites, cameras, rate, words
):
    rng = np.random.default_rng(0)
    data = misheard(rng, survey(rng, sites, 1, 10, 0.3, 0.5, cameras=cameras), rate)
    row = Occupancy("y ~ 1", data, site="plot").fit().diagnose().loc["heterogeneity"]
    assert words in row["note"]
    assert "cannot choose" not in row["note"]
    assert row["ci_lower"] < 0.3 < row["ci_upper"]
    refit = Occupancy("y ~ 1", data, site="plot", **row["refit"]).fit()
    assert refit.mean_occupancy()["predicted"].item() == pytest.approx(row["estimate"], abs=1e-4)


def test_with_three_visits_the_summary_gives_both():
    rng = np.random.default_rng(0)
    data = misheard(rng, survey(rng, 2000, 1, 3, 0.3, 0.7), 0.05)
    row = Occupancy("y ~ 1", data, site="plot").fit().diagnose().query("failed").iloc[-1]
    assert "cannot choose between the two. With false_positive='~ 1' instead" in row["note"]


def test_the_states_are_not_swapped_where_the_species_is_common():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        data = misheard(rng, survey(rng, 300, 1, 8, 0.8, 0.6), 0.15)
        params = Occupancy("y ~ 1", data, site="plot", false_positive="~ 1").fit().params
        assert params["psi:Intercept"] > 0
        assert params["p:Intercept"] > params["fp:Intercept"]


def test_without_false_calls_the_fit_is_the_plain_one():
    data = survey(np.random.default_rng(0), 40, 1, 12, 0.5, 0.7)
    with pytest.warns(BoundaryWarning, match="fp is fitted as 0 at 480 visits"):
        res = Occupancy("y ~ 1", data, site="plot", false_positive="~ 1").fit()
    assert res.llf == pytest.approx(Occupancy("y ~ 1", data, site="plot").fit().llf, abs=1e-6)
    assert 0 < res.get_prediction({"x": [0]}, which="fp").conf_int()["ci_upper"][0] < 0.02


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"false_positive": None}, "certain= needs a formula"),
        (DATA, {"false_positive": "~ (1 | region)"}, "no random terms"),
        (DATA, {"weights": LastTrial(), "order": "visit"}, "cannot be used with weights"),
        (DATA.assign(checked=True), {}, "'checked' marks row"),
        (DATA.assign(wind=DATA["wind"].mask(DATA.index == 7)), {}, "'wind' is missing in row 7"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        build(False, "checked", data, **options)
