"""The validation's rule, its results file, and with ``-m slow`` the studies themselves."""

import json

import pytest

from tests.studies import report, rule, starts
from tests.studies.common import Case

RESULTS = report.load()


def coin(first, later):
    """Make a case whose figure has one rate in its first 1,000 data sets, and then another."""
    drawn = []

    def examine(rng):
        drawn.append(rng.random())
        number = len(drawn) - 1
        wrong = number % 1000 < 1000 * (first if number < 1000 else later)
        return {"score": lambda: wrong, "textbook": lambda: True}

    return Case("", "coin", examine, 1000), drawn


@pytest.mark.parametrize(
    ("first", "later", "total", "failures"),
    [(0.069, 1.0, 1000, []), (0.071, 0.069, 5000, []), (0.071, 0.071, 5000, ["score"])],
)
def test_the_rule(first, later, total, failures):
    case, drawn = coin(first, later)
    assert rule.failures(rule.outcome("checks", case)) == failures
    assert len(set(drawn)) == total


@pytest.mark.parametrize(("rate", "failures"), [(0.008, []), (0.02, ["score"])])
def test_a_quick_run_allows_for_its_noise(rate, failures):
    case, drawn = coin(rate, 0)  # so 8 or 20 of its 83 data sets
    assert rule.failures(rule.outcome("checks", case, quick=True)) == failures
    assert len(drawn) == 83


def test_a_finished_cell_is_not_run_again(tmp_path):
    case, drawn = coin(0.05, 0)
    assert rule.resumed("checks", case, tmp_path) == rule.resumed("checks", case, tmp_path)
    assert len(drawn) == 1000


def test_the_results_file_has_each_cell_in_full():
    wanted = [(study, case.name, case.datasets) for study, case in rule.CASES]
    assert [(c["study"], c["cell"], c["datasets"]) for c in RESULTS["cells"]] == wanted
    assert len({case.name for _, case in rule.CASES}) == len(wanted)


@pytest.mark.parametrize("page", report.PAGES, ids=lambda path: path.stem)
def test_the_manual_shows_the_results_file(page):
    text, other = page.read_text("utf-8"), json.loads(json.dumps(RESULTS))
    assert report.filled(text, RESULTS) == text
    for line in other["cells"]:
        line["counts"] = {name: [n, 2 * total] for name, (n, total) in line["counts"].items()}
    assert report.filled(text, other) != text


def test_the_plots_can_be_drawn(tmp_path):
    pytest.importorskip("matplotlib")
    report.draw(RESULTS, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"size.png", "coverage.png"}


@pytest.mark.slow
@pytest.mark.parametrize(("study", "case"), rule.CASES, ids=lambda v: getattr(v, "name", v))
def test_a_cell_meets_the_rule(study, case):
    line = rule.outcome(study, case)
    assert not rule.failures(line), report.described(line)


@pytest.mark.slow
@pytest.mark.parametrize("world", starts.CELLS)
def test_a_running_start_finds_psi(world):
    found = starts.run(world)
    assert abs(found["psi"] - starts.PSI) < 0.05 < starts.PSI - found["fresh psi"]
