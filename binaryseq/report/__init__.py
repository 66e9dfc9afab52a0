"""Summary tables, and what plots share."""

from binaryseq.report.plotting import Axes, Figure, canvas, literal, null_plot
from binaryseq.report.summary import Summary, Table, number, probability
