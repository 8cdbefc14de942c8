"""Cutting any generateContent body into segments, in the order that the cache reads it."""

from itertools import chain
from typing import Any

from pydantic.alias_generators import to_camel

from warmprefix.toolkit import Memo, Segment

from .encoding import Json


class Cutter:
    def __init__(self, model: str) -> None:
        self._model = model
        self._tools = Memo[Json, Segment](lambda n, tool: Segment.of("tools", n, _camel(tool)))
        self._system = Memo[Json, Segment](lambda n, part: Segment.of("system", n, _camel(part)))
        self._contents = Memo[Json, list[Segment]](_cut_content)

    def __call__(self, given: Json) -> list[Segment]:
        body = _camel(given)
        groups = body.get("tools") or []
        tools = (
            _camel(group).get("functionDeclarations") or [group]
            for group in ([groups] if isinstance(groups, dict) else groups)
        )
        return [
            *Segment.settings(0, model=self._model, cached_content=body.get("cachedContent")),
            *self._tools(list(chain.from_iterable(tools))),
            *self._system(_parts(body.get("systemInstruction") or {})),
            *Segment.settings(2, tool_config=body.get("toolConfig")),
            *chain.from_iterable(self._contents(body["contents"])),
        ]


def _camel(fields: Json) -> Json:
    """The API takes both spellings of a field."""
    return {to_camel(key) if "_" in key else key: value for key, value in fields.items() if value is not None}


def _parts(content: Json) -> list[Any]:
    parts = content.get("parts") or []
    return [parts] if isinstance(parts, dict) else parts


def _cut_content(index: int, content: Json) -> list[Segment]:
    role = {"role": content.get("role") or "user"}
    return [Segment.of("messages", index, _cut_part(part) | role) for part in _parts(content)]


def _cut_part(part: Json) -> Json:
    """The server parses a call's or file's own fields, so their order and spelling are no part of the prompt."""
    return {k: dict(sorted(_camel(v).items())) if isinstance(v, dict) else v for k, v in _camel(part).items()}
