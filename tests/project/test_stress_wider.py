"""The wider models fit any small input that the plain ones do, and are never worse than those."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from binaryseq import SequentialLogit, SizeLimitError
from binaryseq.sequential.core import inputs as sequences
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols
from occupancy.regression.core import inputs as surveys
from tests.data import experiment, survey
from tests.project.test_stress import (
    EXAMPLES,
    coin,
    examine,
    only_our_warnings,
    probabilities,
    responses,
    seeded,
)
from tests.studies import modes

costly = settings(seeded, max_examples=EXAMPLES // 10, phases=[Phase.generate])
cell = st.tuples(responses, st.sampled_from([0.0, 1.0, -2.0, 0.3, 50.0]))
# Four groups, each with two seasons of three rows.
tables = st.lists(cell, min_size=24, max_size=24).map(
    lambda rows: pd.DataFrame(rows, columns=["y", "x"]).assign(
        g=np.arange(24) // 6, season=np.arange(24) // 3 % 2
    )
)


def check_tests(res, null):
    for run in (res.score_test, res.wald_test, res.lr_test):
        test = run(null, method="asymptotic")
        assert 0 <= test.pvalue <= 1 if test.reason is None else np.isnan(test.pvalue)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        (" + (1 + b | g)", {}),
        (" + (1 | g/season)", {"groups": ["g", "season"]}),
        ("", {"lapse": True}),
        ("", {"drift": True}),
    ],
    ids=["slopes", "nested", "lapse", "drift"],
)
@costly
@given(data=tables)
def test_sequences(data, terms, options):
    used, options = data["y"].notna(), {"groups": "g"} | options
    assume(
        data.groupby(["g", "season"])["y"].nunique().max() == 2 and data["x"][used].nunique() > 1
    )
    with only_our_warnings() as caught:
        plain = SequentialLogit.from_formula(
            "y ~ x", data, groups=options["groups"], intercepts="common"
        )
        res = SequentialLogit.from_formula(f"y ~ x{terms}", data, **options).fit()
        examine(res, caught, data["y"], plain.fit().llf - 1e-4)
        assert probabilities(res.predict()[used].dropna())
        check_tests(res, "b = 0")


SURVEYS = {
    "random p": lambda d: Occupancy("y ~ 1", d, "~ x + (1 | site)", site=["g", "season"]),
    "random psi": lambda d: Occupancy("y ~ (1 | g)", d, "~ x", site=["g", "season"]),
    "abundance": lambda d: RoyleNichols("y ~ 1", d, "~ x", site=["g", "season"]),
    "dynamic": lambda d: DynamicOccupancy("y ~ 1", d, detection="~ x", site="g", season="season"),
}


@pytest.mark.parametrize("name", SURVEYS)
@costly
@given(data=tables)
def test_surveys(data, name):
    assume(data["y"].nunique() == 2 and data.groupby(["g", "season"])["y"].count().all())
    with only_our_warnings() as caught:
        res = SURVEYS[name](data).fit()
        # Abundance only nears a common p as it grows without limit.
        examine(res, caught, data["y"], coin(data["y"].dropna()) - 0.05 * (name == "abundance"))
        for values in (res.predict(), res.predict(which="conditional"), res.fittedvalues):
            assert probabilities(values if res.params.notna().all() else values.dropna())
        check_tests(res, f"{res.params.index[0]} = 0")


def test_a_wider_model_past_its_limit_is_refused_when_it_is_built(monkeypatch):
    monkeypatch.setattr(sequences, "WIDE_LIMIT", 1279)
    monkeypatch.setattr(surveys, "SUMMED_LIMIT", 479)
    trials, visits = experiment(), survey()
    SequentialLogit.from_formula("y ~ x", trials, drift=True)
    with pytest.raises(SizeLimitError, match="limited to 639 trials; got 640"):
        SequentialLogit.from_formula("y ~ x + (1 + b | subject)", trials)
    Occupancy("y ~ 1", visits, site="site")
    for model, detection in ((RoyleNichols, "~ 1"), (Occupancy, "~ (1 | site)")):
        with pytest.raises(SizeLimitError, match="limited to 479 visits; got 480"):
            model("y ~ 1", visits, detection, site="site")


@pytest.mark.parametrize(
    ("name", "number"),
    [("Random p, 50 sites x 6", 4), ("Drift, 240 trials", 45)],
    ids=["a step in occupancy", "a fast drift"],
)
def test_a_second_mode_is_found(name, number):
    assert modes.shortfalls(name, [number])[0] < modes.NEGLIGIBLE


@pytest.mark.slow
@pytest.mark.parametrize("name", modes.MODELS)
def test_more_starts_find_no_higher_maximum(name):
    assert modes.shortfalls(name, range(100)).max() < modes.NEGLIGIBLE
