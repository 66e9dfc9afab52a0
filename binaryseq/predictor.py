"""The linear predictor of a binary series: covariates, then history, then the schemes' parameters.

It is the whole of a common-intercept sequential model, and the detection part of an occupancy one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binaryseq.history import History
from binaryseq.inference.nesting import Block
from binaryseq.inference.options import Array
from binaryseq.inference.scaling import Scaling
from binaryseq.likelihood import Structure
from binaryseq.logistic import ABSENT
from binaryseq.spec import Spec
from binaryseq.trials import Trials


@dataclass(frozen=True, eq=False)
class Predictor:
    spec: Spec
    data: Trials

    @cached_property
    def history(self) -> History:
        return self.data.history(self.spec.schemes)

    def check(self) -> None:
        """Build each scheme once, so that a faulty one is reported before any fit."""
        for term in self.history.typical().terms:
            term.bound(self.spec.longest)

    @cached_property
    def memory(self) -> float:
        """The longest memory that the weights can have; see `History.memory`."""
        grids = [parameter.grid for _, _, parameter in self.history.estimated]
        ends = {tuple(grid[end] for grid in grids) for end in (0, -1)}
        return max(self.history.at(values).memory() for values in ends)

    def regressors(self) -> Array:
        """Give the (k, trials) columns, with any scheme parameters at typical values."""
        if not self.history.terms:
            return self.data.covariates
        columns = self.history.typical().columns(self.data.x[None])[0]
        return np.concatenate([self.data.covariates, columns])

    def by_row(self) -> Array:
        """Give the regressors in the order of the input rows."""
        if self.history.estimated:
            raise ValueError("the history columns depend on parameters that are to be estimated")
        return np.where(self.data.known, self.regressors(), np.nan).T[self.data.position]

    @cached_property
    def scaling(self) -> Scaling:
        columns, used = self.regressors(), self.data.used
        linear = Scaling.of(
            (columns if used.all() else columns[:, used]).T, len(self.spec.covariates)
        )
        return linear + Scaling.identity(len(self.spec.tuning))

    def structure(self, units: Array) -> Structure:
        data, c, outward = self.data, len(self.spec.covariates), self.scaling.outward
        covariates = (
            outward[:c, : np.count_nonzero(~self.scaling.collinear[:c])].T @ data.covariates
        )
        covariates *= data.used
        return Structure(
            history=self.history,
            covariates=covariates,
            offset=np.where(data.used, data.offset, ABSENT),
            used=data.used,
            scale=outward[self.spec.coefficients].sum(axis=1),
            units=units,
            x=data.x,
        )

    def edge_notes(self, values: Array) -> list[tuple[None, str]]:
        """Name the schemes' parameters that `values` put at an end of their range."""
        spec = self.spec
        return [
            (None, f"{spec.names[j]} is at the edge of its range, so it has no standard error.")
            for j in spec.tuning
            if values[j] in spec.ranges[j]
        ]

    def blocks(self, other: Predictor, first: int = 0) -> list[Block]:
        """Describe the predictor, whose parameters start at `first`, for a check of nesting."""
        own, theirs = (
            [repr(scheme) for scheme in part.spec.schemes.values() if scheme.estimated]
            for part in (self, other)
        )
        if own != theirs:
            raise ValueError(
                "one model estimates parameters of its weights, so nesting cannot be checked; "
                "state the hypothesis instead, as in lr_test('decay = 0.9')"
            )
        columns, used = self.regressors(), self.data.used
        return [
            Block(first + np.arange(len(columns)), columns.T[used], self.data.offset[used]),
            Block(first + self.spec.tuning, np.eye(len(self.spec.tuning))),
        ]
