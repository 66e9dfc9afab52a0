"""The examples in the README and the manual run, and print what they show."""

import doctest
import re
import runpy
import sys

import pandas as pd
import pytest

import binaryseq
from tests.data import ROOT, definitions, shared

EXAMPLES = ROOT / "docs" / "examples"
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if ">>> " in path.read_text("utf-8")
]
pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page(page, monkeypatch):
    if page.stem == "hot-hand":
        monkeypatch.chdir(shared("data/sequences"))
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    names = definitions(page) if page.stem == "architecture" else {}
    examples = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
    with pd.option_context("display.width", 100, "display.max_columns", 20):
        outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    pyplot.close("all")
    assert outcome.attempted
    assert not outcome.failed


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
