"""The shape of Converse and ConverseStream."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from warmprefix import Config, Message, PromptCacheHint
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

from ._blocks import POINT, Json, kind_of, signature_in
from ._decoding import usage_in
from ._dialects import CLAUDE, Dialect, dialect_of
from ._encoding import without_reasoning
from ._importing import is_converse_message, read_message
from ._marking import CachePoints
from ._points import MOST_POINTS, SAFE_LOOKBACK, SECONDS, Ttl, tools_of, with_points
from ._segments import Segmenter

_UNKNOWN_MODEL = ModelProfile(caching="marked")
_OWN_FIELDS = ("modelId", "inferenceConfig", "toolConfig", "additionalModelRequestFields")


class ConverseFormat(WireFormat):
    """The format `bedrock`."""

    name = "bedrock"
    paths = (r"/model/(?P<model>.+)/converse(-stream)?$",)
    model_field = "modelId"
    system_fields = ("system",)
    media_fields = ("source",)
    marker_fields = (POINT,)
    # From the narrowest feature to the widest.
    refusals = {
        "provider_blocks": r"(cannot contain|support) .{0,20}reasoning ?content",
        "output_format": r"support (the )?outputConfig|output_config(\.format)?: extra inputs",
        "strict_tools": r"support the strict field|strict: extra inputs",
        "ttl": r"\bttl\b",
        "tool_points": r"toolConfig/tools/\d+: extraneous key \[cachePoint",
        POINT: r"cache ?point|cache_control|prompt caching",
    }
    refusal_statuses = (400, 403)  # A model without caching denies access.

    def __init__(self, model: str, endpoint: str = "", config: Config | None = None) -> None:
        super().__init__(model, endpoint, config)
        self.dialect = dialect_of(self.profile)
        self._segmenter = Segmenter(model, self.dialect)

    def find_profile(self) -> ModelProfile:
        return find_profile(self.model, self.config, seller="bedrock", default=_UNKNOWN_MODEL)

    @classmethod
    def likeness(cls, body: Json, response: Any) -> int:
        messages = body.get("messages")
        if not isinstance(messages, list):
            return 0
        return 10 if body.keys() & _OWN_FIELDS or any(map(is_converse_message, messages[:1])) else 0

    @classmethod
    def read_history_item(cls, item: Mapping[str, Any]) -> Message | Json | None:
        return read_message(item, model=None) if is_converse_message(item) else None

    # The parts of a body.

    def tools(self, body: Json) -> list[Json]:
        return tools_of(body)

    def with_tools(self, body: Json, tools: list[Json]) -> Json:
        """An empty `toolConfig` is refused."""
        if not tools:
            return {name: value for name, value in body.items() if name != "toolConfig"}
        return body | {"toolConfig": body.get("toolConfig", {}) | {"tools": tools}}

    def tool_name(self, tool: Json) -> str | None:
        """Of a tool, or of the value of its segment."""
        name: str | None = (tool.get("toolSpec") or tool.get("systemTool") or tool).get("name")
        return name

    def segments(self, body: Json) -> list[Segment]:
        return self._segmenter(body)

    # Cache points.

    def marking(self, body: Json, refused: frozenset[str]) -> Marking | None:
        if not self.takes_points(PromptCacheHint(refused=refused)):
            return None
        wanted = [lifetime.seconds for lifetime in self.profile.lifetimes] or [SECONDS["5m"]]
        if self.config.cache_ttl_override:
            wanted = [self.config.cache_ttl_override]
        lifetimes = {self.lifetime(PromptCacheHint(ttl_seconds=seconds, refused=refused)) for seconds in wanted}
        dialect = self._dialect_without(refused)
        return CachePoints(tuple(sorted(lifetimes)), MOST_POINTS, SAFE_LOOKBACK, dialect=dialect)

    def with_points(self, body: Json, hint: PromptCacheHint, ends: Boundaries) -> Json:
        if not hint.enabled or not self.takes_points(hint):
            return body
        return with_points(body, ends, self._ttl(hint), self._dialect_without(hint.refused))

    def _dialect_without(self, refused: frozenset[str]) -> Dialect:
        return replace(self.dialect, tool_points=False) if "tool_points" in refused else self.dialect

    def takes_points(self, hint: PromptCacheHint) -> bool:
        return self._has_points and POINT not in hint.refused

    @property
    def _has_points(self) -> bool:
        return self.profile.caching in ("marked", "either")

    def _ttl(self, hint: PromptCacheHint) -> Ttl:
        """A point of "5m" states no lifetime, and so has the model's usual one."""
        offered = [lifetime.seconds for lifetime in self.profile.lifetimes]
        if "ttl" in hint.refused or not self._has_points or (offered and SECONDS["1h"] not in offered):
            return "5m"
        return "1h" if hint.ttl_seconds > SECONDS["5m"] else "5m"

    def lifetime(self, hint: PromptCacheHint) -> int:
        """An hour where the points ask for that, and otherwise the model's usual lifetime."""
        return SECONDS["1h"] if self._ttl(hint) == "1h" else super().lifetime(hint)

    def cache_use(self, body: Json, segments: list[Segment]) -> CacheUse:
        usual = super().lifetime(PromptCacheHint())
        if not self._has_points:
            return CacheUse(usual)
        marked = [(end, segment.marker) for end, segment in enumerate(segments, 1) if segment.marker]
        return CacheUse(usual, {end: SECONDS.get(point.get("ttl"), usual) for end, point in marked})

    # Notes and reasoning.

    @property
    def notes_in_results(self) -> bool:
        """Older Claudes strip their thinking at user text, and some other models refuse it beside a result."""
        if self.dialect is CLAUDE:
            return not self.profile.keeps_thinking
        return not self.profile.maker

    def with_notes(self, history: list[Json], notes: list[str], refused: frozenset[str]) -> list[Json]:
        message, texts = history[-1], list(map(self.text_part, notes))
        blocks = list(message["content"])
        last = max((index for index, block in enumerate(blocks) if POINT not in block), default=None)
        if self.notes_in_results and last is not None and kind_of(blocks[last]) == "toolResult":
            result = blocks[last]["toolResult"]
            blocks[last] = {"toolResult": result | {"content": [*result["content"], *texts]}}
        else:
            blocks += texts
        return [message | {"content": blocks}]

    def shows_thinking(self, events: list[Json]) -> bool:
        whole = [block for event in events for block in event.get("output", {}).get("message", {}).get("content", ())]
        deltas = [event.get("contentBlockDelta", {}).get("delta", {}) for event in events]
        return any("reasoningContent" in block for block in (*whole, *deltas))

    def signature_of(self, message: Json) -> str | None:
        return next(filter(None, map(signature_in, message["content"])), None)

    def without_thinking(self, message: Json) -> list[Json]:
        kept = without_reasoning(message)
        return [kept] if self.unmarked(kept["content"]) else []

    # Replies.

    @classmethod
    def read_events(cls, content: bytes) -> list[Json]:
        """A stream's binary frames become events as boto3 gives them: `{"metadata": {...}}`."""
        if not content.startswith(b"\0"):  # A frame begins with its length, in four bytes.
            return super().read_events(content)
        from botocore.eventstream import EventStreamBuffer, ParserError

        frames = EventStreamBuffer()
        frames.add_data(content)
        events = []
        with suppress(ParserError, ValueError):  # What came before a damaged frame still counts.
            for frame in frames:
                if ":event-type" in frame.headers:
                    events.append({frame.headers[":event-type"]: json.loads(frame.payload)})
        return events

    def read_usage(self, events: list[Json]) -> ReplyUsage:
        return usage_in(events)

    def is_cut(self, events: list[Json]) -> bool:
        kinds = set(map(kind_of, events))
        return "messageStart" in kinds and "metadata" not in kinds
