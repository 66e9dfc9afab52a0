"""What a survey must expect to hold, for a test of occupancy to take chi-square."""

from __future__ import annotations

from typing import NamedTuple

from binaryseq.inference.testing import Request, Threshold


class Needs(NamedTuple):
    """What a sample must expect under the null. Repeats are detections after a site's first."""

    unoccupied: Threshold
    occupied: Threshold
    repeats: Threshold

    @classmethod
    def of(cls, *least: float) -> Needs:
        quantities = "unoccupied sites", "occupied sites", "repeat detections"
        return cls(*map(Threshold, least, quantities))

    def unmet(
        self, unoccupied: float, occupied: float, repeats: float, times: float = 1
    ) -> str | None:
        pairs = zip(self, (unoccupied, occupied, repeats), strict=True)
        reasons = (need.unmet(count, times) for need, count in pairs if need.least)
        return next(filter(None, reasons), None)


# For two-sided tests of equal occupancy.
EXPECTED_NEEDS = Needs.of(0, 0, 0)
LR_NEEDS = Needs.of(7, 0, 0)
WALD_NEEDS = Needs.of(9, 15, 15)
OBSERVED_NEEDS = Needs.of(15, 25, 40)
# One-sided tests feel the skewness too, and other hypotheses have not been mapped.
OTHER_NEEDS = Needs.of(20, 40, 60)


def needs(request: Request, mapped: bool = True) -> Needs:
    if not mapped or request.alternative != "two-sided":
        return OTHER_NEEDS
    if request.kind == "score":
        return EXPECTED_NEEDS if request.information == "expected" else OBSERVED_NEEDS
    return LR_NEEDS if request.kind == "lr" else WALD_NEEDS
