"""The rule of inference for two samples."""

import numpy as np

from binaryseq.basics import UnreliableTestWarning, show, warn
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import Comparison, Fitted, Policy, Reference, Request, bootstrap
from occupancy.common import LARGE_SURVEY
from occupancy.twosample.pairs import is_equality
from occupancy.twosample.parts import TwoSampleParts
from occupancy.twosample.rates import enumerated_size


class TwoSamplePolicy(Policy[TwoSampleParts]):
    scales = True

    @property
    def large(self) -> bool:
        return bool(self.parts.spec.sites.sum(axis=1).min() >= LARGE_SURVEY)

    def generalises(self, hypothesis: Constraint) -> bool:
        return self.parts.open_side(hypothesis) is None

    def involves_variance(self, hypothesis: Constraint) -> bool:
        return False

    def row_test(self, fitted: Fitted, null: Constraint, alpha: float) -> Request:
        """A single probability is bounded, as a lapse rate is, and takes the likelihood ratio."""
        if np.count_nonzero(null.matrix) > 1:
            return Request(alpha=alpha)
        return self.profile_test(fitted, alpha)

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
