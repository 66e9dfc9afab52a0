"""Lapses, alone or with a random intercept that is integrated by quadrature."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.latent import SIGMA_LIMIT, Batch, Logits, Own, rule
from binaryseq.mixed.differenced import VANISHING, Differenced, Scores
from binaryseq.mixed.link import Response, lapse_block, lapsed, response_at
from binaryseq.series import Process


@dataclass(frozen=True, eq=False)
class Lapses(Differenced):
    """With `random`, the trials of each unit share an intercept. Without, each trial is a unit."""

    random: bool

    @property
    def blocks(self) -> dict[str, Block]:
        sigma = Block(int(self.random), -SIGMA_LIMIT, SIGMA_LIMIT, start=0.5, even=True)
        return {"sigma": sigma, "lapse": lapse_block(self.lapse)}

    def _response(self, logits: Logits, u: Array | None = None) -> Response:
        eta = logits.eta if u is None else logits.eta + self.units.spread(logits.own["sigma"] * u)
        return response_at(eta, logits.y, logits.predictor.used, logits.own["lapse"])

    def _nodes(self, logits: Logits) -> tuple[Array, Array]:
        """Give (nodes, size, units) standardised intercepts, and their log weights."""
        sigma, u = logits.own["sigma"], np.zeros((len(logits.eta), self.units.count))
        for _ in range(50):
            link = self._response(logits, u)
            curvature = 1 + sigma**2 * self.units(np.maximum(link.weight, link.curvature))
            step = (sigma * self.units(link.residual) - u) / curvature
            u += step / np.maximum(np.abs(sigma * step), 1.0)
            if np.abs(step * np.sqrt(curvature)).max() < 0.02:
                break
        spread = 1 / np.sqrt(1 + sigma**2 * self.units(link.weight))
        # Lapses skew the posterior, so it takes the rule of a wider one.
        base, weights = (
            part[:, None, None] for part in rule(1.5 * np.abs(sigma * spread).max() + 0.16)
        )
        nodes = u + spread * base
        return nodes, weights + np.log(spread) - nodes**2 / 2

    def shifts(self, logits: Logits) -> Array:
        # The rule is symmetric about the mode.
        return self.units.spread(logits.own["sigma"] * self._nodes(logits)[0].mean(axis=0))

    def scores(self, logits: Logits, state: Any) -> Scores:
        if not self.random:
            link = self._response(logits)
            score = np.concatenate([logits.design * link.residual[:, None], link.in_rates()], 1)
            return Scores(link.value, score, link.residual, None)
        nodes, log_weights = state or self._nodes(logits)
        values, scores, residuals = [], [], []
        for u in nodes:
            link, sums = self._response(logits, u), self.units
            parts = sums(logits.design * link.residual[:, None]), (u * sums(link.residual))[:, None]
            values.append(sums(link.value))
            scores.append(np.concatenate([*parts, sums(link.in_rates())], axis=1))
            residuals += [link.residual] * (state is None)
        joint = np.array(values) + log_weights
        value = np.logaddexp.reduce(joint, axis=0)
        weights = np.exp(joint - value)
        pairs = zip(residuals, weights, strict=state is None)
        residual = sum((own * self.units.spread(share) for own, share in pairs), np.zeros(1))
        return Scores(
            value, (weights[:, :, None] * scores).sum(axis=0), residual, (nodes, log_weights)
        )

    def starts(self, likelihood: Batch, plain: Array) -> list[Array]:
        # Many lapses under a steep curve can be a mode of their own.
        steep = 2 * plain
        steep[:, likelihood.parameters["lapse"]] = 0.12
        return [plain, steep]

    def climb(self, likelihood: Batch, constraint: Constraint, starts: list[Array]) -> Fit:
        parameters = likelihood.parameters
        starts = [np.where(parameters.even, np.maximum(start, 0.2), start) for start in starts]
        fit = likelihood.canonical(super().climb(likelihood, constraint, starts))
        vanishing = parameters.even & (fit.params < VANISHING) & ~constraint.matrix.any(axis=0)
        return replace(fit, params=np.where(vanishing, 0.0, fit.params))

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        cuts = process.cuts(size, rng)
        if self.random:
            intercepts = (
                rng.normal(size=(size, self.units.count)) * own["sigma"] * process.orientation
            )
            cuts -= self.units.spread(intercepts)
        return process.respond(lapsed(cuts, own["lapse"], process, rng))
