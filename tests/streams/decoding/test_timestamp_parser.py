"""A column of times gives the result of each of its values alone."""

import random
from datetime import datetime, timedelta, timezone

import pytest

from broadstreet.decoding.timestamp_parser import TimestampParser
from broadstreet.schema.validation_errors import ValidationError

PARSER = TimestampParser()


def parse_alone(text):
    try:
        return PARSER.parse_value(text)
    except ValidationError:
        return None


@pytest.mark.parametrize("separator", "T ")
@pytest.mark.parametrize("timespec", ["seconds", "milliseconds", "microseconds"])
def test_iso_columns_with_a_changed_character_agree_with_single_values(separator, timespec):
    rng = random.Random(0)
    for _ in range(500):
        zone, utc = timezone(timedelta(minutes=rng.choice([0, 0, -300, 345]))), rng.choice("Z+")
        times = (datetime.fromtimestamp(rng.uniform(0, 4e9), zone) for _ in range(3))
        texts = [each.isoformat(separator, timespec) for each in times]
        texts = [text.replace("+00:00", "Z") if utc == "Z" else text for text in texts]
        row, index = rng.randrange(3), rng.randrange(len(texts[0]))
        texts[row] = texts[row][:index] + rng.choice("0123456789+-") + texts[row][index + 1 :]
        errors = {}
        seconds = PARSER.parse_column(texts, errors).tolist()
        parsed = [None if row in errors else each for row, each in enumerate(seconds)]
        assert parsed == list(map(parse_alone, texts)), texts
