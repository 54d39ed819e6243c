"""Pretraining and transfer on demonstrations that a user brings, with no simulator."""
