"""Clusters of a likelihood's units, and what their variation can and cannot measure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.frames import constant_within, group_codes, key_columns
from binaryseq.inference.fitting.likelihood import Likelihood, totals


class Units(NamedTuple):
    """What a likelihood sums over: trials, sequences or sites.

    `rows` has the unit of each input row, or -1. `independent` numbers the units' own clusters.
    """

    rows: Array
    labels: pd.Index
    independent: Array

    def clusters(self, frame: pd.DataFrame, groups: Any) -> Array:
        """Number each unit's cluster from the user's column or array; None gives their own."""
        if groups is None:
            return self.independent
        groups = list(groups.T) if isinstance(groups, np.ndarray) and groups.ndim == 2 else groups
        key, *more = key_columns(frame, groups, "cov_kwds groups")
        if more:
            raise ValueError(
                f"cov_kwds groups has {len(more) + 1} columns, and two-way clustering is not "
                "available. If one is nested in the other, pass the outer one alone; to make a "
                "cluster of each combination, pass data.groupby([...]).ngroup()"
            )
        by_row, _ = group_codes([key[self.rows >= 0]], "cov_kwds groups")
        codes, split = constant_within(by_row, self.rows[self.rows >= 0])
        if len(split):
            raise ValueError(
                f"cov_kwds groups: {show(key.name)} varies within {listing(self.labels[split])}; "
                "each cluster must hold whole sites or sequences"
            )
        return codes


@dataclass(frozen=True, eq=False)
class Clusters:
    """The cluster of each unit of the likelihood, and a small-sample factor for the sandwich.

    If they are `few`, intervals and reported p-values treat them as independent units.
    """

    codes: Array
    correction: float
    few: bool = False

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def total(self, scores: Array) -> Array:
        """Sum (size, units, m) scores to (size, clusters, m)."""
        return totals(scores.swapaxes(0, 1), self.codes).swapaxes(0, 1)

    def lone_directions(self, likelihood: Likelihood, point: Array, root: Array) -> Array:
        """Find, in the span of `root`, the directions that a single cluster informs.

        The fit makes that cluster's score 0, so the sandwich misses its error altogether. In such
        a direction every other cluster's score is 0 at any parameters, so random ones are tried
        until more of them rule nothing further out.
        """
        k, rng, sums = root.shape[1], np.random.default_rng(0), list[Array]()
        found, before = root[:, :0], -1
        lower, upper = likelihood.bounds or (-np.inf, np.inf)
        while k and found.shape[1] != before:
            before = found.shape[1]
            for _ in range(len(sums) or k // self.count + 2):
                step = root @ rng.normal(size=k)
                step *= min(1.0, 0.3 / np.abs(step).max())
                moved = np.clip(point + step, (point + lower) / 2, (point + upper) / 2)
                sums.append(self.total(likelihood.contributions(moved[None])[1] @ root)[0])
            white, sizes, axes = np.linalg.svd(np.vstack(sums), full_matrices=False)
            rank = np.count_nonzero(sizes > 1e-10 * sizes[0])
            white = white[:, :rank].reshape(len(sums), self.count, rank).transpose(1, 0, 2)
            parts = [np.zeros((rank, 0))]
            for own in white[(white**2).sum(axis=(1, 2)) > 1 - 1e-8]:
                _, leverage, directions = np.linalg.svd(own, full_matrices=False)
                parts.append(directions[leverage > 1 - 1e-8].T)
            found = root @ (axes[:rank].T / sizes[:rank]) @ np.hstack(parts)
        return found / np.linalg.norm(found, axis=0)

    def worst_design_effect(self, influence: Array) -> float:
        """Give the inflation of variance if units of these sizes moved as one in each cluster."""
        sums = np.bincount(self.codes, np.abs(influence))
        return max(float(sums @ sums) / (float(influence @ influence) + 1e-300), 1.0)
