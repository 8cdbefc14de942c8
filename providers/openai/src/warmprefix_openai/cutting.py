"""Cutting any Responses or Chat Completions body into segments, in the order that the cache reads it."""

from itertools import takewhile
from typing import Any

from warmprefix.toolkit import Memo, Segment

Json = dict[str, Any]

_MARKERS = ("prompt_cache_breakpoint", "cache_control")
_TEXT_TYPES = ("text", "input_text", "output_text")


class Cutter:
    def __init__(self) -> None:
        self._tools = Memo[Json, Segment](
            lambda n, tool: Segment.of("tools", n, *_unmarked(_with_sorted_function(tool)))
        )
        self._items = Memo[Json, Segment](lambda n, item: Segment.of("messages", n, *_cut_item(item)))

    def __call__(self, body: Json) -> list[Segment]:
        items = body["messages"] if "messages" in body else body.get("input") or []
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        leading = sum(1 for _ in takewhile(lambda item: item.get("role") in ("system", "developer"), items))
        leading = next((n for n in range(leading) if "content" not in items[n]), leading)
        cut = self._items(items)
        text, instructions = body.get("text") or {}, body.get("instructions")
        return [
            *Segment.settings(
                0,
                model=body.get("model"),
                parallel_tool_calls=body.get("parallel_tool_calls") is not False,
                output_format=text.get("format") or body.get("response_format"),
                reasoning_effort=(body.get("reasoning") or {}).get("effort") or body.get("reasoning_effort"),
                verbosity=text.get("verbosity") or body.get("verbosity"),
            ),
            *self._tools(body.get("tools") or ()),
            *([Segment.of("system", 0, instructions)] if instructions else []),
            *(segment._replace(section="system") for segment in cut[:leading]),
            # The key follows the stable text, so a change to that text is the earlier and truer cause.
            *Segment.settings(5, prompt_cache_key=body.get("prompt_cache_key")),
            *cut[leading:],
        ]


def _unmarked(fields: Json) -> tuple[Json, Any]:
    marker = next((fields[name] for name in _MARKERS if fields.get(name)), None)
    return {key: fields[key] for key in sorted(fields) if key not in _MARKERS and fields[key] is not None}, marker


def _with_sorted_function(fields: Json) -> Json:
    """The server parses a tool's or call's own fields, so their order is no part of the prompt."""
    return fields | {"function": _unmarked(fields["function"])[0]} if fields.get("function") else fields


def _cut_item(item: Json) -> tuple[Json, Any]:
    """A string and a list of one text part are the same prompt."""
    plain, marker = _unmarked(item)
    if plain.get("type") == "message":
        del plain["type"]
    if calls := plain.pop("tool_calls", None):
        plain["tool_calls"] = [_unmarked(_with_sorted_function(call))[0] for call in calls]
    for key in ("content", "output"):
        if isinstance(plain.get(key), list):
            parts = [_unmarked(part) for part in plain[key]]
            marker = next((found for _, found in reversed(parts) if found), marker)
            texts = [part["text"] if part.get("type") in _TEXT_TYPES else part for part, _ in parts]
            plain[key] = texts[0] if len(texts) == 1 else texts
    return plain, marker
