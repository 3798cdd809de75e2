"""Redis errors, and their classification as transient or permanent."""

from urllib.parse import urlsplit

from redis import exceptions

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings

REDIS_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException)

_TRANSIENT_ERRORS = (
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    exceptions.AskError,
    exceptions.NoScriptError,
)
_TRANSIENT_ERROR_CODES = ("OOM", "BUSY", "MISCONF", "NOREPLICAS", "READONLY", "UNBLOCKED")


class FencedError(exceptions.RedisError):
    """A write was rejected because the caller's lease has expired."""


class StaleStateError(exceptions.RedisError):
    """The worker's in-memory state no longer matches Redis, so it must be loaded again."""


class RedisUnavailableError(UserError):
    """Redis is unreachable, full or failing over, so a retry may succeed."""


def translate_redis_error(settings: Settings, error: BaseException) -> UserError:
    """Return the cause and remedy of `error`, one of REDIS_ERRORS, without any secret."""
    urls = map(urlsplit, settings.redis_urls)
    server = "Redis at " + ", ".join(url.netloc.rpartition("@")[2] or url.path for url in urls)
    # A pipeline's message begins by quoting the command, whose key may be a cell or a user.
    message = str(error).rpartition("caused error: ")[2]
    if isinstance(error, exceptions.AuthenticationError):
        return UserError(
            f"{server} refused the login; "
            "check the user in BROADSTREET_REDIS, and BROADSTREET_REDIS_PASSWORD"
        )
    if isinstance(error, exceptions.NoPermissionError) or "ACL failure" in message:
        return UserError(f"{server} denied access ({message}); docs/deploy.md gives the ACL")
    if "CERTIFICATE_VERIFY_FAILED" in message:
        return UserError(
            f"{server} has a certificate that is not trusted; "
            "check the host's name and BROADSTREET_REDIS_CA_FILE"
        )
    if isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError):
        return RedisUnavailableError(
            f"cannot reach {server} ({message.rstrip('.')}); "
            "start it with `broadstreet up`, or set BROADSTREET_REDIS"
        )
    is_permanent = isinstance(error, exceptions.ResponseError | exceptions.DataError) and not (
        isinstance(error, _TRANSIENT_ERRORS)
        or any(code in message for code in _TRANSIENT_ERROR_CODES)
    )
    return (UserError if is_permanent else RedisUnavailableError)(f"{server}: {message}")
