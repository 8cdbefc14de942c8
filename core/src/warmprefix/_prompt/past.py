"""What has left the prompt, found by replaying a conversation's records. Nothing of it is held between readings."""

from collections.abc import Iterable, Sequence

from .._messages import Message, Part, ToolResult, without_notes
from .._model import trusted
from .._policy import Past
from .._state.records import StateChange
from .._state.state import State, is_summary
from .input import match_results


def read_past(records: Iterable[StateChange], state: State) -> Past:
    """`state` is what the records led to, or a beginning of that."""
    replay = _Replay()
    for record in records:
        replay.apply(record)
    replay.note_added()

    shown = _results(map(_plain, state.messages)) | match_results(state.added, state.open_calls)
    wholes = ((replay.wholes.get(id, result), result) for id, result in shown.items())
    return Past(
        summarised=tuple(message for replaced in replay.summarised for message in replaced),
        results=tuple(whole for whole, result in wholes if whole.content != result.content),
    )


class _Replay:
    def __init__(self) -> None:
        self.summarised: list[list[Message]] = []
        """What each summary replaced."""
        self.wholes: dict[str, ToolResult] = {}
        """Each result as it first came, by its wire id. Earlier releases used an id again after a summary."""
        self._messages: list[Message] = []
        self._added: list[Part] = []

    def apply(self, record: StateChange) -> None:
        if record.drop_added:
            self.note_added()
            self._added.clear()
        if record.past:
            self.summarised.append(list(record.past))
        if record.clear_messages:
            self._summarise(kept=record.messages)
        if record.keep_messages is not None:
            self._go_back(record.keep_messages, record.messages)

        messages = list(map(_plain, record.messages))
        self._messages += messages
        self._added += record.added
        self._note({result.wire_id: result for result in record.whole_results})
        self._note(_results(messages))
        if record.keep_messages is not None:
            still_there = _results(self._messages) | self._added_results()
            self.wholes = {id: whole for id, whole in self.wholes.items() if id in still_there}

    def note_added(self) -> None:
        self._note(self._added_results())

    def _added_results(self) -> dict[str, ToolResult]:
        calls = self._messages[-1].tool_calls if self._messages else []
        answers = match_results(self._added, calls)
        return {
            call.wire_id: answers[call.wire_id].model_copy(update={"alias": call.alias, "name": call.name})
            for call in calls
            if call.wire_id in answers
        }

    def _note(self, results: dict[str, ToolResult]) -> None:
        for id, result in results.items():
            self.wholes.setdefault(id, result)

    def _summarise(self, kept: Sequence[Message]) -> None:
        """`kept` is the summary, and the last steps again."""
        start = 1 if self.summarised and is_summary(self._messages[0]) else 0
        replies = _replies(self._messages)
        end = len(self._messages)
        if _replies(kept):
            end = replies[-len(_replies(kept))] - (kept[1].role == "user")
        self.summarised.append([self._made_whole(message) for message in self._messages[start:end]])
        self._messages.clear()

    def _made_whole(self, message: Message) -> Message:
        return message.with_parts(
            self.wholes.pop(part.wire_id, part) if part.type == "tool_result" else part for part in message.parts
        )

    def _go_back(self, end: int, restored: Sequence[Message]) -> None:
        """A rewind; or, with messages that are `restored`, the undoing of summaries that were made in vain."""
        missing = len(_replies(restored)) - len(_replies(self._messages))
        while missing > 0 and self.summarised:
            replaced = self.summarised.pop()
            self.wholes |= _results(replaced)
            missing -= len(_replies(replaced))
        del self._messages[end:]


def _plain(message: Message) -> Message:
    parts = without_notes(message, lambda _: True).neutral().parts
    return trusted(Message, role=message.role, parts=parts)


def _results(messages: Iterable[Message]) -> dict[str, ToolResult]:
    return {result.wire_id: result for message in messages for result in message.tool_results}


def _replies(messages: Sequence[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if message.role == "assistant"]
