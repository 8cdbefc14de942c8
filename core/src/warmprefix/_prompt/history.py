"""Starting from messages that were made elsewhere: our own, or OpenAI chat dicts."""

import base64
import mimetypes
from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import ConversationError
from .._messages import File, Message, Part, Text, ToolCall, ToolResult
from .._text import defuse
from .input import CANCELLED, admit_reply, answer_calls, escaped, match_results
from .notes import make_note

HistoryItem = Message | Mapping[str, Any]

_KEYS_OF_OTHER_SHAPES = ("parts", "function_call")


def read_history(history: Iterable[HistoryItem]) -> tuple[str, list[Message]]:
    """The leading system text, and a transcript in which every call but the last ones has its result."""
    transcript = _Transcript()
    position = 0
    try:
        for item in history:
            transcript.add(item)
            position += 1
    except (ConversationError, LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ConversationError(
            f"Message {position} of the history: {problem}. Give Messages or OpenAI chat messages; "
            "import_history in each provider's package makes them from that API's own."
        ) from None
    if transcript.user_side:
        transcript.close_user_side()
    return "\n\n".join(transcript.system), transcript.messages


class _Transcript:
    def __init__(self) -> None:
        self.system: list[str] = []
        self.messages: list[Message] = []
        self.user_side: list[Part] = []  # Since the last assistant message.
        self._used_ids: set[str] = set()

    @property
    def _open_calls(self) -> list[ToolCall]:
        return self.messages[-1].tool_calls if self.messages else []

    def add(self, item: HistoryItem) -> None:
        if isinstance(item, Message):
            self._add_message(item)
        elif item["role"] in ("system", "developer"):
            self._add_system(_system_text(item))
        else:
            self._add_message(_from_chat(item))

    def _add_system(self, text: str) -> None:
        if self.messages or self.user_side:
            self.user_side.append(make_note(text, "supplement"))
        else:
            self.system.append(text)

    def _add_message(self, message: Message) -> None:
        if message.role == "user":
            self.user_side += escaped(message.parts)
            match_results(self.user_side, self._open_calls)  # So that the error names this message.
            return
        self.close_user_side()
        reply = admit_reply(message.with_parts(escaped(message.parts)), self._used_ids)
        self.messages.append(reply)
        self._used_ids.update(call.wire_id for call in reply.tool_calls)

    def close_user_side(self) -> None:
        parts = answer_calls(escaped(self.user_side), self._open_calls, CANCELLED)
        if parts:
            self.messages.append(Message(role="user", parts=tuple(parts)))
        self.user_side = []


def _system_text(item: Mapping[str, Any]) -> str:
    texts = []
    for part in _content(item):
        if not isinstance(part, Text):
            raise ValueError("a system message can hold only text")
        texts.append(defuse(part.text))
    return "\n\n".join(texts)


def _from_chat(item: Mapping[str, Any]) -> Message:
    role = item["role"]
    if role not in ("user", "assistant", "tool"):
        raise ValueError(f"its role {role!r} is not system, developer, user, assistant or tool")
    content = _content(item)
    if role == "tool":
        result = ToolResult(call_id=item["tool_call_id"], content=tuple(content))
        return Message(role="user", parts=(result,))
    calls = []
    for call in item.get("tool_calls") or ():
        function = call["function"]
        calls.append(ToolCall.parse(call.get("id") or "", function["name"], function.get("arguments")))
    return Message(role=role, parts=(*content, *calls))


def _content(item: Mapping[str, Any]) -> list[Text | File]:
    for key in _KEYS_OF_OTHER_SHAPES:
        if item.get(key):
            raise ValueError(f"its {key!r} would be lost")
    if not any(key in item for key in ("content", "tool_calls", "refusal")):
        raise KeyError("content")
    content = item.get("content") or item.get("refusal") or ()
    if isinstance(content, str):
        return [Text(text=content)]

    parts: list[Text | File] = []
    for block in content:
        kind = block["type"]
        if kind in ("text", "refusal"):
            if block[kind]:
                parts.append(Text(text=block[kind]))
        elif kind == "image_url":
            parts.append(_file(block[kind]["url"], None))
        elif kind == "file":
            parts.append(_file(block[kind]["file_data"], block[kind].get("filename")))
        else:
            raise ValueError(f"content of type {kind!r} is not text, image_url or file")
    return parts


def _file(url: str, name: str | None) -> File:
    guessed, _ = mimetypes.guess_type(url)
    media_type = guessed or "image/jpeg"
    if not url.startswith("data:"):
        return File(media_type=media_type, url=url, name=name)
    _, _, encoded = url.partition(",")
    return File(media_type=media_type, data=base64.b64decode(encoded), name=name)
