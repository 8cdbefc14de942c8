"""Cutting any Messages body into segments, in the order that the cache reads it."""

from itertools import chain

from fnv_hash_fast import fnv1a_32
from pydantic_core import PydanticSerializationError, to_json

from warmprefix.toolkit import Memo, Segment

from ._blocks import Json, as_blocks, markers_in, unmarked

# pydantic writes these byte for byte as the json module does, which is not so for floats.
_EXACT_TYPES = {str, int, bool}


class Segmenter:
    """Cuts bodies, and hashes only the tools, system blocks and messages that the last body did not hold."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._tools = Memo[Json, Segment](_tool_segment)
        self._system = Memo[Json, Segment](_system_segment, by_value=True)
        self._messages = Memo[Json, list[Segment]](_message_segments)

    def __call__(self, body: Json) -> list[Segment]:
        output_config = body.get("output_config") or {}
        output_format = output_config.get("format") or body.get("output_format")

        # A deferred tool stays out of the prefix until a message refers to it.
        tools = [tool for tool in self._tools(body.get("tools") or ()) if not tool.value.get("defer_loading")]

        tool_choice = body.get("tool_choice")
        if tool_choice == {"type": "auto"}:
            tool_choice = None
        thinking = dict(body.get("thinking") or {})
        thinking.pop("block_binding", None)

        segments = [
            *Segment.settings(0, model=body.get("model", self._model)),
            *tools,
            *Segment.settings(1, speed=body.get("speed"), output_format=output_format),
            *self._system(as_blocks(body.get("system"))),
            *Segment.settings(3, tool_choice=tool_choice, thinking=thinking, effort=output_config.get("effort")),
            *chain.from_iterable(self._messages(body["messages"])),
        ]
        if body.get("cache_control"):
            segments[-1] = segments[-1]._replace(marker=body["cache_control"])
        return segments


def _tool_segment(index: int, tool: Json) -> Segment:
    return Segment.of("tools", index, *_content_and_marker(tool))


def _system_segment(index: int, block: Json) -> Segment:
    return Segment.of("system", index, *_content_and_marker(block))


def _message_segments(index: int, message: Json) -> list[Segment]:
    role = message["role"]
    segments = []
    for block in as_blocks(message.get("content")):
        segments.append(_usual_segment(index, role, block) or _block_segment(index, role, block))
    if message.get("output_config"):
        # A system message may change the effort, and say nothing else.
        segments.insert(0, Segment.of("messages", index, {"role": role, "output_config": message["output_config"]}))
    return segments


def _content_and_marker(block: Json) -> tuple[Json, Json | None]:
    """A block in one spelling of the several that mean the same prompt, and its last marker."""
    content, markers = unmarked(block), markers_in(block)
    if content.get("type") == "tool_result":
        content["content"] = [dict(sorted(item.items())) for item in as_blocks(content.get("content"))]
        content["is_error"] = bool(content.get("is_error"))
    return content, markers[-1] if markers else None


def _block_segment(index: int, role: str, block: Json) -> Segment:
    content, marker = _content_and_marker(block)
    return Segment.of("messages", index, content | {"role": role}, marker)


def _usual_segment(index: int, role: str, block: Json) -> Segment | None:
    """What `_block_segment` gives, in a third of the time, or None. A loaded history is hashed whole."""
    content = _usual_content(role, block)
    if content is None:
        return None
    try:
        data = to_json(content)
    except PydanticSerializationError:
        return None  # A lone surrogate, in somebody else's body.
    return Segment("messages", index, fnv1a_32(data), len(data), content, None)


def _usual_content(role: str, block: Json) -> Json | None:
    """A text, a call with flat arguments or a result of one text, with no other field. Keys are in sorted order."""
    kind = block.get("type")
    if kind == "text" and len(block) == 2 and block.get("text"):
        return {"role": role, "text": block["text"], "type": kind}

    if kind == "tool_use" and len(block) == 4 and block.get("id") and block.get("name"):
        arguments = block.get("input")
        if isinstance(arguments, dict) and _EXACT_TYPES.issuperset(map(type, arguments.values())):
            return {"id": block["id"], "input": arguments, "name": block["name"], "role": role, "type": kind}

    if kind == "tool_result" and len(block) == 3 and block.get("tool_use_id"):
        inner = as_blocks(block.get("content"))
        if len(inner) == 1 and len(inner[0]) == 2 and inner[0].get("type") == "text" and inner[0].get("text"):
            texts = [{"text": inner[0]["text"], "type": "text"}]
            call_id = block["tool_use_id"]
            return {"content": texts, "is_error": False, "role": role, "tool_use_id": call_id, "type": kind}
    return None
