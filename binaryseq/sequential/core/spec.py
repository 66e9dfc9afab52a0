"""What a sequential model is, apart from its data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.effects import Effect, variance_blocks
from binaryseq.inference.fitting import Block, Parameters
from binaryseq.likelihood.latent import (
    TRIALS,
    EachTrial,
    Lapse,
    Lapses,
    Missed,
    count_within,
    lapse_block,
)
from binaryseq.likelihood.mixed import SIGMA_LIMIT, Covariance, Effects, drift_blocks
from binaryseq.sequential.core.panels import MissedRule, StartTerm, imputed, start_columns
from binaryseq.series import (
    LINKS,
    Covariates,
    Level,
    LinkName,
    Logit,
    Predictor,
    RandomTerm,
    SeriesSpec,
    Trials,
    with_terms,
)
from binaryseq.tables import group_codes


class First(Covariates):
    """What the intercept of a sequence that was already running depends on: `start_columns`."""

    block = "start"


class UnitSlopes(NamedTuple):
    """An independent random slope of some schemes, between the values of `name`.

    These `columns` of the sequences' labels make a level outside the model's others. Without any,
    the slopes are at its outermost one.
    """

    keys: tuple[str, ...] = ()
    name: str = ""
    columns: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Spec(SeriesSpec):
    """It has a `random` intercept for each sequence, or random `terms`, or neither."""

    random: bool = False
    terms: Sequence[RandomTerm] = ()
    lapse: Lapse = False
    guess: float | None = None
    drift: tuple[str, ...] = ()  # the coefficients that do
    lead: int = 0  # the responses of each sequence that a running start takes as given
    unit_slopes: UnitSlopes = field(default_factory=UnitSlopes)
    default: bool = False  # whether the user left the random effects to the design
    link: LinkName = "logit"
    nodes: int = 0  # see `RandomEffects`
    missed: MissedRule = field(default_factory=MissedRule)
    start_terms: Sequence[StartTerm] = ()
    start_note: str = ""  # why any such terms were left out

    @cached_property
    def effects(self) -> list[Effect]:
        found = [Effect(n, t.name, t.level, key) for t in self.terms for n, _, key in t.effects]
        found = [Effect("Intercept", "sequence", 0, None)] if self.random else found
        keys, name, columns = self.unit_slopes
        inner = (effect._replace(term=effect.term + bool(columns)) for effect in found)
        return [*(Effect(key, name, 0, key) for key in keys), *inner]

    @property
    def origins(self) -> dict[str, float]:
        """The values at which random slopes were centred."""
        return {name: value for term in self.terms for name, value in term.origins.items()}

    @property
    def one_intercept(self) -> bool:
        """Whether that is all that is integrated out."""
        return [effect.name for effect in self.effects] == ["Intercept"] and not self.drift

    @property
    def wide(self) -> bool:
        """Whether it goes beyond the plain logit with at most one random intercept."""
        return bool(self.bounded or self.drift or (self.effects and not self.one_intercept))

    @property
    def bounded(self) -> bool:
        """Whether lapses or guesses keep P(1) from 0 or 1."""
        return bool(self.lapse) or self.guess is not None

    @property
    def inverse_link(self) -> Logit:
        return replace(LINKS[self.link], guess=self.guess)

    @cached_property
    def covariance(self) -> Covariance:
        alone = (1,) * (len(self.unit_slopes.keys) + self.random)
        return Covariance(alone + tuple(size for term in self.terms for size in term.runs))

    @property
    def has_first(self) -> bool:
        """Whether there is a random intercept that depends on the opening."""
        return bool(self.lead) and any(effect.name == "Intercept" for effect in self.effects)

    @property
    def blocks(self) -> dict[str, Block]:
        *coefficients, tuning = super().blocks.items()
        names = ["first", *(f"{t.kind}({self.covariates[t.column]})" for t in self.start_terms)]
        return dict(
            [*coefficients, ("start", Block.named(names if self.has_first else [])), tuning]
        )

    @cached_property
    def parameters(self) -> Parameters:
        limits = [SIGMA_LIMIT if self.one_intercept else np.inf] * len(self.effects)
        blocks = self.blocks | variance_blocks(self.effects, self.covariance, limits)
        if self.random:
            blocks["sigma"] = Block.named(
                [*blocks["sigma"].names[:-1], "sigma"], lower=0.0, upper=limits
            )
        blocks |= drift_blocks(self.drift)
        return Parameters(blocks | {"lapse": lapse_block(self.lapse, self.guess)})

    def completed(self, trials: Trials, frame: pd.DataFrame) -> Trials:
        given = self.given(trials)[trials.position]
        trials = with_terms(self._after_opening(trials), self.terms, frame, given)
        if trials.slopes is None or not self.missed.depth:
            return trials
        unknown = self.missed.unseen(trials, self.lead, trials.known) & ~trials.known
        return replace(trials, slopes=imputed(trials.slopes, trials.layout, trials.known, unknown))

    def given(self, trials: Trials) -> Array:
        if not (self.lead and trials.x.any()):
            return super().given(trials)
        return ~self.missed.later(trials, self.lead)

    def typical(self, trials: Trials) -> Trials:
        return self._after_opening(trials) if trials.x.any() else trials

    def _after_opening(self, trials: Trials) -> Trials:
        """Leave the opening out of the likelihood; impute what it and missed trials lack."""
        if not self.lead:
            return trials
        rule, known = self.missed, trials.known & self.missed.modelled(trials, self.lead)
        if not trials.known.all():
            needed = rule.opening(trials, self.lead) | rule.unseen(trials, self.lead, known)
            fill = partial(
                imputed, layout=trials.layout, known=trials.known, wanted=needed & ~trials.known
            )
            covariates, offset = fill(trials.covariates), fill(trials.offset[None])[0]
            factors = None if trials.factors is None else fill(trials.factors)
            trials = replace(trials, covariates=covariates, offset=offset, factors=factors)
        return replace(trials, known=known)

    def base(
        self, trials: Trials, wanted: Array, kind: type[Missed] = Missed
    ) -> EachTrial | Lapses | Missed:
        """Give the latent part without random effects, for the likelihood of `wanted` trials."""
        base, rule = Lapses(self.lapse, self.guess) if self.bounded else EachTrial(), self.missed
        if not (unseen := rule.unseen(trials, self.lead, wanted)).any():
            return base
        unseen |= wanted & (trials.x == 0)  # the last trial of a forecast
        most = count_within(unseen, trials.layout, rule.reach)[wanted | unseen].max()
        depth = int(np.clip(most, 1, rule.depth))
        return kind(base, trials.layout, trials.used, unseen, rule.reach, depth)

    def predictor(self, trials: Trials) -> Predictor:
        plain, layout = replace(super().predictor(trials), link=self.inverse_link), trials.layout
        if not self.has_first:
            return plain
        opening = self.missed.opening(trials, self.lead)
        columns = start_columns(trials, opening, self.lead, self.start_terms)
        return replace(plain, terms=(*plain.terms, First(columns[:, layout.owner])))

    def levels(self, trials: Trials) -> Sequence[Level]:
        """Give the groupings of the effects. Without terms, that is the sequences."""
        own = trials.levels or [trials.own_level]
        if not (columns := self.unit_slopes.columns):
            return own
        labels = trials.labels
        if labels.nlevels <= max(columns):
            raise ValueError(f"groups= must have the model's columns, with {self.unit_slopes.name}")
        codes, units = group_codes(
            [pd.Series(labels.get_level_values(j)) for j in columns], "groups"
        )
        outer = Level(units, codes[trials.own_level.codes])
        return [outer, *own] if self.random or self.terms else [outer]

    def random_terms(self, trials: Trials) -> list[Effects]:
        """Give the effects of each level, in the user's units."""
        values = np.ones((len(self.unit_slopes.keys) + self.random, len(trials.x)))
        values = values if trials.slopes is None else np.vstack([values, trials.slopes])
        keys, run, found = list(self.schemes), self.covariance.run, []
        for level, (_, codes) in enumerate(self.levels(trials) if self.effects else ()):
            own = [j for j, effect in enumerate(self.effects) if effect.term == level]
            schemes = tuple(
                keys.index(key) if (key := self.effects[j].scheme) else None for j in own
            )
            runs = tuple(np.unique(run[own], return_counts=True)[1].tolist())
            found.append(Effects(TRIALS, level, codes, values[own], runs, schemes))
        return found

    def drift_term(self, trials: Trials) -> Effects | None:
        """Give the drifting coefficients, as effects with a group for each trial."""
        if not self.drift:
            return None
        n, dependence = len(trials.x), self.blocks["dependence"].names
        factors = np.ones((1, n)) if trials.factors is None else trials.factors
        columns: dict[str, tuple[Array, int | None]] = {"Intercept": (np.ones(n), None)}
        for name, row in zip(self.covariates, trials.covariates, strict=True):
            columns[name] = np.ones(n) if name == "Intercept" else row, None
        for j, name in enumerate(dependence):
            columns[name] = factors[j % len(factors)], j // len(factors)
        values, schemes = zip(*(columns[name] for name in self.drift), strict=True)
        level = 1 + max((effect.term for effect in self.effects), default=0)
        return Effects(TRIALS, level, np.arange(n), np.array(values), (1,) * len(values), schemes)

    def random_design(self, trials: Trials, tuning: Array) -> Array:
        """Give Z for the observed data: the columns of the effects, and then those that drift."""
        fixed, none = self.predictor(trials).at(tuning), np.empty((0, len(trials.x)))
        terms = filter(None, (*self.random_terms(trials), self.drift_term(trials)))
        return np.vstack([none, *(t.columns(fixed, trials.x[None], none)[0] for t in terms)])

    def state(self) -> dict[str, Any]:
        terms = [term.state() for term in self.terms]
        panel = {"missed": tuple(self.missed), "start_terms": [*map(tuple, self.start_terms)]}
        return super().state() | {"terms": terms, "unit_slopes": tuple(self.unit_slopes)} | panel

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Spec:
        terms = [RandomTerm.restore(term) for term in state.get("terms", ())]
        slopes = UnitSlopes(*state.get("unit_slopes", ()))
        panel = {
            "missed": MissedRule(*state.get("missed", ())),
            "start_terms": [StartTerm(*term) for term in state.get("start_terms", ())],
        }
        return super().restore(state | {"terms": terms, "unit_slopes": slopes} | panel)
