"""``cov_type="auto"``: inference from the variation between subjects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from binaryseq import Cumulative, Exponential, Lags, SequentialLogit
from tests.data import experiment, public, trials
from tests.studies import subjects
from tests.studies.common import count, stream

DATA = experiment(8, 2, 150).assign(age=lambda d: (d["subject"] - 3) ** 2 / 10)
KEYS = {"groups": ["subject", "session"], "order": "trial"}


def build(formula="y ~ x", data=DATA, **options):
    return SequentialLogit.from_formula(formula, data, **KEYS | options)


def root(matrix):
    sizes, axes = np.linalg.eigh(matrix)
    return axes * np.sqrt(sizes) @ axes.T


def test_the_covariance_is_bell_and_mccaffreys():
    data = DATA.query("trial < 30 + 15 * subject")
    res = build("y ~ x + age", data, intercepts="common").fit()
    p = res.predict().to_numpy()
    design = res.model.exog * np.sqrt(p * (1 - p))[:, None]
    residuals = res.resid.to_numpy() / np.sqrt(p * (1 - p))
    bread = np.linalg.inv(design.T @ design)
    left = np.eye(len(p)) - design @ bread @ design.T
    rows = [np.flatnonzero(data["subject"] == subject) for subject in range(8)]
    weights = [bread @ design[r].T @ np.linalg.inv(root(left[np.ix_(r, r)])) for r in rows]
    parts = np.array([w @ residuals[r] for w, r in zip(weights, rows, strict=True)])
    assert_allclose(res.cov_params(), parts.T @ parts, rtol=1e-3, atol=1e-7)

    # Satterthwaite's degrees of freedom, where the subjects vary no more than the model says.
    j = 2
    maps = np.array([w[j] @ left[r] for w, r in zip(weights, rows, strict=True)])
    most = np.trace(maps @ maps.T) ** 2 / np.square(maps @ maps.T).sum()
    lower, upper = res.conf_int().iloc[j]
    assert most < 4
    assert (upper - lower) / 2 / res.bse.iloc[j] >= stats.t.isf(0.025, most) - 1e-3


def test_with_equal_subjects_the_tests_are_students_and_hotellings():
    # Subjects who have the same stimuli hold equal shares of a logit's information.
    rng, x = np.random.default_rng(0), np.tile([-1.0, 1.0], 9 * 40)
    subject = np.arange(9).repeat(80)
    y = rng.logistic(size=len(x)) < rng.normal(0, 0.5, 9)[subject] * x
    res = SequentialLogit(y, x, None, subject, "common").fit()
    own = res.model.fit(cov_type="nonrobust")
    scores = np.column_stack([np.bincount(subject, res.resid * z) for z in (1, x)])
    each = res.params.to_numpy() + 9 * scores @ own.cov_params().to_numpy()  # one Newton step
    for side in ("two-sided", "less"):
        assert res.wald_test("x1 = 0", alternative=side).pvalue == pytest.approx(
            stats.ttest_1samp(each[:, 1], 0, alternative=side).pvalue, rel=1e-3
        )
    square = 9 * each.mean(axis=0) @ np.linalg.solve(np.cov(each.T), each.mean(axis=0))
    joint = res.wald_test("Intercept = 0, x1 = 0")
    assert (joint.statistic, joint.pvalue) == pytest.approx(
        (square, stats.f.sf(square * 7 / 16, 2, 7)), rel=1e-3
    )
    effect = (res.bse["x1"] / own.bse["x1"]) ** 2
    for name in ("score_test", "lr_test"):
        scaled, plain = (getattr(res, name)("x1 = 0", method=m) for m in ("auto", "asymptotic"))
        assert scaled.pvalue == pytest.approx(stats.f.sf(plain.statistic / effect, 1, 8), rel=1e-3)


@pytest.mark.slow
def test_few_subjects_of_unequal_precision_have_a_bounded_interval():
    data = public("sequences/fruend_plaid")
    options = {"groups": ["observer", "block"], "lapse": True}
    row = (
        SequentialLogit.from_formula("response ~ signed_intensity", data, **options)
        .fit()
        .t_test("b = 0")
    )
    assert (np.abs(row.conf_int() - row.effect) < 5 * row.sd).all()


def test_everything_reported_follows_the_units():
    res = build().fit()
    assert (res.cov_type, res.score_test().source) == ("auto", "t over 8 values of subject")
    assert res.pvalues["b"] == res.score_test().pvalue == res.t_test("b = 0").pvalue
    assert res.pvalues["x"] == pytest.approx(res.wald_test("x = 0").pvalue, rel=1e-9)
    assert res.lr_test().statistic == pytest.approx(res.wald_test().statistic, rel=0.05)
    assert res.model.score_test() == res.score_test()
    cutoffs = res.conf_int(method="wald").diff(axis=1)[1][:3] / 2 / res.bse[:3]
    assert_allclose(cutoffs, stats.t.isf(0.025, 7), rtol=0.03)
    new = {"subject": [0], "session": 0, "trial": 0, "x": 0, "y": [None]}
    ends = res.get_prediction(new, effects="typical").conf_int().iloc[0]
    assert_allclose(stats.logistic.ppf(ends), res.conf_int().loc["Intercept"])
    assert "The independent units are the 8 values of subject" in res.summary().extra_txt
    loaded = pickle.loads(pickle.dumps(res))
    assert (loaded.score_test(), loaded.fit().cov_type) == (res.score_test(), "auto")


def test_the_models_own_numbers_stay_within_reach():
    data = trials(6, 3)
    model = SequentialLogit(data["y"], groups=data["subject"])
    auto, plain = model.fit(), model.fit(cov_type="nonrobust")
    modified = {"information": "observed", "rule": "modified"}
    for options in ({"method": "asymptotic"}, {"method": "exact"}, modified):
        assert auto.score_test(**options) == plain.score_test(**options)
    assert auto.lr_test(method="asymptotic") == plain.lr_test(method="asymptotic")
    assert auto.exact_test() == plain.exact_test()
    assert auto.score_test(method="resample").pvalue >= plain.score_test(method="resample").pvalue


@pytest.mark.parametrize(
    ("formula", "subjects", "options", "units"),
    [
        ("y ~ x", 5, {}, "5 values of subject"),
        ("y ~ x", 4, {}, "8 values of subject:session"),
        ("y ~ x", 2, {}, None),
        ("y ~ x + (1 | subject)", 4, {}, None),
        ("y ~ x + (1 | subject:session)", 8, {}, "8 values of subject"),
        ("y ~ x + (1 | subject:session)", 4, {}, "8 values of subject:session"),
        ("y ~ x + (1 | subject/session)", 8, {"groups": None}, "8 values of subject"),
    ],
)
def test_which_units_are_independent(formula, subjects, options, units):
    res = build(formula, DATA[DATA["subject"] < subjects], **options).fit()
    assert res.wald_test("x = 0", n_resamples=39).source.partition("t over ")[2] == (units or "")
    assert ("sequences alone" in res.summary(n_resamples=39).extra_txt) == (units is None)


def test_what_the_units_cannot_show_comes_from_the_model():
    model = build(
        "y ~ 0 + C(subject)", intercepts="common", weights=None, groups="subject", order=None
    )
    assert_allclose(model.fit().bse, model.fit(cov_type="nonrobust").bse, rtol=1e-3)
    model = build(weights=Lags(9))
    test = model.fit().score_test(n_resamples=99)
    assert test.pvalue == model.fit(cov_type="nonrobust").score_test(n_resamples=99).pvalue
    assert "about them alone" in test.notes[-1]


def test_a_long_memory_has_a_b_for_each_subject():
    cell = subjects.Cell("equal", 40, 100, 0.0, 0.3, 1.0)
    data = subjects.simulate(cell, 0.0, stream(cell))

    def fit(terms, **options):
        keys = {"groups": "subject", "weights": Cumulative()}
        return SequentialLogit.from_formula(f"y ~ {terms}", data, **keys, **options).fit(nodes=1)

    res, written, common = fit("1"), fit("(b || subject)"), fit("1", intercepts="random")
    assert res.params.index.tolist() == ["Intercept", "b", "sd(b | subject)", "sigma"]
    assert abs(res.tvalues["b"]) < 2 < 4 < common.tvalues["b"]  # the common estimate is biased
    assert res.llf == pytest.approx(written.llf, abs=1e-6)
    assert res.score_test().pvalue == pytest.approx(written.score_test().pvalue, rel=1e-4)
    assert res.conf_int().loc["b", 0] == pytest.approx(written.conf_int().loc["b", 0], abs=2e-3)


@pytest.mark.parametrize(
    ("count", "trials", "decay", "slopes"),
    [(5, 30, 0.3, True), (4, 30, 0.3, False), (5, 29, 0.3, False), (5, 30, 0.2, False)],
)
def test_which_designs_have_a_b_for_each_subject(count, trials, decay, slopes):
    y = np.random.default_rng(0).random(count * trials) < 0.5
    model = SequentialLogit(y, None, Exponential(decay), np.arange(count).repeat(trials))
    assert any(name.startswith("sd(b") for name in model.exog_names) == slopes


@pytest.mark.parametrize(
    "cell",
    [
        subjects.Cell("equal", 6, 200, 0.0, 0.6),
        subjects.Cell("unequal", 12, 100, 0.0, 0.6),
        subjects.Cell("covariate between, 5 sessions", 6, 40, 0.0),
    ],
    ids=lambda cell: cell.design,
)
@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.slow
def test_the_level_holds_where_the_models_own_does_not(cell):
    found = {name: n / total for name, (n, total) in count(subjects.case(cell), range(120)).items()}
    assert found.pop("textbook") > 0.12 > max(found.values())  # 3.5 standard errors from 0.05


@pytest.mark.filterwarnings("ignore:With a long memory")
def test_an_estimated_decay_is_tested_between_subjects():
    # Four subjects repeat, and four others alternate a little less.
    cell, rng = subjects.Cell("equal", 4, 200, 0.0), np.random.default_rng(0)
    one, other = (subjects.simulate(cell, b, rng) for b in (1.5, -0.7))
    data = pd.concat([one, other.assign(subject=other["subject"] + 4)], ignore_index=True)
    model = SequentialLogit(data["y"], None, Exponential(), data["subject"], "random")
    res = model.fit()
    for name in ("score_test", "wald_test"):
        test = getattr(res, name)(n_resamples=199)
        assert test.source == "t over 8 sequences"
        assert getattr(res, name)(method="asymptotic").pvalue < 1e-3 < 0.05 < test.pvalue


def test_the_order_of_the_rows_does_not_matter():
    one, other = (build(data=data).fit() for data in (DATA, DATA.sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(one.conf_int(), other.conf_int(), atol=1e-6)


def test_subjects_who_differ_at_lag_1_do_not_seem_to_depend_on_lag_2():
    cell = subjects.Cell("equal", 40, 300, 0.0, 1.0)
    data = subjects.simulate(cell, 0.0, stream(cell))
    res, common = (
        SequentialLogit(data["y"], None, Lags(2), data["subject"], kind).fit()
        for kind in (None, "random")
    )
    assert common.tvalues["b[2]"] > 2.5
    assert not res.score_test("b[2] = 0", alpha=0.01).reject


@pytest.mark.slow
def test_many_lopsided_subjects_who_differ_fail_the_check_and_need_a_random_b():
    rng, count, y = np.random.default_rng(0), 1000, np.zeros((1000, 40))
    level, b, last = rng.normal(1.5, 0.5, count), rng.normal(0.1, 0.8, count), 0.0
    for trial in range(40):
        y[:, trial] = rng.logistic(size=count) < level + b * last
        last = y[:, trial] - 0.5
    groups = np.arange(count).repeat(40)
    common = SequentialLogit(y.ravel(), groups=groups).fit()
    assert "variation" in common.diagnose(n_resamples=19).query("failed").index
    data = {"y": y.ravel(), "subject": groups}
    res = SequentialLogit.from_formula("y ~ (b || subject)", data, groups="subject").fit()
    lower, upper = res.t_test("b = 0").conf_int()[0]
    assert common.params["b"] + 2 * common.bse["b"] < b.mean()
    assert lower < b.mean() < upper
