"""Power and design of two-sample surveys, and the limit of the score test."""
