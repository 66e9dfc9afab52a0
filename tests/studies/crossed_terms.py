"""Crossed random terms, which leave no units. Each data set draws its own sizes and variances."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from binaryseq import SequentialLogit
from occupancy import DynamicOccupancy, Occupancy
from tests.studies.common import COSTLY, SLOW, Case, misses, reported


def items(rng, subjects, count, repeats, sds, inverse=expit):
    """Draw subjects who meet items in their own order. b and the items' x have no mean effect.

    `sds` are those of the subjects' and the items' intercepts, and then of their b.
    """
    item = rng.permuted(np.tile(np.arange(count).repeat(repeats), (subjects, 1)), axis=1)
    level, b = (
        rng.normal(0, one, (subjects, 1)) + rng.normal(0, other, count)[item]
        for one, other in (sds[:2], sds[2:])
    )
    y, last = np.zeros(item.shape), 0.0
    for t in range(item.shape[1]):
        y[:, t] = rng.random(subjects) < inverse(level[:, t] + b[:, t] * last)
        last = y[:, t] - 0.5
    columns = {"item": item, "x": rng.normal(size=count)[item], "y": y}
    columns["subject"] = np.indices(item.shape)[0]
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def watched(rng, occupied, visits, p, sd_observer):
    """Visit (plots, years) states, with ten observers and covariates that have no effect."""
    plot, year, _ = np.indices((*occupied.shape, visits)).reshape(3, -1)
    observer = rng.integers(10, size=len(plot))
    chance = expit(np.log(p / (1 - p)) + rng.normal(0, sd_observer, 10)[observer])
    columns = {"plot": plot, "year": year, "observer": observer}
    columns["skill"] = rng.normal(size=10)[observer]
    columns["rain"] = rng.normal(size=occupied.shape[1])[year]
    return pd.DataFrame(
        columns | {"y": 1.0 * (occupied[plot, year] & (rng.random(len(plot)) < chance))}
    )


def figures(res, name):
    return {
        "textbook": lambda: res.tvalues[name] ** 2 > 3.841,
        "summary": lambda: reported(res, f"{name} = 0"),
        "share unconverged": lambda: not res.converged,
    }


def sequences(name, rng):
    link, slopes = rng.choice(["logit", "probit"]), name == "b"
    sds = np.r_[rng.uniform(0.3, 1.0, 2), rng.uniform(0.2, 0.8, 2) * slopes]
    shape = rng.integers(10, 40), rng.integers(8, 25), rng.integers(1, 4)
    data = items(rng, *shape, sds, expit if link == "logit" else ndtr)
    terms = "(1 + b || subject) + (1 + b || item)" if slopes else "(1 | subject) + (1 | item)"
    res = SequentialLogit.from_formula(f"y ~ x + {terms}", data, groups="subject", link=link).fit()
    return figures(res, name)


def stacked(rng):
    plots, years, sd_year = rng.integers(30, 80), rng.integers(6, 12), rng.uniform(0.2, 0.8)
    by_year = rng.uniform(-0.5, 0.5) + rng.normal(0, sd_year, years)
    level = by_year + rng.normal(0, rng.uniform(0.5, 1.5), (plots, 1))
    data = watched(rng, rng.random(level.shape) < expit(level), 3, rng.uniform(0.35, 0.6), 0.0)
    res = Occupancy("y ~ year + (1 | plot) + (1 | year)", data, site=["plot", "year"]).fit()

    def first_year():
        table = res.group_estimates().query("grouping == 'year'")
        return misses(table[["ci_lower", "ci_upper"]].iloc[0], by_year[0])

    return figures(res, "psi:year") | {"miss of a year's intercept": first_year}


def observers(rng):
    occupied = rng.random((rng.integers(60, 200), 1)) < rng.uniform(0.3, 0.8)
    data = watched(rng, occupied, rng.integers(3, 7), rng.uniform(0.3, 0.6), rng.uniform(0.2, 1.0))
    return figures(
        Occupancy("y ~ 1", data, "~ skill + (1 | observer)", site="plot").fit(), "p:skill"
    )


def dynamic(rng):
    plots, years = rng.integers(50, 150), rng.integers(7, 13)
    states, sds = [rng.random(plots) < 0.5], rng.uniform(0.2, 0.8, 2)
    for _ in range(years - 1):
        gain, loss = expit(-1 + sds * rng.normal(size=2))
        states.append(rng.random(plots) < np.where(states[-1], 1 - loss, gain))
    data = watched(rng, np.transpose(states), 3, rng.uniform(0.4, 0.7), 0.0)
    rates = "~ rain + (1 | year)", "~ (1 | year)"
    return figures(
        DynamicOccupancy("y ~ 1", data, *rates, site="plot", season="year").fit(), "col:rain"
    )


OF_TERMS = partial(Case, "Crossed random terms")
CASES = [
    OF_TERMS("subjects and items, an item covariate", partial(sequences, "x"), COSTLY),
    OF_TERMS("subjects and items that both differ in b", partial(sequences, "b"), COSTLY),
    OF_TERMS("plots and years, a trend", stacked, SLOW),
    OF_TERMS("observers, an observer covariate", observers, COSTLY),
    OF_TERMS("dynamic, good and bad years, a year covariate", dynamic, SLOW),
]
