"""A prompt as a chain of hashes, so that its prefixes can be compared."""

import json
from collections.abc import Sequence
from hashlib import blake2b
from math import ceil
from typing import Any, NamedTuple

from .records import Json

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 1000  # An image or file, whatever its size.
PIECE_BYTES = 128  # How finely a prefix can match inside a block.


def count_tokens(text: str) -> int:
    return ceil(len(text.encode(errors="surrogatepass")) / BYTES_PER_TOKEN)


def canonical(block: Json, *without: str) -> str:
    """A block as the model sees it: its own keys in any order, but the values under them as sent."""
    kept = {key: value for key, value in sorted(block.items()) if value is not None and key not in without}
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":"))


def as_blocks(content: Any) -> list[Json]:
    """A string is shorthand for one text block."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return list(content or ())


class Prefix(NamedTuple):
    """The hash and the size of a prompt up to some place."""

    key: bytes
    tokens: int


class Block(NamedTuple):
    section: str
    end: Prefix


class Difference(NamedTuple):
    """What changed since an earlier request, and how many of that request's tokens it cost."""

    cause: str
    lost_tokens: int


class Prompt:
    """Blocks in the order in which the provider caches them."""

    def __init__(self) -> None:
        self._hash = blake2b(digest_size=12)
        self.end = Prefix(b"", 0)
        self.prefixes: list[Prefix] = []
        self.blocks: list[Block] = []

    def add(self, section: str, label: Any, text: str = "", *, tokens: int = 0) -> Prefix:
        """Append a block. Its label (a role, a setting, an image) must match but costs only `tokens`."""
        data = text.encode()
        self._hash.update(f"\0{section}\0{label}\0".encode() + b"\xff")
        start = self.end.tokens + tokens
        for offset in range(0, len(data) or 1, PIECE_BYTES):
            piece = data[offset : offset + PIECE_BYTES]
            self._hash.update(piece)
            self.end = Prefix(self._hash.digest(), start + ceil((offset + len(piece)) / BYTES_PER_TOKEN))
            self.prefixes.append(self.end)
        self.blocks.append(Block(section, self.end))
        return self.end

    def add_settings(self, section: str, *values: Any) -> None:
        """Append request settings: they cost nothing, but a change loses everything after them."""
        self.add(section, json.dumps(values, sort_keys=True))

    def first_difference(self, earlier: Sequence[Block], sections: Sequence[str]) -> Difference | None:
        """The section in which this prompt stops extending `earlier`. `sections` gives their order."""
        shared = 0
        for index, theirs in enumerate(earlier):
            ours = self.blocks[index] if index < len(self.blocks) else None
            if ours != theirs:
                section = theirs.section
                if ours:
                    section = min(section, ours.section, key=sections.index)
                return Difference(section, earlier[-1].end.tokens - shared)
            shared = theirs.end.tokens
        return None
