"""Occupancy and detection as logistic regressions."""
