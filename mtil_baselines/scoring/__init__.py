"""Scoring a method: the request, its result, and entries of the leaderboard."""
