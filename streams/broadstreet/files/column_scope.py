"""Sharing one set of `--column` options between posts and the files that accompany them."""

from collections.abc import Iterator
from contextlib import contextmanager

from broadstreet.files.post_rows import POSTS
from broadstreet.files.read_context import ReadContext


@contextmanager
def exclude_post_positions(context: ReadContext, has_posts: bool = True) -> Iterator[None]:
    """If `has_posts`, hide positions such as `user=2` from `context` within the block."""
    columns, has_unread_posts = context.columns, context.has_unread_posts
    if has_posts:
        context.has_unread_posts = True
        context.columns = {
            column: name
            for column, name in columns.items()
            if not (name.isdigit() and column in POSTS.columns)
        }
    try:
        yield
    finally:
        context.columns, context.has_unread_posts = columns, has_unread_posts
