"""The default p-values and intervals of the sequential model."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import binaryseq
from binaryseq import Cumulative, Exponential, LastTrial, SequentialLogit
from binaryseq.inference.testing import Fitted, Request
from tests.data import arrangements, digits, trials
from tests.studies import common

pytestmark = pytest.mark.filterwarnings("ignore::binaryseq.SeparationWarning")


def root(y, kind):
    res = SequentialLogit(y, weights=Cumulative()).fit()
    test = getattr(res, f"{kind}_test")(method="asymptotic", alternative="greater")
    assert test.reason is None or (kind == "wald" and np.isinf(res.params["b"]))
    return 0.0 if test.reason else np.sign(0.5 - test.pvalue) * np.sqrt(test.statistic)


@pytest.mark.parametrize("kind", ["score", "lr", "wald"])
def test_exact_pvalues_against_separate_fits(kind):
    y = digits("00101110")
    null, seen = np.array([root(other, kind) for other in arrangements(y)]), root(y, kind)
    lower, upper = (null <= seen + 1e-6).mean(), (null >= seen - 1e-6).mean()
    test = getattr(SequentialLogit(y, weights=Cumulative()).fit(), f"{kind}_test")
    assert test().method == "exact"
    assert [test(alternative=side).pvalue for side in common.SIDES] == pytest.approx(
        [min(2 * min(lower, upper), 1), upper, lower]
    )
    assert test(method="resample").method == "resample"
    assert test(method="resample").pvalue == pytest.approx(test().pvalue, abs=0.03)


@pytest.mark.parametrize("intercepts", ["random", "common"])
def test_the_short_cut_for_permutations_equals_refitting(intercepts):
    parts = [digits("0010"), digits("11101"), digits("0001")]
    stimulus = np.r_[np.zeros(4), 0, 0, 0, 1, 1, np.ones(4)]
    groups, weights = np.arange(3).repeat([4, 5, 4]), Exponential(0.5)
    strata = [parts[0], parts[1][:3], parts[1][3:], parts[2]]
    every = [np.concatenate(pieces) for pieces in itertools.product(*map(arrangements, strata))]

    model = SequentialLogit(np.concatenate(parts), stimulus, weights, groups, intercepts)
    parts = model.parts
    observed = Fitted(parts).comparison(parts.default_null())
    reference = model.policy.reference(observed, Request(method="exact"))
    batch = reference.draw(range(reference.total), None)
    assert batch.null is not None
    assert sorted((batch.x[:, parts.data.position] > 0).tolist()) == sorted(
        np.array(every, dtype=bool).tolist()
    )
    quick, refitted = (part.maximize(observed.null) for part in (batch, batch.like(batch.x)))
    for name in ("params", "value", "score", "hessian"):
        assert_allclose(getattr(quick, name), getattr(refitted, name), atol=1e-5)


def test_auto_picks_the_cheapest_valid_method():
    long, data = trials(1, 1000, b=0), trials(1, 60)
    assert SequentialLogit(long["y"]).score_test().method == "asymptotic"
    assert (
        "permutations"
        in SequentialLogit(long["y"], weights=Cumulative()).score_test(n_resamples=9).source
    )
    assert "simulations" in SequentialLogit(data["y"], data["x"]).score_test(n_resamples=9).source
    assert "simulations" in SequentialLogit(data["y"]).score_test("b = 0.5", n_resamples=9).source
    with pytest.raises(ValueError, match="no exact conditional distribution"):
        SequentialLogit(data["y"]).score_test("b = 0.5", method="exact")


def test_every_route_gives_the_calibrated_numbers():
    res = SequentialLogit(trials(1, 100, b=0, sigma=0, seed=7)["y"], weights=Cumulative()).fit()
    pvalue, interval = res.score_test().pvalue, res.conf_int().loc["b"]
    assert abs(pvalue - res.score_test(method="asymptotic").pvalue) > 0.05
    assert res.pvalues["b"] == res.t_test("b = 0").pvalue == pvalue
    assert (
        res.f_test("b = 0").pvalue
        == res.wald_test_terms().table["pvalue"]["b"]
        == res.wald_test().pvalue
    )
    assert_allclose(res.t_test("b = 0").conf_int()[0], interval)
    text = " ".join(str(res.summary()).split())
    assert f"{pvalue:.4f}" in text
    assert "9,999 permutations; interval: inverted score test, 999 simulations" in text


@pytest.mark.parametrize(
    ("n", "weights"), [(100, Cumulative()), (60, LastTrial()), (2000, LastTrial())], ids=repr
)
def test_the_interval_inverts_the_test(n, weights):
    res = SequentialLogit(trials(1, n, b=0.2, sigma=0, seed=1)["y"], weights=weights).fit()
    for end in res.conf_int().loc["b"]:
        assert res.score_test({"b": end}, n_resamples=3999).pvalue == pytest.approx(0.05, abs=0.025)


def test_a_nearly_constant_sequence_still_has_finite_ends():
    res = SequentialLogit(np.arange(300) != 9, weights=Cumulative()).fit()
    lower, upper = res.conf_int().loc["b"]
    assert -0.1 < lower < res.params["b"] < upper < 2
    assert np.isfinite(res.conf_int(method="profile").loc["b"]).all()


def test_ties_survive_in_a_long_but_nearly_constant_sequence():
    model = SequentialLogit(np.arange(1000) != 1, weights=Cumulative())
    null = model.score_test("b = 0.5", n_resamples=199).distribution
    assert np.isclose(null.values, null.observed, rtol=1e-6).mean() > 0.02


def test_near_sigma_zero_a_long_memorys_interval_is_wider_than_the_profile():
    data = trials(8, 25, b=0, sigma=0, seed=1)
    res = SequentialLogit(data["y"], None, Cumulative(), data["subject"]).fit(cov_type="nonrobust")
    assert res.conf_int().loc["b", 1] > res.conf_int(method="profile").loc["b", 1]
    assert "199 simulations at each value" in " ".join(str(res.summary()).split())


def test_the_default_score_statistic_is_never_negative():
    flagged = 0
    for seed in range(12):
        data = trials(30, 10, b=0, sigma=0.4, seed=seed)
        test = SequentialLogit(data["y"], None, Cumulative(), data["subject"]).score_test(
            n_resamples=19
        )
        assert test.statistic >= 0
        flagged += "sigma is treated as known" in " ".join(test.notes)
    assert flagged


def test_the_guessing_observer():
    textbook, default = (
        binaryseq.power(100, 0, 0, Cumulative(), method=m, n_simulations=3000)
        for m in ("asymptotic", "auto")
    )
    assert textbook == pytest.approx(0.31, abs=0.03)
    assert 0.035 < default < 0.065


def test_power_is_kept():
    assert binaryseq.power(100, 0, 1, alternative="greater", n_simulations=3000) > 0.70


@pytest.mark.slow
def test_the_modified_rule_ranks_and_sizes_the_supremum_that_it_reports():
    model = SequentialLogit(trials(1, 60, decay=0.5)["y"], weights=Exponential())
    options = {"information": "observed", "rule": "modified", "n_resamples": 999}
    test = model.score_test(method="resample", **options)
    assert abs(test.distribution.observed) == pytest.approx(np.log1p(test.statistic))
    rng, rejected = np.random.default_rng(0), []
    for _ in range(150):
        other = SequentialLogit(rng.random(60) < model.endog.mean(), weights=Exponential())
        rejected.append(other.score_test(**options).reject)
    assert test.size == pytest.approx(np.mean(rejected), abs=0.12)
