"""The shape of the Responses API."""

from typing import Any

from warmprefix.toolkit import CacheUse, ReplyUsage, Segment, System

from ._format import OpenAIFormat
from ._json import Json
from ._responses_replies import usage_in

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesFormat(OpenAIFormat):
    """The format `openai`."""

    name = "openai"
    paths = (r"/responses$",)
    history_field = "input"
    system_fields = ("instructions",)
    server_history_fields = ("previous_response_id", "conversation")
    _text_type = "input_text"
    _note_role = "developer"

    @classmethod
    def likeness(cls, body: Json, response: Any) -> int:
        return 5 if "input" in body and "model" in body else 0

    def is_reply(self, message: Json) -> bool:
        if "role" in message:
            return bool(message["role"] == "assistant")
        return not message.get("type", "").endswith(("_output", "_response", "_update"))

    def system_messages(self, system: System) -> list[Json]:
        """`instructions` has no role, and so takes no marker."""
        return [*({"content": text} for text in system.fields.values()), *system.items]

    def with_system_messages(self, system: System, messages: list[Json]) -> System:
        fields, items = super().with_system_messages(system, messages)
        if isinstance(fields.get("instructions"), list):
            fields = {"instructions": "\n\n".join(map(self.text_of, fields["instructions"]))}
        return System(fields, items)

    def with_cacheable_system(self, system: System) -> System:
        text = system.fields.get("instructions")
        if not text or not (self.caching.takes_breakpoints or not self.profile.caches_instructions):
            return system
        return System({}, [{"role": "developer", "content": text}, *system.items])

    def is_stored(self, body: Json) -> bool:
        return body.get("store") is not False

    def cache_use(self, body: Json, segments: list[Segment]) -> CacheUse:
        thread = body.get("conversation") or ""
        if isinstance(thread, dict):
            thread = thread.get("id") or ""
        continues = thread or body.get("previous_response_id") or ""
        return super().cache_use(body, segments)._replace(continues=continues, continued_as=thread)

    def notes_in_results(self, refused: frozenset[str]) -> bool:
        """True where a user message in mid-turn may discard the model's reasoning."""
        profile = self.profile
        return not (profile.distrusts_results or (profile.maker == "openai" and profile.keeps_thinking))

    def takes_notes(self, history: list[Json], end: int, refused: frozenset[str]) -> bool:
        """A compaction stands for all that comes before it."""
        is_compacted = any(item.get("type") == "compaction" for item in history[end:])
        return not is_compacted and super().takes_notes(history, end, refused)

    def signature_of(self, message: Json) -> str | None:
        if message.get("type") != "reasoning":
            return None
        return message.get("encrypted_content") or message.get("id")

    def without_thinking(self, message: Json) -> list[Json]:
        return []

    def read_usage(self, events: list[Json]) -> ReplyUsage:
        return usage_in(events)

    def is_cut(self, events: list[Json]) -> bool:
        kinds = [event.get("type") for event in events]
        return "response.created" in kinds and not any(kind in kinds for kind in _LAST_EVENTS)
