"""Surveys of the same plots in both samples, and their paired tests, for many at once."""

from dataclasses import dataclass

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import MIN_UNITS
from binaryseq.inference.testing import Comparison, Decision, Request, from_tails, rejects, t_tail
from binaryseq.series import curvature
from occupancy.twosample import EQUAL, Pairs, Survey, Totals, count_probabilities


@dataclass(frozen=True, eq=False)
class Revisited(Survey):
    """`persistence` is the chance that a plot occupied in the first sample is so in the second."""

    persistence: float

    def states(self, psi: Array) -> Array:
        """Give the chances of empty and occupied, in the first sample by the second."""
        both, least = psi[0] * self.persistence, max(psi.sum() - 1, 0.0)
        if not least - 1e-9 <= both <= psi[1] + 1e-9:
            raise ValueError(
                f"occupancy cannot go from {psi[0]:g} to {psi[1]:g} with persistence="
                f"{self.persistence:g}; that must lie between {least / psi[0]:.4g} and "
                f"{min(psi[1] / psi[0], 1):.4g}"
            )
        chances = np.maximum([[1 - psi.sum() + both, psi[1] - both], [psi[0] - both, both]], 0.0)
        return chances / chances.sum()

    def drawn(self, psi: Array, p: Array, size: int, rng: np.random.Generator) -> Pairs:
        plots, states, visits = int(self.sites[0]), self.states(psi), self.visits
        first, second = (count_probabilities(np.arange(2), p[j], visits[j]) for j in (0, 1))
        if first.shape[1] * second.shape[1] <= plots:  # then it is quicker to count each outcome
            joint = first.T @ states @ second
            counts = np.indices(joint.shape).reshape(2, 1, -1)
            times = rng.multinomial(plots, joint.ravel() / joint.sum(), size).astype(float)
        else:
            occupied = np.divmod(rng.choice(4, (size, plots), p=states.ravel()), 2)
            counts = rng.binomial(occupied * visits[:, None, None], p[:, None, None])
            times = np.ones((size, plots))
        seen = counts > 0
        kinds = np.stack([~seen, seen, seen * visits[:, None, None] - counts], axis=1)
        kinds = kinds.reshape(6, *counts.shape[1:]).swapaxes(0, 1).astype(float)
        sums = (kinds @ times[..., None])[..., 0].T.reshape(2, 3, size)
        totals = [
            Totals.of(
                self.table[j], s[:, None] * (self.kinds == visits[j]), s * visits[j] - m, self.kinds
            )
            for j, (_, s, m) in enumerate(sums)
        ]
        plain = Pairs.of(totals[0], totals[1], self.table)
        return Plots(plain, sums.reshape(6, size).T, curvature(kinds, times), visits)

    @property
    def cost(self) -> int:
        return super().cost + 6 * int(min(self.sites[0], (self.visits + 1).prod()))


class Plots(Pairs):
    """Pairs with the `sums` and `products`, over plots, of all that a plot's score is linear in.

    In each sample that is: whether it has no detection, whether it has one, and then its misses.
    """

    def __init__(self, plain: Pairs, sums: Array, products: Array, visits: Array) -> None:
        super().__init__(plain.samples, plain.pairs, plain.sites)
        self.sums, self.products, self.visits = sums, products, visits

    def variances(self, rows: Array, params: Array, influence: Array) -> tuple[Array, Array]:
        """Give that of ``influence @ score``: between the plots, and between single sites."""
        weights, count = [], self.sites[0].sum()
        for k, (psi, p), own in zip(
            self.visits, params.T.reshape(2, 2, -1), influence.T.reshape(2, 2, -1), strict=True
        ):
            counts = np.array([[0, 1, 0], [0, k, -1], [0, 0, 1], [1, 0, 0]], dtype=float)[..., None]
            unit = Totals(counts[0], counts[1], counts[2], counts[3][..., None], np.array([k]))
            weights.append((np.array(unit.derivatives(psi, p)[:2]) * own[:, None]).sum(axis=0))
        by_kind = np.vstack(weights).T * (self.sums[rows] > 0)
        squares = np.einsum("si,sij,sj->s", by_kind, self.products[rows], by_kind)
        between = squares - (by_kind * self.sums[rows]).sum(axis=1) ** 2 / count
        apart = self.products[rows] * np.kron(np.eye(2), np.ones((3, 3)))
        return between * count / (count - 1), np.einsum("si,sij,sj->s", by_kind, apart, by_kind)


def paired(batch: Pairs, rows: Array, comparison: Comparison, request: Request) -> Array:
    """Decide as the test between plots does. Plots of one design make that a t test."""
    assert isinstance(batch, Plots)
    plain = Decision(comparison, request)
    if request.rule == "modified" or (plots := batch.sites[0].sum()) < MIN_UNITS:
        return plain.reject
    roots = _roots(batch, rows, comparison, request)
    pvalues = from_tails(t_tail(-roots, plots - 1), t_tail(roots, plots - 1), request.alternative)
    from_model = np.isnan(roots) | (plain.statistic.value < 0)
    return np.where(from_model, plain.reject, rejects(pvalues, request.alpha))


def _roots(batch: Plots, rows: Array, comparison: Comparison, request: Request) -> Array:
    """Give the values of t, which are NaN where the plots do not vary."""
    likelihood, wald = comparison.likelihood, request.kind == "wald"
    fit = comparison.unrestricted if wald else comparison.restricted
    information = likelihood.precision(fit) if wald else comparison.null_information("expected")
    free = ~likelihood.held(fit.params)
    sizes, axes = np.linalg.eigh(np.where(free[:, None] & free[..., None], information, np.eye(4)))
    along = (EQUAL.matrix @ axes)[:, 0] / (np.abs(sizes) + 1e-12)
    influence = (axes @ along[..., None])[..., 0] * free
    nominal = influence @ EQUAL.matrix[0]
    between, apart = batch.variances(rows, fit.params, influence)
    roots = comparison.statistic(request.kind).root
    between = np.where(between > 1e-8 * nominal, between, np.nan)
    return roots * np.sqrt((nominal if wald else apart) / between)
