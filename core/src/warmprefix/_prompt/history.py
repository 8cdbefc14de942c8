"""Starting from messages that were made elsewhere."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._errors import ConversationError
from .._formats import installed_formats
from .._messages import Message, Part, Text, ToolCall, in_user_role
from .._state.call_ids import CallIds
from .._text import defuse
from .input import CANCELLED, admit_reply, answer_calls, escaped, match_results
from .notes import make_note

HistoryItem = Message | Mapping[str, Any]

_SYSTEM_ROLES = ("system", "developer")
_ROLES = (*_SYSTEM_ROLES, "user", "assistant")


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
    transcript.close_step()
    return "\n\n".join(transcript.system), transcript.messages


class _Transcript:
    """Reads step by step. A step is the assistant's messages in a row, and all that the user's side adds to them."""

    def __init__(self) -> None:
        self.system: list[str] = []
        self.messages: list[Message] = []
        self._replies: list[Message] = []
        self._calls: list[ToolCall] = []
        self._user_side: list[Part] = []
        self._used_ids: set[str] = set()

    def add(self, item: HistoryItem) -> None:
        if not isinstance(item, Message | Mapping):
            raise TypeError(f"it is a {type(item).__name__}, not a Message or a dict")
        if not isinstance(item, Message) and not _is_neutral(item):
            item = _read_with_format(item)

        if isinstance(item, Message):
            self._add_message(item)
        elif item["role"] in _SYSTEM_ROLES:
            self._add_system(defuse(item["content"]))
        else:
            self._add_message(_neutral_message(item))

    def _add_system(self, text: str) -> None:
        if self.messages or self._replies or self._user_side:
            self._user_side.append(make_note(text, "supplement"))
        else:
            self.system.append(text)

    def _add_message(self, message: Message) -> None:
        if message.role == "user":
            self._user_side += escaped(in_user_role(message).parts)
            match_results(self._user_side, self._calls)  # So that the error names this message.
            return
        if self._user_side:
            self.close_step()
        reply = admit_reply(message.with_parts(escaped(message.parts)), CallIds(self._used_ids))
        self._replies.append(reply)
        self._calls += reply.tool_calls
        self._used_ids.update(call.wire_id for call in reply.tool_calls)

    def close_step(self) -> None:
        replies = [_joined(self._replies)] if self._is_one_reply() else self._replies
        calls: list[ToolCall] = []
        for reply in replies:
            self._answer(calls, [])
            self.messages.append(reply)
            calls = reply.tool_calls
        if self._user_side:
            self._answer(calls, escaped(self._user_side))
        self._replies, self._calls, self._user_side = [], [], []

    def _is_one_reply(self) -> bool:
        """Whether the calls of several messages are answered together, or still wait together."""
        if not any(reply.tool_calls for reply in self._replies[:-1]):
            return False
        last_calls = self._replies[-1].tool_calls
        if not self._user_side:
            return bool(last_calls)
        try:
            match_results(self._user_side, last_calls)
        except ConversationError:
            return True
        return False

    def _answer(self, calls: Sequence[ToolCall], given: Sequence[Part]) -> None:
        parts = answer_calls(given, calls, CANCELLED)
        if parts:
            self.messages.append(Message(role="user", parts=tuple(parts)))


def _is_neutral(item: Mapping[str, Any]) -> bool:
    """Whether it is a role and a string, which mean the same on every API."""
    keys = {key for key, value in item.items() if value is not None}
    return keys == {"role", "content"} and item["role"] in _ROLES and isinstance(item["content"], str)


def _read_with_format(item: Mapping[str, Any]) -> HistoryItem:
    for wire_format in installed_formats():
        message = wire_format.read_history_item(item)
        if message is not None:
            return message
    raise ConversationError("it is more than a role and a string, so install warmprefix-openai to read it")


def _neutral_message(item: Mapping[str, Any]) -> Message:
    parts = (Text(text=item["content"]),) if item["content"] else ()
    return Message(role=item["role"], parts=parts)


def _joined(replies: Sequence[Message]) -> Message:
    """One reply, in which each message's text is a paragraph."""
    origin = replies[0].origin
    if any(reply.origin != origin for reply in replies):
        origin, replies = None, [reply.neutral() for reply in replies]

    with_text = [reply for reply in replies if reply.text]
    parts: list[Part] = []
    for reply in replies:
        separator = "\n\n" if reply.text and reply is not with_text[0] else ""
        for part in reply.parts:
            if isinstance(part, Text) and len(with_text) > 1:
                # A provider's own block would be sent in place of the joined text.
                part, separator = Text(text=separator + part.text), ""
            parts.append(part)
    return Message(role="assistant", parts=tuple(escaped(parts)), origin=origin)
