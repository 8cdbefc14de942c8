"""What a conversation reports. Events carry hashes and counts, never prompt text."""

from typing import Literal

from pydantic import Field

from ._contracts import Verdict
from ._fingerprint import Location, SegmentHash
from ._layers import LayerHash
from ._messages import NoteReason
from ._model import Frozen, unstored_default
from ._usage import Usage

BreakReason = Literal[
    "rebuild", "compact", "clear", "expired", "model", "tools", "settings", "dynamic", "fallback", "unknown"
]
RequestKind = Literal["send", "ask", "prewarm", "ping"]


class _Stamped(Frozen):
    conversation: str = ""
    """The `id` of the conversation."""
    request: str = ""
    """The id that all of one request's events share, its retries included."""
    model: str = ""
    like: str | None = unstored_default(None)
    """The model that the configuration says this one is like, and by which it is priced."""
    time: float = 0.0
    """When the request began, in seconds since the epoch."""


class ModelRequest(_Stamped):
    """A request succeeded. Its notes, any break and its usage follow, with no other request's events between."""

    type: Literal["model.request"] = "model.request"
    kind: RequestKind
    stable_prefix_key: str
    lifetime_seconds: int
    layers: tuple[LayerHash, ...]
    shared_segments: int
    """How many segments equal those of the last request that was kept: a send or a prewarm."""
    new_segments: tuple[SegmentHash, ...]


class ModelError(_Stamped):
    """A request failed or was given up. If it may have been billed, a `token_usage` follows.

    The error's message is left out, since it can quote the prompt.
    """

    type: Literal["model.error"] = "model.error"
    kind: RequestKind
    stable_prefix_key: str
    shared_segments: int
    new_segments: tuple[SegmentHash, ...]
    break_reason: BreakReason | None = None
    """Set, with `break_location`, if the request did not extend the last one."""
    break_location: Location | None = None
    error: str
    """The name of the error's class, or "Abandoned" for a stream that was left."""
    status: int | None = None
    """The HTTP status, if there was one."""


class NoteSent(_Stamped):
    """A note went with the request. `layer` is set if it tells of a layer's change."""

    type: Literal["ctx.note"] = "ctx.note"
    reason: NoteReason
    layer: str | None
    hash: int
    size: int


class PrefixBreak(_Stamped):
    """The request did not extend the last one. It is `declared` unless its reason is `unknown`."""

    type: Literal["ctx.prefix.break"] = "ctx.prefix.break"
    declared: bool
    reason: BreakReason
    location: Location


class TokenUsage(_Stamped):
    """What the request was billed, and the verdict on it. This is the last event of a request."""

    type: Literal["token_usage"] = "token_usage"
    usage: Usage
    verdict: Verdict
    diagnosis: str | None = None


class CacheFallback(_Stamped):
    """A cache feature was refused or failed, and the request goes without it."""

    type: Literal["cache.fallback"] = "cache.fallback"
    feature: str
    """Four names make the conversation itself act. With "bound_blocks" it drops, for good, the provider blocks that
    are bound to a prefix. With "provider_blocks" it drops all of them, such as reasoning that no longer verifies.
    With "output_format" every output schema goes in a note. With "schema" only this one does, or else the tools
    go without `strict`."""
    reason: str
    is_lasting: bool = Field(default=True, exclude=True, repr=False)
    """Whether the endpoint's other requests should go without the feature too, for a day, if the retry works."""


class CacheStorage(_Stamped):
    """A stored cache was created or renewed, which is billed apart from any reply."""

    type: Literal["cache.storage"] = "cache.storage"
    created_tokens: int
    token_seconds: float
    """The storage booked. Deleting the cache early costs less."""


Event = ModelRequest | ModelError | NoteSent | PrefixBreak | TokenUsage | CacheFallback | CacheStorage
