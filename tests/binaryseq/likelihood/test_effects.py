"""Fits with crossed terms and other links, and what they say of each group."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from binaryseq import InferenceWarning, SequentialLogit, SizeLimitError
from binaryseq.inference.testing import Fitted
from binaryseq.sequential.core import planned_study
from occupancy import ConvergenceWarning, DynamicOccupancy, Occupancy, RoyleNichols
from tests.data import public, reference, trials
from tests.occupancy.surveys import survey
from tests.studies.crossed_terms import items, watched

ITEMS = items(np.random.default_rng(0), 14, 10, 2, np.array([1.0, 0.8, 0.0, 0.0]))
CROSSED = "y ~ x + (1 | subject) + (1 | item)"


def crossed(formula=CROSSED, data=ITEMS, **fit):
    return SequentialLogit.from_formula(formula, data, groups="subject").fit(**fit)


def test_crossed_terms_match_glmmtmb():
    data, known = public("sequences/verbal_aggression"), reference("crossed")["verbal_crossed"]
    res = SequentialLogit.from_formula(known["formula"], data, groups="id", order="trial").fit(
        nodes=1
    )
    names = res.params.index.str.replace(r"\[T\.|\]", "", regex=True).str.replace(
        "^Intercept", "(Intercept)", regex=True
    )
    for own, key in ((res.params, "params"), (res.bse, "bse")):
        assert_allclose(own.set_axis(names)[list(known[key])], list(known[key].values()), atol=2e-4)
    assert_allclose(res.params[:-3:-1], [term["sdcor"] for term in known["random"]], atol=5e-4)
    assert res.llf == pytest.approx(known["llf"], abs=1e-4)


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_other_links_match_statsmodels(link):
    data = trials(1, 300)
    res = SequentialLogit.from_formula("y ~ x", data, link=link).fit(cov_type="nonrobust")
    family = sm.families.Binomial(
        {"probit": sm.families.links.Probit, "cloglog": sm.families.links.CLogLog}[link]()
    )
    known = sm.GLM(res.model.endog, res.model.exog, family).fit(method="newton", tol=1e-12)
    assert_allclose(
        [*res.params, *res.bse, res.llf], [*known.params, *known.bse, known.llf], rtol=1e-6
    )
    assert_allclose(res.predict(), known.predict(), rtol=1e-6)
    assert_allclose(res.resid_pearson, known.resid_pearson, rtol=1e-6)
    assert_allclose(
        res.model.information(res.params),
        -known.model.hessian(known.params, observed=False),
        rtol=1e-6,
    )
    slopes = res.params["x"] * family.link.inverse_deriv(known.predict(which="linear"))
    assert res.get_margeff().margeff[0] == pytest.approx(slopes.mean())


@pytest.mark.parametrize(
    "wider", ["(1 + x || s)", "(1 + x + b | s)", "(1 | s) + (1 | t)", "(1 | g/s)"]
)
def test_a_wider_model_of_small_groups_has_no_lower_likelihood(wider):
    rng = np.random.default_rng(0)
    s, t = np.indices((100, 5)).reshape(2, -1)
    data = pd.DataFrame({"s": s, "t": t, "g": s // 10, "x": rng.normal(size=500)})
    data["y"] = rng.random(500) < expit(rng.normal(0, 2, 100)[s] + data["x"])
    model, other = (
        SequentialLogit.from_formula(f"y ~ x + {term}", data, groups="s")
        for term in ("(1 | s)", wider)
    )
    res = model.fit()
    assert other.fit().llf > res.llf - 0.01 > model.fit(nodes=1).llf + 1


def test_a_crossed_effect_has_the_degrees_of_freedom_of_its_grouping():
    res = crossed("y ~ x + (1 + b || subject) + (1 | item)")
    rows = res.summary_frame()
    for name, df in {"Intercept": 8, "x": 8, "b": 13}.items():
        assert rows["pvalue"][name] == pytest.approx(2 * stats.t.sf(abs(res.tvalues[name]), df))
        assert rows["ci_upper"][name] == pytest.approx(
            res.params[name] + stats.t.isf(0.025, df) * res.bse[name]
        )
    for test in (res.wald_test, res.lr_test, res.score_test):
        found = test("x = 0")
        assert found.pvalue == pytest.approx(stats.f.sf(found.statistic, 1, 8))
    assert "t with 8 degrees of freedom" in res.methods()


def test_crossed_groups_have_their_own_effects():
    res = crossed()
    effects = res.random_effects
    own = [
        effects["subject", s]["Intercept"] + effects["item", i]["Intercept"]
        for s, i in ITEMS[["subject", "item"]].to_numpy()
    ]
    assert_allclose(
        res.predict(which="linear") - res.predict(which="linear", effects="typical"), own, atol=1e-9
    )
    assert res.group_estimates()["grouping"].value_counts().to_dict() == {"subject": 14, "item": 10}


def test_more_subjects_meet_the_same_items():
    res = crossed()
    study = planned_study(Fitted(res.model.parts), 28, None)
    assert [len(level.labels) for level in study.parts.data.levels] == [10, 28]
    assert 0 <= res.power("x = 0", subjects=20, n_simulations=3).power <= 1


def test_too_many_linked_groups_are_refused_at_once():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(6000, size=(30_000, 3)), columns=["a", "c", "d"]).assign(
        y=lambda d: d["a"] % 2
    )
    with pytest.raises(SizeLimitError, match="linked by the data"):
        SequentialLogit.from_formula("y ~ (1 | a) + (1 | c) + (1 | d)", data, groups="a")


@pytest.mark.parametrize("nodes", [0, 1.5, 101])
def test_nodes_are_checked(nodes):
    with pytest.raises(ValueError, match="nodes"):
        crossed(nodes=nodes)


def regions(rng, psi, sites=50):
    site = np.arange(len(psi) * sites).repeat(5)
    occupied = rng.random(len(psi) * sites) < np.repeat(psi, sites)
    return pd.DataFrame(
        {"region": site // sites, "site": site, "y": occupied[site] & (rng.random(len(site)) < 0.5)}
    )


@pytest.mark.parametrize("model", [Occupancy, RoyleNichols])
def test_each_region_has_its_own_occupancy(model):
    psi = np.linspace(0.1, 0.9, 8)
    data = regions(np.random.default_rng(0), psi)
    res = model("y ~ (1 | region)", data, site="site").fit()
    own, overall = res.mean_occupancy(by="region"), res.mean_occupancy().iloc[0]
    assert ((own["ci_lower"] < psi) & (psi < own["ci_upper"])).sum() >= 7
    assert own["se"].max() < overall["se"]  # which is of the mean of all such regions
    assert_allclose(res.predict({"region": [7, 99]}), [own["predicted"][7], overall["predicted"]])
    assert res.predict({"other": [0]})[0] == pytest.approx(overall["predicted"])


def test_a_groups_error_is_that_of_its_posterior():
    data = regions(np.random.default_rng(1), [0.2, 0.5, 0.6, 0.8, 0.4], 20)
    model = Occupancy("y ~ (1 | region)", data, site="site")
    res, u = (
        model.fit(
            constraints=dict(zip(model.exog_names, [0.1, 0.0, 0.9], strict=True)),
            cov_type="nonrobust",
        ),
        np.linspace(-7, 7, 1401),
    )
    hits = data.query("region == 3").groupby("site")["y"].sum().to_numpy()
    psi = expit(0.1 + 0.9 * u)[:, None]
    weights = stats.norm.pdf(u) * (psi * 0.5**5 + (1 - psi) * (hits == 0)).prod(axis=1)
    mean = np.average(0.9 * u, weights=weights)
    sd = np.sqrt(np.average((0.9 * u - mean) ** 2, weights=weights))
    assert_allclose(
        res.group_estimates().loc[3, ["departure", "se"]].tolist(), [mean, sd], atol=1e-5
    )
    assert res.get_prediction({"region": [3]}, which="linear").se[0] == pytest.approx(sd, abs=1e-5)


def test_projections_use_the_years_effects_and_average_over_the_plots():
    rng = np.random.default_rng(0)
    data = watched(
        rng, rng.random((40, 5)) < expit(rng.normal(size=(40, 1)) + rng.normal(size=5)), 3, 0.6, 0.0
    )
    model = DynamicOccupancy(
        "y ~ 1", data, "~ (1 | year)", "~ (1 | plot)", site="plot", season="year"
    )
    params = dict(zip(model.exog_names, [0.2, -0.4, -0.6, 0.3, 0.8, 1.5], strict=True))
    res = model.fit(constraints=params)
    gains = expit(
        -0.4 + np.array([res.random_effects["year", t]["col:Intercept"] for t in range(4)])
    )
    assert_allclose(res.predict({"year": range(4)}, which="col"), gains)
    loss, psi, expected = (
        expit(-0.6 + 1.5 * stats.norm.ppf((np.arange(2000) + 0.5) / 2000)),
        expit(0.2),
        [],
    )
    for gain in gains:
        psi = psi * (1 - loss) + (1 - psi) * gain
        expected.append(psi.mean())
    assert_allclose(res.mean_occupancy()["predicted"][1:], expected, atol=2e-3)


def test_a_model_with_fewer_crossed_terms_is_nested():
    data = survey(np.random.default_rng(0), 20, 5, regions=5, sd_psi=1.0)
    large, small = (
        Occupancy(f"y ~ x + (1 | region){more}", data, f"~ 1{more}", site=["plot", "year"]).fit()
        for more in (" + (1 | year)", "")
    )
    assert large.lr_test(small).null == "psi:sd(Intercept | year) = 0, p:sd(Intercept | year) = 0"
    with pytest.raises(ValueError, match="no independent sites"):
        large.bootstrap(2)


def test_the_vireo_with_plots_and_years():
    data = public("occupancy/hubbard_brook_vireo")
    res = Occupancy("y ~ elev + (1 | plot) + (1 | year)", data, "~ day", site=["plot", "year"]).fit(
        nodes=1
    )
    assert res.converged
    assert (res.bse > 0).all()
    assert 0.5 < res.params["psi:sd(Intercept | year)"] < 2


def test_an_approximation_that_runs_up_is_not_taken_for_a_maximum():
    """An empty history's posterior can be flat, where Laplace's formula has no limit."""
    data = survey(np.random.default_rng(0), 100, cameras=1.5)
    model = Occupancy("y ~ 1", data, "~ (1 | site)", site="plot")
    with pytest.warns(InferenceWarning) as caught:
        res = model.fit(nodes=1)
    assert ConvergenceWarning in [warning.category for warning in caught]
    assert res.llf < 0 < model.fit().bse.min()
