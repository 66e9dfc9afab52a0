"""Several schemes, of which some have parameters to estimate, against grids of fixed ones."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from binaryseq import (
    CollinearityWarning,
    Exponential,
    LastTrial,
    Parameter,
    SeparationWarning,
    SequentialLogit,
    WeightScheme,
)
from occupancy import Occupancy

TWO = {"fast": Exponential(), "slow": Exponential()}
DECAY = Exponential.parameters["decay"]
GRID = 0.0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.97, 1.0


class Geometric(WeightScheme):
    """The same weights as `Exponential`, under another name."""

    parameters = {"ratio": Parameter(0, 1, grid=[0.1, 0.8, 0.95])}  # noqa: RUF012

    def history(self, x):
        return lfilter([1], [1, -self.ratio], x)


def two_scales(seed=0, subjects=10, n=100, b=(1.2, -0.35)):
    rng, y, history = np.random.default_rng(seed), np.zeros((subjects, n)), np.zeros((subjects, 2))
    for trial in range(n):
        y[:, trial] = rng.logistic(size=subjects) < history @ b
        history = history * [0.2, 0.9] + y[:, [trial]] - 0.5
    subject, trial = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"subject": subject, "trial": trial, "y": y.ravel()})


DATA = two_scales()


def fit(weights, data=DATA, **options):
    keys = {"groups": "subject", "intercepts": "common"}
    return SequentialLogit.from_formula("y ~ 1", data, weights=weights, **keys).fit(**options)


def logit(decays, data=DATA):
    """Fit fixed decays by statsmodels, from columns that are built here."""
    before = (data["y"] - 0.5).groupby(data["subject"]).shift(fill_value=0.0)
    before = before.to_numpy().reshape(data["subject"].nunique(), -1)
    columns = [lfilter([1], [1, -decay], before).ravel() for decay in decays]
    return sm.Logit(data["y"], sm.add_constant(np.column_stack(columns))).fit(disp=0)


@pytest.mark.parametrize("b", [(1.2, -0.35), (0.6, 0.15)])
@pytest.mark.parametrize("seed", range(3))
def test_two_decays_reach_the_maximum_with_the_smaller_first(seed, b):
    data = two_scales(seed, b=b)
    res = fit(TWO, data)
    decays = res.params[["fast.decay", "slow.decay"]]
    assert res.converged
    assert decays.is_monotonic_increasing
    assert res.llf >= max(logit(pair, data).llf for pair in itertools.combinations(GRID, 2))
    assert_allclose(res.params.iloc[:3], logit(decays, data).params, atol=1e-6)


def test_schemes_of_different_kinds_that_agree_at_their_typical_values():
    assert Geometric.parameters["ratio"].typical == DECAY.typical
    assert fit({"a": Exponential(), "b": Geometric()}).llf == pytest.approx(fit(TWO).llf, abs=1e-6)


@pytest.mark.parametrize("order", [("fixed", "free"), ("free", "fixed")])
def test_an_estimated_decay_beside_one_that_is_fixed_at_the_typical_value(order):
    schemes = {"fixed": Exponential(DECAY.typical), "free": Exponential()}
    res = fit({key: schemes[key] for key in order})
    assert res.llf >= max(logit([DECAY.typical, decay]).llf for decay in GRID)
    assert res.llf == pytest.approx(logit([DECAY.typical, res.params["free.decay"]]).llf)
    nested = res.lr_test(fit({"free": Exponential()}), method="asymptotic")
    assert nested.null == "fixed = 0"


def test_a_constraint_may_put_the_larger_decay_first():
    res = fit(TWO, constraints="fast.decay = 0.9")
    assert res.params["slow.decay"] < 0.9
    assert res.llf >= max(logit([0.9, decay]).llf for decay in GRID)


@pytest.mark.parametrize("start", ["fresh", "running"])
def test_two_decays_of_detection(start):
    data = two_scales(subjects=60, n=20)
    data["y"] *= data["subject"] < 45

    def survey(fast, slow):
        options = {"site": "subject", "order": "trial", "start": start}
        return Occupancy("y ~ 1", data, weights={"fast": fast, "slow": slow}, **options).fit()

    res = survey(Exponential(), Exponential())
    assert np.isfinite(res.params).all()
    for fast, slow in itertools.combinations(GRID[1::2], 2):
        if start == "fresh":
            fixed = survey(Exponential(fast), Exponential(slow))
        else:  # under fixed schemes a running start would sum over more of the unseen visits
            fixed = res.fit(f"p:fast.decay = {fast}, p:slow.decay = {slow}")
        assert res.llf >= fixed.llf


def test_fixed_duplicates_are_still_collinear():
    weights = {"free": Exponential(), "last": LastTrial()}
    with pytest.warns(CollinearityWarning, match="column for 'again' is"):
        res = fit(weights | {"again": Exponential(0.0)})
    assert np.isnan(res.params["again"])
    assert res.llf == pytest.approx(fit(weights).llf)


@pytest.mark.parametrize(
    ("weights", "pairs"),
    [
        (TWO, list(itertools.combinations(DECAY.grid, 2))),
        ({"last": LastTrial(), "free": Exponential()}, [(0, d) for d in DECAY.grid[1:]]),
    ],
    ids=["two estimated", "one fixed"],
)
def test_the_joint_test_takes_the_supremum_over_distinct_decays(weights, pairs):
    between_units = fit(weights).score_test()
    assert (between_units.source, between_units.reject) == ("F over 10 values of subject", True)

    # The score statistic of a logit with only an intercept under the null is n R^2.
    designs = (logit(pair).model.exog for pair in pairs)
    expected = max(len(DATA) * sm.OLS(DATA["y"], x).fit().rsquared for x in designs)
    permuted = fit(weights, cov_type="nonrobust").score_test(n_resamples=19)
    assert permuted.statistic == pytest.approx(expected)


@pytest.mark.slow
def test_the_summary_of_two_decays():
    table = fit(TWO).summary_frame()
    assert (table["se"] > 0).all()
    assert table["estimate"].between(table["ci_lower"], table["ci_upper"]).all()
    # Either row's null is the model with one decay.
    assert table.loc["fast", "pvalue"] == pytest.approx(table.loc["slow", "pvalue"], rel=1e-3)
    assert table.loc["fast", "pvalue"] < 0.05


def test_decays_that_merge_are_not_blamed_on_perfect_prediction():
    options = {"groups": "subject", "intercepts": "common", "weights": TWO}
    model = SequentialLogit.from_formula("y ~ 1", two_scales(1, b=(1.0, 0.0)), **options)
    with pytest.warns(SeparationWarning, match="two schemes have merged"):
        res = model.fit()
    assert res.params[["fast", "slow"]].tolist() == [np.inf, -np.inf]
    assert 0.1 < res.predict().min() < res.predict().max() < 0.9


def test_an_estimated_decay_leaves_the_test_of_a_random_slopes_mean_its_power():
    """Far from the estimate, the p-value used to rise again, and the interval had no end."""
    rng, y = np.random.default_rng(0), np.zeros((6, 600))
    b, history = rng.normal(-0.4, 0.4, 6), np.zeros(6)
    for trial in range(600):
        y[:, trial] = rng.logistic(size=6) < b * history
        history = y[:, trial] - 0.5
    data = {"y": y.ravel(), "who": np.arange(6).repeat(600)}
    free = SequentialLogit.from_formula("y ~ (0 + b | who)", data, weights=Exponential()).fit()
    fixed = SequentialLogit.from_formula(
        "y ~ (0 + b | who)", data, weights=Exponential(free.params["decay"])
    ).fit()
    pvalues = [free.score_test(f"b = {value}").pvalue for value in (0.5, 1.5, 4)]
    assert pvalues == sorted(pvalues, reverse=True)
    assert_allclose(free.t_test("b").conf_int(), fixed.t_test("b").conf_int(), atol=0.05)
