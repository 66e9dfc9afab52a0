"""The two-sample summary: what an ecologist would paste in a report."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from binaryseq.basics import Array, InferenceWarning
from binaryseq.inference.testing import Coefficients, Request
from binaryseq.report import Summary, Table, interval_heads, number, probability
from occupancy.twosample.inputs import Spec
from occupancy.twosample.pairs import EQUAL
from occupancy.twosample.rates import TESTS

_NAMES = {
    "wald": "Wald",
    "lr": "Likelihood ratio",
    "score_expected": "Score, expected (default)",
    "score_observed": "Score, observed",
    "score_modified": "Score, modified rule",
}


def two_sample_summary(
    spec: Spec, source: Coefficients, facts: Table, names: list[str], alpha: float
) -> Summary:
    rows, methods = [], dict[str, list[str]]()
    labels = [f"{names[0]} - {names[2]}", *names]
    for name, contrast in zip(labels, np.vstack([EQUAL.matrix, np.eye(4)]), strict=True):
        value, error = source.fitted.coefficient(contrast)
        lower, upper, method = source.interval(contrast, alpha)
        rows.append([name, *map(number, (value, error, lower, upper))])
        methods.setdefault(method, []).append(name)
    header = ["", "estimate", "std err", *interval_heads(alpha)]
    parts = [Table(header, rows, "lrrrr"), _samples(spec), facts]
    notes = [f"{', '.join(group)} - interval: {how}." for how, group in methods.items() if how]
    if not source.fitted.restriction:
        tests, more = source.remember(lambda: _tests(source, alpha), "tests", alpha)
        null = f"{names[0]} = {names[2]}"
        header = [f"Test of {null}", "statistic", "p-value", "from", f"at {alpha:g}"]
        tests = sorted(tests, key=lambda row: row[0] != _NAMES["score_expected"])
        parts = [_headline(null, tests[0], rows[0], alpha), *parts, Table(header, tests, "lrrll")]
        notes += more
    return Summary("Two-sample occupancy", parts, notes)


def _headline(null: str, test: list[str], difference: list[str], alpha: float) -> Table:
    """Give the default test and the difference, from their rows."""
    _, _, pvalue, _, verdict = test
    name, value, _, lower, upper = difference
    outcome = f"p {'= ' * ('<' not in pvalue)}{pvalue} by the score test; {verdict} at {alpha:g}"
    interval = f"{value}, {100 * (1 - alpha):g}% interval {lower} to {upper}"
    rows = [
        [null, verdict if pvalue == "-" else outcome],
        [name, value if lower == "-" else interval],
    ]
    return Table(None, rows, "ll")


def _samples(spec: Spec) -> Table:
    def span(visits: Array) -> str:
        return f"{visits[0]}" if len(visits) == 1 else f"{visits[0]}-{visits[-1]}"

    rows, sites, detected = [], spec.sites.sum(axis=1), spec.detected.sum(axis=1)
    for j, label in enumerate(spec.labels):
        counts = f"{detected[j]:,}", f"{spec.detections[j]:,}", number(detected[j] / sites[j])
        rows.append([str(label), f"{sites[j]:,}", span(spec.visits[spec.sites[j] > 0]), *counts])
    header = [spec.factor, "sites", "visits", "detected", "detections", "naive psi"]
    return Table(header, rows, "lrrrrr")


def _tests(source: Coefficients, alpha: float) -> tuple[list[list[str]], list[str]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InferenceWarning)  # their text is among the notes
        options: dict[str, Any] = {
            "alpha": alpha,
            "n_resamples": source.policy.draws(Request.n_resamples),
        }
        tests = {key: source.test(EQUAL, replace(TESTS[key], **options)) for key in _NAMES}
    rows = []
    for key, test in tests.items():
        how = "simulation" if test.method == "resample" else test.source.partition(" over")[0]
        pvalue, how = ("negative", "its rule") if test.negative else (probability(test.pvalue), how)
        verdict = "undefined" if test.reason else "rejected" if test.reject else "not rejected"
        rows.append([_NAMES[key], number(test.statistic), pvalue, how, verdict])
    default, observed = tests["score_expected"], tests["score_observed"]
    modified = tests["score_modified"]
    notes = [f"Undefined: {test.reason}." for test in tests.values() if test.reason]
    notes += [note for note in observed.notes if not note.startswith("The variance is that")]
    if observed.statistic < 0:
        notes.append("The modified rule counts a negative statistic against the null.")
    if source.fitted.units:
        notes.append(
            "The modified rule is the published one, which takes the samples as independent."
        )
    elif modified.reject and not default.reject:
        notes.append(
            "The modified rule rejects and the default test does not. The rule's true size at the "
            f"fitted null is {modified.size:.1%}, against a nominal {100 * alpha:g}%."
        )
    return rows, list(dict.fromkeys(notes))
