"""Mapping users' real ids to the ids that are stored."""

import hashlib

from broadstreet.core.errors import UserError
from broadstreet.schema.ids import read_id
from broadstreet.schema.validation_errors import ValidationError
from broadstreet.settings import Settings


class Pseudonymizer:
    """With a secret key, stored ids are keyed pseudonyms."""

    def __init__(self, settings: Settings) -> None:
        self.has_key = settings.secret_key is not None
        key = hashlib.blake2b((settings.secret_key or "").encode()).digest()
        self._hasher = hashlib.blake2b(key=key, digest_size=16)

    def get_stored_id(self, user: str) -> str:
        """Return the id under which `user` appears in Redis and in events."""
        return self.compute_keyed_hash("user", user).hex() if self.has_key else user

    def get_stored_ids(self, users: list[str]) -> list[str]:
        """Return the stored id of each of `users`."""
        return list(map(self.get_stored_id, users)) if self.has_key else users

    @property
    def key_fingerprint(self) -> str:
        """A value that is equal for two workers exactly when their secret keys are."""
        return self.compute_keyed_hash("key", "").hex()[:8] if self.has_key else "none"

    def compute_keyed_hash(self, purpose: str, text: str) -> bytes:
        """Return the keyed BLAKE2b hash of `text`. `purpose` separates its uses."""
        hasher = self._hasher.copy()
        hasher.update(f"{purpose}:{text}".encode())
        return hasher.digest()


def parse_user_id(text: str) -> str:
    """Validate and normalize `text` as a post's `user` field. Raises `UserError`."""
    try:
        return read_id(text, "user")
    except ValidationError as error:
        raise UserError(str(error)) from None
