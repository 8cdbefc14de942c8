"""The shape of Chat Completions."""

from collections.abc import Mapping
from typing import Any

from warmprefix import Message
from warmprefix.toolkit import ReplyUsage

from ._chat_history import read_chat_message
from ._format import OpenAIFormat
from ._json import Json, without
from ._usage import chat_usage_in

# Where gateways put Claude's thinking.
_THINKING_FIELDS = ("reasoning_details", "thinking_blocks")


class ChatCompletionsFormat(OpenAIFormat):
    """The format `openai-chat`."""

    name = "openai-chat"
    paths = (r"/chat/completions$",)
    _text_type = "text"
    _note_role = "system"  # Every model that takes a developer message takes this too.

    @classmethod
    def likeness(cls, body: Json, response: Any) -> int:
        messages = body.get("messages")
        if not messages or not isinstance(messages, list) or not body.get("model"):
            return 0
        tool = (body.get("tools") or [{}])[0]
        has_choices = isinstance(response, dict) and "choices" in response
        if messages[0]["role"] in ("system", "developer") or "function" in tool or has_choices:
            return 4
        has_foreign_fields = "system" in body or "input_schema" in tool
        return 0 if has_foreign_fields else 1

    @classmethod
    def read_history_item(cls, item: Mapping[str, Any]) -> Message | Json:
        """Any dict is taken for one of this API, so that an error can say what is wrong with it."""
        return read_chat_message(item)

    def notes_in_results(self, refused: frozenset[str]) -> bool:
        """True on other servers. OpenAI's own models replay no reasoning on this API, so they have none to lose."""
        return "user_after_tool" in refused or not (self.dialect.first_party or self.profile.distrusts_results)

    def shows_thinking(self, events: list[Json]) -> bool:
        choices = [choice for event in events for choice in event.get("choices") or ()]
        messages = [choice.get("message") or choice.get("delta") or {} for choice in choices]
        return any(message.get(name) for message in messages for name in _THINKING_FIELDS)

    def signature_of(self, message: Json) -> str | None:
        blocks = [block for name in _THINKING_FIELDS for block in message.get(name) or ()]
        return next(filter(None, (block.get("signature") or block.get("data") for block in blocks)), None)

    def without_thinking(self, message: Json) -> list[Json]:
        return [without(message, *_THINKING_FIELDS, "reasoning", "reasoning_content")]

    def read_usage(self, events: list[Json]) -> ReplyUsage:
        return chat_usage_in(events)

    def is_cut(self, events: list[Json]) -> bool:
        if any(event.get("usage") and not event.get("choices") for event in events):
            return False  # The closing chunk has come.
        choices = [choice for event in events for choice in event.get("choices") or ()]
        has_begun = any("delta" in choice for choice in choices)
        return has_begun and not any(choice.get("finish_reason") for choice in choices)
