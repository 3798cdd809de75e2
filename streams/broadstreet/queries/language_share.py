"""The share of posts that the classifier did not score because of their language."""

from collections.abc import Mapping


def compute_unscored_language_share(counts: Mapping[str, int]) -> float:
    """Return the share for the pipeline's record `counts`, or 0 if there are no posts.

    >>> compute_unscored_language_share({"posts": 8, "other_language": 2})
    0.25
    """
    unscored_count = counts.get("other_language", 0)  # includes posts that are still quarantined
    return unscored_count / max(counts.get("posts", 0), unscored_count, 1)
