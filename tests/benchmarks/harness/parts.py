"""The parts of the benchmark. Each is an async generator of `Table` and `Target` results."""

import asyncio
from statistics import median

from broadstreet.core.console import print_message
from broadstreet.store.windows import WindowStore
from broadstreet_models.city import PAPER
from tests.benchmarks.harness import inputs
from tests.benchmarks.harness.commands import CommandTimer
from tests.benchmarks.harness.latency import POSTS_A_SECOND, measure_alert_latency
from tests.benchmarks.harness.registry import (
    BROADSTREET,
    DECODE_ONLY,
    PEERS,
    PER_MESSAGE,
    RELAY,
    SHARED_CLASSIFIER,
    schedule_runs,
)
from tests.benchmarks.harness.tables import Table, check_maximum, check_minimum, compute_ratio
from tests.benchmarks.harness.testbed import create_testbed
from tests.benchmarks.harness.throughput import (
    compare_programs,
    compute_median_run,
    measure_backlog,
)

_RUN_HEADINGS = ("Posts", "Posts a second", "Worker µs", "Redis µs", "Peak MB", "Events")
_SMALL_FILE_POSTS = 20_000


async def measure_throughput(servers, options):
    programs = [program for program in options.programs if program is not RELAY]
    for name in options.inputs:
        if not (source := inputs.load_input(name, options.posts)):
            print_message(f"{name}: not run, as the public data sets are not beside this checkout")
            continue
        runs = await compare_programs(
            servers, programs, source, options.repeats, options.plain_posts
        )
        medians = {program: compute_median_run(each) for program, each in runs.items()}
        rows = [
            (each.title, *medians[each.name], _compute_spread(runs[each.name])) for each in programs
        ]
        yield Table(f"Throughput: {name}", ("Contender", *_RUN_HEADINGS, "Spread %"), rows)
        for target in _check_throughput_targets(name, medians):
            yield target


async def measure_latency(servers, options):
    programs = [
        program for program in options.programs if program not in (DECODE_ONLY, PER_MESSAGE)
    ]
    source, runs = inputs.simulate_input("paper", PAPER), {program.name: [] for program in programs}
    for program in schedule_runs(programs, options.repeats, once=(*PEERS, SHARED_CLASSIFIER)):
        async with create_testbed(servers) as testbed:
            runs[program.name].append(
                await measure_alert_latency(testbed, program, source, options.seconds)
            )
    p50, p99 = ({name: median(run[n] for run in runs[name]) for name in runs} for n in (0, 1))
    rows = [(program.title, p50[program.name], p99[program.name]) for program in programs]
    title = f"From post to alert, at {POSTS_A_SECOND:,} posts a second"
    yield Table(title, ("Contender", "p50 ms", "p99 ms"), rows)
    if p99.keys() >= {BROADSTREET.name, RELAY.name}:
        yield check_maximum(
            4, "p99 to alert / the relay's", p99[BROADSTREET.name] / p99[RELAY.name]
        )


async def measure_month(servers, options):
    source = inputs.simulate_input("month", PAPER.scaled(options.scale))
    async with create_testbed(servers) as testbed:
        run = await measure_backlog(testbed, BROADSTREET, source)
        redis_bytes = testbed.measure_redis_bytes()
        visits = sum(len(chunk.user) for chunk in WindowStore(testbed.store).scan_cell_visits())
    headings = (*_RUN_HEADINGS, "Redis MB", "Retained visits")
    title = f"The paper's month, at {options.scale:g} times its size"
    yield Table(title, headings, [(*run, redis_bytes / 1e6, visits)])
    yield check_maximum(600, "month: the worker's peak MB", run.peak_mb)
    yield check_maximum(350, "month: Redis bytes for each retained visit", redis_bytes / visits)


async def measure_users(servers, options):
    """Measure the same post count from ten times the users, with the same mean friend count."""
    baseline = PAPER.scaled(options.scale)._replace(days=4)
    enlarged = baseline.scaled(10)._replace(
        posts_a_day=baseline.posts_a_day, venues=baseline.venues
    )
    sources = {
        s.people: inputs.simulate_input(f"{s.people:,} users", s) for s in (baseline, enlarged)
    }
    runs = {user_count: [] for user_count in sources}
    for user_count in [*sources] * options.repeats:
        async with create_testbed(servers) as testbed:
            runs[user_count].append(
                await measure_backlog(testbed, BROADSTREET, sources[user_count])
            )
    few, many = medians = list(map(compute_median_run, runs.values()))
    rows = [(user_count, *run) for user_count, run in zip(runs, medians, strict=True)]
    yield Table("Ten times the users", ("Users", *_RUN_HEADINGS), rows)
    rise = compute_ratio(many.worker_us + many.redis_us, few.worker_us + few.redis_us)
    yield check_maximum(1.3, "Worker and Redis CPU a post, ten times the users / baseline", rise)


async def measure_commands(servers, options):
    timers = {}
    for posts in sorted({min(_SMALL_FILE_POSTS, options.posts), options.posts}):
        async with create_testbed(servers) as testbed:
            timers[posts] = timer = CommandTimer(
                testbed, inputs.load_input("paper", posts), options.repeats
            )
            await asyncio.to_thread(timer.measure_all)
    headings = [f"{posts:,} posts: {unit}" for posts in timers for unit in ("ms", "CPU ms")]
    rows = [
        (name, *(figure for each in timers.values() for figure in each.timings[name]))
        for name in timer.timings
    ]
    yield Table("Commands and endpoints", ("Command", *headings), rows)
    yield check_maximum(
        0, "numba, River or Faust loaded by `--help` or `risk`", len(timer.heavy_imports)
    )


PARTS = {
    "throughput": measure_throughput,
    "latency": measure_latency,
    "month": measure_month,
    "users": measure_users,
    "commands": measure_commands,
}


def _compute_spread(runs):
    """Return the range of throughput over `runs` as a percentage of the median."""
    rates = [run.posts_a_second for run in runs]
    return round(100 * (max(rates) - min(rates)) / median(rates)) if len(rates) > 1 else None


def _check_throughput_targets(name, runs):
    if not (ours := runs.get(BROADSTREET.name)):
        return
    paper, speed = name == "paper", ours.posts_a_second
    if peers := [runs[peer.name].posts_a_second for peer in PEERS if peer.name in runs]:
        measure = f"{name}: posts a second / the fastest peer's"
        yield check_minimum(2 if name.endswith("-raw") else 3, measure, speed / max(peers))
    if shared := runs.get(SHARED_CLASSIFIER.name):
        measure = f"{name}: posts a second / those of a peer with our classifier"
        yield check_minimum(1.5, measure, speed / shared.posts_a_second)
    if per_message := runs.get(PER_MESSAGE.name):
        yield check_minimum(
            30,
            f"{name}: posts a second / the per-message baseline's",
            speed / per_message.posts_a_second,
        )
    if paper and (decode_only := runs.get(DECODE_ONLY.name)):
        measure = f"{name}: worker CPU a post / the decode-only baseline's"
        yield check_maximum(4, measure, compute_ratio(ours.worker_us, decode_only.worker_us))
