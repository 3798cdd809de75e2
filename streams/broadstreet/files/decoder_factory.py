"""Creating a `Decoder` with the file that the settings name."""

from broadstreet.decoding.decoder import Decoder
from broadstreet.decoding.timestamp_parser import TimestampParser
from broadstreet.files.ignored_points import read_ignored_points
from broadstreet.settings import Settings


def create_decoder(settings: Settings, time_parser: TimestampParser | None = None) -> Decoder:
    """Return a decoder for `settings`. Raises `UserError` if `ignore_points` is unusable."""
    ignored_points = read_ignored_points(settings.ignore_points)
    return Decoder(settings.cell_m, ignored_points, time_parser or TimestampParser())
