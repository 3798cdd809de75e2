"""Baseline programs, each run as its own process.

Each reads the `BROADSTREET_*` settings, as the worker does, and reports its progress in the
`clock` key. The peers import `classifiers` and `records`, so those two must run on Python 3.12.
"""
