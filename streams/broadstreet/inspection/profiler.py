"""Profiling posts in two passes: by user, and then by cell."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from broadstreet.classifier.verdicts import find_sick_posts
from broadstreet.files.column_scope import exclude_post_positions
from broadstreet.files.follow_graph import load_follows
from broadstreet.files.read_context import ReadContext
from broadstreet.inspection.colocation import ColocationIndex, compute_time_keys
from broadstreet.inspection.density_check import check_density, is_dense
from broadstreet.inspection.disk_partitions import DiskPartitions
from broadstreet.inspection.edge_counts import EdgeCounter
from broadstreet.inspection.post_store import PostStore
from broadstreet.inspection.results import Colocation, InspectionResult, Totals
from broadstreet.inspection.shared_points import find_suspect_points, select_top_points
from broadstreet.inspection.time_range import HourlyHistogram
from broadstreet.schema.records import Posts
from broadstreet.settings import Settings
from broadstreet_models.arrays import Bools, Ints, Records
from broadstreet_models.rules import DAY_S
lazy from broadstreet.classifier.loader import load_model

GEO_ACTIVE_VISITS = 100
MONTH_DAYS = 30

_VISIT = np.dtype(
    [
        *((name, np.int64) for name in ("user", "time", "cell", "point")),
        *((name, np.bool_) for name in ("while_sick", "geo_active")),
    ]
)


class Profiler:
    """Computes what `inspect` reports. Call `read_files`, and then `compute_result`."""

    def __init__(self, directory: Path, context: ReadContext, settings: Settings) -> None:
        self._context, self._settings = context, settings
        self._store = PostStore(directory, context, settings)
        self._visits = DiskPartitions(directory, _VISIT, "cell")
        self._histogram = HourlyHistogram(settings)
        self._edge_counter: EdgeCounter | None = None
        self._result = InspectionResult(colocation=list(map(Colocation, settings.slack_hours)))

    def read_files(self, posts: Sequence[Path], follows: Path | None) -> None:
        """Read the files `posts`, and the file `follows` if there is one."""
        self._store.read_files(posts, self._classify_posts)
        self._context.require_rows()
        if follows:
            with exclude_post_positions(self._context):
                graph = load_follows(follows, self._context, self._store.reader.cohort.members)
            self._edge_counter = EdgeCounter(graph)

    def compute_result(self) -> InspectionResult:
        """Return the profile of the files that were read."""
        result = self._result
        for posts in self._store.partition_by_user():
            self._count_users(posts)
        for visits in self._visits.read_partitions():
            self._count_cells(visits)
        if self._edge_counter:
            self._edge_counter.write_counts(result)
        result.span = self._histogram.compute_time_range()
        result.rejected = dict(self._context.rejected.most_common())
        result.set_aside = dict(self._context.counts.most_common())
        result.unscored_language_share = round(
            result.unscored_language_posts / max(1, result.everyone.posts), 4
        )
        density = result.without_suspect_points
        density.dense_enough = is_dense(density.visits_with_company, density.located_posts)
        result.dense_enough, result.verdict = check_density(result)
        return result

    @cached_property
    def _classify_texts(self) -> Callable[[Sequence[str]], Bools]:
        return load_model(self._settings.model).predict

    def _classify_posts(self, posts: Posts) -> Bools:
        # The model is loaded only if some post needs it.
        return find_sick_posts(posts, lambda texts: self._classify_texts(texts))

    def _count_users(self, posts: Records) -> None:
        users, author = np.unique(posts["user"], return_inverse=True)
        time_keys = compute_time_keys(author, posts["time"])
        active = np.zeros(len(users), np.bool_)
        active[_find_geo_active(author[posts["visit"]], time_keys[posts["visit"]])] = True
        _add_totals(self._result.everyone, len(users), posts["visit"], posts["sick"])
        self._result.unscored_language_posts += int(posts["unscored"].sum())
        by_geo_active, count = active[author], int(active.sum())
        _add_totals(
            self._result.geo_active,
            count,
            posts["visit"][by_geo_active],
            posts["sick"][by_geo_active],
        )
        self._histogram.add(posts["time"], posts["user"])
        if self._edge_counter:
            self._edge_counter.add_authors(users, users[active])

        located = np.flatnonzero(posts["visit"])
        visits = np.empty(len(located), _VISIT)
        for name in ("user", "time", "cell", "point"):
            visits[name] = posts[name][located]
        reports, sick_s = np.sort(time_keys[posts["sick"]]), self._settings.rules.sick_s
        report_counts = (
            np.searchsorted(reports, time_keys[located] - s, "right") for s in (0, sick_s)
        )
        visits["while_sick"], visits["geo_active"] = (
            next(report_counts) > next(report_counts),
            by_geo_active[located],
        )
        self._visits.add(visits)

    def _count_cells(self, visits: Records) -> None:
        result, slacks_s, cells = self._result, self._settings.rules.slacks_s, visits["cell"]
        result.everyone.cells += len(np.unique(cells))
        result.geo_active.cells += len(np.unique(cells[visits["geo_active"]]))
        index = ColocationIndex(cells, visits["user"], visits["time"])
        for counts, slack_s in zip(result.colocation, slacks_s, strict=True):
            other_counts = index.count_colocated(slack_s)
            counts.pairs += int(other_counts.sum()) // 2
            counts.visits_with_company += int(np.count_nonzero(other_counts))
            sick_counts = index.count_colocated(slack_s, visits["while_sick"])
            counts.visits_near_sick += int(np.count_nonzero(sick_counts))
        suspects, is_suspect = find_suspect_points(visits, slacks_s[0])
        result.suspect_points = select_top_points(result.suspect_points + suspects)
        if is_suspect.any():
            visits = visits[~is_suspect]
            index = ColocationIndex(visits["cell"], visits["user"], visits["time"])
        density = result.without_suspect_points
        density.located_posts += len(visits)
        density.visits_with_company += int(np.count_nonzero(index.count_colocated(slacks_s[0])))


def _find_geo_active(author: Ints, time_keys: Ints) -> Ints:
    """Return, with repeats, each `author` with over `GEO_ACTIVE_VISITS` visits in some month."""
    order = np.argsort(time_keys)
    ordered = time_keys[order]
    within = ordered[GEO_ACTIVE_VISITS:] - ordered[:-GEO_ACTIVE_VISITS] < MONTH_DAYS * DAY_S
    return author[order[:-GEO_ACTIVE_VISITS][within]]


def _add_totals(totals: Totals, users: int, visit: Bools, sick: Bools) -> None:
    totals.users += int(users)
    totals.posts += len(visit)
    totals.located_posts += int(visit.sum())
    totals.sick_posts += int(sick.sum())
    totals.located_sick_posts += int((visit & sick).sum())
