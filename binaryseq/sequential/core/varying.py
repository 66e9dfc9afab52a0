"""A b for each independent unit, which the default model has where a common b would be biased.

If units differ in b, no choice of variance makes a common b their mean in two cases:

- With a long memory, a unit whose b is higher has the more variable history, and counts for more.
- Units that differ at one lag seem to depend on twice that lag, if the model has it.
"""

from dataclasses import replace

from binaryseq.inference.fitting import Independent
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.spec import UnitSlopes
from binaryseq.series import History

# Past this many trials of memory, that bias outgrows the standard error of a large study.
LONG_MEMORY = 1.25
# With fewer trials a unit cannot show its own b, and Laplace's approximation is biased.
UNIT_TRIALS = 30


def _outside(parts: SequentialParts, units: Independent) -> bool:
    """Whether the units lie outside the model's outermost grouping."""
    return units.count < int(parts.grouping.counted.sum())


def _with_slopes(parts: SequentialParts, units: Independent, keys: list[str]) -> SequentialParts:
    """Add an independent random slope of each of these schemes, at the units' level."""
    name = units.name.removeprefix("values of ")
    columns = units.columns if _outside(parts, units) else ()
    slopes = UnitSlopes(tuple(keys), "sequence" if name == "sequences" else name, columns)
    return type(parts)(replace(parts.spec, unit_slopes=slopes), parts.data, parts.frame)


def with_default_slopes(parts: SequentialParts) -> SequentialParts:
    """Give the default model of a design, from the one without such slopes."""
    spec = parts.spec
    units = parts.units if spec.default and spec.random else None
    # A b that is already given for each unit varies between the groups inside it.
    factors = set(spec.dependence.variables if spec.dependence else ())
    while units and units.name.removeprefix("values of ") in factors:
        units = units.inner
    if units is None or spec.nobs < UNIT_TRIALS * units.count:
        return parts
    histories = (term for term in parts.predictor.terms if isinstance(term, History))
    own = {key: t for key, t in zip(spec.schemes, histories, strict=True) if t.source is None}
    first = list(own)[:1] if len(own) > 1 else []
    keys = [key for key, term in own.items() if key in first or term.memory() > LONG_MEMORY]
    return _with_slopes(parts, units, keys) if keys else parts
