"""The programs that the benchmark measures, and the command that starts each."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from broadstreet.core.processes import create_temporary_directory
from tests.support.servers import BackgroundCommand, build_environment

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_SERVICE_PREFIXES = (
    "PATHWAY_",
    "QUIX__",
    "BYTEWAX_",
    "OTEL_",
)  # variables that could reach a service
# `install-peers` extracts a release that still runs on the peers' older Python versions.
_PEER_SOURCE = {
    "PYTHONPATH": os.pathsep.join(f".venv-peers/source/{name}" for name in ("streams", "models"))
}


class Program(NamedTuple):
    name: str
    title: str
    arguments: tuple[str, ...]  # of `python -m`
    package: str | None = None  # that must be installed among the peers
    python: str = sys.executable

    def find_installation(self, pythons):
        """Return this program with the first of `pythons` that has its package, or None."""
        if not self.package:
            return self
        script = f"from importlib.metadata import version; print(version({self.package!r}))"
        for python in filter(Path.exists, pythons):
            if found := subprocess.run([python, "-c", script], capture_output=True).stdout:
                return self._replace(title=self.title.format(found.decode().strip()), python=python)
        return None

    @contextmanager
    def start(self, settings, source, *, live=False):
        inherited = build_environment(settings).items()
        variables = {
            name: text for name, text in inherited if not name.upper().startswith(_SERVICE_PREFIXES)
        }
        variables |= _ONE_THREAD | {"BENCHMARK_RAW": "1" * source.raw, "BENCHMARK_LIVE": "1" * live}
        variables |= _PEER_SOURCE if self.package else {}
        with create_temporary_directory() as directory:
            if self.package or self is PER_MESSAGE:
                (directory / "texts").write_bytes(msgspec.msgpack.encode(source.training_texts))
                variables["BENCHMARK_TEXTS"] = str(directory / "texts")
            process = BackgroundCommand(
                [self.python, "-m", *self.arguments], variables, directory / "output"
            )
            try:
                yield process
            finally:
                process.kill()


def _make_arguments(module, *arguments):
    return f"tests.benchmarks.{module}", *arguments


BROADSTREET = Program("broadstreet", "broadstreet", ("broadstreet", "worker"))
PEERS = (
    Program("bytewax", "Bytewax {}", _make_arguments("peers.on_bytewax"), "bytewax"),
    Program("quix", "Quix Streams {}", _make_arguments("peers.on_quix"), "quixstreams"),
    Program("pathway", "Pathway {}", _make_arguments("peers.on_pathway"), "pathway"),
)
SHARED_CLASSIFIER = Program(
    "lent",
    "Bytewax {} with our classifier",
    _make_arguments("peers.on_bytewax", "--shared-classifier"),
    "bytewax",
)
PER_MESSAGE = Program("plain", "Per-message baseline", _make_arguments("baselines.per_message"))
DECODE_ONLY = Program("floor", "Decode-only baseline", _make_arguments("baselines.decode_only"))
RELAY = Program("relay", "A bare Kafka relay", _make_arguments("baselines.relay"))
PROGRAMS = {
    each.name: each
    for each in (BROADSTREET, *PEERS, SHARED_CLASSIFIER, PER_MESSAGE, DECODE_ONLY, RELAY)
}


def schedule_runs(programs, repeats, once):
    """Return `programs` interleaved `repeats` times. Those in `once` are not repeated."""
    unrepeated = {program.name for program in once}
    return programs + [each for each in programs if each.name not in unrepeated] * (repeats - 1)
