"""Run every benchmark beside its peer, and print the tables of docs/performance.md.

Usage: ``python -m tests.benchmarks [text]``, where `text` picks the rows whose name has it.
Each measurement runs in a fresh process, on one thread. R's peers need Rscript on the path.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec

from tests.benchmarks import cases, waits
from tests.benchmarks.measure import in_python, in_r
from tests.data import SHARED
from tests.studies.common import table

# A name, our call, the peer's name and call, and the target.
ROWS = [
    ("Summary, 1,000 trials, cumulative", (cases.summary, 1000, "cumulative"), None, "2 s"),
    (
        "Summary, 1,000 trials, exponential, covariate",
        (cases.summary, 1000, "exponential", "y ~ x"),
        None,
        "2 s",
    ),
    (
        "Summary, 1,000 trials, estimated decay, covariate",
        (cases.summary, 1000, "estimated", "y ~ x"),
        None,
        "2 s",
    ),
    (
        "Random intercepts, 1,000 x 100",
        (cases.sequential, 1000, "random"),
        ("lme4 glmer", "glmer", cases.sequences, 1000, 100),
        "15 times",
    ),
    (
        "Common intercept, a million trials",
        (cases.sequential, 10_000, "common"),
        ("shift and smf.logit", None, cases.shift_and_logit, 10_000),
        "3 times, 500 MB",
    ),
    *(
        (f"Urai, {name}", (cases.urai_fit, terms), ("lme4 glmer", terms, cases.urai), target)
        for name, terms, target in (
            ("three correlated effects", "(1 + stimulus + b | subject)", "15 times"),
            ("sessions within subjects", "(1 + b | subject) + (1 | subject:session)", "10 times"),
        )
        if SHARED.exists()
    ),
    *(
        (f"Crossed: verbal aggression, {name}", (cases.verbal_fit, nodes), peer, target)
        for name, nodes, peer, target in (
            ("`nodes=1`", 1, ("glmmTMB", "glmmTMB", cases.verbal), "5 times"),
            (
                "the same",
                1,
                find_spec("gpboost") and ("GPBoost, no errors", None, cases.gpboost_fit),
                "",
            ),
            ("by default", None, None, ""),
        )
        if SHARED.exists()
    ),
    (
        "Crossed: 5,000 subjects x 1,000 items, a million trials",
        (cases.crossed, 5000, 1000),
        None,
        "60 s, 2 GB",
    ),
    ("Two random effects, 100,000 trials", (cases.slopes, 1000), None, ""),
    ("Two random effects, a million trials", (cases.slopes, 10_000), None, "1 GB"),
    ("Lapses, 10,000 trials", (cases.lapses, 100), None, ""),
    ("Lapses, 100,000 trials", (cases.lapses, 1000), None, "linear"),
    ("Drift, 10,000 trials", (cases.drift, 10_000), None, ""),
    (
        "Three drifting weights, 20,000 trials",
        (cases.learning, 20_000),
        find_spec("psytrack") and ("PsyTrack", None, cases.psytrack, 20_000),
        "10 times",
    ),
    ("Drift, 100,000 trials", (cases.drift, 100_000), None, "12 times that of 10,000"),
    (
        "Exact Wilcoxon, n = 1,000",
        (cases.wilcoxon, 1000),
        ("scipy mannwhitneyu", None, cases.mannwhitneyu, 1000),
        "10 times",
    ),
    ("Exact runs, n = 100,000", (cases.runs, 100_000), None, "runs"),
    (
        "100,000 permutations, n = 1,000",
        (cases.permutations, 100_000),
        ("scipy permutation_test", None, cases.permutation_test, 100_000),
        "300 MB",
    ),
    (
        "Occupancy, 100,000 sites x 5",
        (cases.regression, 100_000),
        ("unmarked occu", "occu", cases.visits, 100_000),
        "50 times, 500 MB",
    ),
    (
        "Two samples, fit and four tests",
        (cases.pair,),
        ("unmarked, two fits", "pair", cases.two_samples),
        "10 times",
    ),
    *(
        row
        for name, kind, peer, plots, times in (
            ("dynamic, {:,} sites x 10 x 3", "colext", "colext", 5000, 10),
            ("Royle-Nichols, {:,} sites x 10", "occuRN", "occuRN", 2000, 15),
            ("random psi, {:,} sites x 5, in tens", "groups", "occu", 10_000, 5),
        )
        for row in (
            (
                f"Wider: {name.format(plots)}",
                (cases.wider, kind, plots),
                (f"unmarked {peer}", kind, cases.monitored, kind, plots),
                f"{times} times, 500 MB",
            ),
            (f"Wider: {name.format(10 * plots)}", (cases.wider, kind, 10 * plots), None, "linear"),
        )
    ),
    *(
        (f"Wider: {name}, {plots:,} sites x 10", (cases.wider, kind, plots), None, target)
        for name, kind in (("random p", "cameras"), ("a running start", "running"))
        for plots, target in ((2000, ""), (20_000, "linear"))
    ),
    (
        "Community, 40 species x 100 sites x 3",
        (cases.communal, 40, 100),
        ("unmarked occuComm", "occuComm", cases.assemblage, 40, 100),
        "25 times",
    ),
    ("Community, 150 species x 200 sites x 3", (cases.communal, 150, 200), None, ""),
    ("Community, 500 species x 2,000 sites x 3", (cases.communal, 500, 2000), None, "2 GB"),
    (
        "Co-occurrence, 3 species x 2,000 sites x 4",
        (cases.cooccurring, 2000),
        ("unmarked occuMulti", "occuMulti", cases.three_species, 2000),
        "10 times",
    ),
    ("Co-occurrence, 3 species x 20,000 sites x 4", (cases.cooccurring, 20_000), None, "linear"),
    *(
        (
            f"False positives, 5,000 sites x 6{text}",
            (cases.false_positives, 5000, confirmed),
            ("unmarked occuFP", "occuFP", cases.recordings, 5000, confirmed),
            "10 times",
        )
        for text, confirmed in (("", 0.0), (", some certain", 0.2))
    ),
    *(
        (
            f"A million camera records, {name}",
            (cases.cameras, file),
            ("pandas read_csv", None, cases.cameras, file, False),
            "3 s",
        )
        for name, file in (("from_records", "records"), ("Camtrap DP", "observations"))
    ),
    ("Exact power curve, 37 points", (cases.power_curve,), None, "2.5 s, 1 GB"),
    ("Power, 500 sites x 10, 50,000 simulations", (cases.simulated_power, 50_000), None, "5 s"),
    (
        "Tenfold: summary, 10,000 trials, cumulative",
        (cases.summary, 10_000, "cumulative"),
        None,
        "",
    ),
    ("Tenfold: random intercepts, 10,000 x 100", (cases.sequential, 10_000, "random"), None, ""),
    (
        "Tenfold: common intercept, 10 million trials",
        (cases.sequential, 100_000, "common"),
        None,
        "",
    ),
    ("Tenfold: exact Wilcoxon, n = 10,000", (cases.wilcoxon, 10_000), None, ""),
    ("Tenfold: exact runs, n = 1,000,000", (cases.runs, 1_000_000), None, ""),
    ("Tenfold: a million permutations", (cases.permutations, 1_000_000), None, ""),
    (
        "Tenfold: occupancy, a million sites x 5",
        (cases.regression, 1_000_000),
        None,
        "12 times that of 100,000",
    ),
    ("Tenfold: power, 500,000 simulations", (cases.simulated_power, 500_000), None, ""),
]
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "subject"}}
URAI = waits.file_summary, "urai_motion_rt", "last", CLUSTERED
WAITS = [
    *[("Summary of Urai, clustered by subject", URAI, "2 s")] * SHARED.exists(),
    *[("Summaries of twelve species at 373 sites", (waits.community,), "8 s")] * SHARED.exists(),
    ("Paired two-sample summary, 267 plots", (waits.paired,), "1 s"),
    ("Summary, 200 levels of five trials", (waits.sparse_factor, "sequences"), "20 s"),
    ("Summary, 200 levels of three sites", (waits.sparse_factor, "occupancy"), "20 s"),
    ("Occupancy summary, `Exponential()`, 60 sites x 30", (waits.fading_summary,), "8 s"),
    ("Goodness of fit, 2,000 sites x 100 with weights", (waits.survey_goodness,), "30 s"),
    ("Goodness of fit, 10,000 sequences of 10", (waits.panel_goodness,), "30 s"),
    ("`required_trials(0, 0.3)`", (waits.required_trials,), "5 s"),
]
ROWS = [(name, call, None, target) for name, call, target in WAITS] + ROWS


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def row(name, call, peer, target):
    seconds, peak, value = in_python(*call)
    beside = ratio = ""
    if peer and (not peer[1] or shutil.which("Rscript")):
        once = peer[2] is cases.mannwhitneyu  # SciPy keeps its table for a second call
        found = in_r(*peer[1:]) if peer[1] else in_python(*peer[2:], once=once)
        theirs, their_peak, their_value = found
        # Both must have solved the same problem, up to Laplace's or the permutations' error.
        same = value is None or abs(value - their_value) < 0.01 + 1e-4 * abs(value)
        assert same, (name, value, their_value)
        beside = f"{peer[0]}: {duration(theirs)}" + (
            f", {their_peak:,.0f} MB" if their_peak else ""
        )
        ratio = f"{theirs / seconds:,.{1 + (theirs < seconds)}f}"
    return [name, duration(seconds), f"{peak:,.0f} MB", beside, ratio, target]


def import_time():
    code = "import time, statsmodels.api; t = time.time(); import occupancy; print(time.time() - t)"
    with tempfile.TemporaryDirectory() as folder:  # compiled, as in an installed copy
        env = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", code]
        return min(float(subprocess.check_output(command, env=env)) for _ in range(3))


def files(names, schemes):
    """Tabulate the seconds of the public files' default summaries."""
    rows = [
        [name, *(f"{in_python(waits.file_summary, name, w, once=True)[0]:.1f}" for w in schemes)]
        for name in names
    ]
    return table(["Data", *(f"`{cases.WEIGHTS.get(w)!r}`" for w in schemes)], rows)


def main(text=""):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rows = [row(*entry) for entry in ROWS if text in entry[0]]
    if text in "Import":
        rows.append(["Import, after statsmodels", duration(import_time()), "", "", "", "0.2 s"])
    print(table(["Task", "Time", "Peak memory", "Peer", "Speed-up", "Target"], rows))
    if SHARED.exists() and text in "Files":
        print("", files(waits.SEQUENCES, list(cases.WEIGHTS)), sep="\n")
        print("", files(waits.SURVEYS, [None, *cases.WEIGHTS]), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
