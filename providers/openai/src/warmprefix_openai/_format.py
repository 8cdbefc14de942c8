"""What the shapes of Responses and Chat Completions share."""

from abc import abstractmethod
from typing import Any, ClassVar

from warmprefix import Config, PromptCacheHint
from warmprefix.toolkit import CacheFallback, CacheUse, ModelProfile, Segment, System, WireFormat, find_profile

from ._caching import SECONDS, Caching
from ._dialects import dialect_of
from ._errors import REFUSALS, refuses_reasoning
from ._json import Json
from ._markers import MARKER_FIELDS, count_system_items
from ._marking import with_breakpoints, with_cache_controls
from ._segments import Segmenter

_UNKNOWN_MODEL = ModelProfile(slack_tokens=128)


class OpenAIFormat(WireFormat):
    marker_fields = MARKER_FIELDS
    private_fields = (
        "tools.authorization",
        "tools.headers",
        "tools.container.network_policy.domain_secrets",
        "tools.environment.network_policy.domain_secrets",
    )
    routing_settings = ("prompt_cache_key", "service_tier")
    refusals = REFUSALS
    _text_type: ClassVar[str]

    def __init__(self, model: str, endpoint: str = "", config: Config | None = None) -> None:
        super().__init__(model, endpoint, config)
        self.dialect = dialect_of(self.profile, endpoint)
        on_chat = self.history_field == "messages"
        self.caching = Caching(self.profile, self.config, first_party=self.dialect.first_party, on_chat=on_chat)
        self._segmenter = Segmenter()

    def find_profile(self) -> ModelProfile:
        seller = "gemini-api" if "//generativelanguage.googleapis.com" in self.endpoint else ""
        return find_profile(self.model, self.config, seller=seller, default=_UNKNOWN_MODEL)

    def tool_name(self, tool: Json) -> str | None:
        return super().tool_name(tool.get("function") or tool)

    def is_deferred(self, tool: Json) -> bool:
        return bool(tool.get("defer_loading"))

    def split(self, body: Json) -> tuple[System, list[Json]]:
        system, items = super().split(body)
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        system_end = count_system_items(items)
        return system._replace(items=items[:system_end]), items[system_end:]

    def segments(self, body: Json) -> list[Segment]:
        """A string and a list of one text part give the same segment."""
        return self._segmenter(body)

    # Markers.

    def mark(self, body: Json, hint: PromptCacheHint) -> Json:
        """Adds a routing key and, where the model needs them, markers.

        The retention stays as it is, and a body in `explicit` mode gets no markers, since it says what to write.
        """
        if not hint.enabled:
            return body
        marked = dict(body)
        self.caching.add_routing_key(marked, hint)
        items = body.get(self.history_field)
        if not isinstance(items, list):
            return marked
        if self.caching.has_cache_control(hint):
            marked[self.history_field] = with_cache_controls(body, hint, self.caching)
        elif self.caching.has_breakpoints(hint) and not _is_explicit(body):
            marked[self.history_field] = with_breakpoints(items, hint, self._text_type)
        return marked

    def lifetime(self, hint: PromptCacheHint) -> int:
        """The seconds that the model, or the chosen retention, promises."""
        return self.caching.lifetime(hint)

    def cache_use(self, body: Json, segments: list[Segment]) -> CacheUse:
        asked = (body.get("prompt_cache_options") or {}).get("ttl") or body.get("prompt_cache_retention")
        lifetime = SECONDS.get(asked or "") or self.lifetime(PromptCacheHint())
        marked = [(end, segment.marker) for end, segment in enumerate(segments, 1) if segment.marker]
        markers = {end: SECONDS.get(marker.get("ttl"), lifetime) for end, marker in marked}
        if self.caching.takes_breakpoints:
            if not _is_explicit(body):
                markers.setdefault(self._automatic_breakpoint(segments), lifetime)
            return CacheUse(lifetime, markers)
        goes_by_markers = self.caching.takes_cache_control and (markers or self.profile.caching == "marked")
        return CacheUse(lifetime, markers if goes_by_markers else None)

    def _automatic_breakpoint(self, segments: list[Segment]) -> int:
        """It ends the latest message of the user or a tool."""
        for end in range(len(segments), 0, -1):
            segment = segments[end - 1]
            if segment.section != "messages":
                break
            if segment.value.get("role") not in ("system", "developer") and not self.is_reply(segment.value):
                return end
        return len(segments)

    def refusal(self, error: Exception) -> CacheFallback | None:
        if refuses_reasoning(error):
            return CacheFallback(feature="provider_blocks", reason="the server cannot verify or find past reasoning")
        return super().refusal(error)

    # Notes.

    @abstractmethod
    def notes_in_results(self, refused: frozenset[str]) -> bool: ...

    def takes_note(self, message: Json) -> bool:
        return not self.is_reply(message)

    def needs_note_in_result(self, history: list[Json]) -> bool:
        return self.notes_in_results(frozenset())

    def _with_text(self, content: Any, text: str) -> Any:
        """A string and a list of one text part give the same prompt, since callers respell what they mark."""
        if not content:
            return text
        if isinstance(content, str):
            return f"{content}\n\n{text}"
        last = content[-1]
        if last.get("type") == self._text_type:
            return [*content[:-1], last | {"text": f"{last['text']}\n\n{text}"}]
        return [*content, {"type": self._text_type, "text": text}]


def _is_explicit(body: Json) -> bool:
    return (body.get("prompt_cache_options") or {}).get("mode") == "explicit"
