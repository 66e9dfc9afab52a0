"""What the calibration studies share."""

import argparse
import json
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from binaryseq import InferenceWarning

ALPHA = 0.05
SIDES = ("two-sided", "greater", "less")


def decisions(tests, rng, n_resamples=39, **options):
    """Run some of a fit's public tests on each side, (tests, SIDES). The sides share resamples."""
    options |= {"n_resamples": n_resamples, "rng": int(rng.integers(2**32))}
    return [[test(alternative=side, **options).reject for side in SIDES] for test in tests]


def occupancy_tests(res):
    """Give the Wald, LR, expected score and observed score tests."""
    return [
        res.wald_test,
        res.lr_test,
        res.score_test,
        partial(res.score_test, information="observed"),
    ]


def misses(ends, truth):
    """Whether an interval leaves the truth out. One that cannot be given does not."""
    lower, upper = ends
    return bool(lower > truth or upper < truth)


def stream(cell, purpose=""):
    """Give a cell random numbers of its own."""
    return np.random.default_rng(zlib.crc32(f"{tuple(cell)}{purpose}".encode()))


def percent(*shares):
    return " / ".join("-" if share is None else f"{100 * share:.1f}" for share in shares)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _cell(run, cell, datasets, cache):
    path = cache and cache / f"{'_'.join(map(str, cell))}_{datasets}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InferenceWarning)
        result = run(cell, datasets)
    if path:
        path.write_text(json.dumps(result))
    return result


def main(description, cells, run, report):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--datasets", type=int, default=2000, help="data sets in each cell")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a folder for finished cells, to resume from")
    parser.add_argument("--only", default="", help="run the cells whose description has this text")
    options = parser.parse_args()
    cells = [cell for cell in cells if options.only in " ".join(map(str, cell))]
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    results = Parallel(options.jobs, batch_size=1)(
        delayed(_cell)(run, cell, options.datasets, options.cache) for cell in cells
    )
    print(report(cells, results))
