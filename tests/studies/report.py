"""The results file, and what the manual and the README show of it."""

import json
import re
from collections import Counter

import numpy as np

from tests.data import ROOT
from tests.studies import rule
from tests.studies.common import table

FILE = ROOT / "docs" / "validation.json"
PAGES = ROOT / "README.md", ROOT / "docs" / "validation.md"
# The README's rows: the cell, and the figure that is set beside the textbook's.
HEADLINES = {
    "A guessing observer, cumulative weights, 100 trials": ("cumulative, 100 trials", "score"),
    "26 subjects with differing rates, 100 trials each": (
        "last trial, 26 x 100, Beta rates",
        "score",
    ),
    "26 subjects whose dependence varies, a mean of 0": (
        "equal, last trial, 26 x 100, SD of b 0.6",
        "score",
    ),
    "20 observers crossed with 10 pattern pairs that differ": (
        "20 observers x 10 pairs x 10, SD of the pairs' b 0.8, who first",
        "score",
    ),
    "A trend over ten good and bad years, 200 plots": (
        "trend, 200 plots x 10 years, SD of the years 0.3, plot first",
        "summary",
    ),
    "A drifting rate, 1,000 trials, by the summary's check": ("observers, drift 0.7", "verdict"),
    "Unequal cameras in one of two areas, by the summary's check": (
        "two areas, cameras 1.3",
        "verdict",
    ),
    "Occupancy of 80 plots over six years, a plot covariate": (
        "Stacked, 80 x 6 years, plot covariate",
        "score",
    ),
    "Observed score test, 20 sites that nearly all have detections": (
        "psi 0.95, p 0.7 and 0.7, 20 and 20 sites x 6",
        "observed",
    ),
}


def save(commit, lines, starts):
    order = [case.name for _, case in rule.CASES]
    parts = {"cells": sorted(lines, key=lambda line: order.index(line["cell"])), "starts": starts}
    lists = (
        f'"{key}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for key, rows in parts.items()
    )
    FILE.write_text("{" + ",\n".join([f'"commit": "{commit}"', *lists]) + "}\n")


def update(commit, lines):
    """Replace some cells, which then name their own commit."""
    old, new = load(), {line["cell"]: line | {"commit": commit} for line in lines}
    cells = {line["cell"]: line for line in old["cells"]} | new
    save(old["commit"], [cells[c.name] for _, c in rule.CASES if c.name in cells], old["starts"])


def load():
    return json.loads(FILE.read_text())


def described(line):
    shares, failed = rule.shares(line), rule.failures(line)
    halves = sorted((name for name in shares if name.startswith("half")), key=shares.get)
    figures = (f"{name} {share:.1%}" for name, share in shares.items() if name not in halves[:-1])
    again = f" (rerun: {', '.join(line['rerun'])})" if "rerun" in line else ""
    verdict = f" FAILED: {', '.join(failed)}" if failed else ""
    return f"{line['study']}: {line['cell']}: {', '.join(figures)}{again}{verdict}"


def _kind(figure):
    if figure in (*rule.DEFAULTS, "verdict", "pooled"):
        return "default"
    if found := re.match("miss|alarm|half", figure):
        return found[0]
    return "other" if rule.limit(figure) == rule.OTHER else figure


def _by_design(results):
    """Gather each design's figures by their kind, with a list of lines as "cells"."""
    designs = {}
    for line in results["cells"]:
        own = designs.setdefault(line["design"], {"cells": []})
        own["cells"].append(line)
        for figure, share in rule.shares(line).items():
            own.setdefault(_kind(figure), []).append(share)
    return designs


def _worst(designs, *kinds):
    return [
        [name, len(own["cells"]), *(f"{100 * max(own[k]):.1f}" if k in own else "" for k in kinds)]
        for name, own in designs.items()
    ]


def _family(line):
    shares = rule.shares(line)
    worst = max((name for name in shares if name.startswith("half")), key=shares.get)
    figures = (f"{100 * shares[name]:.1f}" for name in ("pooled", worst))
    return [line["cell"].removesuffix(", at random"), *figures, worst.removeprefix("half by ")]


def _percentages(line):
    return [f"{100 * share:.1f}" for share in rule.shares(line).values()]


def blocks(results):
    """Give the text of each generated passage."""
    cells, designs = results["cells"], _by_design(results)
    checks = {
        n.removeprefix("Checks: ").capitalize(): designs.pop(n)
        for n in [*designs]
        if n.startswith("Checks")
    }
    confounded = checks.pop("Random designs")["cells"]
    search, power, drawn = (designs.pop(n)["cells"] for n in ("Search", "Power", "Random designs"))
    by_name = {line["cell"]: rule.shares(line) for line in cells}
    headlines = [
        [text, f"{by_name[cell]['textbook']:.0%}", f"{by_name[cell][figure]:.1%}"]
        for text, (cell, figure) in HEADLINES.items()
    ]
    columns = ["Textbook", "Default", "Other tests", "Textbook misses", "Default misses"]
    missed = [
        [
            line["cell"],
            name,
            *(f"{100 * v:.1f}" for v in (rule.shares(line)[name], rule.limit(name))),
        ]
        for line in cells
        for name in rule.failures(line)
    ]
    starts = [
        [f"`{row['weights']}`", *(f"{row[key]:.3f}" for key in ("psi", "fresh psi", "p", "true p"))]
        for row in results["starts"]
    ]
    total, again = sum(line["datasets"] for line in cells), sum("rerun" in line for line in cells)
    commits = Counter(line.get("commit", results["commit"]) for line in cells)
    runs = [f"{commit} ({count} cells)" for commit, count in commits.most_common()]
    return {
        "headlines": table(["Case", "Textbook", "Default"], headlines),
        "totals": f"There are {len(cells)} cells, with {total:,} data sets, and {again} cells ran "
        f"twice. They ran on these commits: {', '.join(runs)}. These figures miss their limits:",
        "confounders": table(
            ["World", "Fails a check", "Unchecked", "Verdict"],
            [
                [c["cell"].removesuffix(", at random").capitalize(), *_percentages(c)]
                for c in confounded[:-1]
            ],
        ),
        "sound": "Of sound studies with a real b, {} fail any check, and the verdict loses {} of "
        "the default test's rejections.".format(*(f"{v}%" for v in _percentages(confounded[-1]))),
        "missed": table(["Cell", "Figure", "Measured", "Limit"], missed) if missed else "None.",
        "random": table(["Family", "Pooled", "Worst half", "That half"], map(_family, drawn)),
        "designs": table(
            ["Design", "Cells", *columns],
            _worst(designs, "textbook", "default", "other", "textbook miss", "miss"),
        ),
        "checks": table(
            ["Departure", "Cells", "Unchecked", "Verdict", "False alarms"],
            _worst(checks, "textbook", "default", "alarm"),
        ),
        "search": table(
            ["Fits", "Data sets", "Worse"],
            [[c["cell"], f"{c['datasets']:,}", c["counts"]["shortfall"][0]] for c in search],
        ),
        "power": table(
            ["Design", "Default", "The model's own"],
            [
                [c["cell"], *(f"{100 * share:.0f}" for share in rule.shares(c).values())]
                for c in power
            ],
        ),
        "starts": table(["Weights", "psi", "psi, fresh start", "p", "True p"], starts),
    }


def filled(text, results):
    """Write the passages that lie between ``<!-- name -->`` and ``<!-- end -->``."""
    found = blocks(results)
    pattern = r"(<!-- (?!end)(\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda m: f"{m[1]}\n{found[m[2]]}\n\n{m[3]}", text, flags=re.DOTALL)


def _plot(designs, kinds, values, limit, **labels):
    from matplotlib.figure import Figure

    designs = {name: own for name, own in designs.items() if kinds[1] in own}
    figure = Figure((8, 1.3 + 0.27 * len(designs)), layout="constrained")
    ax = figure.subplots()
    for kind, style, shift in zip(kinds, ("xC1", "oC0"), (-0.17, 0.17), strict=True):
        points = [
            (v, row + shift) for row, own in enumerate(designs.values()) for v in own.get(kind, [])
        ]
        x, y = np.transpose(points)
        ax.plot(
            values(x),
            y,
            style,
            markersize=4,
            alpha=0.7,
            label="textbook" if shift < 0 else "default",
        )
    ax.axvline(values(0.05), color="black", linewidth=0.8)
    ax.axvline(values(limit), color="black", linewidth=0.8, linestyle=":")
    ax.set_yticks(range(len(designs)), [name.replace("`", "") for name in designs])
    ax.set(ylim=(len(designs) - 0.5, -0.5), **labels)
    ax.set_yticks(np.arange(len(designs)) + 0.5, minor=True)
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(axis="y", which="minor", color="0.9")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure, ax


def draw(results, folder):
    designs = _by_design(results)
    label = "true nulls rejected at a nominal 5% (%)"
    figure, ax = _plot(
        designs, ("textbook", "default"), lambda x: 100 * x, rule.DEFAULT, xlabel=label
    )
    ax.set_xscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
    ax.set(xlim=(0, 101), xticks=[0, 1, 5, 10, 20, 40, 60, 80, 100])
    figure.savefig(folder / "size.png", dpi=110)
    label = "coverage of 95% intervals (%)"
    figure, _ = _plot(
        designs, ("textbook miss", "miss"), lambda x: 100 - 100 * x, rule.MISSES, xlabel=label
    )
    figure.savefig(folder / "coverage.png", dpi=110)


def write(results):
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), results), "utf-8")
    draw(results, ROOT / "docs" / "figures")
