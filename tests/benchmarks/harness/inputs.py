"""The posts that are measured: simulated mixes, and real text on real check-ins."""

import csv
import gzip
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path

import msgspec
import numpy as np

from broadstreet.core.timestamps import parse_time
from broadstreet_models.city import HARD, PAPER, City, Posts
from broadstreet_models.rules import DAY_S
from broadstreet_models.text.classifier import Classifier
from broadstreet_models.text.excerpts import extract_excerpts
from broadstreet_models.text.sentence_model import SHIPPED_DIRECTORY, is_uncertain
from tests.benchmarks.baselines.classifiers import TrainingTexts
from tests.benchmarks.harness.raw import encode_raw_tweets

PUBLIC_DATA = Path(__file__).parents[4] / "shared" / "data"
NAMES = tuple(mix + form for mix in ("paper", "hard", "real") for form in ("", "-raw"))

SICK_TEXT = "home with a fever"

_MIN_DAYS = 3  # so that encounters age and the sick recover
_WARM_UP_POSTS = 500
_NEGATIVE_TEXT_COUNT = 3000


@dataclass(frozen=True)
class Input:
    name: str
    iter_chunks: Callable[[], Iterator[Posts]]
    """The same posts at each call, in time order. No second is split between two chunks."""
    friendships: np.ndarray
    raw: bool = False

    def encode_posts(self, posts):
        return encode_raw_tweets(posts) if self.raw else posts.records()

    @cached_property
    def training_texts(self):
        model, chunks = Classifier.load(), (chunk.text for chunk in self.iter_chunks())
        texts = list(dict.fromkeys(chain([SICK_TEXT], *chunks)))
        is_sick, is_read = model.predict(texts), is_uncertain(model.compute_linear_scores(texts))
        uncertain = list(compress(texts, is_read))
        vocabulary = model.sentence_model.vocabulary
        excerpts = extract_excerpts(uncertain, model.lexicon, model.weights, vocabulary)
        return TrainingTexts(
            set(compress(texts, is_sick)),
            dict(zip(uncertain, excerpts, strict=True)),
            list(islice(compress(texts, ~is_sick & ~is_read), _NEGATIVE_TEXT_COUNT)),
            str(SHIPPED_DIRECTORY),
        )

    def split_warm_up(self):
        """Return the warm-up chunks, and an iterator over the measured chunks."""
        chunks = filter(len, self.iter_chunks())
        return list(_take_chunks(chunks, _WARM_UP_POSTS)), chunks

    def truncate(self, posts):
        """Return this input, truncated after about `posts` measured posts."""

        def iter_chunks():
            warm_up, rest = self.split_warm_up()
            yield from warm_up
            yield from _take_chunks(rest, posts)

        return replace(self, iter_chunks=iter_chunks)


def load_input(name, posts):
    """Return the input `name` with about `posts` posts, or None if its data is absent."""
    mix, _, form = name.partition("-")
    if mix == "real":
        found = _load_real_input(name, posts) if PUBLIC_DATA.is_dir() else None
    else:
        found = simulate_input(name, scale_scenario({"paper": PAPER, "hard": HARD}[mix], posts))
    if not found:
        return None
    chunks = list(found.iter_chunks())  # so that each run does not simulate them again
    return replace(found, iter_chunks=lambda: iter(chunks), raw=form == "raw")


def scale_scenario(scenario, posts):
    """Return `scenario` over at least three days, scaled to about `posts` posts."""
    days = max(_MIN_DAYS, math.ceil(posts / scenario.posts_a_day))
    return scenario._replace(days=days).scaled(posts / days / scenario.posts_a_day)


def simulate_input(name, scenario):
    city = City(scenario)
    return Input(name, city.hours, city.friendships)


def make_closing_posts(second, count):
    """Return `count` unlocated posts at `second`, which align every partition's watermark."""
    numbers, no_coordinate = 10**9 + np.arange(count), np.full(count, np.nan)
    when, texts = np.full(count, second), ["good night"] * count
    return Posts(
        second * count + numbers, numbers, when, texts, no_coordinate, no_coordinate, numbers < 0
    )


def _take_chunks(chunks, posts):
    for chunk in chunks:
        yield chunk
        if (posts := posts - len(chunk)) <= 0:
            return


def _load_real_input(name, count):
    """Return the latest `count` Gowalla check-ins in New York, each with a real tweet's text.

    If there are too few, the city is repeated further east, with other users.
    """
    check_ins = sorted(_read_table("gowalla_nyc_checkins"), key=lambda row: row[1])
    users, times, lats, lons = zip(*check_ins, strict=True)
    friendships = np.array(_read_table("gowalla_nyc_friends"), np.int64)
    city_count = math.ceil(count / len(users))
    rows, cities = np.divmod(np.arange(len(users) * city_count)[-count:], city_count)
    texts = _read_texts("sentiment140") + _read_texts("tweeteval")
    chosen = np.random.default_rng(0).permutation(max(len(texts), count))[:count] % len(texts)
    posts = Posts(
        id=np.arange(count),
        person=np.array(users, np.int64)[rows] * city_count + cities,
        time=np.array(list(map(parse_time, times)))[rows],
        text=[texts[row] for row in chosen],
        lat=np.array(lats, float)[rows],
        lon=np.array(lons, float)[rows] + 2 * cities,
        sick=np.zeros(count, bool),
    )
    friendships = np.concatenate([friendships * city_count + city for city in range(city_count)])
    starts = np.unique(posts.time // DAY_S, return_index=True)[1].tolist()
    days = [_slice_posts(posts, *ends) for ends in zip(starts, [*starts[1:], None], strict=True)]
    return Input(name, lambda: iter(days), friendships)


def _slice_posts(posts, start, end):
    return Posts(*(getattr(posts, column.name)[start:end] for column in fields(posts)))


def _read_table(name):
    with gzip.open(PUBLIC_DATA / "geo" / f"{name}.csv.gz", "rt", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def _read_texts(name):
    lines = gzip.decompress((PUBLIC_DATA / "text" / f"{name}.jsonl.gz").read_bytes())
    return [row["text"] for row in msgspec.json.Decoder().decode_lines(lines)]
