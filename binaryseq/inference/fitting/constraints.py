"""Linear hypotheses ``R @ params = q``: parsing, algebra and wording."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import patsy

from binaryseq.basics import Array, listing


def null_space(matrix: Array, tolerance: float = 1e-10) -> Array:
    """Return orthonormal columns that span the vectors which `matrix` sends to zero."""
    if not matrix.size:
        return np.eye(matrix.shape[1])
    _, values, right = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
    return right[np.count_nonzero(values > tolerance) :].T


@dataclass(frozen=True, eq=False)
class Constraint:
    """The set of parameters with ``matrix @ params == values``. No rows means no restriction."""

    matrix: Array
    values: Array

    @classmethod
    def none(cls, k: int) -> Constraint:
        return cls(np.zeros((0, k)), np.zeros(0))

    @classmethod
    def zero(cls, k: int, columns: Any) -> Constraint:
        """Set the parameters at `columns` to 0."""
        rows = np.eye(k)[columns]
        return cls(rows, np.zeros(len(rows)))

    @classmethod
    def single(cls, contrast: Array, value: float = 0.0) -> Constraint:
        return cls(contrast[None], np.array([value], dtype=float))

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: Constraint) -> Constraint:
        if not len(self):
            return other
        return Constraint(np.vstack([self.matrix, other.matrix]), np.r_[self.values, other.values])

    def __getitem__(self, rows: Any) -> Constraint:
        return Constraint(self.matrix[rows], self.values[rows])

    @cached_property
    def key(self) -> bytes:
        """Identify the constraint in a cache."""
        return (self.matrix + 0.0).tobytes() + (self.values + 0.0).tobytes()

    @cached_property
    def normalized(self) -> Constraint:
        """The same constraint with rows of length one."""
        length = np.sqrt((self.matrix**2).sum(axis=1))
        length[length == 0] = 1.0
        return Constraint(self.matrix / length[:, None], self.values / length)

    @cached_property
    def basis(self) -> Array:
        """The directions in which the parameters may still move."""
        return null_space(self.normalized.matrix)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.pinv(self.normalized.matrix)

    @property
    def independent(self) -> bool:
        """Whether every row says something new."""
        if len(self) == 1:
            return bool(self.matrix.any())
        return len(self) + self.basis.shape[1] == self.matrix.shape[1]

    def project(self, params: Array) -> Array:
        """Return the nearest parameters that satisfy the constraint."""
        if not len(self):
            return params
        unit = self.normalized
        return params - (params @ unit.matrix.T - unit.values) @ self._inverse.T

    def pinning(self, columns: Array) -> Constraint:
        """Give the constraint on the steps that also leave the marked parameters alone."""
        if (key := columns.tobytes()) not in self._faces:
            self._faces[key] = self + Constraint.zero(len(columns), columns)
        return self._faces[key]

    @cached_property
    def _faces(self) -> dict[bytes, Constraint]:
        return {}

    def involves(self, columns: Any) -> bool:
        return bool((np.abs(self.normalized.matrix[:, columns]) > 1e-12).any())

    def zeroes(self, columns: Any) -> bool:
        """Whether the constraint forces all the parameters at `columns` to be 0."""
        if np.any(np.abs(self.basis[columns]) > 1e-9):
            return False
        return bool(np.all(np.abs(self.project(np.zeros(len(self.basis)))[columns]) < 1e-12))

    def over(self, columns: Any) -> Constraint:
        """Restate the constraint for a subset of parameters that includes all it involves."""
        return Constraint(self.matrix[:, columns], self.values)

    def renamed(self, old: Sequence[str], new: Sequence[str]) -> Constraint:
        """Restate the constraint for another model, whose parameters of the same names it takes."""
        same = np.array(old)[:, None] == np.array(new)
        if (lost := self.matrix.any(axis=0) & ~same.any(axis=1)).any():
            raise ValueError(f"the other model has no parameter {listing(np.array(old)[lost])}")
        return Constraint(self.matrix @ same, self.values)

    def describe(self, names: Sequence[str]) -> str:
        """Write the constraint as equations, such as ``psi[a] = psi[b]``."""
        rows = zip(self.matrix.tolist(), self.values.tolist(), strict=True)
        return ", ".join(_equation(row, value, names) for row, value in rows)


def _equation(row: list[float], value: float, names: Sequence[str]) -> str:
    terms = [(weight, name) for weight, name in zip(row, names, strict=True) if weight]
    if value == 0 and [weight for weight, _ in terms] == [1, -1]:
        return f"{terms[0][1]} = {terms[1][1]}"
    text = "".join(
        f" {'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{name}"
        for weight, name in terms
    )
    return f"{text.removeprefix(' + ').strip() or '0'} = {value + 0.0:g}"


def parse(hypothesis: Any, names: Sequence[str]) -> Constraint:
    """Read a string, a list of strings, a dict, a matrix or ``(R, q)``."""
    try:
        parsed = patsy.DesignInfo(list(names)).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        cause = getattr(error, "message", error)
        raise ValueError(
            f"cannot read the hypothesis {hypothesis!r} ({cause}). It must be linear in the "
            f"parameters, which are {listing(names, 40)}"
        ) from None
    constraint = Constraint(parsed.coefs, parsed.constants[:, 0])
    if not (np.isfinite(constraint.matrix).all() and np.isfinite(constraint.values).all()):
        raise ValueError(f"the hypothesis {hypothesis!r} has a missing or infinite number")
    return constraint
