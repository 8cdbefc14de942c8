"""Cutting any Converse body into segments, in the order that the cache reads it."""

from collections.abc import Iterable

from warmprefix.toolkit import Memo, Segment

from ._blocks import POINT, REASONING, Json, kind_of
from ._dialects import Dialect
from ._points import tools_of

_DEFAULTS = (("status", "success"), ("type", "tool_use"))


class Segmenter:
    """Cuts bodies, and hashes only the tools, system blocks and messages that the last body did not hold."""

    def __init__(self, model: str, dialect: Dialect) -> None:
        self._model = model
        self._dialect = dialect
        self._tools = Memo[Json, Segment](_tool_segment)
        self._system = Memo[Json, Segment](lambda index, block: Segment.of("system", index, block))
        self._messages = Memo[Json, list[Segment]](_message_segments)

    def __call__(self, body: Json) -> list[Segment]:
        output = body.get("outputConfig") or {}
        own_fields = body.get("additionalModelRequestFields") or {}
        thinking = dict(own_fields.get("thinking") or {})
        thinking.pop("block_binding", None)
        effort = output.get("effort") or (own_fields.get("output_config") or {}).get("effort")
        choice = (body.get("toolConfig") or {}).get("toolChoice")
        if choice == {"auto": {}}:
            choice = None

        segments = Segment.settings(0, model=self._model)
        if self._dialect.tool_choice_leads:
            segments += Segment.settings(1, toolChoice=choice)
        tools = tools_of(body)
        _extend(segments, tools, self._tools(_without_points(tools)))
        segments += Segment.settings(2, textFormat=output.get("textFormat"))
        system = body.get("system") or []
        _extend(segments, system, self._system(_without_points(system)))
        segments += Segment.settings(3, toolChoice=choice, thinking=thinking, effort=effort)
        for message, hashed in zip(body["messages"], self._messages(body["messages"]), strict=True):
            _extend(segments, message["content"], hashed)
        return segments


def _without_points(items: list[Json]) -> list[Json]:
    return [item for item in items if POINT not in item]


def _extend(segments: list[Segment], items: list[Json], hashed: Iterable[Segment]) -> None:
    """Add the segments of a list's items. A point is the marker of the segment before it."""
    remaining = iter(hashed)
    for item in items:
        if POINT in item:
            segments[-1] = segments[-1]._replace(marker=item[POINT])
        else:
            segments.append(next(remaining))


def _tool_segment(index: int, tool: Json) -> Segment:
    return Segment.of("tools", index, tool[kind_of(tool)])


def _message_segments(index: int, message: Json) -> list[Segment]:
    blocks = _without_points(message["content"])
    return [Segment.of("messages", index, {"role": message["role"], **_one_spelling(block)}) for block in blocks]


def _one_spelling(block: Json) -> Json:
    """Bedrock parses a block's own fields, so neither their order nor a stated default changes the prompt."""
    kind = kind_of(block)
    if kind in ("text", "json") or not isinstance(block.get(kind), dict):
        return block
    fields = dict(sorted(block[kind].items()))
    if kind == REASONING:
        return {kind: _one_spelling(fields)}
    if kind == "toolResult":
        fields["content"] = list(map(_one_spelling, fields["content"]))
    return {kind: {name: value for name, value in fields.items() if (name, value) not in _DEFAULTS}}
