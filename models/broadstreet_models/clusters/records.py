"""A cluster as it is detected and stored. The field names are part of the stored format."""

import msgspec

ANY_SYNDROME = "any"


class Cluster(msgspec.Struct, frozen=True, kw_only=True):
    center: int  # an area
    radius_m: int
    core: int  # the area nearest to the mean position of the cases
    areas: list[int]
    syndrome: str
    day_count: int
    p_value: float
    shown_count: int  # cases in the areas and days whose sick count is published
    suppressed_count: int  # the other cases
    expected: float
    daily_observed: list[int | None]  # up to the cluster's day, rounded to fives; None under five
    daily_expected: list[float | None]  # None in a gap


class TrackedCluster(msgspec.Struct, frozen=True):
    cluster_id: str
    cluster: Cluster
    is_published: bool
    is_significant: bool = True  # False if later posts of the same day have refuted it
