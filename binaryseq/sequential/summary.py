"""The summary of a fitted sequential model."""

from collections.abc import Iterator

import numpy as np

from binaryseq.basics import Array, counted, show
from binaryseq.inference import SUPREMUM
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import Coefficients, Request
from binaryseq.report import Summary, Table, number
from binaryseq.sequential.core import Spec


def describe(
    source: Coefficients, response: str, names: list[str], alpha: float, fit: list[tuple[str, str]]
) -> Summary:
    fitted, spec = source.fitted, source.fitted.parts.spec
    random = any(effect.name == "Intercept" for effect in spec.effects)
    intercepts = "random" if random else "common"
    facts = [
        ("Response:", response),
        ("Coding:", f"1 = {show(spec.coding[1])}, 0 = {show(spec.coding[0])}"),
        ("Intercepts:", f"{intercepts}, drifting" if "Intercept" in spec.drift else intercepts),
        ("Sequences:", f"{spec.sequences:,}"),
        ("Trials:", f"{spec.nobs:,}" + f" (+ {spec.missing:,} missed)" * bool(spec.missing)),
        ("Estimates:", "Firth" if fitted.firth else "ML"),
        *fit,
    ]
    (table, notes), rows = source.table(names, alpha), np.eye(len(names))
    for j in spec.parameters.positions("dependence")[::-1]:
        if not np.isnan(value := median_unbiased(source, rows[j])):
            table.rows.insert(j + 1, [f"{names[j]}, median-unbiased", number(value), *[""] * 4])
    values = fitted.estimate.coefficients(rows)[0]
    ends = [source.interval(r, alpha)[:2] for r in rows]
    if any(
        value < lower or value > upper for value, (lower, upper) in zip(values, ends, strict=True)
    ):
        notes.append(
            "An estimate lies outside its interval: with a long memory or few trials the "
            "estimate of dependence is biased, and the interval allows for that."
        )
    if spec.sequences > 1 and fitted.units is None and not fitted.crossed:
        notes.append(
            f"Inference is from the model, so its conclusions are about these {spec.sequences:,} "
            "sequences alone, and not about others that may differ in their effects."
        )
    if spec.wide and (how := source.integration):
        notes.insert(0, f"The random effects are integrated out by {how}.")
    return Summary(
        f"Sequential {spec.link}", [Table.facts(facts), table], [*_model_notes(spec), *notes]
    )


def median_unbiased(source: Coefficients, contrast: Array) -> float:
    """Give that estimate where a plain logit's interval is simulated; else NaN."""
    fitted, parts = source.fitted, source.fitted.parts

    def find() -> float:
        bounded = np.isfinite(parts.parameters.bounds).any()
        if parts.stored is None or bounded or fitted.units or fitted.fixed(contrast[None])[0]:
            return np.nan
        unknown = np.isnan(fitted.coefficient(contrast)[0])
        simulated = not unknown and source.resamples(Constraint.single(contrast, 1.0), Request())
        if not simulated or parts.adaptive:
            return np.nan
        return source.inversion(contrast, Request()).median_unbiased()

    return source.remember(find, "median-unbiased", contrast)


def model_text(spec: Spec) -> str:
    """Describe the model for a paper."""
    data = f"{spec.nobs:,} trials in {counted(spec.sequences, 'sequence')}"
    formula = spec.formula or f"{spec.response} ~ {' + '.join(spec.covariates)}"
    history = f"the weights {spec.weights}" if spec.schemes else "no history"
    parts = [f"the formula {formula}", history]
    parts += [f"a dependence of {spec.dependence.formula}"] if spec.dependence else []
    parts += ["a random intercept for each sequence"] if spec.random else []
    parts += [f"a random {key} for each {spec.unit_slopes.name}" for key in spec.unit_slopes.keys]
    parts += [f"the {spec.link} link"] if spec.link != "logit" else []
    parts += ["lapses"] if spec.lapse else []
    parts += [f"a guess rate of {spec.guess:.3g}"] if spec.guess is not None else []
    for name in spec.drift:
        what = "an intercept" if name == "Intercept" else f"a coefficient of {name}"
        parts.append(f"{what} that drifts as an AR(1)")
    parts += ["each sequence's opening taken as given"] if spec.lead else []
    if spec.has_first and spec.start_terms:
        parts += ["intercepts that depend on the covariates' initial values and later means"]
    text = (
        f"We analysed {data} with a sequential logistic model (Fidler and de Jonge 1983), with "
        f"{', '.join(parts[:-1])} and {parts[-1]}."
    )
    if spec.parameters.blocks["tuning"].size and not any(e.scheme for e in spec.effects):
        text += f" {SUPREMUM}"
    return text


def _model_notes(spec: Spec) -> Iterator[str]:
    yield f"Weights: {spec.weights or 'none'}."
    if keys := spec.unit_slopes.keys:
        yield (
            f"With these weights a common {', '.join(keys)} would be biased if it varies, so each "
            f"{spec.unit_slopes.name} has its own, and the table has their mean. "
            "intercepts='random' leaves that out."
        )
    if spec.dependence is not None and spec.dependence.variables:
        lagged, names = spec.dependence.lagged, spec.dependence.variables
        now = " at the current trial" * (not lagged)
        yield f"The dependence varies with {', '.join(names)}{now}."
    designs = [*filter(None, (spec.design, spec.dependence, *(t.design for t in spec.terms)))]
    if lagged_names := list(dict.fromkeys(name for design in designs for name in design.lagged)):
        filled = "at their means" if any(design.means for design in designs) else "0"
        yield (
            f"Terms of {', '.join(lagged_names)} are {filled} where there is no earlier value. "
            "Simulations keep them as observed."
        )
    for name, origin in spec.origins.items():
        yield (
            f"The random slope of {name} is centred at {origin:.10g}, so the SD and correlations "
            "of its intercept are those at that value."
        )
    if spec.lead:
        opening = "response" if spec.lead == 1 else f"{spec.lead} responses"
        first = " 'first' is the effect of that on its intercept." if spec.has_first else ""
        yield f"Running start: each sequence is taken as given for its first {opening}.{first}"
    if spec.has_first and spec.start_terms:
        yield (
            "The intercept also depends on each changing covariate's initial() value and its "
            "mean() over the later trials, both centred (Wooldridge 2005)."
        )
    if spec.start_note:
        yield spec.start_note
    if spec.guess is not None:
        ceiling = "1 - lapse" if spec.lapse else "1"
        yield f"P(1) rises from the guess rate of {spec.guess:.3g} to {ceiling}."
    if spec.drift:
        yield "The drift is an AR(1): 'drift' is its SD, and 'rho' its correlation between trials."
