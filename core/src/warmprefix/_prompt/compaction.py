"""Where a history can be cut, and putting a summary in the place of what came before."""

from collections.abc import Iterator, Sequence

from .._adapter import Adapter
from .._errors import ConversationError
from .._messages import File, Message, Part, Text, ToolCall, ToolResult, without_notes
from .._state.placeholders import cleared, placeholder
from .._state.records import Queued, StateChange
from .._state.state import SUMMARY_HEADING, State
from .._text import quote
from .._tools import ToolChange
from .clearing import KeptResults

SUMMARY_PROMPT = (
    "Write a summary that will replace the conversation above, so that you can carry on from it alone. "
    "Give the user's goals and constraints, what has been done and learnt, decisions with their reasons, "
    "the exact names, paths and values that still matter, and what remains. "
    "Answer with the summary only, and call no tool."
)

_SHORTEST_TEXT = 200


def compaction_cut(state: State, adapter: Adapter, keep: int) -> int:
    """Where the last `keep` whole steps begin; 0 if there is nothing before them to summarise."""
    if keep < 0:
        raise ConversationError(f"Cannot keep {keep} steps. Give 0 or more.")
    messages = state.messages
    replies = [index for index, message in enumerate(messages) if message.role == "assistant"]
    if not replies:
        return 0
    # Open calls, and input that has no reply yet, are never summarised away.
    if state.open_calls or messages[-1].role == "user":
        keep = max(keep, 1)
    # Nor may a cut part the provider's own tool from its result.
    for kept in range(keep, len(replies)):
        cut = _step_start(messages, replies[-kept]) if kept else len(messages)
        if adapter.expects(messages[: replies[-kept - 1] + 1]) != "results":
            return cut
    return 0


def _step_start(messages: Sequence[Message], reply: int) -> int:
    """A step begins with its input, unless that answers the calls of the step before."""
    before = messages[reply - 1]
    return reply - 1 if before.role == "user" and not before.tool_results else reply


def halfway_cut(state: State, adapter: Adapter) -> int:
    """The end of about half of the steps; 0 if there is only one."""
    steps = sum(message.role == "assistant" for message in state.messages)
    return compaction_cut(state, adapter, max(steps // 2, 1))


def replace_with_summary(state: State, cut: int, summary: str) -> StateChange:
    recall_tool = state.setup.recall_tool
    text = SUMMARY_HEADING + quote(summary, source="summary")
    if recall_tool:
        text += f"\nThe {recall_tool} tool can search what this summary replaced."
    kept_results = KeptResults(state.messages)
    for old in state.messages[:cut]:
        for result in old.tool_results:
            kept_results.take(result)
    parts = (Text(text=text), *kept_results.parts)
    tool_change = _total_tool_change(state, cut)
    message = Message(role="user", parts=parts, tool_change=tool_change, carries_results=len(parts) > 1)

    def once(part: Part) -> Part:
        if part.type == "tool_result" and part.keep and not kept_results.take(part):
            return cleared(part, placeholder(recall_tool))
        return part

    recent = []
    for old in state.messages[cut:]:
        # With their notes gone, the next request restates every volatile layer in full.
        kept = without_notes(old, lambda note: note.layer).without_bound()
        if kept.parts or kept.role == "assistant":
            recent.append(kept.with_parts(map(once, kept.parts)))
    return StateChange(
        queued=(Queued(kind="compact"),),
        clear_messages=True,
        messages=(message, *recent),
        sent=state.sent.model_copy(update={"shared": len(state.fingerprint), "new": (), "messages": 0}),
    )


def _total_tool_change(state: State, cut: int) -> ToolChange | None:
    at_cut = state.after(StateChange(keep_messages=cut))
    if not at_cut.added_tools and not at_cut.masked_tools:
        return None
    return ToolChange(added=at_cut.added_tools, removed=tuple(sorted(at_cut.masked_tools)))


def shortened(messages: Sequence[Message]) -> tuple[Message, ...] | None:
    """For a single step that overflows the window: its largest parts halved. None if all are small already."""
    largest = max((size for message in messages for size in _sizes(message.parts)), default=0)
    if largest < 2 * _SHORTEST_TEXT:
        return None
    neutral = (message.neutral() for message in messages)  # Signed blocks do not survive an edit.
    return tuple(message.with_parts(_within(part, largest // 2) for part in message.parts) for message in neutral)


def size_of(messages: Sequence[Message]) -> int:
    """In characters, or bytes of files."""
    return sum(size for message in messages for size in _sizes(message.parts))


def _sizes(parts: Sequence[Part]) -> Iterator[int]:
    for part in parts:
        if isinstance(part, ToolResult):
            yield from _sizes(part.content)
        elif isinstance(part, Text):
            yield len(part.text)
        elif isinstance(part, ToolCall):
            yield len(part.arguments_json)
        elif isinstance(part, File):
            yield 2**20 if part.data is None else len(part.data)  # What a URL holds is unknown, and may be large.


def _within(part: Part, limit: int) -> Part:
    if isinstance(part, ToolResult):
        return part.model_copy(update={"content": tuple(_within(item, limit) for item in part.content)})
    if sum(_sizes([part])) <= limit:
        return part
    if isinstance(part, Text):
        return part.model_copy(update={"text": _without_middle(part.text, limit)})
    if isinstance(part, ToolCall):
        arguments = {"shortened": _without_middle(part.arguments_json, limit // 2)}
        return part.model_copy(update={"arguments": arguments, "raw_arguments": None})
    return Text(text="[A file that is too large to summarise is left out here.]")


def _without_middle(text: str, limit: int) -> str:
    gap = "\n[Text that is too long to summarise is left out here.]\n"
    edge = (limit - len(gap)) // 2
    return text[:edge] + gap + text[-edge:]
