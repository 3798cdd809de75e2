"""One Apache Kafka node in KRaft mode, both broker and controller."""

import base64
import re
import secrets
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from broadstreet.core.errors import UserError
from broadstreet.local.cache import ensure_cached
from broadstreet.local.executables import JAVA, find_executable
from broadstreet.local.jars import RELEASE, get_class_path
from broadstreet.local.ports import LOOPBACK, find_free_port
from broadstreet.local.server import Server

_ARCHIVE = "kafka.jsa"

_CONFIG = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    # An automatically created topic would have the wrong partitions and timestamps.
    "auto.create.topics.enable": "false",
    # There is one node.
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    # Its clients are on this machine, so timeouts can be short.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 100,
    "broker.session.timeout.ms": 3000,  # a start after a kill waits this long
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}

_JVM_OPTIONS = (
    "-Xms256m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    # A broker's heavy work is in native code, and the optimising compiler costs more than it saves.
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.awt.headless=true",
    "-Djava.io.tmpdir=jvm-tmp",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSX",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


class KafkaServer(Server):
    """Values in `config` are written as they would be in server.properties."""

    name = "Kafka"
    _ready_line = "Kafka Server started"

    def format_storage(self, *options: str) -> None:
        """Run Kafka's storage tool with `options`. `start` does not need this without them."""
        self._write_config()
        tool = "kafka.tools.StorageTool", "format", "-c", "server.properties", "-t", _generate_id()
        child = self._spawn_process(_build_java_command(*tool, *options))
        try:
            if child.process.wait():
                raise UserError(f"Kafka could not format its storage: {self.find_error_line()}")
        finally:
            child.kill()

    def _prepare(self) -> list[str | Path]:
        if not (self.folder / "data").exists():
            self._copy_empty_storage()
        self._write_config()
        return _build_java_command(
            self._get_class_sharing_option(), "kafka.Kafka", "server.properties"
        )

    def _get_class_sharing_option(self) -> str:
        """Return the JVM option that loads a class archive, which halves the startup time."""
        java = find_executable(JAVA).resolve()
        build = zlib.crc32(f"{java} {java.stat().st_mtime_ns}".encode())
        directory = ensure_cached(f"{RELEASE}-classes-{build:08x}", _create_class_archive)
        return f"-XX:SharedArchiveFile={directory / _ARCHIVE}"

    def _write_config(self) -> None:
        controller = f"{LOOPBACK}:{find_free_port()}"
        config = {
            **_CONFIG,
            "listeners": f"CLIENT://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"CLIENT://{self.address}",
            "inter.broker.listener.name": "CLIENT",
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            **self.config,
        }
        # Codecs unpack native libraries here, and a killed server leaves them.
        shutil.rmtree(self.folder / "jvm-tmp", ignore_errors=True)
        (self.folder / "jvm-tmp").mkdir(parents=True)
        lines = (f"{name}={value}\n" for name, value in config.items())
        (self.folder / "server.properties").write_text("".join(lines), "utf-8")

    def _copy_empty_storage(self) -> None:
        """Copy cached empty storage under new ids, since formatting would start another JVM."""
        template = ensure_cached(
            f"{RELEASE}-empty", lambda directory: KafkaServer(directory).format_storage()
        )
        temporary_path = shutil.copytree(
            template / "data", self.folder / "data.new", dirs_exist_ok=True
        )
        meta_path = temporary_path / "meta.properties"
        id_pattern = re.compile(r"^((?:cluster|directory)\.id=).*", re.MULTILINE)
        meta_path.write_text(
            id_pattern.sub(lambda line: line[1] + _generate_id(), meta_path.read_text("utf-8")),
            "utf-8",
        )
        temporary_path.rename(self.folder / "data")


class _ArchivingServer(KafkaServer):
    """A server that archives the classes it loaded when it stops."""

    def _get_class_sharing_option(self) -> str:
        return f"-XX:ArchiveClassesAtExit={self.folder.parent / _ARCHIVE}"


def _create_class_archive(directory: Path) -> None:
    get_class_path()  # a failed download must not be suppressed below
    # Some JVMs cannot make an archive. They start without one, only more slowly.
    with suppress(UserError), _ArchivingServer(directory / "server"):
        pass
    shutil.rmtree(directory / "server")


def _build_java_command(*arguments: str) -> list[str | Path]:
    return [find_executable(JAVA), *_JVM_OPTIONS, "-cp", get_class_path(), *arguments]


def _generate_id() -> str:
    """Return a random Kafka UUID. The first byte is fixed, as it must not start with a dash."""
    return base64.urlsafe_b64encode(b"\x04" + secrets.token_bytes(15)).decode().rstrip("=")
