"""The predictor of binary series: a sum of terms, then a link.

It is the whole of a common-intercept sequential model, and both halves of an occupancy regression.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Linear, Parameters, Scaling
from binaryseq.series.layout import Layout
from binaryseq.series.link import ABSENT, LOGIT, Logit
from binaryseq.series.terms import Covariates, Term
from binaryseq.weights import Parameter

# Its multiples have distinct fractional parts, which are evenly spread and never round numbers.
GOLDEN_RATIO = (1 + 5**0.5) / 2


class Linearized(NamedTuple):
    """The predictor of a batch, near each data set's parameters.

    `design` has its first derivatives. `bend` sums its second ones, weighted by residuals.
    """

    design: Array
    eta: Array
    bend: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Predictor:
    """Its parameters are the terms' coefficients, and then as "tuning" those that shape them."""

    layout: Layout
    terms: tuple[Term, ...]
    x: Array  # the observed responses; those that are not `used` are the same in every resample
    used: Array  # which trials are in the likelihood
    link: Logit = LOGIT

    def __post_init__(self) -> None:
        blocks = self._block_names
        ordered = sorted(self.terms, key=lambda term: blocks.index(term.block))
        object.__setattr__(self, "terms", tuple(ordered))

    @property
    def _block_names(self) -> list[str]:
        return list(dict.fromkeys(["covariates", "dependence", *(t.block for t in self.terms)]))

    @cached_property
    def width(self) -> int:
        """The number of coefficients."""
        return sum(term.width for term in self.terms)

    @cached_property
    def estimated(self) -> list[Parameter]:
        return [parameter for term in self.terms for parameter in term.estimated.values()]

    @cached_property
    def places(self) -> list[tuple[Term, slice, slice]]:
        """Each term, with where its coefficients lie, and where its tuning parameters do."""
        found, first, own = [], 0, self.width
        for term in self.terms:
            width, count = term.width, len(term.estimated)
            found.append((term, slice(first, first + width), slice(own, own + count)))
            first, own = first + width, own + count
        return found

    @cached_property
    def interchangeable(self) -> list[tuple[int, int, Array]]:
        """List the pairs of terms that differ only in their estimated parameters.

        Swapping such a pair's labels leaves the model the same. Each entry has the positions of
        the first tuning parameter of each term, and then those of all the pair's parameters.
        """
        shaped, pairs = [place for place in self.places if place[0].estimated], []
        for first, second in itertools.combinations(shaped, 2):
            (term, coefs, tuning), (other, other_coefs, other_tuning) = first, second
            if _same_family(term, other, self.x[None]):
                positions = np.r_[coefs, tuning, other_coefs, other_tuning]
                pairs.append((tuning.start, other_tuning.start, positions))
        return pairs

    @cached_property
    def parameters(self) -> Parameters:
        sizes = {n: sum(t.width for t in self.terms if t.block == n) for n in self._block_names}
        lower, upper = [p.lower for p in self.estimated], [p.upper for p in self.estimated]
        blocks = {name: Block(size) for name, size in sizes.items()}
        return Parameters(blocks | {"tuning": Block(len(lower), lower, upper)})

    @cached_property
    def offset(self) -> Array:
        offsets = [term.offset for term in self.terms if np.any(term.offset)]
        return np.where(self.used, sum(offsets), ABSENT)

    @cached_property
    def nobs(self) -> int:
        return int(self.used.sum())

    @property
    def remembers(self) -> bool:
        """Whether any term is one of dependence."""
        return any(term.block == "dependence" for term in self.terms)

    @cached_property
    def memory(self) -> float:
        return max(term.memory() for term in self.terms)

    def check(self) -> None:
        for term in self.terms:
            term.check()

    def strata(self) -> list[Array] | None:
        """Ask every term what exchanged trials must share; None if any rules permutation out."""
        found: list[Array] = []
        for term in self.terms:
            if (more := term.strata()) is None:
                return None
            found += more
        return found

    def traits(self) -> list[Array | float]:
        """List all that a trial's likelihood depends on, other than the responses that count."""
        return [self.used, self.x * ~self.used, *(row for t in self.terms for row in t.traits())]

    def design(self, x: Array, block: str | None = None) -> Array:
        """Give the (size, k, trials) columns for a batch of responses: all, or those of a block."""
        parts = [t.columns(x) for t in self.terms if t.width and block in (None, t.block)]
        if len(parts) == 1:
            return np.broadcast_to(parts[0], (len(x), *parts[0].shape[1:]))
        design, first = np.empty((len(x), sum(p.shape[1] for p in parts), len(self.used))), 0
        for part in parts:
            design[:, first : first + part.shape[1]] = part
            first += part.shape[1]
        return design

    @cached_property
    def covariates(self) -> Array:
        return self.design(self.x[None], "covariates")[0]

    def eta(self, coefs: Array) -> Array:
        """Give the observed data's predictor under fixed weights, at one point or a batch."""
        return coefs @ self.design(self.x[None])[0] + self.offset

    def regressors(self) -> Array:
        """Give the observed (k, trials) columns, with the tuning parameters in general position.

        So columns are collinear here only if they are at every value of those parameters.
        """
        return self.at(_general_position(self.estimated)).design(self.x[None])[0]

    def has_collinear_histories(self) -> bool:
        """Whether one history repeats others, as it does once two decays are set equal."""
        if sum(term.block == "dependence" for term in self.terms) < 2:
            return False
        histories = self.regressors()[self.parameters["dependence"]][:, self.used]
        return bool(Scaling.of(histories.T, 0).collinear.any())

    def at(self, values: Array) -> Predictor:
        """Set the tuning parameters. NaN leaves one free."""
        if not len(values):
            return self
        values = np.r_[np.zeros(self.width), values]
        return replace(self, terms=tuple(term.at(values[own]) for term, _, own in self.places))

    def shifted(self, shift: Array) -> Predictor:
        """Add to each trial's offset."""
        first, *rest = self.terms
        assert isinstance(first, Covariates)
        return replace(self, terms=(replace(first, offset=first.offset + shift), *rest))

    def linearized(self, x: Array, params: Array) -> Linearized:
        size, k = len(params), self.parameters.size
        design, shaped = np.empty((size, k, len(self.used))), []
        for term, where, own in self.places:
            if m := len(term.estimated):
                found = term.expansion(x, params[:, own])
                slopes = np.einsum("sw,mswt->smt", params[:, where], found[1 : 1 + m])
                design[:, where], design[:, own] = found[0], slopes
                shaped.append((where, own, m, found[1:]))
            else:
                design[:, where] = term.columns(x)

        def bend(residuals: Array) -> Array:
            total = np.zeros((size, k, k))
            for where, own, m, derivatives in shaped:
                first, second = np.split((derivatives @ residuals[..., None])[..., 0], [m])
                total[:, own, where] = first.swapaxes(0, 1)
                total[:, where, own] = first.transpose(1, 2, 0)
                total[:, own, own] = (second * params[:, where]).sum(axis=2).T.reshape(-1, m, m)
            return total

        eta = (params[:, None, : self.width] @ design[:, : self.width])[:, 0] + self.offset
        return Linearized(design, eta, bend)

    def scaling(self, trim: bool) -> Scaling:
        """Give working coordinates, in which the first term's columns are orthonormal."""
        columns = self.regressors() if self.used.all() else self.regressors()[:, self.used]
        linear = Scaling.of(columns.T, self.terms[0].width, trim)
        # Tuning parameters lie within 1 of 0. A power of 2 keeps their bounds exact.
        sizes = np.array([max(abs(p.lower), abs(p.upper)) for p in self.estimated])
        return linear + Scaling.diagonal(2.0 ** -np.ceil(np.log2(sizes)))

    def scaled(self, outward: Array | None = None) -> Predictor:
        """Move to working coordinates, or stay in the user's; unused trials get zero columns."""
        outward = np.eye(self.parameters.size) if outward is None else outward
        terms = []
        for term, where, tuning in self.places:
            term = term.scaled(outward[where][:, outward[where].any(axis=0)], self.used)
            terms.append(term.in_units(outward[tuning].sum(axis=1)))
        return replace(self, terms=tuple(terms))

    def select(self, trials: Array | slice, layout: Layout) -> Predictor:
        """Keep these trials, which are to have this layout."""
        terms = tuple(term.select(trials, layout) for term in self.terms)
        return Predictor(layout, terms, self.x[trials], self.used[trials], self.link)

    def linear(self, positions: Array) -> list[Linear]:
        """Describe the predictor, whose parameters lie at `positions`, for a check of nesting."""
        design, offset = self.regressors().T[self.used], self.offset[self.used]
        coefficients, tuning = np.split(positions, [self.width])
        return [Linear(coefficients, design, offset), Linear.free(tuning)]


def _general_position(parameters: list[Parameter]) -> Array:
    """Give values near the typical ones that no two schemes share, whether estimated or fixed.

    Each lies its own irrational part of the way to the nearest other value of its grid or bounds.
    They do not depend on the fixed terms, so that nested models have the same columns.
    """
    values = []
    for number, parameter in enumerate(parameters, 1):
        others = np.array([parameter.lower, *parameter.grid, parameter.upper]) - parameter.typical
        step = min(others[others != 0], key=abs)
        values.append(parameter.typical + step * (number * GOLDEN_RATIO % 1))
    return np.array(values)


def _same_family(first: Term, second: Term, x: Array) -> bool:
    """Whether two terms have the same parameters, and at equal values proportional columns."""
    if first.estimated != second.estimated or first.width != second.width:
        return False
    values = _general_position(list(first.estimated.values()))
    one, other = (term.at(values).columns(x)[0] for term in (first, second))
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return np.allclose((one * other).sum(axis=1), lengths, rtol=1e-10, atol=0)
