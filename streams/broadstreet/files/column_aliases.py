"""The names that columns have in other tools' exports. Case and punctuation are ignored."""

import re
import unicodedata
from functools import lru_cache

_NON_ALPHANUMERIC = re.compile(r"[\W_]+")
_POSITION_PREFIXES = (
    "location",
    "geo",
    "coordinates",
    "coords",
    "position",
    "gps",
    "point",
    "loc",
    "venue",
)


@lru_cache(4096)
def normalize_name(name: str) -> str:
    """Return the column name `name` in lower case, without spaces or punctuation."""
    return _NON_ALPHANUMERIC.sub("", unicodedata.normalize("NFKC", name).casefold())


def _split_names(names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(normalize_name, names.split())))


def _add_position_prefixes(names: str) -> str:
    nested = (f"{prefix}.{name}" for prefix in _POSITION_PREFIXES for name in names.split())
    return " ".join((names, *nested))


def _list_elements(index: int) -> str:
    """Return the names of element `index` of a GeoJSON point that is saved as two columns."""
    parents = "geo.coordinates", "coordinates", "geometry", "location", "loc"
    return "".join(f" {parent}.coordinates.{index}" for parent in parents)


# Columns that hold a point in one cell, by the order of an unlabelled pair of numbers.
LON_FIRST_NAMES = _split_names(
    "geo.coordinates.coordinates coordinates.coordinates coords_coords lon_lat lng_lat long_lat "
    "geometry geometry.coordinates geom the_geom wkt wkt_geom"
)
LAT_FIRST_NAMES = _split_names("geo_coords lat_lon lat_lng lat_long tweet_coord")
TWITTER_LON_FIRST_NAMES = _split_names("coordinates")
TWITTER_LAT_FIRST_NAMES = _split_names("geo geo.coordinates")
_UNKNOWN_ORDER_NAMES = _split_names(
    "coords coord point gps location location.coordinates geolocation position loc loc.coordinates"
)
FREE_TEXT_NAMES = _split_names("geo location loc geolocation position point gps")
"""Point columns that often hold something else, such as the name of a town."""

PROFILE_LOCATION_NAMES = _split_names("location location.coordinates loc")
"""In an export of tweets, these describe the author and not the post."""

LONG_TEXT_NAMES = _split_names("note_tweet.text extended_tweet.full_text full_text")
"""Text columns that may be filled only for long posts."""

TWITTER_NAMES = frozenset(
    _split_names(
        "id_str tweet_id status_id tweet tweet_text full_text raw_content source_label "
        "status_source screen_name user_screen_name user.id_str from_user from_user_id "
        "conversation_id in_reply_to_status_id is_retweet retweets retweet_count retweet_id "
        "favorite_count referenced_tweets referenced_tweets.retweeted.id geo.place_id "
        "geo.coordinates.coordinates coordinates.coordinates geo_coords coords_coords bbox_coords"
    )
)
"""Any of these marks a table as an export of tweets."""

SNSCRAPE_NAMES = frozenset(_split_names("raw_content rendered_content source_label outlinks"))

COLUMN_ALIASES = {
    column: _split_names(names)
    for column, names in {
        "id": "id_str tweet_id status_id post_id id",
        "user": "author_id user_id_str user user_id from_user_id_str from_user_id uid username "
        "screen_name user_screen_name user_username from_user from_user_name author "
        "author.username screen_nam",
        "time": "time created_at timestamp datetime posted_time posted_at checkin_time utc_time "
        "time_utc timestamp_utc utc_timestamp created_at_utc created_utc timestamp_ms "
        "tweet_created tweet_time created checkin_date",
        "date": "date day week_start week_end week_ending week year_week month",
        "timezone": "timezone tz utc_offset timezone_offset",
        "text": " ".join(LONG_TEXT_NAMES)
        + " text raw_content tweet_text tweet tweet_content content body message",
        "lat": _add_position_prefixes("lat latitude") + _list_elements(1),
        "lon": _add_position_prefixes("lon lng longitude long") + _list_elements(0),
        "x": "x point_x x_coord",
        "y": "y point_y y_coord",
        "point": " ".join(
            LON_FIRST_NAMES
            + LAT_FIRST_NAMES
            + TWITTER_LON_FIRST_NAMES
            + TWITTER_LAT_FIRST_NAMES
            + _UNKNOWN_ORDER_NAMES
        ),
        "lat_lon": "",  # only by `--column`: a point with its latitude first
        "accuracy_m": _add_position_prefixes("accuracy_m accuracy"),
        "sick": "sick",
        "revision": "revision",
        "onset": "onset onset_date symptom_onset",
        "recovered": "recovered",
        "syndrome": "syndrome",
        "label": "label",
        "lang": "lang language",
        "source": "source_label source status_source source_name tweet_source client",
        "links": "entities.urls urls_expanded_url urls outlinks links expanded_url entities "
        "entities_str",
        "box": "geo.geo.bbox bbox_coords place.bounding_box.coordinates place_coordinates "
        "bounding_box bbox",
        "retweet": "referenced_tweets.retweeted.id retweeted_status.id retweeted_status.id_str "
        "is_retweet retweeted_tweet retweeted_tweet.id retweeted_status retweet_id retweeted_id "
        "retweet_status_id",
        "references": "referenced_tweets tweet_type sourcetweet_type retweet",
        "place_id": "geo.place_id place.full_name",
        "edits": "edit_history_tweet_ids edit_history_post_ids edit_history.initial_tweet_id",
        "place": "place",
        "follower": "follower follower_id source from from_node_id src",
        "followee": "followee followee_id followed following target to to_node_id dst",
        "friend": "friend friend_id",
        "active": "active",
        "value": "value cases count rate weighted_ili wili",
        "ili": "unweighted_ili",
        "year": "year mmwr_year epi_year iso_year",
        "week_number": "mmwr_week epi_week iso_week week_number",
    }.items()
}
"""Each column's normalized names, in order of preference."""
