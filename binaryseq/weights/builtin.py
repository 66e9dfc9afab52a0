"""The built-in weight schemes. Saved files name them by their class."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
lazy from scipy.signal import lfilter

from binaryseq.basics import Array, SizeLimitError, check_count, listing
from binaryseq.weights.scheme import Parameter, WeightScheme, checked_matrix, settings_of

LAG_LIMIT = 100
# A time that is this much over a whole number counts as that number.
ROUNDING = 1e-6
# Over a usual step in time. At 0 no response would have any weight.
LEAST_DECAY = 0.05


def delayed(x: Array, steps: int) -> Array:
    """Shift along the last axis, with zeros first."""
    shifted = np.zeros_like(x, dtype=float)
    shifted[..., steps:] = x[..., : max(x.shape[-1] - steps, 0)]
    return shifted


class _Plain(WeightScheme):
    """A scheme with nothing to set."""

    def __init__(self, *, of: Any = None, same: Any = None, time: None = None) -> None:
        _refuse_time(self, time)
        super().__init__(of=of, same=same)


def _refuse_time(scheme: WeightScheme, time: Any) -> None:
    if time is not None:
        raise ValueError(
            f"{type(scheme).__name__} counts trials, however far apart they are; time= is for "
            "Exponential, Window, Lag, Lags and Kernel"
        )


class Timed(WeightScheme):
    """A scheme whose lags can be measured by a column `time`, and which then takes `weight`."""

    time: Any = None

    def __init__(self, *, of: Any = None, same: Any = None, time: Any = None) -> None:
        super().__init__(of=of, same=same)
        self.time = time

    @property
    def horizon(self) -> float:
        """The time after which a response has no weight."""
        return np.inf

    def _lags(self, now: Any, then: Any) -> Array:
        """Round the elapsed time up to whole units, of which the least is 1."""
        return np.maximum(np.ceil(now[self.time] - then[self.time] - ROUNDING), 1)


class Cumulative(_Plain):
    """All earlier responses count equally.

    Parameters
    ----------
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : None
        Refused, since this scheme counts trials.

    Examples
    --------
    >>> Cumulative().history(np.array([0.5, 0.5, -0.5]))
    array([0.5, 1. , 0.5])
    """

    def history(self, x: Array) -> Array:
        return np.cumsum(x, axis=-1)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return previous + x[i]


class LastTrial(_Plain):
    """Only the previous response counts, so b is the log odds ratio of a Markov chain.

    Parameters
    ----------
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : None
        Refused, since this scheme counts trials.

    Examples
    --------
    >>> LastTrial().matrix(2)
    array([[1., 0.],
           [0., 1.]])
    """

    def history(self, x: Array) -> Array:
        return x

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return x[i]


class _Span(Timed):
    """A scheme that looks `k` trials back."""

    def __init__(self, k: int, *, of: Any = None, same: Any = None, time: Any = None) -> None:
        check_count("k", k)
        self.k = int(k)
        super().__init__(of=of, same=same, time=time)

    @property
    def horizon(self) -> float:
        return self.k


class Lag(_Span):
    """Only the response `k` trials back counts. ``Lag(1)`` is `LastTrial`.

    Parameters
    ----------
    k : int
        How many trials back.
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : str or array_like, optional
        A column of times. The responses from over k - 1 to k of its units ago then count.

    Examples
    --------
    >>> Lag(2).history(np.array([0.5, -0.5, -0.5]))
    array([ 0. ,  0.5, -0.5])
    """

    def history(self, x: Array) -> Array:
        return delayed(x, self.k - 1)

    def weight(self, now: Any, then: Any) -> Array:
        return self._lags(now, then) == self.k

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return x[i + 1 - self.k] if i + 1 >= self.k else previous


class Window(_Span):
    """The sum of the last `k` responses.

    Parameters
    ----------
    k : int
        How many.
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : str or array_like, optional
        A column of times. The responses of the last `k` of its units then count.

    Examples
    --------
    >>> Window(2).history(np.array([0.5, 0.5, -0.5]))
    array([0.5, 1. , 0. ])
    """

    def history(self, x: Array) -> Array:
        total = np.cumsum(x, axis=-1)
        return total - delayed(total, self.k)

    def weight(self, now: Any, then: Any) -> Array:
        return self._lags(now, then) <= self.k

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return previous + (x[i] - x[i - self.k] if i >= self.k else x[i])


class Streak(_Span):
    """+1/2 after `k` ones in a row, -1/2 after `k` zeros, and otherwise 0.

    A missing response ends a streak. The scheme is not linear, so it has no matrix.

    Parameters
    ----------
    k : int
        The length of a streak.
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : None
        Refused, since this scheme counts trials.

    Examples
    --------
    >>> Streak(2).history(np.array([0.5, 0.5, -0.5, -0.5]))
    array([ 0. ,  0.5,  0. , -0.5])
    """

    def __init__(self, k: int, *, of: Any = None, same: Any = None, time: None = None) -> None:
        _refuse_time(self, time)
        super().__init__(k, of=of, same=same)

    def matrix(self, n: int) -> Any:
        raise TypeError("Streak is not linear in the responses, so it has no weight matrix")

    def history(self, x: Array) -> Array:
        return self._verdict(Window(self.k).history(np.sign(x)))

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return self._verdict(np.sign(x[max(i + 1 - self.k, 0) : i + 1]).sum(axis=0))

    def _verdict(self, balance: Array) -> Array:
        return np.where(np.abs(balance) == self.k, np.sign(balance) / 2, 0.0)


class Exponential(Timed):
    """A response m trials before the last has weight ``decay ** m``.

    Parameters
    ----------
    decay : float, optional
        0 is `LastTrial` and 1 is `Cumulative`. Without one, it is estimated.
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : str or array_like, optional
        A column of times. The weight is then ``decay ** elapsed``, in its units.

    Examples
    --------
    >>> Exponential(0.5).history(np.array([0.5, 0.5, -0.5]))
    array([ 0.5  ,  0.75 , -0.125])
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "decay": Parameter(0.0, 1.0, (0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 1.0))
    }

    # The usual step of `time`, once the data are read.
    _step = 1.0

    def __init__(
        self, decay: float | None = None, *, of: Any = None, same: Any = None, time: Any = None
    ) -> None:
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"decay must be between 0 and 1; got {decay!r}")
        self.decay = None if decay is None else float(decay)
        super().__init__(of=of, same=same, time=time)

    @property
    def estimated(self) -> dict[str, Parameter]:
        """With `time`, the grid is that of the decay over a usual step, and stops short of 0."""
        if self.time is None or self.decay is not None:
            return super().estimated
        grid = np.maximum(self.parameters["decay"].grid, LEAST_DECAY) ** (1 / self._step)
        return {"decay": Parameter(grid[0], 1.0, grid.tolist())}

    def weight(self, now: Any, then: Any) -> Array:
        return self.decay ** (now[self.time] - then[self.time])

    def history(self, x: Array) -> Array:
        if self.decay is None:
            raise ValueError("the decay is still to be estimated; use Exponential(decay)")
        return lfilter([1.0], [1.0, -self.decay], x, axis=-1)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return previous * (self.decay or 0.0) + x[i]

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        first = self.history(delayed(self.history(x), 1))
        return first[None], self.history(2 * delayed(first, 1))[None, None]


class Kernel(Timed):
    """Given weights for the last response, the one before it, and so on.

    Parameters
    ----------
    weights : array_like
        The most recent first.
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : str or array_like, optional
        A column of times. Each weight is then that of one of its units, as for `Lag`.

    Examples
    --------
    >>> Kernel([2, 1]).history(np.array([0.5, 0.5, -0.5]))
    array([ 1. ,  1.5, -0.5])
    """

    def __init__(
        self,
        weights: Sequence[float] | Array,
        *,
        of: Any = None,
        same: Any = None,
        time: Any = None,
    ) -> None:
        self.weights = np.array(weights, dtype=float)
        if self.weights.ndim != 1 or not self.weights.any() or not np.isfinite(self.weights).all():
            raise ValueError("a Kernel needs a list of finite weights that are not all 0")
        super().__init__(of=of, same=same, time=time)

    @property
    def horizon(self) -> float:
        return len(self.weights)

    def weight(self, now: Any, then: Any) -> Array:
        return np.r_[self.weights, 0.0].take(self._lags(now, then).astype(int) - 1, mode="clip")

    def history(self, x: Array) -> Array:
        total = np.zeros(x.shape)
        for lag, weight in enumerate(self.weights[: x.shape[-1]]):
            total[..., lag:] += weight * x[..., : x.shape[-1] - lag]
        return total

    def step(self, x: Array, i: int, previous: Array) -> Array:
        used = self.weights[: i + 1]
        return used[::-1] @ x[i + 1 - len(used) : i + 1]

    def __repr__(self) -> str:
        settings = [f"[{listing(self.weights.round(4), 5)}]", *settings_of(self)]
        return f"Kernel({', '.join(settings)})"


class WeightMatrix(WeightScheme):
    """A given matrix, dense or sparse, as long as the longest sequence.

    Parameters
    ----------
    weights : array_like or sparse matrix
        Lower-triangular. Shorter sequences use its leading rows and columns.
    of, same : str or array_like, optional
        As for `WeightScheme`.

    Examples
    --------
    >>> WeightMatrix(np.tri(3)).history(np.array([0.5, 0.5, -0.5]))
    array([0.5, 1. , 0.5])
    """

    sparse = True  # the matrix already exists, so there is nothing to refuse

    def __init__(self, weights: Any, *, of: Any = None, same: Any = None) -> None:
        self.weights = checked_matrix(weights, None, "WeightMatrix").copy()
        super().__init__(of=of, same=same)

    def matrix(self, n: int) -> Any:
        return self.weights[:n, :n]


class WeightFunction(WeightScheme):
    """The scheme of a function ``f(i, j)``, called for 0-based j <= i.

    Parameters
    ----------
    function : callable
        Gives the weight of response j in S[i].
    of, same : str or array_like, optional
        As for `WeightScheme`.
    """

    def __init__(
        self, function: Callable[[int, int], float], *, of: Any = None, same: Any = None
    ) -> None:
        self.function = function
        super().__init__(of=of, same=same)

    def matrix(self, n: int) -> Array:
        weights = np.zeros((n, n))
        for i in range(n):
            weights[i, : i + 1] = [self.function(i, j) for j in range(i + 1)]
        return weights

    def __repr__(self) -> str:
        return f"function {getattr(self.function, '__name__', 'f')}(i, j)"


class Lags:
    """A parameter for each of the last `k` trials: `Lag` 1 to `k`, named ``b[1]`` and so on.

    Parameters
    ----------
    k : int
        The last lag.
    first : int
        The first one.
    of, same : str or array_like, optional
        As for `WeightScheme`.
    time : str or array_like, optional
        As for `Lag`.

    Examples
    --------
    >>> from binaryseq import SequentialLogit
    >>> SequentialLogit("0001111000011100000111110001", weights=Lags(2)).exog_names
    ['Intercept', 'b[1]', 'b[2]']
    """

    def __init__(
        self, k: int, *, first: int = 1, of: Any = None, same: Any = None, time: Any = None
    ) -> None:
        check_count("first", first)
        check_count("k", k, first)
        if k > LAG_LIMIT:
            raise SizeLimitError(
                f"Lags is limited to {LAG_LIMIT} parameters; got {k:,}. Window, Exponential and "
                "Kernel reach further with one"
            )
        self.k, self.first, self.of, self.same, self.time = int(k), int(first), of, same, time

    def __iter__(self) -> Iterator[Lag]:
        own = {"of": self.of, "same": self.same, "time": self.time}
        return (Lag(k, **own) for k in range(self.first, self.k + 1))

    def __repr__(self) -> str:
        k, *others = settings_of([*self][-1])
        first = [f"first={self.first}"] if self.first > 1 else []
        return f"Lags({', '.join([k, *first, *others])})"
