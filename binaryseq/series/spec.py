"""The description of binary series, which is all that reading new ones needs."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Finding, Parameters
from binaryseq.series.layout import Gaps
from binaryseq.series.predictor import Predictor
from binaryseq.series.responses import Coding
from binaryseq.series.trials import Trials
from binaryseq.tables import Design, column_names, rebuilt, restore_scope, scope_state
from binaryseq.weights import WeightScheme, described, family, restore_scheme, scheme_state


@dataclass(frozen=True, eq=False)
class SeriesSpec:
    """How a table becomes trials and a predictor, for sequences or for the visits to sites."""

    response: str
    coding: Coding
    covariates: list[str]
    schemes: dict[str, WeightScheme]
    source_codings: dict[str, Coding]  # that of each ``of=`` column
    # ``groups`` and ``order``: their columns, None if not given, or False if they were arrays.
    keys: dict[str, Any]
    gaps: Gaps
    nobs: int
    missing: int
    sequences: int
    longest: int
    added_intercept: bool = False  # with arrays, whether the first covariate was supplied by us
    formula: str | None = None
    # The outside names of the formula's left side.
    scope: dict[str, Any] = field(default_factory=dict)
    design: Design | None = None
    dependence: Design | None = None
    spans_constant: bool = False
    rule: str | None = None  # that left side, as new data are to evaluate it
    skipped: str = ""  # a note on any rows that were not trials

    @classmethod
    def of(cls, trials: Trials, frame: pd.DataFrame, groups: Any, order: Any, **about: Any) -> Self:
        """Add to what is known `about` the series their sizes, and the names of their keys."""
        about["keys"] = {"groups": column_names(groups, frame), "order": column_names(order, frame)}
        return cls(**_sizes(trials), **about)

    def fitting(self, trials: Trials, **changes: Any) -> Self:
        """Describe other trials of the same model, with some `changes`."""
        return replace(self, **_sizes(trials), **changes)

    @property
    def constant(self) -> bool:
        """Whether there is an intercept, or columns that add up to one."""
        return self.spans_constant or "Intercept" in self.covariates

    @property
    def blocks(self) -> dict[str, Block]:
        """The user's parameters of the predictor."""
        keys, terms = list(self.schemes), None if self.design is None else self.design.term_names
        dependence = Block.named(keys, [family(key) for key in keys])
        if (varying := self.dependence) is not None:
            crossed = [f"{key}:{name}" for key in keys for name in varying.names]
            dependence = Block.named(
                crossed, [f"{family(k)}:{t}" for k in keys for t in varying.term_names]
            )
        own = [
            (name if keys == ["b"] else f"{key}.{name}", p.lower, p.upper)
            for key, scheme in self.schemes.items()
            for name, p in scheme.estimated.items()
        ]
        names, lower, upper = zip(*own, strict=True) if own else ((), (), ())
        blocks = {"covariates": Block.named(self.covariates, terms or ()), "dependence": dependence}
        return blocks | {"tuning": Block.named(names, lower=lower, upper=upper)}

    def given(self, trials: Trials) -> Array:
        """Mark the trials that the model takes as given, and does not predict."""
        return np.zeros(len(trials.x), dtype=bool)

    def completed(self, trials: Trials, frame: pd.DataFrame) -> Trials:
        """Add to new `trials` whatever else the model reads from their `frame`."""
        return trials

    def typical(self, trials: Trials) -> Trials:
        """Do the same for a typical sequence, which is in no group."""
        return trials

    def predictor(self, trials: Trials) -> Predictor:
        """Build it for the model's own trials or for new ones, in the user's units."""
        return trials.predictor(self.schemes)

    def logits(self, trials: Trials, parameters: Parameters, params: Array) -> tuple[Array, Array]:
        """Give those of all known trials, with their (trials, k) gradients in all `parameters`."""
        own, gradient = parameters.positions(*self.blocks), np.zeros((len(params), len(trials.x)))
        predictor = replace(self.predictor(trials), used=trials.known)
        (gradient[own],), (eta,), _ = predictor.linearized(trials.x[None], params[None, own])
        return eta, gradient.T

    def require_same_tuning(self, other: SeriesSpec) -> None:
        own, theirs = ([repr(s) for s in x.schemes.values() if s.estimated] for x in (self, other))
        if own != theirs:
            raise ValueError(
                "one model estimates parameters of its weights, so nesting cannot be checked; "
                "state the hypothesis instead, as in lr_test('decay = 0.9')"
            )

    @property
    def weights(self) -> str:
        """The schemes, in words."""
        return described(self.schemes)

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "schemes": {key: scheme_state(s, self.longest) for key, s in self.schemes.items()},
            "scope": scope_state(self.scope),
            "design": self.design and self.design.state(),
            "dependence": self.dependence and self.dependence.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        parts = {n: state[n] and Design.restore(state[n]) for n in ("design", "dependence")}
        parts["schemes"] = {key: restore_scheme(s) for key, s in state["schemes"].items()}
        return rebuilt(cls, state, scope=restore_scope(state["scope"]), **parts)


def _sizes(trials: Trials) -> dict[str, Any]:
    counts = {"nobs": int(trials.used.sum()), "missing": int(np.count_nonzero(trials.x == 0))}
    return counts | {"sequences": trials.sequences, "longest": trials.layout.longest}


def edge_notes(parameters: Parameters, values: Array) -> list[Finding]:
    """Name the tuning parameters that `values` put at an end of their range."""
    held = parameters.held(values)
    edges = [parameters.names[j] for j in parameters.positions("tuning") if held[j]]
    return [(None, f"{n} is at the edge of its range, so it has no standard error.") for n in edges]
