"""What random effects add to a predictor: a fitted group's own, and otherwise a spread about 0."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.effects import FittedEffects
from binaryseq.likelihood.mixed import Normal
from binaryseq.series import Level
from occupancy.regression.core.inputs import Spec
from occupancy.regression.core.random import Groups


class Known(NamedTuple):
    """The fitted groups' effects at any parameters. With `by`, only groupings of those columns."""

    at: Callable[[Array], FittedEffects | None]
    by: Collection[str] | None = None

    def covers(self, grouping: Sequence[str]) -> bool:
        return self.by is None or set(grouping) <= set(self.by)


# For rows that stand for any group.
UNKNOWN = Known(lambda params: None, ())


class Departures(NamedTuple):
    """The `fitted` groups' part in some rows, and the (effects, rows) columns of all `other`."""

    fitted: Normal
    other: Array

    @classmethod
    def of(
        cls, spec: Spec, block: str, groups: Sequence[Groups], known: Known, params: Array
    ) -> Departures:
        """`groups` are the model's, of which those of this block place the rows."""
        places = [j for j, (name, _) in enumerate(spec.terms.sets) if name == block]
        own, n = np.array([effect.term for effect in spec.effects]), len(groups[places[0]].codes)
        z = np.zeros((len(own), n))
        z[np.isin(own, places)] = np.hstack([groups[j].values for j in places]).T
        places = [j for j in places if known.covers(spec.terms.sets[j][1][0].grouping)]
        levels = {
            j: Level(groups[j].labels, groups[j].codes) for j in places if len(groups[j].labels)
        }
        if spec.averaged or not (levels and (fitted := known.at(params))):
            return cls(Normal.zero(n, len(params)), z)
        found, taken = fitted.known(levels, z, len(params))
        return cls(found, z * ~taken)

    def spread(self, spec: Spec, params: Array) -> tuple[Array, Array]:
        """Give each row's SD from the other effects, and its (rows, k) gradient."""
        root, slopes = lambda_root(spec, params)
        columns = self.other.T @ root
        sd = np.linalg.norm(columns, axis=1)
        gradient = np.zeros((len(sd), len(params)))
        own = spec.parameters.positions("sigma", "correlation")
        gradient[:, own] = np.vecdot(self.other.T @ slopes, columns).T / (sd[:, None] + 1e-300)
        return sd, gradient


def lambda_root(spec: Spec, params: Array) -> tuple[Array, Array]:
    """Give the root of the effects' covariance, and its slopes in the SDs and correlations."""
    own = (params[None, spec.parameters[name]] for name in ("sigma", "correlation"))
    (root,), (slopes,), _ = spec.covariance.root(*own)
    return root, slopes
