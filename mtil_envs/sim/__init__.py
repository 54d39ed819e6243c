"""Stepping and drawing."""
