"""The exact tests as functions of bare sequences, with no model."""

from typing import Any, Literal

from binaryseq.basics import Alternative, Method, Seed, check_option
from binaryseq.exact.conditional import balance_statistic
from binaryseq.exact.selection import prepare
from binaryseq.inference.testing import HypothesisTest, Request
from binaryseq.series import History, Trials, read_responses
from binaryseq.weights import Binder, Cumulative, LastTrial, WeightScheme

type BalanceMethod = Literal["auto", "exact", "resample"]


def runs_test(
    y: Any,
    groups: Any = None,
    alternative: Alternative = "greater",
    *,
    order: Any = None,
    method: Method = "auto",
    alpha: float = 0.05,
    n_resamples: int = 9999,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> HypothesisTest:
    """Test for dependence on the last response, by the number of runs.

    Parameters
    ----------
    y : array_like or str
        Any two values or labels. If some are missing inside a sequence, U is permuted instead.
    groups : array_like, optional
        As for `SequentialLogit`. The runs of several sequences are summed.
    alternative : {"greater", "less", "two-sided"}
        About b: "greater" is a tendency to repeat, which gives few runs.
    order : array_like, optional
        As for `SequentialLogit`.
    method : {"auto", "exact", "resample", "asymptotic"}
        "auto" is exact up to 2,000,000 trials.
    alpha, n_resamples, rng, n_jobs : optional
        As for `SequentialResults.score_test`.

    Returns
    -------
    HypothesisTest
        A constant response gives p = 1.

    See Also
    --------
    wilcoxon_test, balance_test : The tests for cumulative weights.

    References
    ----------
    Fidler and de Jonge (1983). Testing for independence of binary responses. KM 12, 42-48.

    Examples
    --------
    >>> from binaryseq import runs_test
    >>> round(runs_test("0001111000").pvalue * 210)
    10
    """
    request = Request("score", alternative, method, alpha, n_resamples, rng, n_jobs)
    return _test(read_responses(y, groups, order), LastTrial(), request)


def wilcoxon_test(
    y: Any,
    groups: Any = None,
    *,
    order: Any = None,
    method: Method = "auto",
    alpha: float = 0.05,
    n_resamples: int = 9999,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> HypothesisTest:
    """Test for cumulative dependence, by whether the ones come early or late.

    With several sequences or missing trials, U is permuted, because each drifts its own way.

    Parameters
    ----------
    y, groups, order, method, alpha, n_resamples, rng, n_jobs : any
        As for `runs_test`; "auto" is exact up to 10,000 trials.

    Returns
    -------
    HypothesisTest
        It detects drift, and not the sign of b.

    Examples
    --------
    >>> from binaryseq import wilcoxon_test
    >>> round(wilcoxon_test("0000101011").pvalue * 210)
    14
    """
    request = Request("score", "greater", method, alpha, n_resamples, rng, n_jobs)
    return _test(read_responses(y, groups, order), Cumulative(), request)


def balance_test(
    y: Any,
    groups: Any = None,
    *,
    method: BalanceMethod = "auto",
    alpha: float = 0.05,
    n_resamples: int = 9999,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> HypothesisTest:
    """Test for cumulative dependence when the intercept is known to be 0.

    For one sequence this is the two-sided binomial test of a fair coin. For several, each may
    lean its own way, so the squared excesses of ones over zeros are summed; `method` applies to
    that case. A constant response is evidence here, since the count is not conditioned on.

    Parameters
    ----------
    y, groups, method, alpha, n_resamples, rng, n_jobs : any
        As for `runs_test`, but `method` cannot be "asymptotic".

    Returns
    -------
    HypothesisTest
        Its note says what the statistic is.

    Examples
    --------
    >>> from binaryseq import balance_test
    >>> round(balance_test("1111111011").pvalue * 1024)
    22
    """
    check_option("method", method, BalanceMethod)
    request = Request("score", "greater", method, alpha, n_resamples, rng, n_jobs)
    data = read_responses(y, groups)
    test = balance_statistic(data.used, data.layout, request)
    return test.outcome(data.x, request, "b = 0, given an intercept of 0")


def _test(data: Trials, scheme: WeightScheme, request: Request) -> HypothesisTest:
    term = History(Binder(scheme), data.layout)
    return prepare(data.predictor({}), term, request).outcome(data.x, request)
