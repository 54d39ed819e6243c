"""Demonstrations and recordings."""
