"""Tables as people keep them give the clean table's result, or a message with the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from binaryseq import AmbiguousDataWarning, Lag, MissingDataWarning, SequentialLogit, runs_test
from occupancy import Occupancy, TwoSampleOccupancy, to_long
from tests.data import survey, trials
from tests.project.models import KINDS, build, frame

VISITS = {"y1": [0, 1, 1, 0], "y2": [0, 0, 1, 1], "y3": [1, 0, 1, 0]}


@pytest.mark.parametrize(
    "other",
    [
        {"elev": [900, 1200, 950, 1000]},
        {"wet": [0, 1, 1, 0]},
        {"Unnamed: 0": [0, 1, 2, 3]},
        {"ID": [1, 2, 3, 4]},
        {"wind1": [0, 1, 0, 2], "wind2": [0, 0, 1, 0], "wind3": [1, 0, 0, 0]},
    ],
    ids=lambda other: next(iter(other)),
)
def test_other_columns_are_not_taken_as_visits(other):
    with pytest.raises(ValueError, match=f"'{next(iter(other))}'.* does not look like a visit"):
        to_long(VISITS | other)
    assert len(to_long(VISITS | other, "y")) == 12


@pytest.mark.parametrize("other", [{"elev": [0, 250, 900, 40]}, {"id": [1, 0, 3, 2]}])
def test_other_columns_among_visits_with_no_numbers_in_their_names(other):
    with pytest.raises(ValueError, match=f"'{next(iter(other))}' does not look like a visit"):
        to_long({"first": VISITS["y1"], "second": VISITS["y2"]} | other)


def test_a_likely_code_in_a_covariate_gets_a_warning():
    data = survey(40)
    with pytest.warns(AmbiguousDataWarning, match="'wind' has -9999"):
        Occupancy("y ~ 1", data.replace({"wind": {data["wind"][3]: -9999}}), "~ wind", site="site")


def test_an_unnamed_column_of_ids_is_not_a_visit():
    table = np.column_stack([[11, 12, 15, 19], *VISITS.values()])
    with pytest.raises(ValueError, match="column 0 does not look like a visit"):
        to_long(table)
    with pytest.raises(ValueError, match="column 0 does not look like a visit"):
        TwoSampleOccupancy(table, table[:, 1:])


@pytest.mark.parametrize(
    "names", [["mon", "tue", "wed"], ["Jan 5", "Jan 12", "Feb 2"], ["1/5/21", "12/5/21", "2/6/21"]]
)
def test_visits_with_any_kind_of_name(names):
    wide = dict(zip(names, VISITS.values(), strict=True)) | {"Site": [7, 8, 9, 10]}
    wide["Unnamed: 4"] = np.nan
    assert_allclose(to_long(wide)["y"], to_long(VISITS)["y"])


@pytest.mark.parametrize("code", [9, 99, 999, 9999, 88])
def test_a_code_for_a_missed_visit_is_not_a_detection(code):
    data = survey(40)
    data.loc[[5, 17], "y"] = code
    table = data["y"].to_numpy().reshape(-1, 4)
    for call in (
        lambda: Occupancy("y ~ 1", data, site="site"),
        lambda: TwoSampleOccupancy.from_formula("y ~ year", data, site="site"),
        lambda: TwoSampleOccupancy(table, table),
        lambda: to_long(table),
    ):
        with pytest.raises(ValueError, match=rf"has {code}(\.0)? in row (5|1)\b.* like a code"):
            call()


def test_the_summary_says_when_counts_were_read_as_detections():
    plain = survey(40)
    data = plain.assign(y=plain["y"] * np.resize([1, 40, 99, 120, 3], 160))
    table = data["y"].to_numpy().reshape(-1, 4)
    note = "Counts above 1 (up to 120) were read as detections."
    for model in (
        Occupancy("y ~ 1", data, site="site"),
        Occupancy("y ~ 1", to_long(table), site="site"),
        TwoSampleOccupancy.from_formula("y ~ year", data, site="site"),
        TwoSampleOccupancy(table[:20], table[20:]),
    ):
        assert note in model.fit().summary().notes
    assert not Occupancy("y ~ 1", plain, site="site").fit().notes


@pytest.mark.parametrize("mark", [".", "-", "", " ", "NA", "#N/A", "?"])
@pytest.mark.parametrize("terms", ["rating", "C(rating)"])
def test_a_mark_among_ratings_is_a_missing_value(mark, terms):
    data = trials(1, 200)
    data["rating"] = (data.index % 5 + 1.0).where(data.index % 40 > 0)
    typed = data.assign(rating=[mark if np.isnan(r) else f"{r:g}" for r in data["rating"]])
    with pytest.warns(MissingDataWarning, match="row 0, 40"):
        res = SequentialLogit.from_formula(f"y ~ {terms}", typed).fit()
    with pytest.warns(MissingDataWarning, match="row 0, 40"):
        clean = SequentialLogit.from_formula(f"y ~ {terms}", data).fit()
    assert_allclose(res.params, clean.params)
    assert_allclose(res.predict(typed[1:9]), clean.predict(data[1:9]))


@pytest.mark.parametrize(
    "values",
    [["0,5", "1", "1,5"], ["\u22121", "0", "1"], ["(1.5)", "2"], [*"123"] * 9 + ["skipped"]],
)
def test_other_text_among_numbers_is_not_a_factor(values):
    data = trials(1, 200).assign(rating=np.resize(values, 200))
    with pytest.raises(ValueError, match="'rating' looks numeric"):
        SequentialLogit.from_formula("y ~ rating", data)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "retype",
    [lambda v: f"{v} ", lambda v: f"\xa0{v}", lambda v: f"{v}.0" if isinstance(v, int) else v, str],
)
def test_labels_that_differ_by_a_space_or_by_type_are_one(kind, retype):
    data = frame(kind)
    data["site"] = pd.factorize(data["site"])[0]  # numbers, which each way of retyping changes
    typed = data.astype({"site": object, "year": object})
    for name, rows in (("site", [2, 9]), ("year", [3, 21])):
        typed.loc[rows, name] = typed.loc[rows, name].map(retype)
    res, clean = build(kind, typed).fit(), build(kind, data).fit()
    pd.testing.assert_series_equal(res.params, clean.params)
    assert_allclose(res.predict(typed[:8]), clean.predict(data[:8]))


def test_responses_that_differ_by_a_space_are_one():
    assert runs_test(["H", "H ", "M", " M", "H"]).statistic == 3


@pytest.mark.parametrize(("one", "other"), [("s00", "S00"), ("1", "01")])
def test_labels_that_may_be_one_get_a_warning(one, other):
    groups = pd.Series([one] * 6 + [other] * 6)
    with pytest.warns(AmbiguousDataWarning, match=f"'{one}', '{other}'"):
        SequentialLogit("001011" * 2, groups=groups)
    assert SequentialLogit("001011" * 2, groups=groups.astype("category")).nobs == 12


@pytest.mark.parametrize("label", ["Total", "TOTAL ", "Grand total", "totals:"])
def test_a_row_of_totals_is_refused(label):
    wide = pd.DataFrame(VISITS | {"plot": [*"abc", label]})
    counts = {"seen": [1, 2, 0, 3], "n": [3, 3, 3, 9], "year": [1, 2, 2, 2], "plot": wide["plot"]}
    for call in (
        lambda: to_long(wide, "y", site="plot"),
        lambda: to_long(wide.set_index("plot")),
        lambda: Occupancy("y1 ~ 1", wide, site="plot"),
        lambda: TwoSampleOccupancy.from_formula("seen ~ year", counts, visits="n"),
    ):
        with pytest.raises(ValueError, match="looks like a sum of other rows"):
            call()


def test_an_unlabelled_row_of_totals_is_refused():
    wide = pd.DataFrame(VISITS)
    wide.loc[4] = wide.sum()
    for call in (lambda: to_long(wide), lambda: TwoSampleOccupancy(wide, wide)):
        with pytest.raises(ValueError, match="the last row is the total"):
            call()


def test_rows_between_trials_are_skipped_and_named():
    clean = trials(3, 30)
    screens = pd.DataFrame({"subject": ["s00", "s01", None], "screen": "pause"}, [-1, 44.5, 99])
    export = pd.concat([clean, screens]).sort_index().reset_index(drop=True)

    def fits(data):
        weights = {"b": Lag(1), "c": Lag(1, of=data["stimulus"].to_numpy())}
        keys = {"groups": "subject", "order": "trial"}
        arrays = {role: data[name].to_numpy() for role, name in keys.items()}
        return [
            SequentialLogit.from_formula("y ~ x", data, **keys).fit(),
            SequentialLogit.from_formula("y ~ x", data, weights=weights, **arrays).fit(),
            SequentialLogit(data["y"], data["x"], **arrays).fit(),
        ]

    found, expected = fits(export), fits(clean)
    assert [res.llf for res in found] == pytest.approx([res.llf for res in expected])
    assert "Skipped 3 rows with no response and no 'subject', 'trial': 0, 46, 92." in found[0].notes
    assert_allclose(found[0].predict(export), expected[0].predict())
    tests = [runs_test(d["y"], d["subject"], order=d["trial"]) for d in (export, clean)]
    assert tests[0].pvalue == tests[1].pvalue
    export.loc[5, "trial"] = np.nan
    with pytest.raises(ValueError, match="'trial' is missing in row 5"):
        fits(export)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_missed_visit_needs_no_date(kind):
    data = frame(kind)
    data.loc[[1, 13], ["y", "visit"]] = np.nan  # at a site with a detection, and at one without
    res, clean = build(kind, data).fit(), build(kind, data.dropna()).fit()
    assert res.llf == pytest.approx(clean.llf)
    assert "Skipped 2 rows with no response and no 'visit': 1, 13." in res.notes
    which = "conditional" if kind == "regression" else "psi"
    expected = clean.predict(data[:16].dropna(), which=which)
    assert expected.min() < 1
    assert_allclose(res.predict(data, which=which)[expected.index], expected)


def test_an_order_keeps_its_categories_when_rows_are_skipped():
    months = ["Jan", "Feb", "Mar", "Apr"]
    order = pd.Categorical(["Apr", None, "Jan", "Mar", "Feb"], months, ordered=True)
    assert runs_test([1, None, 0, 1, 0], order=order).statistic == 2
