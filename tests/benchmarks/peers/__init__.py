"""The job on other stream processors, each run as its own process.

These modules import the `broadstreet` of commit ba62cbc, which `install-peers` extracts, and must
run on Python 3.12.
"""
