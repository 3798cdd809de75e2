"""The friend label figures in docs/performance.md.

python -m tests.benchmarks.friends {optimum,accuracy,estimates,speed,scale,star} [--data DIRECTORY]
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from broadstreet.cli.common.output import print_table
from broadstreet.core.processes import create_temporary_directory
from broadstreet.local import RedisServer
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from broadstreet.store.follow_graph import FollowGraph
from broadstreet_models.friends.lpma import LinkProbabilities, run_lpma
from tests.support import friends
from tests.support.friends_store import run_job, store_friendships

GRAPHS = ("gowalla_active", "gowalla", "lastfm_asia")
FIRST_SEED = 1000  # the model's constants were chosen with seeds below 20


def average_scores(scores):
    names = dict.fromkeys(name for score in scores for name in score)
    return {name: float(np.mean([s[name] for s in scores if name in s])) for name in names}


def measure_optimum(data_directory):
    rng = np.random.default_rng(FIRST_SEED)
    ego_networks = [friends.generate_ego_network(rng, 17) for _ in range(3000)]
    reached = [
        friends.is_optimal(
            graph, 0, run_lpma(graph, LinkProbabilities(*probabilities)), probabilities
        )
        for graph, probabilities in ego_networks
    ]
    print(f"generated: {np.mean(reached):.4f} of {len(reached)}")
    graph, probabilities = (
        friends.load_public_graph(data_directory, GRAPHS[0])[0],
        LinkProbabilities(),
    )
    labels, degrees = run_lpma(graph, probabilities), graph.degrees
    users = np.flatnonzero((degrees > 0) & (degrees < 18)).tolist()
    reached = [friends.is_optimal(graph, user, labels, probabilities) for user in users]
    print(f"{GRAPHS[0]}: {np.mean(reached):.4f} of {len(reached)}")


def measure_accuracy(data_directory):
    columns, rows = ("constant", "lpma", "vote", "default", "all edges"), []
    for name in GRAPHS:
        graph = friends.load_public_graph(data_directory, name)
        for share, draws in (0, 1), (0.01, 10), (0.05, 10), (0.2, 40), (0.6, 5):
            seeds = range(FIRST_SEED, FIRST_SEED + draws)
            scores = [friends.score_hidden_friends(*graph, share, seed) for seed in seeds]
            spread = float(np.std([score["default"] for score in scores])) if share > 0.01 else None
            rows.append((name, f"{share:.0%}", *map(average_scores(scores).get, columns), spread))
    print_table(("graph", "known", *columns, "sd"), rows)


def measure_estimates(data_directory):
    graph, points, words = friends.generate_city_with_words(user_count=30_000, days=7)
    cases = {name: (*friends.load_public_graph(data_directory, name), None) for name in GRAPHS}
    cases |= {"city": (graph, points, None), "city, words": (graph, points, words)}
    scores = {
        name: average_scores(
            [friends.score_home_estimates(*case, FIRST_SEED + draw) for draw in range(5)]
        )
        for name, case in cases.items()
    }
    print_table(("graph", *scores["city"]), [(name, *s.values()) for name, s in scores.items()])


def measure_command(*args):
    """Return the CPU seconds, wall seconds and peak MB of `broadstreet friends` with `args`."""
    started = time.monotonic()
    command = subprocess.Popen([sys.executable, "-m", "broadstreet", "friends", *map(str, args)])
    _, status, usage = os.wait4(command.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024


def measure_speed(data_directory):
    """Time the literal algorithm on users with under 100 friends, and extrapolate to the rest."""
    graph, _ = friends.load_public_graph(data_directory, GRAPHS[0])
    rng, degrees, probabilities = (
        np.random.default_rng(FIRST_SEED),
        graph.degrees,
        LinkProbabilities(),
    )
    small, stride = np.flatnonzero(degrees < 100), 4
    started = time.process_time()
    for user in small[::stride].tolist():
        members, links = friends.extract_ego_network(graph, user)
        start = [member for member in members if rng.random() < 0.5]
        friends.run_reference_lpma(user, members, links, start, *probabilities)
    spent_s = time.process_time() - started
    cubes = (degrees + 1.0) ** 3  # a sweep prices every pair for every friend
    per_cube_s = spent_s / cubes[small[::stride]].sum()
    print(f"printed: {spent_s:.0f} s for one in {stride} of the users with under 100 friends,")
    print(f"  so {per_cube_s * cubes[small].sum():.0f} s for all of those,")
    print(f"  and {per_cube_s * cubes.sum():.0f} s for everyone")
    header, *rows = friends.read_public_rows(data_directory, GRAPHS[0], "homes")
    with create_temporary_directory() as directory:
        homes = directory / "homes.csv"
        homes.write_text("".join(",".join(row) + "\n" for row in [header, *rows[::5]]))
        follows = data_directory / "geo" / f"{GRAPHS[0]}_friends.csv.gz"
        args = "--follows", follows, "--homes", homes, "--out", directory / "labels.csv"
        print(f"the command: {min(measure_command(*args)[0] for _ in range(3)):.2f} s")


def measure_scale(_data_directory):
    rows = []
    for users in 1000, 100_000, 1_000_000:  # the first compiles, and shows the cost of starting
        with create_temporary_directory() as directory:
            follows, homes = directory / "follows.csv", directory / "homes.csv"
            if not (writer := os.fork()):  # or the command's peak memory would include ours
                pairs, points = friends.generate_towns(users, 10 * users)
                np.savetxt(follows, pairs, "%d,%d", header="user,friend", comments="")
                known = np.column_stack([np.arange(users), points])[::5]
                np.savetxt(homes, known, "%d,%.4f,%.4f", header="user,lat,lon", comments="")
                os._exit(0)
            os.waitpid(writer, 0)
            cpu_s, wall_s, peak_mb = measure_command(
                "--follows", follows, "--homes", homes, "--out", directory / "labels.csv"
            )
        rows.append((users, 10 * users, cpu_s, wall_s, cpu_s / (10 * users) * 1e6, peak_mb))
    print_table(("users", "friendships", "CPU s", "wall s", "µs each", "peak MB"), rows)


def measure_star(_data_directory):
    """Time a million friendships in Redis, with one more account that has 100,000 friends."""
    pairs = [(f"u{a}", f"u{b}") for a, b in friends.generate_towns(100_000, 1_000_000)[0].tolist()]
    pairs += [("star", f"u{fan}") for fan in range(100_000)]
    with (
        create_temporary_directory() as directory,
        RedisServer(directory) as server,
        closing(Store(Settings(redis=server.url))) as store,
    ):

        def measure_step(name, work):
            def read_redis_cpu_s():
                return sum(map(store.client.info().get, ("used_cpu_user", "used_cpu_sys")))

            store.client.config_resetstat()
            own_s, redis_s = time.process_time(), read_redis_cpu_s()
            work()
            own_s, redis_s = time.process_time() - own_s, read_redis_cpu_s() - redis_s
            script = store.client.info("commandstats")["cmdstat_evalsha"]
            used_mb = store.client.info()["used_memory"] / 2**20
            return name, own_s, redis_s, redis_s / script["calls"] * 1000, used_mb

        batches = (pairs[start : start + 5000] for start in range(0, len(pairs), 5000))
        rows = [
            measure_step(
                "store the follows", lambda: [store_friendships(store, batch) for batch in batches]
            ),
            measure_step("first job", lambda: run_job(store)),
            measure_step("second job", lambda: run_job(store)),
            measure_step("the star falls sick", lambda: FollowGraph(store).read_contacts(["star"])),
            measure_step("the star is erased", lambda: FollowGraph(store).erase("star")),
        ]
    print_table(("step", "CPU s", "Redis CPU s", "ms a script", "Redis MB"), rows)


if __name__ == "__main__":
    parts = {
        "optimum": measure_optimum,
        "accuracy": measure_accuracy,
        "estimates": measure_estimates,
        "speed": measure_speed,
        "scale": measure_scale,
        "star": measure_star,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[3] / "shared" / "data")
    options = parser.parse_args()
    parts[options.part](options.data)
