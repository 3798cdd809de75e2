"""The `worker` command, which also appends the CPU time of its daily steps to the file argv[1]."""

import sys
import time
from pathlib import Path

from broadstreet.cli import main
from broadstreet.pipeline import forecast_job
from broadstreet.pipeline.daily_snapshot import DailySnapshotter

STEPS = {
    "midnight": [
        (DailySnapshotter, "take_snapshot"),
        (DailySnapshotter, "save_snapshots"),
        (forecast_job.ForecastJob, "_close_days"),
    ],
    # Within those: home areas and the census, which do not depend on the forecast.
    "other": [
        (DailySnapshotter, "_update_home_areas"),
        (DailySnapshotter, "_add_friend_counts"),
        (forecast_job, "write_census"),
    ],
}


def add_timer(function, step, log):
    def run_timed(*arguments):
        start_s = time.thread_time()
        function(*arguments)
        log.write(f"{step} {time.thread_time() - start_s}\n")

    return run_timed


if __name__ == "__main__":
    with Path(sys.argv[1]).open("a", buffering=1) as log:
        for step, functions in STEPS.items():
            for owner, name in functions:
                setattr(owner, name, add_timer(getattr(owner, name), step, log))
        sys.argv[1:] = ["worker"]
        main()
