"""Imports run one way, and stay light."""

import ast
import subprocess
import sys

import pytest

import binaryseq
import occupancy
from tests.data import ROOT

LAYERS = ["occupancy", "binaryseq", "binaryseq.inference"]


def layer(module):
    return max(
        (rank for rank, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")),
        default=len(LAYERS),
    )


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module


def test_no_layer_imports_one_above_it():
    paths = [*ROOT.glob("binaryseq/**/*.py"), *ROOT.glob("occupancy/**/*.py")]
    pairs = [
        (".".join(path.relative_to(ROOT).with_suffix("").parts), name)
        for path in paths
        for name in imports(path)
    ]
    assert ("occupancy.regression.model", "binaryseq.predictor") in pairs
    assert [(own, name) for own, name in pairs if layer(name) < layer(own)] == []


@pytest.mark.parametrize("package", ["binaryseq", "occupancy/twosample", "occupancy/regression"])
def test_likelihoods_know_only_arrays(package):
    assert not {"pandas", "patsy"} & set(imports(ROOT / package / "likelihood.py"))


def test_importing_loads_no_plotting_or_workers():
    code = "import sys, occupancy; print(*{'matplotlib', 'joblib', 'tqdm'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip()


@pytest.mark.parametrize("package", [binaryseq, occupancy])
def test_public_names_are_documented(package):
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in set(package.__all__) - {"__version__"}:
        assert getattr(package, name).__doc__
        assert name in manual
