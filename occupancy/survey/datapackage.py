"""The tables of a Frictionless data package, under Camtrap DP's names."""

import csv
import io
import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import listing, show
from occupancy.survey.records import without_blank_rows
from occupancy.survey.species import plain
from occupancy.survey.timestamps import cell

_MISSING = ["", "NA", "NaN", "nan"]
REQUIRED = {
    "deployments": ["deploymentID", "deploymentStart", "deploymentEnd"],
    "observations": [
        "deploymentID",
        "eventStart",
        "observationLevel",
        "observationType",
        "scientificName",
    ],
}
_NUMBERS = ["latitude", "longitude", "coordinateUncertainty", "cameraDelay", "cameraHeight"]
_NUMBERS += ["cameraDepth", "cameraTilt", "cameraHeading", "detectionDistance"]
OPTIONAL = {
    "deployments": [
        "locationID",
        "locationName",
        "cameraID",
        "timestampIssues",
        "baitUse",
        *_NUMBERS,
    ],
    "observations": ["observationID", "mediaID", "eventID", "eventEnd", "count", "classifiedBy"],
}
# The keys of a CSV dialect, and the same arguments of `pd.read_csv`.
_DIALECT = {
    "delimiter": "sep",
    "quoteChar": "quotechar",
    "doubleQuote": "doublequote",
    "escapeChar": "escapechar",
}
_HEADER = (
    "the first line must be the header, with a column 'deploymentID'; remove any title or blank "
    "line above it, or correct the delimiter in datapackage.json"
)


class Package:
    """A package's descriptor, and the tables that it names."""

    def __init__(self, path: Path) -> None:
        descriptor = path / "datapackage.json" if path.is_dir() else path
        if descriptor.suffix.lower() != ".json" or not descriptor.is_file():
            raise FileNotFoundError(
                f"there is no datapackage.json at {show(str(path))}; give the folder of a package "
                "that has been downloaded and unzipped"
            )
        self.folder = descriptor.parent.resolve()
        try:
            self.about = json.loads(descriptor.read_bytes())
        except ValueError as fault:
            raise ValueError(f"{descriptor.name} is not valid JSON: {fault}") from None

    def taxa(self) -> list[tuple[str, str]]:
        """Pair each name that the package lists with its scientific name."""
        return [
            (str(name), taxon["scientificName"])
            for taxon in _part(self.about, "taxonomic", list)
            if _part(taxon, "scientificName", str)
            for name in (*_part(taxon, "vernacularNames", dict).values(), taxon["scientificName"])
        ]

    def _resource(self, name: str) -> tuple[dict[str, Any], list[Path]]:
        found = [r for r in _part(self.about, "resources", list) if _part(r, "name", str) == name]
        if len(found) != 1:
            raise ValueError(f"datapackage.json must have one resource named {name!r}")
        parts = _part(found[0], "path", list) or [found[0].get("path")]
        if not all(isinstance(part, str) for part in parts):
            raise ValueError(
                f"datapackage.json must give one or more files as the path of {name!r}"
            )
        paths = [(self.folder / part).resolve() for part in parts]
        for given, path in zip(parts, paths, strict=True):
            if re.match(r"[a-zA-Z][\w+.-]*:|[/\\]", given) or not path.is_relative_to(self.folder):
                raise ValueError(
                    f"datapackage.json has the path {given!r} for {name!r}, which is not inside "
                    "the folder. Nothing is fetched: put the file there, and give its name as the "
                    "path"
                )
        return found[0], paths

    def table(self, name: str) -> tuple[pd.DataFrame, str]:
        """Read a table, with its identifiers as text. Also give the names of its files."""
        resource, paths = self._resource(name)
        source = " + ".join(path.name for path in paths)
        fields = {key.lower(): key for key in REQUIRED[name] + OPTIONAL[name]}
        missing = ["", *(_part(resource.get("schema"), "missingValues", list) or _MISSING)]
        try:
            if paths[0].suffix.lower() == ".parquet":
                frame, decimal = _read_parquet(paths, missing), "."
            else:
                frame, decimal = _read_csv(paths, resource, fields, missing)
        except UnicodeError as fault:
            raise ValueError(
                f"{source} is not in the encoding that datapackage.json gives ({fault}); save it "
                "as UTF-8, or correct the resource's 'encoding'"
            ) from None
        except (ValueError, LookupError, TypeError) as fault:
            raise ValueError(f"{source}: {fault}") from None
        frame = frame.rename(columns=lambda key: fields.get(plain(key), key))
        if lacking := [key for key in REQUIRED[name] if key not in frame]:
            raise ValueError(
                f"{source} has no column {listing(lacking)}, which Camtrap DP has since version "
                "1.0; for other layouts, use from_records"
            )
        frame = without_blank_rows(
            frame if name == "deployments" else frame.filter(fields.values())
        )
        numbers = {key: _numbers(frame[key], decimal, source) for key in _NUMBERS if key in frame}
        return frame.assign(**numbers), source


def _part(whole: Any, key: str, kind: type) -> Any:
    """Get a member of a JSON object, or an empty one if it is absent or of another kind."""
    value = whole.get(key) if isinstance(whole, dict) else None
    return value if isinstance(value, kind) else kind()


def _read_parquet(paths: list[Path], missing: list[Any]) -> pd.DataFrame:
    frame = pd.concat(map(pd.read_parquet, paths), ignore_index=True)
    text = frame.columns[[dtype.kind in "OU" for dtype in frame.dtypes]]
    frame[text] = frame[text].astype(object).mask(frame[text].isin(missing))
    return frame.set_axis(frame.index + 2)


def _read_csv(
    paths: list[Path], resource: dict[str, Any], fields: dict[str, str], missing: list[Any]
) -> tuple[pd.DataFrame, str]:
    """Join the files and read them in their dialect. Also give the decimal mark that it allows."""
    dialect, encoding = _part(resource, "dialect", dict), _part(resource, "encoding", str)
    first, *rest = (p.read_text(encoding or "utf-8").removeprefix("\ufeff") for p in paths)
    repeated = first.partition("\n")[0] + "\n"
    text = "\n".join(
        [first.removesuffix("\n"), *(p.removeprefix(repeated).removesuffix("\n") for p in rest)]
    )
    # pandas would take the comment character in the middle of a line too.
    comment = _part(dialect, "commentChar", str)
    lines = text.split("\n") if comment else text.split("\n", 1)
    comments = [j for j, line in enumerate(lines) if comment and line.startswith(comment)]
    options = {_DIALECT[key]: value for key, value in dialect.items() if key in _DIALECT}
    if "sep" not in options:
        try:
            top = next((line for j, line in enumerate(lines) if j not in comments), "")
            options["sep"] = csv.Sniffer().sniff(top, ",;\t").delimiter
        except csv.Error:
            raise ValueError(_HEADER) from None
    options |= {"index_col": False, "skiprows": comments, "skip_blank_lines": False}
    options |= {"skipinitialspace": True, "keep_default_na": False}
    options["na_values"] = [*missing, _part(dialect, "nullSequence", str)]
    content = text.encode()
    header = pd.read_csv(io.BytesIO(content), nrows=0, **options).columns
    if "deploymentid" not in map(plain, header):
        raise ValueError(_HEADER)
    known = [key for key in header if plain(key) in fields]
    if twice := [key for key in known if f"{key}.1" in header]:
        raise ValueError(f"several columns are named {listing(twice)}")
    labels = [key for key in known if fields[plain(key)].endswith(("ID", "locationName"))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # each column is converted later
        frame = pd.read_csv(io.BytesIO(content), dtype=dict.fromkeys(labels, str), **options)
    rows = np.delete(np.arange(len(frame) + len(comments) + 1), comments)[1 : len(frame) + 1]
    return frame.set_axis(rows + 1), "." if options["sep"] == "," else ","


def _numbers(values: pd.Series, decimal: str, source: str) -> pd.Series:
    text = values.dropna().astype(str)
    numbers = pd.to_numeric(text.str.replace(decimal, ".", regex=False), errors="coerce")
    if (bad := numbers.isna().to_numpy()).any():
        raise ValueError(f"{cell(source, text, bad)}; write it as a number such as 1250.5")
    return numbers.reindex(values.index)
