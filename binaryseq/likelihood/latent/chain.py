"""Summing unseen responses out of a likelihood, by the forward-backward recursion (Rabiner 1989).

Bit i of a state is the i-th latest unseen response. A *chain* of trials is cut into stretches
within which the state is constant. Each stretch opens with a missed trial, except that the first
may open with a draw from the steady state. With P the transitions at a stretch's opening, and f
the chance in each state of the responses that were seen in it,

    alpha[j] = (alpha[j - 1] P[j]) * f[j],    L = sum(alpha[last]).

Arrays are (size, [k,] states, cells or stretches), with the stretches in `Cells.order`.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import inverted
from binaryseq.series import LOGIT
from binaryseq.tables import members_of

# The logit of an unseen response is held within this, so that every state stays possible.
CERTAIN = 40.0
# Trials times states, in one data set.
STATE_LIMIT = 40_000_000


def state_responses(depth: int) -> Array:
    """Give the (states, depth) centred response that each bit of a state stands for."""
    return (np.arange(2**depth)[:, None] >> np.arange(depth) & 1) - 0.5


def state_fillings(depth: int, count: Array) -> Array:
    """Find each state's filling at trials that follow `count` unseen ones, as (states, trials).

    Filling f writes bit ``j % depth`` of f at the j-th unseen trial. The latest unseen trials then
    have a bit each, and older ones repeat them, so one history for each filling serves all trials.
    """
    states, places = np.arange(2**depth)[:, None], np.arange(depth)
    turned = sum((states >> i & 1) << (places - 1 - i) % depth for i in range(depth))
    return np.asarray(turned)[:, count % depth]


@dataclass(frozen=True, eq=False)
class Cells:
    """The trials whose history is in doubt, in order, with a head before each stretch of them."""

    chain: Array  # for each cell
    trial: Array
    seen: Array  # which cells have a response; the others are heads
    steady: bool = True  # whether a chain's first head is the steady state, or a missed trial

    @cached_property
    def heads(self) -> Array:
        return np.flatnonzero(~self.seen)

    @cached_property
    def firsts(self) -> Array:
        """Each chain's first stretch."""
        return np.flatnonzero(np.diff(self.chain[self.heads], prepend=-1))

    @cached_property
    def _ranks(self) -> list[Array]:
        return members_of(np.arange(len(self.heads)) - self.firsts[self.chain[self.heads]])

    @cached_property
    def order(self) -> Array:
        """The chains' first stretches, then their second ones, and so on."""
        return np.concatenate(self._ranks)

    @cached_property
    def place(self) -> Array:
        """Where each stretch lies in that order."""
        return np.argsort(self.order)

    @cached_property
    def steps(self) -> list[tuple[slice, Array]]:
        """Where the stretches of each rank lie in it, and where those before them do."""
        places = ((self.place[at], self.place[at - 1]) for at in self._ranks)
        return [(slice(own[0], own[-1] + 1), earlier) for own, earlier in places]


def _pushed(miss: Array, hit: Array) -> Array:
    """Move weights on each state's next miss and next hit to the states that these lead to."""
    half, moved = miss.shape[-2] // 2, np.empty(miss.shape)
    moved[..., 0::2, :] = miss[..., :half, :] + miss[..., half:, :]
    moved[..., 1::2, :] = hit[..., :half, :] + hit[..., half:, :]
    return moved


def _ahead(values: Array) -> tuple[Array, Array]:
    """Give the values at the state after a miss, and at the state after a hit."""
    after = 2 * np.arange(values.shape[-2]) % values.shape[-2]
    return values.take(after, axis=-2), values.take(after + 1, axis=-2)


def steady_state(eta: Array) -> tuple[Array, Array]:
    """Give each chain's steady state, and the (size, chains, states, states) inverse behind it.

    With P the transitions and c any constant, ``pi (I - P + c) = c``. The diagonal is summed from
    the rest of its row and c is of its size, so that a chain which hardly moves loses no digits.
    """
    shape = eta.shape
    eta, states = np.clip(eta, -CERTAIN, CERTAIN).swapaxes(-1, -2), np.arange(eta.shape[-2])
    if (eta == eta[..., :1, :]).all():  # as without covariates
        eta = eta[..., :1, :]
    system = np.zeros((*eta.shape, len(states)))
    system[..., states, 2 * states % len(states)] = -special.expit(-eta)
    system[..., states, 2 * states % len(states) + 1] = -special.expit(eta)
    system[..., states, states] = 0.0
    leaving = -system.sum(axis=-1)
    constant = leaving.mean(axis=-1, keepdims=True)
    system[..., states, states] = leaving + 1e-13 * constant
    inverse = inverted(system + constant[..., None])
    steady = np.maximum(inverse.sum(axis=-2) * constant, 1e-100)
    steady /= steady.sum(axis=-1, keepdims=True)
    return np.broadcast_to(steady.swapaxes(-1, -2), shape), inverse


def _outer(left: Array, right: Array, weights: Array) -> Array:
    shape = *left.shape[:2], math.prod(left.shape[2:])
    return (left * weights[:, None]).reshape(shape) @ right.reshape(shape).swapaxes(1, 2)


class Chain:
    """The log-likelihood `value` of each chain's cells, and its `slopes`."""

    def __init__(self, cells: Cells, design: Array, eta: Array, y: Array) -> None:
        self.cells, self.design, heads = cells, design, cells.heads
        order, opens = cells.order, heads[cells.order]
        values, residual, variance = LOGIT.trials(eta, y)
        self.logs = values * cells.seen
        self.residual, self.variance = residual * cells.seen, variance * cells.seen
        logs = np.add.reduceat(self.logs, heads, axis=-1).take(order, axis=-1)
        top = logs.max(axis=1)
        self.fit = np.exp(np.maximum(logs - top[:, None], -100.0))
        scores = np.add.reduceat(design * self.residual[:, None], heads, axis=-1)
        self.scores, self.opening = scores.take(order, axis=-1), design.take(opens, axis=-1)
        opening_eta = np.clip(eta.take(opens, axis=-1), -CERTAIN, CERTAIN)
        self.p, self.q = special.expit(opening_eta), special.expit(-opening_eta)

        # The chances of the states, with their slopes: before each head, after it, and at the end.
        self.before, self.after, end = np.empty((3, *logs.shape))
        self.before_slope, self.after_slope, end_slope = np.empty((3, *self.scores.shape))
        for rank, (at, earlier) in enumerate(cells.steps):
            p, q = self.p[..., at], self.q[..., at]
            if rank:
                before, slope = end.take(earlier, axis=-1), end_slope.take(earlier, axis=-1)
            elif cells.steady:
                before, self.inverse = steady_state(opening_eta[..., at])
            else:  # nothing depends on the state yet, so any chances will do
                before, slope = np.full(p.shape, 1 / p.shape[1]), np.zeros((1, 1, 1, 1))
            shift = (before * p * q)[:, None] * self.opening[..., at]
            if rank or not cells.steady:
                after = _pushed(before * q, before * p)
                after_slope = _pushed(slope * q[:, None] - shift, slope * p[:, None] + shift)
            else:
                moved = _pushed(-shift, shift).transpose(0, 3, 1, 2) @ self.inverse
                after, after_slope = before, (slope := moved.transpose(0, 2, 3, 1))
            mass = (after * self.fit[..., at]).sum(axis=1)
            top[:, at] += np.log(mass)
            self.fit[..., at] = fit = self.fit[..., at] / mass[:, None]
            end[..., at] = after * fit
            grown = after_slope + after[:, None] * self.scores[..., at]
            end_slope[..., at] = grown * fit[:, None]
            self.before[..., at], self.before_slope[..., at] = before, slope
            self.after[..., at], self.after_slope[..., at] = after, after_slope
        self.value = np.add.reduceat(top.take(cells.place, axis=-1), cells.firsts, axis=-1)
        lasts = cells.place[np.append(cells.firsts[1:], len(heads)) - 1]
        self.slopes = end_slope.take(lasts, axis=-1).sum(axis=2)

    def filtered(self) -> tuple[Array, Array]:
        """Give the states' chances at each cell from the earlier cells alone, and their slopes."""
        cells, stretch = self.cells, np.cumsum(~self.cells.seen) - 1

        def earlier(values: Array) -> Array:
            sums = np.cumsum(values, axis=-1) - values
            return sums - sums[..., cells.heads[stretch]]

        def opening(before: Array, after: Array) -> Array:
            at = cells.place[stretch]
            return np.where(cells.seen, after[..., at], before[..., at])

        logs, prior = earlier(self.logs), opening(self.before, self.after)
        fit = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -100.0))
        fit /= (prior * fit).sum(axis=1, keepdims=True)
        slopes = prior[:, None] * earlier(self.design * self.residual[:, None])
        slopes = (slopes + opening(self.before_slope, self.after_slope)) * fit[:, None]
        chances = prior * fit
        return chances, slopes - chances[:, None] * slopes.sum(axis=2, keepdims=True)

    def weighed(self, weights: Array) -> tuple[Array, Array]:
        """Sum minus the chains' Hessians with these weights; also give each cell's residual."""
        cells = self.cells
        opens, firsts = cells.heads[cells.order], cells.steps[0][0]
        # The slope of the likelihood in each state's chance after a head, and in a hit at it.
        worth, gain = self.fit.copy(), np.empty(self.fit.shape)
        for at, earlier in cells.steps[:0:-1]:
            miss, hit = _ahead(worth[..., at])
            worth[..., earlier] *= self.q[..., at] * miss + self.p[..., at] * hit
            gain[..., at] = hit - miss
        lasting = worth[..., firsts]
        if cells.steady:
            lasting = (self.inverse @ lasting.swapaxes(1, 2)[..., None])[..., 0].swapaxes(1, 2)
        miss, hit = _ahead(lasting)
        gain[..., firsts] = hit - miss

        by_stretch = weights.take(cells.chain[opens], axis=-1)[:, None]
        worth *= by_stretch
        gain *= by_stretch * self.p * self.q
        posterior = worth * self.after
        by_cell = posterior.take(cells.place[np.cumsum(~cells.seen) - 1], axis=-1)
        residuals, variance = by_cell * self.residual, by_cell * self.variance
        residuals[..., opens] = gain * self.before
        variance[..., opens] = gain * self.before * (self.p - self.q)
        cross = _outer(self.after_slope, self.scores, worth)
        cross += _outer(self.before_slope, self.opening, gain)
        information = _outer(self.design, self.design, variance) - cross - cross.swapaxes(1, 2)
        information -= _outer(self.scores, self.scores, posterior)
        return information + _outer(self.slopes, self.slopes, weights), residuals
