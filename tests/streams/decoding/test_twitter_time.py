"""Twitter's times are parsed as the standard library parses them."""

import random
from datetime import datetime, timedelta, timezone

from broadstreet.decoding.twitter_time import INVALID, parse_twitter_times

FORMAT = "%a %b %d %H:%M:%S %z %Y"


def parse_with_strptime(text):
    try:
        return int(datetime.strptime(text, "%a %b %d %H:%M:%S %z %Y").timestamp())
    except ValueError:
        return INVALID


def test_times_with_a_changed_digit_agree_with_strptime():
    rng, texts = random.Random(0), []
    for _ in range(5000):
        zone = timezone(timedelta(minutes=rng.choice([0, 0, -300, 345])))
        text = datetime.fromtimestamp(rng.randrange(4 * 10**9), zone).strftime(FORMAT)
        index = rng.choice([8, 9, 11, 12, 14, 15, 21, 22, 23, 29])
        texts += text, text[:index] + rng.choice("0123456789") + text[index + 1 :]
    expected = list(map(parse_with_strptime, texts))
    assert parse_twitter_times(texts).tolist() == expected
    assert 100 < expected.count(INVALID) < 5000


def test_other_values_are_invalid():
    text = "Wed Jun 02 08:15:00 +0000 2021"
    changes = [("Jun", "Jux"), ("+", ","), ("00 +", "60 +"), ("8", "\u0138"), ("2021", "20211")]
    values = [None, 1622621700, "", text[:-1], *(text.replace(*change) for change in changes)]
    assert parse_twitter_times([*values, text]).tolist() == [INVALID] * len(values) + [1622621700]
