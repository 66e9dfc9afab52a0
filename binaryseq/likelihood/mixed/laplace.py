"""Integrating any random effects out of any model, by Laplace's approximation.

With l the log-likelihood given the standardised effects, K their prior precision, u their
conditional mode and H = K + Z'WZ the curvature there,

    log L = l(u) - u'Ku / 2 - log det(H K^-1) / 2.

The `gradient` is exact, and the Hessian is its difference.

An `inner` quadrature takes the innermost grouping first, so that l is itself an integral. Its
derivatives in u are then cumulants of the scores over the nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block
from binaryseq.likelihood.latent import TRIALS, Logits, Marginal
from binaryseq.likelihood.mixed.gradient import gradient
from binaryseq.likelihood.mixed.layer import Layer, block_sizes
from binaryseq.likelihood.mixed.mode import Mode, Problem
from binaryseq.likelihood.mixed.quadrature import Quadrature
from binaryseq.likelihood.mixed.structure import Structure
from binaryseq.likelihood.mixed.terms import Effects

# Of the differences of the gradient, in working coordinates.
STEP = 2e-5
# The search for a mode ends with a step this long, in logits or in u.
FOR_GRADIENT, FOR_DIFFERENCES = 3e-6, 2e-9


@dataclass(frozen=True, eq=False)
class Laplace(Layer):
    """The units are the connected components of the groupings. Any drift is the last term.

    With a `memory`, each search for a mode goes on from the last one. Without `hessians` it
    leaves those at 0, for a climb that needs only gradients. One that is only `guiding` a climb may
    leave the determinant out of the coefficients' curvature.
    """

    terms: tuple[Effects, ...]
    inner: Quadrature | None
    structure: Structure
    memory: list[Mode] | None = None
    hessians: bool = True
    guiding: bool = False

    @cached_property
    def blocks(self) -> dict[str, Block]:
        names = [term.name for term in self.terms] + (["rho"] if self.structure.drift else [])
        return (self.inner or self.base).blocks | dict.fromkeys(names, Block(0))

    def mode(self, logits: Logits, near: Mode | None = None, nearby: bool = False) -> Mode:
        """Find that of one data set. One that is `nearby` keeps the nodes of `near`."""
        tolerance = FOR_DIFFERENCES if self.hessians else FOR_GRADIENT
        return Problem(self.structure, self.base, self.inner, logits).mode(near, nearby, tolerance)

    def _scores(self, mode: Mode) -> tuple[Array, Array, Array]:
        """Give the components' values and (k, components) scores, and the trials' residuals."""
        value, scores, residuals = gradient(mode)
        return value, np.vstack([scores[name] for name in (TRIALS, *self.blocks)]), residuals

    def _moved(self, logits: Logits, skipped: int) -> Iterator[tuple[Logits, float]]:
        """Move one parameter at a time, after the first few coefficients, and give the step."""
        for column in logits.design[0, skipped:]:
            yield logits._replace(eta=logits.eta + STEP * column), STEP
        for name, size in block_sizes(self, logits).items():
            for j in range(size):
                if name in logits.sites:
                    yield logits.shifted({name: STEP * logits.sites[name].design[..., j, :]}), STEP
                    continue
                own = logits.own[name].copy()
                own[0, j] += (step := 5 * STEP * (1 - own[0, j]) if name == "rho" else STEP)
                yield logits._replace(own={**logits.own, name: own}), step

    def _hessian(self, logits: Logits, mode: Mode, score: Array, weights: Array) -> Array:
        if not self.hessians or not np.isfinite(mode.value).all():
            return np.zeros((len(score), len(score)))
        hessian, alike = np.zeros((len(score), len(score))), (weights == 1).all()
        if known := logits.design.shape[1] * (self.guiding and alike and mode.closed_form):
            hessian[:known, :known] = -mode.coefficient_information()
        for row, (moved, step) in enumerate(self._moved(logits, known), known):
            change = self._scores(self.mode(moved, mode, nearby=True))[1] - score
            hessian[row] = change @ weights / step
        hessian[:known, known:] = hessian[known:, :known].T
        return (hessian + hessian.T) / 2

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        size = len(logits.eta)
        data = [logits] if size == 1 else [logits.rows(np.array([row])) for row in range(size)]
        modes = [self.mode(own, self.memory[0] if self.memory else None) for own in data]
        if self.memory is not None and np.isfinite(modes[-1].value).all():
            self.memory[:] = modes[-1:]
        value, scores, residuals = map(np.array, zip(*map(self._scores, modes), strict=True))

        def information(weights: Array) -> tuple[Array, Array]:
            hessians = map(self._hessian, data, modes, scores, weights, strict=True)
            by_trial = weights[:, self.structure.component[: residuals.shape[1]]]
            return -np.array(list(hessians)), residuals * by_trial

        yield Marginal(slice(None), slice(None), value, scores, information)
