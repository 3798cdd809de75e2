"""A seeded, simulated New York with a contagion whose parameters are known.

>>> city = City(DEMO._replace(people=300, geo_active=200, posts_a_day=2000, days=2))
>>> sum(1 for _ in city.hours())
48

docs/simulation.md describes it.
"""

from broadstreet_models.city.posts import Posts, format_user_ids
from broadstreet_models.city.scenario import DEMO, HARD, PAPER, SEIR, STUDY, Outbreak, Scenario
from broadstreet_models.city.seir import SeirParameters
from broadstreet_models.city.simulation import City

__all__ = [
    "DEMO",
    "HARD",
    "PAPER",
    "SEIR",
    "STUDY",
    "City",
    "Outbreak",
    "Posts",
    "Scenario",
    "SeirParameters",
    "format_user_ids",
]
