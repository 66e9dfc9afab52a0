"""The same model with a b for each independent unit, for tests where a common b is biased.

A common b is not the units' mean b in three cases, which no choice of variance can mend:

- With a long memory, a unit whose b is higher has the more variable history, and counts for more.
- Units that differ at one lag seem to depend on twice that lag, if the model has it.
- Where a unit's rate is far from a half, a higher b takes it further, and the unit counts for less.
  That bias is small, and matters only with many units.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from binaryseq.inference.fitting import Constraint, Independent
from binaryseq.inference.testing import Fitted, Wider
from binaryseq.mixed import Covariance
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.spec import Effect, Spec
from binaryseq.series import History, Level

# Past this many trials of memory, that bias outgrows the standard error of a large study.
LONG_MEMORY = 1.25
# The third bias is about this times the variance of b and the units' mean (2 rate - 1) ** 2.
LOPSIDED = 0.45
# It matters from this share of a standard error on. With fewer trials a unit cannot show its own b.
MATTERS, FEWEST_TRIALS = 0.2, 20
NOTE = (
    "A common dependence would be biased here if the units differ, so the test between them is the "
    "likelihood ratio for their mean, in a model that gives each its own."
)


@dataclass(frozen=True, eq=False)
class _Varying(Spec):
    given: Sequence[Effect] = ()
    runs: tuple[int, ...] = ()

    @cached_property
    def effects(self) -> list[Effect]:
        return list(self.given)

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(self.runs)


def _outside(parts: SequentialParts, units: Independent) -> bool:
    """Whether the units lie outside every grouping of the random effects."""
    spec, count = parts.spec, int(parts.offers[units.name].max()) + 1
    return not spec.effects or len(spec.levels(parts.data)[0].labels) > count


def varies(parts: SequentialParts, units: Independent, key: str) -> bool:
    """Whether the model has a random slope of this scheme between the units."""
    outermost = (effect.name for effect in parts.spec.effects if not effect.level)
    return not _outside(parts, units) and key in outermost


def with_slopes(parts: SequentialParts, units: Independent, keys: list[str]) -> SequentialParts:
    """Add an independent random slope of each of these schemes, at the units' level."""
    spec, data, codes = parts.spec, parts.data, parts.offers[units.name]
    levels, outside = list(spec.levels(data)) if spec.effects else [], _outside(parts, units)
    effects = [Effect(key, "unit", 0, key) for key in keys]
    effects += [Effect(e.name, e.grouping, e.level + outside, e.scheme) for e in spec.effects]
    same = {field.name: getattr(spec, field.name) for field in fields(Spec)}
    same["random"] = False
    wider = _Varying(**same, given=effects, runs=(1,) * len(keys) + spec.covariance.sizes)
    levels = [Level(pd.RangeIndex(codes.max() + 1), codes)] * outside + levels
    slopes = np.vstack([np.ones((len(keys), len(codes))), spec.slopes(data).factors])
    return SequentialParts(wider, replace(data, levels=tuple(levels), slopes=slopes))


def _lopsided(parts: SequentialParts, fitted: Fitted, units: Independent, key: str) -> bool:
    """Whether the units differ so clearly in a scheme's b that the third bias matters."""
    data, contrast = parts.data, 1.0 * np.isin(parts.names, [key, f"{key}:Intercept"])
    if parts.spec.nobs < FEWEST_TRIALS * units.count or varies(parts, units, key):
        return False
    if not (error := fitted.coefficient(contrast)[1]) > 0:
        return False
    ratio = fitted.estimate.inflation(contrast) ** 2
    variance = units.count * error**2 * (1 - (1 + 2 * np.sqrt(2 / units.count)) / ratio)
    codes = parts.offers[units.name]
    trials, balance = np.bincount(codes, data.used), np.bincount(codes, 2 * data.x * data.used)
    skew = np.sum(balance**2 / np.maximum(trials, 1) - (trials > 0)) / parts.spec.nobs
    return bool(LOPSIDED * max(skew, 0) * variance > MATTERS * error)


def with_varying_b(parts: SequentialParts, fitted: Fitted, units: Independent) -> Wider | None:
    """Give each such scheme a random slope at the units' level, if it has none."""
    spec, codes = parts.spec, parts.offers[units.name]
    histories = (term for term in parts.predictor.terms if isinstance(term, History))
    terms = dict(zip(spec.schemes, histories, strict=True))
    own = [key for key, term in terms.items() if term.source is None]
    first = own[:1] if len(own) > 1 else []
    biased = [key for key in own if key in first or terms[key].memory() > LONG_MEMORY]
    if not (biased := biased or [key for key in own if _lopsided(parts, fitted, units, key)]):
        return None
    modelled = np.isin(parts.names, [*biased, *(f"{key}:Intercept" for key in biased)])
    if not (keys := [key for key in biased if not varies(parts, units, key)]):
        return Wider(fitted, np.eye(spec.parameters.size), modelled, NOTE)
    parts = with_slopes(parts, units, keys)
    embedding = np.insert(
        np.eye(spec.parameters.size), [spec.parameters["sigma"].start] * len(keys), 0.0, axis=1
    )
    restriction = Constraint(fitted.restriction.matrix @ embedding, fitted.restriction.values)
    within = Fitted(parts, restriction, units=parts.grouping.joined(codes, units.name))
    return Wider(within, embedding, modelled, NOTE)
