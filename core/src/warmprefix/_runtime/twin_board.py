"""Where the twins of several processes meet. The core says what they would write, and a plugin keeps the board."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from .._memory import on_reset


@dataclass(eq=False)
class PrefixWrites:
    """What one request would cache. Keys are digests that are equal in every process, and sizes are in bytes."""

    entries: Mapping[int, int]
    """The size of each prefix that it writes, by key, from the shortest."""
    lifetime: float
    """For how many seconds they stay cached."""
    warm_size: int
    """So much of it is known to be cached."""
    least_size: int
    """An entry is worth a wait if it is at least this much longer than what is cached."""
    earlier: Mapping[int, int]
    """More of its prefixes, which another request may have written."""


class TwinBoard(Protocol):
    """A record, shared by processes, of the prefixes that are being written and those that are warm.

    Neither method may block or raise, since event loops call both. A board that cannot be reached holds nobody up.
    """

    def claim(self, writes: PrefixWrites, seconds: float, go: Callable[[bool, int], None]) -> None:
        """Take all the entries that are worth a wait, as soon as no other request holds any of them.

        Then call `go`, from any thread, with whether another request was ahead, and the size of the longest prefix
        that is warm. Only the first call counts, and after `seconds` the request goes anyway. Hold `writes` weakly,
        and let the claim lapse with it: an interrupt may keep it from its release.
        """

    def release(self, writes: PrefixWrites, cached: bool) -> None:
        """End the claim. With `cached`, the entries are now warm.

        Requests that made no claim come here too. So do finalisers and interrupts, so take no lock.
        """


_board: TwinBoard | None = None


def share_twins(board: TwinBoard | None) -> None:
    """From now on, this process's twins also wait for those on `board`. None undoes that, as `reset_memory` does."""
    global _board
    _board = board


def shared_board() -> TwinBoard | None:
    return _board


on_reset(lambda: share_twins(None))
