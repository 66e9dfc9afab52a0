"""One table of models, state by link by effects, against likelihoods written out in NumPy."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from binaryseq import LastTrial, SequentialLogit
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols
from tests.data import ROOT, definitions

PAGE = definitions(ROOT / "docs" / "architecture.md")
LINKS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda v: -np.expm1(-np.exp(v))}
PLOTS, YEARS, VISITS = 6, 3, 4
SHAPE = PLOTS, YEARS, VISITS


def draw():
    rng = np.random.default_rng(0)
    plot, year, visit = np.indices(SHAPE).reshape(3, -1)
    data = pd.DataFrame({"plot": plot, "year": year, "visit": visit, "region": plot // 2})
    data["x"], data["wind"] = (
        rng.normal(size=PLOTS * YEARS).repeat(VISITS),
        rng.normal(size=len(data)),
    )
    data["observer"] = rng.integers(3, size=len(data))
    data["y"] = 1.0 * (
        (rng.random(PLOTS * YEARS) < 0.7).repeat(VISITS) & (rng.random(len(data)) < 0.5)
    )
    data.loc[[7, 31], ["y", "observer"]] = np.nan  # a missed visit has no observer
    return data


DATA = draw()
Y = DATA["y"].to_numpy().reshape(SHAPE)
# The state, the link of the trials, and the random terms of the sites and of the trials.
MODELS = [
    ("trials", "probit", "", ""),
    ("trials", "cloglog", "", "(1 | plot)"),
    ("trials", "logit", "", "(1 + wind | region)"),
    ("trials", "logit", "", "(1 | plot) + (1 | visit)"),
    ("trials", "probit", "", "(1 | region) + (0 + b | visit)"),
    ("lapses", "probit", "", ""),
    ("lapses", "logit", "", "(1 + b || region)"),
    ("lapses", "logit", "", "(1 | plot) + (1 | visit)"),
    ("occupancy", "probit", "(1 + x | region)", ""),
    ("occupancy", "logit", "(1 | plot) + (1 | year)", ""),
    ("occupancy", "cloglog", "(1 | year)", "(1 + wind || observer)"),
    ("occupancy", "logit", "(1 | region/plot)", ""),
    ("history", "logit", "(1 | year)", "(1 | observer)"),
    ("abundance", "logit", "(1 | plot)", ""),
    ("abundance", "probit", "", "(1 | observer)"),
    ("seasons", "probit", "(1 | plot)", ""),
    ("seasons", "logit", "(1 | year)", "(1 | observer)"),
    ("seasons", "logit", "(1 | plot) + (1 | year)", ""),
    ("seasons, history", "logit", "", ""),
    ("seasons, history", "cloglog", "(1 | year)", "(1 | plot)"),
    ("misheard", "logit", "(1 | region)", ""),
    ("misheard", "logit", "(1 | year)", "(1 | observer)"),
]
each_model = pytest.mark.parametrize("row", MODELS, ids=lambda row: " ".join(filter(None, row)))


def build(row, data=DATA):
    state, link, of_sites, of_trials = row
    sites, trials = (
        f"~ {v} + {t}" if t else f"~ {v}" for v, t in (("x", of_sites), ("wind", of_trials))
    )
    keys = {"order": "visit"}
    if state in ("trials", "lapses"):
        keys |= {"groups": ["plot", "year"], "intercepts": None if of_trials else "common"}
        return SequentialLogit.from_formula(
            f"y {trials}", data, lapse=state == "lapses", link=link, **keys
        )
    keys |= {"detection_link": link} | ({"weights": LastTrial()} if "history" in state else {})
    if "seasons" in state:
        return DynamicOccupancy(
            "y ~ 1", data, sites, "~ 1", trials, site="plot", season="year", **keys
        )
    kind = {"abundance": RoyleNichols, "misheard": PAGE["Acoustic"]}.get(state, Occupancy)
    return kind(f"y {sites}", data, trials, site=["plot", "year"], **keys)


@cache
def at_point(row):
    model = build(row)
    usual = {"sd": 0.4, "corr": 0.3, "lapse": 0.05}
    kinds = (
        name.rpartition(":")[2] if "(" not in name else name.partition("(")[0].split(":")[-1]
        for name in model.exog_names
    )
    values = [usual.get(kind, 0.4 * np.cos(j)) + j / 200 for j, kind in enumerate(kinds)]
    return model, pd.Series(values, model.exog_names)


def chances(rates, y):
    return np.where(np.isnan(y), 1.0, np.where(y == 1, rates, 1 - rates))


def given_effects(row, params, predictor):
    """Give the log-likelihood at each draw. `predictor` has shape (draws, plots, years, visits)."""
    state, inverse, silent = row[0], LINKS[row[1]], np.nansum(Y, axis=2) == 0
    if state in ("trials", "lapses"):
        lapse = params.get("lapse", 0.0)
        return np.log(chances(lapse + (1 - 2 * lapse) * inverse(predictor("")), Y)).sum(
            axis=(1, 2, 3)
        )
    if state == "abundance":
        numbers = np.arange(25)[:, None, None, None]
        prior = stats.poisson.pmf(numbers, np.exp(predictor("lambda:")[..., 0]))
        seen = chances(1 - (1 - inverse(predictor("r:"))) ** numbers[..., None], Y).prod(axis=-1)
        return np.log((prior * seen).sum(axis=0)).sum(axis=(1, 2))
    eta = predictor("p:")
    occupied = chances(inverse(eta), Y).prod(axis=-1)
    if "history" in state:  # from the steady state at the mean covariate; missed visits are last
        b, wind = params["p:b"] / 2, DATA["wind"].where(DATA["y"].notna()).to_numpy().reshape(SHAPE)
        usual = eta[..., 0] + params["p:wind"] * (np.nanmean(wind, axis=2) - wind[..., 0])
        last = inverse(usual - b) / (1 - inverse(usual + b) + inverse(usual - b))
        after = (chances(inverse(eta[..., 0] + v), Y[..., 0]) for v in (b, -b))
        occupied = last * next(after) + (1 - last) * next(after)
        occupied *= chances(inverse(eta[..., 1:] + 2 * b * (Y[..., :-1] - 0.5)), Y[..., 1:]).prod(
            -1
        )
    empty = chances(PAGE["FALSE"], Y).prod(axis=-1) if state == "misheard" else silent
    psi, total = special.expit(predictor("psi:")[..., 0]), 0.0
    if "seasons" not in state:
        return np.log(psi * occupied + (1 - psi) * empty).sum(axis=(1, 2))
    psi, (gain, loss) = psi[..., 0], (special.expit(predictor(s)[..., 0]) for s in ("col:", "ext:"))
    for year in range(YEARS):
        both = psi * occupied[..., year] + (1 - psi) * empty[:, year]
        psi, total = psi * occupied[..., year] / both, total + np.log(both).sum(axis=1)
        psi = psi * (1 - loss[..., year]) + (1 - psi) * gain[..., year]
    return total


def at_draws(row, params, draws):
    """Give the log-likelihood at each row of standardised effects."""
    last = (DATA["y"] - 0.5).groupby([DATA["plot"], DATA["year"]]).shift().fillna(0)
    data = DATA.assign(Intercept=1.0, b=last * (row[0] in ("trials", "lapses"))).fillna(
        {"observer": 0}
    )
    columns, shifts, previous = iter(draws.T), {}, None
    for name in params.index[params.index.str.contains("sd(", regex=False)]:
        prefix, _, term = name.partition("sd(")
        effect, grouping = term[:-1].split(" | ")
        codes = data.groupby(grouping.split(":")).ngroup().to_numpy()
        u = np.column_stack([next(columns) for _ in range(codes.max() + 1)])
        if rho := params.get(f"{prefix}corr(Intercept, {effect} | {grouping})"):
            u = rho * previous + np.sqrt(1 - rho**2) * u
        shift, previous = params[name] * u[:, codes] * data[effect].to_numpy(), u
        shifts[prefix] = shifts.get(prefix, 0.0) + shift

    def predictor(prefix):
        fixed = sum(params.get(prefix + n, 0.0) * data[n] for n in ("Intercept", "x", "wind", "b"))
        return (fixed.to_numpy() + shifts.get(prefix, np.zeros((len(draws), 1)))).reshape(
            -1, *SHAPE
        )

    with np.errstate(divide="ignore"):
        return given_effects(row, params, predictor)


def integrated(row, params):
    """Sample by importance, quasi-randomly, from a normal that is moved to the posterior's mean."""
    noise, centre = special.ndtri(stats.qmc.Sobol(12, rng=0).random(2**12)), 0.0
    for size in (2**10, 2**10, 2**12) if dimension(params) else (1,):
        draws = noise[:size] + centre
        logs = at_draws(row, params, draws) + (noise[:size] ** 2 - draws**2).sum(axis=1) / 2
        centre = special.softmax(logs) @ draws * (np.arange(12) < dimension(params))
    return special.logsumexp(logs) - np.log(size)


def dimension(params):
    terms = (name[:-1].split(" | ")[1] for name in params.index if "sd(" in name)
    return sum(DATA.groupby(grouping.split(":")).ngroups for grouping in terms)


@each_model
def test_the_likelihood_is_the_integral(row):
    model, params = at_point(row)
    how = model.parts.integration
    tolerance = 0.05 if "Laplace" in how else 0.005 if how else 1e-9
    assert model.loglike(params) == pytest.approx(integrated(row, params), abs=tolerance)


@each_model
def test_the_derivatives_are_the_numerical_ones(row):
    model, params = at_point(row)
    params, step = params.to_numpy(), 1e-4 * np.random.default_rng(0).normal(size=len(params))
    value, score = (
        (f(params + step) - f(params - step)) / 2e-4 for f in (model.loglikeobs, model.score)
    )
    assert_allclose(model.score_obs(params) @ step / 1e-4, value, atol=2e-4)
    assert_allclose(model.hessian(params) @ step / 1e-4, score, atol=2e-3, rtol=1e-3)


@each_model
def test_effects_that_do_not_vary_leave_the_plain_model(row):
    model, params = at_point(row)
    plain = build((*row[:2], "", ""))
    still = params.mask(params.index.str.contains("sd(", regex=False), 0.0)
    assert model.loglike(still) == pytest.approx(plain.loglike(params[plain.exog_names]), abs=1e-9)


@each_model
def test_the_order_of_rows_and_the_names_of_groups_do_not_matter(row):
    model, params = at_point(row)
    renamed = DATA.assign(
        plot=(DATA["plot"] * 5) % 6, region=-DATA["region"], observer=9 - DATA["observer"]
    )
    other = build(row, renamed.sample(frac=1, random_state=0))
    assert other.loglike(params) == pytest.approx(model.loglike(params), abs=1e-6)


@each_model
def test_simulations_see_nothing_as_often_as_the_likelihood_says(row):
    model, params = at_point(row)
    intercepts = params.index.str.fullmatch("(p:|r:)?Intercept")
    params = params.mask(intercepts, {"probit": -2.3}.get(row[1], -4.0)).mask(
        params.index == "lapse", 0.004
    )
    likelihood, point = model.parts.likelihood, model.parts.scaling.inward @ params
    drawn = likelihood.simulate(point, 4000, np.random.default_rng(0))
    nothing = np.where(likelihood.predictor.used, -0.5, likelihood.predictor.x)
    expected = np.exp(likelihood.like(nothing[None]).contributions(point[None])[0].sum())
    assert 0.05 < expected < 0.9
    assert stats.binomtest(int((drawn == nothing).all(axis=1).sum()), 4000, expected).pvalue > 1e-4


def test_the_table_has_every_way_of_integrating():
    assert len({at_point(row)[0].parts.integration for row in MODELS}) == 4
