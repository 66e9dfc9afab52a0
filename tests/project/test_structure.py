"""The rules of the architecture page: folders, imports and the seams between objects."""

import ast
import graphlib
import subprocess
import sys
from typing import get_args

import pytest

from tests.data import ROOT
from tests.project.models import KINDS, build, frame

# Each folder imports only from those before it.
FOLDERS = [
    *(f"binaryseq.{name}" for name in ("basics", "tables", "report")),
    *(f"binaryseq.inference{name}" for name in (".fitting", ".testing", ".power", "")),
    *(f"binaryseq.{name}" for name in ("weights", "series")),
    *(f"binaryseq.likelihood{name}" for name in ("", ".latent", ".mixed")),
    *(f"binaryseq.{name}" for name in ("effects", "exact")),
    *(f"binaryseq.sequential{name}" for name in (".core", "")),
    "binaryseq",
    *(f"occupancy{name}" for name in (".survey", ".detection", ".checks", ".common", "")),
    *(f"occupancy.{name}" for name in ("regression.core", "regression", "dynamic")),
    *(f"occupancy.{name}" for name in ("community", "cooccurrence", "twosample", "planning")),
]
PATHS = [*ROOT.glob("binaryseq/**/*.py"), *ROOT.glob("occupancy/**/*.py")]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in PATHS
}


def folder(module):
    return module if module in FOLDERS else module.rpartition(".")[0]


def imports(module):
    """Find all of a module's imports, those in functions and under TYPE_CHECKING too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)


GRAPH = {module: set(imports(module)) & set(TREES) for module in TREES}


def test_every_folder_is_listed():
    assert {folder(module) for module in TREES} <= set(FOLDERS)


def test_a_folder_imports_only_what_earlier_ones_offer():
    pairs = [(own, other) for own in GRAPH if own != "occupancy" for other in GRAPH[own]]
    pairs = [(own, other) for own, other in pairs if folder(own) != folder(other)]
    assert ("occupancy.regression.core.parts", "binaryseq.series") in pairs
    for own, other in pairs:
        assert FOLDERS.index(folder(other)) < FOLDERS.index(folder(own)), (own, other)
        assert other in FOLDERS, (own, other)
        assert "sequential" not in other or own.startswith("binaryseq"), own


def test_there_are_no_import_circles_but_results_naming_their_model():
    graph = {
        module: others - {module.removesuffix("results") + "model"}
        for module, others in GRAPH.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_likelihoods_know_only_arrays():
    numeric = [
        m
        for m in TREES
        if folder(m)
        in ("binaryseq.likelihood.latent", "binaryseq.likelihood.mixed", "occupancy.detection")
    ]
    for module in [*numeric, "occupancy.twosample.totals", "occupancy.twosample.pairs"]:
        assert not {"pandas", "patsy"} & set(imports(module)), module


OWN = "self", "cls", "super()"


def foreign_attributes():
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in OWN:
                yield module, node


def test_objects_rarely_use_each_others_private_names():
    found = [
        f"{module}: {ast.unparse(node)}"
        for module, node in foreign_attributes()
        if node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr != "_replace"  # which is a named tuple's public method
    ]
    assert 0 < len(found) <= 11, found


def test_nothing_is_set_from_outside():
    written = {node.attr for _, node in foreign_attributes() if isinstance(node.ctx, ast.Store)}
    # Each of these finishes something just made: a table, a design, a formula or a parsed record.
    finishing = "__doc__ attrs index pvalue unrepeatable variables columns fields lines covariates"
    finishing += " lacking adaptive"
    assert written == set(finishing.split())


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_declares_the_types_that_it_makes(kind):
    model = build(kind, frame(kind))
    res = model.fit()
    parts, results = get_args(type(model).__orig_bases__[0])
    assert (parts, results) == (type(model.parts), type(res))
    assert get_args(parts.__orig_bases__[0]) == (type(model.parts.spec), type(model.parts.data))
    assert get_args(results.__orig_bases__[0])[0].__forward_arg__ == type(res.model).__name__


def test_importing_loads_no_plotting_or_workers():
    code = "import sys, occupancy; print(*{'matplotlib', 'joblib', 'tqdm'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip()
