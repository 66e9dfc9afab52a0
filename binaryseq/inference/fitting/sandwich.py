"""The variance that a study's independent units show, with its degrees of freedom.

This is Bell and McCaffrey's sandwich. Each unit's score is enlarged for the share of the
information that the unit holds, since the fit has moved that far towards it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binaryseq.basics import Array, SizeLimitError
from binaryseq.inference.fitting.constraints import null_space
from binaryseq.inference.fitting.likelihood import Likelihood

# Units times parameters squared.
SHARE_LIMIT = 50_000_000
# A unit with this share of the information on a direction is alone in it.
ALONE = 1 - 1e-4
# The correlations between the units' residuals are followed among this many of the weightiest.
WEIGHTIEST = 200


@dataclass(frozen=True, eq=False)
class Independent:
    """A study's independent units: that of each unit of the likelihood, and what they are.

    `skewed` marks a likelihood whose own units are single sites, whose scores are.
    """

    codes: Array
    name: str
    skewed: bool = False

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def __str__(self) -> str:
        return f"{self.count:,} {self.name}"


@dataclass(frozen=True, eq=False)
class Sandwich:
    """Arrays have the units first. They are in the coordinates of `basis`, where J is I."""

    basis: Array  # (k, m): ``basis @ basis.T`` is the model's own covariance
    scores: Array  # as they would be at the unrestricted fit
    shares: Array  # each unit's information: its eigenvalues
    axes: Array  # and its eigenvectors

    @classmethod
    def of(cls, likelihood: Likelihood, point: Array, root: Array, units: Independent) -> Sandwich:
        """`root` is that of the model's covariance at `point`, which may be a restricted fit."""
        count, m = units.count, root.shape[1]
        if count * m * m > SHARE_LIMIT:
            raise SizeLimitError(
                f"cov_type='auto' is limited to {SHARE_LIMIT:,} units times parameters squared; "
                f"got {units} and {m:,} parameters. Pass cov_type='cluster' or 'nonrobust'"
            )

        # One unit's curvature in a variance is mostly noise, so all count alike there.
        plain = null_space(root[~likelihood.coefficients], 1e-12)
        basis, j = root @ np.hstack([plain, null_space(plain.T)]), plain.shape[1]
        shares = np.tile(np.eye(m) / count, (count, 1, 1))
        scores, shares[:, :j, :j] = likelihood.by_cluster(point, basis[:, :j], units.codes)
        sizes, axes = _parts_of_one(shares)
        scores = scores @ basis
        scores -= _applied(axes, sizes, scores.sum(axis=0)[:, None])[..., 0]
        return cls(basis, scores, sizes, axes)

    @cached_property
    def _gain(self) -> Array:
        return np.where(self.shares < ALONE, 1 / np.sqrt(np.maximum(1 - self.shares, 1e-9)), 0.0)

    @cached_property
    def residuals(self) -> Array:
        """The enlarged scores."""
        return _applied(self.axes, self._gain, self.scores[..., None])[..., 0]

    @cached_property
    def unshown(self) -> Array:
        """As rows, the directions whose error the units cannot show. They keep the model's."""
        if np.abs(self.residuals).max(initial=0.0) < 1e-4:  # the units are copies of each other
            return np.eye(self.basis.shape[1])
        return self.axes.transpose(0, 2, 1)[self.shares >= ALONE]

    @cached_property
    def root(self) -> Array:
        """``root @ root.T`` is the covariance of the working parameters."""
        spread = np.linalg.qr(np.vstack([self.residuals, self.unshown]), mode="r")
        return self.basis @ np.asarray(spread).T

    def error_with(self, contrasts: Array, own: Array) -> Array:
        """Give the errors of (q, k) working contrasts plus sums of the units' `own` (units, q)."""
        white, count = (contrasts @ self.basis).T, len(own)
        parts = self.residuals @ white + own * np.sqrt(count / (count - 1)), self.unshown @ white
        return np.linalg.norm(np.vstack(parts), axis=0)

    def freedom(self, contrasts: Array) -> float:
        """Give the degrees of freedom of the covariance of (q, k) working contrasts.

        They match its first two moments (Satterthwaite; for several contrasts, Tipton and
        Pustejovsky). Units whose true effects differ count more unequally than their information
        says, so as far as the residuals exceed the model's, such differences are allowed for.
        """
        white = np.linalg.qr((contrasts @ self.basis).T)[0]
        q, fixed = white.shape[1], float(np.square(self.unshown @ white).sum())
        if q - fixed < 1e-3:
            return np.inf
        enlarged = _applied(self.axes, self._gain, white)
        own, varying = (self._covariances(enlarged, self.shares**power) for power in (1, 2))
        totals = [np.einsum("gss->", part[0]) for part in (own, varying)]
        excess = np.clip(np.square(self.residuals @ white).sum() - totals[0], 0.0, totals[0])
        diagonal, pairs = (a + b * excess / totals[1] for a, b in zip(own, varying, strict=True))
        noise = np.square(np.einsum("gss->g", diagonal)).sum() + np.square(diagonal).sum()
        noise += np.square(np.einsum("ghss->gh", pairs)).sum() + np.einsum(
            "ghst,ghts", pairs, pairs
        )
        return float((1 + 1 / q) * (totals[0] + excess + fixed) ** 2 / noise)

    def _covariances(self, enlarged: Array, variances: Array) -> tuple[Array, Array]:
        """Give those of the residuals, if the scores have these `variances` along `axes`.

        First come each unit's own, (units, q, q), and then those between the weightiest.
        """
        pulled, spread = (_applied(self.axes, v, enlarged) for v in (self.shares, variances))
        total = np.tensordot(self.axes * variances[:, None], self.axes, ([0, 2], [0, 2]))
        other = total @ pulled / 2 - spread
        cross = pulled.swapaxes(1, 2) @ other
        diagonal = enlarged.swapaxes(1, 2) @ spread + cross + cross.swapaxes(1, 2)
        top = np.argsort(-np.square(pulled).sum(axis=(1, 2)))[:WEIGHTIEST]
        pairs = np.tensordot(pulled[top], other[top], (1, 1)).transpose(0, 2, 1, 3)
        pairs = pairs + pairs.transpose(1, 0, 3, 2)
        pairs[np.diag_indices(len(top))] = 0.0
        return diagonal, pairs


def _applied(axes: Array, values: Array, vectors: Array) -> Array:
    """Multiply (m, q) or (units, m, q) vectors by each unit's matrix with these eigenvalues."""
    return axes @ (values[..., None] * (axes.swapaxes(1, 2) @ vectors))


def _parts_of_one(shares: Array) -> tuple[Array, Array]:
    """Diagonalise matrices, made positive and to add up to I where they are not quite that."""
    sizes, axes = np.linalg.eigh((shares + shares.swapaxes(1, 2)) / 2)
    sizes, unit = np.maximum(sizes, 0.0), np.eye(shares.shape[1])
    total = np.tensordot(axes * sizes[:, None], axes, ([0, 2], [0, 2]))
    if np.abs(total - unit).max(initial=0.0) > 2e-5:
        lengths, turn = np.linalg.eigh(total)
        half = (turn / np.sqrt(np.maximum(lengths, 1e-12))) @ turn.T @ axes
        sizes, axes = np.linalg.eigh((half * sizes[:, None]) @ half.swapaxes(1, 2))
    return np.clip(sizes, 0.0, 1.0), axes
