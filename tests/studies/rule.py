"""The limits that every cell must meet.

A figure above its limit is measured once more, on four times as many fresh data sets, and that
decides. A quick run has a twelfth of the data sets and no second run, so it allows for its noise.
"""

import json
import subprocess
import zlib

from scipy import stats

from tests.data import ROOT
from tests.studies import (
    checks,
    confounders,
    crossed,
    crossed_terms,
    derived,
    diagnosis,
    monitoring,
    optimum,
    power,
    psychometric,
    random_designs,
    regression,
    sequences,
    subjects,
    thresholds,
    two_sample,
)
from tests.studies.common import count

STUDIES = (
    *(random_designs, crossed, crossed_terms, sequences, subjects, two_sample, regression),
    *(monitoring, thresholds, checks, diagnosis, confounders, psychometric, derived),
    *(optimum, power),
)
CASES = [(study.__name__.rpartition(".")[2], case) for study in STUDIES for case in study.CASES]
RERUN, QUICK = 4, 12
# The chance that a quick run fails a figure that lies at its limit.
QUICK_ALARM = 0.002

DEFAULT, MISSES, OTHER = 0.07, 0.075, 0.08
DEFAULTS = "score", "summary", "fit"
# By the first word of a figure's name. None marks those that are only reported.
LIMITS = {"textbook": None, "share": None, "miss": MISSES, "verdict": 0.1, "shortfall": 0.0}
LIMITS |= {"pooled": 0.06, "half": 0.075, "miss:": 0.07, "any": 0.15, "lost": 0.15}


def limit(figure):
    return DEFAULT if figure in DEFAULTS else LIMITS.get(figure.split()[0], OTHER)


def commit():
    """Name the commit that is checked out, with a mark if the library or a study differs."""
    git, paths = ["git", "-C", ROOT], ["binaryseq", "occupancy", "tests/studies"]
    name = subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()
    return name + "+" * bool(subprocess.check_output([*git, "status", "--porcelain", *paths]))


def _above(counts):
    judged = (name for name in counts if limit(name) is not None)
    return [name for name in judged if counts[name][0] > limit(name) * counts[name][1]]


def outcome(study, case, quick=False):
    """Give a cell's line of the results file."""
    total = case.datasets // QUICK if quick else case.datasets
    counts = count(case, range(total))
    line = {"study": study, "design": case.design, "cell": case.name, "datasets": total}
    if quick or not (high := _above(counts)):
        return line | {"counts": counts} | ({"quick": True} if quick else {})
    return line | {"counts": counts, "rerun": count(case, range(RERUN * total), high, stage=1)}


def resumed(study, case, folder):
    """Give `outcome` from a folder of finished cells, to which it is added."""
    path = folder / f"{zlib.crc32(case.name.encode())}.json"
    if not path.exists():
        line = outcome(study, case)
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(line))
    return json.loads(path.read_text())


def failures(line):
    """List the figures that break their limits."""
    counts = line["counts"] | line.get("rerun", {})
    return [
        name
        for name in _above(counts)
        if "quick" not in line
        or stats.binom.sf(counts[name][0] - 1, counts[name][1], limit(name)) < QUICK_ALARM
    ]


def shares(line):
    """Give each figure, from its rerun if it had one."""
    counts = line["counts"] | line.get("rerun", {})
    return {name: n / max(total, 1) for name, (n, total) in counts.items()}
