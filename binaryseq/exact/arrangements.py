"""The rearrangements of the responses that are equally likely when there is no dependence."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, Method, SizeLimitError
from binaryseq.series import Predictor

ENUMERATION_LIMIT = 200_000
ENUMERATION_WORK = 20_000_000


@dataclass(frozen=True, eq=False)
class Arrangements:
    """Permutations of centred responses `x` within strata. Stratum -1 stays in place."""

    x: Array
    strata: Array

    @classmethod
    def of(cls, predictor: Predictor) -> Arrangements | None:
        """Permute trials that share a sequence and what the terms ask; None if one forbids it."""
        if (shared := predictor.strata()) is None:
            return None
        x, used = predictor.x, predictor.used
        codes = predictor.layout.owner[used]
        for values in shared:
            part, found = pd.factorize(values[used])
            if len(found) > 1:
                codes = pd.factorize(codes * len(found) + part)[0]
        strata = np.full(len(x), -1)
        strata[used] = pd.factorize(codes)[0]
        return cls(x, strata)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.strata[self.strata >= 0])

    @cached_property
    def ones(self) -> Array:
        used = self.strata >= 0
        return np.bincount(self.strata[used], self.x[used] > 0).astype(int)

    @cached_property
    def _members(self) -> list[Array]:
        """The positions of the strata that hold both values, as one rectangle for each size."""
        positions = np.argsort(self.strata, kind="stable")[np.count_nonzero(self.strata < 0) :]
        starts, mixed = np.cumsum(self.sizes) - self.sizes, self.ones % self.sizes > 0
        return [
            positions[starts[mixed & (self.sizes == size), None] + np.arange(size)]
            for size in np.unique(self.sizes[mixed])
        ]

    @cached_property
    def count(self) -> float:
        """How many arrangements there are; exact as far as they can be enumerated."""
        size, ones = self.sizes + 1, self.ones + 1
        log = (special.gammaln([size, ones, size - ones + 1]).T @ [1, -1, -1]).sum()
        return round(math.exp(log)) if log < 700 else math.inf

    def enumerable(self, method: Method, n_resamples: int) -> bool:
        """Decide between listing all arrangements and sampling them."""
        most = min(ENUMERATION_LIMIT, ENUMERATION_WORK // len(self.x))
        if method == "exact" and self.count > max(most, 1):
            raise SizeLimitError(
                f"there are {self.count:.3g} arrangements, too many to enumerate (the limit for "
                f"these data is {most:,}); method='resample' samples them, and holds its level too"
            )
        cheap = self.count <= min(most, 2 * n_resamples)  # listing is about as quick as sampling
        return method == "exact" or (method == "auto" and cheap)

    @cached_property
    def _tables(self) -> list[tuple[Array, Array]]:
        tables = []
        for positions in itertools.chain.from_iterable(self._members):
            rarer = 0.5 if self.x[positions].sum() <= 0 else -0.5
            count = int((self.x[positions] == rarer).sum())
            chosen = np.array(list(itertools.combinations(range(len(positions)), count)))
            table = np.full((len(chosen), len(positions)), -rarer, dtype=np.float16)
            np.put_along_axis(table, chosen, rarer, axis=1)
            tables.append((positions, table))
        return tables

    def listed(self, items: range, rng: np.random.Generator) -> Array:
        """Give the arrangements with these serial numbers."""
        x, serial = np.tile(self.x, (len(items), 1)), np.array(items)
        for positions, table in self._tables:
            serial, digit = np.divmod(serial, len(table))
            x[:, positions] = table[digit]
        return x

    def sampled(self, items: range, rng: np.random.Generator) -> Array:
        """Give random arrangements."""
        x = np.tile(self.x, (len(items), 1))
        for positions in self._members:
            first = positions[0, 0]
            if (positions.ravel() == np.arange(first, first + positions.size)).all():
                block = x[:, first : first + positions.size].reshape(len(x), *positions.shape)
                rng.permuted(block, axis=-1, out=block)
            else:
                x[:, positions] = rng.permuted(x[:, positions], axis=-1)
        return x
