"""The Messages API's content blocks, as plain JSON."""

from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
CONTAINER = "warmprefix.container"
"""The type of a part of our own, which keeps a reply's container id and is never sent as a block."""

_HOLDERS = {"tool_result", "mcp_tool_result", "search_result", "document"}


def as_json(value: Any) -> Any:
    """An SDK object as the JSON that it was read from. Anything else is returned as it is."""
    if hasattr(value, "to_dict"):
        # Beta blocks do not fit the SDK's plain types, but they dump whole.
        return value.to_dict(mode="python", warnings=False)
    return value


def as_blocks(content: str | list[Json] | None) -> list[Json]:
    """Content as a list of blocks. The API takes a string for one text block."""
    if isinstance(content, str):
        return [text_block(content)]
    return content or []


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def markers_in(block: Json) -> list[Json]:
    """The cache markers on a block or tool and on the blocks inside it, in cache order."""
    markers = [marker for inner in _inner_blocks(block) for marker in markers_in(inner)]
    if block.get("cache_control"):
        markers.append(block["cache_control"])
    return markers


def unmarked(block: Json) -> Json:
    """A copy of a block or tool without nulls and cache markers."""
    plain = without_nulls(block)
    plain.pop("cache_control", None)
    content = [unmarked(inner) for inner in _inner_blocks(block)]
    if content and block["type"] == "document":
        plain["source"] = block["source"] | {"content": content}
    elif content:
        plain["content"] = content
    return plain


def _inner_blocks(block: Json) -> Sequence[Json]:
    """The blocks inside this one that can carry markers of their own."""
    kind = block.get("type")
    if kind not in _HOLDERS:
        return ()
    holder = block["source"] if kind == "document" else block
    content = holder.get("content")
    return content if isinstance(content, list) else ()
