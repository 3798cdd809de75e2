"""Figures and targets, as Markdown or as JSON."""

import math
from typing import NamedTuple

from broadstreet.cli.common.output import print_json


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple]

    def print_markdown(self):
        numeric = [any(map(_is_number, column)) for column in zip(*self.rows, strict=True)]
        rule = ["---:" if right else "---" for right in numeric]
        lines = (self.headings, rule, *(map(_format_cell, row) for row in self.rows))
        print(f"### {self.title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")
        print(flush=True)

    def print_json(self):
        rows = (dict(zip(self.headings, row, strict=True)) for row in self.rows)
        print_json({"Table": self.title} | row for row in rows)


class Target(NamedTuple):
    HEADINGS = ("Measure", "Measured", "Target", "Met")

    measure: str
    measured: float
    requirement: str
    met: bool


def check_minimum(bound, measure, measured):
    return Target(measure, measured, f"at least {bound:g}", measured >= bound)


def check_maximum(bound, measure, measured):
    return Target(measure, measured, f"at most {bound:g}", measured <= bound)


def compute_ratio(numerator, denominator):
    """Divide, returning infinity for 0: a very short run can measure no CPU tick."""
    return numerator / denominator if denominator else math.inf


def _is_number(value):
    return type(value) in (int, float)


def _format_cell(value):
    if isinstance(value, bool):
        return "yes" if value else "**no**"
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else value or ""
