"""Random terms: from their formulas to the levels and columns of some trials."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, counted, listing
from binaryseq.series.layout import scatter
from binaryseq.series.trials import Level, Trials
from binaryseq.tables import Bar, Design, Formula, column, constant_within, group_codes, rebuilt
from binaryseq.weights import family

# A slope's covariate is centred if its mean is so many SDs from 0. Otherwise the slope's
# correlation with the intercept would be too near to 1 for the fit to resolve.
FAR_FROM_ZERO = 30


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Some effects of one grouping.

    Each has a name, a column of `design`, and the key of any scheme whose history multiplies that.
    """

    grouping: list[str]
    correlated: bool
    design: Design
    effects: list[tuple[str, int, str | None]]
    level: int = 0  # the place of its grouping, from the widest
    origins: dict[str, float] = field(default_factory=dict)  # of the effects that were centred
    exclusive: bool = False  # whether each group has just one of them: an intercept with its own SD

    @classmethod
    def learn(
        cls, bar: Bar, formula: Formula, used: Array, keys: dict[str, list[str]]
    ) -> RandomTerm:
        """`keys` has the schemes for which a name stands; to the formula it is a column of 1."""
        design, matrix, _ = Design.learn(formula, used)
        effects = list[tuple[str, int, str | None]]()
        if not design.names or design.names != design.columns:
            raise ValueError(f"the random term ({bar.effects} | ...) needs effects, and no offset")
        for j, name in enumerate(design.names):
            found = [key for key in keys if key in design.variables and design.uses(key)[j]]
            parts = name.split(":")
            if len(found) > 1 or not set(found) <= set(parts):
                raise ValueError(
                    f"in a random term, the dependence {listing(found)} stands alone or in an "
                    f"interaction with covariates; got {name}"
                )
            for key in keys[found[0]] if found else [None]:
                rest = [part for part in parts if part not in found]
                effects.append((":".join([key, *rest]) if key else name, j, key))
        # Under ``||`` the lags of one scheme are independent, and the levels of a factor are not.
        correlated = bar.correlated or len(design.names) > 1
        mean, spread = matrix[used].mean(axis=0), matrix[used].std(axis=0)
        constant = {key for _, j, key in effects if not spread[j]}
        origins = {
            name: round(float(mean[j]), -int(np.floor(np.log10(spread[j]))))
            for name, j, key in effects
            if key in constant and 0 < FAR_FROM_ZERO * spread[j] < abs(mean[j])
        }
        return cls(bar.grouping, correlated, design, effects, origins=origins)

    @property
    def name(self) -> str:
        return ":".join(self.grouping)

    @property
    def runs(self) -> list[int]:
        """The sizes of the runs of effects that are correlated."""
        return [len(self.effects)] if self.correlated else [1] * len(self.effects)

    def told_apart(self, values: Array, codes: Array) -> RandomTerm:
        """Make it `exclusive`, if its (rows, effects) mark kinds of group, which never meet."""
        marks = np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()
        if (
            len(self.effects) < 2
            or not marks
            or len(constant_within(values.argmax(axis=1), codes)[1])
        ):
            return self
        return replace(self, correlated=False, exclusive=True)

    def groups(self, frame: pd.DataFrame, trials: Trials) -> Level:
        role = f"the random term of {self.name}"
        return trials.level(*group_codes([column(frame, n, role) for n in self.grouping], role))

    def factors(
        self, frame: pd.DataFrame, trials: Trials | None = None, given: Array | None = None
    ) -> Array:
        """Give each row's (rows, effects), which are NaN where a covariate is missing."""
        keys = {key for _, _, key in self.effects if key}
        frame = frame.assign(**dict.fromkeys(keys | set(map(family, keys)), 1.0))
        matrix = self.design.transform(frame, trials.earlier if trials else None, given)[0]
        return np.column_stack([matrix[:, j] - self.origins.get(n, 0) for n, j, _ in self.effects])

    def state(self) -> dict[str, Any]:
        return vars(self) | {"design": self.design.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> RandomTerm:
        return rebuilt(cls, state, design=Design.restore(state["design"]))


def in_levels(terms: Sequence[RandomTerm], codes: Sequence[Array]) -> list[RandomTerm]:
    """Put terms in order from the widest groups. Those with the same groups share a level."""
    ordered, levels = list[RandomTerm](), list[Array]()
    for term, own in sorted(zip(terms, codes, strict=True), key=lambda pair: pair[1].max()):
        same = (j for j, other in enumerate(levels) if same_groups(own, other))
        if (level := next(same, len(levels))) == len(levels):
            levels.append(own)
        taken = {name for other in ordered if other.level == level for name, _, _ in other.effects}
        if twice := [name for name, _, _ in term.effects if name in taken]:
            raise ValueError(
                f"{listing(twice)} varies twice over the groups of {term.name}; if two terms have "
                "the same groups, drop one, or begin the second with 0 +"
            )
        ordered.append(replace(term, level=level))
    return sorted(ordered, key=lambda term: term.level)


def same_groups(one: Array, other: Array) -> bool:
    return one.max() == other.max() and not len(constant_within(one, other)[1])


def on_trials(terms: Sequence[RandomTerm], frame: pd.DataFrame, trials: Trials) -> list[RandomTerm]:
    """Give the terms `in_levels`, and refuse those that the trials cannot estimate."""
    levels = [term.groups(frame, trials) for term in terms]
    for term, (labels, codes) in zip(terms, levels, strict=True):
        if not 1 < np.count_nonzero(np.bincount(codes, trials.used)) < trials.used.sum():
            raise ValueError(
                f"the random term of {term.name} needs two or more groups, and more trials than "
                f"groups; it has {counted(len(labels), 'group')}"
            )
    return in_levels(terms, [level.codes for level in levels])


def with_terms(
    trials: Trials, terms: Sequence[RandomTerm], frame: pd.DataFrame, given: Array
) -> Trials:
    """Add the levels and factors of these terms. The `given` rows may have any level."""
    if not terms:
        return trials
    firsts = {term.level: term for term in reversed(terms)}
    levels = tuple(firsts[level].groups(frame, trials) for level in sorted(firsts))
    factors = scatter(
        np.hstack([t.factors(frame, trials, given) for t in terms]), trials.position, len(trials.x)
    )
    known = trials.known & ~np.isnan(factors).any(axis=1)
    return replace(
        trials, known=known, levels=levels, slopes=np.where(known, factors.T.copy(), 0.0)
    )
