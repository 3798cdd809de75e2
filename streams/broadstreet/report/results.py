"""Computes everything that the report says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from broadstreet.areas import DayTotal, read_daily_totals
from broadstreet.queries.language_share import compute_unscored_language_share
from broadstreet.report.reference_series import Reference
from broadstreet.settings import Settings
from broadstreet.store import config_compatibility
from broadstreet.store.census import read_census
from broadstreet.store.checkpoint import get_control_key, read_counts
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet_models.analysis import prevalence
from broadstreet_models.analysis.calibration import ModelScore, score_models
from broadstreet_models.analysis.confidence_intervals import Estimate, estimate_proportion
from broadstreet_models.analysis.curve_fit import MIN_CASES, Fit, fit_curves
from broadstreet_models.analysis.k_core import Shell, compute_core_profile
from broadstreet_models.analysis.suppression import MIN_PERSON_DAYS, Bin, CensusBinner
from broadstreet_models.areas.calendar import to_date, to_day_number
from broadstreet_models.arrays import Ints, Records
from broadstreet_models.rules import Curves

RULE_SETTINGS = ("cell_m", "slack_hours", "sick_hours", "window_hours", *Curves._fields)

_ENCOUNTER_BIN_GROWTH = 1.3
_FRIEND_BIN_GROWTHS = {"sick_friends": 1.15, "sick_friends_unmet": 1.15, "friends": 1.4}
_LAGS_DAYS = {"day": range(-14, 15), "week": range(-28, 29, 7), "month": range(-60, 61, 30)}


class SlackResult(NamedTuple):
    """One of the three curves of the paper's Figure 5a."""

    hours: float
    bins: list[Bin]
    fit: Fit | None


class DailyPrevalence(NamedTuple):
    day: date  # in the deployment's time zone
    post_count: int
    sick_count: int
    share: Estimate


class Incidence(NamedTuple):
    """New cases in a period of consecutive UTC days that has enough of them to publish."""

    first_day: date
    day_count: int
    person_days: int
    fell_sick: int
    share: Estimate

    @property
    def last_day(self) -> date:
        return self.first_day + timedelta(self.day_count - 1)


class Comparison(NamedTuple):
    reference: Reference
    pairs: list[prevalence.Pair]
    by_lag: dict[int, prevalence.Correlation]  # by the days by which posts lead the reference

    @property
    def correlation(self) -> prevalence.Correlation | None:
        return self.by_lag.get(0)


@dataclass(frozen=True)
class Findings:
    settings: Settings  # with the workers' rules and time zone
    days: list[date]  # those with a census
    person_days: int | None  # None if fewer than MIN_PERSON_DAYS
    prior: Bin | None  # the whole census, if it has enough cases and non-cases to publish
    slacks: list[SlackResult]
    by_friends: dict[str, list[Bin]]  # for each of the census's three counts of friends
    scores: dict[str, ModelScore]  # with a running loss for each period of `incidence`
    shells: list[Shell]
    prevalence: list[DailyPrevalence]
    incidence: list[Incidence]
    comparison: Comparison | None
    unscored_language_share: float = 0.0  # of all posts

    @property
    def fit(self) -> Fit | None:
        """The fit for the narrowest slack, which risk events use."""
        return self.slacks[0].fit


def analyse_store(store: Store, reference: Reference | None = None) -> Findings:
    """Analyse the census, friendships and daily totals in `store`."""
    config_compatibility.check_settings(store, "slack_hours")
    _, first, second = FollowGraph(store).read_friendships()
    settings, totals = _read_worker_settings(store), read_daily_totals(store)
    findings = analyse_census(settings, read_census(store), (first, second), totals, reference)
    share = compute_unscored_language_share(read_counts(store))
    return replace(findings, unscored_language_share=share)


def analyse_census(
    settings: Settings,
    census: Records,
    friendships: tuple[Ints, Ints],
    totals: Sequence[DayTotal],
    reference: Reference | None = None,
) -> Findings:
    """`census` is sorted by day, and `friendships` lists each pair of user indexes once."""
    binner, person_days = CensusBinner(census), int(census["people"].sum())
    whole_census = binner.group_by_count(np.zeros(len(census)), 2)
    incidence = _compute_incidence(census, binner) if whole_census else []
    slacks = [
        SlackResult(
            hours,
            binner.group_by_count(census["encounters"][:, index], _ENCOUNTER_BIN_GROWTH),
            fit_curves(census, index, hours),
        )
        for index, hours in enumerate(settings.slack_hours)
    ]
    daily_prevalence = [
        DailyPrevalence(day, posts, sick, estimate_proportion(sick, posts))
        for day, posts, sick in totals
        if posts and sick is not None
    ]
    return Findings(
        settings=settings,
        days=[to_date(day) for day in np.unique(census["day"]).tolist()],
        person_days=person_days if person_days >= MIN_PERSON_DAYS else None,
        prior=whole_census[0] if whole_census else None,
        slacks=slacks,
        by_friends={
            name: binner.group_by_count(census[name], growth)
            for name, growth in _FRIEND_BIN_GROWTHS.items()
        },
        scores=_score_models(settings, census, binner, incidence),
        shells=compute_core_profile(*friendships),
        prevalence=daily_prevalence,
        incidence=incidence,
        comparison=_compare_series(daily_prevalence, reference) if reference else None,
    )


def _read_worker_settings(store: Store) -> Settings:
    """Return `store.settings` with the rules and the time zone that the workers stored."""
    fields = store.client.hgetall(get_control_key(store, "setup"))
    stored = {name.decode(): value.decode() for name, value in fields.items()}
    if not stored:
        return store.settings
    if match := re.search(r", days in (\S+), format", stored["areas"]):
        stored["timezone"] = match[1]
    stored["retention_days"] = "1000"  # unused here, but must be long enough for the stored rules
    names = *RULE_SETTINGS, "aggregate_only", "timezone", "retention_days"
    variables = {f"BROADSTREET_{name.upper()}": stored.get(name, "") for name in names}
    return Settings.from_environment(variables)


def _score_models(
    settings: Settings, census: Records, binner: CensusBinner, incidence: list[Incidence]
) -> dict[str, ModelScore]:
    if not incidence or census["fell_sick"].sum() < MIN_CASES or not np.ptp(census["day"]):
        return {}
    curves_by_name = {"paper": Curves()}
    if settings.curves[:4] != Curves()[:4]:
        curves_by_name["in_use"] = settings.curves
    # A loss for each day would reveal the case counts that `incidence` pools.
    last_days = [to_day_number(period.last_day) - 1 for period in incidence]
    return score_models(census, curves_by_name, settings.slack_hours[0], binner, last_days)


def _compute_incidence(census: Records, binner: CensusBinner) -> list[Incidence]:
    """Return cases by the UTC day of the sick post. Days with too few join the following days."""
    outcome_days = census["day"] + 1.0
    periods = binner.group_by_value(outcome_days, np.unique(outcome_days))
    bounds = [*(int(period.lower_bound) for period in periods), int(outcome_days.max()) + 1]
    return [
        Incidence(to_date(start), stop - start, period.person_days, period.fell_sick, period.share)
        for period, (start, stop) in zip(periods, pairwise(bounds), strict=True)
    ]


def _compare_series(days: list[DailyPrevalence], reference: Reference) -> Comparison:
    counts = {each.day: (each.post_count, each.sick_count) for each in days}
    by_lag = prevalence.correlate_lags(counts, reference.periods, _LAGS_DAYS[reference.unit])
    return Comparison(reference, prevalence.pair_periods(counts, reference.periods), by_lag)
