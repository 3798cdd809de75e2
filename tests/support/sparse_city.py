"""Daily cases in a sparse city with planted outbreaks, for measuring the cluster scan."""

import numpy as np

from broadstreet_models.clusters.cases import WINDOW_DAYS
from broadstreet_models.clusters.circles import build_circles, to_cartesian_m
from broadstreet_models.clusters.detection import compute_radii_m
from broadstreet_models.clusters.scan import find_clusters
from broadstreet_models.grid import METERS_PER_DEGREE

OUTBREAK_DAYS = 5
OUTBREAK_RADIUS_M = 2000
OUTBREAK_FACTOR = 4


class SparseCity:
    """1 km squares with 117 cases among 85,000 posters a day, about the paper's New York.

    Posters are concentrated in districts, each with its own weekend volume and a daily variation
    of 20%. The rate varies by square (30%), by district (30%), by weekday (up to 25%) and by day
    (10%).
    """

    def __init__(self, seed, side=36, cases_per_day=117):
        self.rng = rng = np.random.default_rng(seed)
        north_km, east_km = np.divmod(np.arange(side * side), side)
        self.lat = 40.5 + north_km * 1000 / METERS_PER_DEGREE
        self.lon = -74.2 + east_km * 1000 / METERS_PER_DEGREE / np.cos(np.radians(self.lat))
        self.points = to_cartesian_m(self.lat, self.lon)
        centers = np.clip(rng.normal(side / 2, side / 6, (2, 30, 1)), 2, side - 2)
        widths_km = rng.uniform(1, 2.5, (30, 1))
        districts = np.exp(
            -(np.hypot(north_km - centers[0], east_km - centers[1]) ** 2) / 2 / widths_km**2
        )
        districts *= rng.lognormal(0, 0.6, (30, 1)) / districts.sum(axis=1, keepdims=True)
        districts = (districts + 0.05 * districts.mean()) * rng.lognormal(0, 0.5, side * side)
        self._districts = districts * 85_000 / districts.sum()
        self.density = districts.sum(axis=0) / districts.sum()
        self._weekend_factors = rng.lognormal(0, 0.4, 30)
        rates = rng.lognormal(0, 0.3, 30) @ districts / districts.sum(axis=0)
        rates *= rng.lognormal(0, 0.3, side * side)
        self._rates = rates / (rates @ self.density) * cases_per_day / 85_000
        self._weekday_rates = rng.uniform(0.75, 1.25, 7)

    def simulate_days(self, day_count, is_overdispersed=False):
        """Return cases and volume by square and day, with no outbreak.

        With `is_overdispersed`, each district's rate also varies by 20% from day to day, and a
        square's cases are negative binomial, with 1.5 times the Poisson variance.
        """
        rng, weekdays = self.rng, np.arange(day_count) % 7
        activity = np.where(weekdays >= 5, self._weekend_factors[:, None], 1)
        volume = rng.poisson(self._districts.T @ (activity * rng.lognormal(0, 0.2, activity.shape)))
        day_rates = self._weekday_rates[weekdays] * rng.lognormal(0, 0.1, day_count)
        rates = self._rates[:, None] * day_rates
        if not is_overdispersed:
            return rng.binomial(volume, rates).astype(float), volume * 1.0
        shares = self._districts / self._districts.sum(axis=0)
        means = volume * rates * (shares.T @ rng.gamma(25, 1 / 25, activity.shape))
        return rng.poisson(rng.gamma(2 * means, 0.5)).astype(float), volume * 1.0

    def plant_outbreak(self, cases, volume):
        """Multiply the rate around a random poster on the last days. Return cases and squares."""
        center = self.rng.choice(len(cases), p=self.density)
        point = self.points[center] + self.rng.uniform(-500, 500, 3)
        squares = np.flatnonzero(np.linalg.norm(self.points - point, axis=1) <= OUTBREAK_RADIUS_M)
        days = np.arange(cases.shape[1])[-OUTBREAK_DAYS:]
        rates = self._rates[squares, None] * self._weekday_rates[days % 7] * (OUTBREAK_FACTOR - 1)
        cases = cases.copy()
        cases[squares, -OUTBREAK_DAYS:] += self.rng.poisson(volume[squares][:, days] * rates)
        return cases, squares


def scan_last_day(city, cases, volume, seed=0):
    """Return the squares of each cluster that ends on the last day, as the worker finds them."""
    cases, volume = cases[:, -WINDOW_DAYS:], volume[:, -WINDOW_DAYS:]
    squares = np.flatnonzero(cases.any(axis=1))
    circles = build_circles(city.lat[squares], city.lon[squares], compute_radii_m(1000))
    return [
        squares[each.members]
        for each in find_clusters(cases[squares], volume[squares], circles, seed)
    ]
