"""Any small input is analysed, unless it has a fault for which a refusal is due.

Each test works out from its input alone which refusal that is, if any.
"""

import os
import re
import warnings
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

from binaryseq import (
    Cumulative,
    Exponential,
    InferenceWarning,
    Lag,
    LastTrial,
    SequentialLogit,
    Streak,
    balance_test,
    runs_test,
    wilcoxon_test,
)
from occupancy import Occupancy, TwoSampleOccupancy, read_mark, read_presence
from tests.occupancy.test_readers import INP, PAO

NAN = np.nan
EXAMPLES = int(os.environ.get("STRESS_EXAMPLES", "40"))
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
responses = st.sampled_from([0.0, 1.0, 0.0, 1.0, NAN])
covariates = st.sampled_from([0.0, 1.0, 1.0, -2.0, 0.3, 1e5, NAN])
row = st.tuples(responses, covariates, st.integers(0, 4))
# Most very short tables are refused, so they are only one of the sizes.
rows = st.sampled_from([12, 8, 5, 1]).flatmap(lambda n: st.lists(row, min_size=n, max_size=18))


@pytest.fixture
def fitted():
    """Count the examples that were fitted and refused, and require that most were fitted."""
    outcomes = Counter()
    yield outcomes
    assert outcomes[True] > outcomes[False]


@contextmanager
def only_our_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", InferenceWarning)
        yield caught


def attempt(refusal, action, *args, **options):
    """Give what the action returns or, if a refusal is due, require it and give None."""
    if refusal is None:
        return action(*args, **options)
    with pytest.raises(ValueError, match=f"^{re.escape(refusal)}"):
        action(*args, **options)
    return None


def coin(y):
    """Give the log-likelihood of independent responses with one rate."""
    return xlogy(y.sum(), y.mean()) + xlogy((1 - y).sum(), 1 - y.mean())


def mentioned(name, messages):
    """Tell whether a message names a parameter or its sample, or cuts a list of names short."""
    sample = re.fullmatch(r"(?:psi|p)\[(\d)\]", name)
    pattern = rf"(?<!\w){re.escape(name)}(?!\w)|' and \d+ more"
    return re.search(pattern + (f"|Sample {sample[1]} has" if sample else ""), "\n".join(messages))


def examine(res, caught, y, floor):
    """Check a fit to `y`, which is NaN where unused. A model within it reaches `floor`."""
    assert floor - 1e-6 <= res.llf <= 1e-6
    if not np.isfinite(res.params).all():
        assert set(res.notes) & {str(warning.message) for warning in caught}
    for name in res.params.index[~np.isfinite(res.params) | res.bse.isna()]:
        assert mentioned(name, res.notes), (name, res.notes)
    drawn = res.simulate(rng=0)[0].to_numpy()
    assert np.isin(drawn[~np.isnan(y)], [0, 1]).all()


def run_tests(res, null=None, refusal=None):
    """Run the three tests, and give the reason why each is undefined, or None."""
    reasons = []
    for run in (res.score_test, res.wald_test, res.lr_test):
        if test := attempt(refusal, run, null, n_resamples=9):
            if test.reason is None:
                assert 0 <= test.pvalue <= 1
                assert test.statistic >= 0
            else:
                assert np.isnan(test.pvalue)
            reasons.append(test.reason)
    return reasons


def probabilities(values):
    return values.between(0, 1).all()


# For each scheme, whether its history can differ from 0 after the responses `x`, coded -1, 0, 1.
SCHEMES = {
    "last": (LastTrial(), lambda x: any(x[-1:])),
    "sum": (Cumulative(), lambda x: sum(x) != 0),
    "lag": (Lag(3), lambda x: any(x[-3:-2])),
    "streak": (Streak(2), lambda x: abs(sum(x[-2:])) == 2),
    "decay": (Exponential(), any),
    "two": ({"a": Lag(1), "c": Exponential(0.5)}, any),
}


def sequence_refusal(data, used, scheme, formula, random):
    y = data["y"][used]
    if data["y"].isna().all():
        return "the response 'y' is missing in every row"
    if y.empty:
        return "no trial has both a response and all of its covariates"
    if y.nunique() == 1:
        return f"cannot fit: the response 'y' is constant: it is {y.iloc[0]:.0f} in every trial"
    if random and y.groupby(data["g"]).nunique().max() == 1:
        return "cannot fit: the response 'y' is constant within every sequence"
    signs = (2 * data["y"] - 1).fillna(0)
    pasts = (signs[(data["g"] == data["g"][i]) & (data.index < i)].tolist() for i in y.index)
    # Sigma and an estimated decay are parameters even then.
    if formula == "y ~ 0" and not (
        random or scheme == "decay" or any(map(SCHEMES[scheme][1], pasts))
    ):
        columns = "'a', 'c'" if scheme == "two" else "'b'"
        return f"cannot fit: the column for {columns} is 0 in every row"
    return None


@seeded
@given(
    rows=rows,
    scheme=st.sampled_from(list(SCHEMES)),
    formula=st.sampled_from(["y ~ 1", "y ~ x", "y ~ 0", "y ~ C(x)"]),
    grouping=st.sampled_from([(None, "common"), ("g", "common"), ("g", "random")]),
)
@example(rows=[(NAN, 0, 0)], scheme="last", formula="y ~ 1", grouping=(None, "common"))
@example(rows=[(1, NAN, 0)], scheme="last", formula="y ~ x", grouping=(None, "common"))
@example(rows=[(1, 0, 0), (0, NAN, 0)], scheme="last", formula="y ~ x", grouping=(None, "common"))
@example(rows=[(1, 0, 0), (0, 0, 1)], scheme="last", formula="y ~ 1", grouping=("g", "random"))
@example(rows=[(1, 0, 0), (0, 0, 1)], scheme="two", formula="y ~ 0", grouping=("g", "common"))
def test_sequences(fitted, rows, scheme, formula, grouping):
    data, (groups, intercepts) = pd.DataFrame(rows, columns=["y", "x", "g"]), grouping
    data["g"] = data["g"] if groups else 0
    used = data["y"].notna() & (data["x"].notna() | ("x" not in formula))
    random = intercepts == "random" and data["g"][used].nunique() > 1
    options = {"weights": SCHEMES[scheme][0], "groups": groups, "intercepts": intercepts}
    with only_our_warnings() as caught:
        res = attempt(
            sequence_refusal(data, used, scheme, formula, random),
            lambda: SequentialLogit.from_formula(formula, data, **options).fit(),
        )
        fitted[res is not None] += 1
        if res is not None:
            assert res.nobs == used.sum()
            floor = used.sum() * np.log(0.5) if formula == "y ~ 0" else coin(data["y"][used])
            examine(res, caught, data["y"].where(used), floor)
            assert probabilities(res.predict()[used])
            score, _, lr = run_tests(res)
            if np.isfinite(res.bse).all():
                assert (score, lr) == (None, None)

        empty = "the response 'y' is missing in every row" if data["y"].isna().all() else None
        for run in (runs_test, wilcoxon_test, balance_test):
            if test := attempt(empty, run, data["y"], groups and data["g"]):
                assert 0 < test.pvalue <= 1


history = st.lists(responses, min_size=1, max_size=4)
histories = st.sampled_from([4, 3, 1]).flatmap(lambda n: st.lists(history, min_size=n, max_size=6))


@seeded
@given(first=histories, second=histories)
@example(first=[[NAN]], second=[[1, 0]])
@example(first=[[1, 0]], second=[[NAN], [NAN, NAN]])
@example(first=[[0, 0]], second=[[0]])
def test_two_samples(fitted, first, second):
    tables = [pd.DataFrame(map(pd.Series, sample), dtype=float) for sample in (first, second)]
    empty = [j for j, table in enumerate(tables, 1) if table.isna().all(axis=None)]
    with only_our_warnings() as caught:
        res = attempt(
            f"sample {empty[0]} has no visits" if empty else None,
            lambda: TwoSampleOccupancy(first, second).fit(),
        )
        fitted[res is not None] += 1
        if res is None:
            return
        cells = [table.to_numpy().ravel() for table in tables]
        examine(res, caught, np.concatenate(cells), sum(coin(y[~np.isnan(y)]) for y in cells))
        seen = np.array([(y == 1).any() for y in cells])
        identified = seen & [table.count(axis=1).max() > 1 for table in tables]
        assert_array_equal(res.params.notna(), identified.repeat(2))
        assert_array_equal(res.predict().between(0, 1), identified)
        reasons, difference = run_tests(res), res.difference()
        if identified.all():
            assert reasons[2] is None
            value, _, lower, upper = difference
            assert -1 <= lower <= value <= upper <= 1
        else:
            assert all("not identified" in reason for reason in reasons)
            assert difference.isna().all()

        test = res.independence_test(n_resamples=9)
        if test.reason is None:
            assert seen.any()
            assert 0 < test.pvalue <= 1
        else:
            assert ("fix the number" if seen.any() else "no detections") in test.reason


def regression_refusal(data, used, weights):
    if not used.any():
        return "no visit has both a result and all of its covariates"
    made = data.groupby("g").cumcount()[data["y"].notna()].groupby(data["g"])
    if weights is not None and (made.max() - made.min()).max() < 2:
        return "with two visits a site, clumped detections cannot be told from low occupancy"
    return None


@seeded
@given(
    rows=rows,
    occupancy=st.sampled_from(["1", "g", "C(g)"]),
    detection=st.sampled_from(["~ 1", "~ x", "~ C(g)"]),
    weights=st.sampled_from([None, None, LastTrial()]),
)
@example(rows=[(1, NAN, 0), (NAN, 0, 0)], occupancy="1", detection="~ x", weights=None)
@example(rows=[(1, 0, 0), (0, 0, 0)], occupancy="1", detection="~ 1", weights=LastTrial())
@example(rows=[(1, 0, 0)] * 2 + [(NAN, 0, 0)], occupancy="1", detection="~ 1", weights=LastTrial())
@example(rows=[(0, 0, 0), (0, 0, 0)], occupancy="C(g)", detection="~ 1", weights=None)
def test_regressions(fitted, rows, occupancy, detection, weights):
    data = pd.DataFrame(rows, columns=["y", "x", "g"]).reset_index()
    used = data["y"].notna() & (data["x"].notna() | ("x" not in detection))
    y, options = data["y"][used], {"site": "g", "order": "index", "weights": weights}
    with only_our_warnings() as caught:
        res = attempt(
            regression_refusal(data, used, weights),
            lambda: Occupancy(f"y ~ {occupancy}", data, detection, **options).fit(),
        )
        fitted[res is not None] += 1
        if res is None:
            return
        seen = y.groupby(data["g"]).max() == 1
        assert res.nobs == len(seen)
        examine(res, caught, data["y"].where(used), coin(y))
        psi, conditional = (res.predict(which=w)[seen.index] for w in ("psi", "conditional"))
        assert (conditional[seen] == 1).all()
        for values in (psi, conditional):
            assert probabilities(values if res.params.notna().all() else values.dropna())

        no_null = occupancy == "C(g)" and len(seen) == 1 and weights is None
        reasons = run_tests(
            res,
            "psi:Intercept = 0" if occupancy == "1" else None,
            "occupancy has no covariates here, so there is no default null" if no_null else None,
        )
        if not seen.any():
            assert None not in reasons
        elif reasons and np.isfinite(res.params).all():
            assert reasons[2] is None
        nothing = None if seen.any() else "there are no detections, and so no fit to check"
        if check := attempt(nothing, res.goodness_of_fit, n_resamples=3):
            assert 0 < check.pvalue <= 1


@pytest.mark.parametrize(
    ("make", "y", "x", "g"),
    [
        (
            lambda data: Occupancy("y ~ 1", data, "~ x", site="g"),
            [0, 0, 0, 0, 1, 1, 1, 1, 0, 0],
            [0, 1, -2, -2, 0, 0, 1, 1, 1, NAN],
            [0, 0, 0, 0, 0, 0, 0, 0, 1, 2],
        ),
        (
            lambda data: SequentialLogit.from_formula("y ~ x", data, groups="g"),
            [1, 0, 0, 0, 0, 1, 0],
            [-2, 0, 0.3, -2, 1, 0.3, NAN],
            [0, 0, 0, 0, 1, 2, 3],
        ),
    ],
    ids=["occupancy", "sequences"],
)
@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize("distance", [1e5, 1e7, 1e9])
def test_moving_a_perfectly_fitted_outlier_further_out_changes_nothing(make, y, x, g, distance):
    data = pd.DataFrame({"y": y, "x": x, "g": g})
    near, far = (make(data.fillna(outlier)).fit() for outlier in (100, distance))
    assert np.isfinite(near.params).all()
    assert far.llf == pytest.approx(near.llf)
    assert_allclose(far.params, near.params, atol=1e-4)
    assert_allclose(far.bse, near.bse, atol=1e-3)


@pytest.mark.filterwarnings("ignore::binaryseq.SeparationWarning")
def test_under_separation_with_an_estimated_decay_the_predictions_give_the_likelihood():
    y = np.array([0, 0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 0])
    res = SequentialLogit(y, [0, 1, 0.3, 1, 0, 0, 0, 0, 0.3, 0, 1, 0], Exponential()).fit()
    chances = np.where(y, res.predict(), 1 - res.predict())
    assert np.log(chances).sum() == pytest.approx(res.llf, abs=1e-4)


edits = st.lists(
    st.tuples(st.integers(0, 70), st.integers(0, 6), st.text('019-.;/*xé² \t\n,"', max_size=4)),
    min_size=1,
    max_size=3,
)
DETECTIONS = [0, 1, NAN, 1, 0, 0]


@pytest.mark.parametrize(
    ("reader", "text", "head", "visits"),
    [
        (read_presence, PAO, PAO[: PAO.index("1\nwet")], 6),
        (read_mark, INP, INP[: INP.index("100 1")], 3),
    ],
    ids=["pao", "inp"],
)
@pytest.mark.filterwarnings(r"ignore:line \d+:binaryseq.AmbiguousDataWarning")
@settings(seeded, max_examples=5 * EXAMPLES)
@given(edits=edits)
def test_a_damaged_file_is_read_or_gets_a_line_number(tmp_path, reader, text, head, visits, edits):
    # The `head` of a file holds the detections of its first `visits` rows.
    original = text
    for start, length, new in edits:
        text = text[:start] + new + text[start + length :]
    (tmp_path / "file").write_text(text, encoding="utf-8")
    try:
        y, message = reader(tmp_path / "file")["y"], None
    except ValueError as error:
        message = str(error)
    if message is None:
        assert len(y)
        assert (y.isin([0, 1]) | y.isna()).all()
        if text.startswith(head):
            assert_array_equal(y[:visits], DETECTIONS[:visits])
        return
    assert text != original
    intact = next(text[:n] for n in range(len(text), -1, -1) if original.startswith(text[:n]))
    # No damage to a PRESENCE file's title or site names makes it unreadable.
    assert "\n3\nFrogs" not in intact
    line = re.match(r"line (\d+): ", message)
    assert line, message
    # A record or a comment that the damage cuts short may start on the line before it.
    assert max(intact.count("\n"), 1) <= int(line[1]) <= text.count("\n") + 1


MARKS = {"0": 0, "1": 1, "-": NAN, ".": NAN}


@pytest.mark.parametrize("mark", [*MARKS, "x", "é", "²", "*"])
@pytest.mark.parametrize(
    ("reader", "text", "places"),
    [
        (read_presence, PAO, [4, 6, 8, 10, 12, 14]),
        (
            read_mark,
            INP,
            [INP.index(history) + j for history in ("01. ", "100 ") for j in range(3)],
        ),
    ],
    ids=["pao", "inp"],
)
@pytest.mark.filterwarnings(r"ignore:line \d+:binaryseq.AmbiguousDataWarning")
def test_a_changed_detection_is_read_or_gets_its_own_line(tmp_path, reader, text, places, mark):
    for visit, place in enumerate(places):
        (tmp_path / "file").write_text(text[:place] + mark + text[place + 1 :], encoding="utf-8")
        if mark in MARKS:
            expected = [*DETECTIONS[:visit], MARKS[mark], *DETECTIONS[visit + 1 :]]
            assert_array_equal(reader(tmp_path / "file")["y"], expected)
        else:
            line = text.count("\n", 0, place) + 1
            with pytest.raises(ValueError, match=f"^line {line}: .*{re.escape(mark)}"):
                reader(tmp_path / "file")
