"""How much of each prompt was sent before, by any request, whether or not an entry was left there."""

from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from .ruler import Ruler
from .seen import Seen


class Repeat(NamedTuple):
    """A start of the prompt that an earlier request had too."""

    tokens: int
    seconds_ago: float
    """0 where the log has no times."""


@dataclass(slots=True)
class _Sent:
    """What is known of one start."""

    time: float | None = None
    writer: int | None = None
    """The request that last paid for writing it."""
    is_written: bool = False
    is_long_lived: bool = False
    """These two say which surcharges have been paid, or been taken off a loss, so that each counts once."""


class Repeats:
    """The starts of one prompt."""

    def __init__(self, table: LRUCache[int, _Sent], seen: Seen, space: int, ruler: Ruler) -> None:
        self._table = table
        self._seen = seen
        self._keys = []
        self._tokens = []
        key = space
        for start in () if seen.late_instructions else seen.call.starts:
            key = hash((key, start.hash))
            self._keys.append(key)
            self._tokens.append(ruler.to_byte(start.size))

        self._known: list[tuple[int, _Sent]] = []
        for key, tokens in zip(self._keys, self._tokens, strict=True):
            sent = table.get(key)
            if sent is None:
                break
            self._known.append((tokens, sent))

        self.found = [Repeat(tokens, seen.seconds_since(sent.time)) for tokens, sent in self._known]
        self.written = max((tokens for tokens, sent in self._known if sent.is_written), default=0)
        self.long_lived = max((tokens for tokens, sent in self._known if sent.is_long_lived), default=0)
        next_ends = [*self._tokens[1:], ruler.prefix]
        pairs = zip(self._known, next_ends, strict=False)
        self.writers = {sent.writer: end for (_, sent), end in pairs if sent.writer is not None}
        """The requests that wrote a part of this prompt, and how far at most each part goes."""

    def remember(self, *, read: int, cached: int, readable: int, long_lived: int) -> None:
        """Each argument is a count of tokens from the prompt's start. `readable` is with every cause fixed."""
        known = [sent for _, sent in self._known]
        all_sent = known + [_Sent() for _ in self._keys[len(known) :]]
        # From the end, since a start is of no use once a shorter one is forgotten.
        for key, tokens, sent in reversed(list(zip(self._keys, self._tokens, all_sent, strict=True))):
            sent.time = self._seen.call.time
            if read < tokens <= cached:
                sent.writer = self._seen.number
            sent.is_written = tokens <= max(cached, readable)
            sent.is_long_lived = tokens <= long_lived or (sent.is_long_lived and tokens <= readable)
            self._table[key] = sent


class Starts:
    """The starts of recent prompts."""

    def __init__(self, most: int) -> None:
        self._table: LRUCache[int, _Sent] = LRUCache(most)

    def of(self, seen: Seen, space: int, ruler: Ruler) -> Repeats:
        return Repeats(self._table, seen, space, ruler)
