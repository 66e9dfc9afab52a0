"""How the library takes a scheme in: reading it, binding it to a length, and saving it."""

import itertools
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from binaryseq.basics import Array, SizeLimitError
from binaryseq.weights import builtin
from binaryseq.weights.builtin import Exponential, Lag, Lags, Timed, WeightFunction, WeightMatrix
from binaryseq.weights.scheme import Parameter, WeightScheme, apply_matrix, checked_matrix

DENSE_LIMIT = 5_000
# Up to so many values in a data set, a filter for each costs more in calls than in arithmetic.
SHORT = 2_000
# Begins the name of a column that was an array, which is data and so is kept with the data.
GIVEN = "<array"


def _depth(scheme: WeightScheme, name: str) -> int:
    """Count the classes that come before the one which defines a method."""
    return next(i for i, kind in enumerate(type(scheme).__mro__) if name in vars(kind))


def is_pairwise(scheme: WeightScheme) -> bool:
    """Whether `WeightScheme.weight` defines it. In one class, `matrix` or `history` wins."""
    if isinstance(scheme, Timed) and scheme.time is not None:
        return True
    return _depth(scheme, "weight") < min(_depth(scheme, "matrix"), _depth(scheme, "history"))


def reads_context(scheme: WeightScheme) -> bool:
    """Whether it must be applied to each sequence with that sequence's own columns."""
    return scheme.same is not None or is_pairwise(scheme)


def columns_of(scheme: WeightScheme) -> list[str]:
    """Name the columns that it reads, apart from that of ``of=``."""
    names = list(scheme.same or ())
    if isinstance(scheme, Timed) and scheme.time is not None:
        names.append(scheme.time)
    own = scheme.columns if is_pairwise(scheme) else ()
    return [*names, *([own] if isinstance(own, str) else own)]


class Bound:
    """A scheme made ready for sequences of length `n`, with its matrix built at most once.

    A subclass that redefines `matrix` must not inherit a faster `history` or `step` that means
    something else, so the most derived definition wins.
    """

    def __init__(self, scheme: WeightScheme, n: int) -> None:
        self.scheme, self.n = scheme, n
        order = type(scheme).__mro__
        depth = {n: _depth(scheme, n) for n in ("matrix", "history", "step", "derivatives")}
        defined = min(depth["matrix"], depth["history"])
        self.analytic = depth["derivatives"] <= defined
        self.history: Callable[[Array], Array] = scheme.history
        self.step: Callable[[Array, int, Array], Array] = self._step_by_history
        if depth["matrix"] < depth["history"] or order[depth["history"]] is WeightScheme:
            if n > DENSE_LIMIT and not scheme.sparse:
                raise SizeLimitError(
                    f"{scheme!r} needs a dense {n:,} x {n:,} matrix, and the limit is "
                    f"{DENSE_LIMIT:,} trials a sequence; override history(x), or return a sparse "
                    "matrix and set sparse = True"
                )
            self._matrix = checked_matrix(scheme.matrix(n), n, repr(scheme))
            self.history, self.step = partial(apply_matrix, self._matrix), self._step_by_matrix
        elif order[depth["history"]].__module__ != builtin.__name__:
            self.history = self._checked_history()
        if depth["step"] <= defined and order[depth["step"]] is not WeightScheme:
            self.step = scheme.step

    def _step_by_matrix(self, x: Array, i: int, previous: Array) -> Array:
        if isinstance(self._matrix, np.ndarray):
            return self._matrix[i, : i + 1] @ x[: i + 1]
        row = slice(*self._matrix.indptr[i : i + 2])
        return self._matrix.data[row] @ x[self._matrix.indices[row]]

    def _step_by_history(self, x: Array, i: int, previous: Array) -> Array:
        return self.history(x.T)[:, i]

    def _one_by_one(self, x: Array) -> Array:
        rows = [self.scheme.history(row.copy()) for row in x.reshape(-1, self.n)]
        if np.shape(rows[0]) != (self.n,):
            raise ValueError(f"{self.scheme!r}: history(x) must return one value for each trial")
        return np.array(rows, dtype=float).reshape(x.shape)

    def _all_at_once(self, x: Array) -> Array:
        flat = x.reshape(-1, self.n).copy()
        return np.asarray(self.scheme.history(flat), dtype=float).reshape(x.shape)

    def _checked_history(self) -> Callable[[Array], Array]:
        """Try a user's `history`: it must not look ahead, and may handle one sequence only."""
        probe = np.random.default_rng(0).integers(2, size=(6, self.n)) - 0.5
        cuts = np.linspace(1, self.n - 1, 3).astype(int)
        for row, cut in enumerate(cuts):
            probe[row + 3] = np.r_[probe[row, :cut], -probe[row, cut:]]
        values = self._one_by_one(probe)
        if not np.isfinite(values).all():
            raise ValueError(f"{self.scheme!r}: history(x) gave a missing or infinite value")
        for row, cut in enumerate(cuts):
            if not np.allclose(values[row, :cut], values[row + 3, :cut]):
                raise ValueError(
                    f"{self.scheme!r}: history(x) looks ahead into the future; S[i] may depend "
                    "on x[: i + 1] only"
                )
        try:
            batched = np.allclose(self._all_at_once(probe), values)
        except ValueError, TypeError, IndexError:  # written for one sequence
            batched = False
        return self._all_at_once if batched else self._one_by_one


class Binder:
    """A scheme, with its `Bound` for each length that has been asked for.

    It takes and gives its estimated parameters divided by their `units`.
    """

    def __init__(self, scheme: WeightScheme, units: Mapping[str, float] | None = None) -> None:
        self.scheme, self._bound = scheme, dict[int, Bound]()
        self.units = {name: (units or {}).get(name, 1.0) for name in scheme.estimated}

    def __call__(self, n: int) -> Bound:
        if n not in self._bound:
            self._bound[n] = Bound(self.scheme, n)
        return self._bound[n]

    @property
    def estimated(self) -> dict[str, Parameter]:
        pairs = zip(self.scheme.estimated.items(), self.units.values(), strict=True)
        return {
            name: Parameter(p.lower / unit, p.upper / unit, [value / unit for value in p.grid])
            for (name, p), unit in pairs
        }

    def at(self, values: Mapping[str, float]) -> Binder:
        own = {name: value * self.units[name] for name, value in values.items()}
        return Binder(self.scheme.at(**own), self.units)


class _Decays(Exponential):
    """Has a decay for each data set, and sums over spans that double, for all of them at once."""

    def __init__(self, decays: Array) -> None:
        self.decays = decays

    def history(self, x: Array) -> Array:
        factor, span = self.decays, 1
        total = x * np.ones(factor.shape)
        while span < x.shape[-1]:
            total[..., span:] += factor * total[..., :-span]
            factor, span = factor**2, 2 * span
        return total


def expansion(scheme: WeightScheme, values: Array, x: Array) -> Array:
    """Stack a history on its m first and m * m second derivatives in the estimated parameters.

    `values` is (size, m), and the first axis of `x` is of that size or 1.
    """
    if (values == values[0]).all():
        found = _expanded(scheme, values[0], x)
        return np.broadcast_to(found, (len(found), len(values), *x.shape[1:]))
    if type(scheme) is Exponential and x[0].size <= SHORT:
        each = _Decays(values.reshape(-1, *[1] * (x.ndim - 1)))
        return _stacked(each.history(x), *each.derivatives(x))
    rows = np.broadcast_to(x, (len(values), *x.shape[1:]))
    return np.stack(list(map(partial(_expanded, scheme), values, rows, strict=True)), axis=1)


def _stacked(history: Array, first: Array, second: Array) -> Array:
    return np.concatenate([history[None], first, *second])


def _at(scheme: WeightScheme, point: Array) -> WeightScheme:
    return scheme.at(**dict(zip(scheme.estimated, point.tolist(), strict=True)))


def _expanded(scheme: WeightScheme, point: Array, x: Array) -> Array:
    n = x.shape[-1]
    bound, flat = Bound(_at(scheme, point), n), x.reshape(-1, n)
    if bound.analytic and (exact := bound.scheme.derivatives(flat)) is not None:
        return _stacked(bound.history(flat), *exact).reshape(-1, *x.shape)
    return differenced(scheme, point, lambda own: Bound(own, n).history(x))


def differenced(
    scheme: WeightScheme, point: Array, history: Callable[[WeightScheme], Array]
) -> Array:
    """Give the `expansion` of a `history` at one point, by central differences."""
    ranges = scheme.estimated
    # The centre is moved, if need be, so that no step leaves the range.
    lower, upper = np.array([(p.lower, p.upper) for p in ranges.values()]).T
    width = 2e-5 * (upper - lower)
    centre = np.clip(point, lower + 2 * width, upper - 2 * width)

    def at(shift: Array) -> Array:
        return history(_at(scheme, centre + shift * width))

    unit, middle = np.eye(len(point)), at(np.zeros(len(point)))
    first, second = (np.empty((len(point),) * order + middle.shape) for order in (1, 2))
    for j, axis in enumerate(unit):
        up, down = at(axis), at(-axis)
        first[j] = (up - down) / (2 * width[j])
        second[j, j] = (up + down - 2 * middle) / width[j] ** 2
    for j, m in itertools.combinations(range(len(point)), 2):
        both, apart = unit[j] + unit[m], unit[j] - unit[m]
        mixed = at(both) + at(-both) - at(apart) - at(-apart)
        second[j, m] = second[m, j] = mixed / (4 * width[j] * width[m])
    value = middle if (point == centre).all() else history(_at(scheme, point))
    return _stacked(value, first + np.tensordot(point - centre, second, 1), second)


def read_weights(weights: Any) -> dict[str, WeightScheme]:
    """Name the schemes: a single one is ``b``, and a dict gives its keys."""
    named = dict(weights) if isinstance(weights, Mapping) else {"b": weights}
    if not named or not all(isinstance(name, str) for name in named):
        raise ValueError("a dict of weights needs at least one scheme, with strings as keys")
    schemes: dict[str, WeightScheme] = {}
    for name, given in named.items():
        if isinstance(given, Lags):
            schemes |= {f"{name}[{lag.k}]": lag for lag in given}
        else:
            schemes[name] = _as_scheme(given)
    return schemes


def family(key: str) -> str:
    """Give the user's key of a scheme: for one of `Lags`, that without its number."""
    return re.sub(r"\[\d+\]$", "", key)


def grouped(schemes: Mapping[str, WeightScheme]) -> dict[str, WeightScheme | Lags]:
    """Undo `read_weights`."""
    found = dict[str, WeightScheme | Lags]()
    for key, scheme in schemes.items():
        if isinstance(scheme, Lag) and key == f"{family(key)}[{scheme.k}]":
            first = getattr(found.get(family(key)), "first", scheme.k)
            own = {"of": scheme.of, "same": scheme.same, "time": scheme.time}
            found[family(key)] = Lags(scheme.k, first=first, **own)
        else:
            found[key] = scheme
    return found


def described(schemes: Mapping[str, WeightScheme]) -> str:
    """Write the schemes as the user gave them."""
    given = grouped(schemes).items()
    return ", ".join(repr(own) if key == "b" else f"{key}: {own!r}" for key, own in given)


def _as_scheme(scheme: Any) -> WeightScheme:
    if isinstance(scheme, WeightScheme):
        return scheme.at()
    if isinstance(scheme, type):
        raise TypeError(f"weights must be an instance: write {scheme.__name__}(...)")
    if callable(scheme):
        return WeightFunction(scheme)
    if sparse.issparse(scheme) or np.ndim(scheme) == 2:
        return WeightMatrix(scheme)
    raise TypeError(
        "weights must be a scheme such as LastTrial() or Cumulative(), a function f(i, j), or a "
        f"dict of these; got {type(scheme).__name__}"
    )


def check_size(scheme: WeightScheme, longest: int) -> None:
    """Refuse a given matrix that was made for other data."""
    if isinstance(scheme, WeightMatrix) and scheme.same is None:
        checked_matrix(scheme.weights, longest, "WeightMatrix")


def scheme_state(scheme: WeightScheme, longest: int) -> dict[str, Any]:
    """Save a built-in scheme by name. A function is saved as its matrix, since code is not data."""
    if isinstance(scheme, WeightFunction):
        scheme = WeightMatrix(
            sparse.csr_array(scheme.matrix(longest)), of=scheme.of, same=scheme.same
        )
    if type(scheme).__module__ != builtin.__name__:
        return {"custom": scheme}
    settings = dict(vars(scheme))
    if isinstance(scheme, WeightMatrix) and sparse.issparse(weights := scheme.weights):
        settings["weights"] = (weights.data, weights.indices, weights.indptr)
    return {"name": type(scheme).__name__, "settings": settings}


def restore_scheme(state: dict[str, Any]) -> WeightScheme:
    if "custom" in state:
        return state["custom"]
    settings = dict(state["settings"])
    if isinstance(parts := settings.get("weights"), tuple):
        settings["weights"] = sparse.csr_array(parts, shape=(len(parts[2]) - 1,) * 2)
    private = {name: settings.pop(name) for name in list(settings) if name.startswith("_")}
    return getattr(builtin, state["name"])(**settings).at(**private)
