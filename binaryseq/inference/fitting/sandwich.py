"""The CR2 sandwich of one grouping (Bell and McCaffrey 2002), with its degrees of freedom.

In coordinates where the information is I, let s_g be a group's score and L_g its leverage: its
share of that information. The fit has moved that far towards the group, so the variance is

    V = sum of e_g e_g',  where e_g = (I - L_g)^(-1/2) s_g.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binaryseq.basics import Array

# A group with this leverage on a direction is alone in it.
ALONE = 1 - 1e-4
# The correlations between the groups' residuals are followed among this many of the weightiest.
WEIGHTIEST = 200


@dataclass(frozen=True, eq=False)
class Sandwich:
    """Arrays have the groups first. One that is not `corrected` is the plain sandwich, CR0."""

    scores: Array  # as they would be at the unrestricted fit
    leverage: Array  # the eigenvalues of each L_g
    axes: Array  # and its eigenvectors
    corrected: bool

    @classmethod
    def of(cls, scores: Array, information: Array, corrected: bool) -> Sandwich:
        """Take each group's score and information at any fit, which may be a restricted one."""
        leverage, axes = _parts_of_one(information)
        centred = scores - _applied(axes, leverage, scores.sum(axis=0)[:, None])[..., 0]
        return cls(centred, leverage, axes, corrected)

    @cached_property
    def cr2_factor(self) -> Array:
        """The eigenvalues of each (I - L_g)^(-1/2), and 0 where the group is alone."""
        factor = 1 / np.sqrt(np.maximum(1 - self.leverage, 1e-9)) if self.corrected else 1.0
        return np.where(self.leverage < ALONE, factor, 0.0)

    def matrices(self, eigenvalues: Array) -> Array:
        """Give each group's matrix that has these eigenvalues along its `axes`."""
        return (self.axes * eigenvalues[:, None]) @ self.axes.swapaxes(1, 2)

    @cached_property
    def residuals(self) -> Array:
        """Each e_g."""
        return _applied(self.axes, self.cr2_factor, self.scores[..., None])[..., 0]

    @cached_property
    def unmeasured(self) -> Array:
        """The projection on the directions whose error these groups cannot show."""
        if np.abs(self.residuals).max(initial=0.0) < 1e-4:  # the groups are copies of each other
            return np.eye(self.scores.shape[1])
        lone = self.axes.transpose(0, 2, 1)[self.leverage >= ALONE]
        return lone.T @ lone

    def df(self, contrasts: Array) -> float:
        """Give the degrees of freedom of V for (m, q) contrasts; infinite if it measures none.

        They match its first two moments (Satterthwaite; for several contrasts, Pustejovsky and
        Tipton 2018). Groups whose true effects differ count more unequally than their information
        says, so as far as the residuals exceed the model's, such differences are allowed for.
        """
        white, sizes, _ = np.linalg.svd(contrasts - self.unmeasured @ contrasts, False)
        white = white[:, sizes > 0.01 * np.linalg.norm(contrasts, 2)]
        if not (white.size and self.corrected):
            return np.inf
        adjusted = _applied(self.axes, self.cr2_factor, white)
        own, varying = (self._covariances(adjusted, self.leverage**power) for power in (1, 2))
        totals = [np.einsum("gss->", part[0]) for part in (own, varying)]
        excess = np.clip(np.square(self.residuals @ white).sum() - totals[0], 0.0, totals[0])
        diagonal, pairs = (a + b * excess / totals[1] for a, b in zip(own, varying, strict=True))
        noise = np.square(np.einsum("gss->g", diagonal)).sum() + np.square(diagonal).sum()
        noise += np.square(np.einsum("ghss->gh", pairs)).sum()
        noise += np.einsum("ghst,ghts", pairs, pairs)
        return float((1 + 1 / white.shape[1]) * (totals[0] + excess) ** 2 / noise)

    def _covariances(self, adjusted: Array, variances: Array) -> tuple[Array, Array]:
        """Give those of the residuals, if the scores have these `variances` along `axes`.

        First come each group's own, (groups, q, q), and then those between the weightiest.
        """
        pulled, spread = (_applied(self.axes, v, adjusted) for v in (self.leverage, variances))
        total = np.tensordot(self.axes * variances[:, None], self.axes, ([0, 2], [0, 2]))
        other = total @ pulled / 2 - spread
        cross = pulled.swapaxes(1, 2) @ other
        diagonal = adjusted.swapaxes(1, 2) @ spread + cross + cross.swapaxes(1, 2)
        top = np.argsort(-np.square(pulled).sum(axis=(1, 2)))[:WEIGHTIEST]
        pairs = np.tensordot(pulled[top], other[top], (1, 1)).transpose(0, 2, 1, 3)
        pairs = pairs + pairs.transpose(1, 0, 3, 2)
        pairs[np.diag_indices(len(top))] = 0.0
        return diagonal, pairs


def _applied(axes: Array, values: Array, vectors: Array) -> Array:
    """Multiply (m, q) or (groups, m, q) vectors by each group's matrix with these eigenvalues."""
    return axes @ (values[..., None] * (axes.swapaxes(1, 2) @ vectors))


def _parts_of_one(shares: Array) -> tuple[Array, Array]:
    """Diagonalise matrices, made positive and to add up to I where they are not quite that."""
    sizes, axes = np.linalg.eigh((shares + shares.swapaxes(1, 2)) / 2)
    sizes, unit = np.maximum(sizes, 0.0), np.eye(shares.shape[1])
    total = np.tensordot(axes * sizes[:, None], axes, ([0, 2], [0, 2]))
    if np.abs(total - unit).max(initial=0.0) > 2e-5:
        half = matrix_power(total, -0.5) @ axes
        sizes, axes = np.linalg.eigh((half * sizes[:, None]) @ half.swapaxes(1, 2))
    return np.clip(sizes, 0.0, 1.0), axes


def matrix_power(matrix: Array, exponent: float) -> Array:
    """Raise a symmetric matrix to a power, with its eigenvalues taken as positive."""
    sizes, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(np.abs(sizes), 1e-12) ** exponent) @ axes.T


def positive_part(matrix: Array) -> Array:
    """Drop a symmetric matrix's negative eigenvalues."""
    sizes, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(sizes, 0.0)) @ axes.T
