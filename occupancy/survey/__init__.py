"""Survey data as people keep them."""

from occupancy.survey.camtrap import read_camtrap_dp
from occupancy.survey.detections import (
    as_detections,
    checked_table,
    counts_note,
    padded,
    read_counts,
    read_table,
    read_visits,
    require_counts,
    split_histories,
    unlike_visits,
    unvisited_note,
)
from occupancy.survey.mark import read_mark
from occupancy.survey.occasions import made_in_order, visit_numbers, wraps_around
from occupancy.survey.presence import read_presence
from occupancy.survey.records import from_records
from occupancy.survey.wide import to_long
