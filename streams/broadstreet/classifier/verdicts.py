"""Combining a post's own `sick` field with the classifier's prediction."""

from collections.abc import Callable, Sequence
from itertools import compress

from broadstreet.schema.records import Posts
from broadstreet_models.arrays import Bools

type Predictor = Callable[[Sequence[str]], Bools]


def find_sick_posts(posts: Posts, predict: Predictor, selected: Bools | bool = True) -> Bools:
    """Return which of the `selected` posts are sick.

    `predict` receives the texts of English posts that have no verdict, unless all are empty.
    """
    sick: Bools = selected & (posts.verdict == 1)
    unscored = selected & (posts.verdict < 0) & posts.english
    if unscored.any():
        texts = posts.text if unscored.all() else list(compress(posts.text, unscored.tolist()))
        if any(texts):
            sick[unscored] = predict(texts)
    return sick
