"""Names as they are stored: as they are, or hashed."""

import hashlib

import msgspec


class Names:
    """The secret is never stored, so whoever holds only the recording cannot test a guess at a name."""

    def __init__(self, secret: str, *, anonymize: bool) -> None:
        self.anonymize = anonymize
        self._key = hashlib.sha256(secret.encode()).digest()

    def __call__(self, name: str) -> str:
        return self.digest(name) if self.anonymize and name else name

    def digest(self, value: object) -> str:
        """Return an identifier that is the same for equal values, after a restart too."""
        return hashlib.blake2b(msgspec.json.encode(value), key=self._key, digest_size=8).hexdigest()
