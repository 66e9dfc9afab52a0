"""The likelihood of visits to sites that may be empty."""

from occupancy.detection.occupied import Detections, Occupied, site_predictor
from occupancy.detection.past import Past, Start, read_past
from occupancy.detection.running import at_occupied_sites
from occupancy.detection.starts import site_and_visit_logits
