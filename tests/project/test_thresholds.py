"""Each threshold of method="auto" has a study cell on either side, which it alone decides."""

import importlib
import pkgutil
from contextlib import contextmanager

import pytest

import binaryseq
import occupancy
from binaryseq.inference.testing import Threshold
from occupancy.common import Needs
from tests.studies import regression, thresholds
from tests.studies.common import stream

pytestmark = pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")


def defined():
    found = {}
    for package in (binaryseq, occupancy):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for name, value in vars(importlib.import_module(module.name)).items():
                fields = value._asdict() if isinstance(value, Needs) else {}
                for key, part in [(name, value), *((f"{name}.{f}", v) for f, v in fields.items())]:
                    if isinstance(part, Threshold) and part.least:
                        assert found.setdefault(key, part) is part, f"{key} stands twice"
    return found


THRESHOLDS = defined()


@contextmanager
def scaled(threshold, factor):
    least = threshold.least
    object.__setattr__(threshold, "least", least * factor)
    try:
        yield
    finally:
        object.__setattr__(threshold, "least", least)


def test_every_threshold_has_its_cells():
    assert set(THRESHOLDS) == set(thresholds.DESIGNS)


@pytest.mark.slow
@pytest.mark.parametrize("cell", thresholds.CELLS, ids=str)
def test_a_cell_lies_on_its_side_and_within_a_factor_of_three(cell):
    def mostly_cheap():
        rng, votes = stream(cell), []
        while abs(2 * sum(votes) - len(votes)) < (1 if "PROFILE" in cell.threshold else 3):
            votes.append(cell.design(rng=rng)[0])
        return 2 * sum(votes) > len(votes)

    assert mostly_cheap() == cell.above
    with scaled(THRESHOLDS[cell.threshold], 3 if cell.above else 1 / 3):
        assert mostly_cheap() != cell.above


@pytest.mark.parametrize("counts", [(20, 20, 14), (6, 8, 9), (6, 8, 30)])
def test_a_slope_of_detection_is_simulated_where_chi_square_rejects_7_percent_or_more(counts):
    rng = stream(counts)
    assert not any(thresholds.OF_P(*counts, rng=rng)[0] for _ in range(3))


def test_so_is_walds_test_which_rejects_9_percent_there():
    cell = regression.Cell("detection", 0.2, 0.5, 80, 3)
    res = regression.model(cell, regression.survey(cell, stream(cell))).fit()
    assert res.wald_test("p:slope = 0", n_resamples=9).method == "resample"
