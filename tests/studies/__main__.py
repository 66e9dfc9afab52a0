"""Run every study, and write the results file and the manual's tables and plots from it.

On a clean checkout, a run that was stopped resumes from build/validation.
"""

import argparse
import sys
import time
from functools import partial

from joblib import Parallel, delayed

from tests.data import ROOT
from tests.studies import report, rule, starts

parser = argparse.ArgumentParser(prog="python -m tests.studies", description=__doc__)
parser.add_argument("--jobs", type=int, default=-1, help="workers; by default one for each core")
parser.add_argument("--quick", action="store_true", help="use few data sets, and write nothing")
parser.add_argument("--only", nargs="+", help="run the cells with any such text in their line")
parser.add_argument("--update", action="store_true", help="put those cells in the results file")
parser.add_argument("--report", action="store_true", help="only write the manual from the file")
options = parser.parse_args()
whole = not (options.quick or options.only)
if options.update and (options.quick or not options.only):
    parser.error("--update needs --only, and a full run of those cells")

if options.report:
    lines = report.load()["cells"]
else:
    texts = options.only or [""]
    wanted = [(s, c) for s, c in rule.CASES if any(text in f"{s}: {c.name}" for text in texts)]
    if not wanted:
        parser.error(f"no cell has {options.only!r} in its line")
    commit, began, lines = rule.commit(), time.monotonic(), []
    run = partial(rule.outcome, quick=options.quick)
    if whole and not commit.endswith("+"):
        run = partial(rule.resumed, folder=ROOT / "build" / "validation" / commit)
    workers = Parallel(options.jobs, batch_size=1, return_as="generator_unordered")
    for line in workers(delayed(run)(*pair) for pair in wanted):
        lines.append(line)
        print(f"{len(lines)}/{len(wanted)} {report.described(line)}", flush=True)
    if whole:
        report.save(commit, lines, Parallel(options.jobs)(map(delayed(starts.run), starts.CELLS)))
    elif options.update:
        report.update(commit, lines)
    print(f"{(time.monotonic() - began) / 60:.1f} minutes")

if whole or options.update:
    report.write(report.load())
sys.exit("\n".join(report.described(line) for line in lines if rule.failures(line)) or None)
