"""What a conversation reports. Events carry hashes and counts, never prompt text."""

from typing import Literal

from ._model import Frozen
from .contracts import Usage, Verdict
from .evidence import Location, Print
from .layers import LayerPrint
from .messages import NoteReason

BreakReason = Literal["rebuild", "compact", "model", "tools", "settings", "dynamic", "fallback", "unknown"]
RequestKind = Literal["send", "ask", "prewarm"]


class _Stamped(Frozen):
    conversation: str = ""
    model: str = ""
    time: float = 0.0
    """When the request began, in seconds since the epoch."""


class ModelRequest(_Stamped):
    type: Literal["model.request"] = "model.request"
    kind: RequestKind
    stable_prefix_key: str
    lifetime_seconds: int
    layers: tuple[LayerPrint, ...]
    shared_segments: int
    """How many segments equal those of the last request that was not an `ask`."""
    new_segments: tuple[Print, ...]


class NoteSent(_Stamped):
    type: Literal["ctx.note"] = "ctx.note"
    reason: NoteReason
    layer: str | None
    hash: int
    size: int


class PrefixBreak(_Stamped):
    type: Literal["ctx.prefix.break"] = "ctx.prefix.break"
    declared: bool
    reason: BreakReason
    location: Location


class TokenUsage(_Stamped):
    type: Literal["token_usage"] = "token_usage"
    usage: Usage
    verdict: Verdict
    diagnosis: str | None = None


class CacheFallback(_Stamped):
    """A cache feature was refused or failed, and the request goes without it."""

    type: Literal["cache.fallback"] = "cache.fallback"
    feature: str
    """With "bound_blocks", the retry leaves out the provider blocks that are bound to a prefix."""
    reason: str


class CacheStorage(_Stamped):
    """A stored cache was created or renewed, which is billed apart from any reply."""

    type: Literal["cache.storage"] = "cache.storage"
    created_tokens: int
    token_seconds: float
    """The storage booked. Deleting the cache early costs less."""


Event = ModelRequest | NoteSent | PrefixBreak | TokenUsage | CacheFallback | CacheStorage
