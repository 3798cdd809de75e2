"""Encodes posts as the raw tweets of Twitter's API v1.1, about 3 KB each."""

import html
import math
import time

import msgspec

_IMAGE = "https://example.com/profile_images/1048576000000000000/abcdEFGH_normal.jpg"
_COLOURS = ("background", "link", "sidebar_border", "sidebar_fill", "text")
_PROFILE = {
    "name": "Somebody Simulated",
    "screen_name": "simulated_person",
    "location": "New York, NY",
    "url": "https://example.com/about-me",
    "description": "Runner, reader and café regular. Opinions are my own. " * 3,
    "entities": {"description": {"urls": []}},
    "translator_type": "none",
    "created_at": "Tue Mar 03 18:30:00 +0000 2009",
    "utc_offset": -18000,
    "time_zone": "Eastern Time (US & Canada)",
    "lang": "en",
    "profile_image_url": _IMAGE,
    "profile_image_url_https": _IMAGE,
    "profile_background_image_url": _IMAGE,
    "profile_background_image_url_https": _IMAGE,
    "profile_banner_url": _IMAGE,
    **{f"profile_{part}_color": "C0DEED" for part in _COLOURS},
    **{f"{name}_count": 1234 for name in ("followers", "friends", "listed", "statuses")},
    **dict.fromkeys(("protected", "verified", "contributors_enabled", "is_translator"), False),
    **dict.fromkeys(("profile_background_tile", "default_profile", "default_profile_image"), False),
    **dict.fromkeys(("geo_enabled", "profile_use_background_image", "has_extended_profile"), True),
    **dict.fromkeys(("following", "follow_request_sent", "notifications")),
}
_PLACE = {
    "id": "0123456789abcdef",
    "url": "https://example.com/1.1/geo/id/0123456789abcdef.json",
    "place_type": "city",
    "name": "New York",
    "full_name": "New York, NY",
    "country_code": "US",
    "country": "United States",
    "bounding_box": {
        "type": "Polygon",
        "coordinates": [[[-74.26, 40.49], [-74.26, 40.92], [-73.7, 40.92], [-73.7, 40.49]]],
    },
    "attributes": {},
}
_LINK = {
    "url": "https://example.com/AbCdEfGhIj",
    "expanded_url": "https://example.com/2010/05/18/a-story-that-somebody-wanted-to-share",
    "display_url": "example.com/2010/05/18/a-s…",
    "indices": [40, 63],
}
_MENTION = {"screen_name": "another", "name": "Another", "id": 7, "id_str": "7", "indices": [0, 8]}
_REPLY = ("status_id", "status_id_str", "user_id", "user_id_str", "screen_name")
_COMMON = {
    "source": '<a href="https://example.com/download" rel="nofollow">Twitter for iPhone</a>',
    "truncated": False,
    "display_text_range": [0, 140],
    "entities": {
        "hashtags": [{"text": "nyc", "indices": [30, 34]}],
        "urls": [_LINK],
        "user_mentions": [_MENTION, _MENTION],
        "symbols": [],
    },
    "contributors": None,
    "filter_level": "low",
    "lang": "en",
    **{f"in_reply_to_{name}": None for name in _REPLY},
    **{f"{name}_count": 0 for name in ("quote", "reply", "retweet", "favorite")},
    **dict.fromkeys(("is_quote_status", "favorited", "retweeted", "possibly_sensitive"), False),
}

_encode = msgspec.json.Encoder().encode
_COMMON_FIELDS, _PROFILE_FIELDS = _encode(_COMMON)[1:-1], _encode(_PROFILE)[1:-1]
_UNLOCATED = b'"geo":null,"coordinates":null,"place":null'
_LOCATED = b'"geo":{"type":"Point","coordinates":[%a,%a]},'
_LOCATED += b'"coordinates":{"type":"Point","coordinates":[%a,%a]},"place":' + _encode(_PLACE)
_TWEET = b'{"created_at":"%b","id":%d,"id_str":"%d","text":%b,'
_TWEET += b'"user":{"id":%d,"id_str":"u%d",%b},%b,%b,"timestamp_ms":"%d000"}'


def encode_raw_tweets(posts):
    columns = (posts.id, posts.person, posts.time, posts.lat, posts.lon)
    return list(
        map(_encode_tweet, posts.text, *(column.tolist() for column in columns), strict=True)
    )


def _encode_tweet(text, post, person, second, lat, lon):
    created = time.strftime("%a %b %d %H:%M:%S +0000 %Y", time.gmtime(second)).encode()
    location = _UNLOCATED if math.isnan(lat) else _LOCATED % (lat, lon, lon, lat)
    head = created, post, post, _encode(html.escape(text, quote=False))
    return _TWEET % (*head, person, person, _PROFILE_FIELDS, location, _COMMON_FIELDS, second)
