"""Working coordinates in which a fit does not depend on the covariates' units."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from binaryseq.basics import Array
from binaryseq.inference.fitting.constraints import Constraint

# A column is collinear if less than this share of its length is new.
COLLINEAR = 1e-10
# Rows factorised at a time, so that they stay in the cache.
ROWS = 8192
# A value is an outlier if it lies this many times further out than its column's usually do.
OUTLYING = 1000


@dataclass(frozen=True, eq=False)
class Scaling:
    """A linear map between the user's parameters and the working ones."""

    outward: Array  # ``params = outward @ working``; a collinear column has a row of zeros
    inward: Array  # ``working = inward @ params``
    reach: Array  # the largest absolute value in each of the user's columns
    outliers: bool = False  # whether any column has some

    @classmethod
    def identity(cls, k: int) -> Scaling:
        return cls.diagonal(np.ones(k))

    @classmethod
    def diagonal(cls, sizes: Array) -> Scaling:
        """Multiply each parameter by its size."""
        return cls(np.diag(1 / sizes), np.diag(sizes), sizes)

    @classmethod
    def of(cls, design: Array, rotate: int, trim: bool = False) -> Scaling:
        """Make the first `rotate` columns orthogonal, and give all a mean square of one.

        History columns are only rescaled, because each resample has its own. With `trim`, rows
        with outliers have no say.
        """
        centre, far = _usual(design, rotate)
        if trim and (bulk := (np.abs(design - centre) <= far).all(axis=1)).any():
            design = design[bulk]
        n, k = design.shape
        reach = np.array([np.abs(column).max(initial=0.0) for column in design.T])
        unit, outliers = np.where(reach > 0, reach, 1.0), bool((reach > np.abs(centre) + far).any())
        factor: Array = np.zeros((0, k))
        for first in range(0, n if k else 0, ROWS):
            stacked = np.vstack([factor, design[first : first + ROWS] / unit])
            factor = np.asarray(np.linalg.qr(stacked, mode="r"))
        factor = factor / np.sqrt(n)
        length = np.linalg.norm(factor, axis=0)
        kept: list[int] = []
        for j in range(k):
            new = np.asarray(np.linalg.qr(factor[:, [*kept, j]], mode="r"))
            if len(new) > len(kept) and abs(new[-1, -1]) > COLLINEAR * length[j]:
                kept.append(j)

        square = np.diag(length[kept])
        lead = [j for j in kept if j < rotate]
        if lead:
            upper = np.linalg.qr(factor[:, lead], mode="r")
            square[: len(lead), : len(lead)] = upper * np.sign(np.diag(upper))[:, None]
        outward = np.zeros((k, len(kept)))
        outward[kept] = np.linalg.inv(square)
        combination = np.zeros((len(kept), k))
        if 0 < len(kept) < k:
            combination = np.linalg.lstsq(factor[:, kept], factor, rcond=None)[0]
        combination[:, kept] = np.eye(len(kept))
        return cls(outward / unit[:, None], square @ combination * unit, reach, outliers)

    def __add__(self, other: Scaling) -> Scaling:
        if not len(other.reach):
            return self
        maps = block_diag(self.outward, other.outward), block_diag(self.inward, other.inward)
        return Scaling(*maps, np.r_[self.reach, other.reach], self.outliers or other.outliers)

    def reaching(self, factor: float) -> Scaling:
        """Restate it for a link that nears 0 and 1 so many times sooner than the logit."""
        return replace(self, reach=self.reach * factor)

    @property
    def collinear(self) -> Array:
        """Which of the user's parameters have no working counterpart."""
        return np.all(self.outward == 0, axis=1)

    def working(self, constraint: Constraint) -> Constraint:
        """Restate a constraint on the user's parameters."""
        return Constraint(constraint.matrix @ self.outward, constraint.values).normalized


def _usual(design: Array, centred: int) -> tuple[Array, Array]:
    """Give each column's centre, which is 0 past the first few, and how far off outliers lie."""
    sample = design[:: len(design) // 2000 + 1]
    centre = np.sort(sample, axis=0)[(len(sample) - 1) // 2]
    centre[centred:] = 0.0
    distances = (np.sort(column[column > 0]) for column in np.abs(sample - centre).T)
    return centre, OUTLYING * np.array([d[len(d) // 4] if len(d) else np.inf for d in distances])
