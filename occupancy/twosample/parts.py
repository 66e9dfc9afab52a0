"""The two-sample model's parts. Its likelihood has closed forms of its own."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, IdentificationWarning, show
from binaryseq.inference.fitting import (
    Constraint,
    Estimate,
    Finding,
    Key,
    Linear,
    Observations,
    Parts,
    Scaling,
    label_keys,
)
from occupancy.twosample.inputs import SAMPLES, Data, Spec
from occupancy.twosample.pairs import EQUAL, Pairs, Samples, Sites
from occupancy.twosample.totals import Totals


class TwoSampleParts(Parts[Spec, Data]):
    spec_class, data_class = Spec, Data
    likelihood: Pairs

    @property
    def site_proportions(self) -> Array:
        return np.array([True, False, True, False])

    def scale(self, trim: bool) -> Scaling:
        return Scaling.identity(4)

    def build(self, scaling: Scaling) -> Pairs:
        spec, detail = self.spec, None
        if self.data.counts is not None:
            sample, visits, counts = self.data.by_site("the likelihood")
            detail = Sites(sample, np.searchsorted(spec.visits, visits)), counts[None]
        totals = Totals.of(spec.sites, spec.detected, spec.detections, spec.visits)
        return Pairs(Samples(totals), np.array([[0], [1]]), spec.sites, detail)

    def vector(self, params: Any) -> Array:
        vector = super().vector(params)
        if ((vector < 0) | (vector > 1)).any():
            raise ValueError("the parameters are probabilities, and must lie between 0 and 1")
        return vector

    def observe(self) -> Observations:
        """Describe the sites. Labels that occur in both samples pair them."""
        labels = pd.RangeIndex(1) if self.data.labels is None else self.data.labels
        sites, named = np.arange(len(labels)), labels.nlevels > 1
        named = named and labels.names[0] == self.spec.factor
        keys = label_keys(labels.droplevel(0), sites) if named else []
        return Observations(sites, labels, np.asarray(self.data.row_site), keys)

    @property
    def index(self) -> pd.Index:
        self.data.by_site("a grouping of the sites")
        return self.data.index

    def separable(self, folds: int) -> Key:
        self.data.by_site("cross-validation")
        return super().separable(folds)

    def keeping(self, observations: Array) -> Pairs:
        sample, visits, counts = (part[observations] for part in self.data.by_site("a subset"))
        where = Sites(sample, np.searchsorted(self.spec.visits, visits))
        return Pairs.from_sites(where, counts[None], self.spec.visits)

    def ruled_out(self, hypothesis: Constraint) -> str | None:
        zero = self.open_side(hypothesis) == "greater" and (hypothesis.matrix >= 0).all()
        return "one detection rules it out" if zero and not self.undefined(hypothesis) else None

    def default_null(self) -> Constraint:
        return EQUAL

    @cached_property
    def _unidentified(self) -> dict[int, str]:
        """Say why a sample cannot separate psi from p."""
        spec = self.spec
        return {
            j: f"sample {show(spec.labels[j])} has "
            + ("a single visit to every site" if spec.detections[j] else "no detections")
            + ", so its psi and p are not identified"
            for j in np.flatnonzero(~self.likelihood.identified[:, 0]).tolist()
        }

    def undefined(self, hypothesis: Constraint) -> str | None:
        samples = [self.parameters[block] for block in SAMPLES]
        reasons = (why for j, why in self._unidentified.items() if hypothesis.involves(samples[j]))
        return "; ".join(reasons) or None

    def findings(self, estimate: Estimate) -> list[Finding]:
        reasons = [
            f"S{why[1:]}, and tests of them are undefined." for why in self._unidentified.values()
        ]
        findings: list[Finding] = [(IdentificationWarning, why) for why in reasons]
        for j in np.flatnonzero(estimate.point == 1):
            expected = "its standard error uses the expected information"
            how = "it has no standard error" if j % 2 else expected
            if j // 2 not in self._unidentified:
                findings.append((None, f"{self.names[j]} = 1 is on the boundary; {how}."))
        notes = self.spec.unvisited, self.spec.skipped, self.spec.counts
        return findings + [(None, note) for note in notes if note]

    def linear(self, other: TwoSampleParts) -> list[Linear]:
        return [Linear.free(np.arange(4))]

    def baseline(self) -> Array:
        return np.c_[np.eye(2), -np.eye(2)]

    def fingerprint(self) -> list[Array]:
        return [self.spec.visits, self.spec.sites, self.spec.detected, self.spec.detections]
