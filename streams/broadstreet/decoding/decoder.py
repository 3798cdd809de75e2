"""Decoding the values of fetched records to columns."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

import msgspec

from broadstreet.decoding.format_detection import (
    FormatDetector,
    RecordValue,
    get_decoder,
    is_blank,
    sanitize_record,
)
from broadstreet.decoding.notices import read_notice
from broadstreet.decoding.raw_columns import RawColumns
from broadstreet.decoding.timestamp_parser import TimestampParser
from broadstreet.decoding.validator import LONG_TEXT, PostValidator
from broadstreet.schema import limits
from broadstreet.schema.ids import Id, read_id
from broadstreet.schema.records import DecodedBatch, Follow, Label, Posts, Reject
from broadstreet.schema.validation_errors import JSON_ERRORS, ValidationError, to_row_error
from broadstreet_models.arrays import Ints


class _FollowRecord(msgspec.Struct, gc=False):
    follower: Id | None = None
    followee: Id | None = None
    user: Id | None = None
    friend: Id | None = None
    active: bool | None = None


class _Correction(msgspec.Struct, gc=False):
    text: str
    sick: bool


_decode_follow, _decode_correction = get_decoder(_FollowRecord), get_decoder(_Correction)


class Decoder:
    """Decodes the three input topics. No method raises, whatever the records hold.

    Each record becomes posts, follows, a label, a notice, a count or a reject, independently of the
    other records.
    """

    def __init__(self, cell_m: float, ignored_points: Ints, time_parser: TimestampParser) -> None:
        self._validator = PostValidator(cell_m, ignored_points, time_parser)
        self._format_detector = FormatDetector()

    def decode_tweets(self, values: Sequence[RecordValue]) -> DecodedBatch:
        """Decode the records `values` of the tweets topic."""
        return self.decode_tweet_chunks([values])

    def decode_tweet_chunks(self, chunks: Iterable[Sequence[RecordValue]]) -> DecodedBatch:
        """Decode `chunks` as one batch. Each chunk is parsed before the next is requested."""
        decoded = DecodedBatch(Posts.empty())
        parts = [
            self._validator.validate_posts(record_format.to_columns(posts), records, decoded)
            for record_format, records, posts in self._format_detector.group_by_format(
                chunks, decoded
            )
        ]
        if parts:
            decoded.posts = Posts.merge(parts)
        decoded.rejects.sort(key=attrgetter("record"))
        return decoded

    def decode_table(self, raw_columns: RawColumns, records: Ints) -> DecodedBatch:
        """Validate the table rows `raw_columns`, whose record indexes are `records`."""
        decoded = DecodedBatch(Posts.empty())
        decoded.posts = self._validator.validate_posts(raw_columns, records, decoded)
        return decoded

    def decode_follows(self, values: Sequence[RecordValue]) -> DecodedBatch:
        """Decode `values` to follows, in order, and to notices that forget a user."""
        return self._decode_each(values, _add_follows)

    def decode_labels(self, values: Sequence[RecordValue]) -> DecodedBatch:
        """Decode the records `values` of the labels topic."""
        return self._decode_each(values, _add_label)

    def _decode_each(
        self, values: Sequence[RecordValue], add_record: Callable[[bytes, DecodedBatch], None]
    ) -> DecodedBatch:
        decoded = DecodedBatch(Posts.empty())
        for record, value in enumerate(values):
            try:
                if is_blank(value):
                    decoded.counts["keep_alive"] += 1
                else:
                    add_record(sanitize_record(value), decoded)
            except (*JSON_ERRORS, ValidationError) as error:
                decoded.rejects.append(Reject(record, *to_row_error(error)))
        return decoded


def _add_follows(value: bytes, decoded: DecodedBatch) -> None:
    follow = _decode_follow(value)
    if follow.follower is not None or follow.followee is not None:
        pairs = [(read_id(follow.follower, "follower"), read_id(follow.followee, "followee"))]
    elif follow.user is not None or follow.friend is not None:
        user, friend = read_id(follow.user, "user"), read_id(follow.friend, "friend")
        pairs = [(user, friend), (friend, user)]
    elif (notice := read_notice(msgspec.json.decode(value))) and notice.kind == "forget":
        decoded.notices.append(notice)
        return
    else:
        raise ValidationError(
            "unknown_shape", "needs `follower` and `followee`, or `user` and `friend`"
        )
    if pairs[0][0] == pairs[0][1]:
        decoded.counts["self_follow"] += 1
    else:
        decoded.follows += [Follow(*pair, follow.active is not False) for pair in pairs]


def _add_label(value: bytes, decoded: DecodedBatch) -> None:
    correction = _decode_correction(value)
    if len(correction.text) > limits.MAX_TEXT_CHARACTERS:
        raise ValidationError(*LONG_TEXT)
    if not correction.text.strip():
        raise ValidationError("bad_field", "`text` is empty")
    decoded.labels.append(Label(correction.text, correction.sick))
