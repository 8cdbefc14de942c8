"""What every format of log is read into."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from warmprefix import Event
from warmprefix_record import CacheChange, Call

Json = dict[str, Any]
Shows = Literal["wire", "content", "usage"]
"""The body as the provider got it; the prompt before a framework translated it; or no history at all."""


class Unusable(Exception):
    """Why a line or file cannot be used, as a clause. It never quotes the log, which may hold keys."""


@dataclass(slots=True)
class LoggedCall:
    """A model request, and what else its log knows of it."""

    call: Call
    shows: Shows = "wire"
    blind_spot: str | None = None
    """A sentence on what the log cannot show of it."""
    scope: str = ""
    """Requests of different scopes are never compared."""
    id: str | None = None
    """Entries with the same id are one request."""
    may_be_replay: bool = False
    """If another entry has its id, that one is the original."""
    conversation: str | None = None
    after_compaction: bool = False


class Failed(NamedTuple):
    """A model request that got an error, and keeps its number."""

    model: str


class LeftOut(NamedTuple):
    """Something that looks like a request, but of which the log shows no bill."""

    reason: str
    may_be_billed: bool = False
    """It may have reached the provider, so the whole cost is unknown."""


Record = LoggedCall | CacheChange | Event | Failed | LeftOut


class Entry(NamedTuple):
    file: str
    line: int
    record: Record | None
    """None for a line that is understood, and says nothing of caching."""
    item: int | None = None
    """Its position, where a line or a JSON document holds several."""
    format: str = "warmprefix"


class LogFormat(ABC):
    """Reads one format. Each file gets an instance of its own, which may remember earlier lines."""

    name: ClassVar[str]
    needs_sorting: ClassVar[bool] = True
    """Whether its writers leave requests out of order, or repeat them."""

    @abstractmethod
    def recognises(self, value: Json) -> bool:
        """Whether a JSON object is of this format."""

    def items(self, value: Json) -> Iterable[Any]:
        """The parts of the object that are read, and may fail, one by one."""
        return [value]

    @abstractmethod
    def read(self, item: Any) -> Record | None:
        """None for an item that says nothing of caching. A damaged one may raise any error of a failed lookup."""
