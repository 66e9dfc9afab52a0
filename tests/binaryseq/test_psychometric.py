"""Guess rates, thresholds and just noticeable differences, against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from binaryseq import (
    Exponential,
    ExtrapolationWarning,
    Lags,
    SequentialLogit,
    datasets,
)
from tests.binaryseq.test_experiment import experiment, model

CURVES = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(np.minimum(eta, 50))),
}
KEYS = {"groups": ["subject", "session"], "order": "trial"}


def forced_choice(seed, n=600, guess=0.5, lapse=0.03):
    rng = np.random.default_rng(seed)
    x = rng.choice([0.5, 1, 2, 3, 4, 6], n)
    right = rng.random(n) < guess + (1 - guess - lapse) * special.expit(2 * (x - 2.5))
    return pd.DataFrame({"x": x, "right": 1 * right})


@pytest.mark.parametrize("link", CURVES)
@pytest.mark.parametrize(("guess", "lapse"), [(0.5, True), (0.25, False), (0, True)])
def test_a_guess_rate_against_another_optimiser(link, guess, lapse):
    data = forced_choice(1, guess=guess, lapse=0.04 * lapse)
    options = {"weights": None, "link": link, "guess": guess, "lapse": lapse}
    res = SequentialLogit.from_formula("right ~ x", data, **options).fit()

    def chance(params, x=data["x"]):
        return guess + (1 - guess - sum(params[2:])) * CURVES[link](params[0] + params[1] * x)

    def loss(params):
        return -stats.bernoulli.logpmf(data["right"], chance(params).clip(1e-12, 1 - 1e-12)).sum()

    bounds, rate = [(-30, 30)] * 2 + [(0, 0.45)] * lapse, [0.03] * lapse
    found = (
        optimize.minimize(loss, [-2.5 * s, s, *rate], bounds=bounds, tol=1e-13) for s in (1, 3)
    )
    assert res.llf == pytest.approx(-min(fit.fun for fit in found), abs=1e-5)
    params = res.params.to_numpy()
    assert_allclose(res.predict(), chance(params))
    assert chance(params, res.threshold("x")["estimate"].item()) == pytest.approx(0.75)
    ends = [optimize.brentq(lambda x, f=f: CURVES[link](x) - f, -5, 5) for f in (0.25, 0.75)]
    assert res.jnd("x")["estimate"].item() == pytest.approx(np.ptp(ends) / 2 / params[1])
    assert res.simulate(200, rng=0).mean().mean() == pytest.approx(chance(params).mean(), abs=0.005)
    assert pickle.loads(pickle.dumps(res)).predict().equals(res.predict())


def by_delta(res, function):
    params = res.params.to_numpy()
    slope = optimize.approx_fprime(params, function, 1e-7)
    return function(params), np.sqrt(slope @ res.cov_params().to_numpy() @ slope)


def test_intervals_are_fiellers():
    res = SequentialLogit.from_formula("right ~ x", forced_choice(0), weights=None, guess=0.5).fit()
    for end in res.threshold("x").iloc[0, 2:]:
        contrast = np.array([1, end])
        z = contrast @ res.params / np.sqrt(contrast @ res.cov_params() @ contrast)
        assert abs(z) == pytest.approx(special.ndtri(0.975))
    slopes = res.conf_int(method="wald").loc["x"].to_numpy()
    assert_allclose(res.jnd("x").iloc[0, 2:], np.log(3) / slopes[::-1], 1e-6)
    noise = forced_choice(0).assign(x=np.arange(600) % 7)
    flat = SequentialLogit.from_formula("right ~ x", noise, weights=None).fit()
    assert flat.jnd("x")["ci_upper"].item() == np.inf


def test_a_transformed_stimulus_has_its_threshold_in_its_own_unit():
    data = forced_choice(0)
    res = SequentialLogit.from_formula("right ~ np.log(x)", data, weights=None, guess=0.5).fit()
    expected = by_delta(res, lambda p: np.exp((special.logit(0.6) - p[0]) / p[1]))
    assert_allclose(res.threshold("x", 0.8).iloc[0, :2], expected, 5e-3)
    assert res.threshold("x", 0.8).iloc[0, 0] == pytest.approx(expected[0], rel=1e-4)


def test_the_shift_after_a_response_and_between_conditions():
    data = datasets.two_conditions().data
    formula, keys = "response ~ stimulus * condition", {"groups": "observer", "order": "trial"}
    res = SequentialLogit.from_formula(formula, data, weights=Lags(2), **keys).fit()
    hard, by = (data["condition"] == "hard").mean(), ["condition", "lag(response, 2)"]
    shift = res.threshold("stimulus", 0.5, by="lag(response)", differences=True)
    assert shift.index.tolist() == ["1 - 0"]
    assert_allclose(shift.iloc[0, :2], by_delta(res, lambda p: -p[4] / (p[2] + hard * p[3])), 1e-4)
    both = res.threshold("stimulus", 0.5, by=by, differences=True)
    assert_allclose(both.iloc[1, :2], by_delta(res, lambda p: -p[5] / (p[2] + p[3])), 1e-4)
    widths = res.jnd("stimulus", by="condition", differences=True)
    expected = by_delta(res, lambda p: np.log(3) * (1 / (p[2] + p[3]) - 1 / p[2]))
    assert_allclose(widths.iloc[0, :2], expected, 1e-4)
    one = res.threshold("stimulus", 0.5, at={"condition": "hard", "lag(response, 2)": 1})
    assert_allclose(one.iloc[0], res.threshold("stimulus", 0.5, by=by).iloc[3])


def test_the_shift_allows_for_an_estimated_decay():
    data = experiment((300, 300), b=1.0).eval("seconds = 2 * trial")
    plain, timed = (
        model(data, weights).fit().threshold("x", 0.5, by="lag(y)", differences=True)
        for weights in (Exponential(), Exponential(time="seconds"))
    )
    assert_allclose(timed.iloc[0, :2], plain.iloc[0, :2], 1e-3)


def test_each_subject_has_the_threshold_of_their_own_coefficients():
    data = datasets.psychophysics().data
    formula = "response ~ stimulus + (1 + stimulus | subject) + (1 | subject:session)"
    res = SequentialLogit.from_formula(formula, data, weights=None, **KEYS).fit()
    own = res.group_estimates().set_index(["grouping", "effect", "group"])["estimate"]
    intercepts = own["subject:session", "Intercept"].to_numpy().reshape(-1, 2).mean(axis=1)
    table = res.threshold("stimulus", 0.5, by="subject")
    assert_allclose(table["estimate"], -intercepts / own["subject", "stimulus"], 1e-6)
    assert_allclose(
        res.jnd("stimulus", by="subject")["estimate"], np.log(3) / own["subject", "stimulus"]
    )
    assert len(res.threshold("stimulus", by="subject:session")) == 24
    assert len(res.threshold("stimulus", by="subject", differences=True)) == 11


def test_a_lapse_rate_of_zero_widens_the_interval():
    data, options = forced_choice(2, 300, lapse=0), {"weights": None, "guess": 0.5}
    free, fixed = (
        SequentialLogit.from_formula("right ~ x", data, lapse=lapse, **options).fit()
        for lapse in (True, False)
    )
    assert free.params["lapse"] == 0
    wide, narrow = (res.jnd("x").iloc[0] for res in (free, fixed))
    assert wide["ci_lower"] < narrow["ci_lower"] < narrow["ci_upper"] <= wide["ci_upper"] + 1e-4


def test_the_plot_marks_thresholds_and_splits_by_the_last_outcome():
    data = datasets.psychophysics().data
    res = SequentialLogit.from_formula(
        "response ~ stimulus", data, dependence="~ lag(correct)", **KEYS
    ).fit()
    (ax,) = res.plot_effect("stimulus", by="lag(correct)").axes
    marks = [c.get_segments()[0] for c in ax.collections if c.get_label() == "_threshold"]
    table = res.threshold("stimulus", 0.5, by=["lag(correct)", "lag(response)"])
    assert_allclose([line[0, 0] for line in marks[::2]], table["estimate"])
    assert_allclose([line[:, 0] for line in marks[1::2]], table[["ci_lower", "ci_upper"]])
    assert ax.get_legend().get_texts()[-1].get_text() == "lag(correct) = 1, after 1"
    (ax,) = res.plot_effect("stimulus", threshold=False).axes
    assert "_threshold" not in [c.get_label() for c in ax.collections]


def test_what_has_no_threshold_is_refused():
    data = forced_choice(0).assign(kind=["a", "b"] * 300, day=np.arange(600) // 100)
    res = SequentialLogit.from_formula("right ~ x + kind", data, guess=0.5).fit()
    for arguments, message in (
        (("x", 0.4), "runs from 0.5 to 1"),
        (("kind",), "numeric covariate"),
        (("z",), "not among the covariates"),
        (("x", 0.75, None, "day"), "nothing in the model differs"),
        (("x", 0.75, None, "lag(right, 3)"), "has no weight"),
        (("x", 0.75, {"lag(right)": 2}), "got 2"),
        (("x", 0.75, {"kind": "c"}), "has the level"),
    ):
        with pytest.raises(ValueError, match=message):
            res.threshold(*arguments)
    with pytest.warns(ExtrapolationWarning, match="does not reach 0.5001"):
        assert res.threshold("x", 0.5001)["estimate"].item() < 0.5
    hump = SequentialLogit.from_formula("right ~ x + I(x**2)", data.eval("x = x * (day % 2 - 0.5)"))
    with pytest.raises(ValueError, match="more than once"):
        hump.fit().threshold("x")
    for options in ({"guess": 1}, {"guess": "half"}, {"guess": 0.5, "lapse": "asymmetric"}):
        with pytest.raises(ValueError, match="guess"):
            SequentialLogit.from_formula("right ~ x", data, **options)
