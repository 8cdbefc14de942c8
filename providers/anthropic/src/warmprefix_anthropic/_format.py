"""The shape of the Messages API, on the Claude API, Bedrock's InvokeModel and Vertex."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

from warmprefix import Config, PromptCacheHint
from warmprefix.toolkit import (
    Boundaries,
    CacheUse,
    Marking,
    ModelProfile,
    ReplyUsage,
    Segment,
    WireFormat,
    find_profile,
)

from ._blocks import SERVER_CALLS, THINKING, Json, as_blocks, text_block
from ._markers import SECONDS, Slot, Ttl, place_markers
from ._marking import CacheControls
from ._refusals import REFUSED_FEATURES
from ._segments import Segmenter
from ._settings import Settings
from ._usage import usage_in

_UNKNOWN_MODEL = ModelProfile(caching="marked", min_cache_tokens=1024, binds_thinking=True)
_SOME_CLAUDE = re.compile(r"^arn:|opus|sonnet|haiku|fable|mythos", re.I)
# Bedrock's binary frames each hold one event, in base64.
_BEDROCK_FRAME = re.compile(rb'\{"bytes": ?"([A-Za-z0-9+/=]+)"')


class MessagesFormat(WireFormat):
    """The format `anthropic`."""

    name = "anthropic"
    paths = (
        r"(?<!/threads)/[^/]+/messages$|^/messages$",
        r"/model/(?P<model>.+)/invoke(-with-response-stream)?$",
        r"/models/(?!count-tokens)(?P<model>[^/]+):(rawPredict|streamRawPredict)$",
    )
    system_fields = ("system",)
    media_fields = ("source",)
    marker_fields = ("cache_control",)
    private_fields = ("mcp_servers.authorization_token",)
    refusals = REFUSED_FEATURES

    def __init__(self, model: str, endpoint: str = "", config: Config | None = None) -> None:
        super().__init__(model, endpoint, config)
        self.settings = self.config.prompt_cache.settings("anthropic", Settings)
        self.is_claude = self.profile.maker == "anthropic"
        """Compatible servers take Claude's markers, and cache in their own way."""
        self._segmenter = Segmenter(model)

    def find_profile(self) -> ModelProfile:
        """On this API, an ARN or a gateway's alias such as `opus-support` is some Claude."""
        default = find_profile("claude") if _SOME_CLAUDE.search(self.model) else _UNKNOWN_MODEL
        return find_profile(self.model, self.config, default=default)

    @classmethod
    def likeness(cls, body: Json, response: Any) -> int:
        model = str(body.get("model", ""))
        if not isinstance(body.get("messages"), list) or not (model or "anthropic_version" in body):
            return 0
        tool = (body.get("tools") or [{}])[0]
        if "system" in body or "input_schema" in tool or "anthropic_version" in body:
            return 3
        return 2 if "claude" in model and "/" not in model else 0

    def text_part(self, text: str) -> Json:
        return text_block(text)

    def is_deferred(self, tool: Json) -> bool:
        return bool(tool.get("defer_loading"))

    def segments(self, body: Json) -> list[Segment]:
        return self._segmenter(body)

    # Markers.

    def marking(self, body: Json, refused: frozenset[str]) -> Marking | None:
        if "cache_control" in refused:
            return None
        asked = PromptCacheHint(ttl_seconds=self.config.cache_ttl_override or SECONDS["5m"], refused=refused)
        lifetimes = [self.lifetime(asked)]
        is_open = not (self.settings.ttl or self.config.cache_ttl_override or "ttl" in refused)
        if is_open and self.is_claude:
            lifetimes = [lifetime.seconds for lifetime in self.profile.lifetimes]
        return CacheControls.of(body, tuple(lifetimes), self.settings.max_markers, takes_cuts=self.is_claude)

    def is_stored(self, body: Json) -> bool:
        return self.is_thread(body)

    def is_thread(self, body: Json) -> bool:
        return bool(body.get("thread"))

    def place_markers(self, body: Json, hint: PromptCacheHint, at: Boundaries, theirs: dict[Slot, list[Json]]) -> None:
        if hint.enabled and "cache_control" not in hint.refused:
            place_markers(body, at, theirs, self._ttl(hint), self.settings.max_markers)

    def _ttl(self, hint: PromptCacheHint) -> Ttl:
        if "ttl" in hint.refused:
            return "5m"
        return self.settings.ttl or ("1h" if hint.ttl_seconds > SECONDS["5m"] else "5m")

    def lifetime(self, hint: PromptCacheHint) -> int:
        """The seconds that the markers ask for: 300 or 3,600."""
        return SECONDS[self._ttl(hint)]

    def cache_use(self, body: Json, segments: list[Segment]) -> CacheUse:
        usual = SECONDS["5m"]
        marked = [(end, segment.marker) for end, segment in enumerate(segments, 1) if segment.marker]
        markers = {end: SECONDS.get(marker.get("ttl"), usual) for end, marker in marked}
        return CacheUse(usual, markers, continues=(body.get("thread") or {}).get("previous_message_id") or "")

    # Notes and thinking.

    @property
    def may_bind_thinking(self) -> bool:
        return self.profile.binds_thinking or not self.is_claude

    @property
    def strips_thinking(self) -> bool:
        """Whether a user message may strip earlier thinking, and the cache behind it."""
        return not (self.is_claude and self.profile.keeps_thinking)

    def takes_notes(self, history: list[Json], end: int, refused: frozenset[str]) -> bool:
        """The server hides a message with `clear_at`, and all that comes before a compaction."""
        message, later = history[end - 1], history[end:]
        is_compacted = any(block["type"] == "compaction" for each in later for block in self.parts(each))
        if self.is_reply(message) or message.get("clear_at") or is_compacted:
            return False
        # A system message must end the request, or precede a reply.
        return not later or self.is_reply(later[0]) or not self._takes_system_message(history[:end], refused)

    def with_notes(self, history: list[Json], notes: list[str], refused: frozenset[str]) -> list[Json]:
        message, texts = history[-1], list(map(text_block, notes))
        blocks = self.parts(message)
        if self._takes_system_message(history, refused):
            return [message, {"role": "system", "content": texts}]
        in_result = self.strips_thinking or _awaits_results_alone(history)
        if in_result and blocks and blocks[-1]["type"] == "tool_result":
            result = blocks[-1] | {"content": [*self.parts(blocks[-1]), *texts]}
            return [message | {"content": [*blocks[:-1], result]}]
        return [message | {"content": [*blocks, *texts]}]

    def _takes_system_message(self, history: list[Json], refused: frozenset[str]) -> bool:
        is_honoured = self.profile.note_role == "system" and "tool_changes" not in refused
        return is_honoured and history[-1]["role"] == "user" and not _awaits_results_alone(history)

    def shows_thinking(self, events: list[Json]) -> bool:
        blocks = [block for event in events for block in event.get("content") or [event.get("content_block") or {}]]
        return any(block.get("type") in THINKING for block in blocks)

    def signature_of(self, message: Json) -> str | None:
        for block in as_blocks(message.get("content")):
            if block["type"] in THINKING:
                return block.get("signature") or block.get("data")
        return None

    def without_thinking(self, message: Json) -> list[Json]:
        kept = [block for block in as_blocks(message["content"]) if block["type"] not in THINKING]
        return [message | {"content": kept}] if kept else []

    # Replies.

    @classmethod
    def read_events(cls, content: bytes) -> list[Json]:
        events = super().read_events(content)
        for payload in () if events else _BEDROCK_FRAME.findall(content):
            with suppress(ValueError):
                events.append(json.loads(base64.b64decode(payload)))
        return events

    def read_usage(self, events: list[Json]) -> ReplyUsage:
        return usage_in(events)

    def is_cut(self, events: list[Json]) -> bool:
        kinds = [event.get("type") for event in events]
        return "message_start" in kinds and "message_delta" not in kinds


def _awaits_results_alone(history: list[Json]) -> bool:
    """Whether one of the server's own tools is running, or has made the calls that the last message answers."""
    blocks = [block for message in history[-2:-1] for block in as_blocks(message["content"])]
    answered = {block.get("tool_use_id") for block in blocks}
    is_running = any(block["type"] in SERVER_CALLS and block["id"] not in answered for block in blocks)
    return is_running or any((block.get("caller") or {}).get("type", "direct") != "direct" for block in blocks)
