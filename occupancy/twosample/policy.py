"""How two samples' tests and intervals are calibrated. The manual has the evidence."""

from __future__ import annotations

import numpy as np

from binaryseq.basics import Array, Kind, UnreliableTestWarning, show, warn
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import (
    Comparison,
    Fitted,
    Interval,
    Policy,
    Reference,
    Request,
    bootstrap,
    profile_interval,
    scaled_interval,
)
from occupancy.common import Needs, needs
from occupancy.twosample.pairs import Pairs, is_equality
from occupancy.twosample.parts import TwoSampleParts
from occupancy.twosample.rates import enumerated_size
from occupancy.twosample.totals import Totals


def expected_counts(batch: Pairs, params: Array) -> Array:
    """Give what `Needs` counts, (3, size), in whichever sample expects less of it."""
    psi, p, sites = params.T[::2], params.T[1::2], batch.sites.sum(axis=1)[:, None]
    expected = Totals.expected(batch.sites[:, None], psi, p, batch.totals.visits)
    return np.min([sites * (1 - psi), sites * psi, expected.detections - expected.detected], axis=1)


def short(batch: Pairs, params: Array, wanted: Needs) -> Array:
    """Mark the fits that do not meet some needs."""
    least = np.array([need.least for need in wanted])
    return np.asarray((least > expected_counts(batch, params).T).any(axis=1))


class TwoSamplePolicy(Policy[TwoSampleParts]):
    scales = True

    def generalises(self, hypothesis: Constraint) -> bool:
        return self.parts.open_side(hypothesis) is None

    def shortage(self, observed: Comparison, request: Request) -> str | None:
        counts = expected_counts(self.parts.likelihood, observed.restricted.params)
        return needs(request, is_equality(observed.null)).unmet(*counts[:, 0])

    def bootstrap(self, observed: Comparison, total: int) -> Reference:
        likelihood = self.parts.likelihood
        source = likelihood if observed.setting.clusters is None else likelihood.by_site()
        return bootstrap(source, observed.restricted.params[0], total)

    def size(self, observed: Comparison, request: Request) -> float:
        plain = observed.setting.clusters is None and is_equality(observed.null)
        size = enumerated_size(self.parts.likelihood, observed, request) if plain else None
        return super().size(observed, request) if size is None else size

    def notes(self, observed: Comparison, request: Request) -> list[str]:
        spec = self.parts.spec
        sites, detected = spec.sites.sum(axis=1), spec.detected.sum(axis=1)
        saturated = (sites - detected <= np.maximum(0.05 * sites, 1)) & (detected > 0.85 * sites)
        if request.information != "observed" or not saturated.any():
            return []
        note = (
            f"Sample {show(spec.labels[int(np.argmax(saturated))])} has detections at nearly "
            "every site. The observed information is unreliable there, and its chi-square test "
            "rejects far too often; prefer the expected information."
        )
        warn(note, UnreliableTestWarning)
        return [note]

    def reported_test(
        self, fitted: Fitted, null: Constraint, alpha: float
    ) -> Request | tuple[float, str]:
        if self.parts.undefined(null) is not None:
            return np.nan, ""
        if is_equality(null):
            return Request("score", alpha=alpha)
        if (side := self.parts.open_side(null)) == "greater" and (null.matrix >= 0).all():
            return 0.0, "one detection rules it out"
        kind: Kind = "lr" if fitted.clusters is None else "wald"
        if kind == "wald" and not fitted.interior(null.matrix[0]):
            return np.nan, ""
        return Request(kind, method="asymptotic" if side else "auto", alpha=alpha)

    def interval(self, fitted: Fitted, contrast: Array, alpha: float) -> Interval:
        if fitted.units and np.count_nonzero(contrast) > 1 and fitted.coefficient(contrast)[1] > 0:
            return scaled_interval(fitted, contrast, alpha)
        find = profile_interval if fitted.clusters is None else super().interval
        return find(fitted, contrast, alpha)
