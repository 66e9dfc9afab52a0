"""The likelihood of visits to sites that may be empty."""

from occupancy.detection.abundance import Abundance
from occupancy.detection.cooccurring import MultivariateBernoulli, features, logit_given
from occupancy.detection.false_positives import (
    CONFIRMED,
    FalseCalls,
    FalsePositiveSeasons,
    FalsePositiveSites,
)
from occupancy.detection.hidden import (
    Detections,
    Hidden,
    emptied,
    site_and_visit_logits,
    site_predictor,
    some_sites,
)
from occupancy.detection.mixed import Mixed
from occupancy.detection.occupied import Occupied
from occupancy.detection.past import Past, Start, read_past
from occupancy.detection.running import at_occupied_sites
from occupancy.detection.seasons import CHANGES, Seasons
from occupancy.detection.starts import levels_of
