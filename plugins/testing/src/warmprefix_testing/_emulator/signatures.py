"""Signatures on thinking. Each carries a digest of the facts that it binds, so any emulator can check it."""

import base64
from hashlib import blake2b

DIGEST_BYTES = 9


def digest(fact: object) -> bytes:
    return blake2b(repr(fact).encode(), digest_size=DIGEST_BYTES).digest()


def sign(*facts: object) -> str:
    digests = b"".join(digest(fact) for fact in facts)
    return base64.b64encode(digest(digests) + digests).decode()


def signed_digests(signature: str | None) -> list[bytes]:
    """The digests in a signature; none if it was altered or made elsewhere."""
    try:
        raw = base64.urlsafe_b64decode(signature or "")
    except ValueError:
        return []
    seal, digests = raw[:DIGEST_BYTES], raw[DIGEST_BYTES:]
    if seal != digest(digests):
        return []
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]
