"""One reader for each layout that demonstrations are stored in. Nothing in a file is ever run.

A reader has `recognizes(path)`, and `read(path, naming)`, which gives a `Task`. `sources.py` lists the readers.
"""
