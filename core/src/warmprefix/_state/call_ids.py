"""The ids that a conversation's calls have had. No two share one, so that an id names its result for good."""

import hashlib
from collections.abc import Iterable, Set
from dataclasses import dataclass
from itertools import count

_HASH_BYTES = 8


@dataclass(frozen=True)
class CallIds:
    present: Set[str]
    summarised: bytes = b""
    """Their hashes, one after another, since a long run has very many. A false match only costs an alias."""

    def is_used(self, id: str) -> bool:
        return id in self.present or (bool(self.summarised) and hashed([id]) in self.summarised)

    def free_id(self, id: str, taken: Set[str]) -> str:
        """`id` itself, or else that with a number. `taken` holds those of the same reply."""
        if id and id not in taken and not self.is_used(id):
            return id
        first = (2 if id else 1) + len(self.summarised) // _HASH_BYTES
        numbered = (f"{id or 'call'}_{number}" for number in count(first))
        return next(name for name in numbered if name not in taken and not self.is_used(name))


def hashed(ids: Iterable[str]) -> bytes:
    return b"".join(hashlib.blake2b(id.encode(), digest_size=_HASH_BYTES).digest() for id in ids)
