"""The same model with a b for each independent unit, for tests where a common b is biased.

A common b is not the units' mean b in two cases, which no choice of variance can mend:

- With a long memory, a unit whose b is higher has the more variable history, and counts for more.
- Units that differ at one lag seem to depend on twice that lag, if the model has it.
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


def with_varying_b(parts: SequentialParts, fitted: Fitted, units: Independent) -> Wider | None:
    """Add an independent random slope for each such scheme that has none at the units' level."""
    spec, data, codes = parts.spec, parts.data, parts.offers[units.name]
    levels = list(spec.levels(data)) if spec.effects else []
    outside = not levels or len(levels[0].labels) > int(codes.max()) + 1
    taken = [effect.name for effect in spec.effects if not (outside or effect.level)]
    histories = (term for term in parts.predictor.terms if isinstance(term, History))
    terms = dict(zip(spec.schemes, histories, strict=True))
    own = [key for key, term in terms.items() if term.source is None]
    first = own[:1] if len(own) > 1 else []
    if not (biased := [key for key in own if key in first or terms[key].memory() > LONG_MEMORY]):
        return None
    modelled = np.isin(parts.names, [*biased, *(f"{key}:Intercept" for key in biased)])
    if not (keys := [key for key in biased if key not in taken]):
        return Wider(fitted, np.eye(spec.parameters.size), modelled, NOTE)

    effects = [Effect(key, "unit", 0, key) for key in keys]
    effects += [Effect(e.name, e.grouping, e.level + outside, e.scheme) for e in spec.effects]
    same = {field.name: getattr(spec, field.name) for field in fields(Spec)}
    same["random"] = False
    wider = _Varying(**same, given=effects, runs=(1,) * len(keys) + spec.covariance.sizes)
    levels = [Level(pd.RangeIndex(codes.max() + 1), codes)] * outside + levels
    slopes = np.vstack([np.ones((len(keys), len(codes))), spec.slopes(data).factors])
    parts = SequentialParts(wider, replace(data, levels=tuple(levels), slopes=slopes))
    embedding = np.insert(
        np.eye(spec.parameters.size), [spec.parameters["sigma"].start] * len(keys), 0.0, axis=1
    )
    restriction = Constraint(fitted.restriction.matrix @ embedding, fitted.restriction.values)
    within = Fitted(parts, restriction, units=parts.grouping.joined(codes, units.name))
    return Wider(within, embedding, modelled, NOTE)
