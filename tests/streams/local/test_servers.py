"""The local servers are the real ones, stay on loopback, and leave nothing behind."""

import asyncio
import ipaddress
import signal
import socket
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import redis
from aiokafka import TopicPartition

from broadstreet.core.errors import UserError
from broadstreet.kafka import clients
from broadstreet.kafka.topics import ensure_topics
from broadstreet.local import KafkaServer, RedisServer, throwaway_servers
from broadstreet.settings import Settings
from broadstreet.store.connection import Store
from tests.support.servers import have_all_exited, read_values, reset_signal_handlers, wait_until


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_group_reads_each_codec_and_commits(settings, codec):
    topic, value = settings.topic("labels"), b"fever " * 100

    async def run():
        await ensure_topics(settings, ("labels",))
        async with clients.open_producer(settings, compression_type=codec) as producer:
            await producer.send_and_wait(topic, value)
        options = {"group_id": topic, "auto_offset_reset": "earliest"}
        async with clients.open_consumer(settings, topic, **options) as consumer:
            record = await consumer.getone()
            await consumer.commit()
            return record.value, await consumer.committed(TopicPartition(topic, 0))

    assert asyncio.run(run()) == (value, 1)


def test_an_aborted_transaction_is_not_read(settings):
    topic = settings.topic("labels")

    async def run():
        await ensure_topics(settings, ("labels",))
        async with clients.open_producer(settings, transactional_id=topic) as producer:
            await producer.begin_transaction()
            await producer.send_and_wait(topic, b"aborted")
            await producer.abort_transaction()
            async with producer.transaction():
                await producer.send_and_wait(topic, b"committed")
        return await read_values(settings, "labels", 1)

    assert asyncio.run(run()) == [b"committed"]


def test_naming_a_topic_does_not_create_it(settings):
    async def run():
        async with clients.open_admin(settings) as admin:
            await admin.describe_topics([settings.topic("stray")])
            await ensure_topics(settings, ("labels",))
            return await admin.list_topics()

    assert settings.topic("stray") not in asyncio.run(run())


def test_servers_listen_on_loopback_and_hide_their_data(kafka_server, redis_server):
    for server, ports in ((kafka_server, 2), (redis_server, 1)):
        sockets = psutil.Process(server.pid).net_connections()
        hosts = [s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == "LISTEN"]
        assert [ipaddress.ip_address(host).is_loopback for host in hosts] == [True] * ports
        assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700


def test_kafka_keeps_its_records_through_a_kill(tmp_path):
    async def send(value):
        await ensure_topics(settings, ("labels",))
        async with clients.open_producer(settings) as producer:
            await producer.send_and_wait(settings.topic("labels"), value)

    with KafkaServer(tmp_path) as kafka:
        settings = Settings(kafka=kafka.address)
        asyncio.run(send(b"before"))
        kafka.kill()
        kafka.start()
        asyncio.run(send(b"after"))
        assert asyncio.run(read_values(settings, "labels", 2)) == [b"before", b"after"]


@pytest.mark.parametrize(("config", "kept"), [({}, None), ({"appendonly": "yes"}, b"1")])
def test_redis_keeps_data_only_if_asked(tmp_path, config, kept):
    with RedisServer(tmp_path, config=config) as server:
        redis.Redis.from_url(server.url).set("key", 1)
        server.restart()
        assert redis.Redis.from_url(server.url).get("key") == kept


@pytest.mark.parametrize("kind", [KafkaServer, RedisServer])
def test_a_port_in_use_is_named_with_its_remedy(tmp_path, kind):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match=rf":{port} \(Address already in use\).*BROADSTREET_"):
            kind(tmp_path, port).start()


@pytest.mark.parametrize(
    ("kind", "setting", "reason"),
    [(KafkaServer, "num.io.threads", "Not a number"), (RedisServer, "maxmemory", "memory value")],
)
def test_a_server_that_cannot_start_says_why(tmp_path, kind, setting, reason):
    with pytest.raises(UserError, match=f"did not start: .*{reason}"):
        kind(tmp_path, config={setting: "plenty"}).start()


def test_throwaway_servers_take_none_of_the_real_credentials():
    real = Settings(kafka_tls=True, kafka_sasl="PLAIN", redis_password="secret", cell_m=50)
    before = set(psutil.Process().children())
    with throwaway_servers(real) as settings, closing(Store(settings)) as store:
        asyncio.run(ensure_topics(settings, ("labels",)))
        directory = Path(store.client.config_get("dir")["dir"])
        assert settings == Settings(kafka=settings.kafka, redis=settings.redis, cell_m=50)
    assert not directory.exists()
    assert set(psutil.Process().children()) == before


OWNER = """
import time
from broadstreet.local import throwaway_servers
from broadstreet.settings import Settings
with throwaway_servers(Settings(), meanwhile=lambda: print(flush=True)):
    time.sleep(100)
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_nothing_outlives_the_owner(tmp_path, monkeypatch, name):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    number = signal.Signals[name]
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], stdout=subprocess.PIPE, preexec_fn=reset_signal_handlers
    ) as owner:
        owner.stdout.readline()
        children = psutil.Process(owner.pid).children(recursive=True)
        assert {"java", "redis-server"} <= {child.name() for child in children}
        assert list(tmp_path.iterdir())
        owner.send_signal(number)
    wait_until(lambda: have_all_exited(children), 20, "the servers to end")
    assert not list(tmp_path.iterdir())
