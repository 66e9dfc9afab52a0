"""The rule that every cell must meet, and runs that resume where they stopped.

A cell has 2,000 data sets, or 1,000 if they are costly. A figure above its first limit is measured
once more, on 10,000 fresh ones, and must then be within its second.
"""

import ast
import hashlib
import inspect
import json
import sys
from functools import cache
from pathlib import Path

from tests.data import ROOT
from tests.studies import (
    checks,
    diagnosis,
    monitoring,
    optimum,
    power,
    regression,
    sequences,
    starts,
    subjects,
    thresholds,
    two_sample,
)
from tests.studies.common import count

STUDIES = (
    diagnosis,
    regression,
    monitoring,
    subjects,
    sequences,
    thresholds,
    checks,
    two_sample,
    optimum,
    power,
)
DATASETS, COSTLY, RERUN = 2000, 1000, 10_000
# By the first word of a figure's name. None marks those that are only reported.
LIMITS = {"textbook": None, "share": None, "verdict": (0.1, 0.1), "shortfall": (0.0, 0.0)}
USUAL = 0.065, 0.06
FOLDER = ROOT / "build" / "validation"
# A cell's name has its settings, so a change to these lists leaves the other cells as they are.
LISTS = "CELLS =", "INTERVALS =", "GRID =", "CASES ="
# Data sets between two saves.
STEP = 100


def name_of(study):
    return study.__name__.rpartition(".")[2]


CASES = [(name_of(study), case) for study in STUDIES for case in study.CASES]


def limits(figure):
    return LIMITS.get(figure.split()[0], USUAL)


def digest(paths):
    """Identify what some files do, whatever their comments, docstrings and layout."""
    total = hashlib.sha256()
    for path in sorted(paths):
        tree = ast.parse(Path(path).read_text("utf-8"))
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith(LISTS)]
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value = ast.Constant(None)
        total.update(ast.unparse(tree).encode())
    return total.hexdigest()[:12]


@cache
def library(packages=("binaryseq", "occupancy")):
    return digest(path for name in packages for path in ROOT.glob(f"{name}/**/*.py"))


@cache
def _code(study):
    """Identify a study, its packages, and the helpers that it imports."""
    module = sys.modules[f"tests.studies.{study}"]
    used = {module, *filter(None, map(inspect.getmodule, vars(module).values()))}
    alone = not any("occupancy" in m.__name__ for m in used)
    own = digest(m.__file__ for m in used if m.__name__.startswith("tests."))
    return f"{library(('binaryseq',)) if alone else library()}-{own}"


def _file(folder, study, name):
    key = hashlib.sha256(name.encode()).hexdigest()[:16]
    return folder / f"{study}-{_code(study)}" / f"{key}.json"


def _save(path, state):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".part").write_text(json.dumps(state))
    path.with_suffix(".part").replace(path)


def _progress(study, case, stage, folder):
    path = _file(folder, study, f"{case.name} {stage}")
    return path, *(json.loads(path.read_text()) if path.exists() else (0, {}))


def finished(study, case, folder=FOLDER):
    """Say whether a cell has run to its end, with its rerun if it needs one."""
    (_, done, counts), (_, again, _) = (_progress(study, case, n, folder) for n in (0, 1))
    return done == size(case) and (again == RERUN or not _above(counts, done, 0))


def size(case):
    return COSTLY if case.costly else DATASETS


def current(line):
    """Say whether a line of the results file is of today's code."""
    return line["code"] == _code(line["study"])


def _counted(study, case, total, figures, folder):
    stage = int(figures is not None)
    path, done, counts = _progress(study, case, stage, folder)
    for first in range(done, total, STEP):
        more = count(case, range(first, first + STEP), figures, stage)
        counts = {name: counts.get(name, 0) + n for name, n in more.items()}
        _save(path, [first + STEP, counts])
    return counts


def outcome(study, case, folder=FOLDER):
    """Give a cell's line of the results file."""
    total = size(case)
    counts = _counted(study, case, total, None, folder)
    found = {"study": study, "design": case.design, "cell": case.name, "datasets": total}
    found["code"] = _code(study)
    if high := _above(counts, total, 0):
        return found | {"counts": counts, "rerun": _counted(study, case, RERUN, high, folder)}
    return found | {"counts": counts}


def estimates(cell, folder=FOLDER):
    """Give a cell of the study of running starts, which has one large survey."""
    if not (path := _file(folder, "starts", str(cell))).exists():
        _save(path, starts.run(cell))
    return json.loads(path.read_text())


def _above(counts, total, stage):
    judged = (name for name in counts if limits(name))
    return [name for name in judged if counts[name] / total > limits(name)[stage]]


def failures(line):
    """List the figures that break the rule. One that needed a rerun and lacks it does too."""
    rerun = line.get("rerun", {})
    lacking = [name for name in _above(line["counts"], line["datasets"], 0) if name not in rerun]
    return lacking + _above(rerun, RERUN, 1)


def shares(line):
    """Give each figure, from its rerun if it had one."""
    first = {name: n / line["datasets"] for name, n in line["counts"].items()}
    return first | {name: n / RERUN for name, n in line.get("rerun", {}).items()}
