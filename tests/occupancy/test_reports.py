"""Independent units, the summary's p-values, a scale, and the comparisons that reports ask for."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import occupancy
from binaryseq import SequentialLogit
from occupancy import Occupancy, TwoSampleOccupancy, average_predictions, compare
from occupancy.planning.power import read_survey
from occupancy.planning.revisited import paired
from occupancy.twosample import TESTS, judge
from tests.marks import slow
from tests.occupancy.surveys import survey
from tests.studies import monitoring, regression
from tests.studies.common import occupancy_tests

pytestmark = pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")


def draw(seed=0, **world):
    return survey(np.random.default_rng(seed), **{"years": 2, "persistence": 0.85} | world)


def two_years(data, **options):
    return TwoSampleOccupancy.from_formula("y ~ year", data, site="plot").fit(**options)


def test_with_sure_detection_the_paired_test_is_the_paired_t_test():
    data = draw(p=1 - 1e-12, trend=0.8, persistence=0.7)
    first, second = data.groupby(["year", "plot"])["y"].max().to_numpy().reshape(2, -1)
    res, expected = two_years(data), stats.ttest_rel(first, second)
    for test in (res.score_test(), res.wald_test()):
        assert test.statistic == pytest.approx(expected.statistic**2)
        assert test.pvalue == pytest.approx(expected.pvalue)
    assert res.difference()["se"] == pytest.approx(stats.sem(first - second))
    assert_allclose(res.difference(method="wald").iloc[2:], expected.confidence_interval())


def test_the_papers_statistics_are_those_of_independent_samples():
    data = draw()
    tables = data["y"].to_numpy().reshape(60, 2, 4).swapaxes(0, 1)
    apart, plain = (
        two_years(data.eval("plot = plot + 100 * year")),
        TwoSampleOccupancy(*tables).fit(),
    )
    assert apart.cov_type == "nonrobust"
    for res in (apart, two_years(data, cov_type="nonrobust")):
        assert res.summary().parts[-1].rows == plain.summary().parts[-1].rows
    modified = {"information": "observed", "rule": "modified"}
    for options in (modified, {"method": "asymptotic"}):
        assert two_years(data).score_test(**options).pvalue == plain.score_test(**options).pvalue


def test_a_small_second_sample_has_few_degrees_of_freedom():
    data = draw(plots=100, p=0.7).query("year == 0 or plot < 8")
    lower, upper = two_years(data).difference(method="wald").iloc[2:]
    assert 2.15 < (upper - lower) / 2 / two_years(data).difference()["se"] < stats.t.ppf(0.975, 6)


@pytest.mark.parametrize(
    ("site", "regions", "units"),
    [
        (["plot", "year"], 1, "30 values of plot"),
        (["year", "plot"], 1, "6 values of year"),
        (["region", "plot", "year"], 6, "6 values of region"),
        (["region", "plot", "year"], 3, "30 values of plot"),
        ("both", 1, None),
        (["both", "year"], 1, "6 values of year"),
    ],
)
def test_the_units_are_the_first_places_that_recur(site, regions, units):
    data = draw(plots=30, years=6, regions=regions).eval("both = 10 * plot + year")
    found = Occupancy("y ~ x", data, site=site).parts.units
    assert (found and str(found)) == units


def test_copying_a_plot_over_the_years_adds_no_information():
    once = draw(years=1, slope=0.7, plots=150)
    copies = pd.concat([once.assign(year=year) for year in range(6)], ignore_index=True)
    one, six = (Occupancy("y ~ x", d, site=["plot", "year"]).fit() for d in (once, copies))
    assert_allclose(six.bse, one.bse, rtol=0.15)
    assert_allclose(six.model.fit(cov_type="nonrobust").bse, one.bse / np.sqrt(6))
    assert_allclose(six.mean_occupancy(), one.mean_occupancy(), rtol=0.05)
    assert six.bootstrap(60)["psi:x"].std() == pytest.approx(one.bse["psi:x"], rel=0.35)


def test_paired_plots_that_differ_in_p_widen_its_interval_as_they_do_its_error():
    res = two_years(draw(plots=150, visits=20, cameras=1.5))
    lower, upper = res.conf_int().loc["p[0]"]
    assert res.bse["p[0]"] > 2 * res.model.fit(cov_type="nonrobust").bse["p[0]"]
    assert (upper - lower) / 4 == pytest.approx(res.bse["p[0]"], rel=0.05)


@pytest.mark.parametrize("named", [False, True])
def test_with_six_clusters_a_difference_is_the_t_test_of_their_means(named):
    data = draw(years=1, plots=120, regions=6, sd_psi=1.0, p=1 - 1e-12)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "region"}} if named else {}
    res = Occupancy("y ~ area", data, site="plot" if named else ["region", "plot"]).fit(**options)
    shares = data.groupby("region")["y"].mean()
    expected = stats.ttest_ind(shares[::2], shares[1::2])
    assert_allclose(res.difference().iloc[2:], expected.confidence_interval(), atol=0.01)
    assert res.pairwise()["pvalue"].item() == pytest.approx(expected.pvalue, rel=0.05)
    found = res.get_prediction({"area": [0]}).conf_int().iloc[0]
    mean, margin = shares[::2].mean(), stats.t.ppf(0.975, 2) * stats.sem(shares[::2])
    assert_allclose(
        np.log(found / (1 - found)).diff().iloc[1] / 2, margin / mean / (1 - mean), rtol=1e-3
    )


@pytest.mark.slow
def test_the_level_holds_on_stacked_plots_where_the_models_own_does_not():
    design, rng = (
        monitoring.DESIGNS["Stacked, 80 x 6 years, plot covariate"],
        np.random.default_rng(0),
    )
    models = [design.build(survey(rng, **design.world)) for _ in range(60)]
    default, own = (
        sum(m.score_test(method=how).reject for m in models) for how in ("auto", "asymptotic")
    )
    assert default <= 7 < own


def test_a_row_reports_the_score_test_which_in_a_large_survey_is_walds():
    model = Occupancy("y ~ x", draw(years=1, plots=50, visits=3, slope=1.2), site="plot")
    res, textbook = model.fit(), model.fit(cov_type="nonrobust")
    assert res.pvalues["psi:x"] == res.score_test().pvalue < textbook.pvalues["psi:x"] / 2
    assert_allclose(textbook.pvalues, 2 * stats.norm.sf(np.abs(res.tvalues)))
    for name, side in (("psi:x", 0), ("p:Intercept", 0), ("p:Intercept", 1)):
        end = res.conf_int().loc[name, side]
        assert res.score_test(f"{name} = {end}").pvalue == pytest.approx(0.05, abs=2e-4)
    large = Occupancy("y ~ x", draw(years=1, plots=3000, slope=0.2), site="plot").fit()
    assert_allclose(large.conf_int(), large.conf_int(method="wald"), atol=large.bse.min() / 10)


@pytest.mark.slow
def test_a_step_that_fits_by_chance_does_not_exclude_the_true_slope():
    # The profile likelihood alone misses in about half of the surveys with an infinite estimate.
    cell, rng, missed = regression.Cell("slope", 0.6, 0.5, 25, 4), np.random.default_rng(0), []
    while len(missed) < 8:
        res = regression.model(cell, regression.survey(cell, rng, 1.4)).fit()
        if np.isinf(res.params["psi:slope"]):
            tests = (res.score_test, partial(res.lr_test, method="asymptotic"))
            lower = res.t_test("psi:slope").conf_int()[0, 0]
            missed.append([lower > 1.4, *(test("psi:slope = 1.4").reject for test in tests)])
    interval, score, profile = np.sum(missed, axis=0)
    assert interval <= score + 1 < profile


def test_a_slope_that_has_almost_underflowed_is_harmless():
    res = Occupancy("y ~ x", draw(years=1), site="plot").fit()
    assert res.t_test([0, 1, 1e-320]).effect == pytest.approx(res.params["psi:x"])


def test_a_scale_reaches_tests_intervals_and_averages():
    once = draw(years=1, slope=0.5, plots=80)
    thrice = pd.concat([once.eval(f"plot = plot + {100 * j}") for j in range(3)], ignore_index=True)
    builders = (
        lambda data: Occupancy("y ~ area + x", data, site="plot"),
        lambda data: TwoSampleOccupancy.from_formula("y ~ area", data, site="plot"),
    )
    for build in builders:  # three copies of the data, with a scale of 3, are the data
        plain, scaled = build(once).fit(), build(thrice).fit(scale=3)
        assert_allclose(scaled.bse, plain.bse, rtol=1e-5)
        assert_allclose(scaled.conf_int(), plain.conf_int(), atol=1e-4)
        assert_allclose(scaled.pvalues, plain.pvalues, atol=1e-5)
        assert_allclose(
            scaled.get_prediction().conf_int()[:2], plain.get_prediction().conf_int()[:2], atol=1e-5
        )
        for name in ("score_test", "wald_test", "lr_test"):
            one, other = (getattr(res, name)(method="asymptotic") for res in (plain, scaled))
            assert other.statistic == pytest.approx(one.statistic, rel=1e-4)
        resampled = scaled.score_test(method="resample", n_resamples=399).pvalue
        assert resampled == pytest.approx(plain.score_test().pvalue, abs=0.12)
        assert scaled.fit().scale == 3
    fits = [Occupancy(f, thrice, site="plot").fit(scale=3) for f in ("y ~ 1", "y ~ x")]
    qaicc = np.array(
        [-2 * f.llf / 3 + 2 * k * 240 / (239 - k) for f, k in zip(fits, (3, 4), strict=True)]
    )
    assert_allclose(compare(fits)["qaicc"], np.sort(qaicc))
    weights = np.exp(-qaicc / 2) / np.exp(-qaicc / 2).sum()
    expected = weights @ [fit.predict({"x": [1]})[0] for fit in fits]
    assert average_predictions(fits, {"x": [1]}).predicted[0] == pytest.approx(expected)
    with pytest.raises(ValueError, match="different scales"):
        compare([fits[0], fits[1].model.fit()])


def test_a_scale_is_not_counted_twice_nor_below_one():
    data = draw()
    assert_allclose(two_years(data, scale=4).bse, two_years(data).bse)
    assert "enters QAICc alone" in " ".join(two_years(data, scale=4).summary().notes)
    assert two_years(data, scale=0.8).scale == 1
    for bad in (0, -1, np.nan, "2"):
        with pytest.raises(ValueError, match="scale must be a positive number"):
            two_years(data, scale=bad)
    with pytest.raises(ValueError, match="for occupancy models"):
        SequentialLogit("0011010111").fit(scale=2)


def test_a_ratio_of_two_samples_is_profiled():
    res = TwoSampleOccupancy.from_totals(60, 3, (40, 25), (75, 44)).fit()
    ratio = res.ratio(method="profile")
    assert ratio["estimate"] == pytest.approx(res.params.iloc[0] / res.params.iloc[2])
    for end in ratio.iloc[2:]:
        found = optimize.minimize(
            lambda v, r=end: -res.model.loglike([v[0], v[1], v[0] / r, v[2]]),
            [0.7, 0.5, 0.5],
            bounds=[(0.1, 0.99)] * 3,
        )
        assert 2 * (res.llf + found.fun) == pytest.approx(3.8415, abs=1e-3)


@pytest.mark.parametrize("seed", [0, 4, *slow(1, 2, 3, 5)])
def test_the_answers_agree_with_each_other(seed):
    data = draw(seed, trend=0.75, psi=0.9 if seed > 3 else 0.6, plots=40, p=0.35)
    stacked = Occupancy("y ~ C(year)", data, site=["plot", "year"]).fit()
    for res in (two_years(data), two_years(data, cov_type="nonrobust"), stacked):
        difference, ratio = res.difference(), res.ratio()
        assert ratio["ci_lower"] <= ratio["estimate"] <= ratio["ci_upper"]
        assert (ratio["ci_lower"] > 1) == (difference["ci_lower"] > 0)
        assert (res.pairwise()["pvalue"].item() <= 0.05) == (difference["ci_lower"] > 0)
    reach = stacked.difference(alpha=0.1).iloc[2:].abs().max()
    verdicts = [stacked.equivalence_test(margin=reach * k).reject for k in (0.99, 1.01)]
    assert verdicts == [False, True]


def test_equivalence_of_two_samples_is_two_one_sided_score_tests():
    res = TwoSampleOccupancy.from_totals(300, 4, (170, 160), (360, 350)).fit()
    above = res.score_test("psi[1] - psi[2] = -0.12", alternative="greater").pvalue
    below = res.score_test("psi[1] - psi[2] = 0.12", alternative="less").pvalue
    assert res.equivalence_test(0.12).pvalue == max(above, below) < 0.05
    with pytest.raises(ValueError, match="margin must be"):
        res.equivalence_test(10)


def test_pairwise_adjusts_by_holm_and_bonferroni():
    res = Occupancy("y ~ C(year)", draw(years=4, trend=0.85), site=["plot", "year"]).fit()
    table = res.pairwise("year")
    assert table.index.tolist() == [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    assert_allclose(table.loc[(1, 3)].iloc[:4], res.difference(levels=(1, 3), alpha=0.05 / 6))
    ranked = table.sort_values("unadjusted")
    expected = (ranked["unadjusted"] * np.arange(6, 0, -1)).cummax().clip(upper=1)
    assert_allclose(ranked["pvalue"], expected)


def test_the_summary_leads_with_the_answer_and_never_misstates_a_pvalue():
    res = TwoSampleOccupancy.from_totals(50, 3, (35, 14), (60, 22)).fit()
    lines = str(res.summary()).splitlines()
    assert f"p = {res.score_test().pvalue:.4f}" in lines[2]
    assert f"{res.difference()['estimate']:.4f}, 95% interval" in lines[3]
    assert sum("-10.7885   negative" in line for line in lines) == 2
    vast = TwoSampleOccupancy.from_totals(90_000, 3, (70_000, 9_000), (140_000, 18_000)).fit()
    texts = res.summary(), vast.summary(), res.score_test(information="observed")
    assert not any(bad in str(text) for text in texts for bad in (" 0.0000", " 1.0000"))
    assert "p <1e-300" in str(vast.summary())


@pytest.mark.parametrize(("plots", "visits", "p"), [(25, 3, 0.5), (12, 5, 0.9), (20, 2, 0.3)])
@pytest.mark.parametrize("side", ["two-sided", *slow("greater")])
def test_planning_decides_revisited_plots_as_a_fit_does(plots, visits, p, side):
    rng, tables = np.random.default_rng(plots), []

    class Recorder:  # it makes the planner draw plot by plot, and keeps what was drawn
        choice = rng.choice

        def binomial(self, *arguments):
            tables.append(rng.binomial(*arguments))
            return tables[-1]

    design = read_survey(plots, (visits, 3 * visits + 1), 0.7)
    batch = design.drawn(np.array([0.7, 0.5]), np.array([p, p / 2]), 25, Recorder())
    requests = [type(r)(**vars(r) | {"alternative": side, "alpha": 0.2}) for r in TESTS.values()]
    flags = judge(requests[:4], verdict=paired)(batch)
    assert 0 < flags.mean() < 1
    wrong = 0
    for counts, found in zip(tables[0].swapaxes(0, 1), flags, strict=True):
        rows = {"y": counts.ravel(), "plot": [*range(plots)] * 2, "k": design.visits.repeat(plots)}
        res = TwoSampleOccupancy.from_formula("y ~ k", rows, site="plot", visits="k").fit()
        tests = [occupancy_tests(res)[name] for name in ("wald", "lr", "score", "observed")]
        wrong += np.not_equal([t(alternative=side, alpha=0.2).reject for t in tests], found).any()
    assert not wrong


@pytest.mark.slow
def test_planned_power_is_that_of_surveys_from_the_world():
    rng, world = (
        np.random.default_rng(0),
        {"psi": 0.6, "p": 0.5, "trend": 0.78, "persistence": 0.78},
    )
    found = np.mean(
        [two_years(survey(rng, 70, 2, **world)).score_test().reject for _ in range(200)]
    )
    planned = occupancy.power((0.6, 0.468), 0.5, 70, 4, persistence=0.78, n_simulations=4000)
    assert planned["score_expected"] == pytest.approx(found, abs=0.1)
    assert planned["score_modified"] < found / 2


@pytest.mark.parametrize(
    "design", [(0.2, 0.2, 50, 3, 0.9), (0.3, (0.2, 0.6), 50, 3, 0.8), (0.95, 0.7, 40, 4, 0.97)]
)
def test_paired_tests_hold_their_level_in_sparse_and_saturated_surveys(design):
    # Scaled at the estimate, LR rejected 37% and 22% in the first two; the observed score 19%.
    rates = occupancy.power(*design[:4], persistence=design[4], n_simulations=8000)
    assert 0.02 < rates.iloc[:4].max() <= 0.065


def test_designs_take_a_direction_and_persistence():
    given, quick = {"psi": (0.7, 0.4), "p": 0.6}, {"n_simulations": 2000}
    options = {}, {"alternative": "greater"}, {"persistence": 0.55}
    both, one, again = (
        occupancy.required_sites(**given, visits=3, method="simulation", **o, **quick)
        for o in options
    )
    assert both["sites"] > one["sites"] > again["sites"]
    assert max(one["size"], again["size"]) < 0.065
    costs = {"budget": 6 * again["sites"], "site_cost": 0, "visit_cost": 1, "visits": [3]}
    assert (
        occupancy.best_design(**given, **costs, persistence=0.55, **quick)["power"][0]
        == again["power"]
    )
    for bad, message in (
        ({"persistence": 0.9}, "between 0.1429 and 0.5714"),
        ({"alternative": "less"}, "cannot detect"),
        ({"persistence": 0.5, "method": "exact"}, "too many outcomes"),
    ):
        with pytest.raises(ValueError, match=message):
            occupancy.required_sites(**given, visits=3, **bad, **quick)
