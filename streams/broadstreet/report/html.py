"""Renders the findings as one HTML page."""

from functools import partial
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from broadstreet.core.output_files import open_output_file
from broadstreet.report import charts
from broadstreet.report.chart_style import Draw, render_svg
from broadstreet.report.results import Findings
from broadstreet.report.summary import (
    build_conclusions,
    find_adoption_problem,
    format_estimate,
    format_settings,
    get_run_settings,
)
from broadstreet.report.tables import build_tables
from broadstreet_models.analysis import curve_fit, suppression
from broadstreet_models.rules import Curves

_THIRD_WIDTH, _HALF_WIDTH = (300, 270), (400, 260)  # a chart's size in points


def save_page(findings: Findings, path: Path) -> None:
    """Write the page, which needs no other file and no network, to `path`."""
    page = render_page(findings).encode()
    with open_output_file(path, private=False) as file:
        file.write(page)


def render_page(findings: Findings) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "interval": format_estimate,
        "formatted": format,
        "day": lambda day: f"{day.day} {day:%B %Y}",
        "csv_url": lambda table: "data:text/csv;charset=utf-8," + quote(table.to_csv()),
    }
    return environment.get_template("report.html").render(
        vars(findings),
        fit=findings.fit,
        paper=Curves(),
        conclusions=build_conclusions(findings),
        settings_lines=format_settings(findings),
        adoption_problem=find_adoption_problem(findings),
        run_settings=get_run_settings(findings),
        tables=build_tables(findings),
        charts=_render_charts(findings),
        fitting=curve_fit,
        groups=suppression,
    )


def _render_charts(findings: Findings) -> dict[str, Markup]:
    """Return the SVG of each chart that has data."""
    plans_by_size = [(_HALF_WIDTH, _plan_other_charts(findings))]
    if findings.prior:
        prior = findings.prior.share.value
        plans_by_size.append(
            (
                _THIRD_WIDTH,
                _plan_encounter_charts(findings, prior) | _plan_friend_charts(findings, prior),
            )
        )
    return {
        name: render_svg(name, draw, *size)
        for size, plans in plans_by_size
        for name, draw in plans.items()
    }


def _plan_encounter_charts(findings: Findings, prior: float) -> dict[str, Draw]:
    slacks = findings.slacks
    paper_floor = Curves().encounter_scale / slacks[-1].hours
    limits = charts.compute_axis_limits(
        (each for slack in slacks for each in slack.bins), 2 * paper_floor
    )
    return {
        f"encounters_{index}": partial(
            charts.draw_by_count,
            bins=slack.bins,
            count="encounters",
            prior=prior,
            limits=limits,
            slack=slack,
        )
        for index, slack in enumerate(slacks)
        if len(slack.bins) > 1
    }


def _plan_friend_charts(findings: Findings, prior: float) -> dict[str, Draw]:
    slack = findings.slacks[0]
    paper_floor = Curves().encounter_scale / slack.hours
    limits = charts.compute_axis_limits(chain(*findings.by_friends.values()), paper_floor)
    return {
        count: partial(
            charts.draw_by_count, bins=bins, count=count, prior=prior, limits=limits, slack=slack
        )
        for count, bins in findings.by_friends.items()
        if len(bins) > 1
    }


def _plan_other_charts(findings: Findings) -> dict[str, Draw]:
    panels: dict[str, Draw] = {}
    if scores := findings.scores:
        days = [period.last_day for period in findings.incidence]
        panels["calibration"] = partial(charts.draw_calibration, scores=scores)
        panels["log_loss"] = partial(charts.draw_log_loss, scores=scores, days=days)
    if shells := findings.shells:
        panels["core_sizes"] = partial(charts.draw_core_sizes, shells=shells)
        panels["core_friends"] = partial(charts.draw_core_friends, shells=shells)
    if findings.prevalence:
        panels["prevalence"] = partial(charts.draw_prevalence, rows=findings.prevalence)
    if findings.incidence:
        panels["incidence"] = partial(charts.draw_incidence, periods=findings.incidence)
    if (comparison := findings.comparison) and comparison.correlation:
        panels["side_by_side"] = partial(charts.draw_both_series, comparison=comparison)
        panels["scatter"] = partial(charts.draw_scatter, comparison=comparison)
    if comparison and comparison.by_lag:
        panels["lags"] = partial(charts.draw_lags, comparison=comparison)
    return panels
