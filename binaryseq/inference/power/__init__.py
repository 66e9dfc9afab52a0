"""Simulated power, and that of a study like the one that was fitted."""

from binaryseq.inference.power.crossed import CrossedEffects
from binaryseq.inference.power.rates import Power, Rates, simulated_rates
from binaryseq.inference.power.simulation import Plan, PowerCurve, Study, StudyPower, require_rows

__all__ = [
    "CrossedEffects",
    "Plan",
    "Power",
    "PowerCurve",
    "Rates",
    "Study",
    "StudyPower",
    "require_rows",
    "simulated_rates",
]
