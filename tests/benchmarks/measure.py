"""Timing one piece of work in a fresh process."""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from binaryseq import InferenceWarning


def _timed(once, make, *arguments):
    warnings.simplefilter("ignore", InferenceWarning)
    work, times = make(*arguments), []
    # A first run also pays for fresh memory, so work of a second or two gets three.
    while len(times) < (1 if once else 200) and sum(times) < (1.5 if len(times) > 2 else 4):
        start = time.process_time()
        value = work()
        times.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    return sorted(times)[(len(times) - 1) // 2], peak, value if isinstance(value, float) else None


def in_python(*call, once=False):
    """Give the median CPU seconds, the process's peak megabytes, and the value computed."""
    # A worker forked from a server starts without this process's high-water mark.
    context = get_context("forkserver")
    context.set_forkserver_preload(["tests.benchmarks.waits"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_timed, once, *call).result()


def in_r(mode, make, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        make(*arguments).to_csv(Path(folder, "data.csv"), index=False)
        output = subprocess.check_output(
            ["Rscript", Path(__file__).with_name("peers.R"), mode, Path(folder, "data.csv")]
        )
    seconds, llf = map(float, output.split()[-2:])
    return seconds, None, llf
