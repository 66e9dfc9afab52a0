"""From the user's arrays or formula to the sequential model's `Spec` and `Trials`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, check_option, counted, listing
from binaryseq.likelihood.latent import Lapse
from binaryseq.sequential.core.formulas import (
    dependence_keys,
    implied_groups,
    without_dependence,
)
from binaryseq.sequential.core.panels import MissedRule, estimable, start_terms
from binaryseq.sequential.core.spec import Spec
from binaryseq.series import (
    Gaps,
    LinkName,
    RandomTerm,
    Trials,
    centred,
    given_away,
    labelled,
    learn_coding,
    on_trials,
    read_sources,
    refuse_present_outcomes,
    refuse_repeated_history,
    scatter,
    schemes_of,
    with_columns,
)
from binaryseq.tables import (
    Bar,
    Design,
    Formula,
    as_frame,
    column,
    covariate_matrix,
    missing_rows,
    needs_intercept,
    placed_rows,
    rows_of,
    split_bars,
    time_kind,
)
from binaryseq.weights import WeightScheme, read_weights, span_of

type Intercepts = Literal["random", "common"]
type Drift = bool | str | Sequence[str]
type Opening = Literal["fresh", "running"]

# The most random effects that one trial may have.
EFFECT_LIMIT = 12
# In a wider model, the most trials times its random effects, drift and lapses.
WIDE_LIMIT = 20_000_000
# Where the model's frame keeps dates that ``order=`` gave as values, for plots.
GIVEN_DATES = "(date)"


@dataclass(frozen=True)
class Options:
    """The arguments that both constructors share."""

    weights: Any
    groups: Any
    intercepts: Intercepts | None
    order: Any
    gaps: Gaps
    success: Any
    dependence: str | None
    lapse: Lapse
    drift: Drift
    start: Opening
    link: LinkName
    guess: float | None

    def __post_init__(self) -> None:
        if self.intercepts is not None:
            check_option("intercepts", self.intercepts, Intercepts)
        check_option("start", self.start, Opening)
        check_option("link", self.link, LinkName)
        if not (isinstance(self.lapse, bool | np.bool_) or str(self.lapse) == "asymmetric"):
            raise ValueError(
                f"lapse must be True, False or 'asymmetric'; got {self.lapse!r}. To fix its rate, "
                "pass lapse=True and fit(constraints='lapse = 0.02')"
            )
        if not isinstance(self.drift, bool | np.bool_ | str | list | tuple):
            raise ValueError(
                f"drift must be True, False or the names of coefficients; got {self.drift!r}"
            )
        guess = self.guess
        if guess is not None and not (isinstance(guess, Real) and 0 <= guess < 1):
            raise ValueError(
                f"guess must be the chance of a right guess, such as 0.5, or None; got {guess!r}"
            )
        if guess is not None and str(self.lapse) == "asymmetric":
            raise ValueError("guess= fixes the floor, so pass lapse=True for the ceiling's rate")
        if self.weights is None and self.dependence is not None:
            raise ValueError("dependence= says how b varies, but with weights=None there is no b")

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
    return _read(response, frame, options, scope, (matrix, names, added), {"skipped": skipped})


def from_formula(
    text: str, data: Any, options: Options, scope: Any
) -> tuple[Spec, Trials, pd.DataFrame]:
    frame = as_frame(data)
    fixed, bars = split_bars(text)
    keys = dependence_keys([] if options.weights is None else read_weights(options.weights), frame)
    fixed, dependence = without_dependence(fixed, keys, frame, options.dependence)
    options = replace(options, dependence=dependence)
    if bars and options.groups is None:
        options = replace(options, groups=implied_groups(bars, frame, options.order))

    formula = Formula(fixed, frame, scope, response=True, lags=True)
    response = formula.response()
    options, keep, skipped = options.placed(frame, response)
    ones = frame.assign(**dict.fromkeys(keys, 1.0)) if bars else frame
    read = partial(Formula, frame=ones, scope=scope, response=False, lags=True)
    random = [(bar, read(f"~ {bar.effects}").only(keep), keys) for bar in bars]
    response, frame = (rows_of(part, keep, frame.index) for part in (response, frame))
    about = {"skipped": skipped, "formula": text, "scope": formula.scope, "rule": formula.rule}
    return _read(response, frame, options, scope, formula.only(keep), about, random)


def _read(
    response: pd.Series,
    frame: pd.DataFrame,
    options: Options,
    scope: Any,
    covariates: Formula | tuple[Array, list[str], bool],
    about: dict[str, Any],
    random: Sequence[tuple[Bar, Formula, dict[str, list[str]]]] = (),
) -> tuple[Spec, Trials, pd.DataFrame]:
    schemes = options.weights
    coding = learn_coding(response, options.success)
    x = centred(response, coding)
    trials = Trials.of(frame, x, options.groups, options.order, options.gaps)
    trials.require_neighbours(options.gaps)
    sources, codings = read_sources(schemes, frame, response.name, x, trials.layout.longest)
    trials = replace(trials, columns=with_columns(schemes, frame, trials, response.name))

    used, n, varying = x != 0, len(frame), None
    if options.dependence is not None:
        varying = Formula(options.dependence, frame, scope, response=False, lags=True)
        varying = varying.in_order(trials.earlier)
    if isinstance(covariates, Formula):
        covariates = covariates.in_order(trials.earlier)
    else:
        used &= ~np.isnan(covariates[0]).any(axis=1)
    random = [(bar, formula.in_order(trials.earlier), keys) for bar, formula, keys in random]
    formulas = [f for f in (covariates, varying, *(r[1] for r in random)) if isinstance(f, Formula)]
    for formula in formulas:
        used &= ~missing_rows(formula.variables, n)
    if not used.any():
        raise ValueError("no trial has both a response and all of its covariates")
    opening = np.zeros(n, dtype=bool)
    if options.start == "running":
        about["lead"] = lead = _lead(trials, schemes, formulas)
        about["missed"] = rule = MissedRule.of(schemes.values(), bool(options.drift))
        used &= rule.modelled(trials, lead)[trials.position]
        opening = ~rule.later(trials, lead)[trials.position]
        if not used.any():
            raise ValueError(
                f"start='running' takes the first {counted(lead, 'response')} of each sequence as "
                "given, and no trial is left"
            )

    if isinstance(covariates, Formula):
        about["design"], matrix, offset = Design.learn(covariates, used)
        names = about["design"].names
        about["design"].build_given(covariates.variables, opening, frame.index, matrix, offset)
    else:
        (matrix, names, about["added_intercept"]), offset = covariates, np.zeros(n)
    factors = None
    if varying is not None:
        about["dependence"], factors = _factors(varying, used, matrix, x)
        design, unused = about["dependence"], np.zeros(n)
        design.build_given(varying.variables, opening, frame.index, factors, unused)
    trials = trials.including(matrix, offset, factors, sources)
    terms = [RandomTerm.learn(bar, formula, used, keys) for bar, formula, keys in random]
    about["terms"] = on_trials(terms, frame, trials)
    about.update(response=str(response.name), coding=coding, covariates=names, gaps=options.gaps)
    about.update(schemes=schemes, source_codings=codings, link=options.link)
    about["guess"] = None if options.guess is None else float(options.guess)
    about["lapse"] = "asymmetric" if isinstance(options.lapse, str) else bool(options.lapse)
    about["spans_constant"] = "Intercept" in names or not needs_intercept(matrix[used])
    trials = Spec.of(trials, frame, None, None, **about).completed(trials, frame)
    about["random"] = options.intercepts != "common" and trials.sequences > 1 and not terms
    about["default"] = options.intercepts is None and not terms
    spec = Spec.of(trials, frame, options.groups, options.order, **about)
    spec = replace(spec, drift=_drifting(spec, options.drift))
    if spec.has_first:
        spec = _with_start_terms(spec, trials, frame, options.order)
    _check(spec, trials, options)
    if spec.keys["order"] is False:
        times = column(frame, options.order, "order")
        frame = frame.assign(**{GIVEN_DATES: times}) if time_kind(times) == "date" else frame
    return spec, trials, frame


def _drifting(spec: Spec, drift: Drift) -> tuple[str, ...]:
    """Name the coefficients that drift. A term of the formula stands for all of its own."""
    if isinstance(drift, bool | np.bool_):
        return ("Intercept",) if drift else ()
    blocks = spec.blocks["covariates"], spec.blocks["dependence"]
    known = [("Intercept", "Intercept")]
    known += [pair for block in blocks for pair in zip(block.names, block.terms, strict=True)]
    wanted = [drift] if isinstance(drift, str) else list(drift)
    if unknown := [name for name in wanted if not any(name in pair for pair in known)]:
        raise ValueError(
            f"drift: {listing(unknown)} is not among the coefficients, which are "
            f"{listing(dict(known), 20)}"
        )
    return tuple(dict.fromkeys(pair[0] for name in wanted for pair in known if name in pair))


def _factors(varying: Formula, used: Array, matrix: Array, x: Array) -> tuple[Design, Array]:
    """Build the columns of ``dependence=``."""
    design, factors, _ = Design.learn(varying, used)
    if not factors.shape[1]:
        raise ValueError(f"dependence={varying.text!r} has no terms")
    columns = dict(zip(design.names, factors[used].T, strict=True))
    for name, values in varying.variables.items():  # an interaction can hide one
        if any(part.subject == name for part in varying.expressions):
            columns = {name: pd.factorize(values[used])[0]} | columns
    if name := given_away(columns, matrix[used], x[used] > 0):
        raise ValueError(
            f"dependence: {name!r} follows from the response and the covariates of the same "
            "trial, so it gives that response away and b would be wrong. The terms of "
            "dependence= are taken at the current trial; for the previous trial's outcome, write "
            f"lag({name})"
        )
    return design, factors


def _lead(trials: Trials, schemes: dict[str, WeightScheme], formulas: Sequence[Formula]) -> int:
    """Count the opening responses whose history reaches back before the record began.

    A memory without an end gets as many as it lasts, up to a quarter of a usual sequence.
    """
    most = int(np.median(trials.layout.sums(trials.x != 0))) // 4
    memories = (trials.history(*pair).memory for pair in schemes.items())
    spans = zip(map(span_of, schemes.values()), memories, strict=True)
    lags = (k for formula in formulas for _, k in formula.lagged.values())
    return max([1, *lags, *(span or min(round(memory()), most) for span, memory in spans)])


def _with_start_terms(spec: Spec, trials: Trials, frame: pd.DataFrame, order: Any) -> Spec:
    """Let the intercept depend on the covariates, except those of ``lag()``.

    A lagged covariate repeats the present one's terms, or else holds the responses themselves.
    """
    design, layout = spec.design, trials.layout
    lagged = [design.uses(name) for name in design.lagged] if design else []
    columns = [j for j in range(len(spec.covariates)) if not any(own[j] for own in lagged)]
    waves = layout.trial_number
    if order is not None:
        codes = pd.factorize(column(frame, order, "order"))[0]
        waves = scatter(codes, trials.position, layout.total)
    terms = start_terms(trials, spec.missed.opening(trials, spec.lead), spec.lead, columns, waves)
    if terms and not estimable(terms, spec.sequences):
        note = (
            "There are too few sequences for the intercept to depend on the covariates' initial "
            "values and means. If they are short, the covariates' effects may be biased."
        )
        return replace(spec, start_note=note)
    return replace(spec, start_terms=terms)


def _check(spec: Spec, trials: Trials, options: Options) -> None:
    """Refuse the combinations that no data could fit."""
    refuse_repeated_history(spec, trials)
    refuse_present_outcomes(spec.schemes, trials)
    if (count := len(spec.effects) + len(spec.drift)) > EFFECT_LIMIT:
        raise SizeLimitError(
            f"a model is limited to {EFFECT_LIMIT} random effects, drifts included; got {count}"
        )
    if spec.wide and len(trials.x) > (most := WIDE_LIMIT // (count + spec.bounded)):
        raise SizeLimitError(
            f"with these random terms, drift or lapses, a model is limited to {most:,} trials; got "
            f"{len(trials.x):,}"
        )
    if options.intercepts == "common" and any(e.name == "Intercept" for e in spec.effects):
        raise ValueError("intercepts='common' contradicts the random intercept in the formula")
    if spec.lapse and not np.ptp(trials.given(), axis=1).any():
        raise ValueError(
            "lapse= needs a covariate, such as the stimulus, that makes some trials easy; without "
            "one, lapses cannot be told from weaker effects"
        )
