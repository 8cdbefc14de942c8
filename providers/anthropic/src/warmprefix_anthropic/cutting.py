"""Cutting any Messages body into segments, in the order that the cache reads it."""

from itertools import chain
from typing import Any

from warmprefix.toolkit import Memo, Segment

from .encoding import Json


class Cutter:
    def __init__(self, model: str) -> None:
        self._model = model
        self._tools = Memo[Json, Segment](lambda n, tool: Segment.of("tools", n, *_unmarked(tool)))
        self._system = Memo[Json, Segment](lambda n, block: Segment.of("system", n, *_unmarked(block)))
        self._messages = Memo[Json, list[Segment]](_cut_message)

    def __call__(self, body: Json) -> list[Segment]:
        output, choice = body.get("output_config") or {}, body.get("tool_choice")
        segments = [
            *Segment.settings(0, model=body.get("model", self._model)),
            # A deferred tool stays out of the prefix until a message refers to it.
            *(tool for tool in self._tools(body.get("tools") or ()) if not tool.value.get("defer_loading")),
            *Segment.settings(1, speed=body.get("speed"), output_format=output.get("format")),
            *self._system(_blocks(body.get("system"))),
            *Segment.settings(
                3,
                tool_choice=None if choice == {"type": "auto"} else choice,
                thinking={k: v for k, v in (body.get("thinking") or {}).items() if k != "block_binding"},
                effort=output.get("effort"),
            ),
            *chain.from_iterable(self._messages(body["messages"])),
        ]
        if marker := body.get("cache_control"):
            segments[-1] = segments[-1]._replace(marker=marker)
        return segments


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _unmarked(block: Json) -> tuple[Json, Any]:
    marker = block.get("cache_control")
    plain = {key: value for key, value in block.items() if key != "cache_control" and value is not None}
    if plain.get("type") == "tool_result":
        inner = [_unmarked(item) for item in _blocks(plain.get("content"))]
        plain |= {
            "content": [dict(sorted(item.items())) for item, _ in inner],
            "is_error": bool(plain.get("is_error")),
        }
        marker = marker or next((found for _, found in inner if found), None)
    return plain, marker


def _cut_message(index: int, message: Json) -> list[Segment]:
    return [
        Segment.of("messages", index, block | {"role": message["role"]}, marker)
        for block, marker in map(_unmarked, _blocks(message.get("content")))
    ]
