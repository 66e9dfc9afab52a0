"""The power of the sequential tests."""

import itertools

import numpy as np
import pytest
from scipy.special import expit

import binaryseq
from binaryseq import (
    Cumulative,
    Exponential,
    Lag,
    SequentialLogit,
    Streak,
    balance_test,
    runs_test,
    wilcoxon_test,
)
from tests.marks import slow

WEIGHTS = Exponential(0.5)


def by_model(kind):
    def test(y, alpha):
        return (
            len(set(y)) > 1
            and getattr(SequentialLogit(y, weights=WEIGHTS).fit(), f"{kind}_test")(
                alpha=alpha
            ).reject
        )

    return test


DECISIONS = {kind: by_model(kind) for kind in ("score", "lr", "wald", "exact")} | {
    "runs": lambda y, alpha: runs_test(y, alpha=alpha).reject,
    "wilcoxon": lambda y, alpha: wilcoxon_test(y, alpha=alpha).reject,
    "balance": lambda y, alpha: balance_test(y, alpha=alpha).reject,
}


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize("test", DECISIONS)
@pytest.mark.slow
def test_exact_power_sums_the_public_decisions(test):
    rejected = [y for y in itertools.product([0, 1], repeat=7) if DECISIONS[test](y, 0.2)]
    expected = sum(
        np.exp(SequentialLogit(y, weights=WEIGHTS).loglike([0.3, 1.2])) for y in rejected
    )
    found = binaryseq.power(7, 0.3, 1.2, WEIGHTS, test, alpha=0.2)
    assert (found, found.method) == (pytest.approx(expected), "exact")
    assert expected > 0


def test_simulation_agrees_with_enumeration():
    simulated = binaryseq.power(14, 0, 2, test="runs", n_simulations=5000)
    assert simulated == pytest.approx(
        binaryseq.power(14, 0, 2, test="runs"), abs=4 * simulated.std_error
    )
    assert 0 < simulated.std_error < 0.008


def test_each_test_suits_its_own_dependence():
    last, summed = (
        {t: binaryseq.power(16, 0, b, w, t) for t in ("runs", "balance")}
        for b, w in ((2, Exponential(0)), (0.6, Cumulative()))
    )
    assert last["runs"] > last["balance"]
    assert summed["balance"] > summed["runs"]


@pytest.mark.parametrize("test", ["runs", *slow("score")])
def test_many_sequences(test):
    size, power = (
        binaryseq.power(10, 0, b, test=test, sequences=20, sigma=0.7, n_simulations=150)
        for b in (0, 1.5)
    )
    assert size < 0.11
    assert power > 0.8


def test_required_trials():
    n = binaryseq.required_trials(0, 3, test="runs", power=0.5)
    assert binaryseq.power(n - 1, 0, 3, test="runs") < 0.5 <= binaryseq.power(n, 0, 3, test="runs")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "t"}, "test must be"),
        ({"weights": Exponential()}, "parameters given"),
        ({"sequences": 10**6}, "limited"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        binaryseq.power(10, 0, 1, **options)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize("method", ["asymptotic", "auto"])
@pytest.mark.parametrize("weights", [Streak(2), *slow(Streak(4), Lag(6))], ids=repr)
@pytest.mark.slow
def test_power_is_that_of_the_public_test_where_the_history_can_be_empty(weights, method):
    rejected = np.zeros(3)
    for y in np.array(list(itertools.product([0, 1], repeat=7)))[1:-1]:
        eta = 0.3 + 1.5 * np.r_[0, weights.history(y - 0.5)[:-1]]
        res = SequentialLogit(y, weights=weights).fit()
        tests = [t(method=method, alpha=0.4) for t in (res.score_test, res.lr_test, res.wald_test)]
        rejected += expit((2 * y - 1) * eta).prod() * np.array([test.reject for test in tests])
    found = [
        binaryseq.power(7, 0.3, 1.5, weights, test, method=method, alpha=0.4)
        for test in ("score", "lr", "wald")
    ]
    assert found == pytest.approx(rejected)
