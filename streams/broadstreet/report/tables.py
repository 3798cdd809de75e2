"""The numbers behind each chart. The page offers them as CSV, and `--json` prints them."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from broadstreet.report.results import Findings
from broadstreet_models.analysis.curve_fit import Fit
from broadstreet_models.analysis.suppression import Bin

_BIN_HEADINGS = ("from", "mean", "person_days", "fell_sick", "chance", "low", "high")
_SHARE_HEADINGS = ("share", "low", "high")
_FIT_HEADINGS = (
    *("curve", "slack_hours", "scale", "scale_low", "scale_high", "rate", "rate_low", "rate_high"),
    *("p_value", "effect", "verdict"),
)


class Table(NamedTuple):
    """Cells are numbers, dates and fixed words, so no user's text reaches a spreadsheet."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]

    def to_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows([self.headings, *(map(_round_cell, row) for row in self.rows)])
        return text.getvalue()

    def to_records(self) -> list[dict[str, object]]:
        return [dict(zip(self.headings, map(_round_cell, row), strict=True)) for row in self.rows]


def build_tables(findings: Findings) -> dict[str, Table]:
    scores, comparison = findings.scores.items(), findings.comparison
    pairs, by_lag = (comparison.pairs, comparison.by_lag) if comparison else ([], {})
    losses = [
        (period.last_day, name, loss)
        for name, score in scores
        for period, loss in zip(findings.incidence, score.running_loss.tolist(), strict=True)
    ]
    return {
        "encounters": _tabulate_bins("slack_hours", (slack[:2] for slack in findings.slacks)),
        "friends": _tabulate_bins("count", findings.by_friends.items()),
        "fits": _tabulate_fits(slack.fit for slack in findings.slacks if slack.fit),
        "calibration": _tabulate_bins("model", ((name, each.calibration) for name, each in scores)),
        "log_loss": Table(("day", "model", "log_loss_so_far"), losses),
        "cores": Table(("k", "people", "people_in_core", "mean_friends"), findings.shells),
        "prevalence": Table(
            ("day", "posts", "sick_posts", *_SHARE_HEADINGS),
            [(*day[:-1], *day.share) for day in findings.prevalence],
        ),
        "incidence": Table(
            ("day", "days", "people", "fell_sick", *_SHARE_HEADINGS),
            [(*period[:-1], *period.share) for period in findings.incidence],
        ),
        "reference": Table(
            ("first_day", "days", "reference", "share"),
            [(*pair.period, pair.sick_share) for pair in pairs],
        ),
        "lags": Table(
            ("lag_days", "periods", "pearson", "low", "high", "spearman"),
            [
                (lag, each.period_count, *each.pearson, each.spearman)
                for lag, each in by_lag.items()
            ],
        ),
    }


def _tabulate_bins(heading: str, series: Iterable[tuple[object, list[Bin]]]) -> Table:
    rows = [(name, *each[:-1], *each.share) for name, bins in series for each in bins]
    return Table((heading, *_BIN_HEADINGS), rows)


def _tabulate_fits(fits: Iterable[Fit]) -> Table:
    rows = [
        (curve, fit.slack_h, *each.scale, *each.rate, each.p_value, each.direction, each.verdict)
        for fit in fits
        for curve, each in (("encounters", fit.encounters), ("sick_friends", fit.sick_friends))
        if each
    ]
    return Table(_FIT_HEADINGS, rows)


def _round_cell(value: object) -> object:
    return float(f"{value:.6g}") if isinstance(value, float) else value
