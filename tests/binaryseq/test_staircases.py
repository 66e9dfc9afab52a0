"""Covariates that follow from the earlier responses, or that repeat the history."""

import numpy as np
import pytest
from scipy import stats

from binaryseq import Exponential, Lags, LastTrial, SequentialLogit, Window
from occupancy import Occupancy
from tests.data import experiment, staircase
from tests.occupancy.surveys import survey


def build(data, formula="y ~ x", **options):
    return SequentialLogit.from_formula(formula, data, groups="subject", **options)


@pytest.mark.parametrize(
    "design", [{"n": 40}, {"down": 3}, {"subjects": 20, "n": 15}, {"subjects": 10, "tracks": 4}]
)
def test_nothing_is_resampled_with_the_stimulus_held_fixed(design):
    res = build(staircase(0, **design)).fit()
    for call in (
        res.exact_test,
        res.model.exact_test,
        res.goodness_of_fit,
        res.simulate,
        res.power,
    ):
        with pytest.raises(ValueError, match="x follows from the earlier responses"):
            call()
    with pytest.raises(ValueError, match="x follows from the earlier responses"):
        res.score_test(method="resample")
    assert res.score_test().method == "asymptotic"
    assert set(res.by_sequence(estimates=False)["method"]) == {"asymptotic"}
    assert "adaptive staircase" in " ".join(res.summary().notes)


def test_the_default_test_of_one_staircase_holds_its_level():
    rejected = sum(build(staircase(seed, n=60)).score_test().reject for seed in range(150))
    assert stats.binomtest(rejected, 150, 0.05).pvalue > 0.01


@pytest.mark.parametrize("weights", [Exponential(0.9), Exponential()])
def test_a_long_memory_in_a_short_staircase_has_no_test(weights):
    res = build(staircase(0), weights=weights).fit()
    assert "cannot hold x fixed" in res.score_test().reason
    assert np.isnan([res.pvalues["b"], *res.conf_int().loc["b"]]).all()


def test_designs_that_are_fixed_in_advance_are_not_taken_for_staircases():
    rng, flagged = np.random.default_rng(0), 0
    for _ in range(60):
        subjects, n = rng.choice([1, 4, 30]), rng.choice([20, 200])
        trial, z = np.arange(subjects * n) % n, rng.integers(-2, 3, subjects * n)
        z = z[np.maximum.accumulate(np.arange(len(z)) * (rng.random(len(z)) < 0.4))]
        y = rng.logistic(size=len(z)) < rng.normal(size=subjects).repeat(n) + z + np.sin(trial / 8)
        data = {"y": y, "z": z, "trial": trial, "rare": rng.random(len(z)) < 0.05}
        data["subject"] = np.arange(len(z)) // n
        flagged += bool(build(data, "y ~ z + lag(z) + trial + rare").parts.adaptive)
    assert flagged == 0


DATA = experiment(4, 1, 80)


@pytest.mark.parametrize(
    ("term", "weights"),
    [
        ("lag(y)", LastTrial()),
        ("C(lag(y))", LastTrial()),
        ("last", LastTrial()),
        ("lag(y, 2)", Lags(3)),
        ("lag(y) + lag(y, 2)", Window(2)),
        ("lag(correct)", LastTrial(of="correct")),
    ],
)
def test_a_covariate_that_repeats_the_history_is_refused(term, weights):
    with pytest.raises(ValueError, match=r"^'(C\()?(lag|last).* repeats the history"):
        build(DATA, f"y ~ x + {term}", weights=weights)


def test_a_lagged_response_that_does_not_repeat_it_is_fitted_but_not_simulated():
    for term, weights in (("lag(y, 2)", LastTrial()), ("lag(y)", None)):
        res = build(DATA, f"y ~ x + {term}", weights=weights).fit()
        assert np.isfinite(res.pvalues[term])
        with pytest.raises(ValueError, match=r"lag\(y.*follows from the earlier"):
            res.goodness_of_fit()


def test_a_survey_with_its_last_detection_as_a_covariate():
    data = survey(np.random.default_rng(0), 100, visits=6)
    data["before"] = data.groupby("plot")["y"].shift(fill_value=0)
    res = Occupancy("y ~ 1", data, "~ before", site="plot").fit()
    assert res.pvalues["p:before"] > 0
    assert "cannot hold before fixed" in res.lr_test("p:before = 0").reason
    assert res.diagnose()["pvalue"].isna().all()
    for call in (res.goodness_of_fit, res.simulate, res.quantile_residuals):
        with pytest.raises(ValueError, match="before follows from the earlier responses"):
            call()
    with pytest.raises(ValueError, match="'before' repeats the history"):
        Occupancy("y ~ 1", data, "~ before", site="plot", order="visit", weights=LastTrial())
