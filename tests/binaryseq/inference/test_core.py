"""The optimiser, restricted fits, the three tests and the runner."""

import dataclasses
import pickle

import joblib
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import occupancy
from binaryseq import Cumulative, Lag, SequentialLogit, SizeLimitError, Window, compare
from binaryseq.inference.fitting import Constraint, newton
from tests.data import trials

DATA = trials(1, 300)


def fit(formula="y ~ x + stimulus", data=DATA, **options):
    return SequentialLogit.from_formula(formula, data, **options).fit()


def double_well(params, rows):
    x = params[:, 0]
    return -((x**2 - 1) ** 2), (4 * x - 4 * x**3)[:, None], (4 - 12 * x**2)[:, None, None]


@pytest.mark.parametrize(
    ("bounds", "expected"), [(None, [1, -1, 1]), (([-0.5], [30.0]), [1, -0.5, 1])]
)
def test_newton_climbs_away_from_a_minimum_and_stops_at_bounds(bounds, expected):
    start = np.array([[0.01], [-0.2], [25.0]])
    found = newton(
        double_well,
        start,
        np.arange(3),
        constraint=Constraint.none(1),
        bounds=bounds and tuple(map(np.array, bounds)),
        nobs=10,
    )
    assert found.converged.all()
    assert_allclose(found.params[:, 0], expected, atol=1e-8)


@pytest.mark.parametrize("k", [1, 16, 80])
def test_newton_shortens_a_step_that_overshoots_in_every_parameter(k):
    def log_sech(x, rows):
        return -np.log(np.cosh(x)).sum(axis=1), -np.tanh(x), -np.eye(k) / np.cosh(x)[:, None] ** 2

    starts = np.outer([1.5, -1.6], np.ones(k))
    found = newton(log_sech, starts, np.arange(2), Constraint.none(k), None, nobs=10)
    assert found.converged.all()
    assert_allclose(found.params, 0, atol=1e-6)


@pytest.mark.parametrize(
    "hypothesis", ["b = 0.5, x = 2 * stimulus", ([[0, 0, 0, 1], [0, 1, -2, 0]], [0.5, 0])]
)
def test_restricted_fit_and_tests_match_a_glm(hypothesis):
    res = fit()
    glm = sm.GLM(res.model.endog, res.model.exog, sm.families.Binomial())
    restriction = np.array([[0, 0, 0, 1], [0, 1, -2, 0]]), np.array([0.5, 0])
    full, null = glm.fit(tol=1e-12), glm.fit_constrained(restriction, tol=1e-12)
    restricted = res.fit(hypothesis)
    assert_allclose(restricted.params, null.params, atol=1e-7)
    assert_allclose(restricted.bse, null.bse, atol=1e-6)
    assert restricted.aic == pytest.approx(4 - 2 * null.llf)
    score = glm.score(null.params)
    expected = {
        res.lr_test: 2 * (full.llf - null.llf),
        res.wald_test: full.wald_test(restriction, scalar=True).statistic,
        res.score_test: score @ np.linalg.solve(-glm.hessian(null.params), score),
    }
    for test, value in expected.items():
        found = test(hypothesis, method="asymptotic")
        assert (found.statistic, found.pvalue, found.df) == pytest.approx(
            (value, stats.chi2.sf(value, 2), 2), rel=1e-6
        )


def test_one_sided_tests_follow_the_parameter():
    res = fit()
    for test in (res.score_test, res.wald_test, res.lr_test):
        both, greater, less = (
            test("b = -0.5", method="asymptotic", alternative=a).pvalue
            for a in ("two-sided", "greater", "less")
        )
        assert (greater, less) == pytest.approx((both / 2, 1 - both / 2))
    with pytest.raises(ValueError, match="one restriction"):
        res.wald_test("b = 0, x = 0", alternative="greater")
    with pytest.raises(ValueError, match="repeat or contradict"):
        res.wald_test("b = 0, b = 1")


def test_lr_test_against_a_nested_result():
    large = fit(weights={"one": Lag(1), "two": Lag(2)})
    for small, null in (
        (fit("y ~ x", weights=Window(2)), "stimulus = 0, one = two"),
        (large.fit("one = 1"), "one = 1"),
    ):
        test = large.lr_test(small, method="asymptotic")
        assert (test.statistic, test.null) == (pytest.approx(2 * (large.llf - small.llf)), null)
    for other in (fit(weights=Cumulative()), fit("y ~ trial"), large):
        with pytest.raises(ValueError, match="not nested"):
            large.lr_test(other)
    with pytest.raises(ValueError, match="same rows"):
        large.lr_test(fit("y ~ x", DATA[1:]))
    with pytest.raises(ValueError, match="same rows"):
        compare([large, fit("y ~ x", DATA[1:])])


def test_a_test_describes_itself_and_is_frozen():
    test = fit().score_test(n_resamples=99)
    assert "b = 0" in repr(test)
    assert "b = 0" in test._repr_html_()
    assert_allclose(pickle.loads(pickle.dumps(test)).distribution.values, test.distribution.values)
    with pytest.raises(dataclasses.FrozenInstanceError):
        test.pvalue = 0


def test_an_endless_run_is_refused():
    with pytest.raises(SizeLimitError, match="limited to"):
        fit().score_test(method="resample", n_resamples=10**12)


def test_the_seed_is_fixed_unless_given():
    model = SequentialLogit(trials(1, 50, b=0)["y"])
    assert (
        model.score_test().pvalue
        == model.fit().score_test().pvalue
        != model.score_test(rng=1).pvalue
    )


def long_runs(n_jobs):
    res = SequentialLogit(trials(1, 300, b=0)["y"], weights=Cumulative()).fit()
    power = occupancy.power((0.6, 0.4), 0.3, 300, 8, n_simulations=40_000, n_jobs=n_jobs)
    return [*res.score_test(n_jobs=n_jobs).distribution.values, *power]


def test_workers_do_not_change_the_numbers():
    assert long_runs(2) == long_runs(1)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_numbers():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
            found = long_runs(-1)
        assert stream.data
    assert found == long_runs(1)
