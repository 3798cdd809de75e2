"""Collects the names that users see or have stored, as lines such as `json status .clock`.

It uses only the command line, HTTP, Kafka, Redis and the documented Python API, so that it runs
unchanged against any release. To print the names of the installed release:

    python -m tests.surface.collection > tests/surface/released.txt
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import msgspec
import redis
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings

START_S = int(datetime(2010, 5, 10, tzinfo=UTC).timestamp())
DAY_COUNT, USER_COUNT = 10, 120
TIMEOUT_S = 200
API_PATHS = ("config", "status", "days", "areas", "hours", "alarms", "alerts", "risk?user=user7")


def run_command(arguments, environment=None, directory=None):
    """Return the standard output of `broadstreet ARGUMENTS`, which must exit with status 0."""
    result = subprocess.run(
        [sys.executable, "-m", "broadstreet", *arguments.split()],
        env=environment or make_environment(),
        cwd=directory,
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, f"{arguments}: {result.stderr}"
    return result.stdout


def make_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if "BROADSTREET" not in name}
    overrides = {f"BROADSTREET_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | overrides | {"COLUMNS": "300"}


def list_fields(value, prefix):
    """Return `prefix` followed by the path of each field in a decoded JSON or MessagePack value."""
    if isinstance(value, list):
        return {path for item in value for path in list_fields(item, prefix)}
    if not isinstance(value, dict) or prefix.endswith(".why"):  # the keys of `why` are phrases
        return set()
    paths = {f"{prefix}.{name}": item for name, item in value.items()}
    return set(paths).union(*(list_fields(item, path) for path, item in paths.items()))


def collect_command_names():
    """Return every command, option and setting."""
    names = {f"setting {field}" for field in Settings.__struct_fields__}
    for command in re.findall(r"(?m)^│ ([a-z]+) ", run_command("--help")):
        options = re.findall(r"(?m)^│[ *]+(--[a-z-]+)", run_command(f"{command} --help"))
        names.update(f"command {command} {option}" for option in options)
    return names


def write_input_files(directory):
    """Write ten days of posts that end in an outbreak, with follows and labelled texts."""
    rng, posts = Random(1), []
    for day in range(DAY_COUNT):
        for index in range(USER_COUNT):
            is_sick = rng.random() < (0.5 if day == DAY_COUNT - 1 else 0.07)
            posts.append(
                {
                    "id": str(len(posts) + 1),
                    "user": f"user{index}",
                    "time": START_S + day * 86_400 + 43_200 + index,
                    "text": "home with a fever" if is_sick else "lovely day",
                    "lat": 40.758 + rng.randrange(3) / 1000,
                    "lon": -73.9855,
                }
            )
    labels = [
        {"text": f"{start} {subject} today", "sick": subject in ("a fever", "the flu", "the zorp")}
        for start in ("I have", "home with", "woke up with", "still got", "down with", "got")
        for subject in ("a fever", "the flu", "the zorp", "a puppy", "new shoes", "a plan")
    ]
    for name, rows in ("posts", posts), ("labels", labels):
        (directory / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    pairs = [rng.sample(range(USER_COUNT), 2) for _ in range(5 * USER_COUNT)]
    rows = "".join(f"user{first},user{second}\n" for first, second in pairs)
    (directory / "follows.csv").write_text(f"user,friend\n{rows}")


def collect_json_names(commands, environment, directory):
    names = set()
    for arguments in commands:
        lines = run_command(f"{arguments} --json", environment, directory).splitlines()
        names |= list_fields(list(map(json.loads, lines)), f"json {arguments} ")
    return names


def collect_offline_names(directory):
    """Return the JSON fields of the commands that need no server, and those of a model file."""
    write_input_files(directory)
    commands = (
        "inspect posts.jsonl --follows follows.csv",
        "classify labels.jsonl --explain",
        "evaluate labels.jsonl",
        "train labels.jsonl --out trained.model",
        "friends --follows follows.csv --out friends.csv",
    )
    names = collect_json_names(commands, None, directory)
    header = (directory / "friends.csv").read_text().splitlines()[0]
    return names | {f"csv friends {column}" for column in header.split(",")}


def wait_until(condition, description):
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        with suppress(OSError):
            if condition():
                return
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_S} s: {description}"
        time.sleep(0.1)


@contextmanager
def start_worker(environment, log_path):
    """Run a worker, and yield a function that returns the body of one of its HTTP paths."""
    command = [sys.executable, "-m", "broadstreet", "worker"]
    with log_path.open("w") as log, subprocess.Popen(command, env=environment, stderr=log) as child:

        def find_url():
            assert child.poll() is None, log_path.read_text()
            return re.search(r"http://127[\d.]+:\d+", log_path.read_text())

        def fetch_text(path):
            with urlopen(f"{find_url()[0]}/{path}") as response:
                return response.read().decode()

        try:
            wait_until(find_url, "the worker's address")
            yield fetch_text
        finally:
            child.kill()


async def send_other_records(settings):
    """Produce a malformed record and two notices, which create the keys that posts do not."""
    notices = (
        {"delete": {"status": {"id_str": "1", "user_id_str": "user0"}}},
        {"user_delete": {"id_str": "user1"}},
    )
    async with AIOKafkaProducer(bootstrap_servers=settings.kafka) as producer:
        for value in (b"{", *(json.dumps(notice).encode() for notice in notices)):
            await producer.send_and_wait(settings.topic("tweets"), value)


async def collect_topic_names(settings):
    async with AIOKafkaConsumer(bootstrap_servers=settings.kafka) as consumer:
        prefix = settings.topic("")
        topics = [topic for topic in await consumer.topics() if topic.startswith(prefix)]
        names = {f"topic {topic.removeprefix(prefix)}" for topic in topics}
        for name in ("risk", "alerts", "outbreaks", "rejects"):
            consumer.assign([TopicPartition(settings.topic(name), 0)])
            await consumer.seek_to_beginning()
            record = await asyncio.wait_for(consumer.getone(), TIMEOUT_S)
            names |= list_fields(json.loads(record.value), f"event {name} ")
    return names


def generalize_name(name):
    """Replace the users, numbers and digests in a Redis key or field with `*`."""
    return re.sub(r"user\d+|[0-9a-f]{8,}|-?\d+", "*", name)


def collect_redis_names(settings):
    """Return each key's pattern and type, a hash's fields, and the fields of the stored values."""
    names = set()
    with redis.Redis.from_url(settings.redis) as client:
        for key in client.scan_iter(f"{settings.prefix}:*", 5000):
            key_type = client.type(key).decode()
            pattern = generalize_name(key.decode().removeprefix(f"{settings.prefix}:"))
            names.add(f"redis {pattern} {key_type}")
            values = {f"redis {pattern} ": client.get(key)} if key_type == "string" else {}
            if key_type == "hash":
                for field, value in client.hgetall(key).items():
                    if re.fullmatch(rb"[a-z_]{4,}[\w:]*", field):
                        name = f"redis {pattern} [{generalize_name(field.decode())}]"
                        names.add(name)
                        values[name] = value
            for name, value in values.items():
                for codec in (msgspec.json, msgspec.msgpack):
                    with suppress(ValueError, TypeError, msgspec.DecodeError):
                        names |= list_fields(codec.decode(value), name)
    return names


def collect_deployment_names(settings, directory):
    """Return the names in the topics, keys, API, metrics and query commands of a deployment."""
    write_input_files(directory)
    servers = {name: getattr(settings, name) for name in ("kafka", "redis", "prefix")}
    environment = make_environment(**servers, partitions=1, idle_seconds=0, http="127.0.0.1:0")
    feed = "feed posts.jsonl --follows follows.csv --labels labels.jsonl"
    names = collect_json_names([feed], environment, directory)
    asyncio.run(send_other_records(settings))
    with start_worker(environment, directory / "worker.log") as fetch_text:

        def is_processed():
            status = json.loads(fetch_text("api/status"))
            is_scored = status["lag"] == 0 and status["clock"] == status["newest"]
            has_alarm = json.loads(fetch_text("api/alarms"))
            has_metrics = "broadstreet_rejects_total{" in fetch_text("metrics")
            return is_scored and has_alarm and has_metrics and status["learning"]["learnt"]

        wait_until(is_processed, "the worker to process its input")
        commands = ("friends", "status", "risk", "risk user7", "report")
        commands += ("areas", "areas --alarms", "areas --totals")
        names |= collect_json_names(commands, environment, directory)
        for path in API_PATHS:
            names |= list_fields(json.loads(fetch_text(f"api/{path}")), f"api {path} ")
        header = fetch_text("api/areas.csv").splitlines()[0]
        names.update(f"csv areas {column}" for column in header.split(","))
        metrics = re.findall(r"(?m)^# TYPE (broadstreet_\w+ \w+)", fetch_text("metrics"))
        names.update(f"metric {metric}" for metric in metrics)
        names |= asyncio.run(collect_topic_names(settings)) | collect_redis_names(settings)
        return names | collect_json_names(["unlearn"], environment, directory)


def main():
    with throwaway_servers(Settings()) as settings, TemporaryDirectory() as directory:
        names = collect_command_names() | collect_offline_names(Path(directory))
        names |= collect_deployment_names(settings, Path(directory))
    print(*sorted(names), sep="\n")


if __name__ == "__main__":
    main()
