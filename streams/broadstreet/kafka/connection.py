"""Broker addresses, TLS and SASL, from the settings."""

import asyncio
import ssl
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings

_PROBE_TIMEOUT_MS = 5000


async def find_broker(settings: Settings) -> str:
    """Return the first address in `settings.kafka` to accept a connection, or raise the cause."""

    async def probe_broker(address: str) -> str:
        [(host, port, _)] = collect_hosts([address])
        connection = await create_conn(
            host, port, request_timeout_ms=_PROBE_TIMEOUT_MS, **build_security_options(settings)
        )
        connection.close()
        return address

    probes = [asyncio.create_task(probe_broker(address)) for address in parse_brokers(settings)]
    failures: list[Exception] = []
    try:
        async for probe in asyncio.as_completed(probes):
            try:
                return await probe
            except (OSError, errors.KafkaError) as failure:
                failures.append(failure)
    finally:
        for probe in probes:
            probe.cancel()
        await asyncio.gather(*probes, return_exceptions=True)
    # A broker that responded says more than one that is down.
    raise min(failures, key=lambda failure: isinstance(failure, ConnectionError | TimeoutError))


def parse_brokers(settings: Settings) -> list[str]:
    """Return the addresses in `settings.kafka`. An error omits them: they may hold a password."""
    brokers = settings.kafka.replace(",", " ").split()
    try:
        is_valid = all(0 < port < 65536 for _, port, _ in collect_hosts(brokers))
    except ValueError:
        is_valid = False
    if not (brokers and is_valid) or {"/", "@"} & set(settings.kafka):
        raise UserError("BROADSTREET_KAFKA must look like host:9092, or host1:9092,host2:9092")
    return brokers


def build_security_options(settings: Settings) -> dict[str, Any]:
    """Return aiokafka's keyword arguments for the TLS and SASL `settings`."""
    # A certificate implies TLS: otherwise the password would be sent in plain text.
    tls = settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file
    transport = "SSL" if tls else "PLAINTEXT"
    options = {
        "security_protocol": transport,
        "ssl_context": _create_ssl_context(settings) if tls else None,
    }
    login = (settings.kafka_sasl, settings.kafka_username, settings.kafka_password)
    if not any(login):
        return options
    if not all(login):
        raise UserError(
            "set all of BROADSTREET_KAFKA_SASL, BROADSTREET_KAFKA_USERNAME and "
            "BROADSTREET_KAFKA_PASSWORD, or none"
        )
    return options | {
        "security_protocol": f"SASL_{transport}",
        "sasl_mechanism": settings.kafka_sasl,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password,
    }


def _create_ssl_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
    except OSError as error:
        raise UserError(f"BROADSTREET_KAFKA_CA_FILE is no readable PEM file: {error}") from None
    if settings.kafka_cert_file:
        try:
            # With no password given, OpenSSL would prompt for one.
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")
        except OSError as error:
            raise UserError(
                "BROADSTREET_KAFKA_CERT_FILE and BROADSTREET_KAFKA_KEY_FILE must be a PEM "
                f"certificate and its unencrypted key: {error}"
            ) from None
    return context
