"""`broadstreet.inspect_posts`."""

from dataclasses import dataclass
from typing import Unpack

from msgspec.structs import asdict

from broadstreet.api.inputs import Input, Inputs, open_input_files
from broadstreet.api.table import Table
from broadstreet.core.console import show_progress
from broadstreet.core.processes import create_temporary_directory
from broadstreet.files.read_options import ReadOptions, resolve_read_options, track_reading
from broadstreet.inspection.profiler import Profiler
from broadstreet.inspection.results import InspectionResult, SuspectPoint
from broadstreet.settings import Settings


@dataclass(frozen=True)
class Inspection:
    """`summary` has the fields of `inspect --json`, and the tables are parts of it."""

    summary: InspectionResult

    @property
    def totals(self) -> Table:
        """The paper's Table 1: a row for `everyone`, and one for `geo_active` users."""
        groups = {"everyone": self.summary.everyone, "geo_active": self.summary.geo_active}
        return Table.from_rows({"group": name, **asdict(each)} for name, each in groups.items())

    @property
    def colocation(self) -> Table:
        """A row for each slack."""
        return Table.from_rows(map(asdict, self.summary.colocation))

    @property
    def suspect_points(self) -> Table:
        """The exact points that many authors share."""
        rows = map(asdict, self.summary.suspect_points)
        return Table.from_rows(rows, SuspectPoint.__struct_fields__)


def inspect_posts(
    posts: Inputs,
    *,
    follows: Input | None = None,
    settings: Settings | None = None,
    **read_options: Unpack[ReadOptions],
) -> Inspection:
    """Profile `posts` and `follows`, and check whether they are dense enough. Needs no servers.

    `settings` defaults to the environment's. Raises `UserError` if the input is unusable.
    """
    settings = settings or Settings.from_environment()
    context = resolve_read_options(read_options)
    with open_input_files() as files, create_temporary_directory() as directory:
        post_paths = files.resolve_all(posts, "posts")
        follows_path = None if follows is None else files.resolve(follows, "follows")
        profiler = Profiler(directory, context, settings)
        with track_reading(context, [*post_paths, *filter(None, [follows_path])]):
            profiler.read_files(post_paths, follows_path)
        with show_progress("Counting"):
            return Inspection(profiler.compute_result())
