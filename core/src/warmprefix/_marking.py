"""How somebody else's body takes cache markers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Marking(ABC):
    """The rules for one body. `optimize` chooses the places and lifetimes, and this spells them.

    A marker ends a *part*: a tool, or an item of a message's content. Longer lifetimes always go before shorter ones.
    """

    lifetimes: tuple[int, ...]
    """The seconds that a new marker may ask for, from the shortest."""
    budget: int = 4
    """The most markers in the body, its own included."""
    reach: int = 0
    """How many parts before a marker an entry is sure to be found, without a marker of its own."""
    takes_cuts: bool = True
    """Whether two parts of text are read as one, so that a marker can go between two lines."""
    outlives_read: bool = False
    """Whether an entry can last longer than the one that was read for it."""
    marks_end: bool = False
    """Whether the server writes the request's end without a marker, unless `finish` tells it not to."""
    end_marker: int | None = None
    """If the body itself asks for its end to be written: the seconds that it states, or 0."""

    @abstractmethod
    def takes_marker(self, part: Json, message: Json | None) -> bool:
        """`message` is None for a tool."""

    @abstractmethod
    def marked(self, part: Json, seconds: int) -> list[Json]:
        """What stands for the part once it has a marker of this lifetime, in place of any that it had."""

    def stated_seconds(self, marker: Any) -> int:
        """The lifetime that one of the body's own markers states, or 0 if it leaves that open."""
        return 0

    def finish(self, body: Json, end_seconds: int) -> Json:
        """The marked body as it is to be sent. Its end is worth an entry of `end_seconds`, or none if that is 0."""
        return body
