"""Findings from a conversation's own events, which carry its verdicts and know its layers."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from warmprefix import Event
from warmprefix.toolkit import BYTES_PER_TOKEN, CacheStorage, ModelError, ModelRequest, PrefixBreak, TokenUsage
from warmprefix_record import Piece

from ..logs.entries import Entry
from .differences import cause_of
from .findings import Block, Break, Finding, Loss, Pause, Tokens
from .pieces import blocks_of, content_bytes

_MAX_PIECES = 300_000
_CONVERSATION_PIECES = 10  # What a conversation weighs by itself.
_MAX_OPEN_REQUESTS = 2_000
_MAX_UNKNOWN_PIECES = 100_000
_LAST_STABLE_PRIORITY = 500
_UNKNOWN = Piece("messages", 0, 0, 0, 0, "")
# What these declared breaks do to the history. Each also makes it shorter.
_HISTORY_CAUSES = {"compact": "history_trimmed", "clear": "history_rewritten"}


@dataclass(slots=True)
class _Conversation:
    pieces: list[Piece] = field(default_factory=list)
    last_request: int | None = None
    last_ended: Hashable = None
    time: float = 0
    cached: int = 0
    lifetime: int = 0


@dataclass(slots=True)
class _Open:
    """The events of a request whose usage is still to come."""

    request: ModelRequest | ModelError | None = None
    failed_as: int | None = None
    """The number that its error was given."""
    broke: PrefixBreak | None = None
    created_tokens: int = 0

    @property
    def answered(self) -> ModelRequest | None:
        return self.request if isinstance(self.request, ModelRequest) else None


class _Prompt(NamedTuple):
    pieces: list[Piece]
    request: ModelRequest


def model_of(event: Event) -> str:
    return event.model.partition(":")[2]


def _request_of(event: Event) -> Hashable:
    """Older logs have no id, and there the events of one request share its time."""
    return event.request or (event.conversation, event.time)


def _weight(conversation: _Conversation) -> int:
    return min(len(conversation.pieces) + _CONVERSATION_PIECES, _MAX_PIECES)


class Events:
    def __init__(self) -> None:
        self._conversations: LRUCache[str, _Conversation] = LRUCache(_MAX_PIECES, getsizeof=_weight)
        self._open: LRUCache[Hashable, _Open] = LRUCache(_MAX_OPEN_REQUESTS)
        self._latest: _Prompt | None = None

    @property
    def blocks(self) -> list[Block]:
        """Of the latest request."""
        return _layer_blocks(*self._latest) if self._latest else []

    def hold(self, event: ModelRequest | PrefixBreak | CacheStorage) -> None:
        """The events of several threads may be interleaved."""
        held = self._open.setdefault(_request_of(event), _Open())
        if isinstance(event, ModelRequest):
            held.request = event
            held.failed_as = None  # Any error before it was a try that got no answer.
            held.broke = None
        elif isinstance(event, PrefixBreak):
            held.broke = event
        else:
            held.created_tokens = event.created_tokens

    def fail(self, number: int, event: ModelError) -> None:
        """If the request may have been billed, its usage follows."""
        held = self._open.setdefault(_request_of(event), _Open())
        held.request = event
        held.failed_as = number
        if event.break_reason and event.break_location:
            is_declared = event.break_reason != "unknown"
            held.broke = PrefixBreak(declared=is_declared, reason=event.break_reason, location=event.break_location)

    def failed_as(self, event: TokenUsage) -> int | None:
        """The number of the failed request that this usage belongs to, as a cut stream's does."""
        held = self._open.get(_request_of(event))
        return held.failed_as if held else None

    def is_counted(self, event: TokenUsage) -> bool:
        """A conversation that is interrupted while it reports a request adds an unknown usage, to be safe."""
        if event.usage.input_observed or _request_of(event) in self._open:
            return False
        chat = self._conversations.get(event.conversation)
        return chat is not None and chat.last_ended == _request_of(event)

    def finding(self, number: int, entry: Entry, event: TokenUsage) -> Finding:
        held = self._open.pop(_request_of(event), None) or _Open()
        request = held.answered
        chat = self._conversations.pop(event.conversation, None) or _Conversation()
        lifetime = request.lifetime_seconds if request else chat.lifetime
        kind = held.request.kind if held.request else "send"
        tokens = Tokens.of(event.usage, lifetime)
        if request and kind in ("prewarm", "ping") and tokens.lacks_input:
            tokens = Tokens(0, 0, {})  # Making a stored cache served it, so nothing else was posted.
        reported = event.usage.cache_observed or event.verdict not in ("unreported", "disabled")
        finding = Finding(
            number,
            entry.file,
            entry.line,
            entry.item,
            model_of(event),
            event.verdict,
            tokens,
            previous=chat.last_request,
            time=event.time,
            reported=reported and not tokens.lacks_input,
            is_ping=kind == "ping",
            diagnosis=event.diagnosis,
            like=event.like,
        )
        _add_loss(finding, chat, held)
        finding.charge_creation(held.created_tokens)
        if chat.cached and event.verdict in ("hit", "expired", "prefix_changed"):
            intact = min(chat.cached, finding.tokens.input) if event.verdict == "expired" else finding.tokens.read
            finding.pause = Pause(event.time - chat.time, chat.lifetime, intact)

        chat.last_request = number
        chat.last_ended = _request_of(event)
        if kind == "ping":
            chat.time = event.time  # It renews the entry, and changes nothing else.
        elif kind != "ask":
            chat.time = event.time
            chat.lifetime = lifetime
            if request:
                _extend(chat.pieces, request)
                self._latest = _Prompt(chat.pieces, request)
            if not tokens.lacks_input:  # Otherwise the entry before it is all that is known.
                chat.cached = _left_in_cache(event, chat)
        self._conversations[event.conversation] = chat
        return finding


def _left_in_cache(event: TokenUsage, chat: _Conversation) -> int:
    """By the first pass over the prompt, since the next request does not repeat the others."""
    if event.verdict == "too_short":
        return 0
    first_pass = Tokens.of_first_pass(event.usage, chat.lifetime, lambda: content_bytes(chat.pieces) // BYTES_PER_TOKEN)
    return first_pass.left_in_cache


def _add_loss(finding: Finding, chat: _Conversation, held: _Open) -> None:
    tokens = finding.tokens
    verdict = finding.verdict
    broke = held.broke
    wanted = min(chat.cached, tokens.input)

    if broke and (verdict in ("prefix_changed", "unreported", "disabled") or broke.reason == "expired"):
        pieces = list(chat.pieces)
        shared = 0
        if held.request:
            _extend(pieces, held.request)
            shared = held.request.shared_segments
        kept = _kept_pieces(chat.pieces[shared:], pieces[shared:])
        at = broke.location
        cause = cause_of(at.section, chat.pieces[shared:], pieces[shared:], max(kept, 1), at.setting)
        if broke.reason == "expired":
            cause = "expired"  # The entry was gone already, so tidying lost nothing more.
        elif broke.reason in _HISTORY_CAUSES and at.section == "messages":
            cause = _HISTORY_CAUSES[broke.reason]
            sent_before = content_bytes(pieces[: shared + kept]) / max(content_bytes(pieces), 1)
            wanted = min(wanted, round(tokens.input * sent_before))
        finding.verdict = "expired" if cause == "expired" else "prefix_changed"
        loss = Loss(cause, at=_break_of(broke, pieces, shared, held.answered))
    elif verdict == "prefix_changed":
        loss = Loss("history_rewritten")  # The line of its break is missing.
    elif verdict in ("hit", "cold"):
        return
    else:
        loss = Loss(verdict)

    if verdict != "too_short":
        loss.tokens = max(wanted - tokens.read, 0) if finding.reported else None
    finding.losses = [loss]


def _extend(pieces: list[Piece], request: ModelRequest | ModelError) -> None:
    # A fork, a resumed conversation or a torn line leaves the shared part unknown.
    shared = min(max(request.shared_segments, 0), len(pieces) + _MAX_UNKNOWN_PIECES)
    pieces += [_UNKNOWN] * (shared - len(pieces))
    del pieces[shared:]
    for section, index, content_hash, size in request.new_segments:
        pieces.append(Piece(section, index, content_hash, size, gist=content_hash, label=""))


def _kept_pieces(old: list[Piece], new: list[Piece]) -> int:
    """How many of `new` stand for what `old` had."""
    known = {piece.hash for piece in old if piece.section == "messages"}
    counts = (count for count, piece in enumerate(new, 1) if piece.hash in known)
    return max(counts, default=min(len(old), len(new)))


def _break_of(broke: PrefixBreak, pieces: list[Piece], shared: int, request: ModelRequest | None) -> Break:
    at = broke.location
    blocks = _layer_blocks(pieces, request)
    intact_bytes = content_bytes(pieces[:shared])
    # A layer begins inside its block, so the map can place the break more finely than the segments do.
    names = [block.name for block in blocks]
    if f"layer {at.layer}" in names:
        intact_bytes = sum(block.size for block in blocks[: names.index(f"layer {at.layer}")])
    return Break(
        at.section,
        at.index,
        blocks,
        intact_bytes,
        layer=at.layer,
        setting=at.setting,
        declared=broke.declared,
        reason=broke.reason,
    )


def _layer_blocks(pieces: list[Piece], request: ModelRequest | None) -> list[Block]:
    """The map, with the first system blocks drawn as the stable layers that they are made of."""
    blocks = blocks_of(pieces)
    names = [block.name for block in blocks]
    if request is None or "system[0]" not in names:
        return blocks
    parts = [
        Block(f"layer {layer.id}", layer.size)
        for layer in request.layers
        if layer.role == "system" and layer.priority <= _LAST_STABLE_PRIORITY
    ]
    if not parts:
        return blocks
    start = names.index("system[0]")
    end = start + 1
    framing = blocks[start].size - sum(part.size for part in parts)
    if framing < 0 and "system[1]" in names:  # A checkpoint cuts the layers into two blocks.
        framing += blocks[end].size
        end += 1
    parts[-1] = parts[-1]._replace(size=max(parts[-1].size + framing, 0))
    return [*blocks[:start], *parts, *blocks[end:]]
