"""What stands in the history for a tool result that was cleared."""

import json

from .._messages import Message, Part, Text, ToolResult
from .._text import defuse

_CLEARED = "[This result was cleared to save space."
_LONGEST_BESIDE_ID = 250


def placeholder(recall_tool: str) -> str:
    """It never suggests the call again, which may have been a refund."""
    return f"{_CLEARED} {recall_tool}(id={{id}}) has it.]" if recall_tool else f"{_CLEARED}]"


def spelt_id(result: ToolResult) -> str:
    return defuse(json.dumps(result.wire_id, ensure_ascii=False))


def is_cleared(result: ToolResult) -> bool:
    """In any release's wording."""
    match [item for item in result.content if not _is_note(item)]:
        case [Text(text=text)] if text.startswith(_CLEARED):
            return len(text) <= _LONGEST_BESIDE_ID + len(spelt_id(result))
    return False


def cleared(result: ToolResult, text: str) -> ToolResult:
    """Notes that a result carries stay: the model's knowledge of the layers rests on them."""
    if is_cleared(result):
        return result
    line = Text(text=text.replace("{id}", spelt_id(result)))
    return result.model_copy(update={"content": (line, *filter(_is_note, result.content)), "keep": False})


def with_cleared_results(message: Message, text: str, spared: tuple[str, ...]) -> Message:
    return message.with_parts(
        cleared(part, text) if part.type == "tool_result" and part.wire_id not in spared else part
        for part in message.parts
    )


def _is_note(part: Part) -> bool:
    return part.type == "text" and part.note is not None
