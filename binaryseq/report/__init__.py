"""Summary tables, and what plots share."""

from binaryseq.report.plotting import (
    CURVES,
    Axes,
    Figure,
    band,
    canvas,
    caption,
    dodged,
    level_ticks,
    literal,
    null_plot,
    rug,
    scale_ticks,
    settings,
    stated_values,
    tick,
)
from binaryseq.report.summary import (
    FrameSummary,
    Summary,
    Table,
    interval_heads,
    number,
    probability,
)
