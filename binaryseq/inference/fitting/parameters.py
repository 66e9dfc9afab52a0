"""Parameters in named blocks, so that nothing has to find one by its position."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting.optimiser import Bounds
from binaryseq.inference.fitting.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Block:
    """Parameters that play one role."""

    size: int
    lower: float | Sequence[float] = -np.inf
    upper: float | Sequence[float] = np.inf
    start: float | Sequence[float] = 0.0
    # Whether the likelihood ignores their sign. It is then maximised over both, so 0 is smooth.
    even: bool = False
    names: Sequence[str] = ()  # for the user's parameters
    terms: Sequence[str] = ()  # the formula term of each

    @classmethod
    def named(cls, names: Sequence[str], terms: Sequence[str] = (), **bounds: Any) -> Block:
        return cls(len(names), names=names, terms=terms or names, **bounds)

    def prefixed(self, prefix: str) -> Block:
        names, terms = ([prefix + text for text in part] for part in (self.names, self.terms))
        return replace(self, names=names, terms=terms)


class Parameters:
    """Blocks laid end to end. ``parameters[name]`` is where one of them lies."""

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self.blocks, self.size, self._slices = dict(blocks), 0, {}
        for name, block in blocks.items():
            self._slices[name] = slice(self.size, self.size + block.size)
            self.size += block.size

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]

    def __or__(self, blocks: Mapping[str, Block]) -> Parameters:
        return Parameters({**self.blocks, **blocks})

    def positions(self, *names: str) -> Array:
        """List where these blocks lie, in the order given."""
        return np.array([j for name in names for j in range(self.size)[self[name]]], dtype=int)

    def others(self, *names: str) -> Array:
        """List where all other blocks lie."""
        return self.positions(*(name for name in self.blocks if name not in names))

    def marked(self, *names: str) -> Array:
        """Mark the parameters of those of these blocks that exist."""
        return np.isin(np.arange(self.size), self.positions(*filter(self.blocks.get, names)))

    def split(self, values: Array, names: Iterable[str]) -> dict[str, Array]:
        """Take some blocks out of the last axis."""
        return {name: values[..., self[name]] for name in names}

    def _each(self, attribute: str, dtype: type = float) -> Array:
        values: Array = np.empty(self.size, dtype)
        for name, block in self.blocks.items():
            values[self[name]] = getattr(block, attribute)
        return values

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks.values() for name in block.names]

    @property
    def terms(self) -> list[str]:
        return [term for block in self.blocks.values() for term in block.terms]

    @cached_property
    def bounds(self) -> Bounds:
        return self._each("lower"), self._each("upper")

    @cached_property
    def bounded(self) -> Array:
        """Mark the probabilities, variances and others that have a finite bound."""
        return np.asarray(~np.isinf(np.array(self.bounds)).all(axis=0))

    @cached_property
    def even(self) -> Array:
        return self._each("even", bool)

    @property
    def start(self) -> Array:
        return self._each("start")

    def held(self, values: Array) -> Array:
        """Mark those on a bound, and the even ones at 0."""
        lower, upper = self.bounds
        return (values <= lower) | (values >= upper) | (self.even & (np.abs(values) < 1e-12))

    def range_of(self, contrast: Array) -> tuple[float, float]:
        """Give the least and the greatest value that a linear combination can take."""
        used = contrast != 0
        ends = np.array(self.bounds)[:, used] * contrast[used]
        return float(ends.min(axis=0).sum()), float(ends.max(axis=0).sum())

    def scaling(self, scaling: Scaling, order: Iterable[str]) -> Scaling:
        """Restate for these parameters a scaling whose blocks come in another `order`."""
        rows = np.argsort(self.positions(*order))
        parts = scaling.outward[rows], scaling.inward[:, rows], scaling.reach[rows]
        return Scaling(*parts, scaling.outliers)
