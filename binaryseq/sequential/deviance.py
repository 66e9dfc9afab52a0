"""How much of the explained deviance is due to the stimulus, and how much to the history.

The two overlap, so each gets the mean of what it adds alone and what it adds last (Shapley's rule).
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint
from binaryseq.sequential.core import SequentialParts


def _restrictions(parts: SequentialParts) -> tuple[Array, Array]:
    """Give the rows that remove the stimulus, and those that remove the history.

    Earlier values of any column are history. A coefficient's random slopes and drift go with it.
    """
    spec, parameters, names = parts.spec, parts.parameters, np.array(parts.names)
    history, unit = parameters.marked("dependence"), np.eye(len(names))
    for name in spec.design.lagged if spec.design else ():
        assert spec.design is not None
        history[parameters["covariates"]] |= spec.design.uses(name)
    varying = [(e.name, bool(e.scheme)) for e in spec.effects] + [(n, False) for n in spec.drift]
    places, slopes = parameters.positions("sigma", "drift"), list[int]()
    for j, (name, remembers) in zip(places, varying, strict=True):
        history[j] = remembers or name in names[history]
        slopes += [j] if name != "Intercept" else []
    rows = np.vstack([parts.baseline(), unit[slopes]])
    rows = rows[~rows[:, parameters.marked("start")].any(axis=1)]
    past = rows[:, history].any(axis=1)
    return rows[~past], rows[past]


def deviance_shares(parts: SequentialParts, llf: Callable[[Constraint], float]) -> pd.DataFrame:
    """`llf` gives the log-likelihood under some restrictions."""
    stimulus, history = _restrictions(parts)
    neither, of_history, of_stimulus, both = (
        2 * llf(Constraint(rows, np.zeros(len(rows))))
        for rows in (np.r_[stimulus, history], stimulus, history, history[:0])
    )
    alone = np.array([of_stimulus - neither, of_history - neither])
    table = pd.DataFrame({"alone": alone, "last": both - neither - alone[::-1]})
    table["deviance"] = table.mean(axis=1)
    table["share"] = table["deviance"] / (both - neither)
    return table.set_axis(["stimulus", "history"])
