"""Which random effects take quadrature, and which Laplace's approximation.

That follows from the design. Laplace's approximation is biased where groups are small, and
quadrature is too slow where groups overlap or have many effects.

1. Effects of the visits that have a group for each site take quadrature, inside the site's state.
2. Of the rest, a single grouping takes quadrature if it has one or two effects, or small groups.
3. Of several, the innermost does if its groups are small. So does one more of sites that holds it.
4. All others take Laplace's approximation, as does everything in a model with drift, or in
   which too many effects meet in a group of the quadrature.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from binaryseq.basics import Array
from binaryseq.likelihood.latent import TRIALS, Latent
from binaryseq.likelihood.mixed.laplace import Laplace
from binaryseq.likelihood.mixed.quadrature import Quadrature
from binaryseq.likelihood.mixed.rules import Accuracy
from binaryseq.likelihood.mixed.structure import Structure
from binaryseq.likelihood.mixed.terms import Effects, group_of_units
from binaryseq.series import Predictor
from binaryseq.tables import constant_within

# Groups are small if they hold fewer trials, sites or inner groups than this on average, or than
# this share of their own number. Laplace's error is of the order of their number over their size
# (Shun and McCullagh 1995).
SMALL_GROUPS, SMALL_SHARE = 50, 0.5
# The most effects of a group that quadrature takes.
QUADRATURE_AXES = 3

type GroupingTerms = Sequence[Effects]  # the terms of one grouping


def _axes(level: GroupingTerms) -> int:
    return sum(term.axes for term in level)


@dataclass(frozen=True, eq=False)
class IntegrationRule:
    """`components` has the connected component of each of the `predictor`'s trials."""

    predictor: Predictor
    components: Array
    drift: bool
    accuracy: Accuracy

    def integrator(self, base: Latent, terms: Sequence[Effects]) -> Latent:
        if self.accuracy.least == 1 or self.drift:
            return self._laplace(base, [terms], None)
        levels = [[t for t in terms if t.level == n] for n in sorted({t.level for t in terms})]
        found = self._chosen(base, sorted(levels, key=lambda level: -level[0].count))
        if isinstance(found, Laplace) and not self.accuracy.beside_laplace:
            shorter = replace(self, accuracy=self.accuracy._replace(beside_laplace=True))
            return shorter.integrator(base, terms) if len(found.terms) < len(terms) else found
        return found

    def _chosen(self, base: Latent, levels: Sequence[GroupingTerms]) -> Latent:
        """`levels` come innermost first."""
        for level in levels:
            if (inside := self._inside(base, level)) is not None:
                base, levels = inside, [other for other in levels if other is not level]
                break
        if not levels:
            return base
        if len(levels) == 1 and self._takes_quadrature(base, levels[0], QUADRATURE_AXES - 1):
            return self._outermost(base, levels[0])
        if not (small := [level for level in levels if self._takes_quadrature(base, level)]):
            return self._laplace(base, levels, None)
        inner = self._quadrature(base, small[0])
        others = [other for other in levels if other is not small[0]]
        two = [*map(_axes, levels)] == [1, 1]
        if two and base.site_predictors and self._takes_quadrature(inner, others[0]):
            return self._outermost(inner, others[0])
        found = self._laplace(base, others, inner)
        return found if found.structure.affordable else self._laplace(base, levels, None)

    def _of_units(self, base: Latent) -> Array:
        """Give the component of each unit."""
        layout = self.predictor.layout
        return constant_within(
            self.components, base.unit_of_entries(layout)[TRIALS][: layout.total]
        )[0]

    def _takes_quadrature(self, base: Latent, level: GroupingTerms, even_if_large: int = 0) -> bool:
        """Whether its groups hold whole units, and are small or have at most so many effects."""
        if any(group_of_units(term, base, self.predictor.layout) is None for term in level):
            return False
        # A base with columns of its own is integrated in pieces that are whole sequences.
        owner, codes = (
            self.predictor.layout.owner,
            [t.codes for t in level if t.predictor == TRIALS],
        )
        expanded = len(base.trial_of_columns(self.predictor.layout)) > len(owner)
        if expanded and any(len(constant_within(own, owner)[1]) for own in codes):
            return False
        groups = level[0].count
        small = len(self._of_units(base)) / groups < max(SMALL_GROUPS, SMALL_SHARE * groups)
        return _axes(level) <= (QUADRATURE_AXES if small else even_if_large)

    def _quadrature(self, base: Latent, level: GroupingTerms) -> Quadrature:
        return Quadrature(base, self.predictor, tuple(level), self.accuracy)

    def _outermost(self, base: Latent, level: GroupingTerms) -> Quadrature:
        """Number the groups as the components that they are."""
        units, owners = self._of_units(base), base.unit_of_entries(self.predictor.layout)
        terms = [replace(t, codes=units[owners[t.predictor][: len(t.codes)]]) for t in level]
        return self._quadrature(base, terms)

    def _inside(self, base: Latent, level: GroupingTerms) -> Latent | None:
        """Put a quadrature inside the state, if the level is of trials with a group a sequence."""
        (term, *others), owner = level, self.predictor.layout.owner
        if others or term.predictor != TRIALS or term.axes > QUADRATURE_AXES:
            return None
        if term.count != owner[-1] + 1 or len(constant_within(term.codes, owner)[1]):
            return None
        return base.with_trials(lambda own: self._quadrature(own, [replace(term, codes=owner)]))

    def _laplace(
        self, base: Latent, levels: Sequence[GroupingTerms], inner: Quadrature | None
    ) -> Laplace:
        terms = tuple(term for level in levels for term in level)
        groups = None if inner is None else inner.members.codes
        places = self.predictor.layout, terms, self._of_units(base), groups
        return Laplace(base, terms, inner, Structure(base, *places, self.drift))
