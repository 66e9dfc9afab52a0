"""The input of false positives: their formula, and the column that marks certain detections."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.series import scatter
from binaryseq.tables import Design, Formula, column, missing_rows, split_bars
from occupancy.detection import CONFIRMED
from occupancy.regression.core.inputs import Data, Spec
from occupancy.survey import read_visits


def with_false_positives[SpecT: Spec, DataT: Data](
    given: tuple[SpecT, DataT, pd.DataFrame], text: str | None, certain: str | None, scope: Any
) -> tuple[SpecT, DataT, pd.DataFrame]:
    """Add them to a model that has been read, if it has their formula."""
    spec, data, frame = given
    if text is None:
        if certain is not None:
            raise ValueError("certain= needs a formula for the rest, such as false_positive='~ 1'")
        return given
    if not isinstance(certain, str | None):
        raise TypeError("certain= must be the name of a column")
    if spec.detection.schemes or split_bars(text)[1]:
        raise ValueError("false_positive= takes no random terms, and cannot be used with weights=")
    designs, used = {}, data.visits.used[data.visits.position]
    for name, own in ({"fp": text} | ({"certain": "~ 1"} if certain else {})).items():
        formula = Formula(own, frame, scope, response=False)
        designs[name] = Design.learn(formula, used & ~missing_rows(formula.variables, len(used)))[0]
    if not designs["fp"].names:
        raise ValueError("false_positive= needs a term, such as 1")
    spec = replace(spec, calls=designs, certain=certain)
    return spec, with_calls(spec, data, frame), frame


def with_calls[DataT: Data](spec: Spec, data: DataT, frame: pd.DataFrame) -> DataT:
    """Read the columns of any false positives, for the rows that are these visits."""
    if not spec.calls:
        return data
    visits, calls = data.visits, {}
    frame = frame if len(frame) == len(visits.index) else frame.loc[visits.index]
    for name, design in spec.calls.items():
        rows = np.column_stack(design.transform(frame))
        if (lacking := np.isnan(rows).any(axis=1) & visits.used[visits.position]).any():
            raise ValueError(
                f"false_positive: {listing(design.variables)} is missing in row "
                f"{listing(frame.index[lacking])}"
            )
        calls[name] = scatter(rows, visits.position, len(visits.x), np.nan).T
    x = visits.x.copy()
    if spec.certain is not None:
        x[visits.position[_marked(frame, spec.certain, x[visits.position] > 0)]] = CONFIRMED
    return replace(data, visits=replace(visits, x=x), calls=calls)


def _marked(frame: pd.DataFrame, name: str, seen: Array) -> Array:
    marked = read_visits(column(frame, name, "certain")) > 0
    if (odd := marked & ~seen).any():
        raise ValueError(
            f"certain: column {show(name)} marks row {listing(frame.index[odd])}, which has no "
            "detection; it must mark only the detections that cannot be false"
        )
    return marked
