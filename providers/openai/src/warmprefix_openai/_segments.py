"""Cutting any Responses or Chat Completions body into segments, in the order that the cache reads it."""

from typing import Any

from warmprefix.toolkit import Memo, Segment

from ._json import Json
from ._markers import MARKER_FIELDS, count_system_items

_TEXT_TYPES = ("text", "input_text", "output_text")


class Segmenter:
    """Cuts bodies, and hashes only the tools and items that it has not seen at their place in the last one."""

    def __init__(self) -> None:
        self._tools = Memo[Json, Segment](_tool_segment)
        self._items = Memo[Json, Segment](_item_segment)
        self._same_system = Memo[Json, Json](lambda _, item: item, by_value=True)

    def __call__(self, body: Json) -> list[Segment]:
        items = body.get("messages") or body.get("input") or []
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        system_end = count_system_items(items)
        segments = self._items([*self._same_system(items[:system_end]), *items[system_end:]])

        system = [segment._replace(section="system") for segment in segments[:system_end]]
        if body.get("instructions"):
            system.insert(0, Segment.of("system", 0, body["instructions"]))
        text = body.get("text") or {}
        reasoning = body.get("reasoning") or {}
        return [
            *Segment.settings(
                0,
                model=body.get("model"),
                parallel_tool_calls=body.get("parallel_tool_calls") is not False,
                output_format=text.get("format") or body.get("response_format"),
                reasoning_effort=reasoning.get("effort") or body.get("reasoning_effort"),
                verbosity=text.get("verbosity") or body.get("verbosity"),
            ),
            *self._tools(body.get("tools") or ()),
            *system,
            # The key follows the stable text, so a change to that text is the earlier and truer cause.
            *Segment.settings(5, prompt_cache_key=body.get("prompt_cache_key")),
            *_service_tier(body),
            *segments[system_end:],
        ]


def _service_tier(body: Json) -> list[Segment]:
    """Each tier has its own cache. The usual one has no segment, so that saved fingerprints hold."""
    tier = body.get("service_tier")
    return [] if tier in (None, "auto", "default") else Segment.settings(6, service_tier=tier)


def _tool_segment(index: int, tool: Json) -> Segment:
    return Segment.of("tools", index, _with_sorted_function(tool), _marker_of(tool))


def _item_segment(index: int, item: Json) -> Segment:
    fields = _unmarked(item)
    marker = _marker_of(item)
    if fields.get("type") == "message":
        del fields["type"]
    calls = fields.pop("tool_calls", None)
    if calls:
        fields["tool_calls"] = [_with_sorted_function(call) for call in calls]

    for name in ("content", "output"):
        if not isinstance(fields.get(name), list):
            continue
        values = []
        for part in fields[name]:
            if not isinstance(part, dict):
                values.append(part)
                continue
            values.append(part.get("text") if part.get("type") in _TEXT_TYPES else _unmarked(part))
            marker = _marker_of(part) or marker
        # A string and a list of one text part are the same prompt.
        fields[name] = values[0] if len(values) == 1 else values
    return Segment.of("messages", index, fields, marker)


def _unmarked(fields: Json) -> Json:
    """A sorted copy without nulls and markers."""
    return {name: fields[name] for name in sorted(fields) if fields[name] is not None and name not in MARKER_FIELDS}


def _marker_of(fields: Json) -> Any:
    return fields.get("prompt_cache_breakpoint") or fields.get("cache_control") or None


def _with_sorted_function(tool_or_call: Json) -> Json:
    """An unmarked copy. The server parses a tool's or call's own fields, so their order is no part of the prompt."""
    fields = _unmarked(tool_or_call)
    if isinstance(fields.get("function"), dict):
        fields["function"] = _unmarked(fields["function"])
    return fields
