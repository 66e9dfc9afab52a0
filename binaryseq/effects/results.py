"""The methods of results that describe random effects, in any model that can have them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, MissingDataWarning, warn
from binaryseq.effects import tables
from binaryseq.effects.fitted import FittedEffects
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import Coefficients
from binaryseq.report import Axes, Figure
from binaryseq.tables import restore_index


class GroupResults:
    """For results whose model's spec is `Varying`, and whose parts give `fitted_effects`."""

    model: Any
    _coefficients: Coefficients
    _estimate: Estimate

    @cached_property
    def _fitted_effects(self) -> FittedEffects:
        parts, known = self.model.parts, self._coefficients.known
        if not parts.spec.effects:
            raise ValueError("this model has a common intercept, and so no random effects")
        if parts.stored is None and ("effects",) in known:
            return FittedEffects.restore(known["effects",])
        return parts.fitted_effects(self._estimate.finite)

    def _effects(self, params: Array) -> FittedEffects | None:
        """Give the groups' effects at the estimate, or at an edge of a boundary's interval."""
        parts, source = self.model.parts, self._coefficients
        stored, at_edge = parts.stored is not None, ("effects", tuple(params.tolist()))
        moved = not np.array_equal(params, self._estimate.finite)
        if moved and (stored or at_edge in source.known):
            state = source.remember(lambda: parts.fitted_effects(params).state(), "effects", params)
            return FittedEffects.restore(state)
        if stored or ("effects",) in source.known:
            return self._fitted_effects
        warn(
            "These results were saved without their data or their groups' effects, so every group "
            "is predicted as a new one; fit and save again to keep the effects.",
            MissingDataWarning,
        )
        return None

    def _keep_effects(self) -> None:
        """Remember them, so that they outlast `remove_data`."""
        if self.model.parts.spec.effects:
            self._coefficients.known["effects",] = self._fitted_effects.state()

    @property
    def random_effects(self) -> pd.Series | dict[Any, pd.Series]:
        """Each group's departures, as in statsmodels' MixedLM: a Series for each outermost group.

        If terms are crossed, the keys are pairs of the grouping and the label.
        """
        spec, known = self.model.parts.spec, self._coefficients.known
        if ("means of effects",) in known:  # all that release 0.2.0 kept for occupancy
            labels, values = known["means of effects",].values()
            return dict(zip(restore_index(labels), map(pd.Series, values), strict=True))
        return tables.effects_by_group(spec, self._fitted_effects) if spec.effects else {}

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the random effects."""
        return tables.covariance_table(self.model.parts.spec, self._estimate.finite)

    def group_estimates(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give each group's own coefficients, shrunken towards the mean, with intervals.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            A row for each ``grouping``, ``group`` and ``effect``: the group's ``departure``, and
            the ``estimate`` with its ``se``, ``ci_lower`` and ``ci_upper``. The estimate adds the
            coefficient and the departures of outer groups.
        """
        spec, fitted = self.model.parts.spec, self._fitted_effects
        return tables.group_estimates(spec, fitted, self._estimate, alpha)

    def plot_random_effects(
        self,
        effect: str | None = None,
        grouping: str | None = None,
        *,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw `group_estimates` for one effect, in order of size: a caterpillar plot.

        Parameters
        ----------
        effect : str, optional
            By default the dependence, if it varies, and otherwise the first.
        grouping : str, optional
            By default the widest in which the effect varies.
        alpha : float
            One less the level of the intervals.
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        spec, table = self.model.parts.spec, self.group_estimates(alpha)
        return tables.plot_random_effects(spec, table, effect, grouping, alpha, ax)
