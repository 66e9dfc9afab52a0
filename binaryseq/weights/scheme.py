"""The interface of a weight scheme: how earlier responses are summed into a history."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from binaryseq.basics import Array, listing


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

    @property
    def typical(self) -> float:
        """The middle of the grid."""
        return self.grid[len(self.grid) // 2]


class WeightScheme:
    """The base of all schemes. A custom one needs only `weight`, `matrix` or `history`.

    With responses coded +1/2 and -1/2, and 0 where missing, the history of a trial is the sum of
    the earlier responses in its sequence, each times its weight.

    Parameters
    ----------
    of : str or array_like, optional
        Take the history of this column instead of the response. A column with two values is
        coded +1/2 and -1/2, like a response; any other numeric column is used as it is.
    same : str, list of str or array_like, optional
        Apply the scheme among the trials of a sequence that share this column's value.
    **values : float
        Sets some of its `parameters`, which are then not estimated.

    Attributes
    ----------
    parameters : dict of Parameter
        Attributes to estimate. One that is missing or None on the instance is estimated; the
        library sets it on a copy before it asks for weights.
    columns : tuple of str
        The columns of the data that `weight` reads.
    reach : int, optional
        `weight` is 0 further back than so many trials, which makes time and memory linear.
    sparse : bool
        Set it to True if `matrix` returns a sparse matrix, to lift the limit on dense ones.

    Examples
    --------
    >>> from binaryseq import SequentialLogit, WeightScheme
    >>> class RunningMean(WeightScheme):
    ...     def weight(self, now, then):
    ...         return 1 / now.position
    >>> SequentialLogit("0010011011101111", weights=RunningMean()).fit().params.index.tolist()
    ['Intercept', 'b']
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {}
    sparse: bool = False
    columns: Sequence[str] = ()
    reach: int | None = None
    of: Any = None
    same: Any = None

    def __init__(self, *, of: Any = None, same: Any = None, **values: float) -> None:
        for name, value in values.items():
            if (declared := self.parameters.get(name)) is None:
                raise TypeError(
                    f"{type(self).__name__} has no parameter {name!r}; it has "
                    f"[{listing(self.parameters)}]"
                )
            if not declared.lower <= value <= declared.upper:
                raise ValueError(
                    f"{name} must be from {declared.lower:g} to {declared.upper:g}; got {value!r}"
                )
        vars(self).update(values, of=of, same=same)

    def weight(self, now: Any, then: Any) -> Any:
        """Give the weight of an earlier trial's response in the history of a later one.

        Parameters
        ----------
        now, then : TrialColumns
            The trial that is predicted, and the earlier one. Each has the `columns` as attributes,
            and ``position``, which counts a sequence's trials from 0. They are arrays, with an
            entry for each pair of trials.

        Returns
        -------
        ndarray
            The weight of each pair.
        """
        raise TypeError(
            f"{type(self).__name__} must define weight(now, then), matrix(n) or history(x)"
        )

    def matrix(self, n: int) -> Any:
        """Give weights that depend on the trials' order alone.

        Row i has those of ``S[i] = sum(W[i, j] * x[j] for j <= i)``, which predicts trial i + 1.

        Parameters
        ----------
        n : int
            The length of the sequence.

        Returns
        -------
        ndarray or sparse matrix
            Lower-triangular, n by n, and 0-based.
        """
        if type(self).history is not WeightScheme.history:
            return self.history(np.eye(n)).T
        if self.columns:
            raise TypeError(f"{self!r} reads columns of the data, so it has no matrix of its own")
        weights, (i, j) = np.zeros((n, n)), np.tril_indices(n)
        now, then = (TrialColumns({"position": np.arange(n + 1)}, own) for own in (i + 1, j))
        weights[i, j] = pair_weights(self, now, then) * (i - j < (self.reach or n))
        return weights

    def history(self, x: Array) -> Array:
        """Give S. Override it for a fast or non-linear scheme.

        Parameters
        ----------
        x : ndarray
            Centred responses, with time along the last axis.

        Returns
        -------
        ndarray
            In the shape of `x`.
        """
        return apply_matrix(self.matrix(x.shape[-1]), x)

    def step(self, x: Array, i: int, previous: Array) -> Array:
        """Give one more value of S, for simulation. Overriding it only adds speed.

        Parameters
        ----------
        x, i, previous : ndarray, int, ndarray
            ``x[: i + 1]`` is known, with time along the first axis. `previous` is S[i - 1].

        Returns
        -------
        ndarray
            S[i].
        """
        return self.history(x.T)[:, i]

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        """Differentiate `history` in the m estimated parameters.

        Parameters
        ----------
        x : ndarray
            Centred responses, with time along the last axis.

        Returns
        -------
        pair of ndarray, or None
            Once and twice: (m, ...) and (m, m, ...). None, the default, asks for differences.
        """
        return None

    @property
    def estimated(self) -> dict[str, Parameter]:
        """The parameters that are still to be estimated."""
        return {n: p for n, p in self.parameters.items() if getattr(self, n, None) is None}

    def at(self, **values: Any) -> WeightScheme:
        """Set some attributes.

        Parameters
        ----------
        **values : any
            Such as ``decay=0.9``.

        Returns
        -------
        WeightScheme
            A copy.
        """
        scheme = copy.copy(self)
        vars(scheme).update(values)
        return scheme

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(settings_of(self))})"


def at_typical(scheme: WeightScheme) -> WeightScheme:
    """Set each parameter that is to be estimated to the middle of its grid."""
    return scheme.at(**{name: parameter.typical for name, parameter in scheme.estimated.items()})


def settings_of(scheme: WeightScheme) -> list[str]:
    """Write the attributes that are numbers or names, as keywords."""
    own = vars(scheme).copy()
    if isinstance(same := own.get("same"), tuple):
        own["same"] = same[0] if len(same) == 1 else list(same)
    return [
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in own.items()
        if not name.startswith("_")
        and (isinstance(value, int | float | str) or (name == "same" and isinstance(same, tuple)))
    ]


class TrialColumns:
    """What `WeightScheme.weight` knows of some trials: each column, as an attribute or item."""

    def __init__(self, columns: Mapping[str, Array], trials: Array) -> None:
        self.__columns, self.trial_indexes, self.columns_read = columns, trials, dict[str, Array]()

    def __getitem__(self, name: str) -> Array:
        if name not in self.columns_read:
            if name not in self.__columns:
                raise AttributeError(
                    f"weight() reads {name!r}, so the scheme's columns must name it"
                )
            self.columns_read[name] = self.__columns[name][self.trial_indexes]
            self.columns_read[name].setflags(write=False)
        return self.columns_read[name]

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):  # as copying and pickling ask for
            raise AttributeError(name)
        return self[name]


def pair_weights(scheme: WeightScheme, now: TrialColumns, then: TrialColumns) -> Array:
    """Call `WeightScheme.weight`, and check what it gives."""
    weights = np.asarray(scheme.weight(now, then), dtype=float)
    if weights.shape not in ((), now.trial_indexes.shape):
        raise ValueError(f"{scheme!r}: weight(now, then) must give one number for each pair")
    if not np.isfinite(weights).all():
        pair = int(np.argmin(np.isfinite(weights)))
        raise ValueError(
            f"{scheme!r}: weight(now, then) gave {weights.ravel()[pair]} at the positions "
            f"{now.position[pair]} and {then.position[pair]}"
        )
    return weights if weights.ndim else np.full(len(now.trial_indexes), weights)


def apply_matrix(weights: Any, x: Array) -> Array:
    flat = x.reshape(-1, x.shape[-1])
    return np.asarray((weights @ flat.T).T).reshape(x.shape)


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
