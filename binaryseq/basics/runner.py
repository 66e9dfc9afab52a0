"""The one runner for simulations: chunks, workers and seeds."""

from collections.abc import Callable

import numpy as np
lazy from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects

from binaryseq.basics.dataset import generator
from binaryseq.basics.exceptions import SizeLimitError
from binaryseq.basics.options import Array, Seed, check_count
from binaryseq.basics.progress import progress_bar

type Task[T] = Callable[[range, np.random.Generator], T]
type Draw = Callable[[int, np.random.Generator], Array]

# Numbers per chunk: enough to hide Python's overhead, few enough to keep memory flat.
CHUNK = 1_000_000
# Chunks that each worker gets between two updates of the progress bar.
ROUND = 8
LIMIT = 100_000_000
# The most values that a user gets back from simulations, at eight bytes each.
SIMULATED_LIMIT = 100_000_000


def entropy(rng: Seed) -> list[int]:
    """Turn any seed into integers that can be used again. ``None`` is a fixed seed."""
    return [int(word) for word in generator(rng).integers(2**32, size=4)]


def run[T](
    task: Task[T], total: int, cost: int, rng: Seed, n_jobs: int | None, label: str
) -> list[T]:
    """Call ``task(items, generator)`` on consecutive chunks of ``range(total)``.

    `cost` is the number of array elements that one item needs. Chunks and their seeds depend
    on the problem alone, so the results are the same for any number of workers.
    """
    if total > LIMIT:
        raise SizeLimitError(f"a run is limited to {LIMIT:,} data sets; got {total:,}")
    size = max(1, CHUNK // max(cost, 1))
    chunks = [range(first, min(first + size, total)) for first in range(0, total, size)]
    seeds = np.random.SeedSequence(entropy(rng)).spawn(len(chunks))
    if len(chunks) == 1:
        return [_work(task, chunks[0], seeds[0])]

    # Not every back end can send a closure, or yield results as they come.
    task = wrap_non_picklable_objects(task, keep_wrapper=False)
    workers, results = effective_n_jobs(n_jobs), list[T]()
    step = 1 if workers == 1 else ROUND * workers
    with Parallel(n_jobs=n_jobs) as parallel, progress_bar(label, total) as bar:
        for first in range(0, len(chunks), step):
            some = range(len(chunks))[first : first + step]
            results += parallel(delayed(_work)(task, chunks[j], seeds[j]) for j in some)
            bar.update(sum(len(chunks[j]) for j in some))
    return results


def simulations(
    draw: Draw, total: int, rows: int, cost: int, rng: Seed, n_jobs: int | None
) -> Array:
    """Stack ``draw(size, generator)`` for a user who wants new data: no seed means a fresh one."""
    check_count("n_simulations", total)
    if total * rows > SIMULATED_LIMIT:
        raise SizeLimitError(
            f"simulate is limited to {SIMULATED_LIMIT:,} values, which is "
            f"{SIMULATED_LIMIT // rows:,} simulations of these {rows:,} rows; got {total:,}"
        )
    how = cost, np.random.default_rng(rng), n_jobs, "Simulating"
    return np.concatenate(run(lambda items, source: draw(len(items), source), total, *how))


def _work[T](task: Task[T], items: range, seed: np.random.SeedSequence) -> T:
    return task(items, np.random.default_rng(seed))
