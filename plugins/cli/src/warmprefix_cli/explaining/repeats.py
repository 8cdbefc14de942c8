"""How much of each prompt was sent before, by any request, whether or not an entry was left there.

A repeat counts as a loss only within the longest lifetime that could have been chosen. Inside a block, its end is found
to about 3%.
"""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from .ruler import Ruler
from .seen import Seen

_LULL_SECONDS = 60  # Well under any lifetime.


class Repeat(NamedTuple):
    """A start of the prompt that an earlier request had too."""

    tokens: int
    seconds_ago: float
    """0 where the log has no times."""


@dataclass(slots=True)
class _Sent:
    """What is known of one start."""

    time: float | None = None
    """When the latest request that had it began."""
    since: float | None = None
    """From when until `time` it was sent with no lull."""
    writer: int | None = None
    """The request that last paid for writing it."""
    is_written: bool = False
    is_long_lived: bool = False
    """These two say which surcharges have been paid, or been taken off a loss, so that each counts once."""

    def note_sending(self, seen: Seen) -> None:
        time = seen.call.time
        pause = seen.seconds_since(self.time)
        if pause < 0:
            if -_LULL_SECONDS <= seen.seconds_since(self.since) < 0:
                self.since = time
            return
        if self.since is None or pause > _LULL_SECONDS:
            self.since = time
        self.time = time


class Repeats:
    """The starts of one prompt."""

    def __init__(self, table: "Starts", seen: Seen, space: int, ruler: Ruler) -> None:
        self._table = table
        self._seen = seen
        self._keys = []
        key = space
        for start in () if seen.late_instructions else seen.call.starts:
            key = hash((key, start.hash))
            self._keys.append(key)
        self._tokens = ruler.starts[: len(self._keys)]

        self._known = table.leading(self._keys)
        next_ends = [*self._tokens[1:], ruler.prefix]
        self.found: list[Repeat] = []
        self.written = 0
        self.long_lived = 0
        self.writers: dict[int, int] = {}
        """The requests that wrote a part of this prompt, and how far at most each part goes."""
        self.sent_later = 0
        """How far at most the prompt was repeated by a request that began after it, and has ended already."""
        for sent, tokens, next_end in zip(self._known, self._tokens, next_ends, strict=False):
            seconds_ago = seen.seconds_since(sent.time)
            if seconds_ago < 0:
                self.sent_later = next_end
                if seen.began_before(sent.since):
                    continue
                seconds_ago = 0
            self.found.append(Repeat(tokens, seconds_ago))
            if sent.is_written:
                self.written = max(self.written, tokens)
            if sent.is_long_lived:
                self.long_lived = max(self.long_lived, tokens)
            if sent.writer is not None:
                self.writers[sent.writer] = next_end

    def remember(self, *, read: int, cached: int, readable: int, long_lived: int) -> None:
        """Each argument is a count of tokens from the prompt's start. `readable` is with every cause fixed."""
        all_sent = self._known + [_Sent() for _ in self._keys[len(self._known) :]]
        written = max(cached, readable)
        for tokens, sent in zip(self._tokens, all_sent, strict=True):
            sent.note_sending(self._seen)
            if read < tokens <= cached:
                sent.writer = self._seen.number
            sent.is_written = tokens <= written
            sent.is_long_lived = tokens <= long_lived or (sent.is_long_lived and tokens <= readable)
        self._table.put(self._keys, all_sent)


class Starts:
    """The starts of recent prompts. A request has some 200, for which a general LRU cache is too slow."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._sent: OrderedDict[int, _Sent] = OrderedDict()

    def of(self, seen: Seen, space: int, ruler: Ruler) -> Repeats:
        return Repeats(self, seen, space, ruler)

    def leading(self, keys: list[int]) -> list[_Sent]:
        """Up to the first that is not known."""
        return [self._sent[key] for key in takewhile(self._sent.__contains__, keys)]

    def put(self, keys: list[int], all_sent: list[_Sent]) -> None:
        # From the end, since a start is of no use once a shorter one is forgotten.
        for key, sent in zip(reversed(keys), reversed(all_sent), strict=True):
            self._sent[key] = sent
            self._sent.move_to_end(key)
        while len(self._sent) > self._most:
            self._sent.popitem(last=False)
