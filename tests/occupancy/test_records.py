"""From camera records and Camtrap DP packages to a row for each occasion."""

import datetime as dt
import json
from collections import Counter
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from occupancy import (
    AmbiguousDataWarning,
    MissingDataWarning,
    Occupancy,
    SizeLimitError,
    from_records,
    read_camtrap_dp,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning")
NAN = np.nan


def periods(*rows, **columns):
    return pd.DataFrame(rows, columns=["site", "start", "end"]).assign(**columns)


def seen(*times, site="a", **columns):
    return pd.DataFrame({"site": site, "time": list(times), **columns})


MAY = periods(("a", "2024-05-01", "2024-05-15"))


@pytest.mark.parametrize("seed", range(8))
def test_against_a_walk_through_time(seed):
    rng, tick = np.random.default_rng(seed), dt.timedelta(minutes=30)
    zone = ZoneInfo(["Europe/Paris", "America/St_Johns"][seed // 4])
    days = [(3, 27), (10, 23), (3, 6), (10, 30)][seed // 2]  # just before the clocks change
    zero = dt.datetime(2024, *days, tzinfo=dt.UTC)
    hours, day_start = int(rng.choice([6, 24, 36, 72])), int(rng.choice([0, 12]))
    align = ["site", "calendar"][seed % 2]

    def draw(sites, longest):
        starts = rng.integers(0, 300, len(sites)).tolist()
        return [
            (s, t, t + int(rng.integers(1, longest))) for s, t in zip(sites, starts, strict=True)
        ]

    def frame(rows):
        return periods(*((s, zero + a * tick, zero + b * tick) for s, a, b in rows))

    def ticks(rows):
        return {(site, t) for site, first, last in rows for t in range(first, last)}

    def wall(t):
        return (zero + t * tick).astimezone(zone).replace(tzinfo=None)

    out, broken = draw("aaabbbc", 200), draw("aab", 60)
    on = ticks(out) - ticks(broken)
    records = [(s, t) for s, *ends in out + broken for t in ends]
    records += [(s, t) for s, t, _ in draw("abc" * 40, 2)]
    expected, place = {}, {}
    for site in "abc":
        own = [t for s, t in ticks(out) if s == site]
        first = wall(min(t for _, t, _ in out) if align == "calendar" else min(own))
        origin = first.replace(hour=day_start, minute=0)
        origin -= dt.timedelta(days=origin > first)
        step = dt.timedelta(hours=hours)
        for t in range(min(own), max(own) + 1):
            number = (wall(t) - origin) // step
            key = site, number - (first - origin) // step + 1, origin + number * step
            expected[key] = expected.get(key, 0) + ((site, t) in on) / 48
            if (site, t) in on:
                place[site, t] = place[site, t + 1] = key
    counts = Counter(place.get(record) for record in records)

    with pytest.warns(MissingDataWarning, match="outside every deployment"):
        table = from_records(
            seen(*(zero + t * tick for _, t in records), site=[s for s, _ in records]),
            frame(out),
            f"{hours}h",
            outages=frame(broken),
            day_start=day_start,
            timezone=zone.key,
            align=align,
            strays="drop",
        )
    assert list(zip(table.site, table.visit, table.date, strict=True)) == list(expected)
    assert_allclose(table.effort, list(expected.values()))
    assert_array_equal(table["count"], [counts[k] if e else NAN for k, e in expected.items()])
    assert_array_equal(table.y, np.sign(table["count"]))
    assert table.attrs["strays"] == [j for j, record in enumerate(records) if record not in place]


def test_the_table_fits_as_it_is():
    rng = np.random.default_rng(1)
    spans = [("2024-05-01 09:00", "2024-05-12 15:00"), ("2024-05-25 10:00", "2024-06-09 08:00")]
    out = periods(*((site, *span) for site in range(30) for span in spans))
    days = rng.choice(np.r_[1:11, 25:39], 40) + rng.random(40)
    times = pd.Timestamp("2024-05-01") + pd.to_timedelta(days, unit="D")
    table = from_records(seen(*times, site=rng.integers(0, 18, 40)), out)
    assert table.columns.tolist() == ["site", "visit", "date", "y", "count", "effort"]
    assert_array_equal(table.y[table.site == 29], [0, 0, NAN, 0, 0, 0])
    options = {"detection": "~ offset(np.log(effort))", "site": "site", "order": "visit"}
    fits = [Occupancy.from_formula("y ~ 1", t, **options).fit() for t in (table, table.dropna())]
    assert fits[0].nobs == 30
    assert_allclose(fits[0].params, fits[1].params)


def test_strays_are_named_by_row():
    records = seen("2024-05-02", "2024-06-01", "2024-05-03", None, None, site=[*"aaza", None])
    records.index += 10
    named = r"site \('z'\), in row 12; .* no time, in row 13; .* outside .* in row 11\."
    with pytest.raises(ValueError, match=named + ".*strays='drop'"):
        from_records(records, MAY)
    with pytest.warns(MissingDataWarning, match=named):
        table = from_records(records, MAY, strays="drop")
    assert (table["count"].tolist(), table.attrs) == ([1, 0], {"strays": [11, 12, 13]})


def test_ends():
    assert from_records(seen("2024-05-08", "2024-05-15"), MAY)["count"].tolist() == [0, 2]
    late = seen("2024-05-15 09:00")
    with pytest.raises(ValueError, match="no clock time.*1 record; whole_last_day=True"):
        from_records(late, MAY)
    outage = periods(("a", "2024-05-03", "2024-05-03"))
    table = from_records(late, MAY, whole_last_day=True, outages=outage)
    assert (table.effort.tolist(), table.y.tolist()) == ([6, 7, 1], [0, 0, 1])
    with pytest.raises(ValueError, match="outage ends as it starts"):
        from_records(late, MAY, outages=outage)
    never = from_records(seen(), periods(("a", "2024-05-01", "2024-05-01")))
    assert_array_equal(never[["visit", "y", "effort"]], [[1, NAN, 0]])


def test_a_camera_s_problem_leaves_the_other_camera_running():
    out = periods(
        ("a", "2024-05-01", "2024-05-15"),
        ("a", "2024-05-01", "2024-05-10"),
        Problem1_from=["2024-05-03", ""],
        Problem1_to=["2024-05-12", None],
    )
    table = from_records(seen(), out)
    assert (table.effort.tolist(), table.shape[1]) == ([7, 5], 6)


def test_covariates():
    out = periods(
        ("b", "2024-05-01", "2024-05-03"),
        ("a", "2024-05-01", "2024-05-10"),
        ("a ", "2024-05-10", "2024-05-15"),
        ("a", "2024-05-22", "2024-05-23"),
        forest=pd.Categorical(["pine", None, "oak", "oak"]),
        height=[1, 2, 3, 4],
        y=[7, 8, 8, 8],
    )
    before = out.copy()
    with pytest.warns(AmbiguousDataWarning, match="'y_2'"):
        table = from_records(seen(), out)
    assert table.forest.tolist() == ["oak"] * 4 + ["pine"]
    assert_array_equal(table.height, [2, 3, NAN, 4, 1])
    assert table.y_2.tolist() == [8, 8, 8, 8, 7]
    assert_frame_equal(out, before)


def test_species():
    times = "2024-05-02", "2024-05-03", "2024-05-09", "2030-01-01"
    records = seen(*times, Species=["Red fox", "red  fox ", "badger", None], n=[2, None, 1, 0])
    table = from_records(records, MAY, species="RED FOX", individuals="n")
    assert (table["count"].tolist(), table.individuals.tolist()) == ([2, 0], [3, 0])
    assert from_records(records, MAY, species=["red fox", "badger"])["count"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="no species 'bager'; did you mean 'badger'"):
        from_records(records, MAY, species="bager")
    for rows in ([0, 2], [0, 3]):
        with pytest.raises(ValueError, match="'Species' has several species"):
            from_records(records.iloc[rows], MAY)
    records["taxa"] = pd.Categorical(["fox"] * 4, ["fox", "lynx"])
    assert from_records(records, MAY, species="lynx", species_column="taxa").y.tolist() == [0, 0]


def test_text_is_read_as_the_standard_library_writes_it():
    rng = np.random.default_rng(2)
    times = [
        dt.datetime(2024, 1, 1) + dt.timedelta(minutes=int(m)) for m in rng.integers(0, 1e5, 60)
    ]
    out = periods(("a", "2024-01-01", "2024-04-01"))
    expected = from_records(seen(*times), out, "1h")
    forms = ["%Y-%m-%dT%H:%M:%S.%f", "%Y:%m:%d %H:%M:%S", " %Y/%m/%d %H:%M ", "%d.%m.%Y %H:%M"]
    columns = [[t.strftime(form) for t in times] for form in (*forms, "%m/%d/%Y %I:%M\u202f%p")]
    columns.append([f"{t.day}/{t.month}/{t.year} {t.hour}:{t:%M}" for t in times])
    for text in columns:
        assert_frame_equal(from_records(seen(*text), out, "1h"), expected)
    many = from_records(seen(*columns[0] * 300, *columns[1] * 300), out, "1h")
    assert_array_equal(many["count"], 600 * expected["count"])
    for dayfirst, month in ((True, 2), (False, 1)):
        table = from_records(seen("01/02/2024"), out, 1, dayfirst=dayfirst)
        assert table.date[table.y == 1].dt.month.tolist() == [month]


def test_frames_and_dtypes():
    pl = pytest.importorskip("polars")
    expected = from_records(seen("2024-05-09 10:00"), MAY)
    records = {"site": ["a"], "time": [dt.datetime(2024, 5, 9, 10)]}
    out = {"site": ["a"], "start": [dt.date(2024, 5, 1)], "end": [dt.date(2024, 5, 15)]}
    for make in (
        dict,
        pl.DataFrame,
        lambda data: pd.DataFrame(data).astype("category"),
        lambda data: pd.DataFrame(data).astype(str).astype("string"),
        lambda data: pl.DataFrame(data).to_pandas(use_pyarrow_extension_array=True),
    ):
        assert_frame_equal(from_records(make(records), make(out)), expected)
    assert from_records(pl.DataFrame(records).clear(), out).y.tolist() == [0, 0]
    assert from_records(seen("2024-05-09", site="1"), MAY.assign(site=1)).y.tolist() == [0, 1]


def test_clocks():
    out = periods(
        ("a", "2024-03-30T00:00+01:00", "2024-04-01T00:00+02:00"),
        ("b", "2024-03-30T00:00-0930", "2024-04-01T00:00-0930"),
    )
    records = seen("2024-03-30T23:30Z", "2024-03-31T09:00Z", site=["a", "b"])
    table = from_records(records, out, "1D")  # each site keeps its first offset
    assert table.y.tolist() == [0, 1, 1, 0]
    assert_allclose(24 * table.effort, [24, 23, 24, 24])

    autumn = periods(("a", "2024-10-26", "2024-10-29"))
    named = from_records(seen("2024-10-27 02:30"), autumn, "1D", timezone="Europe/Paris")
    assert_allclose(24 * named.effort, [24, 25, 24])
    for key in ("start", "end"):
        autumn[key] = pd.to_datetime(autumn[key]).dt.tz_localize("Europe/Paris")
    assert_frame_equal(from_records(seen("2024-10-27T22:30Z"), autumn, "1D"), named)

    chile = periods(("a", "2024-09-08", "2024-09-10"))  # that day has no midnight
    assert_allclose(
        24 * from_records(seen(), chile, 1, timezone="America/Santiago").effort, [23, 24]
    )
    utc = periods(("a", "2024-05-01T00:00Z", "2024-05-02T00:00Z"))
    with pytest.warns(AmbiguousDataWarning, match="counted in UTC"):
        assert from_records(seen(), utc, 1, day_start=dt.time(18)).effort.tolist() == [0.75, 0.25]


PARIS = {"timezone": "Europe/Paris"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"records": seen("2024-05-02T10:00Z")}, "'start' has .* no time zone.*timezone="),
        ({"records": seen("2024-03-31 02:30"), **PARIS}, "row 0, which does not exist.*summer"),
        ({"deployments": MAY.assign(end="2024-10-27 02:30"), **PARIS}, "'end'.* ambiguous"),
        ({"records": seen("05/05/2024", "05/06/2024")}, "row 1.*dayfirst=True"),
        ({"records": seen("13/05/2024", "05/13/2024")}, "row 1.* with the day first"),
        ({"records": seen("2024-05-02", "2023-02-29")}, "row 1, which is not a date"),
        ({"records": seen("2024-05-02 25:00")}, "row 0, which is not a date"),
        ({"records": seen("2024-05-02", "soon")}, "'soon' in row 1, which is not a date"),
        ({"records": seen("2024-05-02 10:00\0", "2024-05-02")}, "row 0, which is not a date"),
        ({"records": seen(45414.5)}, "45414.5 in row 0, which is not a date"),
        ({"records": seen("2024-05-02", n=1.5), "individuals": "n"}, "'n' has 1.5 in row 0"),
        ({"deployments": MAY.assign(end="2255-12-31")}, "between the years"),
        ({"deployments": MAY.assign(end=None)}, "'end' is empty in row 0"),
        ({"deployments": MAY.assign(end="2024-04-01")}, "row 0, which is before its start"),
        ({"deployments": MAY.assign(Problem1_from="2024-05-02")}, "no column 'Problem1_to'"),
        ({"deployments": MAY[:0]}, "deployments has no rows"),
        ({"outages": MAY.assign(site="z")}, "outages: .*'z' in row 0"),
        ({"time": "when"}, "records: there is no column 'when'"),
        ({"species": "fox"}, "species_column="),
        *(({"occasion": bad}, "occasion must be") for bad in ("7", "month", 0, None, True)),
        *(({"day_start": bad}, "day_start must be") for bad in (24, "dusk", None)),
        *(({"timezone": bad}, "timezone must be") for bad in ("Paris", 1)),
        ({"align": "station"}, "align must be"),
        ({"strays": "ignore"}, "strays must be"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        from_records(**{"records": seen("2024-05-02"), "deployments": MAY} | change)


def test_the_size_limit():
    with pytest.raises(SizeLimitError, match="site 'a' runs from 2024-05-01 to 2204-05-15"):
        from_records(seen(), MAY.assign(end="2204-05-15"), "1min")


DEPLOYMENTS = """\
deploymentID,locationID,locationName,latitude,deploymentStart,deploymentEnd,timestampIssues,habitat
01,L1,ridge,46.125,2024-05-01T12:00:00+02:00,2024-05-08T00:00:00+02:00,false,
02,NA,ridge,46.125,2024-05-08T00:00:00+02:00,2024-05-15T00:00:00+02:00,,
03,,ford,46.5,2024-05-01T00:00:00+02:00,2024-05-08T00:00:00+02:00,false,
04,,,47,2024-05-01T00:00:00+02:00,2024-05-03T00:00:00+02:00,false,
"""
OBSERVATIONS = """\
observationID,deploymentID,mediaID,eventID,eventStart,eventEnd,observationLevel,observationType,\
scientificName,count,classifiedBy
o1,01,,e1,2024-05-02T20:00:00Z,2024-05-02T20:01:00Z,event,animal,Lynx lynx,1,
o2,01,,e1,2024-05-02T20:00:00Z,2024-05-02T20:01:00Z,event,animal,Lynx lynx,2,
o3,01,m1,e1,2024-05-02T20:01:05Z,2024-05-02T20:01:05Z,media,animal,Lynx lynx,3,
o4,01,m2,,2024-05-02T20:00:30Z,2024-05-02T20:00:30Z,media,animal,Lynx lynx,3,
o5,02,,e2,2024-05-07T22:30:00Z,2024-05-07T22:30:00Z,event,animal,Lynx lynx,,
o6,03,m3,e1,2024-05-02T20:00:00Z,2024-05-02T20:00:00Z,media,animal,Lynx lynx,1,Ann
o7,03,m4,e1,2024-05-02T20:00:02Z,2024-05-02T20:00:02Z,media,animal,Lynx lynx,1,Ann
o8,03,m4,e1,2024-05-02T20:00:02Z,2024-05-02T20:00:02Z,media,animal,Lynx lynx,1,Ann
o9,03,m4,e1,2024-05-02T20:00:02Z,2024-05-02T20:00:02Z,media,animal,Lynx lynx,1,model
o10,03,,e1,2024-05-02T20:00:00Z,2024-05-02T20:00:02Z,event,unclassified,,,
o11,04,,e4,2024-05-01T08:00:00Z,2024-05-01T08:05:00Z,event,human,Homo sapiens,2,
"""
LYNX = [[0, 0, 2], [1, 3, 6.5], [1, 1, 7], [1, 2, 7]]
TOTALS = ["count", "individuals", "effort"]


@pytest.fixture
def package(tmp_path):
    def write(edit=lambda text: text, **resource):
        folder = tmp_path / "package"
        (folder / "data").mkdir(parents=True, exist_ok=True)
        for name, text in (("cameras.csv", DEPLOYMENTS), ("data/seen.csv", OBSERVATIONS)):
            (folder / name).write_bytes(edit(text).encode(resource.get("encoding", "utf-8")))
        resources = [
            {"name": "observations", "path": "data/seen.csv"} | resource,
            {"name": "deployments", "path": "cameras.csv"} | resource,
        ]
        taxa = [{"scientificName": "Lynx lynx", "vernacularNames": {"deu": "Luchs"}}]
        about = {"resources": resources, "taxonomic": [*taxa, {"scientificName": "Canis lupus"}]}
        (folder / "datapackage.json").write_text(json.dumps(about))
        return folder

    return write


def swap(old, new):
    return lambda text: text.replace(old, new, 1)


def test_a_package_counts_each_animal_once(package):
    folder = package()
    table = read_camtrap_dp(folder, "Lynx lynx")
    assert table.site.tolist() == ["04", "L1", "L1", "ford"]
    assert table[TOTALS].to_numpy().tolist() == LYNX
    assert table.latitude.tolist() == [47, 46.125, 46.125, 46.5]
    assert table.deploymentID.tolist() == ["04", "01", "02", "03"]
    assert "habitat" not in table
    assert_frame_equal(read_camtrap_dp(str(folder / "datapackage.json"), "luchs"), table)
    assert read_camtrap_dp(folder, "Luchs", level="event")["count"].tolist() == [0, 1, 1, 0]
    assert read_camtrap_dp(folder, "Luchs", level="media")["count"].tolist() == [0, 2, 0, 1]
    assert read_camtrap_dp(folder, "Homo sapiens").y.tolist() == [1, 0, 0, 0]
    absent = read_camtrap_dp(folder, "Canis lupus", site="deploymentID")
    assert (absent.site.tolist(), absent.y.tolist()) == (["01", "02", "03", "04"], [0] * 4)
    with pytest.raises(ValueError, match="did you mean 'Lynx lynx'"):
        read_camtrap_dp(folder, "Linx linx")


@pytest.mark.parametrize(
    ("edit", "resource"),
    [
        (lambda text: text.replace(",", ";").replace(".", ","), {}),
        (lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n") + ",,,\r\n", {}),
        (lambda text: text.replace(",", ", ") + "  \n", {}),
        (lambda text: text.upper().replace("FORD", "ford"), {}),
        (lambda text: text.replace(",", "|"), {"dialect": {"delimiter": "|"}}),
        (swap("Ann", "Ann"), {"encoding": "utf-16"}),
        (swap("NA", "none"), {"schema": {"missingValues": ["none"]}}),
    ],
)
def test_a_package_as_people_save_it(package, edit, resource):
    table = read_camtrap_dp(package(edit, **resource), "Lynx lynx")
    assert table[TOTALS].to_numpy().tolist() == LYNX
    assert table.latitude.tolist() == [47, 46.125, 46.125, 46.5]


def test_a_package_in_parquet(package):
    pytest.importorskip("pyarrow")
    folder = package()
    frame = pd.read_csv(folder / "data/seen.csv", dtype={"deploymentID": str})
    times = {key: pd.to_datetime(frame[key]) for key in ("eventStart", "eventEnd")}
    frame.assign(**times).to_parquet(folder / "data/seen.parquet")
    descriptor = folder / "datapackage.json"
    descriptor.write_text(descriptor.read_text().replace("seen.csv", "seen.parquet"))
    assert read_camtrap_dp(folder, "Lynx lynx")[TOTALS].to_numpy().tolist() == LYNX


@pytest.mark.parametrize(
    ("edit", "message", "counts"),
    [
        (swap("false", "true"), "'01' has timestampIssues", [0, 1, 1, 1]),
        (swap("unclassified", "blank"), "something else, in row 7, 8, 9, 10", [0, 1, 1, 0]),
        (swap("animal,Lynx lynx,,", "unknown,Lynx lynx,,"), "'animal', in row 6", [0, 1, 0, 1]),
    ],
)
def test_doubts_about_a_package(package, edit, message, counts):
    with pytest.warns(AmbiguousDataWarning, match=message):
        assert read_camtrap_dp(package(edit), "Lynx lynx")["count"].tolist() == counts


def test_leaving_parts_of_a_package_out(package):
    table = read_camtrap_dp(package(swap("false", "true")), "Luchs", timestamp_issues="drop")
    assert table[TOTALS].to_numpy().tolist() == [LYNX[0], *LYNX[2:]]
    with pytest.warns(MissingDataWarning, match=r"unknown deployment \('09'\), in row 6"):
        table = read_camtrap_dp(package(swap("o5,02", "o5,09")), "Luchs", strays="drop")
    assert (table["count"].tolist(), table.attrs["strays"]) == ([0, 1, 0, 1], [6])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (swap("o5,02", "o5,01"), "seen.csv: 1 record outside the deployment.* row 6"),
        (swap("o2,", "o1,"), "'observationID' has 'o1' in row 3"),
        (swap("02,NA", "01,NA"), "'deploymentID' has '01' in row 3"),
        (swap("ford", "L1"), "'L1' in row 4, which has no locationID"),
        (swap(",event,", ",sequence,"), "'observationLevel' has 'sequence' in row 2"),
        (swap("lynx,2", "lynx,-2"), "'count' has -2.* in row 3"),
        (swap("46.5", "north"), "'latitude' has 'north' in row 4"),
        (swap("12:00:00+02:00", "12:00:00"), "row 2, but Camtrap DP needs an offset"),
        (swap("deploymentStart", "start"), "no column 'deploymentStart'.* 1.0"),
        (swap("habitat", "latitude"), "several columns are named 'latitude'"),
        (swap("Ann", "Ann,Bo"), "seen.csv: .* line 7"),
        (lambda text: "Spring survey\n" + text, "cameras.csv: .*title"),
        (lambda text: "\n" + text, "cameras.csv: .*blank line"),
    ],
)
def test_a_bad_package(package, edit, message):
    with pytest.raises(ValueError, match=message):
        read_camtrap_dp(package(edit), "Lynx lynx")


def test_only_files_in_the_folder_are_read(package, tmp_path):
    (outside := tmp_path / "outside.csv").write_text(DEPLOYMENTS)
    (package() / "link.csv").symlink_to(outside)
    for path in ("../outside.csv", str(outside), outside.as_uri(), "link.csv"):
        with pytest.raises(ValueError, match="not inside the folder"):
            read_camtrap_dp(package(path=path), "Lynx lynx")
    with pytest.raises(FileNotFoundError, match="no datapackage.json"):
        read_camtrap_dp(tmp_path, "Lynx lynx")


@pytest.mark.parametrize(("dayfirst", "month"), [(True, 3), (False, 6)])
def test_two_digit_years_need_dayfirst(dayfirst, month):
    out, records = periods(("a", "2023-01-01", "2024-01-01")), seen("6/3/23 4:10", "6/3/2023")
    table = from_records(records, out, 1, dayfirst=dayfirst)
    assert table.query("count == 2").date.dt.month.tolist() == [month]
    with pytest.raises(ValueError, match="'6/3/23 4:10' in row 0, whose year has two digits"):
        from_records(records, out)


@pytest.mark.parametrize("zone", ["+0530", "+05:30", "UTC+0530", " +5:30"])
def test_an_offset_in_any_spelling(zone):
    records = seen("2024-05-07T18:15:00Z", "2024-05-07T18:45:00Z", "2024-05-07 24:00")
    assert from_records(records, MAY, timezone=zone)["count"].tolist() == [1, 2]


IMAGES = seen(
    *["2024-05-02", "2024-05-09", "2024-05-10", "2024-05-11"],
    genus=["Ursus", "Lepus", "Turdus", "Erithacus"],
    species=["americanus", "americanus", "migratorius", "rubecula"],
    common_name=["Black bear", "Lie\u0300vre", "Robin", "Robin"],
    group=["large", "small", "small", "small"],
)


@pytest.mark.parametrize(
    ("species", "counts"),
    [
        ("black bear", [1, 0]),
        ("Ursus americanus", [1, 0]),
        ("Li\u00e8vre", [0, 1]),
        (["rubecula", "Black bear"], [1, 1]),
    ],
)
def test_a_species_by_any_of_its_names(species, counts):
    assert from_records(IMAGES, MAY, species=species)["count"].tolist() == counts


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        (IMAGES, {"species": "americanus"}, "several taxa, 'Ursus', 'Lepus'"),
        (IMAGES[:2], {}, "several taxa, 'Ursus', 'Lepus'"),
        (IMAGES, {"species": "robin"}, "several taxa"),
        (IMAGES, {"species": "large"}, "species_column='group'"),
        (IMAGES, {"species": "Robin", "species_column": "species"}, "column 'common_name'"),
        (IMAGES.assign(species=NAN).drop(columns="genus"), {}, "'common_name' has several"),
        (seen("2024-05-02", species=""), {}, "'species' has no names"),
        (seen("2024-05-02", species=NAN), {"species": "fox"}, "it has no names"),
    ],
)
def test_names_that_do_not_settle_the_species(records, options, message):
    with pytest.raises(ValueError, match=message):
        from_records(records, MAY, **options)


def test_a_deployment_that_never_ran_can_be_left_out(package):
    out = pd.concat([MAY, periods(("b", "", None))], ignore_index=True)
    with pytest.raises(ValueError, match="'start' is empty in row 1.*strays='drop'"):
        from_records(seen("2024-05-02"), out)
    with pytest.warns(MissingDataWarning, match="1 deployment with no start or no end, in row 1"):
        assert from_records(seen("2024-05-02"), out, strays="drop").y.tolist() == [1, 0]
    folder = package(swap("04,,,47", "05,,,,,,,\n04,,,47"))
    with pytest.warns(MissingDataWarning, match="cameras.csv: 1 deployment .* row 5"):
        assert read_camtrap_dp(folder, "Luchs", strays="drop")[TOTALS].to_numpy().tolist() == LYNX


def test_an_observation_with_no_time_is_a_stray(package):
    folder = package(swap("e2,2024-05-07T22:30:00Z", "e2,"))
    with pytest.raises(ValueError, match="1 record with no time, in row 6"):
        read_camtrap_dp(folder, "Luchs")
    with pytest.warns(MissingDataWarning):
        assert read_camtrap_dp(folder, "Luchs", strays="drop")["count"].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("key", [{"deploymentID": "02"}, {"site": "L1"}, {"locationID": "L1"}])
def test_outages_in_a_package(package, key):
    outages = key | {"start": ["2024-05-10T00:00+02:00"], "end": ["2024-05-12T12:00+02:00"]}
    table = read_camtrap_dp(package(), "Luchs", outages=outages)
    assert table.effort.tolist() == [2, 6.5, 4.5, 7]


def numbered(text):
    """Give identifiers that are equal as numbers."""
    for old, new in {"e1": "1.1", "e2": "1.10", "o1,": "7,", "o2,": "07,", "m3": "3.0"}.items():
        text = text.replace(old, new)
    return text.replace("m4", "3.00").replace("ridge", "ridge #1")


@pytest.mark.parametrize(
    ("edit", "dialect"),
    [
        (numbered, {}),
        (lambda text: text.replace("Lynx lynx", "'Lynx lynx'"), {"quoteChar": "'"}),
        (swap("Ann", "Ann\\,Bo"), {"escapeChar": "\\"}),
        (lambda text: "# a, b\n" + numbered(text) + "#o6,03\n", {"commentChar": "#"}),
        (swap("NA", "\\N"), {"nullSequence": "\\N"}),
    ],
)
def test_a_package_in_its_dialect(package, edit, dialect):
    table = read_camtrap_dp(package(edit, dialect=dialect), "Lynx lynx")
    assert table[TOTALS].to_numpy().tolist() == LYNX


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_in_several_parts(package, header, suffix):
    folder, (top, *lines) = package(), OBSERVATIONS.splitlines()
    if suffix == "csv":
        (folder / "a.csv").write_text("\n".join([top, *lines[:4]]))
        (folder / "b.csv").write_text("\n".join([top] * header + lines[4:]))
    else:  # with the standard's marks for a missing value left in it
        pytest.importorskip("pyarrow")
        frame = pd.read_csv(folder / "data/seen.csv", dtype=str).fillna("NA" * header)
        frame[:4].to_parquet(folder / "a.parquet")
        frame[4:].to_parquet(folder / "b.parquet")
    descriptor, paths = folder / "datapackage.json", json.dumps([f"a.{suffix}", f"b.{suffix}"])
    descriptor.write_text(descriptor.read_text().replace('"data/seen.csv"', paths))
    assert read_camtrap_dp(folder, "Lynx lynx")[TOTALS].to_numpy().tolist() == LYNX


def test_a_vernacular_name_of_two_taxa_is_refused(package):
    descriptor = package() / "datapackage.json"
    twin = '"Lynx pardinus", "vernacularNames": {"deu": "Luchs"}'
    descriptor.write_text(descriptor.read_text().replace('"Canis lupus"', twin))
    with pytest.raises(ValueError, match="several taxa, 'Lynx lynx', 'Lynx pardinus'"):
        read_camtrap_dp(descriptor, "luchs")
