"""Simulated binary series whose true values are known, to learn and to test with."""

import numpy as np
import pandas as pd
from scipy.special import expit

from binaryseq.basics import Array, Dataset, Seed, check_count, generator


def _respond(logits: Array, b: Array | float, lapse: float, rng: np.random.Generator) -> Array:
    """Draw (..., trials) responses, each of which depends on the last."""
    y, last = np.empty(logits.shape, dtype=int), np.zeros(logits.shape[:-1])
    for trial in range(logits.shape[-1]):
        chance = lapse + (1 - 2 * lapse) * expit(logits[..., trial] + b * last)
        y[..., trial] = rng.random(last.shape) < chance
        last = y[..., trial] - 0.5
    return y


def two_conditions(observers: int = 12, *, rng: Seed = None) -> Dataset:
    """Simulate observers who each judge 120 stimuli, and repeat themselves in one condition.

    The model is ``response ~ stimulus`` with ``groups="observer"`` and
    ``dependence="~ condition"``. The intercept is 0 with an SD of 0.5, and the stimulus has a slope
    of 0.6. b is 0 in the easy condition and 1 in the hard one.

    Parameters
    ----------
    observers : int
        They take the two conditions in turn.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With the columns ``observer``, ``condition``, ``trial``, ``stimulus`` and ``response``.
    """
    check_count("observers", observers, 2)
    source, hard = generator(rng), np.arange(observers) % 2
    bias, stimulus = source.normal(0, 0.5, (observers, 1)), source.choice([-1, 1], (observers, 120))
    response = _respond(bias + 0.6 * stimulus, hard, 0.0, source)
    observer, trial = np.indices(response.shape).reshape(2, -1)
    data = pd.DataFrame(
        {"observer": observer, "condition": np.where(hard, "hard", "easy")[observer]}
    )
    data = data.assign(trial=trial, stimulus=stimulus.ravel(), response=response.ravel())
    truth = {"Intercept": 0.0, "stimulus": 0.6, "b:Intercept": 0.0, "b:condition[T.hard]": 1.0}
    return Dataset(data, truth | {"sigma": 0.5})


def psychophysics(subjects: int = 12, *, rng: Seed = None) -> Dataset:
    """Simulate subjects who differ in dependence, though its mean is 0, and who lapse.

    Each has two sessions of 200 trials at six strengths of the stimulus. The model is ``response ~
    stimulus + (1 + b || subject)`` with ``groups=["subject", "session"]`` and ``lapse=True``. The
    intercept is 0 with an SD of 0.4, the slope is 1.5, b is 0 with an SD of 0.6, and the rate of
    lapses is 0.04 each way.

    Parameters
    ----------
    subjects : int
        Their number.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``subject``, ``session``, ``trial``, ``stimulus``, ``response`` and ``correct``.
    """
    check_count("subjects", subjects)
    source, shape = generator(rng), (subjects, 2, 200)
    bias, b = source.normal(0, 0.4, (subjects, 1, 1)), source.normal(0, 0.6, (subjects, 1))
    stimulus = source.choice([-3, -1, -0.3, 0.3, 1, 3], shape)
    response = _respond(bias + 1.5 * stimulus, b, 0.04, source)
    data = pd.DataFrame(
        np.indices(shape).reshape(3, -1).T + 1, columns=["subject", "session", "trial"]
    )
    data = data.assign(stimulus=stimulus.ravel(), response=response.ravel())
    data["correct"] = (response == (stimulus > 0)).ravel().astype(int)
    truth = {"Intercept": 0.0, "stimulus": 1.5, "b": 0.0, "sd(Intercept | subject)": 0.4}
    return Dataset(data, truth | {"sd(b | subject)": 0.6, "lapse": 0.04})


def pattern_pairs(pairs: int = 20, observers: int = 8, *, rng: Seed = None) -> Dataset:
    """Simulate Fidler and de Jonge's experiment, in which each pair is judged ten times.

    An observer says which of two patterns has more dots, and sees the pairs in random order. The
    model is ``response ~ 1 + (1 + b || pair) + (1 | observer:pair)`` with ``groups=["observer",
    "pair"]``. The intercept is 0, with SDs of 0.7 between pairs and 0.5 between sequences. b is 1,
    with an SD of 1 between pairs.

    Parameters
    ----------
    pairs, observers : int
        Their numbers.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``observer``, ``trial``, ``pair`` and ``response``, in the order of the trials.
    """
    check_count("observers", observers)
    check_count("pairs", pairs)
    source, shape = generator(rng), (observers, pairs, 10)
    bias = source.normal(0, 0.7, (pairs, 1)) + source.normal(0, 0.5, (observers, pairs, 1))
    response = _respond(np.broadcast_to(bias, shape), source.normal(1, 1, pairs), 0.0, source)
    shuffled = source.random((observers, 10 * pairs)).argsort().reshape(shape)
    observer, pair, _ = np.indices(shape).reshape(3, -1) + 1
    data = pd.DataFrame(
        {"observer": observer, "trial": np.sort(shuffled).ravel() + 1, "pair": pair}
    )
    data = data.assign(response=response.ravel())
    truth = {"Intercept": 0.0, "b": 1.0, "sd(Intercept | pair)": 0.7, "sd(b | pair)": 1.0}
    return Dataset(
        data.sort_values(["observer", "trial"], ignore_index=True),
        truth | {"sd(Intercept | observer:pair)": 0.5},
    )


def wet_days(days: int = 1500, *, rng: Seed = None) -> Dataset:
    """Simulate rain that follows the seasons, while no day depends on the one before.

    The logit of a wet day is ``season``, a cosine that is 1 at the new year and -1 at midsummer. So
    b is 0 in ``wet ~ season``, and without that covariate the seasons are a drift.

    Parameters
    ----------
    days : int
        They start on 1 January 2020.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``date``, ``season`` and ``wet``.
    """
    check_count("days", days)
    season = np.cos(2 * np.pi * np.arange(days) / 365.25)
    data = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=days), "season": season})
    data["wet"] = (generator(1 if rng is None else rng).logistic(size=days) < season).astype(int)
    return Dataset(data, {"Intercept": 0.0, "season": 1.0, "b": 0.0})
