"""Production connections: a private CA, logins, and no more rights than the manual lists."""

import asyncio
import json
from pathlib import Path

import pytest
from redis import Redis

from broadstreet.core.errors import UserError
from broadstreet.kafka import clients
from broadstreet.kafka.topics import OPTIONAL_TOPICS, TOPICS, ensure_topics
from broadstreet.local import find_free_port
from broadstreet.settings import Settings
from tests.support import secure_servers
from tests.support.secure_servers import PASSWORD, USER
from tests.support.servers import read_values, wait_until

CASES = Path(__file__).parents[1] / "cases" / "risk"
WRONG = "not-the-password"
NO_LOGIN = dict.fromkeys(["kafka_sasl", "kafka_username", "kafka_password"])


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return secure_servers.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, certificates):
    with secure_servers.SecureKafka(tmp_path_factory.mktemp("kafka"), certificates) as server:
        administrator = Settings(kafka=server.address)
        asyncio.run(secure_servers.grant_documented_acls(administrator))
        asyncio.run(ensure_topics(administrator))
        yield server


@pytest.fixture(scope="module")
def secure(tmp_path_factory, certificates, kafka):
    with secure_servers.create_secure_redis(
        tmp_path_factory.mktemp("redis") / "1", certificates
    ) as redis:
        yield Settings(
            kafka=kafka.sasl,
            kafka_ca_file=certificates.ca,
            kafka_sasl="SCRAM-SHA-512",
            kafka_username=USER,
            kafka_password=PASSWORD,
            redis=f"rediss://{USER}@{redis.address}",
            redis_ca_file=certificates.ca,
            redis_password=PASSWORD,
            http=f"127.0.0.1:{find_free_port()}",
            log_level="debug",
        )


def get_error_message(settings):
    with pytest.raises(UserError) as raised:
        asyncio.run(ensure_topics(settings))
    assert PASSWORD not in str(raised.value)
    assert WRONG not in str(raised.value)
    return str(raised.value)


def test_the_pipeline_runs_with_the_documented_rights(cli, secure):
    run_pipeline(cli, secure)


@pytest.mark.long
def test_the_documented_redis_rights_are_enough_on_a_cluster(cli, settings, redis_cluster):
    rules = secure_servers.read_redis_acl(settings.prefix).split()
    for node in redis_cluster:
        Redis.from_url(node.url).execute_command("ACL SETUSER", USER, *rules)
    run_pipeline(cli, settings.replace(redis=f"redis://{USER}:{PASSWORD}@{node.address}"))


def run_pipeline(cli, secure):
    worker = cli.start("worker", settings=secure)
    runs = []

    def run(*args):
        assert worker.running, worker.stderr
        runs.append(cli(*args, settings=secure))
        return runs[-1].stdout

    run("feed", CASES / "friends.jsonl", "--follows", CASES / "friends.follows.csv")
    wait_until(lambda: '"elevated"' in run("risk", "--json"), 120)
    assert json.loads(run("risk", "ben", "--json"))["sick_friends"] == 4
    assert json.loads(run("status", "--json"))["clock"] == "2010-05-18T10:30:00Z"
    assert asyncio.run(read_values(secure, "alerts", 1))
    run("friends")
    run("forget", "f1")
    worker.stop()
    assert worker.wait() == 0
    for output in (worker, *runs):
        assert PASSWORD not in output.stdout + output.stderr
        assert "denied" not in output.stderr


def test_a_plain_login_works(secure):
    assert asyncio.run(count_visible_topics(secure.replace(kafka_sasl="PLAIN"))) == len(
        TOPICS + OPTIONAL_TOPICS
    )


def test_a_client_certificate_works_and_is_asked_for(secure, kafka, certificates):
    anonymous = secure.replace(kafka=kafka.mutual, **NO_LOGIN)
    known = anonymous.replace(kafka_cert_file=certificates.client)
    assert asyncio.run(count_visible_topics(known)) == len(TOPICS + OPTIONAL_TOPICS)
    assert "BROADSTREET_KAFKA_CERT_FILE" in get_error_message(anonymous)


async def count_visible_topics(settings):
    async with clients.open_admin(settings) as admin:
        return len([name for name in await admin.list_topics() if name.count(".") == 1])


def test_topics_that_may_not_be_created_are_named(secure, kafka):
    asyncio.run(ensure_topics(Settings(kafka=kafka.address, prefix="broadstreet.b"), ("tweets",)))
    message = get_error_message(secure.replace(prefix="broadstreet.b"))
    assert "broadstreet.b.alerts, broadstreet.b.follows" in message
    assert "tweets" not in message


def test_an_optional_topic_that_may_not_be_created_is_skipped(secure, kafka):
    asyncio.run(ensure_topics(Settings(kafka=kafka.address, prefix="broadstreet.d"), TOPICS))
    asyncio.run(ensure_topics(secure.replace(prefix="broadstreet.d")))
    with pytest.raises(UserError, match=r"create broadstreet\.e\.tweets;"):
        asyncio.run(ensure_topics(secure.replace(prefix="broadstreet.e"), ("erasures", "tweets")))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kafka_password": WRONG}, "refused the login"),
        ({"kafka_password": WRONG, "kafka_sasl": "PLAIN"}, "refused the login"),
        ({"kafka_sasl": "SCRAM-SHA-256"}, "does not offer SCRAM-SHA-256"),
        ({"kafka_ca_file": None, "kafka_tls": True}, "not trusted"),
        ({"kafka_ca_file": None}, "BROADSTREET_KAFKA_TLS"),
        (NO_LOGIN, "BROADSTREET_KAFKA_SASL"),
        ({"kafka_sasl": None}, "set all of"),
        ({"kafka_ca_file": __file__}, "BROADSTREET_KAFKA_CA_FILE is no readable PEM file"),
        ({"kafka_cert_file": "absent.pem"}, "BROADSTREET_KAFKA_CERT_FILE and"),
        ({"kafka": f"me:{PASSWORD}@127.0.0.1:9092"}, "must look like host:9092"),
        ({"kafka": "127.0.0.1:kafka"}, "must look like host:9092"),
    ],
)
def test_a_wrong_kafka_setting_is_named(secure, changes, message):
    assert message in get_error_message(secure.replace(**changes))


def test_a_certificate_for_another_host_is_refused(secure):
    renamed = secure.replace(kafka=secure.kafka.replace("127.0.0.1", "localhost"))
    assert "Hostname mismatch" in get_error_message(renamed)


def mark_long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("command", "setting", "message"),
    [
        ("worker", "kafka_password", "refused the login"),
        ("status", "kafka_ca_file", "not trusted"),
        ("risk", "redis_password", "refused the login"),
        ("risk", "redis_ca_file", "not trusted"),
        mark_long("worker", "kafka_ca_file", "not trusted"),
        mark_long("worker", "redis_password", "refused the login"),
        mark_long("feed", "kafka_password", "refused the login"),
        mark_long("feed", "kafka_ca_file", "not trusted"),
        mark_long("status", "kafka_password", "refused the login"),
        mark_long("status", "redis_password", "refused the login"),
        mark_long("worker", "redis_ca_file", "not trusted"),
    ],
)
def test_commands_stop_on_a_wrong_secret(cli, secure, certificates, command, setting, message):
    wrong = WRONG if setting.endswith("password") else certificates.other_ca
    files = [CASES / "friends.jsonl"] if command == "feed" else []
    settings = secure.replace(**{setting: wrong})
    done = cli(command, *files, settings=settings, check=False, timeout_s=60)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]
    assert f"BROADSTREET_{setting.upper()}" in done.stderr.splitlines()[-1]
    for forbidden in (PASSWORD, WRONG, "Traceback"):
        assert forbidden not in done.stdout + done.stderr
