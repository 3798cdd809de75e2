"""Translating aiokafka's errors into one line that names the cause and the remedy."""

import ssl

from aiokafka import errors

from broadstreet.core.errors import UserError
from broadstreet.kafka.connection import find_broker
from broadstreet.settings import Settings


class KafkaUnavailableError(UserError):
    """A transient error, so a retry may succeed. Every other `UserError` is permanent."""


async def translate_error(settings: Settings, error: Exception) -> UserError:
    """Return a `UserError` for a client's `error`. Its message holds no secret."""
    if isinstance(error, errors.KafkaConnectionError | errors.NodeNotReadyError):
        try:
            await find_broker(settings)  # aiokafka's clients only log why a connection failed
        except (OSError, errors.KafkaError) as cause:
            error = cause
    kafka = f"Kafka at {settings.kafka}"
    match error:
        case ssl.SSLCertVerificationError():
            return UserError(
                f"{kafka} has a certificate that is not trusted ({error.verify_message}); "
                "check the host's name and BROADSTREET_KAFKA_CA_FILE"
            )
        case errors.SaslAuthenticationFailed():
            return UserError(
                f"{kafka} refused the login; "
                "check BROADSTREET_KAFKA_USERNAME and BROADSTREET_KAFKA_PASSWORD"
            )
        case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
            return UserError(
                f"{kafka} does not offer {settings.kafka_sasl}; check BROADSTREET_KAFKA_SASL"
            )
        case errors.TopicAuthorizationFailedError() | errors.GroupAuthorizationFailedError():
            return UserError(f"{kafka} denied access ({error}); docs/deploy.md lists the ACLs")
        case errors.InconsistentGroupProtocolError():
            return KafkaUnavailableError(
                f"another application or an older release is in the consumer group "
                f"{settings.prefix}; stop it, or change BROADSTREET_PREFIX"
            )
        case errors.KafkaConnectionError() | ssl.SSLError() | ConnectionResetError():
            return KafkaUnavailableError(
                f"{kafka} closed the connection; if it is up, check BROADSTREET_KAFKA_TLS, "
                "BROADSTREET_KAFKA_SASL and BROADSTREET_KAFKA_CERT_FILE"
            )
        case OSError():
            return KafkaUnavailableError(
                f"cannot reach {kafka}; start it with `broadstreet up`, or set BROADSTREET_KAFKA"
            )
    # aiokafka wraps what its background tasks raise.
    for candidate in (error, error.__cause__):
        if remedy := _find_remedy(settings, candidate):
            return UserError(f"{kafka} failed with {candidate}; {remedy}")
    # New clients cure much that the old ones treat as fatal, such as an unknown producer id.
    return KafkaUnavailableError(f"{kafka} failed: {error}")


def _find_remedy(settings: Settings, error: BaseException | None) -> str | None:
    """Return the remedy for an `error` that no retry cures, or None for any other."""
    match error:
        case errors.InvalidSessionTimeoutError():
            return (
                f"BROADSTREET_SESSION_SECONDS={settings.session_seconds:g} must be between the "
                "broker's group.min.session.timeout.ms (6 s by default) and "
                "group.max.session.timeout.ms"
            )
        case errors.InvalidGroupIdError() | errors.InvalidTopicError():
            return f"BROADSTREET_PREFIX={settings.prefix} gives names that Kafka rejects"
        case errors.MessageSizeTooLargeError() | errors.RecordListTooLargeError():
            return f"raise max.message.bytes of {settings.topic('*')}, as in docs/deploy.md"
        case errors.InvalidTimestampError():
            return f"set message.timestamp.type=LogAppendTime on {settings.topic('*')}"
        case errors.ClusterAuthorizationFailedError():
            return "before Kafka 2.8, BROADSTREET_KAFKA_USERNAME needs IdempotentWrite"
        case (
            errors.IncompatibleBrokerVersion()
            | errors.UnsupportedForMessageFormatError()
            | errors.UnsupportedVersionError()
        ):
            return "BROADSTREET_KAFKA must name Kafka 2.8 or later"
    return None
