"""Camera records of all species at once give the tables of each."""

import json

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from occupancy import (
    AmbiguousDataWarning,
    MissingDataWarning,
    SizeLimitError,
    datasets,
    from_records,
    read_camtrap_dp,
)

RECORDS, DEPLOYMENTS, _ = datasets.camera_survey(12)


def one_by_one(read, names):
    tables = pd.concat({name: read(name) for name in names}, names=["species", None])
    return tables.reset_index("species").reset_index(drop=True)


@pytest.mark.parametrize("listed", [None, ["fox", "badger"]])
def test_records(listed):
    records = RECORDS.assign(n=1 + RECORDS.index % 3)

    def read(species, **more):
        return from_records(records, DEPLOYMENTS, species=species, individuals="n", **more)

    assert_frame_equal(read(listed, by_species=True), one_by_one(read, listed or ["badger", "fox"]))


def test_spellings_are_one_species_and_blanks_are_counted():
    names = RECORDS["species"].mask(RECORDS.index % 7 == 0, " " + RECORDS["species"].str.upper())
    typed = pd.concat([RECORDS.assign(species=names), RECORDS[:2].assign(species=["", None])])
    with pytest.warns(MissingDataWarning, match="2 records with no name in column 'species'"):
        found = from_records(typed, DEPLOYMENTS, by_species=True)
    assert_frame_equal(found, from_records(RECORDS, DEPLOYMENTS, by_species=True))


def test_one_epithet_in_two_genera_is_two_species():
    records = RECORDS.assign(genus=RECORDS["species"].str.title(), species="major")
    found = from_records(records, DEPLOYMENTS, by_species=True).groupby("species")["count"].sum()
    assert found.to_dict() == (records["genus"] + " major").value_counts().to_dict()


def test_refusals():
    with pytest.raises(ValueError, match="'fox' and 'FOX' name the same records"):
        from_records(RECORDS, DEPLOYMENTS, species=["fox", "FOX"], by_species=True)
    with pytest.raises(ValueError, match="no column 'species'"):
        from_records(RECORDS.drop(columns="species"), DEPLOYMENTS, by_species=True)
    many = RECORDS.iloc[[0] * 1500].assign(species=[f"s{n}" for n in range(1500)])
    with pytest.raises(SizeLimitError, match="1,500 species"):
        from_records(many, DEPLOYMENTS, "1h", by_species=True)


def test_a_package_whose_events_hold_several_species(tmp_path):
    deployments = "deploymentID,deploymentStart,deploymentEnd\n"
    deployments += "".join(f"{d},2024-05-01T00:00:00Z,2024-05-15T00:00:00Z\n" for d in "ab")
    rows = [
        "a,e1,2024-05-02T01:00:00Z,event,animal,Vulpes vulpes,2",
        "a,e1,2024-05-02T01:00:00Z,event,animal,Meles meles,1",
        "a,e1,2024-05-02T01:00:00Z,media,animal,Meles meles,1",
        "b,e2,2024-05-09T01:00:00Z,media,animal,Vulpes vulpes,1",
        "b,e2,2024-05-09T01:00:02Z,media,animal,Meles meles,3",
        "b,e3,2024-05-10T01:00:00Z,event,blank,,",
    ]
    header = "deploymentID,eventID,eventStart,observationLevel,observationType,scientificName,count"
    resources = [{"name": name, "path": f"{name}.csv"} for name in ("deployments", "observations")]
    (tmp_path / "datapackage.json").write_text(json.dumps({"resources": resources}))
    (tmp_path / "deployments.csv").write_text(deployments)
    (tmp_path / "observations.csv").write_text("\n".join([header, *rows]))
    found = read_camtrap_dp(tmp_path, by_species=True)
    names = ["Meles meles", "Vulpes vulpes"]
    assert_frame_equal(found, one_by_one(lambda name: read_camtrap_dp(tmp_path, name), names))
    assert found["individuals"].tolist() == [1, 0, 0, 3, 2, 0, 0, 1]
    (tmp_path / "observations.csv").write_text("\n".join([header, rows[0], *rows[2:]]))
    with pytest.warns(AmbiguousDataWarning, match="classified as something else"):
        read_camtrap_dp(tmp_path, by_species=True)
    with pytest.raises(ValueError, match="name a species"):
        read_camtrap_dp(tmp_path)
