"""The examples in the README and the manual run, and print what they show."""

import re
import runpy
import sys

import pytest

import binaryseq
from tests import manual
from tests.data import ROOT, definitions, shared

EXAMPLES = ROOT / "docs" / "examples"
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if ">>> " in path.read_text("utf-8")
]
pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page(page, monkeypatch, tmp_path):
    monkeypatch.chdir(shared("data/sequences") if page.stem == "hot-hand" else tmp_path)
    outcome = manual.run(page, definitions(page) if page.stem == "architecture" else {})
    pyplot.close("all")
    assert outcome.attempted
    assert not outcome.failed
    if page.stem.startswith("case-"):
        shown = set(re.findall(r"\(figures/(.*?)\)", page.read_text("utf-8")))
        assert shown == {path.name for path in tmp_path.iterdir()}
        assert shown <= {path.name for path in ROOT.glob("docs/figures/*")}


def test_quickstart(capsys):
    runpy.run_path(str(EXAMPLES / "quickstart.py"))
    printed = capsys.readouterr().out
    assert re.search(r"Score, observed +0.7813", printed)
    assert "Sequential logit" in printed


def test_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["figures.py", str(tmp_path), "300"])
    runpy.run_path(str(EXAMPLES / "figures.py"))
    assert {path.name for path in tmp_path.iterdir()} == {
        path.name for path in ROOT.glob("docs/figures/figure*")
    }
    assert re.search(r"0.5 +0.881 +0.833 +0.827 +0.456 +0.916", capsys.readouterr().out)


def test_the_version_is_the_same_everywhere():
    for name, line in (
        ("pyproject.toml", 'version = "{}"'),
        ("CITATION.cff", "version: {}"),
        ("CHANGELOG.md", "## {}"),
    ):
        assert line.format(binaryseq.__version__) in (ROOT / name).read_text("utf-8").splitlines()
