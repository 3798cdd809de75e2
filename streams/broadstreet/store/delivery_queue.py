"""Messages that wait for one receiver, in the hash `areas:queue:<receiver>`."""

from collections.abc import Mapping

from broadstreet.store.connection import RedisValue, ScriptCall, Store


class DeliveryQueue:
    """The queue expires `BROADSTREET_RETENTION_DAYS` after its last message was added."""

    def __init__(self, store: Store, receiver: str) -> None:
        self._store, self._key = store, store.format_key("areas", "queue", receiver)

    def add_messages(self, messages: Mapping[str, bytes]) -> None:
        """Add `messages` by id. One that is already waiting is replaced."""
        if messages:
            args: list[RedisValue] = [self._store.settings.retention_s]
            for message_id, message in messages.items():
                args += message_id, message
            self._store.run_scripts(ScriptCall("hash_set", [self._key], args))

    def read_messages(self) -> list[tuple[bytes, bytes]]:
        """Return the waiting ids and messages, sorted by id."""
        return sorted(self._store.client.hgetall(self._key).items())

    def remove_message(self, message_id: bytes) -> None:
        self._store.run_scripts(ScriptCall("entries_drop", [self._key], ["HDEL", message_id]))
