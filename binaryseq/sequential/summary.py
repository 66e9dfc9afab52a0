"""The summary of a fitted sequential model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from binaryseq.basics import Array, show
from binaryseq.inference.testing import Coefficients
from binaryseq.report import Summary, Table, number
from binaryseq.sequential.core import SequentialPolicy, Spec

_OTHERS: dict[str, Callable[..., float]] = {
    "median-unbiased": SequentialPolicy.median_unbiased,
    "mean over units": SequentialPolicy.mean_over_units,
}


def describe(
    source: Coefficients, response: str, names: list[str], alpha: float, fit: list[tuple[str, str]]
) -> Summary:
    fitted, spec = source.fitted, source.fitted.parts.spec
    random = any(effect.name == "Intercept" for effect in spec.effects)
    facts = [
        ("Response:", response),
        ("Coding:", f"1 = {show(spec.coding[1])}, 0 = {show(spec.coding[0])}"),
        ("Intercepts:", ("random" if random else "common") + ", drifting" * spec.drift),
        ("Sequences:", f"{spec.sequences:,}"),
        ("Trials:", f"{spec.nobs:,}" + f" (+ {spec.missing:,} missed)" * bool(spec.missing)),
        ("Estimates:", "Firth" if fitted.firth else "ML"),
        *fit,
    ]
    (table, notes), rows = source.table(names, alpha), np.eye(len(names))
    added = set()
    for j in spec.parameters.positions("dependence")[::-1]:
        for kind in _OTHERS:
            if not np.isnan(value := other_estimate(source, kind, rows[j])):
                table.rows.insert(j + 1, [f"{names[j]}, {kind}", number(value), *[""] * 4])
                added.add(kind)
    if "mean over units" in added:
        notes.append(
            "With a long memory, several lags or lopsided rates, a common estimate of dependence "
            "is biased if the units differ. So its tests and intervals allow for that, and are of "
            "their mean."
        )
    values = fitted.estimate.coefficients(rows)[0]
    ends = [source.interval(r, alpha)[:2] for r in rows]
    if any(
        value < lower or value > upper for value, (lower, upper) in zip(values, ends, strict=True)
    ):
        notes.append(
            "An estimate lies outside its interval: with a long memory or few trials the "
            "estimate of dependence is biased, and the interval allows for that."
        )
    if spec.sequences > 1 and fitted.units is None and fitted.clusters is None:
        notes.append(
            f"Inference is from the model, so its conclusions are about these {spec.sequences:,} "
            "sequences alone, and not about others that may differ in their effects."
        )
    return Summary("Sequential logit", [Table.facts(facts), table], [*_model_notes(spec), *notes])


def other_estimate(source: Coefficients, kind: str, contrast: Array) -> float:
    """Give one of the estimates that stand beside that of the fit; NaN where there is none."""
    fitted, find = source.fitted, partial(_OTHERS[kind], source.policy)
    known = fitted.parts.stored is not None and not fitted.fixed(contrast[None])[0]
    return source.remember(lambda: find(fitted, contrast) if known else np.nan, kind, contrast)


def _model_notes(spec: Spec) -> Iterator[str]:
    yield f"Weights: {spec.weights or 'none'}."
    if spec.dependence is not None and spec.dependence.variables:
        lagged, names = spec.dependence.lagged, spec.dependence.variables
        now = " at the current trial" * (not lagged)
        yield f"The dependence varies with {', '.join(names)}{now}."
    designs = filter(None, (spec.design, spec.dependence, *(term.design for term in spec.terms)))
    if lagged_names := list(dict.fromkeys(name for design in designs for name in design.lagged)):
        yield (
            f"Terms of {', '.join(lagged_names)} are 0 where there is no earlier value. "
            "Simulations keep them as observed."
        )
    if spec.lead:
        opening = "response" if spec.lead == 1 else f"{spec.lead} responses"
        first = (
            " 'first' is the effect of that on its intercept."
            * spec.parameters.blocks["start"].size
        )
        yield f"Running start: each sequence is taken as given for its first {opening}.{first}"
    if spec.drift:
        yield "The drift is an AR(1): 'drift' is its SD, and 'rho' its correlation between trials."
    if spec.drift or (spec.effects and not spec.one_intercept):
        yield "The likelihood is Laplace's approximation."
