"""Clearing tool results, and sparing those that have `keep`."""

from collections.abc import Iterable, Sequence

from .._errors import ConversationError
from .._messages import File, Message, Part, Text, ToolResult
from .._state.placeholders import cleared, is_cleared, placeholder
from .._state.records import ClearedResults, Queued, StateChange
from .._state.state import State
from .._text import wrap
from .input import answer_calls, match_results

_RESULT_TAG = "warmprefix-result"


class KeptResults:
    """The content of the results that stay in the prompt, each once, as a summary carries it."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.parts: list[Part] = list(carried_parts(messages))

    def take(self, result: ToolResult) -> bool:
        """Whether it has `keep`, and holds something that no earlier one does."""
        if not result.keep:
            return False
        parts = (_as_carried(item, result.name) for item in result.content if item.type == "file" or not item.note)
        new = [part for part in parts if part not in self.parts]
        self.parts += new
        return bool(new)


def carried_parts(messages: Sequence[Message]) -> tuple[Part, ...]:
    return messages[0].parts[1:] if messages and messages[0].carries_results else ()


def _as_carried(item: Text | File, tool: str) -> Text | File:
    return item if item.type == "file" else Text(text=wrap(_RESULT_TAG, item.text, tool=tool))


def clear_results(state: State, keep: int, force: bool, window_bytes: int | None) -> tuple[StateChange, int]:
    """The change, and how many results it clears. With `force`, those that have `keep` go too."""
    if keep < 0:
        raise ConversationError(f"Cannot keep {keep} steps. Give 0 or more.")
    text = placeholder(state.setup.recall_tool)
    kept = KeptResults(state.messages)
    steps = [index for index, message in enumerate(state.messages) if message.tool_results]
    old_steps = steps[: max(len(steps) - keep, 0)]
    old_results = [result for index in old_steps for result in state.messages[index].tool_results]
    spared = () if force else tuple(result.wire_id for result in old_results if kept.take(result))
    carried = carried_parts(state.messages) if force else ()

    change = StateChange()
    count = _count_uncleared(old_results) - len(spared) + len(carried)
    if count:
        end = old_steps[-1] + 1 if old_steps else 0
        results = ClearedResults(end=end, text=text, spared=spared, from_summary=bool(carried))
        change = StateChange(queued=(Queued(kind="clear"),), cleared_results=results, drop_bound=True)
    if keep:
        return change, count

    def stays(result: ToolResult) -> bool:
        fits = window_bytes is None or len(result.text.encode()) < window_bytes
        return not force and fits and kept.take(result)

    # What was added has not been sent, so clearing it is no break.
    before = added_in_order(state)
    added = [cleared(part, text) if part.type == "tool_result" and not stays(part) else part for part in before]
    added_count = _count_uncleared(before) - _count_uncleared(added)
    if added_count:
        change = change.model_copy(update={"drop_added": True, "added": tuple(added)})
    return change, count + added_count


def added_in_order(state: State) -> list[Part]:
    """Results first, each with the name and the wire id of its call."""
    answered = match_results(state.added, state.open_calls)
    return answer_calls(state.added, [call for call in state.open_calls if call.wire_id in answered], None)


def _count_uncleared(parts: Iterable[Part]) -> int:
    return sum(part.type == "tool_result" and not is_cleared(part) for part in parts)
