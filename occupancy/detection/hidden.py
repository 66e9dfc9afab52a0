"""What the latent parts of all occupancy models share: a state that the visits may not show."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit, null_space
from binaryseq.likelihood.latent import (
    Batch,
    Latent,
    Logits,
    Own,
    SeriesLikelihood,
    repeated,
    signatures,
)
from binaryseq.series import ABSENT, LOGIT, Covariates, Layout, Logit, Predictor, Process, curvature

# For a simulated information, of the observed data and of each resample: the units to draw, and
# the most array elements to spend on them.
SIMULATED_UNITS = 8000, 600
SIMULATED_COST = 1_500_000, 50_000


class Step(NamedTuple):
    """A site that is occupied with chance psi, before and after its history is known."""

    value: Array  # the log-likelihood
    psi: Array
    spread: Array  # psi (1 - psi)
    occupied: Array  # w, the chance given the history
    doubt: Array  # w (1 - w)
    excess: Array  # w - psi

    @classmethod
    def of(cls, logit: Array, seen: Array, evidence: Array) -> Step:
        """`evidence` is the history's log-probability if the site is occupied."""
        # Both steps are logistic: occupancy, and occupancy given that nothing was seen.
        first, surprise, spread = LOGIT.trials(logit, seen * 1.0)
        second, hidden, doubt = LOGIT.trials(np.where(seen, ABSENT, logit + evidence), np.zeros(1))
        value = first + np.where(seen, evidence, -second)
        return cls(value, seen - surprise, spread, seen - hidden, doubt, surprise - hidden)


class Hidden(Latent):
    """Each sequence is a site's visits. `sites` predicts its state, by the block "state"."""

    sites: Predictor
    within: Latent

    # Whether a site's detections are independent trials if it is occupied, as its own draw decides.
    plain = False
    # Whether `information` is simulated even without weights.
    simulates = True

    @property
    def site_predictors(self) -> Mapping[str, Predictor]:
        return {"state": self.sites}

    @property
    def blocks(self) -> dict[str, Block]:
        return {name: Block(part.width) for name, part in self.site_predictors.items()}

    def drawn_eta(self, name: str, process: Process, own: Own) -> Array:
        """Give a predictor of the sites, with any random effects that the `process` has drawn."""
        return self.site_predictors[name].eta(own[name]) + process.site_shifts.get(name, 0.0)

    @property
    def unit_of(self) -> Array:
        """The unit of each sequence."""
        return np.arange(len(self.sites.used))

    def simulates_information(self, predictor: Predictor) -> bool:
        return self.simulates or predictor.remembers

    def _site_kinds(self) -> Array:
        return signatures(self.sites.layout, self.sites.traits())

    def occupancy(self, own: Own) -> tuple[Array, Array]:
        """Give each sequence's logit of occupancy, and the (k, sequences) columns that move it."""
        return self.sites.link.logits(self.sites.eta(own["state"])).logit, self.sites.covariates

    def shifted(self, shifts: Mapping[str, Array]) -> Hidden:
        """Add to the offsets of the sites' predictors."""
        raise NotImplementedError

    def by_site(self, likelihood: Batch, params: Array) -> Iterable[tuple[Detections, Array]]:
        """Restate a batch of fits with fixed weights, and with each sequence as a unit."""
        return likelihood.fixed(params)

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        """Average the outer products of simulated units' scores, from a fixed seed."""
        many, units = len(fit.params) > 1, self.unit_of.max() + 1
        wanted = min(SIMULATED_UNITS[many] / units, SIMULATED_COST[many] / likelihood.cost)
        count, found = int(np.ceil(max(wanted, 20 * likelihood.k / units))), []
        for point in fit.params:
            x = likelihood.simulate(point, count, np.random.default_rng(0))
            drawn, total = likelihood.like(x).pooled(), np.zeros((likelihood.k, likelihood.k))
            for block in drawn.logits(np.tile(point, (drawn.size, 1))):
                for part in drawn.latent.integrate(block):
                    total += curvature(part.score, block.weights(part)).sum(axis=0)
            found.append(total / count)
        return np.array(found)

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        """Find the directions for sites that could be silent through psi = 0 or through p = 0."""
        if not flat.size:
            return flat
        predictor, layout = likelihood.predictor, likelihood.predictor.layout
        by_site, by_visit = site_and_visit_logits(likelihood, params)
        chance = special.expit(by_site) * layout.sums(special.expit(by_visit))
        visited = layout.sums(predictor.used) > 0
        silent = (chance < 1e-6) & visited & (layout.sums(likelihood.y[0]) == 0)
        of_p, of_psi = np.split(flat, [predictor.width])
        by_state = self.occupancy(likelihood.own(params))[1] * visited
        columns = likelihood.design[0, :, : len(predictor.used)] * predictor.used
        parts = (
            (by_state.T @ of_psi, np.arange(len(silent)), of_p),
            (columns.T @ of_p, layout.owner, of_psi),
        )

        def moving_only(sites: Array) -> list[Array]:
            return [null_space(np.r_[rows[~sites[own]], other], 1e-4) for rows, own, other in parts]

        moved = [
            np.bincount(site, np.abs(rows @ directions).sum(axis=1), len(silent)) > 1e-3
            for (rows, site, _), directions in zip(parts, moving_only(silent), strict=True)
        ]
        return flat @ np.hstack(moving_only(moved[0] & moved[1]))

    def _visited(self, process: Process, own: Own, empty: Array, rng: np.random.Generator) -> Array:
        """Draw the visits, where the (size, sequences) sites are `empty`."""
        return emptied(
            self.within.simulate(process, own, len(empty), rng), empty, process.predictor
        )

    def resample(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        x = self.simulate(process, own, size, rng)
        return x[((x > 0) & process.predictor.used).any(axis=1)]


type Detections = SeriesLikelihood[Hidden]


def site_and_visit_logits(likelihood: Batch, params: Array) -> tuple[Array, Array]:
    """Give those of psi and of p, for the first data set."""
    predictor = likelihood.predictor
    eta = params[: predictor.width] @ likelihood.design[0, :, : len(predictor.x)]
    by_visit = predictor.link.logits(eta * predictor.used + predictor.offset).logit
    return likelihood.latent.occupancy(likelihood.own(params))[0], by_visit


def scaled_means(means: dict[str, Array], occupied: Array) -> dict[str, Array]:
    """Give `Latent.means`, from those of the visits if their sequences are `occupied`."""
    own = {
        name: np.einsum("r...s,rs->r...s", repeated(v, len(occupied)), occupied)
        for name, v in means.items()
    }
    return own | {"occupied": occupied}


def site_predictor(design: Array, offset: Array, used: Array, link: Logit = LOGIT) -> Predictor:
    """Make that of a state from a row for each site, which may be NaN where it is not `used`."""
    term = Covariates(np.where(used, design.T, 0.0), np.where(used, offset, 0.0))
    layout = Layout(np.ones(len(used), dtype=int))
    return Predictor(layout, (term,), np.zeros(len(used)), used, link)


def some_sites(sites: Predictor, kept: Array) -> Predictor:
    return sites.select(kept, Layout(np.ones(len(kept), dtype=int)))


def copies_apart(codes: Array, sequences: Array) -> Array:
    """Number the groups of some ascending `sequences`, of which each repeat joins a new one."""
    turn = np.arange(len(sequences)) - np.searchsorted(sequences, sequences)
    return np.unique(codes[sequences] * (turn.max() + 1) + turn, return_inverse=True)[1]


def emptied(x: Array, empty: Array, predictor: Predictor) -> Array:
    """Take the detections out of the (size, sequences) sites that are `empty`."""
    return np.where(empty.repeat(predictor.layout.lengths, axis=1) & predictor.used, -0.5, x)


def without_dependence(
    likelihood: Batch, plain: Hidden, constraint: Constraint, start: Array | None
) -> Fit:
    """Fit under a null of no dependence, where the `plain` model has the same likelihood sooner."""
    fit = likelihood.under(plain, likelihood.enough).maximize(constraint, start)
    return replace(likelihood.at(fit.params), converged=fit.converged)


def nothing_seen(likelihood: Batch, params: Array) -> Iterator[Logits]:
    """Yield the history without detections at each point, under the link's expected curvature."""
    predictor = replace(likelihood.predictor, link=likelihood.predictor.link.expected)
    nothing = likelihood.like(np.where(predictor.used, -0.5, predictor.x)[None])
    blocks = nothing.logits(params, np.zeros(len(params), dtype=int))
    return (part._replace(predictor=predictor) for part in blocks)
