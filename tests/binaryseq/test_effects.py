"""Marginal effects and psychometric curves, against predictions at other values."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from binaryseq import Exponential, SequentialLogit
from tests.data import experiment

DATA = experiment(6, 1, 120).assign(
    f=lambda d: np.array(list("abc"))[d.index % 3], g=lambda d: d.index // 7 % 2
)


def fit(formula, data=DATA, **options):
    return SequentialLogit.from_formula(formula, data, groups="subject", **options).fit()


def change(res, **ends):
    low, high = (res.predict(DATA.assign(**{n: v[j] for n, v in ends.items()})) for j in (0, 1))
    return (high - low).mean()


@pytest.mark.parametrize(
    "terms",
    [
        "rt * x",
        "rt + I(rt**2)",
        "np.log(rt) * f",
        "cr(rt, 3)  - 1",
        "x:rt",
        "b * rt",
        "rt * g + (0 + rt | subject)",
    ],
)
def test_a_slope_goes_through_every_term(terms):
    res = fit(f"y ~ {terms}")
    expected = change(res, rt=(DATA["rt"] - 1e-5, DATA["rt"] + 1e-5)) / 2e-5
    assert res.get_margeff().summary_frame().loc["rt", "dy/dx"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("terms", "name", "ends"),
    [
        ("x + f", "f[T.c]", {"f": "ac"}),
        ("x * C(f, Treatment('b'))", "C(f, Treatment('b'))[T.c]", {"f": "bc"}),
        ("x * g", "g", {"g": (0, 1)}),
        ("I(rt > 1) * x", "I(rt > 1)[T.True]", {"rt": (0.5, 2)}),
    ],
)
def test_a_level_is_set_against_the_reference(terms, name, ends):
    res = fit(f"y ~ {terms}")
    found = res.get_margeff(dummy=True).summary_frame()
    assert found.loc[name, "dy/dx"] == pytest.approx(change(res, **ends), rel=1e-5)


def test_the_history_has_one_effect_and_a_loaded_fit_the_same_ones():
    res = fit("y ~ x * f + np.log(rt)", dependence="~ f")
    found, p = res.get_margeff().summary_frame(), res.predict()
    b = res.params["b:Intercept"] + DATA["f"].map(lambda f: res.params.get(f"b:f[T.{f}]", 0.0))
    assert found.index.tolist() == ["f[T.b]", "f[T.c]", "x", "np.log(rt)", "b"]
    assert found.loc["b", "dy/dx"] == pytest.approx((p * (1 - p) * b).mean())
    assert_allclose(pickle.loads(pickle.dumps(res)).get_margeff().summary_frame(), found, atol=1e-6)


def drawn(figure):
    (ax,) = figure.axes
    points = [part.get_offsets() for part in ax.collections if len(part.get_offsets()) > 1]
    return [line.get_xydata() for line in ax.lines[:2]], points[:2]


@pytest.fixture
def plt():
    pytest.importorskip("matplotlib").use("Agg")
    yield (pyplot := pytest.importorskip("matplotlib.pyplot"))
    pyplot.close("all")


@pytest.mark.parametrize("options", [{}, {"weights": Exponential(0.7), "intercepts": "random"}])
def test_subjects_who_favour_a_response_do_not_part_the_curves_or_points(plt, options):
    rng = np.random.default_rng(0)
    x, subject = rng.integers(-2, 3, 8000), np.arange(8000) // 400
    data = {
        "x": x,
        "subject": subject,
        "y": rng.logistic(size=8000) < x + rng.normal(size=20)[subject],
    }
    model = SequentialLogit.from_formula("y ~ x", data, groups="subject", **options)
    curves, points = drawn(model.fit(constraints="b = 0").plot_effect("x"))
    assert_allclose(*curves)
    assert abs((points[1] - points[0])[:, 1].mean()) < 0.03


@pytest.mark.parametrize(("terms", "options"), [("b * x", {}), ("x * lag(y)", {"weights": None})])
def test_curves_are_the_models_own_after_each_response(plt, terms, options):
    res = fit(f"y ~ {terms}", intercepts="common", **options)
    for last, curve in enumerate(drawn(res.plot_effect("x"))[0]):
        new = {"subject": np.arange(120) // 2, "x": curve[:, 0].repeat(2), "y": last}
        assert_allclose(curve[:, 1], res.predict(new)[1::2])


def test_points_are_of_the_condition_in_the_title(plt):
    data = DATA.assign(subject=0)
    res, last = fit("y ~ x * f", data), data["y"].shift()
    for level, at in (("a", None), ("c", {"f": "c"})):
        (curve, _), points = drawn(figure := res.plot_effect("x", at=at))
        shares = data[(data["f"] == level) & (last == 0)].groupby("x")["y"].mean()
        assert_allclose(points[0], shares.reset_index())
        assert f"f = {level}" in " ".join(
            figure.axes[0].get_title(loc) for loc in ("left", "center")
        )
    own = res.params
    eta = own["Intercept"] + own["f[T.c]"] + curve[:, 0] * (own["x"] + own["x:f[T.c]"])
    assert_allclose(curve[:, 1], expit(eta - own["b"] / 2))
