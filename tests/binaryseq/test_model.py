"""Fitting, predicting and simulating with the sequential model."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import (
    CollinearityWarning,
    Cumulative,
    Exponential,
    Lag,
    LastTrial,
    MissingDataWarning,
    SeparationWarning,
    SequentialLogit,
    compare,
)
from tests.data import digits, trials


@pytest.fixture
def data():
    frame = trials()
    frame["last"] = (frame["y"] - 0.5).groupby(frame["subject"]).shift(fill_value=0)
    return frame


def build(data, formula="y ~ x", **options):
    return SequentialLogit.from_formula(
        formula, data, **{"groups": "subject", "order": "trial"} | options
    )


@pytest.mark.parametrize("intercepts", ["common", "random"])
@pytest.mark.parametrize(
    "weights",
    [Cumulative(), Exponential(), {"two": Lag(2), "s": Exponential(of="stimulus")}],
    ids=repr,
)
def test_derivatives(data, intercepts, weights):
    data.loc[[3, 50], "y"], data.loc[9, "x"] = np.nan, np.nan
    model = build(data.iloc[:-7], weights=weights, intercepts=intercepts, dependence="~ condition")
    params = np.random.default_rng(0).uniform(0.1, 0.5, model.nparams)
    assert_allclose(
        model.score(params), approx_fprime(params, model.loglike, centered=True), atol=1e-4
    )
    assert_allclose(
        model.hessian(params),
        approx_fprime(params, model.score, centered=True),
        rtol=1e-5,
        atol=1e-3,
    )
    assert_allclose(
        model.score_obs(params), approx_fprime(params, model.loglikeobs, centered=True), atol=1e-4
    )
    assert model.loglikeobs(params).sum() == pytest.approx(model.loglike(params))


@pytest.mark.parametrize("sigma", [0.1, 1.0, 4.0])
def test_quadrature_against_integration(data, sigma):
    def marginal(part):
        eta = (0.2 + 0.5 * part["x"] + 0.7 * part["last"]).to_numpy()
        sign = 2 * part["y"].to_numpy() - 1
        density = lambda u: expit(sign * (eta + sigma * u)).prod() * stats.norm.pdf(u)  # noqa: E731
        return np.log(integrate.quad(density, -8, 8, epsabs=0, points=[-1, 0, 1])[0])

    expected = [marginal(part) for _, part in data.groupby("subject")]
    assert_allclose(build(data).loglikeobs([0.2, 0.5, 0.7, sigma]), expected, atol=1e-5)


def test_a_common_intercept_is_a_logit_on_the_history(data):
    res = build(data, intercepts="common").fit(cov_type="nonrobust")
    logit = smf.logit("y ~ x + last", data).fit(disp=0)
    assert_allclose([res.params, res.bse], [logit.params, logit.bse], rtol=1e-7)
    assert_allclose(
        [res.llf, res.aic, res.bic, res.nobs], [logit.llf, logit.aic, logit.bic, logit.nobs]
    )
    assert_allclose([res.fittedvalues, res.resid], [logit.predict(), logit.resid_response])
    glm = smf.glm("y ~ x + last", data, family=sm.families.Binomial()).fit()
    assert_allclose(
        res.get_prediction().summary_frame(), glm.get_prediction().summary_frame(), rtol=1e-5
    )


@pytest.mark.parametrize("by", ["subject", "trial"])
def test_clusters_match_statsmodels(data, by):
    options = {"use_correction": False} | ({} if by == "subject" else {"groups": by})
    res = build(data, intercepts="common").fit(cov_type="cluster", cov_kwds=options)
    options = {"groups": pd.factorize(data[by])[0], "use_correction": False}
    logit = smf.logit("y ~ x + last", data).fit(disp=0, cov_type="cluster", cov_kwds=options)
    assert_allclose(res.cov_params(), logit.cov_params(), rtol=1e-6)
    assert_allclose(res.pvalues[:2], logit.pvalues[:2], rtol=1e-3)
    assert "assumes independence" in res.lr_test(method="asymptotic").reason


def test_clusters_with_random_intercepts_hold_whole_sequences(data):
    res = build(data).fit(cov_type="cluster", cov_kwds={"use_correction": False})
    assert_allclose(res.cov_params(), res.covjhj, rtol=1e-6, atol=1e-10)
    with pytest.raises(ValueError, match="whole sites or sequences"):
        build(data).fit(cov_type="cluster", cov_kwds={"groups": "trial"})


def test_dependence_can_differ_between_conditions(data):
    res = build(data, intercepts="common", dependence="~ condition").fit()
    logit = smf.logit("y ~ x + last + I(last * (condition == 'b'))", data).fit(disp=0)
    assert res.params.index.tolist() == ["Intercept", "x", "b:Intercept", "b:condition[T.b]"]
    assert_allclose(res.params, logit.params, rtol=1e-7)
    assert res.score_test(n_resamples=99).df == 2


def numbers(res):
    tests = [test(n_resamples=99) for test in (res.score_test, res.lr_test, res.wald_test)]
    return [
        res.params["b"],
        res.bse["b"],
        res.llf,
        *(t.statistic for t in tests),
        *(t.pvalue for t in tests),
    ]


@pytest.mark.parametrize("intercepts", ["common", "random"])
def test_coding_row_order_and_input_form_change_nothing(data, intercepts):
    data = data[data["trial"] < 15]
    before = data.copy()
    expected = numbers(build(data, intercepts=intercepts).fit())
    variants = [
        build(data.assign(y=1 - data["y"]), intercepts=intercepts),
        build(data.assign(y=data["y"].map({0: "miss", 1: "hit"})), intercepts=intercepts),
        build(data.sample(frac=1, random_state=0), intercepts=intercepts),
        build(data.assign(x=1e6 * data["x"] + 1e8), intercepts=intercepts),
        build(data.sort_values("trial", kind="stable"), order=None, intercepts=intercepts),
        SequentialLogit(
            2 * data["y"].to_numpy() - 1,
            data[["x"]].to_numpy(),
            LastTrial(),
            list(data["subject"]),
            intercepts,
        ),
    ]
    for model in variants:
        assert_allclose(numbers(model.fit()), expected, rtol=1e-5)
    pd.testing.assert_frame_equal(data, before)


def test_swapping_the_labels_keeps_the_interval():
    y = trials(1, 30)["y"]
    one, other = (SequentialLogit(values, weights=Cumulative()).fit() for values in (y, 1 - y))
    assert one.params["Intercept"] == pytest.approx(-other.params["Intercept"])
    assert_allclose(one.conf_int().loc["b"], other.conf_int().loc["b"], rtol=1e-6)


def test_the_summary_shows_the_coding():
    assert "1 = 'M', 0 = 'H'" in str(SequentialLogit("HMMHHHMHMM").fit().summary())
    assert "1 = 'H', 0 = 'M'" in str(SequentialLogit("HMMHHHMHMM", success="H").fit().summary())


def test_missing_trials(data):
    holes = data.index.isin([5, 6, 90])
    missed = build(data.assign(y=data["y"].mask(holes))).fit()
    assert missed.nobs == 237
    assert build(data[~holes], gaps="missing").fit().llf == pytest.approx(missed.llf)
    assert build(data[~holes]).fit().llf != pytest.approx(missed.llf)
    assert missed.simulate(rng=0)[0].isna().tolist() == holes.tolist()

    with pytest.warns(MissingDataWarning, match="3 trials .* row 5, 6, 90"):
        res = build(data.assign(x=data["x"].mask(holes)), intercepts="common").fit()
    assert_allclose(
        res.params, smf.logit("y ~ x + last", data[~holes]).fit(disp=0).params, rtol=1e-7
    )


def test_blank_lines_are_not_trials(data):
    spaced = data.reindex([*range(50), -1, *range(50, 240), -2])
    assert build(spaced).fit().llf == pytest.approx(build(data).fit().llf)


def test_an_intercept_is_added_unless_spanned(data):
    dummies = pd.get_dummies(data["condition"])
    assert SequentialLogit(data["y"], dummies.add_prefix("in ")).exog_names == ["in a", "in b", "b"]
    assert SequentialLogit(data["y"], data["x"]).exog_names == ["Intercept", "x", "b"]
    with pytest.raises(ValueError, match="two parameters would be named 'b'"):
        SequentialLogit(data["y"], dummies)


def test_sigma_zero_is_the_pooled_fit():
    data = trials(sigma=0, seed=2)
    res, pooled = build(data).fit(), build(data, intercepts="common").fit()
    assert res.params["sigma"] == 0
    assert_allclose(res.bse[:3], pooled.bse, rtol=1e-6)
    assert res.conf_int().loc["sigma", 0] == 0 < res.conf_int().loc["sigma", 1]


def test_random_intercepts_find_the_higher_mode():
    for seed in range(6):
        model = build(
            trials(15, 12, b=0.3, sigma=0.5, decay=1, seed=seed), "y ~ 1", weights=Cumulative()
        )
        res = model.fit()
        assert res.llf >= max(res.fit(f"sigma = {s}").llf for s in np.linspace(0, 2.5, 11)) - 1e-6


def test_separation():
    with pytest.warns(SeparationWarning, match="infinite"):
        res = SequentialLogit("0101010101").fit()
    assert res.params["b"] == -np.inf
    assert res.llf == pytest.approx(0, abs=1e-9)
    assert res.score_test(alternative="less").pvalue == pytest.approx(2 / 252)
    assert res.lr_test().statistic == pytest.approx(20 * np.log(2))
    assert "infinite" in res.wald_test().reason
    assert res.conf_int().loc["b", 0] == -np.inf
    assert_allclose(res.predict(), digits("0101010101"))
    assert "-inf" in str(res.summary())


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
def test_38_of_the_papers_arrangements_are_separated():
    fits = [
        SequentialLogit(np.isin(range(10), ones), weights=Cumulative()).fit()
        for ones in itertools.combinations(range(10), 4)
    ]
    assert sum(np.isinf(res.params["b"]) for res in fits) == 38


def test_firth_maximises_the_penalised_likelihood():
    model = SequentialLogit("0101010101")

    def penalised(params):
        return -model.loglike(params) - np.linalg.slogdet(model.information(params))[1] / 2

    expected = optimize.minimize(penalised, [0, 0], method="Nelder-Mead", options={"xatol": 1e-8}).x
    assert_allclose(model.fit(penalty="firth").params, expected, atol=1e-6)
    with pytest.raises(ValueError, match="common intercept"):
        build(trials()).fit(penalty="firth")


def test_a_collinear_column_is_named(data):
    with pytest.warns(CollinearityWarning, match="'twice'"):
        res = build(data.assign(twice=2 * data["x"]), "y ~ x + twice").fit()
    assert_allclose(res.params.drop("twice"), build(data).fit().params, atol=1e-7)
    assert np.isnan(res.params["twice"])


def test_prediction_for_new_data(data):
    res = build(data, "y ~ scale(x)").fit()
    part = data[data["subject"] == "s01"].iloc[::-1]
    assert_allclose(res.predict(part), res.predict()[part.index])
    future = pd.DataFrame(
        {"subject": "new", "trial": [0, 1], "x": data["x"].mean(), "y": [1, np.nan]}
    )
    a, _, b, _ = res.params
    assert_allclose(res.predict(future, effects="typical"), expit([a, a + b / 2]))
    with pytest.raises(ValueError, match="new data need 'y'"):
        res.predict(future.drop(columns="y"))


def test_random_effects_are_posterior_modes(data):
    res, part = build(data).fit(), data[data["subject"] == "s02"]
    eta, sigma = np.c_[np.ones(40), part[["x", "last"]]] @ res.params[:3], res.params["sigma"]
    mode = optimize.brentq(lambda u: (part["y"] - expit(eta + u)).sum() - u / sigma**2, -5, 5)
    assert res.random_effects["s02"] == pytest.approx(mode)
    assert_allclose(res.predict()[part.index], expit(eta + mode))


def test_simulation_follows_the_likelihood():
    res = SequentialLogit("0010", weights=Cumulative()).fit(constraints="Intercept = 0.4, b = 1.5")
    every = np.array(list(itertools.product([0, 1], repeat=4)))
    chances = np.exp([SequentialLogit(y, weights=Cumulative()).loglike([0.4, 1.5]) for y in every])
    codes = 2 ** np.arange(3, -1, -1)
    drawn = np.bincount((codes @ res.simulate(20_000, rng=0)).astype(int), minlength=16)
    assert stats.chisquare(drawn, 20_000 * chances).pvalue > 1e-3
    # Resamples are the same distribution without the two constant sequences.
    batch = res.model.parts.likelihood.resample(res._fitted.point, 20_000, np.random.default_rng(0))
    drawn = np.bincount((batch.x > 0) @ codes, minlength=16)
    assert stats.chisquare(drawn[1:-1], 20_000 * chances[1:-1] / chances[1:-1].sum()).pvalue > 1e-3


def test_simulation_draws_new_intercepts():
    res = build(trials(4, 50), "y ~ 1").fit(constraints="Intercept = 0, b = 0, sigma = 1")
    rates = res.simulate(1000, rng=0).to_numpy().reshape(4, 50, -1).mean(axis=1)
    chances = expit(stats.norm.ppf(np.linspace(0, 1, 2001)[1:-1]))
    assert rates.var() == pytest.approx(
        chances.var() + (chances * (1 - chances)).mean() / 50, rel=0.08
    )


def test_goodness_of_fit_finds_the_wrong_lag():
    y = (
        SequentialLogit(np.arange(400) % 2, weights=Lag(3))
        .fit(constraints="Intercept = 0, b = 1.5")
        .simulate(rng=0)[0]
    )
    wrong, right = (SequentialLogit(y, weights=Lag(k)).fit() for k in (1, 3))
    check = wrong.goodness_of_fit(n_resamples=199)
    assert check.reject
    assert check.table["pvalue"]["autocorrelation 3"] == 0.01
    assert check.table["observed"]["runs of 1"] == sum(
        len(list(run)) == 1 for _, run in itertools.groupby(y)
    )
    assert not right.goodness_of_fit(n_resamples=199).reject
    table = compare({"wrong": wrong, "right": right})
    assert table.index.tolist() == ["right", "wrong"]
    assert table["aicc"]["right"] == pytest.approx(-2 * right.llf + 4 + 12 / 397)
    assert table["weight"].sum() == pytest.approx(1)


def test_the_kernel(data):
    res = build(data, weights={"one": Lag(1), "slow": Exponential(0.5)}, intercepts="common").fit()
    table = res.kernel(3)
    assert_allclose(
        table["effect"], res.params["slow"] * np.array([1, 0.5, 0.25]) + [res.params["one"], 0, 0]
    )
    assert_allclose(table[["lower", "upper"]].iloc[2], res.conf_int().loc["slow"] / 4)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda d: SequentialLogit([0, 1, 2, 1]), ValueError, "two values, but has 3"),
        (lambda d: SequentialLogit([1, 1, 1]).fit(), ValueError, "constant"),
        (
            lambda d: SequentialLogit("000111", groups=list("aaabbb")).fit(),
            ValueError,
            "constant within every sequence",
        ),
        (lambda d: SequentialLogit([]), ValueError, "at least one trial"),
        (lambda d: SequentialLogit("0110", np.ones(3)), ValueError, "exog has shape"),
        (lambda d: SequentialLogit("0110", groups=[1, 1, None, 2]), ValueError, "missing in row 2"),
        (lambda d: SequentialLogit("0110", success=2), ValueError, "not a value"),
        (lambda d: SequentialLogit("0110", wieghts=None), TypeError, "wieghts"),
        (
            lambda d: SequentialLogit(d["y"], d["x"][1:].reindex(range(1, 241))),
            ValueError,
            "index of exog",
        ),
        (lambda d: build(d, intercepts="fixed"), ValueError, "'random', 'common'"),
        (lambda d: build(d, groups="condition"), ValueError, "tie at trial = 0"),
        (lambda d: build(d, order=None, gaps="missing"), ValueError, "needs order="),
        (lambda d: build(d.assign(trial=d["trial"] * 10**6), gaps="missing"), ValueError, "limit"),
        (lambda d: build(d, "y ~ z"), ValueError, "no column 'z'"),
        (lambda d: build(d.assign(x=np.inf)), ValueError, "'x' is inf in row 0"),
        (lambda d: build(d).fit(method="exact"), ValueError, "method"),
        (lambda d: build(d).fit(cov_type="HC3"), ValueError, "'nonrobust', 'cluster'"),
        (lambda d: build(d).score_test("c = 0"), ValueError, "'Intercept', 'x', 'b', 'sigma'"),
        (lambda d: build(d).score_test(method="boot"), ValueError, "method must be one of"),
        (
            lambda d: build(d).score_test(rule="modified"),
            ValueError,
            "needs information='observed'",
        ),
        (lambda d: build(d).fit(constraints="sigma = -1"), ValueError, "outside"),
    ],
)
def test_bad_input(data, action, error, message):
    with pytest.raises(error, match=message):
        action(data)


def test_a_model_with_no_column_left_is_refused():
    with pytest.raises(ValueError, match="'b' is 0 in every row"):
        SequentialLogit.from_formula("y ~ 0", {"y": [0, 1]}, weights=Lag(3)).fit()
