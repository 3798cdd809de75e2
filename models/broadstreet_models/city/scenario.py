"""The parameters of a simulation, and five presets. Vary one with `_replace`."""

from typing import NamedTuple

from broadstreet_models.city.seir import SeirParameters
from broadstreet_models.rules import Curves, Rules


class Outbreak(NamedTuple):
    """Multiplies the onset probability of users who live within `radius_m` of a point."""

    lat: float
    lon: float
    radius_m: float
    first_day: int  # the simulation's first day is 0
    days: int
    factor: float


class Scenario(NamedTuple):
    """The defaults are the sizes in Table 1 of Sadilek, Kautz and Silenzio (2012)."""

    seed: int = 0
    start_day: int = 14_747  # days since 1970: 18 May 2010
    days: int = 31

    people: int = 632_611
    geo_active: int = 6_237  # people 0 to geo_active - 1: they live in the city and tag every post
    tagging_share: float = 0.1  # of the others' posts, the share that is located
    away_share: float = 0.1  # of the others, the share that lives in another town

    posts_a_day: int = 514_000
    geo_active_post_share: float = 0.159

    venues: int = 20_000
    venue_skew: float = 0.7  # the venue of rank r draws visits in proportion to r ** -venue_skew
    roaming_m: float = 2_600  # how far from their route people stray when on the move

    geo_active_friendships: int = 31_874
    other_friendships: int = 0  # between any two people

    contagion: Curves | float | SeirParameters = Curves()
    """The daily onset probability of a well user with a visit in the window, or an epidemic.

    An SEIR epidemic has its own schedules and posting, and uses only `seed`, the days, `people`,
    `away_share`, the venues and the friendships.
    """
    background: float = 0.0001  # the onset probability of a user with no visit in the window
    complaint_share: float = 0.0  # of an ill person's later posts, the share that says so again
    caution_share: float = 1.0
    """Once more than this share of the geo-active is sick, the excess stays at home.

    Without that limit, the curves either stay near their floor or soon make everyone sick.
    """
    outbreak: Outbreak | None = None
    rules: Rules = Rules()

    def scaled(self, factor: float) -> Scenario:
        """Return the same city with `factor` times the people, posts, venues and friendships."""
        return self._replace(
            people=round(self.people * factor),
            geo_active=round(self.geo_active * factor),
            posts_a_day=round(self.posts_a_day * factor),
            venues=round(self.venues * factor),
            geo_active_friendships=round(self.geo_active_friendships * factor),
            other_friendships=round(self.other_friendships * factor),
        )


PAPER = Scenario(tagging_share=0.14)
"""The paper's month: 16 million posts, 28% of them located and 1 in 1,000 sick."""

HARD = Scenario(
    days=7,
    people=100_000,
    geo_active=100_000,
    geo_active_post_share=1,
    venue_skew=1.0,
    geo_active_friendships=500_000,
    contagion=0.06,
    background=0.06,
    complaint_share=0.45,
)
"""Every post is located, a few cells hold much of the traffic, and 5% of posts are sick."""

STUDY = Scenario(
    days=30,
    people=20_000,
    geo_active=5_000,
    tagging_share=0,
    posts_a_day=33_000,
    geo_active_post_share=0.97,
    venues=1_000,
    venue_skew=0.95,
    roaming_m=700,
    geo_active_friendships=0,
    other_friendships=150_000,
    background=0.07,
    caution_share=0.035,
)
"""A cohort with enough encounters and sick friends for the report to recover both curves.

Most sick friends are outside the cohort and fall sick at a steady rate.
"""

DEMO = Scenario(
    days=21,
    people=4_000,
    geo_active=3_000,
    tagging_share=0,
    away_share=0.5,
    posts_a_day=20_000,
    geo_active_post_share=0.9,
    venues=600,
    venue_skew=0.95,
    roaming_m=350,
    geo_active_friendships=14_000,
    other_friendships=4_000,
    background=0.011,
    complaint_share=0.15,
    caution_share=0.06,
    outbreak=Outbreak(lat=40.7143, lon=-73.9570, radius_m=1_200, first_day=12, days=4, factor=14),
)
"""A small city, with an outbreak in Williamsburg once the area alarms have their baseline."""

SEIR = Scenario(
    days=75,
    people=5_000,
    geo_active=5_000,
    venues=400,
    geo_active_friendships=20_000,
    contagion=SeirParameters(reproduction_number=1.8),
)
"""An epidemic that does not follow the paper's curves. See `SeirParameters.sample`."""
