"""Intervals agree with their p-values, and exist on boundaries and with clusters."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, log_expit

from binaryseq import Cumulative, Exponential, LastTrial, SequentialLogit
from occupancy import Occupancy, TwoSampleOccupancy, average_predictions, to_long
from tests.data import survey, trials
from tests.marks import slow

pytestmark = pytest.mark.filterwarnings(
    "ignore::binaryseq.BoundaryWarning", "ignore::binaryseq.SeparationWarning"
)


def series(seed, *shape, **options):
    fit = {"cov_type": options.pop("cov_type", "nonrobust")}
    data = trials(*shape, b=0.6, sigma=0.4, seed=seed)
    return SequentialLogit.from_formula("y ~ 1", data, groups="subject", **options).fit(**fit)


def regression(seed, cov_type="nonrobust", **options):
    data = survey(30, 5, b=0.8, seed=seed)
    model = Occupancy("y ~ year", data, site="site", order="visit", **options)
    return model.fit(cov_type=cov_type)


def samples(seed, **options):
    model = TwoSampleOccupancy.from_formula("y ~ year", survey(36, 3, seed=seed), site="site")
    return model.fit(**options)


MODELS = {
    "one sequence": lambda seed: series(seed, 1, 30),
    "cumulative": lambda seed: series(seed, 1, 30, weights=Cumulative()),
    "estimated decay": lambda seed: series(seed, 1, 60, weights=Exponential()),
    "random intercepts": lambda seed: series(seed, 6, 15),
    "pooled": lambda seed: series(seed, 6, 15, intercepts="common"),
    "clustered sequences": lambda seed: series(
        seed, 8, 12, intercepts="common", cov_type="cluster"
    ),
    "regression": regression,
    "regression with weights": lambda seed: regression(seed, weights=LastTrial()),
    "clustered regression": lambda seed: regression(seed, "cluster"),
    "two samples": samples,
    "paired samples": lambda seed: samples(seed, cov_type="cluster", cov_kwds={"groups": "plot"}),
}


@pytest.mark.parametrize("seed", [0, *slow(1)])
@pytest.mark.parametrize("kind", MODELS)
def test_an_interval_excludes_the_null_exactly_when_its_pvalue_rejects(kind, seed):
    # Any disagreement shows just above the level of the p-value itself, and just below it.
    res = MODELS[kind](seed)
    names = res.params.index
    nulls = [f"{names[0]} = {names[2]}", f"{names[0]} = 0.6"] if "samples" in kind else names[1:]
    checked = 0
    for null in nulls:
        value = 0.6 if null.endswith("0.6") else 0.0
        test = res.t_test(null if "=" in null else {null: 0})
        pvalue = float(test.pvalue)
        for alpha in (1.02 * pvalue, 0.98 * pvalue) if 0.02 < pvalue < 0.9 else (0.05,):
            lower, upper = test.conf_int(alpha)[0]
            if not np.isnan(pvalue):
                assert (not lower <= value <= upper) == (pvalue <= alpha), (null, alpha)
                checked += 1
    assert checked


def test_the_difference_agrees_with_the_default_test():
    rng = np.random.default_rng(0)
    for _ in range(20):
        counts = rng.binomial(3 * (rng.random((2, 30)) < [[0.8], [0.4]]), 0.4)
        res = TwoSampleOccupancy.from_totals(30, 3, (counts > 0).sum(1), counts.sum(1)).fit()
        for end in res.difference()[2:][lambda ends: ends.abs() < 1]:
            test = res.score_test(f"psi[1] - psi[2] = {end}")
            assert test.reason or test.pvalue == pytest.approx(0.05, abs=1e-4)


def test_the_ranges_of_the_goodness_of_fit_table_agree_with_its_pvalues():
    res = SequentialLogit(trials(1, 60, b=1, decay=0.7)["y"]).fit()
    for alpha in np.arange(1, 20) / 20:
        table = res.goodness_of_fit(alpha=alpha, n_resamples=39).table
        inside = table["observed"].between(table["lower"] - 1e-6, table["upper"] + 1e-6)
        assert (~inside).equals(table["pvalue"] <= alpha + 1e-12)


FULL = ["100"] * 4 + ["010"] * 4 + ["000"] * 4
PART = ["110", "000", "011", "000", "111", "000", "010"] * 3
AREAS = to_long({"h": FULL + PART, "area": ["a"] * 12 + ["b"] * 21}, history="h")


def profile_end():
    """Find the lower end for psi in FULL, from the likelihood written out."""

    def best(psi):
        p = np.linspace(0.01, 0.99, 9801)
        return np.max(8 * np.log(psi * p * (1 - p) ** 2) + 4 * np.log(1 - psi + psi * (1 - p) ** 3))

    return optimize.brentq(lambda psi: 2 * (best(1) - best(psi)) - stats.chi2.isf(0.05, 1), 0.05, 1)


def test_a_boundary_estimate_has_the_profile_interval_by_every_route():
    res = Occupancy("y ~ area", AREAS, "~ area", site="site").fit()
    pair = TwoSampleOccupancy.from_formula("y ~ area", AREAS, site="site").fit()
    light, new = pickle.loads(pickle.dumps(res)), {"area": ["a", "b"]}
    light.remove_data()
    predictions = [r.get_prediction(new) for r in (res, pair, pickle.loads(pickle.dumps(light)))]
    predictions += [
        pickle.loads(pickle.dumps(predictions[0])),
        average_predictions([res, res], new),
    ]
    for table in [p.summary_frame() for p in predictions] + [res.mean_occupancy(by="area")]:
        assert_allclose(table.iloc[0, 2:], [profile_end(), 1], atol=1e-4)
        assert_allclose(table.iloc[1, :2], [pair.params.iloc[2], pair.bse.iloc[2]], atol=1e-6)
    assert_allclose(predictions[1].conf_int().iloc[1], pair.conf_int().iloc[2])
    beyond = (res.difference("area") - pair.difference(method="profile"))[2:] * [-1, 1]
    assert beyond.between(0, 0.1).all()  # the widened delta method holds the profile's interval
    given = res.get_prediction(which="conditional").conf_int()
    assert given.iloc[0].tolist() == [1, 1]
    assert 0 < given.iloc[9, 0] < profile_end()


def test_plots_draw_the_interval_of_a_boundary_estimate():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    res = Occupancy("y ~ area", AREAS, "~ area", site="site").fit()
    bars = res.plot_effect("area").axes[0].collections[0].get_segments()
    pyplot.close("all")
    assert_allclose(bars[0][:, 1], [profile_end(), 1], atol=1e-4)


def test_under_separation_predictions_have_the_profile_interval():
    x = np.linspace(-2, 2, 40)
    res = SequentialLogit(x > 0, x, LastTrial(of=np.arange(40) % 2)).fit()
    columns, table = res.model.exog[:, 1:], res.get_prediction().conf_int()

    def excess(logit, row):
        """Give the deviance with one row's logit held, less the cut-off. The best fit has 0."""
        centred = columns - columns[row]
        best = optimize.minimize(
            lambda slopes: -log_expit(np.sign(x) * (logit + centred @ slopes)).sum(), [1.0, 0.0]
        )
        return 2 * best.fun - stats.chi2.isf(0.05, 1)

    for row in (5, 17, 19, 20, 30):
        end = expit(optimize.brentq(excess, -60, 60, args=(row,), xtol=1e-4))
        assert_allclose(table.iloc[row], [end, 1] if x[row] > 0 else [0, end], atol=0.001)
    assert (table["ci_lower"] < table["ci_upper"]).all()


def test_on_a_boundary_copies_within_a_cluster_add_nothing():
    copies = pd.concat([AREAS.assign(copy=j) for j in range(3)], ignore_index=True)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
    res = Occupancy("y ~ area", copies, "~ area", site=["site", "copy"]).fit(**options)
    pair = TwoSampleOccupancy.from_formula("y ~ area", copies, site=["site", "copy"]).fit(**options)
    found = [
        expit(res.conf_int().iloc[0]),
        res.mean_occupancy(by="area").iloc[0, 2:],
        pair.conf_int().iloc[0],
    ]
    assert_allclose(found, [[profile_end(), 1]] * 3, atol=1e-4)


def test_a_clustered_sigma_of_zero_has_an_interval():
    data = trials(8, 25, b=0, sigma=0, seed=1)
    model = SequentialLogit(data["y"], groups=data["subject"])
    found = model.fit(cov_type="cluster").t_test("sigma = 0").conf_int()[0]
    assert 0 == found[0] < found[1] < np.inf
    assert_allclose(found, model.fit().conf_int(method="profile").loc["sigma"])


@pytest.mark.parametrize("form", [lambda names: trials()[names], lambda n: trials()[n].values])
def test_two_cluster_columns_in_any_form(form):
    model = SequentialLogit.from_formula("y ~ x", trials(), intercepts="common")
    named, given = (
        model.fit(cov_type="cluster", cov_kwds={"groups": as_given(["subject", "trial"])})
        for as_given in (list, form)
    )
    assert_allclose(given.conf_int(), named.conf_int())


@pytest.mark.parametrize("clusters", [3, 12])
def test_an_effect_that_rests_on_one_cluster_is_about_that_cluster_alone(clusters):
    data = survey(240).assign(region=lambda d: d["site"] % clusters)
    model = Occupancy("y ~ I(region == 0) + elevation", data, "~ wind", site="site")
    res, own = model.fit(cov_type="cluster", cov_kwds={"groups": "region"}), model.fit()
    assert res.bse.iloc[1] == pytest.approx(own.bse.iloc[1], rel=0.25)
    assert "alone" in " ".join(res.summary().notes)
    assert "rests on one of them" in res.wald_test(np.eye(5)[1], method="asymptotic").reason


def test_clusters_that_do_not_differ_measure_nothing():
    copies = pd.concat([survey(40).assign(copy=j) for j in range(3)], ignore_index=True)
    model = TwoSampleOccupancy.from_formula("y ~ year", copies, site=["site", "copy"])
    res = model.fit(cov_type="cluster", cov_kwds={"groups": "copy"})
    assert_allclose(res.bse, model.fit().bse)  # that between the sites, the next grouping inward
    assert "about them alone" in res.score_test().notes[-1]


def test_few_clusters_measure_single_effects_but_not_all_at_once():
    data = survey(240).assign(region=lambda d: d["site"] % 3)
    model = Occupancy("y ~ year + elevation", data, "~ wind + visit", site="site")
    res = model.fit(cov_type="cluster", cov_kwds={"groups": "region"})
    assert (res.bse > 0).all()
    assert "3 clusters cannot measure this" in res.score_test(np.eye(6)[:3]).notes[-1]
    assert "3 clusters cannot test 3" in res.score_test(np.eye(6)[:3], method="asymptotic").reason


@pytest.mark.parametrize("cov_type", ["nonrobust", "cluster"])
def test_a_sample_with_nothing_but_detections(cov_type):
    res = TwoSampleOccupancy(["111"] * 4, PART).fit(cov_type=cov_type)
    cut = stats.chi2.isf(0.05, 1) / 2
    assert_allclose(res.conf_int()[:2], [[np.exp(-cut / 4), 1], [np.exp(-cut / 12), 1]], atol=1e-4)
