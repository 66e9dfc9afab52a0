"""A planned study of the sequential model, made from a pilot's design."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_count
from binaryseq.inference import CrossedEffects, Study
from binaryseq.inference.testing import Fitted
from binaryseq.likelihood.mixed import SINGULAR
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.spec import UnitSlopes
from binaryseq.sequential.core.varying import with_default_slopes
from binaryseq.series import resized

_ALIKE = (
    "The pilot has one sequence, so the subjects are simulated alike but for any sigma in params. "
    "binaryseq.power takes an SD of b between them."
)


def planned_study(fitted: Fitted, subjects: int | None, length: int | None) -> Study:
    pilot = cast("SequentialParts", fitted.parts)
    spec, first = pilot.spec, pd.factorize(pilot.data.labels.get_level_values(0))[0]
    if length is not None:
        check_count("trials", length, spec.lead + 2)
    data = resized(pilot.data, first, subjects, length).trials
    if spec.terms and len(data.levels[0].labels) < 2:
        raise ValueError(f"the random term of {spec.terms[0].name} needs two or more groups")
    lone = spec.sequences == 1 and not spec.terms
    random = (spec.random or lone) and data.sequences > 1
    parts = type(pilot)(spec.fitting(data, random=random, unit_slopes=UnitSlopes()), data)
    parts.check()
    parts = with_default_slopes(parts)
    spec, likelihood, crossed = parts.spec, parts.likelihood, CrossedEffects.of(fitted, parts)

    def simulate(point: Array, size: int, rng: np.random.Generator) -> Array:
        if not crossed.keys:
            return likelihood.simulate(point, size, rng)
        process, inward = likelihood.process(point), parts.scaling.inward
        departures = (inward[: len(process.coefs)] @ crossed.drawn(rng) for _ in range(size))
        own, draw = likelihood.own(point), likelihood.latent.simulate
        return np.vstack([draw(process.departing(d), own, 1, rng) for d in departures])

    def draw(params: Array, size: int, rng: np.random.Generator) -> list[SequentialParts]:
        if (spec.covariance.least(params[None, parts.parameters["correlation"]]) < -SINGULAR).any():
            raise ValueError("params: no random effects can have these correlations together")
        drawn = simulate(parts.scaling.inward @ params, size, rng)
        return [type(parts)(spec, replace(data, x=x)) for x in drawn]

    return Study(parts, draw, [*([_ALIKE] if lone and spec.random else []), *crossed.notes()])
