"""Panels: a running start, what the intercept takes from the opening, and missed waves."""

import itertools
import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import Cumulative, Exponential, Lags, MissingDataWarning, SequentialLogit
from binaryseq.inference.testing import Fitted
from binaryseq.sequential.core import SequentialParts, planned_study


def panel(n, waves, missing=0.0, b=(1.5,), sigma=1.0, seed=0):
    """Draw a process that has run for 20 waves. Any wave but the first may be missed."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, waves + 20))
    u, y = sigma * rng.normal(size=n), np.zeros(x.shape)
    for t in range(len(b), waves + 20):
        history = (y[:, t - len(b) : t][:, ::-1] - 0.5) @ b
        y[:, t] = rng.logistic(size=n) < x[:, t] + history + u
    y[:, 21:][rng.random((n, waves - 1)) < missing] = np.nan
    keys = {"id": np.arange(n).repeat(waves), "t": np.tile(np.arange(waves), n)}
    return pd.DataFrame(keys | {"x": x[:, 20:].ravel(), "y": y[:, 20:].ravel()})


def build(formula, data, **options):
    keys = {"groups": "id", "order": "t", "start": "running"}
    return SequentialLogit.from_formula(formula, data, **keys | options)


SMALL = panel(12, 7, 0.3)
SMALL.loc[SMALL["t"] == 1, "y"] = SMALL["id"] % 2  # so that every opening is whole
GAPPY = panel(60, 6, 0.2)
COMMON = {"intercepts": "common"}


def enumerated(y, chance, lead):
    """Sum a sequence's likelihood over its missed responses. `chance` is of a 1 at each trial."""
    total, missed = 0.0, np.isnan(y)
    for values in itertools.product([0, 1], repeat=missed.sum()):
        whole = y.copy()
        whole[missed] = values
        p = chance(whole - 0.5)
        total += np.where(whole, p, 1 - p)[..., lead:].prod(axis=-1)
    return total


def lagged(x, weights):
    return np.convolve(x, np.r_[0.0, weights])[: len(x)]


@pytest.mark.parametrize(
    ("options", "own", "kernel", "inverse"),
    [
        ({}, [1.2], [1.2], expit),
        ({"weights": Lags(2)}, [1.2, -0.7], [1.2, -0.7], expit),
        ({"weights": Cumulative()}, [0.4], [0.4] * 7, expit),
        ({"link": "probit"}, [1.2], [1.2], ndtr),
        ({"lapse": True}, [1.2, 0.1], [1.2], lambda eta: 0.1 + 0.8 * expit(eta)),
    ],
)
def test_likelihood_and_forecasts_are_sums_over_the_missed_responses(options, own, kernel, inverse):
    model = build("y ~ x", SMALL, **COMMON, **options)
    params, lead, total, forecasts = np.r_[0.3, 0.8, own], model.parts.spec.lead, 0.0, []
    for _, rows in SMALL.groupby("id"):
        x, y = rows["x"].to_numpy(), rows["y"].to_numpy()

        def chance(whole, x=x):
            return inverse(0.3 + 0.8 * x[: len(whole)] + lagged(whole, kernel))

        total += np.log(enumerated(y, chance, lead))
        ones = [enumerated(np.r_[y[:t], 1], chance, lead) for t in range(lead, 7)]
        forecasts += [one / enumerated(y[:t], chance, lead) for t, one in enumerate(ones, lead)]
    assert model.loglike(params) == pytest.approx(total, abs=1e-9)
    assert_allclose(model.predict(params).dropna(), forecasts)


@pytest.mark.parametrize("slope", [False, True])
def test_random_effects_are_integrated_over_that_sum(slope):
    model = build("y ~ 1 + (1 + b || id)" if slope else "y ~ 1", SMALL)
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    u, v, total = 0.9 * nodes[:, None, None], 0.6 * slope * nodes[:, None], 0.0
    for y in SMALL["y"].to_numpy().reshape(12, 7):
        given = enumerated(y, lambda x: expit(0.3 + 0.5 * x[0] + u + (1.2 + v) * lagged(x, 1)), 1)
        total += np.log(weights @ given @ weights / (2 * np.pi))
    assert model.loglike([0.3, 1.2, 0.5, 0.9, 0.6][: 4 + slope]) == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", COMMON | {"weights": Lags(2), "dependence": "~ x"}),
        ("y ~ x", COMMON | {"link": "cloglog", "lapse": "asymmetric"}),
        ("y ~ x", COMMON | {"weights": {"own": Exponential(), "seen": Lags(1, of="x")}}),
        ("y ~ x", {"lapse": True}),
        ("y ~ 1 + (1 + b | id)", {}),
        ("y ~ 1 + (1 | id) + (1 | t)", {}),
    ],
)
def test_derivatives(formula, options):
    likelihood = build(formula, SMALL, **options).parts.likelihood
    point = np.linspace(0.35, 0.15, likelihood.k)
    fit, (values, scores) = likelihood.at(point), likelihood.contributions(point[None])
    assert_allclose([values.sum(), *scores[0].sum(axis=0)], [*fit.value, *fit.score[0]])

    def both(params):
        moved = likelihood.at(params)
        return np.r_[moved.value, moved.score[0]]

    slopes = approx_fprime(point, both, 1e-4, centered=True)
    assert_allclose(np.vstack([fit.score, fit.hessian[0]]), slopes, atol=2e-3)


@pytest.mark.parametrize(("b", "sigma"), [((3.0,), 0.0), ((2.0,), 1.0), ((2.0, 1.0), 0.0)])
def test_missed_waves_leave_no_bias(b, sigma):
    options = {"weights": Lags(len(b))} | ({} if sigma else COMMON)
    res = build("y ~ x", panel(1500, 7, 0.3, b, sigma), **options).fit()
    own = slice(1, 2 + len(b))
    assert (abs(res.params[own] - [1, *b]) < 3 * res.bse[own]).all()


def test_simulations_pass_through_the_missed_waves():
    data = panel(4000, 3, b=(3.0,), sigma=0.0)
    data.loc[(data["t"] == 1) & (data["id"] % 2 == 0), ["x", "y"]] = np.nan
    res = build("y ~ 1", data, **COMMON).fit()
    drawn = res.simulate(5, rng=0)
    assert drawn.isna().eq(data["y"].isna(), axis=0).all(axis=None)
    after = (data["y"].shift(1).isna() & (data["y"].shift(2) == 1)).to_numpy()
    assert drawn[after].mean(axis=None) == pytest.approx(res.predict()[after].mean(), abs=0.02)


def test_the_intercept_depends_on_initial_values_and_later_means():
    data = panel(150, 4).assign(group=lambda d: d["id"] % 2)
    res = build("y ~ x + group + C(t)", data).fit()
    by_id, later = data.groupby("id"), data[data["t"] > 0]
    rest = later.assign(
        last=by_id["y"].shift() - 0.5,
        opening=by_id["y"].transform("first") - 0.5,
        x0=by_id["x"].transform("first"),
        xbar=later.groupby("id")["x"].transform("mean"),
    )
    formula = "y ~ x + group + C(t) + last + opening + center(x0) + center(xbar)"
    by_hand = SequentialLogit.from_formula(formula, rest, groups="id", weights=None).fit()
    assert list(res.params.index[-5:]) == ["b", "first", "initial(x)", "mean(x)", "sigma"]
    assert_allclose([*res.params, res.llf], [*by_hand.params, by_hand.llf], atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "data", "names"),
    [
        ("y ~ t + I(id % 2)", GAPPY, []),
        ("y ~ t", GAPPY.query("t >= id % 3"), []),
        ("y ~ x + lag(x)", GAPPY, ["initial(x)", "mean(x)"]),
        ("y ~ I(id + t)", panel(20, 4), ["initial(I(id + t))"]),
        ("y ~ x", panel(5, 8), []),
    ],
)
def test_start_terms_are_never_collinear(formula, data, names):
    model = build(formula, data)
    assert model.exog_names[model.exog_names.index("first") + 1 : -1] == names
    assert not model.parts.scaling.collinear.any()


def test_absent_rows_have_their_trend_imputed():
    absent = build("y ~ t + (1 | id)", GAPPY.dropna(), gaps="missing")
    params = [0.2, -0.1, 1.0, 0.5, 0.8]
    whole = build("y ~ t + (1 | id)", GAPPY)
    assert absent.loglike(params) == pytest.approx(whole.loglike(params), abs=1e-6)


def test_an_opening_lasts_until_a_whole_history_is_seen():
    model = SequentialLogit("1.001.10", weights=Lags(2), start="running")
    assert model.predict([0, 1, 1]).isna().tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    ("options", "missed"), [({"drift": True}, 0), ({"weights": Cumulative()}, 4)]
)
def test_a_sequence_ends_where_the_sum_cannot_go_on(options, missed):
    data = panel(15, 22)
    data.loc[data["t"].isin([12, 14, 16, 18, 20]), "y"] = np.nan
    with pytest.warns(MissingDataWarning, match="ends its sequence"):
        res = build("y ~ 1", data, **COMMON, **options).fit()
    assert res.nobs == 15 * (12 + missed - res.model.parts.spec.lead)


def test_firths_penalty_is_refused():
    with pytest.raises(ValueError, match="no missed responses"):
        build("y ~ x", GAPPY, **COMMON).fit(penalty="firth")


def test_a_fit_predicts_plans_and_is_saved():
    res, file = build("y ~ x", GAPPY).fit(), BytesIO()
    assert "sums over" in str(res.summary())
    ahead = pd.concat([GAPPY, GAPPY.query("t == 5").assign(t=6, x=3.0, y=np.nan)])
    assert_allclose(res.predict(ahead)[: len(GAPPY)], res.predict())
    assert res.predict(pd.DataFrame({"x": [0.0]}), effects="typical").item() == pytest.approx(
        expit(res.params["Intercept"])
    )
    assert res.get_margeff().names == ["x", "b"]
    assert planned_study(Fitted(res.model.parts), 90, 5).parts.names == res.model.parts.names
    res.save(file, remove_data=True)
    assert_allclose(pickle.loads(file.getvalue()).predict(ahead), res.predict(ahead))


def test_a_model_saved_without_these_rules_keeps_missed_responses_neutral():
    state = build("y ~ x", GAPPY).parts.state()
    for name in ("missed", "start_terms", "start_note"):
        del state["spec"][name]
    old = SequentialLogit.from_parts(SequentialParts.restore(state))
    x = (GAPPY["y"] - 0.5).fillna(0).groupby(GAPPY["id"])
    rest = GAPPY.assign(last=x.shift(), opening=x.transform("first")).dropna()
    by_hand = SequentialLogit.from_formula(
        "y ~ x + last + opening", rest, groups="id", weights=None
    )
    params = [0.2, 0.9, 1.0, 0.5, 0.8]
    assert old.loglike(params) == pytest.approx(by_hand.loglike(params))


@pytest.mark.parametrize("label", [lambda t: t, lambda t: "w" + t.astype(str), pd.Categorical])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * C(wave)", {}),
        ("y ~ x", {"dependence": "~ C(wave)"}),
        ("y ~ x + (0 + C(wave) | id)", {}),
    ],
)
def test_new_data_may_have_the_opening_waves_own_level(formula, options, label):
    data = panel(80, 5).assign(wave=lambda frame: label((frame["t"] + 1) // 2))
    res = build(formula, data, **options).fit()
    assert res.predict().isna().sum() == 80
    assert_allclose(res.predict(data), res.predict())
    # The opening's covariates count as they were seen, whatever its level.
    same = data.assign(wave=data["wave"].where(data["t"] > 0, data["wave"].iloc[1]))
    assert build(formula, same, **options).fit().llf == pytest.approx(res.llf)
    late = data.assign(wave=data["wave"].where(data["t"] < 4, data["wave"].iloc[0]))
    with pytest.raises(ValueError, match="'wave' has the level"):
        res.predict(late)
