"""Draws each chart. Legends and titles are HTML, so that they wrap on a narrow screen."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from broadstreet.report.chart_style import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    format_as_percent,
    set_log_ticks,
)
from broadstreet.report.results import Comparison, DailyPrevalence, Incidence, SlackResult
from broadstreet_models.analysis.calibration import ModelScore
from broadstreet_models.analysis.k_core import Shell
from broadstreet_models.analysis.outcomes import compute_probabilities
from broadstreet_models.analysis.suppression import Bin
from broadstreet_models.areas.calendar import to_date, to_day_number
from broadstreet_models.arrays import Ints
from broadstreet_models.rules import Curves

type Limits = tuple[float, float]

_MODEL_COLORS = {"paper": ORANGE, "in_use": GREEN, "learnt": BLUE}
_COUNT_LABELS = {
    "encounters": "encounters",
    "sick_friends": "sick friends",
    "sick_friends_unmet": "unmet sick friends",
    "friends": "friends",
}
_DASHED, _DOTTED = (0, (4, 2.2)), (0, (1, 2))


def compute_axis_limits(bins: Iterable[Bin], *extra_values: float) -> Limits:
    """Return the limits of a logarithmic axis that holds `bins` and `extra_values`."""
    shares = [each.share for each in bins]
    low = min([*(share.value for share in shares), *extra_values])
    high = max([*(share.high for share in shares), *extra_values])
    return low / 2.2, min(high * 1.8, 1.12)


def draw_by_count(
    axes: Axes, bins: list[Bin], count: str, prior: float, limits: Limits, slack: SlackResult
) -> None:
    """Draw the share of cases against the census field `count`."""
    axes.axhline(prior, color=MUTED, linewidth=1.1, linestyle=_DOTTED)
    _draw_bins(axes, bins, limits, INK)
    max_count = max(bins[-1].mean, 1)
    axes.set(xlim=(-0.03 * max_count, 1.05 * max_count), xlabel=_COUNT_LABELS[count])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    counts = np.unique(np.linspace(0, 1.05 * max_count + 1, 120).astype(np.int64))
    if count == "encounters":
        _draw_curves(axes, counts, (counts, 0 * counts), slack, count)
    elif count == "sick_friends":
        _draw_curves(axes, counts, (0 * counts, counts), slack, count)


def draw_calibration(axes: Axes, scores: dict[str, ModelScore]) -> None:
    bins = [each for score in scores.values() for each in score.calibration]
    limits = compute_axis_limits(bins, *(each.mean for each in bins))
    axes.plot(limits, limits, color=MUTED, linewidth=1.1, linestyle=_DOTTED)
    for name, score in scores.items():
        _draw_bins(axes, score.calibration, limits, _MODEL_COLORS[name])
    axes.set(xscale="log", xlim=limits, xlabel="predicted probability")
    set_log_ticks(axes.xaxis, *limits)
    format_as_percent(axes.xaxis)


def draw_log_loss(axes: Axes, scores: dict[str, ModelScore], days: list[date]) -> None:
    """Draw each model's running loss on `days`, relative to that of the paper's curves."""
    for name, score in scores.items():
        excess = score.running_loss / scores["paper"].running_loss - 1
        style = _DASHED if name == "paper" else "-"
        axes.plot(_to_day_numbers(days), excess, color=_MODEL_COLORS[name], linestyle=style)
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, -0.02), max(high, 0.02))  # so that a tie is not magnified
    format_as_percent(axes.yaxis)
    _format_date_axis(axes, days)


def draw_core_sizes(axes: Axes, shells: list[Shell]) -> None:
    core_numbers = [shell.min_core for shell in shells]
    axes.bar(core_numbers, [shell.core_size for shell in shells], color="#a3c3db")
    axes.bar(core_numbers, [shell.size for shell in shells], color=BLUE)
    _format_core_axes(axes, shells)


def draw_core_friends(axes: Axes, shells: list[Shell]) -> None:
    core_numbers, friends = (
        [shell.min_core for shell in shells],
        [shell.mean_friend_count for shell in shells],
    )
    axes.plot(core_numbers, friends, "o-", color=BLUE)
    axes.set_ylim(0, 1.08 * max(friends))
    _format_core_axes(axes, shells)


def draw_prevalence(axes: Axes, rows: list[DailyPrevalence]) -> None:
    """Draw the sick share by day, with its interval. A missing day breaks the line."""
    first = rows[0].day
    days = [first + timedelta(offset) for offset in range((rows[-1].day - first).days + 1)]
    values = np.full((len(days), 3), np.nan)
    values[[(row.day - first).days for row in rows]] = [row.share for row in rows]
    share, low, high = values.T
    axes.fill_between(_to_day_numbers(days), low, high, color=ORANGE, alpha=0.16, linewidth=0)
    axes.plot(
        _to_day_numbers(days), share, "o-", color=ORANGE, markersize=3 if len(days) < 90 else 1
    )
    axes.set_ylim(bottom=0)
    format_as_percent(axes.yaxis)
    _format_date_axis(axes, days)


def draw_incidence(axes: Axes, periods: list[Incidence]) -> None:
    """Draw each period's share of cases, with its interval, across the period's days."""
    days = [*(period.first_day for period in periods), periods[-1].last_day + timedelta(1)]
    share, low, high = np.array([period.share for period in periods]).T
    axes.stairs(high, _to_day_numbers(days), baseline=low, fill=True, color=BLUE, alpha=0.16)
    axes.stairs(share, _to_day_numbers(days), baseline=None, color=BLUE, linewidth=1.8)
    axes.set_ylim(bottom=0)
    format_as_percent(axes.yaxis)
    _format_date_axis(axes, days)


def draw_both_series(axes: Axes, comparison: Comparison) -> None:
    """Draw both series over their common periods, as z-scores."""
    days = [pair.period.first_day for pair in comparison.pairs]
    values = np.array([(pair.sick_share, pair.period.value) for pair in comparison.pairs])
    shares, reference = ((values - values.mean(axis=0)) / values.std(axis=0)).T
    axes.plot(_to_day_numbers(days), shares, color=ORANGE)
    axes.plot(_to_day_numbers(days), reference, color=INK)
    _format_date_axis(axes, days)


def draw_scatter(axes: Axes, comparison: Comparison) -> None:
    pairs = comparison.pairs
    axes.plot(
        [p.period.value for p in pairs], [p.sick_share for p in pairs], "o", color=INK, alpha=0.75
    )
    axes.set(xlabel="reference")
    axes.locator_params(nbins=6)
    format_as_percent(axes.yaxis)


def draw_lags(axes: Axes, comparison: Comparison) -> None:
    """Draw Pearson's correlation, with its interval, against the days by which posts lead."""
    lags = list(comparison.by_lag)
    value, low, high = np.array([each.pearson for each in comparison.by_lag.values()]).T
    axes.vlines(lags, low, high, color=INK, linewidth=1.1, alpha=0.5)
    axes.plot(lags, value, "o", color=INK)
    axes.set(xlabel="days by which the posts lead", ylim=(-1.05, 1.05))


def _draw_curves(
    axes: Axes, counts: Ints, pair: tuple[Ints, Ints], slack: SlackResult, effect: str
) -> None:
    paper = compute_probabilities(Curves(), slack.hours, *pair)
    axes.plot(counts, paper, color=ORANGE, linestyle=_DASHED, zorder=2.5)
    fitted = getattr(slack.fit, effect, None)
    if slack.fit and fitted and fitted.direction != "none":
        share, low, high = slack.fit.compute_band(*pair)
        axes.fill_between(counts, low, high, color=BLUE, alpha=0.16, linewidth=0)
        axes.plot(counts, share, color=BLUE)


def _draw_bins(axes: Axes, bins: list[Bin], limits: Limits, color: str) -> None:
    means = np.array([each.mean for each in bins])
    share, low, high = np.array([each.share for each in bins]).reshape(-1, 3).T
    axes.set(ylim=limits, yscale="log")
    axes.vlines(means, low.clip(limits[0]), high, color=color, linewidth=1.1, alpha=0.5, zorder=3)
    axes.plot(means, share, "o", color=color, zorder=4)
    set_log_ticks(axes.yaxis, *limits)
    format_as_percent(axes.yaxis)


def _format_core_axes(axes: Axes, shells: list[Shell]) -> None:
    axes.set(xlabel="k", xlim=(shells[0].min_core - 0.8, shells[-1].min_core + 0.8))
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def _to_day_numbers(days: Sequence[date]) -> list[int]:
    return [to_day_number(day) for day in days]


def _format_date_axis(axes: Axes, days: Sequence[date]) -> None:
    has_years = bool(days) and (days[-1] - days[0]).days > 300
    axes.xaxis.set_major_locator(
        MaxNLocator(5, integer=True, steps=[1, 2, 3, 7, 10], min_n_ticks=1)
    )
    axes.xaxis.set_major_formatter(lambda day, _: _format_day(to_date(round(day)), has_years))


def _format_day(day: date, has_years: bool) -> str:
    return f"{day:%b %Y}" if has_years else f"{day.day} {day:%b}"
