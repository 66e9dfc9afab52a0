"""The likelihood of visits to sites that may be empty."""

from occupancy.detection.abundance import Abundance
from occupancy.detection.hidden import (
    Detections,
    Hidden,
    emptied,
    site_and_visit_logits,
    site_predictor,
    some_sites,
)
from occupancy.detection.misread import CONFIRMED, FalseCalls, MisreadSeasons, MisreadSites
from occupancy.detection.mixed import Mixed
from occupancy.detection.occupied import Occupied
from occupancy.detection.past import Past, Start, read_past
from occupancy.detection.running import at_occupied_sites
from occupancy.detection.seasons import CHANGES, Seasons
from occupancy.detection.starts import levels_of
from occupancy.detection.together import Together, features, logit_given
