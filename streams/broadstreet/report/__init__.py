"""The epidemiology report: the paper's findings on this deployment's data. See docs/report.md."""
