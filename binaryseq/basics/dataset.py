"""What the functions of a `datasets` module return."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics.options import Seed


class Dataset(NamedTuple):
    """A simulated study, which unpacks as ``data, truth``.

    Attributes
    ----------
    data : DataFrame
    truth : dict
        The values that made it, by the names of the parameters of the model that is right for it.
    """

    data: pd.DataFrame
    truth: dict[str, float]


def generator(rng: Seed) -> np.random.Generator:
    """Give the source of a study's randomness. ``None`` is a fixed seed."""
    return np.random.default_rng(0 if rng is None else rng)
