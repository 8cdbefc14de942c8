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
    ModelProfile,
    ReplyUsage,
    Segment,
    WireFormat,
    find_profile,
)

from ._blocks import SERVER_CALLS, THINKING, Json, as_blocks, text_block
from ._markers import Slot, Ttl, markers_of, place_markers
from ._refusals import REFUSED_FEATURES
from ._segments import Segmenter
from ._settings import Settings
from ._usage import usage_in

_SECONDS = {"5m": 300, "1h": 3600}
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

    def is_deferred(self, tool: Json) -> bool:
        return bool(tool.get("defer_loading"))

    def segments(self, body: Json) -> list[Segment]:
        return self._segmenter(body)

    # Markers.

    def mark(self, body: Json, hint: PromptCacheHint) -> Json:
        """The body's own markers stay, and count against the four allowed."""
        marked = dict(body)
        at = Boundaries(
            tools=len(body.get("tools") or ()),
            system=len(as_blocks(body.get("system"))),
            previous_end=hint.previous_end,
            current_end=hint.current_end,
        )
        self.place_markers(marked, hint, at, markers_of(body))
        return marked

    def place_markers(self, body: Json, hint: PromptCacheHint, at: Boundaries, theirs: dict[Slot, list[Json]]) -> None:
        if hint.enabled and "cache_control" not in hint.refused:
            place_markers(body, at, theirs, self._ttl(hint), self.settings.max_markers)

    def _ttl(self, hint: PromptCacheHint) -> Ttl:
        if "ttl" in hint.refused:
            return "5m"
        return self.settings.ttl or ("1h" if hint.ttl_seconds > _SECONDS["5m"] else "5m")

    def lifetime(self, hint: PromptCacheHint) -> int:
        """The seconds that the markers ask for: 300 or 3,600."""
        return _SECONDS[self._ttl(hint)]

    def cache_use(self, body: Json, segments: list[Segment]) -> CacheUse:
        usual = _SECONDS["5m"]
        marked = [(end, segment.marker) for end, segment in enumerate(segments, 1) if segment.marker]
        markers = {end: _SECONDS.get(marker.get("ttl"), usual) for end, marker in marked}
        return CacheUse(usual, markers, continues=(body.get("thread") or {}).get("previous_message_id") or "")

    # Notes and thinking.

    @property
    def may_bind_thinking(self) -> bool:
        return self.profile.binds_thinking or not self.is_claude

    @property
    def strips_thinking(self) -> bool:
        """Whether a user message may strip earlier thinking, and the cache behind it."""
        return not (self.is_claude and self.profile.keeps_thinking)

    def takes_note(self, message: Json) -> bool:
        return bool(message["role"] == "user")

    def needs_note_in_result(self, history: list[Json]) -> bool:
        """True too while one of the server's own tools is running."""
        blocks = [block for message in history[-2:-1] for block in as_blocks(message["content"])]
        answered = {block.get("tool_use_id") for block in blocks}
        is_running = any(block["type"] in SERVER_CALLS and block["id"] not in answered for block in blocks)
        from_code = any((block.get("caller") or {}).get("type", "direct") != "direct" for block in blocks)
        return self.strips_thinking or is_running or from_code

    def with_note(self, message: Json, note: str, in_result: bool) -> list[Json]:
        blocks = as_blocks(message["content"] or None)
        if in_result and blocks and blocks[-1]["type"] == "tool_result":
            result = blocks[-1] | {"content": [*as_blocks(blocks[-1].get("content") or None), text_block(note)]}
            return [message | {"content": [*blocks[:-1], result]}]
        return [message | {"content": [*blocks, text_block(note)]}]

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
