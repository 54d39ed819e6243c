"""Entries of the leaderboard: making one, checking it, and running a slice of it again."""
