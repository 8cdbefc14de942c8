"""How much is remembered of earlier requests, to judge later ones by."""

from typing import NamedTuple


class Limits(NamedTuple):
    """The defaults are for reading a log."""

    request_bytes: int = 64 * 2**20  # Some 8,000 requests. A conversation that is silent for longer counts as new.
    body_bytes: int = 32 * 2**20  # Beyond this, a break has no excerpt.
    starts: int = 100_000
    stored_caches: int = 50_000
    stored_contents: int = 64
