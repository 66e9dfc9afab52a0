"""What the calibration studies share."""

import argparse
import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from binaryseq import InferenceWarning
from binaryseq.inference.reference import rejects, replicate

ALPHA = 0.05
SIDES = ("two-sided", "greater", "less")


def decisions(tester, requests, rng, first_batch=None):
    """Decide several tests of the model's null on one set of resamples, (tests, SIDES).

    The decisions are those of the public tests. With `first_batch`, drawing stops once the
    resamples so far leave no test able to reject.
    """
    model = tester.model
    null = model._default_null()
    observed = tester.comparison(null)
    result, waiting = np.zeros((len(requests), 3), dtype=bool), []
    for row, request in enumerate(requests):
        if tester._obstacle(null, observed, request) is not None:
            continue
        statistic = tester._statistic(observed, request)
        if statistic.blind[0] or (statistic.value[0] < 0 and request.rule == "standard"):
            continue
        chosen = model._reference(observed, request)
        if chosen is None:
            pvalues = [
                replace(request, alternative=s).asymptotic_pvalue(statistic, 1) for s in SIDES
            ]
            result[row] = rejects(np.ravel(pvalues), ALPHA)
        else:
            reference = chosen
            waiting.append(row)
    if not waiting:
        return result

    def measure(batch):
        return np.stack([requests[row].measure(batch)[:, [0, -1]] for row in waiting], axis=1)

    exact, seen, drawn, done = reference.method == "exact", measure(observed), [], 0
    while done < reference.total:
        size = reference.total if exact or not first_batch else max(first_batch, done)
        size = min(size, reference.total - done)
        drawn.append(
            replicate(observed, replace(reference, total=size), measure, rng=rng, n_jobs=1)
        )
        done += size
        null = np.concatenate(drawn)
        pvalues = np.array(
            [
                [
                    replace(requests[row], alternative=side).resampled_pvalue(
                        seen[:, j], null[:, j], 1, exact
                    )[0]
                    for side in SIDES
                ]
                for j, row in enumerate(waiting)
            ]
        )
        # The smallest p-values that the remaining resamples could bring about.
        pvalues *= (len(null) + 1) / (len(null) + 1 + reference.total - done)
        if not rejects(pvalues, ALPHA).any():
            break
    result[waiting] = rejects(pvalues, ALPHA)
    return result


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
