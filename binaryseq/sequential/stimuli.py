"""Which terms of a fitted model act as its stimulus: those that move it from trial to trial."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.sequential.core import SequentialParts
from binaryseq.tables import quoted

# A term counts if half the mean square of its steps is this share of its variance, which leaves
# out trends and blocks, and this share of the largest term's.
RESTLESS, WEIGHTY = 0.05, 0.1


class Stimulus(NamedTuple):
    """A term of the formula, with its `factors` as code and its places among the covariates."""

    factors: list[str]
    columns: Array
    lagged: bool  # whether the model has its last value too

    @property
    def term(self) -> str:
        return ":".join(self.factors)

    @property
    def lag(self) -> str:
        return ":".join(f"lag({factor})" for factor in self.factors)


def stimuli(parts: SequentialParts, params: Array) -> list[Stimulus]:
    spec, data, design = parts.spec, parts.data, parts.spec.design
    names, coefs = np.array(spec.blocks["covariates"].terms), params[parts.parameters["covariates"]]
    follows = np.flatnonzero(data.used[1:] & data.used[:-1] & (data.layout.linked[:-1] > 0))
    remembered = {scheme.of for scheme in spec.schemes.values()}
    remembered |= {source for source, k in (design.lagged if design else {}).values() if k == 1}
    found = []
    for name in dict.fromkeys(names.tolist()) if len(follows) else ():
        columns = np.flatnonzero(names == name)
        effect, factors, variables = (
            coefs[columns] @ data.covariates[columns],
            [quoted(name)],
            {name},
        )
        if design is not None:
            factors = next(term["factors"] for term in design.terms if term["name"] == name)
            variables = {n for n in design.variables if design.uses(n)[columns].any()}
        steps = np.square(effect[follows + 1] - effect[follows]).mean() / 2
        if steps > RESTLESS * effect[data.used].var() and not (
            design and variables & {*design.lagged}
        ):
            found.append((steps, Stimulus(list(factors), columns, variables <= remembered)))
    largest = max((steps for steps, _ in found), default=0.0)
    return [stimulus for steps, stimulus in found if steps > WEIGHTY * largest]


def all_columns(terms: Sequence[Stimulus]) -> Array:
    return np.concatenate([term.columns for term in terms])


def last_values(parts: SequentialParts, columns: Array) -> Array:
    """Give some covariates at the trial before, as ``lag()`` does: their means if there is none."""
    data = parts.data
    earlier, has = (
        np.roll(data.covariates[columns], 1, axis=1),
        np.roll(data.known | data.covariates.any(axis=0), 1),
    )
    has &= data.layout.trial_number > 0
    return np.where(has, earlier, earlier[:, has & data.used].mean(axis=1, keepdims=True))
