"""From recordings as they are to demonstrations that a policy can learn from. `clean.py` has the order of the work."""
