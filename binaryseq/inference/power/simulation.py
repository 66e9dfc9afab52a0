"""Simulates planned studies, and runs the default test on each."""

import itertools
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import (
    CHUNK,
    Array,
    InferenceWarning,
    SizeLimitError,
    check_count,
    listing,
)
from binaryseq.inference.fitting import Parts
from binaryseq.inference.power.rates import Power, simulated_rates
from binaryseq.inference.testing import Fitted, Policy, Procedure, Request
from binaryseq.report import Axes, Figure, canvas, literal
from binaryseq.tables import constant_of

# Trials or visits in one planned study, and the sizes in one curve.
ROW_LIMIT, CURVE_LIMIT = 1_000_000, 100
# Studies that are simulated together.
BATCH = 10


class StudyPower(Power):
    """The `Power` of a planned study, with the size of its test.

    Attributes
    ----------
    power, std_error : float
    size : Power
        How often the test rejects the same study when the hypothesis is true.
    notes : list of str
        What was simulated.
    """

    power: float
    size: Power
    notes: list[str]

    def __repr__(self) -> str:
        parts = (("Power", self), ("size", self.size))
        text = "; ".join(f"{n} {float(v):.3f} (standard error {v.std_error:.3f})" for n, v in parts)
        return "\n".join([text, *(textwrap.fill(note, 78) for note in self.notes)])


class PowerCurve(pd.DataFrame):
    """A row for each size: its ``power`` and ``std_error``, and the ``size`` of the test.

    ``attrs["notes"]`` says what was simulated.
    """

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the power and the test's size, with bars of two standard errors.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Figure
            That of the axes.
        """
        figure, ax = canvas(ax)
        sizes = self.columns[: self.columns.get_loc("power")]
        across, *other = sorted(sizes, key=lambda name: -self[name].nunique())
        several, table = bool(other) and self[other[0]].nunique() > 1, self.sort_values(across)
        for value, part in table.groupby(other[0]) if several else [(None, table)]:
            label = f"{value:,} {other[0]}" if several else "power"
            bars = ax.errorbar(
                part[across], part["power"], 2 * part["std_error"], fmt="o-", label=label
            )
            ax.plot(part[across], part["size"], "x:", color=bars[0].get_color())
        ax.plot([], [], "x:", color="grey" if several else "C0", label="size of the test")
        ax.axhline(self.attrs["alpha"], color="grey", linewidth=0.5)
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel=across, ylabel="chance of rejecting", ylim=(0, 1.02))
        ax.set_title(literal(f"Test of {self.attrs['null']}"))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return figure


class Study(NamedTuple):
    """A planned design, a way to draw so many of its data sets at given parameters, and notes."""

    parts: Parts[Any, Any]
    draw: Callable[[Array, int, np.random.Generator], Iterable[Parts[Any, Any]]]
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    """A pilot's fit and policy, and the arguments of ``power`` that do not give the size."""

    fitted: Fitted
    policy: Policy[Any]
    hypothesis: Any
    params: Mapping[str, float] | None
    request: Request
    n_simulations: int

    def __post_init__(self) -> None:
        check_count("n_simulations", self.n_simulations)
        self.fitted.parts.require_fixed_covariates()
        if self.fitted.clusters is not None or self.fitted.scale != 1:
            raise ValueError(
                "power cannot simulate what cov_type='cluster' or scale= allow for. Name the "
                "clusters first in groups= or site=, give them a random term, and fit by default"
            )

    def power(
        self, build: Callable[..., Study], failed: list[str], **sizes: Any
    ) -> StudyPower | PowerCurve:
        """Simulate ``build(*size)`` at each combination of `sizes`. The pilot `failed` checks."""
        grid = list(itertools.product(*itertools.starmap(_listed, sizes.items())))
        if len(grid) > CURVE_LIMIT:
            raise SizeLimitError(f"a curve is limited to {CURVE_LIMIT} sizes; got {len(grid):,}")
        studies = [build(*size) for size in grid]
        found, each = zip(*map(self._simulated, studies), strict=True)
        notes = list(dict.fromkeys(note for some in each for note in some))
        if failed:
            notes.append(
                f"The pilot failed its check for {' and '.join(failed)}, which these studies lack, "
                "so the power may be too high. Plan from the refit that diagnose() names."
            )
        if not any(map(np.ndim, sizes.values())):
            ((power, size),) = found
            one = StudyPower(power, power.std_error, power.method)
            vars(one).update(power=float(power), size=size, notes=notes)
            return one
        rows = [
            [*at, p, p.std_error, s, s.std_error] for at, (p, s) in zip(grid, found, strict=True)
        ]
        full = pd.DataFrame(rows, columns=[*sizes, "power", "std_error", "size", "size_std_error"])
        table = PowerCurve(full.drop(columns=[n for n, size in sizes.items() if size is None]))
        null = self.fitted.parts.hypothesis(self.hypothesis).describe(self.fitted.parts.names)
        table.attrs = {"null": null, "alpha": self.request.alpha, "notes": notes}
        return table

    def _simulated(self, study: Study) -> tuple[list[Power], list[str]]:
        pilot, parts = self.fitted.parts, study.parts
        null, restriction = (
            part.renamed(pilot.names, parts.names)
            for part in (pilot.hypothesis(self.hypothesis), self.fitted.restriction)
        )
        request = replace(self.request, kind="lr" if parts.open_side(null) else "score")
        truth = self._truth(parts)
        moved = _pivoted(parts, truth, null.project(truth), np.abs(null.matrix).sum(axis=0) > 0)
        truths = np.array([truth, np.clip(moved, *parts.parameters.bounds)])
        kind, firth = type(self.policy), self.fitted.firth
        units = None if self.fitted.textbook else parts.units

        def rejected(drawn: Parts[Any, Any], rng: np.random.Generator) -> bool:
            if drawn.undefined(null) or drawn.scaling.collinear.all():
                return False
            procedure = Procedure(kind(drawn), Fitted(drawn, restriction, None, firth, units=units))
            return procedure.test(null, replace(request, rng=rng, n_jobs=1)).reject

        def rejections(params: Array, n_studies: int, rng: np.random.Generator) -> Array:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", InferenceWarning)
                return np.array([rejected(d, rng) for d in study.draw(params, n_studies, rng)])

        rates = simulated_rates(
            rejections, truths, self.n_simulations, CHUNK // BATCH, request.rng, request.n_jobs
        )
        named = [f"{n} = {v:.4g}" for n, v in zip(parts.names, truth, strict=True)]
        values = ", ".join(named[:12]) + f" and {len(named) - 12} more" * (len(named) > 12)
        test = "likelihood-ratio" if request.kind == "lr" else "score"
        note = (
            f"The default {test} test of {null.describe(parts.names)}, {request.alternative} at "
            f"{request.alpha:g}, in {self.n_simulations:,} studies with {values}."
        )
        return rates.powers(), [note, *study.notes]

    def _truth(self, parts: Parts[Any, Any]) -> Array:
        """Give the pilot's estimates, with the user's changes. Other parameters are 0."""
        pilot, estimate = self.fitted.parts, self.fitted.estimate
        if not isinstance(self.params, Mapping | pd.Series | None):
            raise ValueError(f"params must be a dict, such as {{{parts.names[-1]!r}: 0.5}}")
        changes = {} if self.params is None else dict(self.params)
        if unknown := [name for name in changes if name not in parts.names]:
            raise ValueError(
                f"params names {listing(unknown)}; the parameters are {listing(parts.names, 40)}"
            )
        lost = ~np.isfinite(estimate.coefficients(np.eye(len(pilot.names)))[0])
        lost &= ~pilot.scaling.collinear
        if needed := [name for name in np.array(pilot.names)[lost] if name not in changes]:
            raise ValueError(
                f"the pilot has no finite estimate of {listing(needed)}; give a value in params="
            )
        values = pd.Series(estimate.finite, pilot.names).reindex(parts.names, fill_value=0.0)
        for name, lower, upper in zip(parts.names, *parts.parameters.bounds, strict=True):
            value = changes.get(name, np.clip(values[name], lower, upper))
            if not (
                isinstance(value, Real) and lower <= value <= upper and np.isfinite(float(value))
            ):
                raise ValueError(
                    f"params: {name} must be a finite number from {lower:g} to {upper:g}; "
                    f"got {value!r}"
                )
        wanted = np.array([changes.get(name, value) for name, value in values.items()], dtype=float)
        return _pivoted(parts, values.to_numpy(), wanted, np.isin(parts.names, list(changes)))


def _listed(name: str, sizes: Any) -> list[int | None]:
    listed = list(sizes) if np.ndim(sizes) else [sizes]
    for size in [] if sizes is None else listed or [sizes]:
        check_count(name, size)
    return listed


def _pivoted(parts: Parts[Any, Any], old: Array, new: Array, given: Array) -> Array:
    """Move an intercept that was not `given`, if a new slope's covariate does not reach 0.

    The predictor then turns about the covariate's value nearest to 0, such as the first year.
    """
    new = new.copy()
    for linear in parts.linear(parts):
        places, design = linear.positions, linear.design
        if not design.size or (free := ~given[places]).all() or not free.any():
            continue
        low, high = design.min(axis=0), design.max(axis=0)
        shift = (np.clip(0.0, low, high) * (low < high)) @ (new - old)[places]
        if (constant := constant_of(design[:, free])) is not None:
            new[places[free]] -= shift * constant
    return new


def require_rows(count: int) -> None:
    if count > ROW_LIMIT:
        raise SizeLimitError(f"power is limited to studies of {ROW_LIMIT:,} rows; got {count:,}")
