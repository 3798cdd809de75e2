"""The choice of a distinct name for each GeoJSON feature."""

import re
from collections import Counter
from typing import Any

_MIN_DISTINCT_SHARE = 0.75
_MAX_LISTED_PROPERTIES = 20

# Patterns of lowercase property keys, in order of preference.
_CONVENTIONAL_KEYS = ("^name$", "name", "^label$", "^title$", "^id$")
_FALLBACK_KEYS = ("name|label|title", "zip|zcta|post", "^(?!.*(id|code)$)", "code", "")
_MEASUREMENT_OR_URL = re.compile(r"-?\d+\.\d{3,}(e[+-]?\d+)?|https?://.*")

type _Properties = list[tuple[str, str]]


def choose_names(features: list[dict[str, Any]], name_property: str | None = None) -> list[str]:
    """Name each of `features` by `name_property`, or by a property that tells them apart.

    Duplicates get their feature's number. Raises `ValueError` if no feature has `name_property`.

    >>> choose_names([{"properties": {"City": "Ely", "zip": code}} for code in (89301, 89315)])
    ['89301', '89315']
    """
    properties = list(map(_read_properties, features))
    columns: dict[str, dict[int, str]] = {}
    for index, pairs in enumerate(properties):
        for key, value in pairs:
            columns.setdefault(key, {}).setdefault(index, value)
    if name_property is None:
        column = _choose_column(properties, columns)
    else:
        column = _get_column(columns, name_property)
    names = [column.get(index, f"Area {index + 1}") for index in range(len(features))]
    while (uses := Counter(names)).total() > len(uses):
        names = [f"{name} ({n})" if uses[name] > 1 else name for n, name in enumerate(names, 1)]
    return names


def _read_properties(feature: dict[str, Any]) -> _Properties:
    """Return the nonempty text and integer properties of `feature`, then its `id`."""
    properties = feature.get("properties")
    pairs = [
        *(properties.items() if isinstance(properties, dict) else ()),
        ("id", feature.get("id")),
    ]
    return [(key, text) for key, value in pairs if (text := _format_value(value))]


def _format_value(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # a shapefile's numeric code
        value = int(value)
    if not isinstance(value, str | int):
        return ""
    return " ".join("".join(char if char.isprintable() else " " for char in str(value)).split())


def _get_column(columns: dict[str, dict[int, str]], key: str) -> dict[int, str]:
    matches = [candidate for candidate in columns if candidate.lower() == key.lower()]
    if not matches:
        available = ", ".join(map(repr, list(columns)[:_MAX_LISTED_PROPERTIES])) or "none"
        raise ValueError(
            f"no feature has the property {key!r} of BROADSTREET_AREA_NAME; they have {available}"
        )
    return columns[key if key in columns else matches[0]]


def _choose_column(
    properties: list[_Properties], columns: dict[str, dict[int, str]]
) -> dict[int, str]:
    """Return the first candidate whose values are mostly distinct, else the most distinct."""
    conventional = {
        index: name for index, pairs in enumerate(properties) if (name := _find_name(pairs))
    }
    fallbacks = (
        column
        for pattern in _FALLBACK_KEYS
        for key, column in columns.items()
        if re.search(pattern, key.lower())
        and not all(map(_MEASUREMENT_OR_URL.fullmatch, column.values()))
    )
    enough = _MIN_DISTINCT_SHARE * len(properties)
    return max([conventional, *fallbacks], key=lambda c: min(len(set(c.values())), enough))


def _find_name(pairs: _Properties) -> str | None:
    for pattern in _CONVENTIONAL_KEYS:
        for key, value in pairs:
            if re.search(pattern, key.lower()):
                return value
    return None
