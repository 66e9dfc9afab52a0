"""The validation's rule, its results file, and with ``-m slow`` the studies themselves."""

import json

import pytest

from tests.studies import report, rule, starts
from tests.studies.common import Case, count

RESULTS = report.load()


def coin(first, later):
    """Make a case whose figure has one rate in its first 2,000 data sets, and then another."""
    drawn = []

    def examine(rng):
        drawn.append(rng.random())
        number = len(drawn) - 1
        wrong = number % 1000 < 1000 * (first if number < rule.DATASETS else later)
        return {"score": lambda: wrong, "textbook": lambda: True}

    return Case("", "coin", examine), drawn


@pytest.mark.parametrize(
    ("first", "later", "total", "failures"),
    [(0.065, 1.0, 2000, []), (0.066, 0.06, 12_000, []), (0.066, 0.061, 12_000, ["score"])],
)
def test_the_rule(first, later, total, failures, tmp_path):
    case, drawn = coin(first, later)
    assert rule.failures(rule.outcome("checks", case, tmp_path)) == failures
    assert len(set(drawn)) == total


def test_a_run_resumes_where_it_stopped(tmp_path):
    calls = []

    def examine(rng):
        calls.append(None)
        if len(calls) == 250:
            raise KeyboardInterrupt
        return {"share": lambda: rng.random() < 0.5}

    case = Case("", "stopped", examine, costly=True)
    with pytest.raises(KeyboardInterrupt):
        rule.outcome("checks", case, tmp_path)
    assert not rule.finished("checks", case, tmp_path)
    found = rule.outcome("checks", case, tmp_path)["counts"]
    assert rule.finished("checks", case, tmp_path)
    assert len(calls) == 1000 + 50
    assert found == count(case, range(1000))


def test_a_change_of_code_but_not_of_comments_starts_afresh(tmp_path):
    digests = []
    for text in ("x = 1", '"""About x."""\nx = 1  # one', '"""Other words."""\nx = 1', "x = 2"):
        (tmp_path / "a.py").write_text(text)
        digests.append(rule.digest([tmp_path / "a.py"]))
    assert digests[1] == digests[2]
    assert digests[0] != digests[3]


def test_the_results_file_has_each_cell_in_full_and_within_the_rule_or_names_it_as_not_run():
    wanted = [(s, c.name, rule.size(c)) for s, c in rule.CASES if c.name not in RESULTS["not run"]]
    assert [(c["study"], c["cell"], c["datasets"]) for c in RESULTS["cells"]] == wanted
    assert len({c.name for _, c in rule.CASES}) == len(wanted) + len(RESULTS["not run"])
    assert not [report.described(line) for line in RESULTS["cells"] if rule.failures(line)]


@pytest.mark.parametrize("page", report.PAGES, ids=lambda path: path.stem)
def test_the_manual_shows_the_results_file(page):
    text, other = page.read_text("utf-8"), json.loads(json.dumps(RESULTS))
    assert report.filled(text, RESULTS) == text
    for line in other["cells"]:
        line["datasets"] *= 2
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
    found = rule.estimates(world)
    assert abs(found["psi"] - starts.PSI) < 0.05 < starts.PSI - found["fresh psi"]
