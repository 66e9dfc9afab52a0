"""Exact null distributions of the runs, rank-sum and balance statistics.

Only positive terms are ever added, or the tail is first tilted to the centre, so a tail
probability keeps its relative accuracy down to about 1e-300.
"""

import math

import numpy as np
from scipy import fft, optimize, special, stats

from binaryseq.basics import Array

Discrete = tuple[int, Array]  # the lowest value, and the probabilities from there on


def _log_choose(n: int, k: Array | int) -> Array:
    # gammaln is infinite at 0 and the negative integers, which gives impossible counts weight 0.
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def _trimmed(lowest: int, pmf: Array) -> Discrete:
    kept = np.flatnonzero(pmf > 1e-307)
    return lowest + int(kept[0]), pmf[kept[0] : kept[-1] + 1]


def runs(n: int, ones: int) -> Discrete:
    """Give the distribution of the number of runs in a random arrangement."""
    zeros = n - ones
    if not ones or not zeros:
        return 1, np.ones(1)
    count = np.arange(2, 2 * min(ones, zeros) + 2)
    more, fewer = (count - 1) // 2, count // 2 - 1
    splits = (more, fewer), (fewer, more)
    ways = np.logaddexp(*(_log_choose(ones - 1, a) + _log_choose(zeros - 1, b) for a, b in splits))
    pmf = np.exp(ways - ways.max())
    return _trimmed(2, pmf / pmf.sum())


def total(parts: list[Discrete]) -> Discrete:
    """Give the distribution of a sum. Adding in pairs keeps the supports short."""
    if len(parts) == 1:
        return parts[0]
    (low, first), (high, second) = total(parts[::2]), total(parts[1::2])
    return _trimmed(low + high, np.convolve(first, second))


def rank_sum_tail(u: int, m: int, n: int) -> float:
    """Give P(U <= u) for the Mann-Whitney count of samples of m and n, with u <= m n / 2.

    U has the generating function G(q) = prod (1 - q^(n + i)) / (1 - q^i) / C(m + n, m). The tail
    is a coefficient of G(q) / (1 - q), read off by one FFT on the circle through the saddle point.
    """
    m, n = sorted((m, n))
    ways = math.comb(m + n, m)
    if u == 0:
        return 1 / ways
    i = np.arange(1.0, m + 1)

    def log_bound(log_tilt: float) -> float:
        tilt = np.exp(log_tilt)
        terms = np.log(np.expm1(-tilt * (n + i)) / np.expm1(-tilt * i))
        return float(terms.sum() - np.log(-np.expm1(-tilt)) + tilt * u)

    saddle = optimize.minimize_scalar(log_bound, bounds=(-25, 2), method="bounded")
    tilt, log_ways = np.exp(saddle.x), math.log(ways)
    if saddle.fun - log_ways < -745:
        return 0.0
    # Long enough that neither side of the tilted distribution wraps around.
    spread = math.sqrt(m * n * (m + n + 1) / 12)
    needed = max((50 + max(log_ways - saddle.fun, 0)) / tilt, min(14 * spread, u + 1))
    size = fft.next_fast_len(int(needed) + 2, real=True)

    # The power series of log[G(q) / (1 - q)] has divisor sums as coefficients.
    series = np.ones(size)
    for d in range(1, m + 1):
        series[::d] += d
        series[:: n + d] -= n + d
    k = np.arange(1, size)
    series[0], series[1:] = 0.0, series[1:] * np.exp(-tilt * k) / k
    log_values = fft.rfft(series)
    peak = log_values[0].real
    share = fft.irfft(np.exp(log_values - peak), size)[u % size]
    tail = math.exp(peak + tilt * u - log_ways + math.log(share))
    return round(tail * ways) / ways if ways < 2**36 else tail


def balance_tail(lengths: Array, observed: int) -> float:
    """Give P(sum of (ones - zeros)^2 over the sequences >= `observed`) for fair coins."""
    below, reached = np.zeros(observed), 0.0
    if not observed:
        return 1.0
    below[0] = 1.0
    for n in lengths.tolist():
        ones = np.arange(n // 2 + 1)
        chances = stats.binom.pmf(ones, n, 0.5) * np.where(2 * ones == n, 1, 2)
        squares = (n - 2 * ones) ** 2
        from_top = np.r_[0.0, np.cumsum(below[::-1])]
        reached += chances @ from_top[np.minimum(squares, observed)]
        moved = np.zeros(observed)
        for square, chance in zip(
            squares[squares < observed], chances[squares < observed], strict=True
        ):
            moved[square:] += chance * below[: observed - square]
        below = moved
    return min(float(reached), 1.0)


def rank_sums(m: int, n: int) -> Array:
    """Give the whole distribution of the Mann-Whitney count, for small samples."""
    ways = np.zeros((m + 1, m * n + 1))
    ways[0, 0] = 1.0
    for zeros in range(n + 1):  # each one is preceded by some number of zeros
        for ones in range(1, m + 1):
            ways[ones, zeros:] += ways[ones - 1, : ways.shape[1] - zeros]
    return ways[m] / ways[m].sum()
