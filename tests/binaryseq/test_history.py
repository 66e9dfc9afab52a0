"""``lag()``, `Lags`, no history at all, and the effects that are reported for each sequence."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

from binaryseq import Lag, Lags, SequentialLogit, SizeLimitError, Streak
from occupancy import Occupancy
from tests.data import experiment, survey, trials

DATA = experiment(3, 2, 60).assign(hand=lambda d: np.where(d["rt"] > 1, "left", "right"))
KEYS = {"groups": ["subject", "session"], "order": "trial"}


def build(formula, data=DATA, **options):
    return SequentialLogit.from_formula(formula, data, **KEYS | options)


def before(values, k=1):
    return (1.0 * values).groupby([DATA["subject"], DATA["session"]]).shift(k)


def filled(values):
    return values.fillna(values.mean())


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("lag(correct)", before(DATA["correct"])),
        ("lag(x, 2)", before(DATA["x"], 2)),
        ("lag(lag(x), k=2)", before(DATA["x"], 3)),
        ("lag(np.log(rt))", np.log(before(DATA["rt"]))),
        ("np.log(lag(rt))", np.log(before(DATA["rt"]))),
        ("lag(correct * (y - 0.5))", before(DATA["correct"] * (DATA["y"] - 0.5))),
        ("I(rt - lag(rt))", DATA["rt"] - before(DATA["rt"])),
        ("x:lag(rt)", DATA["x"] * filled(before(DATA["rt"]))),
        ("lag(hand)", before(DATA["hand"] == "right")),
        ("lag(C(correct))", before(DATA["correct"])),
        ("lag(Q('rt') > 1)", before(DATA["rt"] > 1)),
    ],
)
def test_a_lag_is_the_earlier_trials_value_or_the_mean(term, expected):
    shuffled = DATA.sample(frac=1, random_state=0)
    model = build(f"y ~ {term}", shuffled)
    assert model.nobs == len(DATA)
    assert model.exog_names[1].startswith(term)
    assert_allclose(model.exog[:, 1], filled(expected)[shuffled.index])
    res = pickle.loads(pickle.dumps(model.fit()))
    assert_allclose(res.predict(DATA), res.predict()[DATA.index])


def test_after_a_missed_trial_or_a_missing_value_it_is_the_mean_too():
    data = DATA.assign(rt=DATA["rt"].mask(DATA.index == 10)).drop(index=20)
    for gaps, lacking in (("ignore", [11]), ("missing", [11, 21])):
        column = pd.Series(build("y ~ lag(rt)", data, gaps=gaps).exog[:, 1], data.index)
        expected = data.groupby(KEYS["groups"])["rt"].shift().mask(data.index.isin(lacking))
        assert_allclose(column, filled(expected))


def test_lagged_factors_multiply_out_at_their_shares():
    data = DATA.assign(f=np.arange(len(DATA)) % 7 % 3)
    model = build("y ~ C(hand) * lag(C(f))", data)
    shares = [filled(before(data["f"] == level)) for level in (1, 2)]
    right = data["hand"] == "right"
    assert_allclose(model.exog[:, 2:6].T, [*shares, *(right * share for share in shares)])


def test_lags_in_dependence_and_random_terms_and_for_a_single_new_trial():
    data = DATA.assign(won=filled(before(DATA["correct"])))
    typed, by_hand = (
        build(f"y ~ x + (1 + {term} || subject:session)", data, dependence=f"~ {term}").fit()
        for term in ("lag(correct)", "won")
    )
    assert_allclose(typed.params, by_hand.params, atol=1e-7)
    assert_allclose(
        build("y ~ x + b + b:lag(correct) + (1 + lag(correct) || subject:session)").fit().params,
        typed.params,
    )
    new = data[:1].assign(y=np.nan, correct=np.nan)
    assert_allclose(typed.predict(new), by_hand.predict(new))


def test_the_users_own_lag_function_still_serves():
    def lag(values):
        return -values

    assert_allclose(SequentialLogit.from_formula("y ~ lag(x)", DATA).exog[:, 1], -DATA["x"])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(x, 0)", "1 or more"),
        ("lag(x, -1)", "1 or more"),
        ("lag()", r"lag\(x, k\)"),
        ("lag(x, n=2)", r"lag\(x, k\)"),
        ("lag(z)", "no column 'z'"),
        ("lag(outside)", "'outside' is not one"),
        ("offset(lag(x))", "lagged offset"),
    ],
)
def test_bad_lags(term, message):
    outside = np.ones(len(DATA))  # noqa: F841
    with pytest.raises(ValueError, match=message):
        SequentialLogit.from_formula(f"y ~ {term}", DATA, **KEYS)


def test_lags_are_a_scheme_for_each_lag():
    weights = {"own": Lags(3), "x": Lags(2, of="x")}
    spelt = {f"own{k}": Lag(k) for k in (1, 2, 3)} | {f"x{k}": Lag(k, of="x") for k in (1, 2)}
    models = (build("y ~ x", weights=w, intercepts="random") for w in (weights, spelt))
    res, other = (model.fit(cov_type="nonrobust") for model in models)
    assert res.params.index[2:-1].tolist() == ["own[1]", "own[2]", "own[3]", "x[1]", "x[2]"]
    assert_allclose(res.params, other.params)
    assert "own: Lags(k=3), x: Lags(k=2, of='x')" in repr(res)
    assert res.model.parts.parameters.terms[2:5] == ["own"] * 3
    assert (
        Occupancy("y ~ 1", survey(), site="site", order="visit", weights=Lags(2)).exog_names[-1]
        == "p:b[2]"
    )
    with pytest.raises(SizeLimitError, match="limited to 100"):
        Lags(10**6)


def test_no_history_is_a_logit():
    res = SequentialLogit.from_formula("y ~ x", DATA, weights=None).fit(cov_type="nonrobust")
    peer = sm.Logit(DATA["y"], sm.add_constant(DATA["x"])).fit(disp=0)
    assert_allclose([*res.params, *res.pvalues], [*peer.params, *peer.pvalues], rtol=1e-6)
    assert_allclose(res.predict(DATA[["x"]]), peer.predict())
    assert (
        SequentialLogit.from_formula("y ~ x", DATA).fit().lr_test(res, method="asymptotic").null
        == "b = 0"
    )
    assert "Weights: none" in str(res.summary())
    for call in (res.score_test, res.exact_test, res.by_sequence):
        with pytest.raises(ValueError, match="weights=None"):
            call()


def test_each_sequence_has_the_estimate_of_its_own_fit():
    table = build("y ~ x").fit().by_sequence(None)
    for label, rows in list(DATA.groupby(KEYS["groups"]))[:3]:
        alone = SequentialLogit.from_formula("y ~ x", rows).fit()
        assert table.loc[label, "estimate"] == pytest.approx(alone.params["b"])
        assert_allclose(
            table.loc[label, ["ci_lower", "ci_upper"]].astype(float),
            alone.conf_int().loc["b"],
            atol=0.4,
        )
    assert (table.eval("ci_lower > 0 or ci_upper < 0") == table["reject"]).all()


def test_a_subjects_sessions_can_be_pooled():
    res = build("y ~ x").fit()
    table = res.by_sequence(by="subject")
    alone = build("y ~ x", DATA.query("subject == 1")).fit()
    assert (table.index.tolist(), table["n"].tolist()) == ([0, 1, 2], [120] * 3)
    assert table.loc[1, "estimate"] == pytest.approx(alone.params["b"], abs=1e-6)
    assert table.loc[1, "pvalue"] == pytest.approx(
        alone.exact_test(alternative="two-sided").pvalue, abs=0.04
    )
    loaded = pickle.loads(pickle.dumps(res)).by_sequence(by="subject", estimates=False)
    pd.testing.assert_frame_equal(loaded, table.iloc[:, :-3])
    with pytest.raises(ValueError, match="'hand' varies within"):
        res.by_sequence(by="hand")


def test_each_sequence_with_a_continuous_covariate():
    data = trials(2, 60)
    table = (
        SequentialLogit.from_formula("y ~ x + condition", data, groups="subject")
        .fit()
        .by_sequence()
    )
    alone = SequentialLogit.from_formula("y ~ x", data[:60]).fit().score_test()
    assert table["statistic"].iloc[0] == pytest.approx(alone.statistic)
    assert table["pvalue"].iloc[0] == pytest.approx(alone.pvalue, abs=0.04)


def test_the_median_unbiased_estimate_puts_the_data_in_the_middle():
    y = np.random.default_rng(0).integers(2, size=80)
    res = SequentialLogit(y, weights=Streak(3)).fit()
    value = res.median_unbiased["b"]
    assert value > res.params["b"] + 0.1  # the ML estimate is too low
    tails = [res.score_test({"b": value}, alternative=side).pvalue for side in ("less", "greater")]
    assert tails[0] == pytest.approx(tails[1], abs=0.08)
    res.remove_data()
    assert f"b, median-unbiased {value:.4f}" in " ".join(str(res.summary()).split())
    assert SequentialLogit(experiment(1, 1, 2000)["y"]).fit().median_unbiased.isna().all()


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("dummy", [False, True])
def test_marginal_effects_are_statsmodels(at, dummy):
    data = experiment(1, 1, 3000).assign(slow=lambda d: 1 * (d["rt"] > 1))
    data["hit"] = data["last"] + 0.5
    res = SequentialLogit.from_formula("y ~ x + slow", data, start="running").fit()
    peer = sm.Logit(data["y"][1:], sm.add_constant(data[["x", "slow", "hit"]][1:])).fit(disp=0)
    ours, theirs = (fit.get_margeff(at, dummy=dummy) for fit in (res, peer))
    assert_allclose([ours.margeff, ours.margeff_se], [theirs.margeff, theirs.margeff_se], rtol=1e-5)
    assert ours.summary_frame().columns.equals(theirs.summary_frame().columns)
    assert "dy/dx" in str(ours.summary())


def test_marginal_effects_with_lapses_and_subjects():
    res = build("y ~ x", experiment(8, 1, 150, lapse=0.05), lapse=True).fit()
    p, lapse = res.predict(), res.params["lapse"]
    slope = ((p - lapse) * (1 - lapse - p)).mean() / (1 - 2 * lapse)
    found = res.get_margeff()
    assert_allclose(found.margeff, slope * res.params[["x", "b"]])
    assert found.margeff_se[1] == pytest.approx(slope * res.bse["b"], rel=0.2)


def test_the_psychometric_curves():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    data = experiment(1, 1, 900)
    res = SequentialLogit.from_formula("y ~ x", data).fit()
    (ax,) = res.plot_effect("x").axes
    points = [part for part in ax.collections if len(part.get_offsets()) == 6]
    for last, line, dots in zip((-0.5, 0.5), ax.lines, points, strict=True):
        x, y = line.get_data()
        assert_allclose(y, expit(np.c_[np.ones(len(x)), x, np.full(len(x), last)] @ res.params))
        assert_allclose(
            dots.get_offsets(), data[data["last"] == last].groupby("x")["y"].mean().reset_index()
        )
    assert [line.get_label() for line in ax.lines] == ["after 0", "after 1"]
    with pytest.raises(ValueError, match="not among the covariates"):
        res.plot_effect("rt")
    pyplot.close("all")


def test_the_caterpillar_and_the_drift():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    res = build("y ~ x + (1 + b | subject)", experiment(6, 1, 100), drift=True).fit()
    (ax,) = res.plot_random_effects().axes
    rows = res.group_estimates().query("effect == 'b'").sort_values("estimate")
    assert_allclose(ax.lines[-1].get_xdata(), rows["estimate"])
    assert [tick.get_text() for tick in ax.get_yticklabels()] == rows["group"].astype(str).tolist()
    (ax,) = res.plot_drift((2, 0)).axes
    assert_allclose(ax.lines[0].get_ydata(), res.drift_path()["estimate"][200:300])
    with pytest.raises(ValueError, match="no random effect x"):
        res.plot_random_effects("x")
    pyplot.close("all")


@pytest.mark.slow
def test_the_error_of_a_marginal_effect_is_its_spread_over_studies():
    studies = (
        build("y ~ x + (1 + x || subject)", experiment(10, 1, 80, seed=s)) for s in range(30)
    )
    found = [model.fit().get_margeff() for model in studies]
    spread = np.std([each.margeff for each in found], axis=0, ddof=1)
    assert_allclose(np.mean([each.margeff_se for each in found], axis=0), spread, rtol=0.4)
