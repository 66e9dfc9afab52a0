"""Co-occurrence, against enumeration, unmarked and the single-species model."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import LastTrial
from occupancy import (
    BoundaryWarning,
    CoOccupancy,
    IdentificationWarning,
    Occupancy,
    SizeLimitError,
    datasets,
)
from tests.data import public, reference
from tests.occupancy.surveys import several

KEYS = {"site": "site", "species": "species"}
DATA = several(np.random.default_rng(0), 3, 120, 4, slope=0.7, together=1.0)
DATA.loc[[3, 4, 500, 1000, 1001, 1002, 1003], "y"] = np.nan
STATES = np.array([*itertools.product((0, 1), repeat=3)])


@pytest.fixture(scope="module")
def res():
    return CoOccupancy("y ~ x", DATA, {"a:b": "~ x", ("c", "a"): "~ 1"}, "~ wind", **KEYS).fit()


def prior(params, x):
    """Give the (sites, states) chances."""
    logs = 0.0
    for names in ("a", "b", "c", "a:b", "a:c"):
        present = STATES[:, ["abc".index(name) for name in names.split(":")]].all(axis=1)
        theta = params[f"psi[{names}]:Intercept"] + params.get(f"psi[{names}]:x", 0) * x
        logs = logs + np.outer(theta, present)
    return softmax(logs, axis=1)


def joint(params):
    y, wind = (DATA[name].to_numpy().reshape(3, 120, 4) for name in ("y", "wind"))
    level, slope = ([[[params[f"p[{s}]:{n}"]]] for s in "abc"] for n in ("Intercept", "wind"))
    p = expit(level + slope * wind) * STATES[..., None, None]
    histories = np.nanprod(y * p + (1 - y) * (1 - p), axis=(1, 3))
    return prior(params, DATA["x"].to_numpy()[: 120 * 4 : 4]) * histories.T


def test_the_likelihood_is_the_sum_over_states_and_has_its_derivatives(res):
    model, params = res.model, res.params + 0.2 * np.cos(np.arange(len(res.params)))
    assert model.loglike(params) == pytest.approx(np.log(joint(params).sum(axis=1)).sum())
    for function, slope in ((model.loglike, model.score), (model.score, model.hessian)):
        numerical = approx_fprime(params.to_numpy(), function, centered=True)
        assert_allclose(slope(params), numerical, atol=1e-5)


def test_the_expected_information_is_the_variance_of_the_score(res):
    likelihood, fit = res.model.parts.likelihood, res._fitted.fit
    drawn = likelihood.like(likelihood.simulate(fit.params[0], 500, np.random.default_rng(0)))
    scores = drawn.contributions(fit.params.repeat(500, axis=0))[1].reshape(-1, likelihood.k)
    white = scores @ np.linalg.inv(np.linalg.cholesky(likelihood.information(fit)[0])).T
    assert_allclose(white.T @ white / 500, np.eye(likelihood.k), atol=0.07)


def test_marginal_and_conditional_occupancy_with_the_delta_methods_errors(res):
    x = np.array([-1.0, 0.5])

    def by_hand(values):
        chances = prior(pd.Series(values, res.params.index), x)
        both = (STATES[:, 0] == 1) & (STATES[:, 2] == 0)
        given = chances @ (both * STATES[:, 1]) / (chances @ both)
        return np.r_[(chances @ STATES).T.ravel(), given]

    given = res.conditional_occupancy("b", {"a": True, "c": False}, {"x": x})
    found = np.vstack([res.get_prediction({"x": x}).summary_frame(), given.summary_frame()])
    slopes = approx_fprime(res.params.to_numpy(), by_hand, centered=True)
    assert_allclose(found[:, 0], by_hand(res.params))
    assert_allclose(found[:, 1] ** 2, np.diag(slopes @ res.cov_params() @ slopes.T), rtol=1e-5)
    posterior = joint(res.params) @ STATES / joint(res.params).sum(axis=1, keepdims=True)
    assert_allclose(res.predict(which="conditional"), posterior.T.ravel(), atol=1e-8)
    assert_allclose(res.predict(DATA, which="conditional"), posterior.T.ravel(), atol=1e-8)
    assert_allclose(res.predict(DATA, which="p"), res.predict(which="p"))
    assert_allclose(res.mean_occupancy()["predicted"], res.predict().groupby("species").mean())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"detection_link": "cloglog"}),
        ("y ~ x + (1 | region)", {}),
        ("y ~ 1", {"weights": LastTrial(), "order": "visit", "dependence": "~ 0 + species"}),
    ],
)
def test_independent_species_are_each_ones_own_model(formula, options):
    detection = {"a": "~ wind", "b": "~ C(visit) + offset(0.3 * wind)", "c": "~ 1"}
    found = CoOccupancy(formula, DATA, None, detection, **KEYS, **options).fit(nodes=1)
    options = {name: value for name, value in options.items() if name != "dependence"}
    each = {
        name: Occupancy(formula, rows, detection[name], site="site", **options).fit(nodes=1)
        for name, rows in DATA.groupby("species")
    }
    assert found.llf == pytest.approx(sum(own.llf for own in each.values()), abs=1e-5)
    for name, value in each["b"].params.drop("p:b", errors="ignore").items():
        assert found.params[name.replace(":", "[b]:", 1)] == pytest.approx(value, abs=1e-3)


def test_the_default_null_is_independence(res):
    apart = CoOccupancy("y ~ x", DATA, None, "~ wind", **KEYS).fit()
    test = res.lr_test(method="asymptotic")
    assert (test.statistic, test.df) == (pytest.approx(2 * (res.llf - apart.llf)), 3)
    assert res.lr_test(apart, method="asymptotic").statistic == pytest.approx(test.statistic)
    with pytest.raises(ValueError, match="not nested"):
        apart.lr_test(res)


def test_the_order_of_rows_and_the_names_of_species_do_not_matter(res):
    renamed = DATA.replace({"species": {"a": "z"}}).sample(frac=1, random_state=0).dropna()
    renamed = pd.concat([renamed, DATA.loc[[1000]]])  # the one row of a species at a site
    other = CoOccupancy("y ~ x", renamed, {"z:b": "~ x", "c:z": "~ 1"}, "~ wind", **KEYS).fit()
    assert other.llf == pytest.approx(res.llf)
    assert other.params["psi[b:z]:x"] == pytest.approx(res.params["psi[a:b]:x"], abs=1e-5)


def test_the_mesocarnivores_have_unmarkeds_values():
    data, known = public("occupancy/mesocarnivores"), reference("crossed")["mesocarnivores"]
    found = CoOccupancy(f"y {known['psi']}", data, known["interaction"], known["p"], **KEYS).fit()
    assert found.llf == pytest.approx(known["llf"], abs=1e-5)
    assert_allclose(found.params, [*known["params"].values()], atol=1e-3)
    assert_allclose(found.bse, [*known["bse"].values()], atol=1e-3)


def test_species_that_never_meet_and_one_that_is_never_seen():
    data = datasets.carnivores(100).data
    coyotes = data.query("species == 'coyote'").groupby("site")["y"].max()
    foxes = data["species"] == "fox"
    apart = data.assign(y=data["y"].mask(foxes & (data["site"].map(coyotes) == 1), 0))
    with pytest.warns(BoundaryWarning, match=r"100 sites, so 'psi\[coyote:fox\]:Intercept' is"):
        found = CoOccupancy("y ~ 1", apart, **KEYS).fit()
    row = found.conditional_occupancy("fox", {"coyote": True}).summary_frame().iloc[0]
    assert row["predicted"] == 0 < row["ci_upper"] < 0.1
    with pytest.warns(IdentificationWarning, match="no detections"):
        found = CoOccupancy("y ~ 1", data.assign(y=data["y"] * ~foxes), **KEYS).fit()
    assert np.isfinite(found.params["p[coyote]:Intercept"])


@pytest.mark.filterwarnings("ignore::occupancy.BoundaryWarning")
def test_the_model_that_a_failed_check_names_is_the_one_that_it_fitted():
    data, rng = datasets.carnivores(120).data, np.random.default_rng(0)
    good = rng.random(240).repeat(5) < 0.4
    seen = data.groupby(["species", "site"])["y"].transform("max")
    data = data.assign(y=seen * (rng.random(len(data)) < np.where(good, 0.85, 0.2)))
    row = CoOccupancy("y ~ 1", data, **KEYS).fit().diagnose(n_resamples=19).loc["heterogeneity"]
    refit = CoOccupancy("y ~ 1", data, **KEYS, **row["refit"]).fit()
    assert f"Intercept is {refit.params['psi[coyote:fox]:Intercept']:.3g}." in row["note"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.query("species == 'a'"), {}, "two species or more"),
        (DATA.query("species != 'b' or site != 7"), {}, "site 7 has no rows for 'b'"),
        (DATA.assign(x=DATA["x"] + (DATA["species"] == "b")), {}, "'x' varies within site 0"),
        (DATA, {"detection": {"a": "~ 1", "b": "~ 1"}}, "detection has no formula for 'c'"),
        (DATA, {"interaction": {"a:d": "~ 1"}}, "'d' is not one of the species"),
        (DATA, {"interaction": {"a:b": "~ 1", ("b", "a"): "~ x"}}, "only once"),
        (DATA, {"interaction": {"a:b:c": "~ 1"}}, "must name two species"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        CoOccupancy("y ~ x", data, **KEYS, **options)


def test_seven_species_are_refused():
    with pytest.raises(SizeLimitError, match="limited to 6 species"):
        CoOccupancy("y ~ 1", several(np.random.default_rng(0), 7, 5), **KEYS)


def test_it_can_be_planned_checked_drawn_and_saved(res):
    assert res._study(150, 3).parts.data.visits.labels.levshape == (3, 150)
    assert res.goodness_of_fit(n_resamples=3).table.index[0].startswith("a: ")
    loaded = pickle.loads(pickle.dumps(res))
    assert_allclose(loaded.mean_occupancy(), res.mean_occupancy())
    assert_allclose(loaded.predict({"wind": [1]}, which="p"), res.predict({"wind": [1]}, which="p"))
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert len(res.plot_effect("x").axes[0].get_legend().texts) == 3
    pyplot.close("all")
