"""Trained, derived and scripted experts, and the folders that keep them."""
