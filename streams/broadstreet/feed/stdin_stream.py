"""Passing on a live feed from standard input."""

from collections.abc import Iterator

from broadstreet.feed.record_reader import create_record_reader
from broadstreet.feed.sender import Sender
from broadstreet.files.jsonl_encoder import encode_notices, encode_posts
from broadstreet.files.read_context import STDIN, ReadContext
from broadstreet.settings import Settings
from broadstreet_models.arrays import Ints


def relay_stdin(
    sender: Sender, context: ReadContext, settings: Settings
) -> Iterator[tuple[Ints, int]]:
    """Send each chunk of input as it arrives, and yield its posts' times and its notice count."""
    context.live = True
    for posts, notices in create_record_reader(context, settings).read_posts(STDIN):
        sender.send_in_order("tweets", [encode_notices(notices).splitlines()])
        sender.send_posts([sorted(encode_posts(posts).splitlines())])
        yield posts.time, len(notices)
