"""``bs()`` that goes on past its boundary knots, as R's does."""

from typing import Any

import numpy as np
import patsy
from patsy.splines import BS
lazy from scipy.interpolate import BSpline

from binaryseq.basics import Array, ExtrapolationWarning, counted, warn


class BSplineBasis(BS):
    """patsy's knots, with the outermost polynomial pieces continued beyond them."""

    def transform(
        self,
        x: Any,
        df: Any = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: Any = None,
        upper_bound: Any = None,
    ) -> Array:
        values, sequence = np.ravel(np.asarray(x, dtype=float)), np.asarray(self._all_knots)
        lower, upper = sequence[0], sequence[-1]
        if outside := int(((values < lower) | (values > upper)).sum()):
            warn(
                f"bs({getattr(x, 'name', None) or 'x'}) was fitted from {lower:g} to {upper:g}, "
                f"and is extrapolated to {counted(outside, 'value')} outside that range.",
                ExtrapolationWarning,
            )
        basis = BSpline(sequence, np.eye(len(sequence) - degree - 1), degree)(values)
        return basis if include_intercept else basis[:, 1:]


bs = patsy.stateful_transform(BSplineBasis)
