"""Random terms, lapses and drift, against the same likelihoods written out with dense matrices."""

import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import (
    Cumulative,
    Exponential,
    IdentificationWarning,
    Lag,
    Lags,
    LastTrial,
    SequentialLogit,
    Streak,
    Window,
)
from tests.data import experiment
from tests.studies import subjects

DATA = experiment(6, 2, 30, lapse=0.04)
# Unequal lengths, missed trials, and rows in no order.
RAGGED = DATA.query("trial < 18 + 2 * subject + session").sample(frac=1, random_state=0)
RAGGED = RAGGED.assign(y=RAGGED["y"].mask(RAGGED.index % 17 == 3))
KEYS = {"groups": ["subject", "session"], "order": "trial"}
MODELS = {
    "slopes": ("y ~ x + (1 + x + b | subject)", {}),
    "apart": ("y ~ x + (1 + b || subject)", {}),
    "nested": ("y ~ x + (1 + b | subject/session)", {}),
    "crossed": ("y ~ x + (1 + b | subject) + (1 | trial)", {}),
    "decay": ("y ~ x + (1 + b | subject)", {"weights": Exponential()}),
    "drift": ("y ~ x", {"drift": True, "intercepts": "common"}),
    "drift, intercepts": ("y ~ x + (1 | subject)", {"drift": True}),
    "drift, slopes, lapses": ("y ~ x + (1 + b | subject)", {"drift": True, "lapse": True}),
    "drift, crossed": ("y ~ x + (1 | subject) + (1 | trial)", {"drift": True}),
    "three drifts": ("y ~ x + (1 | subject)", {"drift": ["x", "Intercept", "b"]}),
    "drifting b, decay": ("y ~ x + (1 | subject)", {"drift": ["b"], "weights": Exponential()}),
    "guess, slopes": ("y ~ x + (1 + x | subject)", {"guess": 0.25}),
    "guess, lapses, drift": ("y ~ x + (1 | subject)", {"guess": 0.25, "lapse": True, "drift": "x"}),
    "lapses, slopes": ("y ~ x + (1 + x | subject)", {"lapse": "asymmetric"}),
    "lapses, decay": ("y ~ x + (0 + b | subject)", {"lapse": True, "weights": Exponential()}),
}
EXACT = {
    "lapses": ("y ~ x", {"lapse": "asymmetric", "intercepts": "common"}),
    "lapses, intercepts": ("y ~ x", {"lapse": True}),
    "guess": ("y ~ x", {"guess": 0.25, "intercepts": "common"}),
    "guess, intercepts": ("y ~ x", {"guess": 0.25, "link": "probit"}),
    "running": ("y ~ x", {"start": "running"}),
}


def build(name, data=RAGGED):
    formula, options = (MODELS | EXACT)[name]
    model = SequentialLogit.from_formula(formula, data, **KEYS, **options)
    return model.from_parts(model.parts.with_nodes(1)) if name in MODELS else model


def point(model):
    usual = {"sd": 0.6, "sigma": 0.7, "corr": 0.25, "rho": 0.96, "lapse": 0.03, "x": 1.2}
    kinds = (name.partition("(")[0].partition("_")[0] for name in model.exog_names)
    values = [usual.get(kind, 0.4) * (1 + j / 400) for j, kind in enumerate(kinds)]
    return pd.Series(values, model.exog_names)


def written_out(params, data):
    """Give the trials, their logits, the covariance of their shifts, and the two lapse rates."""
    data = data.sort_values(["subject", "session", "trial"])
    by_sequence = (data["y"] - 0.5).fillna(0).groupby([data["subject"], data["session"]])
    decay = params.get("decay", 0)
    b = by_sequence.transform(lambda x: x.ewm(alpha=1 - decay).sum().shift(fill_value=0))
    data = data.assign(b=b, Intercept=1.0).dropna()

    def same(grouping):
        codes = data.groupby(grouping.split(":")).ngroup().to_numpy()
        return codes[:, None] == codes

    apart = np.abs(np.subtract.outer(*[data["trial"].to_numpy()] * 2))
    shared = np.zeros(apart.shape)
    for column, own in {"Intercept": "", "x": "(x)", "b": "(b)"}.items():
        scaled = params.get(f"drift{own}", 0.0) * data[column]
        rho = params.get(f"rho{own}", 0)
        shared += np.outer(scaled, scaled) * rho**apart * same("subject:session")
    for name in params.index[params.index.str.contains(" | ", regex=False)]:
        effects, grouping = name[name.index("(") + 1 : -1].split(" | ")
        columns = [data[e] * params[f"sd({e} | {grouping})"] for e in effects.split(", ")]
        product = np.outer(columns[0], columns[-1]) * same(grouping)
        shared += params[name] * (product + product.T) if len(columns) > 1 else product
    eta = (data[["Intercept", "x", "b"]] @ params[:3]).to_numpy()
    rates = [params.get(f"lapse_{end}", params.get("lapse", 0)) for end in ("low", "high")]
    return data, eta, shared, [params.get("guess", rates[0]), rates[1]]


def chance(eta, rates):
    return rates[0] + (1 - sum(rates)) * expit(eta)


def dense_laplace(params, data):
    """Give the log-likelihood, and each trial's logit and its variance at the mode."""
    data, eta, shared, rates = written_out(params, data)
    sizes, axes = np.linalg.eigh(shared)
    root, y = (axes * np.sqrt(np.abs(sizes)))[:, sizes > 1e-10], data["y"].to_numpy()
    u = np.zeros(root.shape[1])
    for _ in range(60):
        p = chance(eta + root @ u, rates)
        slope = (1 - sum(rates)) * stats.logistic.pdf(eta + root @ u)
        precision = np.eye(len(u)) + root.T * (slope**2 / (p * (1 - p))) @ root
        u += np.linalg.solve(precision, root.T @ ((y - p) * slope / (p * (1 - p))) - u)
    value = stats.bernoulli.logpmf(y, p).sum() - u @ u / 2 - np.linalg.slogdet(precision)[1] / 2
    variance = (root * np.linalg.solve(precision, root.T).T).sum(axis=1)
    return value, *(pd.Series(part, data.index) for part in (eta + root @ u, variance))


@pytest.mark.parametrize("name", MODELS)
def test_the_likelihood_is_laplaces(name):
    model = build(name)
    params = point(model)
    known = pd.Series({**params, **({"guess": 0.25} if "guess" in name else {})})
    assert model.loglike(params) == pytest.approx(dense_laplace(known, RAGGED)[0], abs=1e-7)
    assert len(model.loglikeobs(params)) == (
        12 if name == "drift" else 1 if "crossed" in name else 6
    )


@pytest.mark.parametrize("name", MODELS | EXACT)
def test_derivatives(name):
    model = build(name)
    params = point(model).to_numpy()
    each = np.atleast_2d(approx_fprime(params, model.loglikeobs, centered=True))
    assert_allclose(model.score_obs(params), each, atol=2e-5)
    hessian = approx_fprime(params, model.score, centered=True)
    assert_allclose(model.hessian(params), hessian, atol=5e-3, rtol=1e-3)


def test_lapses_with_random_intercepts_are_integrated():
    model = build("lapses, intercepts")
    params = point(model)
    data, eta, _, rates = written_out(params, RAGGED)

    def marginal(group):
        def density(u):
            p = chance(group["eta"].to_numpy() + params["sigma"] * u, rates)
            return np.where(group["y"], p, 1 - p).prod() * np.exp(-u * u / 2) / np.sqrt(2 * np.pi)

        return np.log(integrate.quad(density, -8, 8, epsabs=0)[0])

    expected = [marginal(g) for _, g in data.assign(eta=eta).groupby(["subject", "session"])]
    assert_allclose(model.loglikeobs(params), expected, atol=1e-5)


@pytest.mark.parametrize("lapse", [True, "asymmetric"])
@pytest.mark.parametrize("seed", range(4))
def test_lapses_against_another_optimiser(lapse, seed):
    cell = subjects.Cell("lapses", 1, 400, 0.5)
    data = subjects.simulate(cell, cell.b, np.random.default_rng(seed))
    data["last"] = (data["y"] - 0.5).shift(fill_value=0)
    res = SequentialLogit.from_formula("y ~ x", data, lapse=lapse).fit()
    design, rates = np.c_[np.ones(400), data["x"], data["last"]], len(res.params) - 3

    def loss(params):
        p = chance(design @ params[:3], params[[3, -1]])
        return -np.log(np.where(data["y"], p, 1 - p) + 1e-300).sum()

    bounds = [(-30, 30)] * 3 + [(0, 0.45)] * rates
    starts = ([0, slope, 0] + [rate] * rates for slope in (1, 4) for rate in (0.01, 0.15))
    found = [optimize.minimize(loss, s, bounds=bounds, tol=1e-13) for s in starts]
    best = min(found, key=lambda fit: fit.fun)
    assert res.llf == pytest.approx(-best.fun, abs=1e-6)
    assert_allclose(res.params, best.x, atol=2e-3)


def test_no_lapses_is_an_estimate():
    data = experiment(1, 1, 400).assign(
        y=lambda d: d["y"].where(d["x"].abs() < 3, 1 * (d["x"] > 0))
    )
    res, plain = (
        SequentialLogit.from_formula("y ~ x", data, lapse=on).fit() for on in (True, False)
    )
    assert (res.params["lapse"], res.pvalues["lapse"]) == (0, 0.5)
    assert_allclose([*res.params[:3], *res.bse[:3]], [*plain.params, *plain.bse], rtol=1e-4)
    assert "lapse = 0" in res.notes[0]
    assert res.lr_test(plain).null == "lapse = 0"


@pytest.mark.parametrize("name", ["slopes", "nested", "drift, intercepts", "lapses, slopes"])
@pytest.mark.slow
def test_no_other_start_climbs_higher(name):
    model, rng = build(name, DATA), np.random.default_rng(0)
    res = model.fit()
    assert res.converged
    for _ in range(3):
        start = point(model) * rng.uniform(0.3, 1.02, len(res.params))
        assert model.fit(start).llf < res.llf + 1e-4


def test_boundaries_are_estimates_and_are_named():
    one = experiment(1, 1, 80)
    copies = pd.concat([one.assign(subject=j) for j in range(6)], ignore_index=True)
    res = SequentialLogit.from_formula("y ~ x + (1 + b | subject)", copies).fit()
    assert res.params[3:].tolist() == [0, 0, 0]
    assert res.llf == pytest.approx(6 * SequentialLogit(one["y"], one["x"]).fit().llf)
    assert "sd(b | subject) = 0" in " ".join(res.notes)
    assert (res.bse[:3] > 0).all()

    # Two kinds of subject, so the two effects lie on a line.
    rng, kind = np.random.default_rng(0), np.repeat([-1, 1] * 3, 80)
    noise = np.tile(rng.logistic(size=80), 6)
    copies["y"] = 1 * (noise < kind + (1 + 0.7 * kind) * copies["x"])
    res = SequentialLogit.from_formula("y ~ x + (1 + x | subject)", copies).fit()
    assert res.params["corr(Intercept, x | subject)"] == 1
    assert "corr(Intercept, x | subject) = 1" in " ".join(res.notes)
    assert np.linalg.det(res.cov_re) == pytest.approx(0, abs=1e-12)
    assert "corr(Intercept, x | subject)" in str(res.summary())


def test_one_random_intercept_is_the_default_model():
    default = SequentialLogit.from_formula("y ~ x", DATA, groups="subject").fit()
    res = SequentialLogit.from_formula("y ~ x + b + (1 | subject)", DATA).fit()
    assert_allclose([*res.params, *res.bse], [*default.params, *default.bse], rtol=1e-6)
    assert_allclose(
        pd.DataFrame(res.random_effects).loc["Intercept"], default.random_effects, atol=1e-7
    )
    assert_allclose(res.cov_re, [[default.params["sigma"] ** 2]], rtol=1e-6)


def test_the_units_of_a_covariate_do_not_matter():
    one, other = (build("slopes", DATA.assign(x=DATA["x"] * unit)).fit() for unit in (1, 1e4))
    units = np.where(one.params.index.isin(["x", "sd(x | subject)"]), 1e4, 1)
    assert_allclose(other.params * units, one.params, atol=1e-4)
    assert_allclose(other.predict(), one.predict(), atol=1e-5)


@pytest.mark.parametrize("name", ["slopes", "nested", "crossed", "decay", "lapses, slopes"])
def test_predictions_use_each_groups_effects(name):
    model = build(name)
    params = point(model)
    rates, eta = written_out(params, RAGGED)[3], dense_laplace(params, RAGGED)[1]
    assert_allclose(model.predict(params)[eta.index], chance(eta, rates), atol=1e-7)
    assert_allclose(model.predict(params, RAGGED), model.predict(params))
    data, eta, _, _ = written_out(params, RAGGED)
    assert_allclose(model.predict(params, effects="typical")[data.index], chance(eta, rates))


@pytest.mark.parametrize("name", ["nested", "drift, intercepts"])
def test_a_new_subject_is_learnt_from_earlier_trials_only(name):
    model = build(name)
    params, new = point(model), DATA.query("subject == 1 and session == 0").assign(subject=99)
    found = model.predict(params, new)
    later = new.assign(y=np.where(new["trial"] < 20, new["y"], 1 - new["y"]))
    assert_allclose(model.predict(params, later)[:21], found[:21])
    assert found.iloc[0] == pytest.approx(model.predict(params, new, effects="typical").iloc[0])
    # The filter is close to the mode given those trials; a sure trial at x = 20 tells nothing.
    ahead = new[:26].assign(x=np.r_[new["x"][:25], 20], y=np.r_[new["y"][:25], 1])
    if name.startswith("drift"):
        exact = dense_laplace(params, ahead)[1].iloc[-1] - params["x"] * (20 - new["x"].iloc[25])
        assert found.iloc[25] == pytest.approx(expit(exact), abs=0.03)


def test_the_drifts_path_and_band():
    model = build("drift, intercepts")
    params = point(model)
    res = model.fit(constraints=params.to_dict(), cov_type="nonrobust")
    data, (_, eta, variance) = written_out(params, RAGGED)[0], dense_laplace(params, RAGGED)
    path = res.drift_path().loc[data.index]
    assert_allclose(path["estimate"], eta - data[["x", "b"]] @ params[["x", "b"]], atol=1e-7)
    assert_allclose(path["se"] ** 2, variance, atol=1e-7)


def test_the_band_covers_a_true_drift_and_b_is_not_fooled():
    rng, covered, estimates = np.random.default_rng(0), [], []
    for _ in range(12):
        truth = subjects.wandering("0.995", (1, 1500), rng)[0]
        y = rng.logistic(size=1500) < truth
        res = SequentialLogit(y, drift=True).fit()
        covered.append(res.drift_path().eval("ci_lower < @truth < ci_upper").mean())
        estimates.append([res.params["b"], SequentialLogit(y).fit().params["b"]])
    assert 0.88 < np.mean(covered) < 0.99
    assert abs(np.mean(estimates, axis=0)[0]) < 0.1 < np.mean(estimates, axis=0)[1]


def test_shrunken_estimates():
    model = build("nested")
    params = point(model)
    table = model.fit(constraints=params.to_dict(), cov_type="nonrobust").group_estimates()
    _, eta, variance = dense_laplace(params, RAGGED)
    first = RAGGED.query("trial == 0").dropna().set_index(["subject", "session"], drop=False)
    rows = RAGGED.query("trial == 0").dropna().index  # their history is 0
    own = table.query("grouping == 'subject:session' and effect == 'Intercept'").set_index("group")
    own = own.loc[first.index.tolist()]
    assert_allclose(own["estimate"], eta[rows] - params["x"] * first["x"].to_numpy(), atol=1e-7)
    assert_allclose(own["se"] ** 2, variance[rows], atol=1e-7)
    fitted = model.fit().group_estimates().query("grouping == 'subject' and effect == 'b'")
    assert (
        (fitted["ci_lower"] < fitted["estimate"]) & (fitted["estimate"] < fitted["ci_upper"])
    ).all()


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "name", ["slopes", *slow("nested", "decay", "drift, slopes, lapses"), *EXACT]
)
def test_simulations_have_a_mean_score_of_zero(name):
    model = build(name, DATA)
    params = point(model)
    res = model.fit(constraints=params.to_dict(), cov_type="nonrobust")
    likelihood = model.parts.likelihood
    x = likelihood.simulate(model.parts.scaling.inward @ params, 300, np.random.default_rng(1))
    scores = likelihood.like(x).at(model.parts.scaling.inward @ params).score
    assert np.abs(stats.ttest_1samp(scores, 0).statistic).max() < 4
    assert res.simulate(3, rng=0).shape == (len(DATA), 3)


@pytest.mark.parametrize("name", ["nested", *slow("drift, slopes, lapses"), "running"])
def test_saving(name):
    res, file = build(name).fit(), BytesIO()
    new = pd.concat([RAGGED[:60], RAGGED[:60].assign(subject=lambda d: d["subject"] + 50)])
    res.save(file, remove_data=True)
    for loaded in (pickle.loads(pickle.dumps(res)), pickle.loads(file.getvalue())):
        assert_allclose(loaded.bse, res.bse)
        pd.testing.assert_frame_equal(
            *(r.get_prediction(new).summary_frame() for r in (loaded, res))
        )
        pd.testing.assert_frame_equal(loaded.group_estimates(), res.group_estimates())
    assert str(loaded.summary()) == str(res.summary())


@pytest.mark.parametrize(
    "weights", [Streak(2), Lags(2), {"own": Cumulative(), "seen": Lag(1, of="x")}], ids=repr
)
@pytest.mark.filterwarnings("ignore:With a long memory")
def test_any_scheme_can_vary_and_be_tested(weights):
    key = "seen + own" if isinstance(weights, dict) else "b"
    model = SequentialLogit.from_formula(
        f"y ~ x + (1 + {key} || subject)", DATA, weights=weights, **KEYS
    )
    res = model.fit()
    assert set(res.cov_re) == set(res.params.index) - {"x", *res.params.filter(like="sd(").index}
    tests = [test() for test in (res.score_test, res.lr_test, res.wald_test)]
    assert all(0 < test.pvalue < 1 for test in tests)
    assert res.simulate(rng=0).notna().all(axis=None)


def test_a_slope_that_does_not_vary_is_tested_by_a_mixture():
    data = experiment(12, 1, 150)
    large, small = (
        SequentialLogit.from_formula(f"y ~ x + ({t} | subject)", data).fit() for t in ("1 + b", "1")
    )
    test = large.lr_test(small)
    assert test.statistic == pytest.approx(2 * (large.llf - small.llf), abs=0.1)
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, [1, 2]).mean())
    assert large.pvalues["sd(b | subject)"] == pytest.approx(test.pvalue, rel=1e-4)
    for end in large.conf_int().loc["sd(b | subject)"]:
        assert large.lr_test({"sd(b | subject)": end}, method="asymptotic").statistic > 3.8
    with pytest.raises(ValueError, match="not nested"):
        small.lr_test(large)


def test_a_running_start_is_wooldridges_model():
    panel = subjects.simulate(subjects.Cell("panel", 1000, 5, 2.0), 2.0, np.random.default_rng(0))
    res = SequentialLogit(panel["y"], groups=panel["subject"], start="running").fit()
    x = (panel["y"] - 0.5).groupby(panel["subject"])
    rest = panel.assign(last=x.shift(), opening=x.transform("first")).dropna()
    by_hand = SequentialLogit.from_formula(
        "y ~ last + opening", rest, groups="subject", weights=None
    ).fit()
    assert_allclose([*res.params, res.llf], [*by_hand.params, by_hand.llf], atol=1e-5)
    assert res.conf_int(method="wald").loc["b"].tolist() == pytest.approx([2, 2], abs=0.45)
    assert res.predict().isna().sum() == 1000
    assert (res.simulate(rng=0)[0] == panel["y"])[::5].all()


@pytest.mark.parametrize(
    ("weights", "given"), [(LastTrial(), 1), (Window(3), 3), (Lags(2), 2), (Cumulative(), 7)]
)
def test_a_running_start_gives_up_the_trials_that_look_back_before_it(weights, given):
    model = SequentialLogit.from_formula("y ~ x", DATA, weights=weights, start="running", **KEYS)
    assert model.nobs == 12 * (30 - given)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | trial)", {}, "name the sequences in groups="),
        ("y ~ x + (1 | subject) + (b | subject)", KEYS, "'Intercept' varies twice"),
        ("y ~ x + (1 | person)", KEYS, "no column 'person'"),
        ("y ~ x + (1 + z | subject)", KEYS, "no column 'z'"),
        ("y ~ x + 1 | subject", KEYS, "stands alone in brackets"),
        ("y ~ x * (1 | subject)", KEYS, "stands alone in brackets"),
        ("y ~ x + (1 | subject + session)", KEYS, "after the bar come columns"),
        ("y ~ x + (I(b**2) | subject)", KEYS, "stands alone or in an interaction"),
        ("y ~ x + (1 | subject:session:trial)", KEYS, "more trials than groups"),
        ("y ~ x + (1 | subject)", KEYS | {"intercepts": "common"}, "contradicts"),
        ("y ~ x", KEYS | {"drift": True, "weights": Cumulative()}, "long memory"),
        ("y ~ x", KEYS | {"drift": True, "weights": Exponential(0.9)}, "long memory"),
        ("y ~ x", KEYS | {"drift": True, "weights": Exponential()}, "long memory"),
        ("y ~ 1", KEYS | {"lapse": True}, "needs a covariate"),
        ("y ~ x", KEYS | {"lapse": 0.02}, "lapse = 0.02"),
        ("y ~ x", KEYS | {"start": "steady"}, "start must be one of"),
        ("y ~ x + (C(trial) | subject)", KEYS, "limited to 12 random effects"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        SequentialLogit.from_formula(formula, DATA, **options)


def test_lapses_with_two_stimuli_warn():
    with pytest.warns(IdentificationWarning, match="only two values"):
        SequentialLogit.from_formula("y ~ np.sign(x)", experiment(1, 1, 300), lapse=True).fit()


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("I(x * ((x > 1) | (rt > 1)))", ["Intercept", "I(x * ((x > 1) | (rt > 1)))", "b", "sigma"]),
        ("(1|subject) + x - 1", ["x", "b", "sd(Intercept | subject)"]),
        ("x + (1 | Q('subject')) - 1", ["x", "b", "sd(Intercept | subject)"]),
        ("0 + b + x + (b - 1 | subject)", ["x", "b", "sd(b | subject)"]),
        ("(0 + rt:b | subject)", ["Intercept", "b", "sd(b:rt | subject)"]),
    ],
)
def test_formulas_as_they_are_typed(terms, names):
    assert SequentialLogit.from_formula(f"y ~ {terms}", DATA, **KEYS).exog_names == names
