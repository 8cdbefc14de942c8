"""Cutting any generateContent body into segments, in the order that the cache reads it."""

from itertools import chain

from warmprefix.toolkit import Memo, Segment

from ._wire import Json, camel_case, repeated


class Segmenter:
    """Hashes only the tools and turns that are not the same objects as in the last body."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._tools = Memo[Json, Segment](lambda index, tool: Segment.of("tools", index, camel_case(tool)))
        self._system = Memo[Json, Segment](lambda index, part: Segment.of("system", index, camel_case(part)))
        self._contents = Memo[Json, list[Segment]](_content_segments)

    def __call__(self, given: Json) -> list[Segment]:
        body = camel_case(given)
        return [
            *Segment.settings(0, model=self._model, cached_content=body.get("cachedContent")),
            *self._tools(_tools(body)),
            *self._system(_system_parts(body)),
            *Segment.settings(2, tool_config=body.get("toolConfig")),
            *chain.from_iterable(self._contents(repeated(body.get("contents")))),
        ]


def _tools(body: Json) -> list[Json]:
    """Each function, and each of Google's own tools."""
    tools = []
    for group in repeated(body.get("tools")):
        functions = repeated(camel_case(group).get("functionDeclarations"))
        tools += functions or [group]
    return tools


def _system_parts(body: Json) -> list[Json]:
    instruction = body.get("systemInstruction") or {}
    if isinstance(instruction, str):
        return [{"text": instruction}]
    return repeated(instruction.get("parts"))


def _content_segments(index: int, content: Json) -> list[Segment]:
    role = content.get("role") or "user"
    segments = []
    for part in repeated(content.get("parts")):
        value = camel_case(part)
        for key, field in value.items():
            if isinstance(field, dict):
                # The server parses a call's or a file's own fields, so their order and spelling do not count.
                value[key] = dict(sorted(camel_case(field).items()))
        value["role"] = role
        segments.append(Segment.of("messages", index, value))
    return segments
