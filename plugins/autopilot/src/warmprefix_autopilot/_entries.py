"""What `recall` can read: each result and each summarised message, under an id."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from warmprefix import File, Message, Text, ToolCall, ToolResult
from warmprefix.toolkit import Step, result_content


class Entry(NamedTuple):
    id: str
    source: str
    """Who wrote it."""
    text: str
    files: list[File]
    is_searched: bool


def read_entries(step: Step) -> list[Entry]:
    """Oldest first. A result that is still whole in the prompt can be read, but is not searched."""
    past = step.read_past()
    entries: list[Entry] = []
    for number, message in enumerate(past.summarised, 1):
        entries += (_of_result(result, step.recall_tool, has_left=True) for result in message.tool_results)
        entries += _of_message(message, number, step.recall_tool)

    wholes = {result.wire_id: result for result in past.results}
    parts = [*(part for message in step.messages for part in message.parts), *step.input]
    for shown in (part for part in parts if isinstance(part, ToolResult)):
        result = wholes.get(shown.wire_id) or _without_notes(shown)
        entries.append(_of_result(result, step.recall_tool, has_left=shown.wire_id in wholes))
    return _with_own_ids(entries)


def _of_result(result: ToolResult, recall_tool: str, has_left: bool) -> Entry:
    text, files = result_content(result)
    source = f"{'error' if result.error else 'result'} of {result.name}"
    return Entry(result.wire_id, source, text, files, is_searched=has_left and result.name != recall_tool)


def _without_notes(result: ToolResult) -> ToolResult:
    content = tuple(item for item in result.content if isinstance(item, File) or not item.note)
    return result.model_copy(update={"content": content})


def _of_message(message: Message, number: int, recall_tool: str) -> Iterator[Entry]:
    texts = [message.text, *(_as_text(call) for call in message.tool_calls if call.name != recall_tool)]
    files = [part for part in message.parts if isinstance(part, File)]
    content: list[Text | File] = [*(Text(text=text) for text in texts if text), *files]
    if content:
        text, files = result_content(ToolResult(call_id="", content=tuple(content)))
        yield Entry(f"message-{number}", message.role, text, files, is_searched=True)


def _as_text(call: ToolCall) -> str:
    """Strings stand as they are, since a pattern would not match JSON's escapes."""
    lines = [f"Call of {call.name}:"]
    for name, value in call.arguments.items():
        lines.append(f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)


def _with_own_ids(entries: list[Entry]) -> list[Entry]:
    """An earlier release used an id again after a summary. Placeholders mean the latest."""
    latest = {entry.id: index for index, entry in enumerate(entries)}
    return [
        entry if latest[entry.id] == index else entry._replace(id=f"{entry.id}#{index}")
        for index, entry in enumerate(entries)
    ]
