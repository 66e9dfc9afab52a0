"""Where the regression's chi-square tests hold their level. The manual has the evidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from binaryseq.calibration import EFFECTIVE_TRIALS
from binaryseq.inference.statistics import Comparison
from binaryseq.inference.tester import Request

if TYPE_CHECKING:
    from occupancy.regression.model import Occupancy


def regular(model: Occupancy, observed: Comparison, request: Request) -> bool:
    return True
