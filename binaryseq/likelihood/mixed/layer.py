"""What the latent parts that wrap another one share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block
from binaryseq.likelihood.latent import Latent, Logits, Marginal
from binaryseq.series import Layout, Predictor


@dataclass(frozen=True, eq=False)
class Layer(Latent):
    """A latent part that has the predictors of its `base`."""

    base: Latent

    @property
    def site_predictors(self) -> Mapping[str, Predictor]:
        return self.base.site_predictors

    @property
    def blocks(self) -> dict[str, Block]:
        return self.base.blocks

    def expand(self, predictor: Predictor) -> Predictor:
        return self.base.expand(predictor)

    def trial_of_columns(self, layout: Layout) -> Array:
        return self.base.trial_of_columns(layout)

    def site_entries(self, sequences: Array) -> dict[str, Array]:
        return self.base.site_entries(sequences)


@dataclass(frozen=True, eq=False)
class Shifted(Layer):
    """The base, given what its random effects add to each predictor."""

    shifts: Mapping[str, Array]

    def integrate(self, logits: Logits) -> Iterable[Marginal]:
        return self.base.integrate(logits.shifted(self.shifts))


def block_sizes(latent: Latent, logits: Logits) -> dict[str, int]:
    """Give the number of scores that each block has, with the columns that these `logits` have."""
    sizes = {name: logits.own[name].shape[1] for name in latent.blocks}
    return sizes | {name: x.shape[-2] for name, (x, _) in logits.sites.items() if name in sizes}
