"""The power of a study like the one that was fitted."""

from binaryseq.inference.power.crossed import CrossedEffects
from binaryseq.inference.power.simulation import (
    Plan,
    Power,
    PowerCurve,
    Study,
    StudyPower,
    require_rows,
    simulated_power,
)

__all__ = [
    "CrossedEffects",
    "Plan",
    "Power",
    "PowerCurve",
    "Study",
    "StudyPower",
    "require_rows",
    "simulated_power",
]
