"""Lapses: trials on which the response ignores the predictor (Wichmann and Hill 2001)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.likelihood.latent.likelihood import FAR, TRIALS, Batch, Latent, Logits, Own
from binaryseq.likelihood.latent.marginal import Marginal
from binaryseq.likelihood.latent.observed import EachTrial
from binaryseq.likelihood.latent.response import asymptotes, response_at
from binaryseq.series import Layout, Predictor, Process, curvature

type Lapse = Literal[False, True, "asymmetric"]

# At a half the response no longer follows the predictor.
LAPSE_LIMIT = 0.45
_NAMES = {False: [], True: ["lapse"], "asymmetric": ["lapse_low", "lapse_high"]}


def lapse_block(lapse: Lapse, guess: float | None) -> Block:
    limit = LAPSE_LIMIT * min(1.0, 2 * (1 - (guess or 0.0)))
    return Block.named(_NAMES[lapse], lower=0.0, upper=limit, start=min(0.02, limit / 2))


def lapse_rates(own: Own) -> Array:
    """Give any rates as (rates, size, 1), which is how a `Response` takes them."""
    return own["lapse"].T[..., None] if "lapse" in own else np.empty((0, 1, 1))


@dataclass(frozen=True, eq=False)
class Lapses(Latent):
    """Every trial is a unit, which may be a lapse or a guess. `guess` is that of the link."""

    lapse: Lapse
    guess: float | None = None

    effort = 2000

    @property
    def blocks(self) -> dict[str, Block]:
        return {"lapse": lapse_block(self.lapse, self.guess)}

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        return {TRIALS: np.arange(layout.total)}

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Lapses:
        return self

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        predictor, design, rates = logits.predictor, logits.design, lapse_rates(logits.own)
        response = response_at(predictor.link, logits.eta, logits.y, predictor.used, rates)
        in_rates = np.concatenate([design[:, :0], *(s[:, None] for s in response.rate_scores)], 1)

        def information(weights: Array) -> tuple[Array, Array]:
            bends = [(part * weights)[:, None] for part in response.rate_curvatures]
            cross = design @ np.concatenate([design[:, :0], *bends], axis=1).mT
            own = curvature(design, weights * response.curvature)
            total = np.block([[own, cross], [cross.mT, curvature(in_rates, weights)]])
            return total, weights * response.residual

        score = np.concatenate([design * response.residual[:, None], in_rates], axis=1)
        yield Marginal(slice(None), slice(None), response.value, score, information)

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return likelihood.definite_information(fit)

    def notes(self, likelihood: Batch, fit: Fit | None) -> list[str]:
        return ["In this model both information options use minus the Hessian."]

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        if start is not None and np.abs(start).max() < FAR:
            return likelihood.climb(constraint, [start])
        plain = likelihood.nested_fit(EachTrial(), constraint, None, 1e-3)[0]
        if self.guess:
            plain[:, : likelihood.predictor.width] = _above_chance(likelihood, plain, self.guess)
        plain[:, likelihood.parameters["lapse"]] = self.blocks["lapse"].start
        return likelihood.climb(constraint, self.mixed_starts(likelihood, plain, thorough=True))

    def mixed_starts(self, likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
        # Many lapses under a steep curve can be a mode of their own.
        (usual,) = super().mixed_starts(likelihood, plain, thorough)
        steep, rates = usual.copy(), likelihood.parameters["lapse"]
        steep[:, : likelihood.predictor.width] *= 2
        steep[:, rates], usual[:, rates] = 0.12, np.maximum(usual[:, rates], 0.01)
        return [usual, steep] if thorough else [usual]

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        cuts, used = process.cuts(size, rng), process.predictor.used
        draw = 0.5 + (rng.random(cuts.shape) - 0.5) * process.orientation
        low, high = asymptotes(process.predictor.link, own["lapse"])
        cuts = np.where(used & (draw < low), -np.inf, cuts)
        return process.respond(np.where(used & (draw > 1 - high), np.inf, cuts))


def _above_chance(likelihood: Batch, plain: Array, guess: float) -> Array:
    """Find coefficients whose curve, on top of the guess, is near that of a fit without one."""
    link, design = likelihood.predictor.link, likelihood.design
    eta = np.vecmat(plain[:, : design.shape[1]], design) + likelihood.expanded.offset
    share = np.clip((special.expit(link.logits(eta).logit) - guess) / (1 - guess), 0.02, 0.98)
    target, weights = link.predictor(special.logit(share)), share * (1 - share)
    right = np.matvec(design, weights * (target - likelihood.expanded.offset))
    return np.matvec(np.linalg.pinv(curvature(design, weights)), right)
