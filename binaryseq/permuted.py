"""Score tests over rearranged responses, which all share one restricted fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from binaryseq.inference.constraints import Constraint
from binaryseq.inference.likelihood import Likelihood
from binaryseq.inference.newton import Fit
from binaryseq.inference.options import Array
from binaryseq.likelihood import Logit
from binaryseq.mixed import MixedLogit
from binaryseq.quadrature import Posterior
from binaryseq.tuned import Tuned


@dataclass(frozen=True, eq=False)
class NullFit:
    """A fit without dependence, and what the derivatives in b need apart from the history.

    Attributes
    ----------
    mean, variance : ndarray
        Of each response; with random intercepts, averaged over the posterior.
    cross : ndarray
        (trials, k): the derivative of each residual in the parameters other than b.
    spread : list of ndarray
        For each rectangle, (sequences, nodes, trials): a root of the posterior covariance of the
        probabilities.
    """

    fit: Fit
    mean: Array
    variance: Array
    cross: Array
    spread: list[Array]

    @classmethod
    def of(cls, observed: Logit, fit: Fit) -> NullFit:
        structure = observed.structure
        ((design, eta, y, _),) = observed.blocks(fit.params, np.zeros(1, dtype=int))
        design, eta, y = design[0], eta[0], y[0]
        if not isinstance(observed, MixedLogit):
            mean = special.expit(eta)
            variance = mean * special.expit(-eta)
            return cls(fit, mean, variance, -(design * variance).T, [])

        mean, variance, cross, spread = (
            np.empty(len(y)),
            np.empty(len(y)),
            np.empty((observed.k, len(y))),
            [],
        )
        for part in structure.history.layout.rectangles:
            z, responses = part.of(design).transpose(1, 0, 2), part.of(y)
            posterior = Posterior.of(part.of(eta), responses, np.full(len(z), fit.params[0, -1]))
            miss, moments = posterior.moments()
            part.of(mean)[:], part.of(variance)[:] = 1 - miss, moments[:, 0]
            weights = np.sqrt(posterior.weights)[..., None]
            spread.append((posterior.misses - miss[:, None]) * weights)
            between = (posterior.node_scores(z, responses) * weights).transpose(0, 2, 1) @ spread[
                -1
            ]
            between -= np.concatenate([z * moments[:, :1], moments[:, 1:2]], axis=1)
            part.of(cross)[:] = between.transpose(1, 0, 2)
        return cls(fit, mean, variance, cross.T, spread)

    def moved(self, batch: Logit) -> Fit:
        """Give the same fit for each arrangement, with its own rows of the score and Hessian."""
        structure, size = batch.structure, batch.size
        columns, b = structure.columns(batch.x), structure.coefficients
        fit = self.fit[np.zeros(size, dtype=int)]
        h, n = columns.shape[1:]
        # Unused trials have zero columns, so their responses do not matter.
        rows = (columns.reshape(-1, n) @ np.column_stack([self.cross, 0.5 - self.mean])).reshape(
            size, h, -1
        )
        fit.score[:, b] = (columns @ batch.x[..., None])[..., 0] + rows[..., -1]
        fit.hessian[:, b], fit.hessian[:, :, b] = rows[..., :-1], rows[..., :-1].transpose(0, 2, 1)
        own = -(columns * self.variance) @ columns.transpose(0, 2, 1)
        for part, spread in zip(structure.history.layout.rectangles, self.spread, strict=False):
            stacked = part.of(columns.reshape(-1, n)).transpose(1, 2, 0)
            roots = (spread @ stacked).reshape(-1, size, h).transpose(1, 2, 0)
            own += roots @ roots.transpose(0, 2, 1)
        fit.hessian[:, b, b] = own
        return fit


def rearranged(observed: Logit | Tuned, null: NullFit, x: Array) -> Likelihood:
    """Give the likelihood of the arrangements `x`, knowing their fit without dependence."""
    if isinstance(observed, Tuned):
        return _RearrangedTuned(observed, null, x)
    return (_RearrangedMixed if isinstance(observed, MixedLogit) else _Rearranged)(
        observed, null, x
    )


class _Rearranged(Logit):
    def __init__(self, observed: Logit, null: NullFit, x: Array) -> None:
        super().__init__(observed.structure, x)
        self.null = null

    def maximize(self, constraint: Constraint, start: Array | None = None) -> Fit:
        if constraint.zeroes(self.structure.coefficients):
            return self.null.moved(self)
        return super().maximize(constraint, start)


class _RearrangedMixed(_Rearranged, MixedLogit):
    pass


class _RearrangedTuned(Tuned):
    def __init__(self, observed: Tuned, null: NullFit, x: Array) -> None:
        super().__init__(observed.structure, x, observed.kind)
        self.null = null

    def _section(self, values: Array) -> Likelihood:
        return rearranged(self.fixed(values), self.null, self.x)
