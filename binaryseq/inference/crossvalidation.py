"""Cross-validation by whole units, or by blocks of trials where there are none.

A fold's score is the log-likelihood of all the data less that of the rest, both at the fit to the
rest. That is log P(fold | rest), so whatever a fold shares with the rest is predicted from it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import (
    Array,
    ConvergenceWarning,
    IdentificationWarning,
    Seed,
    check_count,
    entropy,
    listing,
    warn,
)
from binaryseq.inference.fitting import Constraint, Estimate, Key, Likelihood, Setting
from binaryseq.inference.testing import Fitted


class CrossValidation(float):
    """A held-out log-likelihood, summed over the folds. Higher is better.

    Attributes
    ----------
    by_fold : Series
        Its part in each fold.
    folds : Series
        The fold of each row of the data.
    left_out : str
        What the folds are made of.
    """

    by_fold: pd.Series
    folds: pd.Series
    left_out: str

    def __new__(cls, by_fold: pd.Series, folds: pd.Series, left_out: str) -> CrossValidation:
        self = super().__new__(cls, by_fold.sum())
        self.by_fold, self.folds, self.left_out = by_fold, folds, left_out
        return self

    def __getnewargs__(self) -> Any:
        return self.by_fold, self.folds, self.left_out

    def __repr__(self) -> str:
        folds = f"{len(self.by_fold)} folds of {self.left_out}"
        return f"<Held-out log-likelihood {float(self):.3f}, from {folds}>"


@dataclass(frozen=True, eq=False)
class Folds:
    """So many folds of a fit's data, made of the user's `groups` if there are any."""

    fitted: Fitted
    count: int
    groups: Any
    rng: Seed

    @cached_property
    def key(self) -> Key:
        """What is left out whole."""
        check_count("folds", self.count, 2)
        parts = self.fitted.parts
        if self.groups is None:
            return parts.separable(self.count)
        return parts.observations.key(parts.table(parts.index), self.groups)

    @cached_property
    def of_observation(self) -> Array:
        """Deal the groups out in random order. With too few, each is a fold."""
        codes, counted = self.key.codes, self.fitted.parts.observations.term >= 0
        if len(present := np.unique(codes[counted])) < 2:
            raise ValueError(f"cross-validation needs two or more {self.key.name}")
        folds, turns = np.zeros(codes.max() + 1, dtype=int), np.arange(len(present))
        if len(present) > self.count:
            turns = np.random.default_rng(entropy(self.rng)).permutation(turns) % self.count
        folds[present] = turns
        return folds[codes]

    @property
    def of_row(self) -> pd.Series:
        parts = self.fitted.parts
        return pd.Series(self.of_observation[parts.observations.of_row], parts.index, name="fold")

    @cached_property
    def _training(self) -> list[Likelihood]:
        folds = self.of_observation
        return [self.fitted.parts.keeping(folds != fold) for fold in range(folds.max() + 1)]

    def _score(self, rest: Likelihood, constraint: Constraint, wanted: Array) -> float:
        fitted, parts = self.fitted, self.fitted.parts
        fit = (
            rest.penalized(constraint) if fitted.firth else rest.maximize(constraint, fitted.point)
        )
        if not fit.converged[0]:
            warn("The fit without one fold did not converge.", ConvergenceWarning)
        estimate = Estimate.of(rest, fit, parts.scaling, Setting(constraint, None, fitted.firth))
        if (lost := wanted & ~np.isfinite(estimate.coefficients(np.eye(len(wanted)))[0])).any():
            message = (
                f"Without one fold, {listing(np.array(parts.names)[lost])} has no finite estimate, "
                "so the held-out log-likelihood is arbitrary. Use more folds or other groups, or "
                "give a factor a random term."
            )
            warn(message, IdentificationWarning)
        return float(parts.likelihood.contributions(fit.params)[0].sum() - fit.value[0])

    def held_out(self, hypothesis: Constraint | None = None) -> CrossValidation:
        """Score the model, or its special case under a `hypothesis`."""
        fitted, parts = self.fitted, self.fitted.parts
        constraint = fitted.setting.maintained
        if hypothesis is not None:
            constraint = constraint + parts.scaling.working(hypothesis)
        wanted = np.isfinite(fitted.estimate.coefficients(np.eye(len(parts.names)))[0])
        wanted &= ~parts.parameters.marked("tuning", "correlation", "rho")
        scores = [self._score(rest, constraint, wanted) for rest in self._training]
        return CrossValidation(pd.Series(scores).rename_axis("fold"), self.of_row, self.key.name)
