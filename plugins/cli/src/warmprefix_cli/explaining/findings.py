"""What is known of each request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from warmprefix import Usage


class Tokens(NamedTuple):
    input: int
    """The whole prompt."""
    read: int
    written: dict[int, int]
    """By lifetime."""
    output: int = 0
    lacks_output: bool = False
    """The request was posted, and its output is not known, as for a stream that was stopped."""
    lacks_input: bool = False
    """Nor is its input. The count is then 0, or an estimate."""
    usage: Usage | None = None
    """All that was billed, with what decides its rates."""
    lifetime: int = 0
    """Of its writes whose own was not reported."""

    @classmethod
    def of(cls, usage: Usage, lifetime: int) -> Self:
        """`lifetime` is for the writes whose own the provider did not report."""
        written = dict(usage.cache_creation_by_ttl)
        unsplit = usage.cache_creation_input_tokens - sum(written.values())
        if unsplit > 0:
            written[lifetime] = written.get(lifetime, 0) + unsplit
        return cls(
            usage.input_tokens,
            usage.cached_input_tokens,
            written,
            usage.output_tokens,
            lacks_output=not usage.output_observed,
            lacks_input=not usage.input_observed,
            usage=usage,
            lifetime=lifetime,
        )

    @classmethod
    def of_first_pass(cls, usage: Usage, lifetime: int, estimate: Callable[[], int]) -> Self:
        """Without what the provider's own tools added. `estimate` gives the prompt's size where that is unknown."""
        first = usage.calls()[0]
        summed = cls.of(first, lifetime)
        if first.least_prompt_tokens is None:
            return summed
        size = first.least_prompt_tokens or min(estimate(), summed.input // 2)
        read = min(summed.read, size)
        written = min(summed.all_written, size - read)
        return cls(size, read, {lifetime: written} if written else {})

    @property
    def all_written(self) -> int:
        return sum(self.written.values())

    @property
    def plain(self) -> int:
        return max(self.input - self.read - self.all_written, 0)

    @property
    def left_in_cache(self) -> int:
        """Where writes are not reported, the whole prompt is cached."""
        if self.written:
            return self.read + self.all_written
        return self.input


class Block(NamedTuple):
    """A stretch of the prompt, for the map."""

    name: str
    size: int


@dataclass(slots=True)
class Break:
    """A place where a request differs from the one before it."""

    section: str
    index: int
    blocks: list[Block]
    intact_bytes: int
    layer: str | None = None
    setting: str | None = None
    field: str | None = None
    offset: int | None = None
    was: str | None = None
    now: str | None = None
    declared: bool = False
    reason: str | None = None

    @property
    def place(self) -> str:
        if self.section == "settings":
            return f"settings: {self.setting or self.index}"
        parts = [f"{self.section}[{self.index}]"]
        if self.layer:
            parts.append(f"layer {self.layer}")
        if self.field not in (None, "text", "content"):
            parts.append(str(self.field))
        if self.offset is not None:
            parts.append(f"offset {self.offset}")
        return ", ".join(parts)


class Pause(NamedTuple):
    seconds: float
    lifetime: int
    intact_tokens: int
    """What the request would have read, had the entry lasted."""

    @property
    def outlasted_entry(self) -> bool:
        return self.seconds > self.lifetime


@dataclass(slots=True)
class Loss:
    """One cause's share of what a request failed to read."""

    cause: str
    tokens: int | None = 0
    """What fixing it lets the request read, beyond what the losses before it account for. None is unknown."""
    at: Break | None = None
    needs: frozenset[str] = frozenset()
    """The other causes that must be fixed before this one's tokens are read."""
    unwritten: int = 0
    """How many of the tokens would first have had to be written, at a premium."""
    lengthened: int = 0
    """How many would have had to be written for the longer lifetime, at a higher one."""
    unread: dict[int, int] = field(default_factory=dict)
    """The tokens that were written and never read, by lifetime. They are no part of `tokens`."""

    @property
    def unread_tokens(self) -> int:
        return sum(self.unread.values())


@dataclass(slots=True)
class Finding:
    request: int
    file: str
    line: int
    item: int | None
    model: str
    verdict: str
    tokens: Tokens
    previous: int | None = None
    """The request that this one follows in its conversation."""
    conversation: int = field(default=0, compare=False)
    opener: int = field(default=0, compare=False)
    """The first request of its conversation. Unlike the number, it stays when other conversations are corrected."""
    time: float | None = None
    estimated: bool = False
    """The log has no usage for it, so its counts come from its size."""
    reported: bool = True
    """False where the response has usage, but no cache figures."""
    is_ping: bool = False
    losses: list[Loss] = field(default_factory=list)
    """In the order in which the cache meets them."""
    diagnosis: str | None = None
    pause: Pause | None = None
    recreated_cache: bool = False
    like: str | None = None
    """The model by which it is priced."""

    @property
    def cause(self) -> str | None:
        return self.losses[0].cause if self.losses else None

    @property
    def prefix_break(self) -> Break | None:
        return self.losses[0].at if self.losses else None

    @property
    def lost_tokens(self) -> int | None:
        if any(loss.tokens is None for loss in self.losses):
            return None
        return sum(loss.tokens or 0 for loss in self.losses)

    @property
    def has_lost(self) -> bool:
        """A prompt that was too short to cache has a cause too, but lost nothing."""
        return any(loss.tokens or loss.unread or loss.at for loss in self.losses)

    def leave_markers_to_optimize(self) -> None:
        """It marks a place once that comes back, so no other fix waits for a marker."""
        self.losses = [loss for loss in self.losses if loss.cause != "no_marker" or loss.tokens]
        for loss in self.losses:
            loss.needs -= {"no_marker"}

    def charge_creation(self, tokens: int) -> None:
        """Where a break made a new stored cache necessary, the loss is in creating it, and not in the reply."""
        if not tokens or not self.prefix_break:
            return
        for loss in self.losses:
            loss.tokens = 0
        self.losses[-1].tokens = tokens
        self.recreated_cache = True
