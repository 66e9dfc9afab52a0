"""Rerun every study, and write the results file and the manual's tables and plots from it.

It resumes from build/validation, for as long as the code is unchanged.
"""

import argparse
import sys

from joblib import Parallel, delayed

from tests.studies import report, rule, starts

parser = argparse.ArgumentParser(prog="python -m tests.studies", description=__doc__)
parser.add_argument("--jobs", type=int, default=-1, help="workers; by default one for each core")
parser.add_argument("--only", help="run the cells with this text in their line, and write nothing")
parser.add_argument("--keep", action="store_true", help="keep the file's cells of unchanged code")
parser.add_argument("--finished", action="store_true", help="run no cell; add the finished ones")
parser.add_argument("--report", action="store_true", help="only write the manual from the file")
options = parser.parse_args()

if not options.report:
    wanted = [(s, c) for s, c in rule.CASES if (options.only or "") in f"{s}: {c.name}"]
    if not wanted:
        parser.error(f"no cell has {options.only!r} in its line")
    lines = {line["cell"]: line for line in report.load()["cells"] if not options.only}
    if options.keep:
        current = {name for name, line in lines.items() if rule.current(line)}
        wanted = [(s, c) for s, c in wanted if c.name not in current]
    if options.finished:
        wanted = [pair for pair in wanted if rule.finished(*pair)]
    workers = Parallel(options.jobs, batch_size=1, return_as="generator_unordered")
    for done, line in enumerate(workers(delayed(rule.outcome)(*pair) for pair in wanted), 1):
        lines[line["cell"]] = line
        print(f"{done}/{len(wanted)} {report.described(line)}", flush=True)
    if options.only:
        sys.exit(any(map(rule.failures, lines.values())))
    report.save(lines, Parallel(options.jobs)(map(delayed(rule.estimates), starts.CELLS)))

results = report.load()
report.write(results)
failed = [report.described(line) for line in results["cells"] if rule.failures(line)]
left = [f"{key}: {name}" for key in ("not run", "from earlier code") for name in results[key]]
sys.exit("\n".join(failed + left) or None)
