"""Tests of the paper's findings against a census. See docs/report.md."""
