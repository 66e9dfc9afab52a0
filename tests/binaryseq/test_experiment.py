"""Schemes that read the experiment's columns, against `Logit` on a history built by a loop."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar

import binaryseq
from binaryseq import (
    Cumulative,
    Exponential,
    Kernel,
    Lag,
    Lags,
    LastTrial,
    Parameter,
    SequentialLogit,
    SizeLimitError,
    Streak,
    WeightScheme,
    Window,
)
from occupancy import DynamicOccupancy, Occupancy


class Fading(WeightScheme):
    columns = ("seconds",)
    parameters: ClassVar = {"tau": Parameter(0.1, 60)}
    reach = 50

    def weight(self, now, then):
        return np.exp((then.seconds - now.seconds) / self.tau)


class Similar(WeightScheme):
    columns = ("x", "pair")
    reach = 3

    def weight(self, now, then):
        return np.exp(-abs(now.x - then.x)) * (1 + (then["pair"] == "a"))


class Harmonic(WeightScheme):
    def weight(self, now, then):
        return 1 / (now.position - then.position)


def experiment(lengths=(70, 90, 90), seed=0, b=0.8):
    """Each subject has a clock of their own, and the rows are shuffled."""
    rng, parts = np.random.default_rng(seed), []
    for who, n in enumerate(lengths):
        t, x, y = np.cumsum(rng.gamma(2, 0.8, n)), rng.normal(size=n), np.zeros(n)
        for i in range(n):
            y[i] = rng.logistic() < x[i] + b * np.exp((t[:i] - t[i]) / 4) @ (y[:i] - 0.5)
        columns = {"seconds": t, "x": x, "y": y, "pair": rng.choice(list("abc"), n)}
        parts.append(pd.DataFrame({"who": who, "trial": range(n), **columns}))
    return pd.concat(parts, ignore_index=True).sample(frac=1, random_state=seed)


def model(data, weights, formula="y ~ x", **options):
    options = {"groups": "who", "order": "trial", "intercepts": "common"} | options
    return SequentialLogit.from_formula(formula, data, weights=weights, **options)


def looped(data, rule):
    """`rule` takes a row, and the earlier rows of its subject in order, with centred `c`."""
    history = pd.Series(0.0, data.index)
    for _, own in data.assign(c=(data["y"] - 0.5).fillna(0)).groupby("who"):
        rows = own.sort_values("trial").to_records()
        history[rows["index"]] = [rule(now, rows[:i]) for i, now in enumerate(rows)]
    return history


def alike(now, past):
    return past[past["pair"] == now["pair"]]


def ago(now, past):
    return now["seconds"] - past["seconds"]


def fading(tau):
    return lambda now, past: np.exp(-ago(now, past[-50:]) / tau) @ past["c"][-50:]


RULES = [
    (Fading(tau=4), fading(4)),
    (
        Similar(),
        lambda now, past: (np.exp(-abs(now.x - past.x)) * (1 + (past.pair == "a")) * past.c)[
            -3:
        ].sum(),
    ),
    (Harmonic(), lambda now, past: (past.c / (now.trial - past.trial)).sum()),
    (Exponential(0.8, time="seconds"), lambda now, past: 0.8 ** ago(now, past) @ past.c),
    (Window(5, time="seconds"), lambda now, past: past.c[ago(now, past) <= 5].sum()),
    (Lag(2, time="seconds"), lambda now, past: past.c[abs(ago(now, past) - 1.5) <= 0.5].sum()),
    (
        Kernel([2, 1], time="seconds"),
        lambda now, past: past.c @ np.select([ago(now, past) <= 1, ago(now, past) <= 2], [2, 1]),
    ),
    (LastTrial(same="pair"), lambda now, past: alike(now, past).c[-1:].sum()),
    (Cumulative(same="pair"), lambda now, past: alike(now, past).c.sum()),
    (Streak(2, same="pair"), lambda now, past: np.trunc(alike(now, past).c[-2:].sum()) / 2),
    (LastTrial(of="x", same="pair"), lambda now, past: alike(now, past).x[-1:].sum()),
    (
        Exponential(0.9, time="seconds", same=["pair", "who"]),
        lambda now, past: 0.9 ** ago(now, alike(now, past)) @ alike(now, past).c,
    ),
]


def logit(data, history):
    exog = sm.add_constant(np.c_[data["x"], history])
    return sm.Logit(data["y"].to_numpy(), exog, missing="drop").fit(disp=0)


@pytest.mark.parametrize(("scheme", "rule"), RULES, ids=[repr(scheme) for scheme, _ in RULES])
def test_a_scheme_equals_logit_on_a_column_built_by_a_loop(scheme, rule):
    data = experiment()
    data.loc[[3, 80, 81], "y"] = np.nan
    res, other = model(data, scheme).fit(), logit(data, history := looped(data, rule))
    assert_allclose(res.model.exog[:, -1], history, atol=1e-12)
    assert_allclose([*res.params, *res.bse, res.llf], [*other.params, *other.bse, other.llf], 1e-6)
    again = pickle.loads(pickle.dumps(res))
    assert_allclose(again.predict(data.iloc[::-1]).loc[data.index], res.predict())


@pytest.mark.parametrize(("scheme", "rule"), RULES[:10], ids=[repr(s) for s, _ in RULES[:10]])
def test_each_simulated_response_follows_from_its_own_history(scheme, rule):
    """With a vast b and no covariate, every response takes the sign of its history."""
    data = experiment((30, 40))
    likelihood = model(data, scheme, "y ~ 1").parts.likelihood
    (x,) = likelihood.simulate(np.array([0.0, -1e6]), 1, np.random.default_rng(0))
    data["y"] = x[model(data, scheme).parts.data.position] + 0.5
    history = looped(data, rule)
    clear = history.abs() > 1e-3
    assert clear.sum() > 10
    assert_array_equal(data["y"][clear], history[clear] < 0)


@pytest.mark.parametrize("make", [Lag, Window, Lags, lambda k, **o: Kernel([2, 1, 0.5], **o)])
def test_a_time_that_counts_the_trials_changes_nothing(make):
    data = experiment()
    plain, timed = (model(data, make(3, time=time)).fit() for time in (None, "trial"))
    assert_allclose(timed.params, plain.params)
    assert_array_equal(timed.simulate(3, rng=0), plain.simulate(3, rng=0))
    assert_allclose(timed.kernel(4)["effect"], plain.kernel(4)["effect"])
    assert timed.score_test().statistic == pytest.approx(plain.score_test().statistic)


@pytest.mark.parametrize(
    ("scheme", "name", "rule", "ends"),
    [
        (Fading(), "tau", fading, (0.5, 30)),
        (
            Exponential(time="seconds"),
            "decay",
            lambda decay: lambda now, past: decay ** ago(now, past) @ past.c,
            (0.3, 0.99),
        ),
    ],
)
def test_an_estimated_parameter_maximises_logits_profile(scheme, name, rule, ends):
    data = experiment((200, 200), b=1.0)
    res = model(data, scheme).fit()
    best = minimize_scalar(lambda v: -logit(data, looped(data, rule(v))).llf, bounds=ends)
    assert (res.params[name], res.llf) == pytest.approx((best.x, -best.fun), rel=1e-4)
    steps = np.diag(1e-4 * res.bse)
    slopes = [res.model.score(res.params + h) - res.model.score(res.params - h) for h in steps]
    assert_allclose(np.array(slopes) / (2 * steps.sum(0)[:, None]), res.hessv, 1e-3, 1e-3)
    assert pickle.loads(pickle.dumps(res)).model.fit().llf == pytest.approx(res.llf)


def test_the_unit_of_a_schemes_parameter_does_not_matter():
    class Milliseconds(Fading):
        parameters: ClassVar = {"tau": Parameter(100, 60_000)}

    data = experiment((200, 200), b=1.0)
    one = model(data, Fading()).fit()
    other = model(data.assign(seconds=1000 * data["seconds"]), Milliseconds()).fit()
    assert_allclose(other.params / [1, 1, 1, 1000], one.params, 1e-5)
    assert_allclose(other.bse / [1, 1, 1, 1000], one.bse, 1e-4)


def test_the_whole_interface_takes_such_a_scheme():
    data = experiment((60,) * 6)
    res = model(data, Fading(tau=4), intercepts=None).fit()
    assert "sd(b | who)" in res.summary().as_text()
    assert res.lr_test().pvalue < 0.2
    assert len(res.by_sequence(estimates=False, n_resamples=19)) == 6
    assert 0 < res.goodness_of_fit(n_resamples=19).pvalue <= 1
    assert res.get_margeff().margeff[-1] > 0
    assert res.plot_effect("x").axes
    assert (np.diff(res.kernel(5)["effect"]) < 0).all()
    assert model(data, LastTrial(same="pair"), "y ~ 1").exact_test().name == "Permutation test of U"
    assert binaryseq.power(8, 0, 2, Harmonic()) == pytest.approx(
        binaryseq.power(8, 0, 2, lambda i, j: 1 / (i - j + 1))
    )


def test_a_planned_study_keeps_its_clock_running():
    res = model(experiment((40,)), Exponential(0.8, time="seconds")).fit()
    short, long = res.power(params={"b": 1}, trials=[40, 1500], n_simulations=10)["power"]
    assert short < long == 1


def survey(rng, sites=1500, visits=6, b=1.5):
    """Psi is 0.6, and the detections were under way long before the first visit."""
    days, history = np.cumsum(rng.integers(1, 4, (sites, 40 + visits)), axis=1), np.zeros(sites)
    y = np.zeros(days.shape)
    for j in range(1, days.shape[1]):
        history = (history + y[:, j - 1] - 0.5) * 0.6 ** (days[:, j] - days[:, j - 1])
        y[:, j] = rng.logistic(size=sites) < -0.8 + b * history
    y *= rng.random((sites, 1)) < 0.6
    site = np.arange(sites).repeat(visits)
    return pd.DataFrame({"site": site, "day": days[:, 40:].ravel(), "y": y[:, 40:].ravel()})


def test_detections_that_fade_by_the_day_have_a_running_start():
    data, weights = survey(np.random.default_rng(0)), Exponential(0.6, time="day")
    res = Occupancy("y ~ 1", data, site="site", order="day", weights=weights).fit()
    assert res.model.parts.spec.past is not None
    assert (np.abs(res.params - [0.405, -0.8, 1.5]) < 3 * res.bse).all()
    assert res.simulate(4, rng=0).mean().mean() == pytest.approx(data["y"].mean(), abs=0.01)
    again = pickle.loads(pickle.dumps(res))
    assert_allclose(again.predict(data[:6], which="p"), res.predict(which="p")[:6])


@pytest.mark.parametrize("start", ["fresh", "running"])
def test_one_value_of_same_changes_nothing_in_occupancy(start):
    data = survey(np.random.default_rng(0), 120).assign(method="camera")
    keys = {"site": "site", "order": "day", "start": start}
    plain, same = (
        Occupancy("y ~ 1", data, weights=LastTrial(same=same), **keys).fit()
        for same in (None, "method")
    )
    assert_allclose([*same.params, same.llf], [*plain.params, plain.llf], 1e-5)
    years = data.assign(year=data["site"] % 2, site=data["site"] // 2)
    plain, same = (
        DynamicOccupancy("y ~ 1", years, season="year", weights=LastTrial(same=same), **keys).fit()
        for same in (None, "method")
    )
    assert same.llf == pytest.approx(plain.llf)


class Clocked(WeightScheme):
    def __init__(self, times):
        self.times = np.asarray(times)

    def matrix(self, n):
        return np.tril(np.exp(-abs(np.subtract.outer(self.times[:n], self.times[:n]))))


class Undeclared(WeightScheme):
    def weight(self, now, then):
        return then.x


class Infinite(WeightScheme):
    def weight(self, now, then):
        return np.where(now.position == 7, np.inf, 1)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda d: Clocked(d["seconds"]), ValueError, "Clocked.times has a value for each row"),
        (lambda d: Undeclared(), AttributeError, "reads 'x'"),
        (lambda d: Infinite(), ValueError, "gave inf at the positions 7 and 0"),
        (lambda d: Window(2, time="x"), ValueError, "'x' falls in row"),
        (lambda d: Window(2, time="hours"), ValueError, "no column 'hours'"),
        (lambda d: Window(2, time="pair"), ValueError, "not a number"),
        (lambda d: Window(2, time="holes"), ValueError, "'holes' is missing in row 5"),
        (lambda d: LastTrial(time="seconds"), ValueError, "counts trials"),
        (lambda d: LastTrial(same="y"), ValueError, "reads the response"),
        (lambda d: LastTrial(same="correct"), ValueError, "gives the response away"),
        (lambda d: Exponential(time=1000 * d["seconds"]), ValueError, "too near to 0 or 1"),
    ],
)
def test_bad_columns_are_named(make, error, message):
    data = experiment()
    data = data.assign(holes=data["seconds"].drop(5), correct=(data["x"] > 0) == data["y"])
    with pytest.raises(error, match=message):
        model(data, make(data))


def test_without_a_reach_long_sequences_are_refused():
    y = np.arange(10_000) % 3 == 0
    with pytest.raises(SizeLimitError, match="a reach of at most 3,000"):
        SequentialLogit(y, weights=Harmonic())
    assert SequentialLogit(y, weights=Harmonic().at(reach=5)).exog[-1, -1] != 0
