"""Score tests over rearranged responses, which all share one restricted fit."""

from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Fit
from binaryseq.series import Predictor


class Moments(NamedTuple):
    """What the derivatives in b need at a fit without dependence, apart from the history."""

    mean: Array  # of each response, averaged over what is not seen, like `variance`
    variance: Array
    cross: Array  # (trials, k): each residual's derivative in the parameters other than b
    # Some trials, with a (groups, nodes, trials) root of their probabilities' covariance.
    spread: list[tuple[Array | slice, Array]]


class NullFit(NamedTuple):
    fit: Fit
    moments: Moments

    def moved(self, predictor: Predictor, x: Array) -> Fit:
        """Give the same fit for each arrangement, with its own rows of the score and Hessian."""
        mean, variance, cross, spread = self.moments
        columns, b = predictor.design(x, "dependence"), predictor.parameters["dependence"]
        size, h, n = columns.shape
        fit, flat = self.fit[np.zeros(size, dtype=int)], columns.reshape(-1, n)
        # Unused trials have zero columns, so their responses do not matter.
        rows = (flat @ np.column_stack([cross, 0.5 - mean])).reshape(size, h, -1)
        fit.score[:, b] = (columns @ x[..., None])[..., 0] + rows[..., -1]
        fit.hessian[:, b], fit.hessian[:, :, b] = rows[..., :-1], rows[..., :-1].transpose(0, 2, 1)
        own = -(columns * variance) @ columns.transpose(0, 2, 1)
        for trials, root in spread:
            stacked = flat[:, trials].reshape(len(flat), len(root), -1).transpose(1, 2, 0)
            roots = (root @ stacked).reshape(-1, size, h).transpose(1, 2, 0)
            own += roots @ roots.transpose(0, 2, 1)
        fit.hessian[:, b, b] = own
        return fit
