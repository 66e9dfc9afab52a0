"""Rates of rejection, and the one simulation behind every power that is not exact.

Of n simulated studies, a share r reject. Its standard error is sqrt(r (1 - r) / n).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from binaryseq.basics import Array, Seed, run


class Power(float):
    """A probability of rejection, which also says how it was obtained.

    Attributes
    ----------
    std_error : float
        The simulation error; 0 when exact.
    method : {"exact", "simulation"}
    """

    std_error: float
    method: str

    def __new__(cls, value: float, std_error: float = 0.0, method: str = "exact") -> Power:
        self = super().__new__(cls, value)
        self.std_error, self.method = std_error, method
        return self


@dataclass(frozen=True, eq=False)
class Rates:
    """Probabilities of rejection, with the most probability left out or the simulations made."""

    values: Array
    omitted: float = 0.0
    simulations: int = 0

    @property
    def method(self) -> str:
        return "simulation" if self.simulations else "exact"

    @property
    def std_error(self) -> Array:
        variance = np.maximum(self.values * (1 - self.values), 0)
        return np.sqrt(variance / (self.simulations or np.inf))

    def powers(self) -> list[Power]:
        """Give each of a row of values with its standard error."""
        pairs = zip(self.values.tolist(), self.std_error.tolist(), strict=True)
        return [Power(value, error, self.method) for value, error in pairs]

    def describe(self) -> str:
        if self.simulations:
            return (
                f"{self.simulations:,} simulations, standard error up to {self.std_error.max():.4f}"
            )
        return f"exact, {self.omitted:.1e} of the probability left out"


def simulated_rates(
    rejections: Callable[[Array, int, np.random.Generator], Array],
    truths: Array,
    n_simulations: int,
    cost: int,
    rng: Seed,
    n_jobs: int | None,
) -> Rates:
    """Simulate so many studies at each row of true parameters, and give a row of rates for it.

    ``rejections(truth, n_studies, generator)`` draws and tests some, and flags those that reject:
    (n_studies,), or (n_studies, tests). `cost` is that of one study, as for `run`.
    """

    def count(studies: range, generator: np.random.Generator) -> list[Array]:
        return [rejections(truth, len(studies), generator).sum(axis=0) for truth in truths]

    counts = run(count, n_simulations, cost, rng, n_jobs, "Power")
    return Rates(np.sum(counts, axis=0) / n_simulations, simulations=n_simulations)
