"""PRESENCE files and MARK files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from occupancy import AmbiguousDataWarning, Occupancy, SizeLimitError, read_mark, read_presence
from tests.data import public, shared

NAN = np.nan
PAO = "2\t3\n0\t1\t-\n1\t0\t0\n1\nwet\n1\n0.5\n1\nrain\n1\t2\t-\n4\t5\t6\n3\nFrogs\npond\nditch\n"
INP = "/* Frogs,\n   2001 */\n01. 1 1 1 2 0;\n100 1 0.5 4 5 6; /* ditch */\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("2\t3", "2.0\t3.0").replace("0\t1", "0.0\t1.0"),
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
        (read_presence, PAO.replace("1\t0\t0", "1\t0"), "line 3: expected 3 values for site 2"),
        (read_presence, PAO.replace("0\t1\t-", "0\tx\t-"), "line 2: visit 2 has 'x'"),
        (read_presence, PAO.replace("0.5", "half"), "line 7: wet is 'half'"),
        (read_presence, PAO[:20], "line 5: the file ends"),
        (read_presence, "", "line 1: the file ends"),
        (read_mark, INP.replace("0;", "0"), "line 3: .*semicolon"),
        (read_mark, "01 1;\n011 1;", "line 2: the history '011' has 3 visits"),
        (read_mark, "01 1;\n01 -1;", "line 2: a frequency is '-1'"),
        (read_mark, "01 1 2;\n01 0 1;", "line 1: .*groups="),
        (read_mark, "01 1;\n/* open", "line 2: this comment is never closed"),
        (read_mark, "Frogs\n01 1;", "line 1: 'Frogs' is not a history"),
        (read_mark, "01 1;\n\n00 1", "line 3: .*semicolon"),
        (read_mark, "01 1\n00 3;", "line 1: this record does not end"),
        (read_mark, "01 1 .5\n00 3 .5;\n11 1 .5;", "line 1: this record does not end"),
        (read_mark, "01 1;\n00 3\n11 1;", "line 2: this record does not end"),
        (read_mark, "glabel(1)=Wet\n01 1;\n00 3;", "line 1: this statement does not end"),
        (read_mark, "comment frogs\n01 1;\n00 3;", "line 1: this statement does not end"),
        (read_mark, "glabel(1)=A\nglabel(2)=B;\n01 1 2;", "line 1: this statement does not end"),
        (read_mark, "glabel(1)=A;\nglabel(1)=B;\n01 1 2;", "line 2: group 1 already"),
        (read_mark, "glabel(1)=A;\nglabel(2)=A;\n01 1 2;", "line 2: .*same label.*groups="),
        (read_mark, "glabel(1)=A;\nglabel(2)=B;\n01 1;", "line 3: expected 2 numbers"),
        (read_mark, "proc chmatrix groups=1;\nglabel(2)=B;\n01 1 2;", "line 2: group 2 is past"),
        (read_mark, "proc chmatrix occasions=2;\n0102 1;", "line 1: .*2 occasions"),
        (read_mark, "proc chmatrix;\n01 1;\nproc chmatrix;\n00 1;", "line 3: a second data set"),
        (read_mark, "01;1;\n00;2;", "line 1: '01' has no frequency"),
        (read_mark, "01 1;\n00 1 0.5;\n11 1 0.5;", "line 1: expected 2 numbers"),
        (read_mark, "01 0;\n00 0;", "line 1: every frequency is 0"),
        (read_mark, "01 1.5;", "line 1: a frequency is '1.5'"),
        (read_mark, "01 1 0.5\n 2.5 wet;", "line 2: x3 is 'wet'"),
        (read_mark, "01 1 0.5;\n00 1 1,5;", "line 2: x1 is '1,5', which has the other decimal"),
        (read_presence, PAO.replace("0\t1\t-", "0\t1\t-2"), "line 2: .*'-2'.*missing="),
        (read_presence, PAO.replace("0.5", "0.5 2"), "line 7: expected 1 value for 'wet'"),
        (read_presence, PAO.replace("4\t5\t6", "4,5\t6,5"), "line 11: expected 3 values"),
        (read_presence, "2 2\n0 1\n0 0\n2\na\nx\nb\n1\n2\n0\n", "line 8: expected the name"),
    ],
)
def test_malformed_files(saved, reader, text, message):
    with pytest.raises(ValueError, match=message):
        reader(saved(text))


def by_site(table, column):
    return table.loc[table["visit"] == 1, column].tolist()


def pao(*covariates, rows="0\t1\t0\n1\t0\t0", tail="3;1\nFrogs\n"):
    """Write two sites with three surveys. A covariate is its name and a value for each site."""
    blocks = "".join("\n".join(covariate) + "\n" for covariate in covariates)
    return f"2\t3\n{rows}\n{len(covariates)}\n{blocks}0\n{tail}"


# MARK: which number is which


@pytest.mark.parametrize(
    "text",
    [
        "000 28 10;\n010 4 9;",
        "000 1 0;\n010 0 1;",
        "000 28 10 0.5;\n010 4 9 1.5;",
        "000 28 -1;\n010 4 9;",
        "000 28.0 10.0;\n010 4.0 9.0;",
        "000 28 .;\n010 4 9;",
        "000,28,10;\n010,4,9;",
        "/* groups=2 */ 000 28 10;\n010 4 9;",
    ],
)
def test_mark_does_not_guess_at_a_second_group(saved, text):
    with pytest.raises(ValueError, match="line 1: .*groups=.*covariates="):
        read_mark(saved(text))


def test_mark_visit_covariates_do_not_settle_the_groups(saved):
    with pytest.raises(ValueError, match="groups="):
        read_mark(saved("01 2 3 0.1 0.2;"), visit_covariates=["rain"])


def test_mark_either_argument_settles_the_second_column(saved):
    path = saved("00 2 1;\n01 1 3;")
    assert by_site(read_mark(path, groups=["a", "b"]), "group") == list("aababbb")
    assert by_site(read_mark(path, covariates=["age"]), "age") == [1, 1, 3]


def test_mark_with_a_record_for_each_site_warns(saved):
    with pytest.warns(AmbiguousDataWarning, match="line 1: .*groups="):
        assert by_site(read_mark(saved("00 1 0;\n01 1 3;")), "x1") == [0, 3]


def test_mark_fractions_are_not_frequencies(saved):
    assert by_site(read_mark(saved("00 2 1;\n11 0 7;\n01 1 0.5;")), "x1") == [1, 1, 0.5]


@pytest.mark.parametrize(
    ("statements", "first", "second"),
    [
        ("glabel(1)=Wet;\nglabel(2)=Dry;", "Wet", "Dry"),
        ("GLABEL (2) = Dry, grazed ; Glabel(1)='Wet 1';", "Wet 1", "Dry, grazed"),
        ("glabel(2)=Dry;", "Group 1", "Dry"),
        ("proc title 01 1;\nPROC CHMATRIX OCCASIONS= 2\n GROUPS= 2;", "Group 1", "Group 2"),
    ],
)
def test_mark_statements_give_the_groups(saved, statements, first, second):
    path = saved(statements + "\n00 2 1 7;\n01 0 1 8;")
    table = read_mark(path)
    assert by_site(table, "group") == [first, first, second, second]
    assert by_site(table, "x1") == [7, 7, 7, 8]
    assert by_site(read_mark(path, groups=["a", "b"]), "group") == list("aabb")
    with pytest.raises(ValueError, match="2 groups, but groups= has 1"):
        read_mark(path, groups=["a"])


def test_mark_file_with_its_models(saved):
    path = saved(
        "proc title Frogs;\ncomment counted in 2020;\n"
        "proc chmatrix occasions=2 groups=1 etype=Occupancy icovar=3;\n"
        "time interval\n 1;\nicovariates age\n t1 t2;\n"
        "01 2 5 6 7;\n11 1 8 9 10;\n"
        "proc estimate link=Logit;\ngroup=1 p rows=1 cols=2 Square;\n10 1 0 0 0;\nproc stop;\n"
    )
    table = read_mark(path)
    assert table.columns.tolist() == ["site", "visit", "y", "age", "t1", "t2"]
    assert table["y"].tolist() == [0, 1, 0, 1, 1, 1]
    table = read_mark(path, visit_covariates=["t"])
    assert (by_site(table, "age"), table["t"].tolist()) == ([5, 5, 8], [6, 7, 6, 7, 9, 10])


@pytest.mark.parametrize("cut", range(1, 7))
def test_mark_records_wrap_anywhere(saved, cut):
    records = [line.split() for line in ("0101 1 12.5 1.25 3 7 ;", "0000 2 11.5 2.25 4 8 ;")]
    text = "\n".join(" ".join(words[:cut]) + "\n" + " ".join(words[cut:]) for words in records)
    assert_allclose(
        read_mark(saved(text)).loc[::4, "x1":], [[12.5, 1.25, 3, 7]] + [[11.5, 2.25, 4, 8]] * 2
    )


def test_mark_covariates_settle_a_wrap_that_looks_like_a_record(saved):
    path = saved("010 1\n100 3;")
    with pytest.raises(ValueError, match="semicolon.*covariates="):
        read_mark(path)
    assert by_site(read_mark(path, covariates=["height", "age"]), "height") == [100]


@pytest.mark.parametrize(
    "text",
    [
        "01 1 0,5 2;\n00 1 -1,25 3;",
        "01\t1\t0,5\t2;\n00\t1\t-1,25\t3;",
        '"01",1,"0,5",2;\n"00",1,"-1,25",3;',
        "01,1,0.5,2;\n00,1,-1.25,3;",
        "01, 1, .5, 2, ;\n00, 1, -125e-2, 3, ;",
    ],
)
def test_mark_commas(saved, text):
    assert_allclose(read_mark(saved(text)).loc[::2, "x1":], [[0.5, 2], [-1.25, 3]])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("/* Frogs */\n/* old pond */ 01 1;\n/*ditch; east*/ 00 1;", ["old pond", "ditch; east"]),
        ("01 1; /* 7 */\n00\n1 /* 8 */;", ["7", "8"]),
        ("/* Frogs */\n01 1;\n/* ditch */ 00 1;", None),
        ("/* pond */ 01 1;\n/* ditch */ 00 2;", None),
        ("01 1; /* checked */\n00 1; /* checked */", None),
        ("01 1; /* pond */ 00 1; /* ditch */", None),
    ],
)
def test_mark_comments_that_name_sites(saved, text, names):
    table = read_mark(saved(text))
    assert (by_site(table, "site_name") if "site_name" in table else None) == names


def test_mark_names_stay_with_their_sites_across_groups(saved):
    table = read_mark(saved("/*a*/ 01 0 1;\n/*b*/ 00 0 0;\n/*c*/ 11 1 0;"), groups=["u", "v"])
    assert table[::2][["site_name", "group"]].to_numpy().tolist() == [["a", "v"], ["c", "u"]]


def test_mark_comment_that_swallows_a_record(saved):
    with pytest.warns(AmbiguousDataWarning, match=r"line 2: .*\*/ missing"):
        read_mark(saved("/* a */ 01 1;\n/* b 00 1;\n/* c */ 11 1;"))


def test_mark_two_digit_counts(saved):
    with pytest.warns(AmbiguousDataWarning) as caught:
        read_mark(saved("020100 1;\n000003 1;"))
    assert "two digits" in str(caught[0].message)


# Codes in the detections


@pytest.mark.parametrize(
    ("reader", "text"),
    [(read_mark, "01. 1;\n320 1;"), (read_presence, "2 3\n0 1 -\n3 2 0\n")],
)
def test_codes_above_one_are_kept(saved, reader, text):
    with pytest.warns(AmbiguousDataWarning, match="line [23]: .*up to 3.*detection"):
        table = reader(saved(text))
    assert_allclose(table[["y", "count"]].T, [[0, 1, NAN, 1, 1, 0], [0, 1, NAN, 3, 2, 0]])
    assert table.attrs == {"largest_count": 3}


@pytest.mark.parametrize(
    ("reader", "text", "code"),
    [(read_mark, "019 1 9.0 .5;\n100 1 .5 .5;", 9), (read_presence, "1 3\n0 1 99\n1\nx1\n99", 99)],
)
def test_nines_may_be_missed_visits(saved, reader, text, code):
    with pytest.warns(AmbiguousDataWarning, match=rf"missing=\[{code}\]"):
        reader(saved(text))
    table = reader(saved(text), missing=[code])
    assert_allclose(table[["y", "x1"]][:3].T, [[0, 1, NAN], [code] * 3])
    assert ("count" in table, table.attrs) == (False, {})


@pytest.mark.parametrize("code", ["-1", "-1.0", "-1,0", "-9999", "-9999.000", "NA", ""])
def test_presence_missed_visits(saved, code):
    table = read_presence(saved(pao(rows=f"{code}\t1\t0\n1\t0\t{code}")))
    assert_allclose(table["y"], [NAN, 1, 0, 1, 0, NAN])


def test_presence_survey_read_as_a_frequency(saved):
    with pytest.warns(AmbiguousDataWarning, match="line 3: .*leaves out 1 row.*number of surveys"):
        read_presence(saved("2 2\n0 1 1\n1 0 0\n"))


def test_presence_methods(saved):
    with pytest.warns(AmbiguousDataWarning, match="line 6: .*3 detection methods"):
        read_presence(saved(pao(tail="3;3\n")))


# PRESENCE: covariates


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("-1", "-9999"), [-1, NAN]),
        (("-9999.0", "2e3"), [NAN, 2000]),
        (("\N{MINUS SIGN}2", "\N{MINUS SIGN}9999"), [-2, NAN]),
        (("1,", "0.5\N{NO-BREAK SPACE}"), [1, 0.5]),
        (("TRUE", "false"), [1, 0]),
        (("-", "TRUE"), [NAN, 1]),
        (("0,5", "-12,25"), [0.5, -12.25]),
        (("1,250", "0,5"), [1.25, 0.5]),
        (("1.250", "3"), [1.25, 3]),
        (("1,250.5", "2,000"), [1250.5, 2000]),
        (("1.250,5", "2.000"), [1250.5, 2000]),
        (("", "4"), [NAN, 4]),
        (("4", "\t\t"), [4, NAN]),
        (("wet meadow", "oak, pine"), ["wet meadow", "oak, pine"]),
        (('"type 1"', "-9999"), ["type 1", NAN]),
        (("2020-05-01", "NA"), ["2020-05-01", NAN]),
    ],
)
def test_presence_site_covariates(saved, cells, values):
    table = read_presence(saved(pao(("x", *cells), ("after", "7", "8"))))
    assert by_site(table, "x") == pytest.approx(values, nan_ok=True)
    assert by_site(table, "after") == [7, 8]


@pytest.mark.parametrize("separator", ["\t", ";", " ", ","])
def test_presence_survey_covariates(saved, separator):
    def block(*rows):
        quoted = ([f'"{c}"' if separator in c else c for c in row.split("|")] for row in rows)
        return "".join(separator.join(row) + "\n" for row in quoted)

    text = block("2|3", "0|1|-", "1|0|0", "0", "2", "rain", "0,5|1,5|-9999", "-1|2|3,25")
    table = read_presence(saved(text + block("sky", "light rain|sun|-", "sun|sun|fog")))
    assert_allclose(table["rain"], [0.5, 1.5, NAN, -1, 2, 3.25])
    assert table["sky"].fillna("?").tolist() == ["light rain", "sun", "?", "sun", "sun", "fog"]


@pytest.mark.parametrize(
    ("reader", "text"),
    [(read_presence, pao(("x1", "1,250", "3"))), (read_mark, "01 1 1,250 5;\n00 1 3 5;")],
)
def test_thousands_or_decimals(saved, reader, text):
    options = {"groups": ["all"]} if reader is read_mark else {}
    with pytest.raises(ValueError, match="could be 1250 or 1.25; pass decimal="):
        reader(saved(text), **options)
    assert by_site(reader(saved(text), decimal=".", **options), "x1") == [1250, 3]
    assert by_site(reader(saved(text), decimal=",", **options), "x1")[0] == 1.25


def test_presence_other_covariates_show_the_decimal_mark(saved):
    table = read_presence(saved(pao(("a", "1,250", "3"), ("b", "0,5", "1"))))
    assert by_site(table, "a") == [1.25, 3]
    table = read_presence(saved(pao(("a", "1.250", "3"), ("b", "0,5", "1"))))
    assert by_site(table, "a") == [1250, 3]
    with pytest.raises(ValueError, match="b is '0,5', which has the other decimal mark"):
        read_presence(saved(pao(("a", "1.25", "3"), ("b", "0,5", "1"))))


def test_presence_quote_marks_do_not_hide_tabs(saved):
    table = read_presence(saved('1\t3\n0\t1\t0\n0\n1\nnet\nfine\t2" mesh\tnone\n'))
    assert table["net"].tolist() == ["fine", '2" mesh', "none"]


def test_a_covariate_that_looks_like_a_missing_code(saved):
    with pytest.warns(AmbiguousDataWarning, match="line 7: x is -999, which was read as a number"):
        assert by_site(read_presence(saved(pao(("x", "1", "-999")))), "x") == [1, -999]


def test_presence_words_among_numbers(saved):
    path = saved(pao(("plot", "007", "3a")))
    with pytest.raises(ValueError, match=r"line 7: .*text_covariates=\['plot'\]"):
        read_presence(path)
    assert by_site(read_presence(path, text_covariates=["plot"]), "plot") == ["007", "3a"]
    with pytest.raises(ValueError, match="text_covariates has 'Plot'"):
        read_presence(path, text_covariates=["Plot"])
    with pytest.warns(AmbiguousDataWarning, match="line 6: who is '2' among words"):
        table = read_presence(saved("1 3\n0 1 0\n0\n1\nwho\nAB 2 CD\n"))
    assert table["who"].tolist() == ["AB", "2", "CD"]


@pytest.mark.parametrize("name", ["site", "visit", "y", "site_name", "season", "count", "wet"])
def test_presence_clashing_names(saved, name):
    covariates = ("wet", "1", "2"), (name, "7", "8"), (f"{name}_2", "5", "6")
    text = pao(*covariates, rows="0\t1\t0\n2\t0\t0", tail="1,2\nFrogs\npond\nditch\n")
    with pytest.warns(AmbiguousDataWarning) as caught:
        table = read_presence(saved(text))
    assert f"line 8: the table already has a column '{name}'" in str(caught[-1].message)
    assert table[3:4].to_dict("records") == [
        {"site": 2, "visit": 1, "y": 1, "count": 2, "site_name": "ditch", "season": 1, "wet": 2}
        | {f"{name}_3": 8, f"{name}_2": 6}
    ]


@pytest.mark.parametrize("name", ["site_name", "season", "count"])
def test_presence_keeps_a_name_that_is_free(saved, name):
    assert by_site(read_presence(saved(pao((name, "7", "8")))), name) == [7, 8]


def test_presence_blank_lines(saved):
    table = read_presence(saved(pao(("x", "7", "8"), rows="\t\t\n1\t0\t0")))
    assert_allclose(table["y"], [NAN, NAN, NAN, 1, 0, 0])
    table = read_presence(saved(pao(("x", "", "7", "8"), rows="0\t1\t0\n\t\t\n1\t0\t0")))
    assert (table["y"].tolist(), by_site(table, "x")) == ([0, 1, 0, 1, 0, 0], [7, 8])
    with pytest.raises(ValueError, match="line 7: this blank line"):
        read_presence(saved(pao(("x", "7", ""), tail="")))


# PRESENCE: site names


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        ("Frogs|pond|ditch", ["pond", "ditch"]),
        ("|pond|ditch", ["pond", "ditch"]),
        (" |pond|ditch|1-1|1-2|1-3|0", ["pond", "ditch"]),
        ("|Frogs||pond|ditch||", ["pond", "ditch"]),
        ("Frogs|pond|ditch|May|June|July", ["pond", "ditch"]),
        ("Frogs|pond|ditch|May|June|July|0", ["pond", "ditch"]),
        ("Frogs|pond|ditch|1-1|1-2|1-3|1|more", ["pond", "ditch"]),
        ("Frogs|1|0", ["1", "0"]),
        ("2020|007|008", ["007", "008"]),
        ("Frogs||ditch|1-1|1-2|1-3", [NAN, "ditch"]),
        ("site 1|site 2", ["site 1", "site 2"]),
        ("site 1|site 2|1-1|1-2|1-3|0", ["site 1", "site 2"]),
    ],
)
def test_presence_site_names(saved, lines, names):
    table = read_presence(saved(pao(tail="3\n" + lines.replace("|", "\n"))))
    assert by_site(table, "site_name") == pytest.approx(names, nan_ok=True)


@pytest.mark.parametrize(
    "lines",
    [
        "Frogs|pond",
        "pond|ditch|0",
        "pond|ditch|May|June|July|0",
        "Frogs|pond|1-1|1-2|1-3",
        "Frogs|pond|1-1|1-2|1-3|0",
        "Frogs|of Kent|pond|ditch",
        "Frogs|of Kent|pond|ditch|1-1|1-2",
        "site 1|site 2|end",
    ],
)
def test_presence_names_that_could_be_shifted_are_left_out(saved, lines):
    with pytest.warns(AmbiguousDataWarning, match="line 6: the site names were left out"):
        assert "site_name" not in read_presence(saved(pao(tail="3\n" + lines.replace("|", "\n"))))


def test_presence_title_and_survey_names_are_not_site_names(saved):
    assert "site_name" not in read_presence(saved("1 2\n0 1\n0\n0\n2\nFrogs\n"))
    with pytest.warns(AmbiguousDataWarning, match="left out"):
        assert "site_name" not in read_presence(saved("2 2\n0 1\n0 0\n0\n0\n2\nFrogs\n1-1\n1-2\n"))


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"groups": "ab"}, TypeError, "groups must be a list"),
        ({"missing": 9}, TypeError, r"such as \[9\]"),
        ({"groups": []}, ValueError, "got none"),
        ({"covariates": ["site"]}, ValueError, "distinct names"),
        ({"decimal": ";"}, ValueError, "decimal must be"),
    ],
)
def test_bad_arguments(saved, options, kind, message):
    with pytest.raises(kind, match=message):
        read_mark(saved("01 1 0.5;"), **options)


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
    assert by_site(presence, "site_name") == [f"site {n}" for n in range(1, 73)]
    for table in (presence, mark):
        same_fit(Occupancy("y ~ Browsed", table, "~ Obs1 + Obs2", site="site").fit(), clean)
