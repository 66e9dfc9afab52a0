"""The columns on which random effects act: covariates, each perhaps times a history."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from binaryseq.basics import Array
from binaryseq.series import History, Predictor


@dataclass(frozen=True, eq=False)
class Slopes:
    """(D, trials) `factors`, and for each the scheme whose history multiplies it, or None."""

    factors: Array
    schemes: tuple[int | None, ...]

    def histories(self, predictor: Predictor) -> Iterator[tuple[list[int], int, History]]:
        """Yield the columns that use each history, with its place among the terms."""
        terms = [(j, t) for j, t in enumerate(predictor.terms) if isinstance(t, History)]
        for number, (place, term) in enumerate(terms):
            if columns := [j for j, scheme in enumerate(self.schemes) if scheme == number]:
                yield columns, place, term

    def columns(self, predictor: Predictor, x: Array) -> Array:
        """Give them for a batch of responses, under fixed weights: (size or 1, D, trials)."""
        found = list(self.histories(predictor))
        z = np.tile(self.factors, (len(x) if found else 1, 1, 1))
        for columns, _, term in found:
            z[:, columns] *= term.lagged(x)[:, None]
        return z

    def tuned(self, predictor: Predictor) -> bool:
        """Whether any depends on a parameter of the weights."""
        return any(term.estimated for _, _, term in self.histories(predictor))

    def in_tuning(self, predictor: Predictor, x: Array, tuning: Array, slope: Array) -> Array:
        """Turn one data set's (D, trials) slopes in the columns into (m, trials) in `tuning`."""
        total = np.zeros((len(tuning), len(x)))
        for columns, place, term in self.histories(predictor):
            if term.estimated:
                own = np.r_[predictor.places[place][2]] - predictor.width
                weights = (slope[columns] * self.factors[columns]).sum(axis=0)
                found = term.lagged_expansion(x[None], tuning[None, own])
                total[own] = found[1 : 1 + len(own), 0] * weights
        return total
