"""What saves time gives the answers of the long way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import Cumulative, Exponential, SequentialLogit
from binaryseq.inference.fitting import likelihood
from binaryseq.inference.testing import Request, fitted, profiles, stopping
from binaryseq.likelihood.mixed import search
from occupancy import Occupancy, datasets
from tests.data import trials
from tests.occupancy.surveys import survey


def law_of_pvalues(least, total, level):
    """Give each p-value of one tail with its chance, if the observed value is like any resample."""
    ends = [stage for stage in stopping.STAGES if least <= stage < total] + [total]
    going, drawn, found = {0: 1.0}, 0, []
    for end in ends:
        more, chances = np.arange(end - drawn + 1), np.zeros(end + 1)
        for count, chance in going.items():
            steps = stats.betabinom.pmf(more, end - drawn, count + 1, drawn - count + 1)
            chances[count + more] += chance * steps
        going, drawn = {}, end
        for count in np.flatnonzero(chances):
            if end == total or count > 0.3 * end or stopping.clear(count, end, total, level):
                found.append(((count + 1) / (end + 1), chances[count]))
            else:
                going[count] = chances[count]
    return np.array(found).T


@pytest.mark.parametrize("level", [0.025, 0.05])
def test_stopping_keeps_every_level(level):
    pvalues, chances = law_of_pvalues(199, 999, level)
    assert chances.sum() == pytest.approx(1)
    assert chances[pvalues <= level + 1e-12].sum() == pytest.approx(level, rel=0.005)
    for other in np.unique(pvalues):
        assert chances[pvalues <= other].sum() <= other * 1.02 + 0.002


@pytest.mark.parametrize(("chance", "drawn"), [(0.0, 199), (0.5, 199), (0.05, 999)])
def test_only_a_close_call_takes_all_resamples(chance, drawn):
    def draw(count, seed):
        return np.arange(count) < chance * count

    def pvalue(rows):
        return (rows.sum() + 1) / (len(rows) + 1)

    assert len(stopping.until_clear(draw, pvalue, Request(n_resamples=999, least=199))) == drawn
    assert len(stopping.until_clear(draw, pvalue, Request(n_resamples=999))) == 999


def test_costly_defaults_stop_and_numbers_that_were_asked_for_do_not(monkeypatch):
    monkeypatch.setattr(stopping, "BUDGET", 1000)
    model = SequentialLogit("0" * 30 + "01" * 10 + "1" * 30, weights=Cumulative())
    res = SequentialLogit("0000011111" * 8).fit()
    assert res.summary_frame().loc["b", "test"] == "score test, 399 permutations"
    assert res.pvalues["b"] == 0.005
    assert res.score_test().pvalue == 0.0002
    assert res.summary_frame(0.004).loc["b", "pvalue"] <= 0.004
    assert res.goodness_of_fit().source.startswith("199 ")
    assert res.goodness_of_fit(n_resamples=250).source.startswith("250 ")
    assert model.fit().pvalues.equals(model.fit().pvalues)


@pytest.mark.parametrize("weights", [Cumulative(), Exponential()], ids=repr)
def test_a_followed_profile_ends_where_a_searched_one_does(weights, monkeypatch):
    data = trials(8, 40, b=0.4, decay=0.7)
    model = SequentialLogit.from_formula("y ~ 1", data, weights=weights, groups="subject")
    searched = model.fit(cov_type="nonrobust").conf_int(method="profile")
    monkeypatch.setattr(profiles, "LARGE", 0)
    assert_allclose(model.fit(cov_type="nonrobust").conf_int(method="profile"), searched, atol=2e-3)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
def test_a_followed_profile_ends_where_a_fresh_search_rejects():
    rng, found = np.random.default_rng(0), []
    for psi in (0.4, 0.9) * 2:
        res = Occupancy("y ~ x", survey(rng, 25, visits=3, psi=psi, p=0.3), site="plot").fit()
        for name, ends in res.conf_int(method="profile").iterrows():
            tests = (res.lr_test({name: e}, method="asymptotic") for e in ends[np.isfinite(ends)])
            found += [test.pvalue for test in tests]
    assert len(found) > 10
    assert_allclose(found, 0.05, atol=1e-4)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize("intercept", [0, 10, 120, 600])
def test_a_step_is_found_however_steep_a_hypothesis_makes_it(intercept):
    data = survey(np.random.default_rng(0), 25, visits=3, psi=0.4, p=0.3)
    x, y = data.groupby("plot")["x"].first().to_numpy(), data.groupby("plot")["y"].sum().to_numpy()

    def loss(params):
        psi, p = special.expit([intercept + params[0] * x, params[1] + 0 * x])
        return -np.log(psi * p**y * (1 - p) ** (3 - y) + (1 - psi) * (y == 0) + 1e-300).sum()

    starts = [[slope * max(intercept, 1), -1] for slope in np.linspace(-3, 3, 13)]
    best = min(optimize.minimize(loss, start, method="Nelder-Mead").fun for start in starts)
    res = Occupancy("y ~ x", data, site="plot").fit()
    test = res.lr_test(f"psi:Intercept = {intercept}", method="asymptotic")
    assert test.statistic == pytest.approx(2 * (res.llf + best), abs=1e-4)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize("kind", ["sequences", "occupancy"])
def test_the_levels_of_a_sparse_factor_need_no_search(kind, monkeypatch):
    if kind == "sequences":
        data = trials(1, 40).assign(level=np.arange(40) // 4)
        model = SequentialLogit.from_formula("y ~ C(level)", data)
    else:
        data = datasets.unequal_cameras(15).data.query("visit <= 4").eval("level = site % 5")
        model = Occupancy("y ~ C(level)", data, site="site")
    levels = [name for name in model.exog_names if "level" in name]

    def table(res):
        return res.summary_frame(n_resamples=99).iloc[:, :5]

    searched = table(res := model.fit())
    assert np.isinf(res.params).any()
    monkeypatch.setattr(fitted, "CROWD", 2)
    res = model.fit()
    assert res._fitted.levels.sum() == len(levels) + 1  # with the intercept
    assert_allclose(table(res), searched, atol=0.01, rtol=0.01)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
def test_starts_that_race_reach_the_same_maximum(monkeypatch):
    rng = np.random.default_rng(0)
    surveys = [survey(rng, 20, visits=3, psi=psi, p=0.3) for psi in (0.4, 0.9) * 6]

    def heights():
        return [Occupancy("y ~ x", data, "~ x", site="plot").fit().llf for data in surveys]

    raced = heights()
    monkeypatch.setattr(likelihood, "RACE", np.inf)
    assert_allclose(raced, heights(), rtol=0, atol=1e-6)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
def test_short_quadrature_rules_lead_to_the_same_mode(monkeypatch):
    rng = np.random.default_rng(0)
    surveys = [survey(rng, 40, visits=6, cameras=sd) for sd in (0.0, 1.0, 2.0, 3.0)]

    def heights():
        return [Occupancy("y ~ x", data, "~ (1 | site)", site="plot").fit().llf for data in surveys]

    scouted = heights()
    monkeypatch.setattr(search, "_modes", lambda batch, scout, constraint, starts: starts)
    assert_allclose(scouted, heights(), rtol=0, atol=1e-5)


def test_sites_of_one_level_are_pooled_in_the_hessian():
    data = datasets.unequal_cameras(54).data.query("visit <= 4").eval("level = site // 3")
    model = Occupancy("y ~ C(level)", data, site="site")
    params = np.cos(np.arange(len(model.exog_names)))
    assert len(params) > fitted.CROWD + 1
    differences = approx_fprime(params, model.score, centered=True)
    assert_allclose(model.hessian(params), differences, atol=1e-6)


def test_many_continuous_covariates_are_still_searched():
    data = datasets.unequal_cameras(300).data
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(len(data), 16))).add_prefix("x")
    assert not Occupancy("y ~ 1", data.join(x), "+".join(x), site="site").fit()._fitted.levels.any()


def test_few_clusters_with_many_trials_get_the_interval_of_independent_units():
    model = SequentialLogit.from_formula("y ~ 1", trials(8, 200), groups="subject")
    clustered = model.fit(cov_type="cluster").t_test("b = 0").conf_int()
    assert_allclose(clustered, model.fit().t_test("b = 0").conf_int())
