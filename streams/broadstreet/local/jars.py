"""Apache Kafka's jars from Maven Central, as pinned in kafka-jars.sha256."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from pathlib import Path

lazy from jgo.maven import MavenContext

from broadstreet.core.console import print_message, show_progress
from broadstreet.core.errors import UserError
from broadstreet.local.cache import build_download_error, ensure_cached

_PINS = (files(__package__) / "kafka-jars.sha256").read_text("utf-8")
_SHA256 = {jar: digest for digest, jar in map(str.split, _PINS.splitlines())}
_VERSION = next(jar.rpartition(":")[2] for jar in _SHA256 if ":kafka_" in jar)

RELEASE = f"kafka-{_VERSION}-{hashlib.sha256(_PINS.encode()).hexdigest()[:8]}"
"""The cache key of this set of jars, and the prefix of everything derived from it."""


def get_class_path() -> str:
    """Return Kafka's class path. The first call downloads the jars."""
    return os.pathsep.join(sorted(map(str, ensure_cached(RELEASE, _fetch_jars).glob("*.jar"))))


def _fetch_jars(directory: Path) -> None:
    print_message(f"Downloading Apache Kafka {_VERSION} into {directory}, once")
    with show_progress("Kafka", len(_SHA256)) as on_progress, ThreadPoolExecutor(8) as threads:
        for _ in threads.map(partial(_fetch_jar, directory), _SHA256):
            on_progress(1)
    shutil.rmtree(directory / "maven")


def _fetch_jar(directory: Path, coordinates: str) -> None:
    group, name, version = coordinates.split(":")
    maven = MavenContext(repo_cache=directory / "maven", local_repos=[], timeout=60)
    remedy = "check the network and any proxy, then run this again"
    try:
        jar = maven.project(group, name).at_version(version).artifact().resolve()
    except (OSError, RuntimeError) as error:
        raise build_download_error("Kafka", error, remedy) from None
    # jgo only logs a wrong checksum, and takes it from the server that sent the file.
    if hashlib.sha256(jar.read_bytes()).hexdigest() != _SHA256[coordinates]:
        raise UserError(f"the download of {jar.name} has the wrong checksum; {remedy}")
    jar.rename(directory / jar.name)
