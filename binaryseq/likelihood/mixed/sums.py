"""Sums by a code that is known in advance."""

import numpy as np
from scipy import sparse

from binaryseq.basics import Array

# The mean length from which runs of equal codes are worth summing first.
RUN = 8


class Sums:
    """Sums the last axis by these `codes`, into `size` or as many totals as they need."""

    def __init__(self, codes: Array, size: int | None = None) -> None:
        self.codes, self.size = codes, int(codes.max()) + 1 if size is None else size
        firsts, self._firsts, self._matrix = np.flatnonzero(np.diff(codes, prepend=-1)), None, None
        in_order = np.array_equal(codes[firsts], np.arange(self.size))
        if len(firsts) * (1 if in_order else RUN) < len(codes):
            self._firsts, codes = firsts, codes[firsts]
        if not in_order:
            places = codes, np.arange(len(codes))
            self._matrix = sparse.csr_array((np.ones(len(codes)), places), (self.size, len(codes)))

    def __call__(self, values: Array) -> Array:
        if self._firsts is not None:
            values = np.add.reduceat(values, self._firsts, axis=-1)
        if self._matrix is None:
            return values
        sums = self._matrix @ values.reshape(-1, values.shape[-1]).T
        return sums.T.reshape(*values.shape[:-1], self.size)
