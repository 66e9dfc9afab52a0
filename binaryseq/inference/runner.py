"""The one runner for simulations: chunks, workers, seeds and progress."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from binaryseq.inference.exceptions import SizeLimitError
from binaryseq.inference.options import Array, Seed, check_count

T = TypeVar("T")

# Numbers per chunk: enough to hide Python's overhead, few enough to keep memory flat.
CHUNK = 1_000_000
PROGRESS_DELAY = 2.0
LIMIT = 100_000_000


def entropy(rng: Seed) -> list[int]:
    """Turn any seed into integers that can be used again. ``None`` is a fixed seed."""
    generator = np.random.default_rng(0 if rng is None else rng)
    return [int(word) for word in generator.integers(2**32, size=4)]


def progress(description: str, total: int | None = None, unit: str = " data sets") -> Any:
    """Make a progress bar that stays hidden during a short run."""
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=unit, delay=PROGRESS_DELAY, leave=False)


def run(
    task: Callable[[range, np.random.Generator], T],
    total: int,
    *,
    cost: int,
    rng: Seed,
    n_jobs: int | None,
    description: str,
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

    from joblib import Parallel, delayed

    parts = Parallel(n_jobs=n_jobs, return_as="generator")(
        delayed(_work)(task, chunk, seed) for chunk, seed in zip(chunks, seeds, strict=True)
    )
    results = []
    with progress(description, total) as bar:
        for chunk, part in zip(chunks, parts, strict=True):
            results.append(part)
            bar.update(len(chunk))
    return results


def simulations(
    draw: Callable[[int, np.random.Generator], Array],
    total: int,
    cost: int,
    rng: Seed,
    n_jobs: int | None,
) -> Array:
    """Stack ``draw(size, generator)`` for a user who wants new data: no seed means a fresh one."""
    check_count("n_simulations", total)
    parts = run(
        lambda items, generator: draw(len(items), generator),
        total,
        cost=cost,
        rng=np.random.default_rng(rng),
        n_jobs=n_jobs,
        description="Simulating",
    )
    return np.concatenate(parts)


def _work(
    task: Callable[[range, np.random.Generator], T], items: range, seed: np.random.SeedSequence
) -> T:
    return task(items, np.random.default_rng(seed))
