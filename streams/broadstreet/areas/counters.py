"""The pipeline's record counters as they are served over HTTP.

The exact counters, less the published area counts, would be the suppressed counts.
"""

from collections.abc import Mapping

from broadstreet_models.areas.counts import MIN_PEOPLE

COUNTER_STEP = 100


def suppress_counters(
    counters: Mapping[str, int], published_sums: Mapping[str, int], previous: Mapping[str, int]
) -> dict[str, int]:
    """Round down those of `counters` that count posts by position or sickness.

    `posts` and `sick` become their entry in `published_sums`, the sums of the daily totals, plus a
    multiple of COUNTER_STEP. They are thus exact when nothing is suppressed. `visits` and `point:*`
    become a multiple of COUNTER_STEP. None falls below the `previous` result unless it was reset,
    and `sick` rises by MIN_PEOPLE or more.

    >>> suppress_counters({"posts": 23, "sick": 8, "visits": 23}, {"posts": 20, "sick": 6}, {})
    {'posts': 20, 'sick': 6, 'visits': 0}
    >>> [suppress_counters({"sick": n}, {"sick": n}, {"sick": 6})["sick"] for n in (10, 11)]
    [6, 11]
    """
    result = dict(counters)
    for name, count in counters.items():
        if name in ("posts", "sick", "visits") or name.startswith("point:"):
            base, floor = published_sums.get(name, 0), previous.get(name, 0)
            rounded = base + max(0, count - base) // COUNTER_STEP * COUNTER_STEP
            min_step = MIN_PEOPLE if name == "sick" else 1
            result[name] = floor if floor <= count and rounded < floor + min_step else rounded
    return result
