"""From the user's arrays or formula to the sequential model's `Spec` and `Trials`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option
from binaryseq.frames import (
    Design,
    Formula,
    as_frame,
    covariate_matrix,
    missing_rows,
    needs_intercept,
    placed_rows,
    rows_of,
)
from binaryseq.inference.fitting import Block, Parameters
from binaryseq.latent import SIGMA_LIMIT
from binaryseq.sequential.leakage import refuse_outcomes
from binaryseq.series import (
    Gaps,
    SeriesSpec,
    Trials,
    centred,
    labelled,
    learn_coding,
    read_sources,
    schemes_of,
)

Intercepts: TypeAlias = Literal["random", "common"]


@dataclass(frozen=True, eq=False)
class Spec(SeriesSpec):
    """What a sequential model is, apart from its data. It may have `random` intercepts."""

    random: bool = False

    @cached_property
    def parameters(self) -> Parameters:
        sigma = Block.named(["sigma"] * self.random, lower=0.0, upper=SIGMA_LIMIT)
        return Parameters(self.blocks | {"sigma": sigma})


@dataclass(frozen=True)
class Options:
    """The arguments that both constructors share."""

    weights: Any
    groups: Any
    intercepts: Intercepts
    order: Any
    gaps: Gaps
    success: Any
    dependence: str | None

    def placed(self, frame: pd.DataFrame, response: pd.Series) -> tuple[Options, Array, str]:
        """Find the rows that are trials, as `placed_rows` does, and keep to them."""
        empty = response.isna().to_numpy()
        keep, note = placed_rows(frame, empty, groups=self.groups, order=self.order)
        groups, order = (rows_of(key, keep, frame.index) for key in (self.groups, self.order))
        weights = schemes_of(self.weights, keep, frame.index)
        return replace(self, weights=weights, groups=groups, order=order), keep, note


def from_arrays(
    y: Any, exog: Any, options: Options, scope: Any
) -> tuple[Spec, Trials, pd.DataFrame]:
    response = labelled(y, exog, options.groups, options.order)
    matrix, names = covariate_matrix(exog, pd.DataFrame(index=response.index), "exog")
    frame = pd.DataFrame(matrix, index=response.index, columns=names)
    options, keep, skipped = options.placed(frame, response)
    response, frame, matrix = (rows_of(p, keep, frame.index) for p in (response, frame, matrix))
    added = needs_intercept(matrix[response.notna().to_numpy()])
    if added:
        matrix, names = np.column_stack([np.ones(len(matrix)), matrix]), ["Intercept", *names]
    return _read(response, frame, options, scope, (matrix, names, added), skipped)


def from_formula(
    text: str, data: Any, options: Options, scope: Any
) -> tuple[Spec, Trials, pd.DataFrame]:
    frame = as_frame(data)
    formula = Formula(text, frame, scope, response=True)
    response = formula.response()
    options, keep, skipped = options.placed(frame, response)
    response, frame = (rows_of(part, keep, frame.index) for part in (response, frame))
    return _read(response, frame, options, scope, formula.only(keep), skipped)


def _read(
    response: pd.Series,
    frame: pd.DataFrame,
    options: Options,
    scope: Any,
    covariates: Formula | tuple[Array, list[str], bool],
    skipped: str,
) -> tuple[Spec, Trials, pd.DataFrame]:
    check_option("intercepts", options.intercepts, Intercepts)
    schemes = options.weights
    coding = learn_coding(response, options.success)
    x = centred(response, coding)
    trials = Trials.of(frame, x, options.groups, options.order, options.gaps)
    trials.require_neighbours(options.gaps)

    used, n = x != 0, len(frame)
    varying = None
    if options.dependence is not None:
        varying = Formula(options.dependence, frame, scope, response=False)
        used &= ~missing_rows(varying.variables, n)
    if isinstance(covariates, Formula):
        used &= ~missing_rows(covariates.variables, n)
    else:
        used &= ~np.isnan(covariates[0]).any(axis=1)
    if not used.any():
        raise ValueError("no trial has both a response and all of its covariates")

    about: dict[str, Any] = {"skipped": skipped}
    if isinstance(covariates, Formula):
        design, matrix, offset = Design.learn(covariates, used)
        names = design.names
        about.update(formula=covariates.text, scope=covariates.scope, rule=covariates.rule)
        about["design"] = design
    else:
        (matrix, names, about["added_intercept"]), offset = covariates, np.zeros(n)
    factors = None
    if varying is not None:
        about["dependence"], factors, _ = Design.learn(varying, used)
        if not factors.shape[1]:
            raise ValueError(f"dependence={options.dependence!r} has no terms")
        columns = dict(zip(about["dependence"].names, factors[used].T, strict=True))
        for name, values in varying.variables.items():  # an interaction can hide one
            if any(part.subject == name for part in varying.expressions):
                columns = {name: pd.factorize(values[used])[0]} | columns
        refuse_outcomes(columns, matrix[used], x[used] > 0)

    sources, codings = read_sources(schemes, frame, response.name, x, trials.layout.longest)
    trials = trials.including(matrix, offset, factors, sources)
    about.update(response=str(response.name), coding=coding, covariates=names, gaps=options.gaps)
    about.update(schemes=schemes, source_codings=codings)
    about["random"] = options.intercepts == "random" and trials.sequences > 1
    about["spans_constant"] = "Intercept" in names or not needs_intercept(matrix[used])
    return Spec.of(trials, frame, options.groups, options.order, **about), trials, frame
