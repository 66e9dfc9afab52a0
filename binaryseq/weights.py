"""Weight schemes: how earlier responses are summed into the history that predicts the next."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from binaryseq.inference.options import Array, check_count, listing


@dataclass(frozen=True)
class Parameter:
    """A parameter of a weight scheme that is estimated with the rest of the model.

    Parameters
    ----------
    lower, upper : float
        Its finite range.
    grid : sequence of float, optional
        Values from which fits start, and over which the test of no dependence takes its
        supremum. By default nine, evenly spaced.
    """

    lower: float
    upper: float
    grid: Sequence[float] = ()

    def __post_init__(self) -> None:
        if not -np.inf < self.lower < self.upper < np.inf:
            raise ValueError("a Parameter needs finite bounds, the lower one first")
        grid = self.grid if len(self.grid) else np.linspace(self.lower, self.upper, 9)
        if not all(self.lower <= value <= self.upper for value in grid):
            raise ValueError("a Parameter's grid must lie within its bounds")
        object.__setattr__(self, "grid", tuple(map(float, grid)))


class WeightScheme:
    """The base of all schemes. A custom one needs only `matrix`.

    With responses coded +1/2 and -1/2, and 0 where missing, the sum formed after trial i is
    ``S[i] = sum(W[i, j] * x[j] for j <= i)``. It predicts trial i + 1.

    Parameters
    ----------
    of : str or array_like, optional
        Take the history of this column instead of the response. A column with two values is
        coded +1/2 and -1/2, like a response; any other numeric column is used as it is.

    Attributes
    ----------
    parameters : dict of Parameter
        Attributes to estimate. One that is missing or None on the instance is estimated; the
        library sets it on a copy before calling `matrix` or `history`.
    sparse : bool
        Set it to True if `matrix` returns a sparse matrix, to lift the limit on dense ones.

    Examples
    --------
    >>> import numpy as np
    >>> from binaryseq import SequentialLogit, WeightScheme
    >>> class RunningMean(WeightScheme):
    ...     def matrix(self, n):
    ...         return np.tri(n) / np.arange(1, n + 1)[:, None]
    >>> SequentialLogit("0010011011101111", weights=RunningMean()).fit().params.index.tolist()
    ['Intercept', 'b']
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {}
    sparse: bool = False
    of: Any = None

    def __init__(self, *, of: Any = None) -> None:
        self.of = of

    def matrix(self, n: int) -> Any:
        """Return the n-by-n lower-triangular weights, 0-based, dense or sparse."""
        if type(self).history is WeightScheme.history:
            raise TypeError(f"{type(self).__name__} must define matrix(n) or history(x)")
        return self.history(np.eye(n)).T

    def history(self, x: Array) -> Array:
        """Return S along the last axis of `x`. Override it for a fast or non-linear scheme."""
        return apply_matrix(self.matrix(x.shape[-1]), x)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        """Return S[i] for simulation, where ``x[: i + 1]`` is known and S[i - 1] is `previous`.

        Here time runs along the first axis. Overriding it is optional, and only adds speed.
        """
        return self.history(x.T)[:, i]

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        """Return the first and second derivatives of `history` in the estimated parameters.

        Their shapes are (m, ...) and (m, m, ...). None, the default, asks for differences.
        """
        return None

    @property
    def estimated(self) -> dict[str, Parameter]:
        """The parameters that are still to be estimated."""
        return {n: p for n, p in self.parameters.items() if getattr(self, n, None) is None}

    def at(self, **values: Any) -> WeightScheme:
        """Return a copy with some attributes set."""
        scheme = copy.copy(self)
        vars(scheme).update(values)
        return scheme

    def __repr__(self) -> str:
        settings = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, int | float | str) and not name.startswith("_")
        ]
        return f"{type(self).__name__}({', '.join(settings)})"


def apply_matrix(weights: Any, x: Array) -> Array:
    flat = x.reshape(-1, x.shape[-1])
    return np.asarray((weights @ flat.T).T).reshape(x.shape)


def delayed(x: Array, steps: int) -> Array:
    """Shift along the last axis, with zeros first."""
    shifted = np.zeros_like(x, dtype=float)
    shifted[..., steps:] = x[..., : max(x.shape[-1] - steps, 0)]
    return shifted


class Cumulative(WeightScheme):
    """All earlier responses count equally.

    >>> Cumulative().history(np.array([0.5, 0.5, -0.5]))
    array([0.5, 1. , 0.5])
    """

    def history(self, x: Array) -> Array:
        return np.cumsum(x, axis=-1)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return previous + x[i]


class LastTrial(WeightScheme):
    """Only the previous response counts, so b is the log odds ratio of a Markov chain.

    >>> LastTrial().matrix(2)
    array([[1., 0.],
           [0., 1.]])
    """

    def history(self, x: Array) -> Array:
        return x

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return x[i]


class _Span(WeightScheme):
    """A scheme that looks `k` trials back."""

    def __init__(self, k: int, *, of: Any = None) -> None:
        check_count("k", k)
        self.k = int(k)
        super().__init__(of=of)


class Lag(_Span):
    """Only the response `k` trials back counts. ``Lag(1)`` is `LastTrial`.

    >>> Lag(2).history(np.array([0.5, -0.5, -0.5]))
    array([ 0. ,  0.5, -0.5])
    """

    def history(self, x: Array) -> Array:
        return delayed(x, self.k - 1)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return x[i + 1 - self.k] if i + 1 >= self.k else previous


class Window(_Span):
    """The sum of the last `k` responses.

    >>> Window(2).history(np.array([0.5, 0.5, -0.5]))
    array([0.5, 1. , 0. ])
    """

    def history(self, x: Array) -> Array:
        total = np.cumsum(x, axis=-1)
        return total - delayed(total, self.k)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return previous + (x[i] - x[i - self.k] if i >= self.k else x[i])


class Streak(_Span):
    """+1/2 after `k` ones in a row, -1/2 after `k` zeros, and otherwise 0.

    A missing response ends a streak. The scheme is not linear, so it has no matrix.

    >>> Streak(2).history(np.array([0.5, 0.5, -0.5, -0.5]))
    array([ 0. ,  0.5,  0. , -0.5])
    """

    def matrix(self, n: int) -> Any:
        raise TypeError("Streak is not linear in the responses, so it has no weight matrix")

    def history(self, x: Array) -> Array:
        return self._verdict(Window(self.k).history(np.sign(x)))

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return self._verdict(np.sign(x[max(i + 1 - self.k, 0) : i + 1]).sum(axis=0))

    def _verdict(self, balance: Array) -> Array:
        return np.where(np.abs(balance) == self.k, np.sign(balance) / 2, 0.0)


class Exponential(WeightScheme):
    """A response m trials before the last has weight ``decay ** m``.

    A decay of 0 is `LastTrial` and 1 is `Cumulative`. Without one, it is estimated.

    >>> Exponential(0.5).history(np.array([0.5, 0.5, -0.5]))
    array([ 0.5  ,  0.75 , -0.125])
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "decay": Parameter(0.0, 1.0, (0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 1.0))
    }

    def __init__(self, decay: float | None = None, *, of: Any = None) -> None:
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"decay must be between 0 and 1; got {decay!r}")
        self.decay = None if decay is None else float(decay)
        super().__init__(of=of)

    def history(self, x: Array) -> Array:
        from scipy.signal import lfilter  # slow to import

        if self.decay is None:
            raise ValueError("the decay is still to be estimated; use Exponential(decay)")
        return lfilter([1.0], [1.0, -self.decay], x, axis=-1)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        return previous * (self.decay or 0.0) + x[i]

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        first = self.history(delayed(self.history(x), 1))
        return first[None], self.history(2 * delayed(first, 1))[None, None]


class Kernel(WeightScheme):
    """Given weights for the last response, the one before it, and so on.

    >>> Kernel([2, 1]).history(np.array([0.5, 0.5, -0.5]))
    array([ 1. ,  1.5, -0.5])
    """

    def __init__(self, weights: Sequence[float] | Array, *, of: Any = None) -> None:
        self.weights = np.array(weights, dtype=float)
        if self.weights.ndim != 1 or not self.weights.any() or not np.isfinite(self.weights).all():
            raise ValueError("a Kernel needs a list of finite weights that are not all 0")
        super().__init__(of=of)

    def history(self, x: Array) -> Array:
        total = np.zeros(x.shape)
        for lag, weight in enumerate(self.weights[: x.shape[-1]]):
            total[..., lag:] += weight * x[..., : x.shape[-1] - lag]
        return total

    def step(self, x: Array, i: int, previous: Array) -> Array:
        used = self.weights[: i + 1]
        return used[::-1] @ x[i + 1 - len(used) : i + 1]

    def __repr__(self) -> str:
        source = f", of={self.of!r}" if isinstance(self.of, str) else ""
        return f"Kernel([{listing(self.weights.round(4), 5)}]{source})"


class WeightMatrix(WeightScheme):
    """A given matrix, dense or sparse, as long as the longest sequence.

    Shorter sequences use its leading rows and columns.

    >>> WeightMatrix(np.tri(3)).history(np.array([0.5, 0.5, -0.5]))
    array([0.5, 1. , 0.5])
    """

    sparse = True  # the matrix already exists, so there is nothing to refuse

    def __init__(self, weights: Any, *, of: Any = None) -> None:
        self.weights = checked_matrix(weights, None, "WeightMatrix").copy()
        super().__init__(of=of)

    def matrix(self, n: int) -> Any:
        return self.weights[:n, :n]


class WeightFunction(WeightScheme):
    """The scheme of a function ``f(i, j)``, called for 0-based j <= i."""

    def __init__(self, function: Callable[[int, int], float], *, of: Any = None) -> None:
        self.function = function
        super().__init__(of=of)

    def matrix(self, n: int) -> Array:
        weights = np.zeros((n, n))
        for i in range(n):
            weights[i, : i + 1] = [self.function(i, j) for j in range(i + 1)]
        return weights

    def __repr__(self) -> str:
        return f"function {getattr(self.function, '__name__', 'f')}(i, j)"


def checked_matrix(weights: Any, n: int | None, owner: str) -> Any:
    """Convert a weight matrix, and refuse one of the wrong size or that looks ahead."""
    is_sparse = sparse.issparse(weights)
    weights = sparse.csr_array(weights, dtype=float) if is_sparse else np.asarray(weights, float)
    shape = weights.shape
    if len(shape) != 2 or shape[0] != shape[1] or n not in (None, shape[0]):
        wanted = "square" if n is None else f"{n} x {n}, the length of the sequence"
        raise ValueError(f"{owner}: the weight matrix has shape {shape}; its size must be {wanted}")
    if not np.isfinite(weights.data if is_sparse else weights).all():
        raise ValueError(f"{owner}: the weight matrix has a missing or infinite entry")
    rows, columns = (sparse.triu(weights, 1) if is_sparse else np.triu(weights, 1)).nonzero()
    if len(rows):
        raise ValueError(
            f"{owner}: W[{rows[0]}, {columns[0]}] is above the diagonal, so it looks ahead into "
            "the future; the weight matrix must be lower triangular"
        )
    return weights
