"""Goodness of fit, and the test of independent visits."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from binaryseq import LastTrial
from occupancy import Occupancy, TwoSampleOccupancy, to_long
from tests.data import arrangements, public, survey


@pytest.mark.parametrize("visits", [3, 10])
def test_mackenzie_bailey_against_a_direct_sum(visits):
    data = survey(60, visits)
    data.loc[[2, 5, 10, 30], "y"] = np.nan
    res = Occupancy("y ~ elevation", data, "~ wind", site="site").fit()
    y, psi, p = (
        data["y"].to_numpy().reshape(-1, visits),
        res.predict().to_numpy(),
        res.predict(which="p").to_numpy().reshape(-1, visits),
    )
    expected = 0
    for made in np.unique(~np.isnan(y), axis=0):
        cohort = (~np.isnan(y) == made).all(axis=1)
        for history in itertools.product([0, 1], repeat=made.sum()):
            chances = psi * np.where(history, p[:, made], 1 - p[:, made]).prod(axis=1) + (
                1 - psi
            ) * (not any(history))
            count = (y[cohort][:, made] == history).all(axis=1).sum()
            expected += (count - chances[cohort].sum()) ** 2 / chances[cohort].sum()
    check = res.goodness_of_fit(n_resamples=99)
    assert check.statistic == pytest.approx(expected)
    assert check.c_hat == pytest.approx(expected / check.distribution.values.mean())
    assert_allclose(check.table.sum(), 60)
    assert any(label[2] == "-" for label in check.table.index)
    assert check.name == "MacKenzie-Bailey goodness of fit"


@pytest.mark.parametrize("spread", [0, 1.2])
def test_70_occasions(spread):
    rng = np.random.default_rng(0)
    y = (
        (rng.random((80, 70)) < expit(-2.5 + spread * rng.normal(size=(80, 1))))
        * (rng.random((80, 1)) < 0.7)
        * 1.0
    )
    y[:30, 40:] = np.nan
    res = Occupancy("y ~ 1", to_long(y), site="site").fit()
    check, psi, p = (
        res.goodness_of_fit(n_resamples=99),
        res.predict().iloc[0],
        res.predict(which="p").iloc[0],
    )
    zeros = 80 * (1 - psi) + psi * (30 * (1 - p) ** 40 + 50 * (1 - p) ** 70)
    assert check.table["expected"].iloc[0] == pytest.approx(zeros)
    last = int(check.table.index[-1].partition("-")[0]) - 1
    assert check.table["expected"].iloc[-1] == pytest.approx(
        psi * stats.binom.sf(last, [40, 70], p) @ [30, 50]
    )
    assert (check.reject, check.c_hat > 2.5) == (spread > 0, spread > 0)


@pytest.mark.parametrize("visits", [5, 12])
def test_weights_repair_the_fit(visits):
    data = survey(150, visits, b=2.5)
    plain, markov = (
        Occupancy("y ~ elevation", data, "~ wind", site="site", order="visit", weights=w).fit()
        for w in (None, LastTrial())
    )
    assert plain.goodness_of_fit(n_resamples=39).reject
    assert not markov.goodness_of_fit(n_resamples=39).reject
    assert plain.independence_test(alternative="greater", n_resamples=99).reject


@pytest.mark.parametrize("visits", [5, 20])
@pytest.mark.parametrize("order", [None, "visit", "date"])
@pytest.mark.parametrize("two_samples", [False, True])
def test_checks_ignore_how_missed_visits_are_stored(visits, order, two_samples):
    data = survey(40, visits).assign(date=lambda d: 7 * d["visit"] + d["site"] % 5)
    data["y"] = data["y"].mask(np.random.default_rng(0).random(len(data)) < 0.2)
    found = []
    for rows in (data, data.dropna().sample(frac=1, random_state=0)):
        make = TwoSampleOccupancy if two_samples else Occupancy
        res = make.from_formula("y ~ year", rows, site="site", order=order).fit()
        independence = res.independence_test(n_resamples=19)
        statistics = res.goodness_of_fit(n_resamples=19).statistics.to_numpy()
        found.append([*statistics.ravel(), independence.statistic, independence.pvalue])
    assert_allclose(*found, rtol=1e-3)


def test_the_weta_cohorts():
    data = public("occupancy/weta")
    for rows in (data, data.dropna(subset="y")):
        res = Occupancy("y ~ browsed", rows, "~ observer", site="site").fit()
        assert round(res.goodness_of_fit(n_resamples=9).statistic) == 131


@pytest.mark.parametrize("visits", [6, 12, 40])
@pytest.mark.parametrize("fault", ["clumping", "heterogeneity"])
@pytest.mark.slow
def test_each_fault_is_seen_and_named_at_any_length(fault, visits):
    rng = np.random.default_rng(3)
    if fault == "clumping":  # binomial numbers of detections, all in a row
        first, count = rng.integers(visits, size=(200, 1)), rng.binomial(visits, 0.3, (200, 1))
        y = (np.arange(visits) - first) % visits < count
    else:
        y = rng.random((200, visits)) < expit(-1 + 1.2 * rng.normal(size=(200, 1)))
    y = 1 * (y & (rng.random((200, 1)) < 0.7))
    check = TwoSampleOccupancy(y[:100], y[100:]).fit().goodness_of_fit(n_resamples=199)
    assert check.reject
    assert ("MacKenzie" in check.name, "combined" in check.name) == (visits < 13, visits > 12)
    ratios = check.statistics["c_hat"][["clumping", "heterogeneity"]]
    assert ratios[fault] > 10 > ratios.drop(fault).item()


def test_two_samples_are_checked_like_the_same_regression():
    data = survey(80, 4).assign(site=lambda d: d["site"] + 100 * (d["year"] == "b"))
    pair = TwoSampleOccupancy.from_formula("y ~ year", data, site="site").fit()
    regression = Occupancy("y ~ year", data, "~ year", site="site").fit()
    found, expected = (res.goodness_of_fit(n_resamples=99) for res in (pair, regression))
    assert_allclose(found.statistics, expected.statistics, rtol=1e-3)
    counts = data.groupby(["site", "year"], as_index=False)["y"].sum()
    res = TwoSampleOccupancy.from_formula("y ~ year", counts, visits=4).fit()
    assert res.goodness_of_fit("frequencies", n_resamples=9).statistic == pytest.approx(
        pair.goodness_of_fit("frequencies", n_resamples=9).statistic
    )
    with pytest.raises(ValueError, match="only counts"):
        res.goodness_of_fit("clumping")
    with pytest.raises(ValueError, match="only totals"):
        TwoSampleOccupancy.from_totals(30, 3, 20, 35).fit().goodness_of_fit()


def test_exchanges_reach_the_exact_conditional_distribution():
    y = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]])
    tables = np.array(list(itertools.product(*map(arrangements, y))))
    tables = tables[(tables.sum(axis=1) == y.sum(axis=0)).all(axis=1)]
    repeats = (tables[..., 1:] * tables[..., :-1]).sum(axis=(1, 2))
    res = TwoSampleOccupancy.from_histories(y, [[1, 1, 1, 1], [0, 0, 0, 0]]).fit()
    test = res.independence_test(alternative="greater", n_resamples=9999)
    assert test.statistic == 3 + 3
    assert test.pvalue == pytest.approx((repeats >= 3).mean(), abs=0.015)


def test_independence_holds_its_level_when_p_varies_by_visit():
    rng, by_visit = np.random.default_rng(0), np.array([2.0, 2.0, 1.5, -2.0, -2.0, -1.5])
    pvalues = []
    for _ in range(150):
        first, second = (
            (rng.random((25, 6)) < expit(sign * by_visit + rng.normal(size=(25, 1))))
            * (rng.random((25, 1)) < 0.8)
            for sign in (1, -1)
        )
        pvalues.append(
            TwoSampleOccupancy(first, second)
            .fit()
            .independence_test(alternative="greater", n_resamples=39)
            .pvalue
        )
    assert not np.isnan(pvalues).any()
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.065
    assert min(pvalues) < 0.15


def test_independence_allows_for_a_fitted_visit_covariate():
    rng = np.random.default_rng(0)
    data = to_long(np.zeros((150, 10)))
    data["rain"] = np.sin(data["visit"] / 1.5 + rng.uniform(0, 6.3, 150).repeat(10))
    data["y"] = (rng.random(1500) < expit(2 * data["rain"])) * (data["site"] % 4 > 0)
    without, adjusted = (
        Occupancy("y ~ 1", data, f, site="site").fit().independence_test(n_resamples=199)
        for f in ("~ 1", "~ rain")
    )
    assert (without.reject, adjusted.reject) == (True, False)


def test_two_visits_leave_independence_undefined():
    assert (
        "three or more visits"
        in Occupancy("y ~ 1", survey(60, 2), site="site").fit().independence_test().reason
    )
