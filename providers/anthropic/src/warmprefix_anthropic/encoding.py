"""Neutral messages and tools as Messages API blocks, without cache markers."""

import hashlib
import re
from typing import Any

from warmprefix import File, Message, Opaque, Text, Tool, ToolCall, ToolResult

Json = dict[str, Any]
THINKING = ("thinking", "redacted_thinking")


def encode_tool(tool: Tool) -> Json:
    fields = {"description": tool.description or None, "input_schema": tool.parameters, "strict": tool.strict}
    return {"name": tool.name} | {key: value for key, value in fields.items() if value is not None}


def encode_message(message: Message) -> list[Json]:
    """The message, and after it a system message if it changes the tools."""
    blocks = [_block(part) for part in message.parts if not isinstance(part, Text) or part.text.strip()]
    if all(block["type"] in THINKING for block in blocks):
        blocks.append({"type": "text", "text": "(no content)"})  # An empty message is refused.
    items: list[Json] = [{"role": message.role, "content": blocks}]
    if change := message.tool_change:
        changes = [
            *(("tool_addition", {"type": "tool_definition", "definition": encode_tool(t)}) for t in change.added),
            *(("tool_addition", {"type": "tool_reference", "name": name}) for name in change.restored),
            *(("tool_removal", {"type": "tool_reference", "name": name}) for name in change.removed),
        ]
        items.append({"role": "system", "content": [{"type": kind, "tool": tool} for kind, tool in changes]})
    return items


def _block(part: Text | File | ToolCall | ToolResult | Opaque) -> Json:
    match part:
        case Text():
            return part.native or {"type": "text", "text": part.text}
        case File():
            return _file(part)
        case ToolCall():
            call = {
                "type": "tool_use",
                "id": _legal(part.wire_id),
                "name": part.name,
                "input": part.arguments,
            }
            return call | (part.native or {})
        case ToolResult():
            content = [_block(item) for item in part.content if not isinstance(item, Text) or item.text.strip()]
            extras = {"content": content or ("(error)" if part.error else None), "is_error": part.error}
            result = {"type": "tool_result", "tool_use_id": _legal(part.wire_id)}
            return result | {key: value for key, value in extras.items() if value}
        case Opaque():
            return part.data


def _file(file: File) -> Json:
    if file.data is None:
        source = {"type": "url", "url": file.url}
    elif file.media_type.startswith("text/"):
        source = {
            "type": "text",
            "media_type": "text/plain",
            "data": file.data.decode("utf-8-sig", "replace"),
        }
    else:
        source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    if file.is_image:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": file.name} if file.name else {})


def _legal(call_id: str) -> str:
    """Other providers' ids may hold characters that this API refuses."""
    legal = re.sub(r"[^a-zA-Z0-9_-]", "_", call_id)
    return call_id if legal == call_id else f"{legal}_{hashlib.sha256(call_id.encode()).hexdigest()[:8]}"
