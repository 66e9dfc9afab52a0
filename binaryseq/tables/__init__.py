"""Users' tables: columns, keys, times, formulas and design matrices."""

from binaryseq.tables.bars import Bar, quoted, split_bars
from binaryseq.tables.columns import (
    as_frame,
    as_numbers,
    column,
    column_names,
    constant_of,
    constant_within,
    covariate_matrix,
    group_codes,
    is_number,
    key_columns,
    levels,
    members_of,
    needs_intercept,
    placed_rows,
    require_complete,
    rows_of,
)
from binaryseq.tables.dates import described_cell, parse_dates, utc_offset
from binaryseq.tables.design import Design
from binaryseq.tables.expressions import Expression, categorised
from binaryseq.tables.formula import (
    Formula,
    caller_scope,
    completed,
    left_side,
    missing_rows,
    restore_scope,
    scope_state,
    sides,
)
from binaryseq.tables.labels import match, refuse_totals, unified, whole_labels, without_marks
from binaryseq.tables.plain import decode, encode, index_state, rebuilt, restore_index
from binaryseq.tables.times import as_days, as_times, in_zone, order_values, time_kind, zone_of_file
from binaryseq.tables.variables import Variable, from_numbers, level_codes
