"""What the shapes of Responses and Chat Completions share."""

import logging
from abc import abstractmethod
from typing import ClassVar

from warmprefix import Config, PromptCacheHint
from warmprefix.toolkit import CacheFallback, CacheUse, Marking, ModelProfile, Segment, System, WireFormat, find_profile

from ._caching import SECONDS, Caching
from ._dialects import dialect_of
from ._errors import REFUSALS, refuses_reasoning, refuses_salt
from ._json import Json
from ._markers import MARKER_FIELDS, content_field, count_system_items, is_result
from ._marking import Breakpoints, CacheControls
from ._segments import Segmenter

_UNKNOWN_MODEL = ModelProfile(slack_tokens=128)
_WITHOUT_SALT = CacheFallback(feature="cache_salt", reason="the server does not know the field")

logger = logging.getLogger("warmprefix")


class OpenAIFormat(WireFormat):
    marker_fields = MARKER_FIELDS
    media_fields = ("image_url", "input_audio", "file", "file_data", "file_id", "file_url")
    private_fields = (
        "tools.authorization",
        "tools.headers",
        "tools.container.network_policy.domain_secrets",
        "tools.environment.network_policy.domain_secrets",
    )
    routing_settings = ("prompt_cache_key", "service_tier")
    refusals = REFUSALS
    _text_type: ClassVar[str]
    _note_role: ClassVar[str]

    def __init__(self, model: str, endpoint: str = "", config: Config | None = None) -> None:
        super().__init__(model, endpoint, config)
        self.dialect = dialect_of(self.profile, endpoint)
        on_chat = self.history_field == "messages"
        self.caching = Caching(self.profile, self.config, self.dialect, on_chat=on_chat)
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

    def parts(self, message: Json) -> list[Json]:
        content = message.get(content_field(message))
        if content and isinstance(content, str):
            return [self.text_part(content)]
        return content if isinstance(content, list) else []

    def with_parts(self, message: Json, parts: list[Json]) -> Json:
        """A string stays one if it can, since some compatible servers take nothing else."""
        field = content_field(message)
        if isinstance(message.get(field), str) and len(parts) == 1 and parts[0].keys() == {"type", "text"}:
            return message | {field: parts[0]["text"]}
        return message | {field: parts}

    def text_part(self, text: str) -> Json:
        return {"type": self._text_type, "text": text}

    def segments(self, body: Json) -> list[Segment]:
        """A string and a list of one text part give the same segment."""
        return self._segmenter(body)

    # Markers.

    def marking(self, body: Json, refused: frozenset[str]) -> Marking | None:
        hint = self._hint(refused)
        if self.caching.has_cache_control(hint):
            return CacheControls.of(body, self.caching.cache_control_lifetimes(hint), self.caching.marker_budget)
        # A body in `explicit` mode says what to write. In a chain, the automatic breakpoint does all that can be done.
        is_chained = any(map(body.get, self.server_history_fields))
        if not self.caching.has_breakpoints(hint) or _is_explicit(body) or is_chained:
            return None
        _, history = self.split(body)
        ends_with_input = bool(history) and self._is_input(history[-1])
        return Breakpoints.of(body, self.lifetime(hint), refused, ends_with_input=ends_with_input)

    def with_cache_fields(self, body: Json, key: str, refused: frozenset[str]) -> Json:
        fields = dict(body)
        self.caching.add_routing_key(fields, PromptCacheHint(stable_prefix_key=key, refused=refused))
        self.caching.add_configured_retention(fields, refused)
        return self.with_scope(fields, refused)

    def with_scope(self, body: Json, refused: frozenset[str]) -> Json:
        fields = dict(body)
        self.caching.add_salt(fields, refused)
        return fields

    def _hint(self, refused: frozenset[str]) -> PromptCacheHint:
        return PromptCacheHint(ttl_seconds=self.config.cache_ttl_override or SECONDS["5m"], refused=refused)

    def _is_input(self, item: Json) -> bool:
        """Whether the user or a tool said it."""
        return item.get("role") not in ("system", "developer") and not self.is_reply(item)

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
            if self._is_input(segment.value):
                return end
        return len(segments)

    def refusal(self, error: Exception) -> CacheFallback | None:
        if refuses_reasoning(error):
            return CacheFallback(feature="provider_blocks", reason="the server cannot verify or find past reasoning")
        fallback = _WITHOUT_SALT if refuses_salt(error) else super().refusal(error)
        if fallback and fallback.feature == _WITHOUT_SALT.feature and self.config.prompt_cache.scope:
            logger.warning("The server of %s refuses cache_salt, so scopes may share its cache.", self.model)
        return fallback

    # Notes.

    @abstractmethod
    def notes_in_results(self, refused: frozenset[str]) -> bool: ...

    def with_notes(self, history: list[Json], notes: list[str], refused: frozenset[str]) -> list[Json]:
        message, text = history[-1], "\n\n".join(notes)
        if self.profile.note_role == "system" and self.profile.maker == "openai":
            return [message, *({"role": self._note_role, "content": note} for note in notes)]
        # Many chat templates refuse two user messages in a row.
        if message.get("role") == "user" or (is_result(message) and self.notes_in_results(refused)):
            return [self._with_text(message, text)]
        return [message, {"role": "user", "content": text}]

    def _with_text(self, message: Json, text: str) -> Json:
        """The text is a part of its own only where a marker can go before it."""
        parts = self.parts(message)
        if parts and parts[-1].get("type") == self._text_type and not self.caching.takes_cache_control:
            return self.with_parts(message, [*parts[:-1], parts[-1] | {"text": f"{parts[-1]['text']}\n\n{text}"}])
        return self.with_parts(message, [*parts, self.text_part(text)])


def _is_explicit(body: Json) -> bool:
    return (body.get("prompt_cache_options") or {}).get("mode") == "explicit"
