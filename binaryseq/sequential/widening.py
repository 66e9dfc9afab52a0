"""A sequential model with more in it, and the arguments with which a user would build it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference import Arguments
from binaryseq.likelihood.mixed import RandomEffects
from binaryseq.sequential.core import SequentialParts, Spec, UnitSlopes, with_default_slopes
from binaryseq.sequential.stimuli import Stimulus, all_columns, last_values
from binaryseq.series import Level, RandomTerm, Trials, in_levels, same_groups
from binaryseq.tables import quoted, sides, split_bars
from binaryseq.weights import Lags, family, grouped, read_weights

# The key of the lags that are added, and the last of them.
EARLIER, LAST_LAG = "earlier", 7


class Groups(NamedTuple):
    """The groups that the combinations of some columns make."""

    names: list[str]
    level: Level

    @property
    def name(self) -> str:
        return ":".join(self.names)

    def matches(self, other: Groups) -> bool:
        return same_groups(self.level.codes, other.level.codes)


class _Random(NamedTuple):
    """A random term, with the left side of its bar as `text`, and its (effects, trials) columns."""

    text: str
    groups: Groups
    effects: list[tuple[str, int, str | None]]
    values: Array
    correlated: bool = True

    def __str__(self) -> str:
        bar = "|" if self.correlated or len(self.effects) == 1 else "||"
        return f"({self.text} {bar} {':'.join(map(quoted, self.groups.names))})"


class WiderParts(SequentialParts):
    """They can be fitted and tested, but have no formula by which to read new data.

    `near` has parameters by name, from a rough fit that has searched for the highest mode.
    """

    def __init__(self, spec: Spec, data: Trials, adaptive: str, near: Mapping[str, float]) -> None:
        super().__init__(spec, data)
        self.adaptive, self._near = adaptive, near

    @property
    def linked_effects(self) -> int:
        """Count the effects that are dense beside a drift, or beside the largest grouping."""
        return self.latent.linked if isinstance(self.latent, RandomEffects) else 0

    @property
    def mode(self) -> Array | None:
        if not self._near:
            return None
        return self.scaling.inward @ np.array([self._near.get(name, 0.0) for name in self.names])


@dataclass(frozen=True, eq=False)
class Widening:
    """What is added to the `parts`."""

    parts: SequentialParts
    varying_b: Sequence[Groups] = ()  # between which the first scheme's b varies
    subjects: Groups | None = None  # between which the slopes of `varying` do
    varying: Sequence[Stimulus] = ()
    lagged: Sequence[Stimulus] = ()
    first_lag: int = 0  # that of the added lags, or 0 for none
    drift: tuple[str, ...] = ()
    lapse: bool = False

    @property
    def _lags(self) -> dict[str, Lags]:
        return {EARLIER: Lags(LAST_LAG, first=self.first_lag)} if self.first_lag else {}

    @cached_property
    def _fixed(self) -> SequentialParts:
        """The model with all but the new random slopes."""
        spec, data = self.parts.spec, self.parts.data
        spec = replace(spec, drift=(*spec.drift, *self.drift), lapse=spec.lapse or self.lapse)
        if self.lagged:
            columns = all_columns(self.lagged)
            names = [*spec.covariates, *(f"lag({spec.covariates[j]})" for j in columns)]
            covariates = np.vstack([data.covariates, last_values(self.parts, columns)])
            spec, data = (
                replace(spec, covariates=names, design=None),
                replace(data, covariates=covariates),
            )
        if not self.first_lag:
            return SequentialParts(spec, data)
        spec = replace(spec, schemes=spec.schemes | read_weights(self._lags))
        return with_default_slopes(SequentialParts(replace(spec, unit_slopes=UnitSlopes()), data))

    def _slopes_of_b(self, groups: Groups, key: str) -> _Random:
        """A formula can vary the lags of `Lags` only all together."""
        spec = self._fixed.spec
        keys = [other for other in spec.schemes if family(other) == family(key)]
        values = np.ones((len(keys), len(self.parts.data.x)))
        return _Random(f"0 + {family(key)}", groups, [(k, 0, k) for k in keys], values, False)

    def _present_terms(self) -> list[_Random]:
        """Write out the random terms that the model has, those of its defaults included."""
        spec, data, found = self._fixed.spec, self._fixed.data, []
        sequences = Groups([*map(str, data.labels.names)], data.own_level)
        if spec.random:
            found.append(
                _Random("1", sequences, [("Intercept", 0, None)], np.ones((1, len(data.x))))
            )
        if (own := spec.unit_slopes).keys:
            names = [sequences.names[j] for j in own.columns] or sequences.names
            groups = Groups(names, spec.levels(data)[0])
            found += {family(key): self._slopes_of_b(groups, key) for key in own.keys}.values()
        first = 0
        for term in spec.terms:
            assert data.slopes is not None
            values, first = data.slopes[first:][: len(term.effects)], first + len(term.effects)
            groups = Groups(term.grouping, data.levels[term.level])
            text = sides(term.design.formula)[1]
            found.append(_Random(text, groups, term.effects, values, term.correlated))
        return found

    @cached_property
    def _terms(self) -> list[_Random]:
        """All the random terms, if any is new. A stimulus's slope is correlated with the bias."""
        if not (self.varying_b or self.varying):
            return []
        spec, found = self.parts.spec, self._present_terms()
        key = next(iter(spec.schemes))
        for groups in self.varying_b:
            if not any(t.groups.matches(groups) and (key, key) == t.effects[0][::2] for t in found):
                found.append(self._slopes_of_b(groups, key))
        if self.subjects is None or not self.varying:
            return found
        same = (
            t for t in found if t.groups.matches(self.subjects) and t.effects[0][0] == "Intercept"
        )
        ones = np.ones((1, len(self.parts.data.x)))
        bias = next(same, _Random("1", self.subjects, [("Intercept", 0, None)], ones))
        columns = all_columns(self.varying)
        wider = bias._replace(
            text=" + ".join([bias.text, *(stimulus.term for stimulus in self.varying)]),
            effects=[*bias.effects, *((spec.covariates[j], 0, None) for j in columns)],
            values=np.vstack([bias.values, self.parts.data.covariates[columns]]),
            correlated=True,
        )
        return [wider, *(term for term in found if term is not bias)]

    def wider(self, near: Mapping[str, float]) -> WiderParts:
        own = self._fixed.spec, self._fixed.data
        return WiderParts(
            *_with_terms(*own, self._terms) if self._terms else own, self.parts.adaptive, near
        )

    @property
    def arguments(self) -> Arguments:
        spec, found = self.parts.spec, Arguments()
        if self.lagged or self._terms:
            plain = " + ".join(map(quoted, spec.covariates[spec.added_intercept :]))
            formula = spec.formula or f"{quoted(spec.response)} ~ {plain or 1}"
            formula = split_bars(formula)[0] if self._terms else formula
            lags = [stimulus.lag for stimulus in self.lagged]
            found["formula"] = " + ".join([formula, *lags, *map(str, self._terms)])
        if self.varying and not spec.effects and not spec.default:  # a common one is now random
            found["intercepts"] = None
        if self.first_lag:
            found["weights"] = grouped(spec.schemes) | self._lags
        if self.drift:
            drift = [*spec.drift, *self.drift]
            found["drift"] = True if drift == ["Intercept"] else drift
        return Arguments(found | ({"lapse": True} if self.lapse else {}))


def _with_terms(spec: Spec, data: Trials, terms: list[_Random]) -> tuple[Spec, Trials]:
    """Replace all random effects by these terms."""
    unread: Any = None  # the design, which only new data need
    made = [RandomTerm(t.groups.names, t.correlated, unread, t.effects) for t in terms]
    made = in_levels(made, [term.groups.level.codes for term in terms])
    ordered = [next(term for term in terms if term.effects is own.effects) for own in made]
    levels = {own.level: term.groups.level for own, term in zip(made, ordered, strict=True)}
    slopes = np.vstack([term.values for term in ordered])
    spec = replace(spec, terms=made, random=False, default=False, unit_slopes=UnitSlopes())
    return spec, replace(data, levels=tuple(levels.values()), slopes=slopes)
