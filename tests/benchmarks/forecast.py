"""The forecast against the paper's curves: `python -m tests.benchmarks.forecast [GEO_DIRECTORY]`.

Seeds below 3000 were used for tuning. Those here, and their parameters, were not.
"""

import sys

import numpy as np

from broadstreet.cli.common.output import print_table
from broadstreet_models.city import DEMO, SEIR, City, SeirParameters
from broadstreet_models.city.seir_posts import simulate_checkin_days
from broadstreet_models.rules import DAY_S
from tests.support.forecast import (
    measure_forecasts,
    read_gowalla,
    run_city,
    run_forecaster,
    take_snapshots,
)

HELD_OUT_SEEDS = range(3000, 3020)
HEADINGS = ("Data", "ROC area", "No earlier report", "Top 5%", "Log loss", "Expected / observed")
GAINS = ("ROC area above 0.5", "With no earlier report", "Top 5%", "Log loss")


def measure_result(result):
    """Return an array with the axes forecaster (the curves first) and column of HEADINGS."""
    rows = []
    for column in ("probabilities", "forecasts"):
        roc_area, *others = measure_forecasts(result.forecasts, column)
        first_reports = measure_forecasts(result.forecasts, column, first_reports_only=True)
        rows.append((roc_area, first_reports.roc_area, *others))
    return np.array(rows)


def format_row(name, metrics):
    roc_areas, first_report_areas, top_shares, log_losses, calibrations = metrics.T
    return (
        name,
        "{:.3f} {:.3f}".format(*roc_areas),
        "{:.3f} {:.3f}".format(*first_report_areas),
        "{:.1%} {:.1%}".format(*top_shares),
        f"{log_losses[1] / log_losses[0] - 1:+.1%}",
        "{:.2f} {:.2f}".format(*calibrations),
    )


def compute_gains(metrics):
    """Return the forecast's GAINS as multiples of the curves'. `metrics` may have outer axes."""
    excess = metrics[..., :4] - (0.5, 0.5, 0, 0)
    return excess[..., 1, :] / excess[..., 0, :]


def summarize_gains(by_seed):
    """Yield each gain between the means over seeds, its bootstrap interval, and its range."""
    draws = np.random.default_rng(0).integers(len(by_seed), size=(2000, len(by_seed)))
    intervals = np.quantile(compute_gains(by_seed[draws].mean(axis=1)), [0.025, 0.975], axis=0)
    columns = compute_gains(by_seed.mean(axis=0)), intervals.T, compute_gains(by_seed).T
    for name, gain, (low, high), each in zip(GAINS, *columns, strict=True):
        yield name, gain, f"{low:.2f} to {high:.2f}", f"{each.min():.2f} to {each.max():.2f}"


def run_gowalla(directory, seed):
    checkins, friendships = read_gowalla(directory)
    parameters = SeirParameters.sample(seed)._replace(route_shares=(0, 0, 0.5, 0.5))
    days = simulate_checkin_days(np.random.default_rng(seed), parameters, checkins, friendships)
    return run_forecaster(take_snapshots(days, friendships, int(checkins.time[0]) // DAY_S))


def run_seir(seed):
    return run_city(City(SEIR._replace(seed=seed, contagion=SeirParameters.sample(seed))))


def main(directory):
    first_seed = HELD_OUT_SEEDS[0]
    metrics = {f"SEIR {seed}": measure_result(run_seir(seed)) for seed in HELD_OUT_SEEDS}
    by_seed = np.array(list(metrics.values()))
    metrics["SEIR, mean"] = by_seed.mean(axis=0)
    city = City(DEMO._replace(seed=first_seed, days=50, outbreak=None))
    metrics["The curves are true"] = measure_result(run_city(city))
    if directory:
        metrics["SEIR on Gowalla"] = measure_result(run_gowalla(directory, first_seed))
    rows = map(format_row, metrics, metrics.values(), strict=True)
    print_table(HEADINGS, rows, "The curves, then the forecast")
    headings = ("", "Of the means", "95% interval", "Single seeds")
    print_table(headings, summarize_gains(by_seed), "SEIR: the forecast over the curves")


if __name__ == "__main__":
    main(sys.argv[1:2] and sys.argv[1])
