"""Weight schemes, built-in and custom."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import binaryseq
from binaryseq import (
    Cumulative,
    Exponential,
    Kernel,
    Lag,
    LastTrial,
    Parameter,
    SequentialLogit,
    SizeLimitError,
    Streak,
    WeightMatrix,
    WeightScheme,
    Window,
)
from tests.data import trials

DEFINITIONS = [
    (Cumulative(), lambda i, j: 1.0),
    (LastTrial(), lambda i, j: i == j),
    (Lag(3), lambda i, j: i - j == 2),
    (Window(3), lambda i, j: i - j < 3),
    (Exponential(0.7), lambda i, j: 0.7 ** (i - j)),
    (Kernel([2, 0, -1]), lambda i, j: {0: 2, 2: -1}.get(i - j, 0)),
]


class Imitation(WeightScheme):
    def __init__(self, function):
        self.function = function

    def matrix(self, n):
        return np.array(
            [[self.function(i, j) if j <= i else 0 for j in range(n)] for i in range(n)]
        )


class Fading(WeightScheme):
    parameters: ClassVar = {"decay": Exponential.parameters["decay"]}

    def matrix(self, n):
        return np.tril(self.decay ** np.abs(np.subtract.outer(np.arange(n), np.arange(n))))


def everything(weights, data):
    res = SequentialLogit.from_formula("y ~ 1", data, weights=weights).fit()
    tests = [
        test(n_resamples=99)
        for test in (res.score_test, res.lr_test, res.wald_test, res.exact_test)
    ]
    return [
        *res.params,
        *res.bse,
        *(t.statistic for t in tests),
        *(t.pvalue for t in tests),
        *res.simulate(2, rng=1).to_numpy().ravel(),
    ]


@pytest.mark.parametrize(("scheme", "function"), DEFINITIONS)
def test_every_way_to_write_a_scheme_gives_the_same(scheme, function):
    data, matrix = trials(1, 40), Imitation(function).matrix(40)
    assert_allclose(scheme.matrix(40), matrix, atol=1e-15)
    expected = everything(scheme, data)
    for other in (
        Imitation(function),
        function,
        WeightMatrix(matrix),
        WeightMatrix(sparse.csr_array(matrix)),
    ):
        assert_allclose(everything(other, data), expected, atol=1e-7)
    assert binaryseq.power(8, 0.2, 1, Imitation(function)) == pytest.approx(
        binaryseq.power(8, 0.2, 1, scheme)
    )


def test_a_custom_history_for_one_sequence_equals_streak():
    class Pair(WeightScheme):
        def history(self, x):
            return [0.0] + [x[i] * (x[i] == x[i - 1]) for i in range(1, len(x))]

    data = trials(1, 16, seed=4)
    assert_allclose(everything(Pair(), data), everything(Streak(2), data), atol=1e-7)


def test_history_columns():
    model = SequentialLogit(
        [1, 1, None, 0, 0, 0], weights={"one": Lag(1), "sum": Cumulative(), "run": Streak(2)}
    )
    assert model.exog_names == ["Intercept", "one", "sum", "run"]
    assert_allclose(
        model.exog.T[1:],
        [[0, 0.5, 0.5, 0, -0.5, -0.5], [0, 0.5, 1, 1, 0.5, 0], [0, 0, 0.5, 0, 0, -0.5]],
    )


@pytest.mark.parametrize(
    "make", [LastTrial, Cumulative, lambda **k: Window(2, **k), lambda **k: Exponential(0.5, **k)]
)
def test_history_of_another_column(make):
    data = trials(3, 20)
    model = SequentialLogit.from_formula(
        "y ~ 1", data, weights={"s": make(of="stimulus"), "v": make(of="x")}, groups="subject"
    )
    for position, values in ((1, data["stimulus"] / 2), (2, data["x"])):
        sums = values.to_numpy().reshape(3, 20) @ make().matrix(20).T
        assert_allclose(
            model.exog[:, position].reshape(3, 20),
            np.pad(sums[:, :-1], ((0, 0), (1, 0))),
            atol=1e-12,
        )


def test_the_decay_is_estimated_at_the_top_of_its_profile():
    data = trials(1, 400, b=1, decay=0.6)
    res = SequentialLogit.from_formula("y ~ x", data, weights=Exponential()).fit()
    profile = [
        SequentialLogit.from_formula("y ~ x", data, weights=Exponential(d)).fit().llf
        for d in np.linspace(0, 1, 41)
    ]
    assert 0 <= res.llf - max(profile) < 0.02
    lower, upper = res.conf_int().loc["decay"]
    assert lower < 0.6 < upper
    assert res.fit("decay = 0.5").llf == pytest.approx(profile[20])


def test_the_test_with_an_estimated_decay_takes_the_supremum():
    y = trials(1, 60, b=1, decay=0.6)["y"]
    builtin, custom = (
        SequentialLogit(y, weights=scheme).fit() for scheme in (Exponential(), Fading())
    )
    each = [
        SequentialLogit(y, weights=Exponential(d)).score_test(n_resamples=199)
        for d in Exponential.parameters["decay"].grid
    ]
    test = builtin.score_test(n_resamples=199)
    assert test.statistic == pytest.approx(max(one.statistic for one in each))
    # One seed gives every decay the same permutations, and each counts with its largest root.
    null = np.max([one.distribution.values for one in each], axis=0)
    seen = max(one.distribution.observed for one in each)
    assert_allclose(test.distribution.values, null, atol=1e-7)
    assert test.pvalue == pytest.approx(2 * (1 + (null >= seen).sum()) / 200)
    assert custom.score_test(n_resamples=199).pvalue == test.pvalue
    assert_allclose([custom.params, custom.bse], [builtin.params, builtin.bse], rtol=1e-4)


class Peeking(WeightScheme):
    def history(self, x):
        return x - x.mean(axis=-1, keepdims=True)


class Short(WeightScheme):
    def matrix(self, n):
        return np.eye(n - 1)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: WeightMatrix(np.eye(5)), ValueError, "size must be 8 x 8"),
        (lambda: WeightMatrix(np.ones((8, 8))), ValueError, r"W\[0, 1\] .* looks ahead"),
        (lambda: WeightMatrix(np.eye(8) * np.nan), ValueError, "missing or infinite"),
        (Peeking, ValueError, "looks ahead"),
        (Short, ValueError, "size must be 8 x 8"),
        (WeightScheme, TypeError, "must define weight"),
        (lambda: Cumulative, TypeError, "must be an instance"),
        (lambda: "last", TypeError, "must be a scheme"),
        (lambda: Lag(0), ValueError, "1 or more"),
        (lambda: Exponential(1.5), ValueError, "between 0 and 1"),
        (lambda: Parameter(1, 0), ValueError, "finite bounds"),
        (lambda: LastTrial(of="reward"), ValueError, "no column 'reward'"),
    ],
)
def test_bad_schemes(make, error, message):
    with pytest.raises(error, match=message):
        SequentialLogit("01101001", weights=make())


def test_a_dense_matrix_is_refused_before_it_is_built():
    class Explosive(WeightScheme):
        def matrix(self, n):
            raise AssertionError("built")

    with pytest.raises(SizeLimitError, match="5,000"):
        SequentialLogit(np.arange(5001) % 2, weights=Explosive())


def test_the_kernel_keeps_sources_apart():
    y, first, second = np.random.default_rng(1).integers(2, size=(3, 400))
    weights = {
        "a": Lag(1, of=first),
        "c": Lag(1, of=second),
        "d": Lag(2, of=first.copy()),
        "own": Lag(2, of=y),
    }
    res = SequentialLogit(y, weights=weights).fit()
    table = res.kernel(2).set_index(["history", "lag"])["effect"]
    a, c, d, own = res.params[1:]
    assert table.index.unique("history").tolist() == ["<array of a>", "<array of c>", "y"]
    assert table.tolist() == pytest.approx([a, d, c, 0, 0, own])
