"""Random effects as users see them: their names, each group's own, and their tables and plot."""

from binaryseq.effects.design import between_df, components, variance_design
from binaryseq.effects.fitted import FittedEffects
from binaryseq.effects.names import Effect, Varying, boundary_notes, variance_blocks
from binaryseq.effects.results import GroupResults
from binaryseq.effects.tables import about, uncertainty, with_interval
