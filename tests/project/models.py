"""The three models behind one interface, for the tests that apply to all."""

from binaryseq import Exponential, SequentialLogit
from occupancy import Occupancy, TwoSampleOccupancy
from tests.data import survey, trials

KINDS = ["sequential", "two_sample", "regression"]


def frame(kind, sites=160):
    """Give data with the same column names for each model."""
    if kind == "sequential":
        return trials(4, 15, seed=1).rename(
            columns={"subject": "site", "trial": "visit", "condition": "year"}
        )
    return survey(sites).rename(columns={"elevation": "x"})


def build(kind, data, terms="year + x"):
    if kind == "sequential":
        options = {"weights": Exponential(0.5), "groups": "site", "intercepts": "common"}
        return SequentialLogit.from_formula(f"y ~ {terms}", data, order="visit", **options)
    if kind == "two_sample":
        return TwoSampleOccupancy.from_formula(
            f"y ~ {terms.partition(' + ')[0]}", data, site="site", order="visit"
        )
    return Occupancy.from_formula(
        f"y ~ {terms}", data, detection="~ wind", site="site", order="visit"
    )
