"""Wide tables, PRESENCE files and MARK files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from occupancy import (
    Occupancy,
    SizeLimitError,
    TwoSampleOccupancy,
    read_mark,
    read_presence,
    to_long,
)
from tests.data import public, shared

NAN = np.nan
PAO = "2\t3\n0\t1\t-\n2\t0\t0\n1\nwet\n1\n0.5\n1\nrain\n1\t2\t-\n4\t5\t6\n3\nFrogs\npond\nditch\n"
INP = "/* Frogs,\n   2001 */\n01. 1 1 1 2 0;\n100 1 0.5 4 5 6; /* ditch */\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return save


def test_to_long():
    wide = pd.DataFrame(
        {
            "plot": ["a", "b"],
            "Y_2": ["-", "3"],
            "y1": [0, 1],
            "y10": [1, None],
            "wet": [1, 0],
            "t1": [5, 6],
            "t2": [".", "7"],
            "t3": [8, 9],
        }
    )
    before, long = (
        wide.copy(),
        to_long(wide, "y", site="plot", visit_covariates={"time": ["t1", "t2", "t3"]}),
    )
    assert long.columns.tolist() == ["plot", "visit", "y", "time", "wet"]
    assert_allclose(
        long[["visit", "y", "time", "wet"]].T,
        [[1, 2, 3] * 2, [0, NAN, 1, 1, 1, NAN], [5, NAN, 8, 6, 7, 9], [1, 1, 1, 0, 0, 0]],
    )
    pd.testing.assert_frame_equal(wide, before)
    assert_allclose(to_long({"h": ["0-1", "1 1"]}, history="h")["y"], long["y"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"h": [101, 1]}, {"history": "h"}, "lost its leading zeros"),
        ({"h": ["01", "0x"]}, {"history": "h"}, r"'h\[2\]' has 'x' in row 1"),
        ({"y1": [0], "y2": [-1]}, {"visits": "y"}, "'y2' has -1 in row 0"),
        ({"y1": [0]}, {"visits": ["y1", "y2"]}, "no column 'y2'"),
        (
            {"y1": [0], "y2": [0], "t1": [0]},
            {"visits": "y", "visit_covariates": {"t": "t"}},
            "1 columns, but there are 2",
        ),
        ({"site": [1, 1], "y1": [0, 0]}, {}, "row 1 repeats"),
        ({"visit": [1], "y1": [0]}, {"visits": "y"}, "two columns named 'visit'"),
    ],
)
def test_bad_wide_tables(data, options, message):
    with pytest.raises(ValueError, match=message):
        to_long(data, **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\t\r\n"),
        lambda text: text.replace("\t", ",").replace("-", ""),
        lambda text: text.replace("\t", ";").replace("-", "NA"),
        lambda text: (
            "Frog survey 2001\n\n"
            + text.replace("\t", "  ").replace("\n", "\n\n").replace("-", ".")
        ),
    ],
)
def test_presence(saved, change):
    table = read_presence(saved(change(PAO)))
    assert_allclose(
        table[["site", "y", "wet", "rain"]].T,
        [[1, 1, 1, 2, 2, 2], [0, 1, NAN, 1, 0, 0], [1, 1, 1, 0.5, 0.5, 0.5], [1, 2, NAN, 4, 5, 6]],
    )
    assert table["site_name"].tolist() == ["pond"] * 3 + ["ditch"] * 3


def test_presence_frequencies_and_seasons(saved):
    table = read_presence(saved("2 4\n0 1 0 0 3\n1 1 - 1 1\n0\n0\n1,3\n"))
    assert table.groupby("site")["y"].sum().tolist() == [1, 1, 1, 3]
    assert table["season"].tolist() == [1, 2, 2, 2] * 4


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: text.replace("\n", "\r\n\r\n").replace(" 1 ", "\t1\t"),
        lambda text: text.replace(";", "\n;"),
    ],
)
def test_mark(saved, change):
    table = read_mark(saved(change(INP)), covariates=["wet"], visit_covariates=["rain"])
    assert_allclose(
        table[["y", "wet", "rain"]].T,
        [[0, 1, NAN, 1, 0, 0], [1, 1, 1, 0.5, 0.5, 0.5], [1, 2, 0, 4, 5, 6]],
    )


def test_mark_groups(saved):
    table = read_mark(saved("01 2 0 7;\n11 1 3 8;"), groups=["a", "b"])
    assert (
        table[::2][["group", "y", "x1"]].to_numpy().tolist()
        == [["a", 0, 7]] * 2 + [["a", 1, 8]] + [["b", 1, 8]] * 3
    )


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_presence, PAO.replace("2\t0\t0", "2\t0"), "line 3: expected 3 values for site 2"),
        (read_presence, PAO.replace("0\t1\t-", "0\tx\t-"), "line 2: visit 2 has 'x'"),
        (read_presence, PAO.replace("0.5", "half"), "line 7: wet is 'half'"),
        (read_presence, PAO[:20], "line 5: the file ends"),
        (read_presence, "", "line 1: the file ends"),
        (read_mark, INP.replace("0;", "0"), "line 3: .*semicolon"),
        (read_mark, "01 1;\n011 1;", "line 2: the history '011' has 3 visits"),
        (read_mark, "01 1;\n01 -1;", "line 2: a frequency is '-1'"),
        (read_mark, "01 1 2;\n01 0 1;", "line 2: .*groups="),
        (read_mark, "01 1;\n/* open", "line 2: this comment is never closed"),
        (read_mark, "Frogs\n01 1;", "line 1: 'Frogs' is not a history"),
        (read_mark, "01 1;\n\n00 1", "line 3: .*semicolon"),
    ],
)
def test_malformed_files(saved, reader, text, message):
    with pytest.raises(ValueError, match=message):
        reader(saved(text))


def test_a_huge_frequency_is_refused(saved):
    with pytest.raises(SizeLimitError, match="line 2"):
        read_mark(saved("01 1;\n00 1e12;"))


def same_fit(raw, clean):
    assert (raw.llf, raw.nobs) == pytest.approx((clean.llf, clean.nobs))
    assert_allclose(raw.predict(), clean.predict(), atol=1e-7)


def test_the_weta_files():
    clean = Occupancy("y ~ browsed", public("occupancy/weta"), "~ observer", site="site").fit()
    presence = read_presence(shared("data/occupancy/raw/weta.pao"))
    mark = read_mark(
        shared("data/occupancy/raw/weta.inp"),
        covariates=["Browsed"],
        visit_covariates=["Obs1", "Obs2"],
    )
    for table in (presence, mark):
        same_fit(Occupancy("y ~ Browsed", table, "~ Obs1 + Obs2", site="site").fit(), clean)


def test_the_bear_file():
    table = to_long(pd.read_csv(shared("data/occupancy/raw/four_day_black.csv"), header=None))
    same_fit(
        *(
            Occupancy("y ~ 1", data, "~ visit", site="site").fit()
            for data in (table, public("occupancy/black_bear_all"))
        )
    )


def test_the_rabbit_file():
    wide = pd.read_csv(shared("data/occupancy/raw/marsh_rabbit_original.csv"))
    periods = [
        to_long(wide, wide.columns[first : first + 16], site="Site").assign(period=first)
        for first in (5, 21)
    ]
    clean = TwoSampleOccupancy.from_formula(
        "y ~ period", public("occupancy/marsh_rabbit"), site="station"
    ).fit()
    same_fit(
        TwoSampleOccupancy.from_formula("y ~ period", pd.concat(periods), site="Site").fit(), clean
    )
    same_fit(
        TwoSampleOccupancy.from_histories(wide.iloc[:, 5:21], wide.iloc[:, 21:37]).fit(), clean
    )
