"""Power, survey design, and the limit of the information."""

import itertools
import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import occupancy
from occupancy import SizeLimitError, TwoSampleOccupancy
from occupancy.planning.power import read_survey
from occupancy.twosample import rates
from occupancy.twosample.rates import Outcomes
from tests.data import reference
from tests.studies import common, two_sample

# psi1, psi2, p and sites, with three visits; then the five rejection rates and the negative share.
TABLE = np.array(
    [
        [0.8, 0.8, 0.5, 50, 0.0426, 0.0483, 0.0485, 0.0583, 0.0583, 0.0001],
        [0.8, 0.64, 0.5, 50, 0.2478, 0.2367, 0.2317, 0.2752, 0.2832, 0.0081],
        [0.8, 0.48, 0.5, 50, 0.7161, 0.6719, 0.6625, 0.5744, 0.7653, 0.1909],
        [0.8, 0.4, 0.5, 50, 0.8805, 0.8331, 0.8268, 0.4560, 0.9160, 0.4599],
        [0.8, 0.32, 0.5, 50, 0.9575, 0.9126, 0.9135, 0.2235, 0.9773, 0.7538],
        [0.8, 0.16, 0.5, 50, 0.9717, 0.8975, 0.9303, 0.0123, 0.9815, 0.9692],
        [0.4, 0.4, 0.5, 50, 0.0445, 0.0467, 0.0451, 0.0625, 0.0680, 0.0055],
        [0.4, 0.16, 0.5, 50, 0.5837, 0.4936, 0.4852, 0.2777, 0.7278, 0.4502],
        [0.4, 0.4, 0.3, 30, 0.0097, 0.0425, 0.0476, 0.0686, 0.1852, 0.1166],
        [0.2, 0.2, 0.3, 50, 0.0086, 0.0432, 0.0478, 0.0582, 0.1971, 0.1389],
    ]
)


@pytest.mark.parametrize("rows", [TABLE[:6], TABLE[6:8], TABLE[8:9], TABLE[9:]])
@pytest.mark.slow
def test_the_table_of_rejection_rates(rows):
    curve = occupancy.power_curve(
        rows[0, 0], 1 - rows[:, 1] / rows[0, 0], rows[0, 2], rows[0, 3], 3
    )
    assert_allclose(curve.iloc[:, :6], rows[:, 4:], atol=2e-4)
    assert 0 < curve.attrs["omitted"] <= 1e-5


def test_the_table_is_the_reference():
    keys = "wald", "lr", "score_expected", "score_observed", "score_modified", "negative"
    assert_allclose(
        [[*c["psi"], c["p"][0], c["sites"], *(c[key] for key in keys)] for c in reference("power")],
        TABLE,
    )


def public_decisions(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", occupancy.InferenceWarning)
        res, how = model.fit(), {"method": "asymptotic"}
        tests = [res.wald_test(**how), res.lr_test(**how), res.score_test(**how)]
        tests += [
            res.score_test(information="observed", rule=rule, **how)
            for rule in ("standard", "modified")
        ]
    return [test.reject for test in tests] + [tests[3].statistic < 0, tests[1].reason is not None]


def test_power_sums_the_public_decisions_over_every_survey():
    psi, p, expected = (0.9, 0.4), (0.6, 0.3), 0
    for counts in itertools.product(
        *(itertools.combinations_with_replacement(range(k + 1), n) for n, k in ((4, 2), (3, 3)))
    ):
        y = [[np.arange(k) < c for c in part] for part, k in zip(counts, (2, 3), strict=True)]
        ways = math.prod(
            math.factorial(len(part))
            / math.prod(map(math.factorial, np.bincount(part)))
            * math.prod(math.comb(k, c) for c in part)
            for part, k in zip(counts, (2, 3), strict=True)
        )
        model = TwoSampleOccupancy(*map(np.array, y))
        expected += (
            ways
            * np.exp(model.loglike([psi[0], p[0], psi[1], p[1]]))
            * np.array(public_decisions(model))
        )
    assert_allclose(occupancy.power(psi, p, (4, 3), (2, 3)), expected, atol=1e-5)


def test_boundaries_and_two_modes_are_decided_as_a_fit_decides_them():
    outcomes = Outcomes.of(
        read_survey(50, 3), np.array([[0.4, 0.08], [0.95, 0.5]]), np.array([0.5, 0.5])
    )
    batch, rng = outcomes.batch(range(outcomes.pairs.shape[1])), np.random.default_rng(0)
    batch = batch.only(rng.choice(batch.size, 30_000, replace=False))
    own = batch.samples.estimates[0][batch.pairs]
    kinds = [
        np.bincount(batch.samples.profiles.candidates(batch.pairs)[0]) > 1,
        (own[..., 0] == 1).any(axis=0),
        (own[..., 1] == 1).any(axis=0),
        batch.equal_psi()[0][:, 0] == 1,
        ~batch.identified.all(axis=0),
        np.ones(batch.size, dtype=bool),
    ]
    batch = batch.only(np.concatenate([rng.choice(np.flatnonzero(kind), 40) for kind in kinds]))
    models = (
        TwoSampleOccupancy.from_totals(50, 3, *pair)
        for pair in zip(batch.totals.detected.T, batch.totals.detections.T, strict=True)
    )
    assert rates.judge(list(rates.TESTS.values()), True)(batch).tolist() == list(
        map(public_decisions, models)
    )


def test_simulation_agrees_with_enumeration_and_states_its_error():
    found = occupancy.power((0.8, 0.4), 0.5, 50, 3, method="simulation")
    assert_allclose(found[:6], TABLE[3, 4:], atol=4 * found.attrs["std_error"])
    assert "standard error up to 0.0022" in found.name
    assert (
        occupancy.power((0.8, 0.7), 0.3, 500, 10, n_simulations=100).attrs["method"] == "simulation"
    )
    with pytest.raises(SizeLimitError, match="method='simulation'"):
        occupancy.power(0.5, 0.3, 5000, 10, method="exact")


def test_required_sites():
    found = occupancy.required_sites((0.9, 0.3), 0.6, 3)
    fewer, enough = (
        occupancy.power((0.9, 0.3), 0.6, found["sites"] + step, 3)["score_expected"]
        for step in (-1, 0)
    )
    assert fewer < 0.8 <= enough == pytest.approx(found["power"])
    assert found["size"] == pytest.approx(
        occupancy.power(0.6, 0.6, found["sites"], 3)["score_expected"]
    )


def test_best_design():
    table = occupancy.best_design(
        (0.8, 0.3), 0.3, budget=240, site_cost=4, visit_cost=1, visits=[2, 6, 16], test="lr"
    )
    assert table[["visits", "sites", "cost"]].to_numpy().tolist() == [
        [6, 12, 240],
        [16, 6, 240],
        [2, 20, 240],
    ]
    assert table["power"][0] == pytest.approx(
        occupancy.power((0.8, 0.3), 0.3, 12, 6)["lr"], abs=0.01
    )


@pytest.mark.parametrize(("psi1", "crossing"), [(0.8, 0.4906), (0.4, 0.5754)])
def test_the_smallest_eigenvalue_crosses_zero(psi1, crossing):
    def limit(effect):
        return occupancy.limit_information((psi1, psi1 * (1 - effect)), 0.5, 50, 3)

    assert optimize.brentq(lambda effect: limit(effect).eigenvalues[0], 0.3, 0.62) == pytest.approx(
        crossing, abs=5e-5
    )
    assert limit(crossing - 0.01).eigenvalue > 0 > limit(crossing + 0.01).eigenvalue
    assert limit(0).eigenvalue == pytest.approx(1)


def test_the_limit_at_an_effect_of_six_tenths():
    limit = occupancy.limit_information((0.8, 0.32), 0.5, 50, 3)
    assert_allclose(limit.restricted, [0.691491, 0.528311, 0.255651], atol=1e-6)
    assert_allclose(limit.eigenvalues, [-14.9965, 135.0225, 383.1185, 426.9019], atol=1e-4)
    draws = occupancy.simulate_statistics((0.8, 0.32), 0.5, 50, 3, 3000).to_numpy()
    scores = [
        TwoSampleOccupancy.from_totals(50, 3, row[:2], row[2:4]).score(
            limit.restricted.iloc[[0, 1, 0, 2]].to_numpy()
        )
        for row in draws
    ]
    assert_allclose(np.var(scores, axis=0), np.diag(limit.score_covariance), rtol=0.1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: occupancy.power(1.2, 0.5, 50, 3), "psi must lie between"),
        (lambda: occupancy.power(0.5, 0.5, 10.5, 3), "sites must be whole"),
        (lambda: occupancy.power_curve(0.8, [-0.5], 0.5, 50, 3), r"psi1 \* \(1 - R\)"),
        (lambda: occupancy.required_sites(0.5, 0.5, 3), "different values"),
        (lambda: occupancy.best_design((0.8, 0.3), 0.5, 5, 3, 1), "does not pay"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.slow
def test_the_default_holds_where_chi_square_rejects_half_the_time():
    found = common.rates(two_sample.case(two_sample.Cell(0.95, 0.7, 0.7, 20, 20, 6)), 500)
    assert found["textbook"] == pytest.approx(0.46, abs=0.05)
    default = [share for name, share in found.items() if "textbook" not in name]
    assert 0 < min(default) <= max(default) <= 0.065
