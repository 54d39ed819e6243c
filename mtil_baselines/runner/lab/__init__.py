"""Runs a lab's code, so that no call reaches another and no result outlives what it was made from.

Each call has a process of its own (`isolation.py`). What the code is, is its `fingerprint.py`, and what else a call
depends on is in `reads.py`. A `snapshot.py` takes the code to a process that is no fork of this one.
"""
