"""What a log keeps of an exchange with a provider: hashes and counts."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from warmprefix import Usage

Count = Annotated[int, Field(ge=0, lt=2**53)]
Time = Annotated[float, Field(ge=0, lt=2**33)]


class Piece(NamedTuple):
    """A segment without its content."""

    section: Literal["tools", "system", "messages", "settings"]
    index: Count  # type: ignore[assignment]
    hash: int
    size: Count
    gist: int
    """A hash that ignores key order and white space, to tell a new spelling from new content."""
    label: str
    """A setting's name, "model" on what the model said, and else empty."""


class Uncut(NamedTuple):
    """The one piece that `pieces[start:end]` would be without cuts and notes. Of a note alone, its size is 0."""

    start: Count
    end: Count
    piece: Piece


class Start(NamedTuple):
    """The first so many bytes of a prompt."""

    size: Count
    hash: int


class Call(BaseModel, defer_build=True):
    """One model request, and what its response reported."""

    type: Literal["call"] = "call"
    api: str
    """The name of its wire format."""
    model: str
    time: Time | None = None
    account: Count | None = None
    """16 bits of a hash of its credential: enough to tell callers apart, and too few to identify a key.

    Different keys may have different caches, so `explain` claims no loss for a prefix that only another key sent. A
    conversation whose key rotates stays one, but a miss on an intact prefix just after the change is `cold`.
    """
    pieces: list[Piece] = Field(min_length=1)
    uncut: list[Uncut] = []
    notes: list[Count] = []
    """The positions of the pieces that hold a note of `pin_system`."""
    media: list[tuple[Count, Count]] = []
    """A piece's position, and how many of its bytes are encoded files, which say little of their tokens."""
    starts: list[Start] = []
    """From the shortest, and only where the cache goes by markers."""
    markers: list[tuple[Count, Count]] | None = None
    """Where entries are written: a count of pieces, and a lifetime. None where any prefix is cached."""
    lifetime: Count = 300
    stored_cache: int | None = None
    """A hash of the name of the stored cache that it reads."""
    system_ends: list[int] = []
    opening_ends: list[int] = []
    """Hashes of how the system text and the first message begin and end, to recognise them after an edit."""
    continues: int | None = None
    """A hash of the id under which the server holds the history."""
    continued_as: int | None = None
    usage: Usage | None = None
    """None if the log says nothing of a response. For one that never came, or was cut, figures are not observed."""
    prompt_usage: Usage | None = None
    """Of the first pass over the prompt, where `usage` is the sum of several."""
    reports_cache: bool = False
    diagnosis: str | None = None
    body: dict[str, Any] | None = None


class CacheChange(BaseModel, defer_build=True):
    """A stored cache was created, given a new lifetime, or deleted (a lifetime of 0)."""

    type: Literal["cache.change"] = "cache.change"
    name: int
    model: str = ""
    time: Time | None = None
    created_tokens: Count = 0
    lifetime: Time
    content: Call | None = None
    """What a new cache holds, cut as if it were a request."""
