"""The latent parts that hide nothing, and differ only in their units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Fit
from binaryseq.likelihood.latent.likelihood import TRIALS, Batch, Latent, Logits, Own
from binaryseq.likelihood.latent.marginal import Marginal, Weigher
from binaryseq.likelihood.latent.permuted import Moments
from binaryseq.series import BLOCK, Layout, Logit, Predictor, Process, curvature


class EachTrial(Latent):
    """Every trial is a unit: the common-intercept model."""

    exchangeable, concave, effort = True, True, 16

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        value, residual, variance = logits.predictor.link.trials(logits.eta, logits.y)

        def information(weights: Array) -> tuple[Array, Array]:
            return curvature(logits.design, weights * variance), weights * residual

        score = logits.design * residual[:, None]
        yield Marginal(slice(None), slice(None), value, score, information)

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        return {TRIALS: np.arange(layout.total)}

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> EachTrial:
        return self

    def derivatives(self, logits: Logits) -> tuple[Array, ...]:
        return logits.predictor.link.sums(logits.design, logits.eta, logits.y)

    def by_sequence(self, logits: Logits) -> tuple[Array, Array]:
        link = logits.predictor.link
        layout = logits.predictor.layout
        (k, _) = logits.design[0].shape
        scores = np.empty((len(layout.lengths), k))
        information = np.empty((len(layout.lengths), k, k))
        for sequences, trials, piece in EachSequence(layout).pieces:
            _, residual, variance = link.trials(logits.eta[0, trials], logits.y[0, trials])
            design = logits.design[0, :, trials]
            scores[sequences] = piece.sums(design * residual).T
            for j, column in enumerate(design):
                sums = piece.sums(design[j:] * (column * variance)).T
                information[sequences, j, j:] = information[sequences, j:, j] = sums
        return scores, information

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        if (link := likelihood.predictor.link).name == "logit":
            return super().information(likelihood, fit)
        blocks = likelihood.logits(fit.params)
        return -np.concatenate([link.expected.sums(b.design, b.eta, b.y)[2] for b in blocks])

    def moments(self, logits: Logits) -> Moments | None:
        if logits.predictor.link.name != "logit":
            return None
        _, (residual,), (variance,) = logits.predictor.link.trials(logits.eta, np.zeros(1))
        return Moments(-residual, variance, -(logits.design[0] * variance).T, [])

    def resample(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        x, predictor = self.simulate(process, own, size, rng), process.predictor
        if (constant := np.abs(x @ predictor.used) == predictor.nobs / 2).any():
            x[constant] = process.varied(int(constant.sum()), rng)
        return x


@dataclass(frozen=True, eq=False)
class EachSequence(Latent):
    """Every sequence is a unit, as another latent part needs them."""

    layout: Layout

    @cached_property
    def pieces(self) -> list[tuple[slice, slice, Layout]]:
        """Runs of sequences whose trials fit in the cache."""
        edges = np.r_[self.layout.starts, self.layout.total]
        cuts = np.r_[np.searchsorted(edges, np.arange(0, edges[-1], BLOCK)), len(edges) - 1]
        spans = [(slice(a, b), slice(edges[a], edges[b])) for a, b in pairwise(np.unique(cuts))]
        return [(run, trials, Layout(self.layout.lengths[run])) for run, trials in spans]

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        link = logits.predictor.link
        for sequences, trials, layout in self.pieces:
            arrays = (part[..., trials] for part in (logits.design, logits.eta, logits.y))
            yield Marginal(sequences, trials, *sequence_sums(layout, link, *arrays))

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> EachSequence:
        return EachSequence(predictor.layout)

    def kinds(self, layout: Layout) -> Array:
        return np.zeros(len(layout.lengths), dtype=np.uint64)


def sequence_sums(
    layout: Layout, link: Logit, design: Array, eta: Array, y: Array
) -> tuple[Array, Array, Weigher]:
    """Give the value, score and information of a `Marginal` whose units are sequences."""
    value, residual, variance = link.trials(eta, y)

    def information(weights: Array) -> tuple[Array, Array]:
        by_trial = weights.repeat(layout.lengths, axis=1)
        return curvature(design, by_trial * variance), np.multiply(by_trial, residual, out=by_trial)

    return layout.sums(value), layout.sums(design * residual[:, None]), information
