"""What is known of each request, and the words for it."""

from dataclasses import dataclass
from typing import NamedTuple

from ..prices import Tokens


class Cause(NamedTuple):
    title: str
    mend: str


_APPEND = "Keep the history append-only"
CAUSES = {
    "tools_reordered": Cause("tools reordered", "Sort the tools by name before every request."),
    "tools_added": Cause("tool added", "Declare every tool from the first request, or defer the late ones."),
    "tools_removed": Cause("tool removed", "Keep the tool in the list, and refuse calls to it instead."),
    "tools_edited": Cause("tool edited", "Keep changing text, such as dates and counts, out of tool definitions."),
    "tools_reserialised": Cause("tool re-serialised", "Build each schema once, and send it in the same key order."),
    "system_changed": Cause(
        "system text changed", "Freeze the system text. Send what changes as a new message after the history."
    ),
    "history_rewritten": Cause("history rewritten", f"{_APPEND}. If old messages must shrink, do it rarely."),
    "history_trimmed": Cause("history trimmed", f"{_APPEND}. If it must be cut, cut much at once, and rarely."),
    "history_reserialised": Cause(
        "history re-serialised", "Replay each message as it was first sent, with the same key order and white space."
    ),
    "tail_dropped": Cause(
        "tail not kept", "Keep reminders in the history once they are sent, or put the last marker before them."
    ),
    "model_changed": Cause("model changed", "Keep one model for a conversation. Give side jobs their own."),
    "setting_changed": Cause("setting changed", "Send the same value for the whole conversation."),
    "no_marker": Cause("no marker", "Mark the end of the system text, and the last message of every request."),
    "history_not_stored": Cause(
        "history not stored", "A request on a cachedContent reads nothing else. Leave long runs to implicit caching."
    ),
    "disabled": Cause("caching disabled", "Set prompt_cache.enabled to true."),
    "too_short": Cause("too short to cache", "Nothing, unless stable text sent later can move into the prefix."),
    "expired": Cause("expired", "Choose a longer lifetime, or renew the entry during long waits."),
    "provider_miss": Cause(
        "the provider missed",
        "The prefix was intact. Warm the cache before a fan-out, keep one cache key, and check for long pauses.",
    ),
    "unreported": Cause("not reported", "Ask for usage in streams, and turn on the server's cache reporting."),
}


class Block(NamedTuple):
    """A stretch of the prompt, for the map."""

    name: str
    size: int


@dataclass(slots=True)
class Break:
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
        field = None if self.field in ("text", "content") else self.field
        offset = None if self.offset is None else f"offset {self.offset}"
        layer = self.layer and f"layer {self.layer}"
        return ", ".join(filter(None, [f"{self.section}[{self.index}]", layer, field, offset]))


class Pause(NamedTuple):
    seconds: float
    lifetime: int
    intact_tokens: int
    """What the request would have read, had the entry lasted."""


@dataclass(slots=True)
class Finding:
    request: int
    file: str
    line: int
    model: str
    verdict: str
    tokens: Tokens
    previous: int | None = None
    """The request that this one follows in its conversation."""
    conversation: int = 0
    time: float | None = None
    estimated: bool = False
    """The log has no usage for it, so its counts come from its size."""
    reported: bool = True
    """False where the response has usage, but no cache figures."""
    cause: str | None = None
    lost_tokens: int | None = 0
    diagnosis: str | None = None
    prefix_break: Break | None = None
    pause: Pause | None = None
    recreated: bool = False

    def charge_creation(self, tokens: int) -> None:
        """Where a break made a new stored cache necessary, the loss is in creating it, and not in the reply."""
        if tokens and self.prefix_break:
            self.lost_tokens, self.recreated = tokens, True
