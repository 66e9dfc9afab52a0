"""The global maximum of two samples that share one psi. It can have two modes.

Each sample's profile likelihood over psi is tabulated once. Adding two rows of the table gives a
pair's candidate modes, and a few Newton steps finish each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binaryseq.basics import Array
from occupancy.twosample.totals import Totals, powers

PSI_STEPS = np.linspace(0.0, 1.0, 33)
P_STEPS = np.linspace(0.0, 1.0, 48)
# A lesser peak of the table is followed up if it is within this of the highest.
RIVAL = 1.5
ROWS = 64


@dataclass(frozen=True, eq=False)
class Profiles:
    """For each sample and each `psi` of a grid, the best `p` and the log-likelihood there."""

    psi: Array
    p: Array
    value: Array

    @classmethod
    def of(cls, totals: Totals) -> Profiles:
        # No estimate of psi is below the naive one, and p lies between the rate of detection at
        # all sites and the rate at sites with a detection.
        s, d = np.maximum(totals.detected, 0.5), np.maximum(totals.detections, 0.5)
        angle = np.arcsin(np.sqrt((s / (s + totals.zeros.sum(axis=1) + 0.5)).min()))
        psi = np.sin(angle + (np.pi / 2 - angle) * PSI_STEPS) ** 2
        low = np.log((d / (totals.misses + totals.zeros @ totals.visits + 0.1)).min()) - 0.1
        high = np.log((d / (totals.misses + 0.1)).max()) + 0.1
        logit = low + (high - low) * P_STEPS
        q = 1 / (1 + np.exp(logit))
        none = (1 - psi)[:, None, None] + psi[:, None, None] * powers(q, totals.visits)
        terms: Array = np.empty((len(psi), len(q), 2 + len(totals.visits)))
        terms[..., 1] = np.log(q)
        terms[..., 0], terms[..., 2:] = terms[0, :, 1] + logit, np.log(none + 1e-300)
        terms = terms.reshape(len(psi) * len(q), -1).T
        counts = np.column_stack([totals.detections, totals.misses, totals.zeros])

        place, value = np.empty((2, len(counts) * len(psi)))
        for first in range(0, len(counts), ROWS):
            surface = (counts[first : first + ROWS] @ terms).reshape(-1, len(q))
            span = slice(first * len(psi), first * len(psi) + len(surface))
            rows, best = np.arange(len(surface)), surface.argmax(axis=1)
            place[span], value[span] = _summit(surface, rows, best)
        p = 1 / (1 + np.exp(-low - (high - low) * P_STEPS[1] * place.reshape(-1, len(psi))))
        return cls(psi, p, value.reshape(p.shape) + totals.detected[:, None] * np.log(psi))

    @cached_property
    def jumps(self) -> Array:
        """Where p leaps to another mode between two values of psi. Each side may hide a peak."""
        return (self.p[:, :-1] > 2 * self.p[:, 1:]) | (self.p[:, :-1] > self.p[:, 1:] + 0.2)

    def candidates(self, pairs: Array) -> tuple[Array, Array, Array]:
        """Give starts for (2, size) pairs of rows: whose each is, its psi, and its (2, ...) p.

        The first `size` starts are each pair's best.
        """
        joint = self.value[pairs[0]] + self.value[pairs[1]]
        owner, best = np.arange(len(joint)), joint.argmax(axis=1)
        rising = joint[:, 1:] > joint[:, :-1]
        peaks = joint > joint[owner, best, None] - RIVAL
        jumps = self.jumps[pairs[0]] | self.jumps[pairs[1]]
        peaks[:, 1:] &= rising | jumps
        peaks[:, :-1] &= ~rising | jumps
        peaks[owner, best] = False
        others, their = np.divmod(np.flatnonzero(peaks), joint.shape[1])
        owner, best = np.concatenate([owner, others]), np.concatenate([best, their])
        beside = jumps[owner, np.maximum(best - 1, 0)]
        beside |= jumps[owner, np.minimum(best, jumps.shape[1] - 1)]
        place = best.astype(float)
        place[~beside] = _summit(joint, owner[~beside], best[~beside])[0]
        left = np.minimum(place.astype(int), len(self.psi) - 2)
        share, rows = place - left, pairs[:, owner]
        below, above = self.p[rows, left], self.p[rows, left + 1]
        psi = self.psi[left] + share * np.diff(self.psi)[left]
        return owner, psi, below + share * (above - below)


def _summit(table: Array, rows: Array, best: Array) -> tuple[Array, Array]:
    """Refine the position and height of a row's peak with a parabola."""
    inside = (best > 0) & (best < table.shape[1] - 1)
    flat, at = table.ravel(), rows * table.shape[1] + best
    top = flat[at]
    fall_left, fall_right = top - flat[at - inside], top - flat[at + inside]
    shift = (fall_left - fall_right) / (2 * (fall_left + fall_right) + 1e-300)
    return best + shift, top + shift * (fall_left - fall_right) / 4


@np.errstate(over="ignore", invalid="ignore")  # a start that overflows does not settle
def polish(totals: Totals, psi: Array, p: Array) -> tuple[Array, Array, Array]:
    """Take plain Newton steps for (2, size) totals, and say where they settled on a maximum.

    This is only a short cut: starts that do not settle are returned as they came, for the
    safeguarded optimiser.
    """
    result = [psi.copy(), p.copy()]
    settled, live = np.zeros(len(psi), dtype=bool), np.arange(len(psi))
    for _ in range(8):
        s_psi, s_p, j_psi, j_cross, j_p = totals.derivatives(psi, p)
        free = (p < 1) | (s_p < 0)
        concave = (j_p > 0) | ~free
        inverse = free / np.where(j_p > 0, j_p, np.inf)
        slope, bend = s_psi - j_cross * inverse * s_p, j_psi - j_cross * j_cross * inverse
        slope, bend = slope[0] + slope[1], bend[0] + bend[1]
        pinned = (psi == 1) & (slope >= 0)
        sound = concave[0] & concave[1] & ((bend > 1e-6) | pinned)
        step = np.minimum(np.maximum(slope / np.maximum(bend, 1e-6), -psi / 2), 1 - psi)
        move = np.minimum(np.maximum((s_p - j_cross * step) * inverse, -p / 2), 1 - p)
        size = np.abs(move) / p
        done = sound & (size[0] + size[1] + np.abs(step) < 3e-6)
        psi, p = psi + step, p + move
        # At p = 1 a single miss is impossible.
        sound &= ((p < 1) | (totals.misses == 0)).all(axis=0)
        if done.any() or not sound.all():
            result[0][live[done]], result[1][:, live[done]] = psi[done], p[:, done]
            settled[live[done]] = True
            going = np.flatnonzero(sound & ~done)
            if not len(going):
                break
            live, psi, p, totals = live[going], psi[going], p[:, going], totals[:, going]
    return result[0], result[1], settled
