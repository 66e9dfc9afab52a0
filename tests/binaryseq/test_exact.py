"""The exact tests, against the paper's table and full enumeration."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from binaryseq import (
    Cumulative,
    Exponential,
    Lag,
    LastTrial,
    SequentialLogit,
    SizeLimitError,
    balance_test,
    runs_test,
    wilcoxon_test,
)
from tests.data import arrangements, digits, trials
from tests.marks import slow


def count_runs(y):
    return 1 + (np.diff(y) != 0).sum(axis=-1)


def score(y, weights):
    """U, from its definition, with NaN for a missing trial."""
    history = np.nan_to_num(y - 0.5) @ weights.T
    return np.nansum(
        (y - np.nanmean(y, axis=-1, keepdims=True))[..., 1:] * history[..., :-1], axis=-1
    )


@pytest.mark.parametrize(
    ("y", "runs", "wilcoxon"),
    [
        ("0000001111", 2, 2),
        ("0101001010", 210, 210),
        ("0001111000", 10, 210),
        ("0000101011", 145, 14),
    ],
)
def test_the_papers_table(y, runs, wilcoxon):
    assert runs_test(y).pvalue == pytest.approx(runs / 210)
    assert wilcoxon_test(y).pvalue == pytest.approx(wilcoxon / 210)
    assert SequentialLogit(y).exact_test().pvalue == pytest.approx(runs / 210)
    assert SequentialLogit(y, weights=Cumulative()).exact_test().pvalue == pytest.approx(
        wilcoxon / 210
    )


def test_wilcoxon_says_that_it_detects_drift():
    res = SequentialLogit("0000001111", weights=Cumulative()).fit()
    assert res.params["b"] == pytest.approx(-1.80, abs=0.005)
    assert "drift" in str(res.exact_test())


@pytest.mark.parametrize("n", range(2, 13))
def test_one_sequence_against_enumeration(n):
    rng, weights = np.random.default_rng(n), Exponential(0.6)
    for ones in range(1, n):
        every = arrangements(np.arange(n) < ones)
        y, ranks = rng.choice(every), np.arange(1, n + 1)
        assert runs_test(y).pvalue == pytest.approx((count_runs(every) <= count_runs(y)).mean())
        assert runs_test(y, alternative="less").pvalue == pytest.approx(
            (count_runs(every) >= count_runs(y)).mean()
        )
        centred = ranks - ranks.mean()
        assert wilcoxon_test(y).pvalue == pytest.approx(
            (abs(every @ centred) >= abs(y @ centred)).mean()
        )
        assert balance_test(y).pvalue == pytest.approx(stats.binomtest(ones, n).pvalue)
        if n > 2:
            values = score(every, weights.matrix(n))
            expected = (values >= score(y, weights.matrix(n)) - 1e-9).mean()
            assert SequentialLogit(y, weights=weights).exact_test().pvalue == pytest.approx(
                expected
            )


def test_many_sequences_against_enumeration():
    parts = [digits("00111"), digits("110000"), digits("111")]
    y, groups = np.concatenate(parts), np.arange(3).repeat([5, 6, 3])

    def tail(statistic):
        sums = [
            sum(values)
            for values in itertools.product(*(statistic(arrangements(part)) for part in parts))
        ]
        return np.mean(np.array(sums) >= sum(map(statistic, parts)) - 1e-9)

    assert runs_test(y, groups).pvalue == pytest.approx(tail(lambda y: -count_runs(y)))
    assert wilcoxon_test(y, groups).pvalue == pytest.approx(
        tail(lambda y: score(y, np.tri(y.shape[-1])))
    )
    coins = np.array(list(itertools.product([-1, 1], repeat=14)))
    squares = (np.add.reduceat(coins, [0, 5, 11], axis=1) ** 2).sum(axis=1)
    assert balance_test(y, groups).pvalue == pytest.approx((squares >= 14).mean())
    resampled = balance_test(y, groups, method="resample")
    assert resampled.method == "resample"
    assert resampled.pvalue == pytest.approx((squares >= 14).mean(), abs=0.02)


def test_missing_trials_stay_in_place():
    y = np.array([0, 0, np.nan, 0, 1, 1, np.nan, 1, 0, 0])
    every = np.tile(y, (56, 1))
    every[:, ~np.isnan(y)] = arrangements(y[~np.isnan(y)])
    for test, weights in ((runs_test, np.eye(10)), (wilcoxon_test, np.tri(10))):
        assert test(y).pvalue == pytest.approx(
            (score(every, weights) >= score(y, weights) - 1e-9).mean()
        )
    assert runs_test("..0001111000.").pvalue == pytest.approx(10 / 210)


def test_a_constant_response_gives_p_of_one():
    model = SequentialLogit("1111111", weights=Lag(2))
    assert (
        runs_test("0000").pvalue == wilcoxon_test("1111").pvalue == model.exact_test().pvalue == 1
    )
    assert "constant" in model.score_test().reason


def test_far_tails_keep_their_relative_accuracy():
    n, ones = 900, 400
    assert runs_test("0" * 500 + "1" * 400).pvalue == pytest.approx(
        2 / math.comb(n, ones), rel=1e-9, abs=0
    )
    # Partitions of 0 to 30 count the arrangements whose Mann-Whitney count is at most 30.
    partitions = [1] + [0] * 30
    for part in range(1, 31):
        for total in range(part, 31):
            partitions[total] += partitions[total - part]
    y = "1" * 399 + "0" * 30 + "1" + "0" * 470
    assert wilcoxon_test(y).pvalue == pytest.approx(
        2 * sum(partitions) / math.comb(n, ones), rel=1e-9, abs=0
    )


def test_wilcoxon_matches_scipy():
    y = np.random.default_rng(1).random(150) < np.linspace(0.2, 0.7, 150)
    expected = stats.mannwhitneyu(np.flatnonzero(y), np.flatnonzero(~y), method="exact").pvalue
    assert wilcoxon_test(y).pvalue == pytest.approx(expected, rel=1e-9, abs=0)


def test_the_distribution_of_the_rank_sum_against_enumeration():
    y = digits("0000101011")
    sums, counts = np.unique(arrangements(y) @ np.arange(1, 11), return_counts=True)
    null = wilcoxon_test(y).distribution
    assert null.values.tolist() == sums.tolist()
    assert null.probabilities == pytest.approx(counts / 210)


@pytest.mark.parametrize(("test", "n"), [(runs_test, 100_000), (wilcoxon_test, 3000)])
def test_long_exact_tests_approach_the_normal(test, n):
    y = np.random.default_rng(2).integers(2, size=n)
    exact, normal = test(y), test(y, method="asymptotic")
    assert (exact.method, normal.method) == ("exact", "asymptotic")
    assert exact.pvalue == pytest.approx(normal.pvalue, abs=1e-3)


@pytest.mark.parametrize("test", [runs_test, wilcoxon_test])
def test_resampling_approaches_the_exact_pvalue(test):
    y = "00010111001111011110"
    exact, resampled = test(y), test(y, method="resample")
    assert (exact.method, resampled.method) == ("exact", "resample")
    assert resampled.pvalue == pytest.approx(exact.pvalue, abs=0.015)


def test_past_the_limits_auto_says_so_and_exact_refuses():
    y = np.random.default_rng(3).integers(2, size=10_001)
    assert wilcoxon_test(y).method == "asymptotic"
    assert "Past 10,000 trials" in str(wilcoxon_test(y))
    with pytest.raises(SizeLimitError, match="10,000"):
        wilcoxon_test(y, method="exact")
    with pytest.raises(SizeLimitError, match="too many to enumerate"):
        SequentialLogit(y[:60]).score_test(method="exact")


def test_covariates_are_permuted_within_strata():
    data = trials(1, 14)
    y, left = data["y"].to_numpy(), data["stimulus"].to_numpy() < 0
    every = arrangements(y)
    every = every[every[:, left].sum(axis=1) == y[left].sum()]
    rates = np.where(left, y[left].mean(), y[~left].mean())
    seen, null = (((v - rates)[..., 1:] * (v - 0.5)[..., :-1]).sum(axis=-1) for v in (y, every))
    test = SequentialLogit.from_formula("y ~ stimulus", data).exact_test()
    assert test.name == "Permutation test of U"
    assert (test.statistic, test.pvalue) == pytest.approx((seen, (null >= seen - 1e-9).mean()))
    with pytest.raises(ValueError, match="use score_test"):
        SequentialLogit.from_formula("y ~ x", data).exact_test()


@pytest.mark.parametrize(("adjust", "method"), [("holm", "holm"), ("bh", "fdr_bh")])
def test_by_sequence(adjust, method):
    data = trials(8, 12, b=2).iloc[3:]
    res = SequentialLogit.from_formula(
        "y ~ 1", data.sample(frac=1, random_state=0), groups="subject", order="trial"
    ).fit()
    expected = data.groupby("subject")["y"].apply(lambda y: runs_test(y, None, "two-sided").pvalue)
    table = res.by_sequence(adjust)
    assert table["pvalue"].to_dict() == pytest.approx(expected.to_dict())
    assert table["pvalue_adjusted"].tolist() == pytest.approx(
        multipletests(expected, method=method)[1]
    )
    assert table["n"].tolist() == [9] + [12] * 7


@pytest.mark.parametrize("weights", [LastTrial(), *slow(Exponential(0.5))], ids=repr)
def test_by_sequence_sees_alternation_among_many_sequences(weights):
    # With 99 permutations no p-value is below 0.02, and Holm's first cut-off is 0.05 / 60.
    y = np.random.default_rng(0).integers(2, size=(60, 40))
    y[0], y[1] = np.arange(40) % 2, np.arange(40) // 10 % 2
    res = SequentialLogit(y.ravel(), None, weights, np.arange(60).repeat(40)).fit()
    assert np.flatnonzero(res.by_sequence(n_resamples=99)["reject"]).tolist() == [0, 1]


def test_a_small_alpha_gets_enough_resamples():
    model = SequentialLogit("0000011111" * 6, weights=Exponential(0.2))
    assert model.exact_test(alternative="two-sided", alpha=1e-4).reject
    assert model.score_test(alpha=1e-4).reject
