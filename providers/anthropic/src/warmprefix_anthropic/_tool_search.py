"""Deferred tools, which stay out of the prompt until the API's own search finds them."""

from collections.abc import Sequence

from ._blocks import Json

_SEARCH_TOOL = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}


def has_search(tools: Sequence[Json]) -> bool:
    return any(str(tool.get("type")).startswith("tool_search_tool") for tool in tools)


def in_order(ours: Sequence[Json], theirs: Sequence[Json]) -> tuple[list[Json], int]:
    """The body's tools, and how many of `ours` lead them. The deferred go last, so that one more moves no other."""
    deferred = [tool for tool in ours if "defer_loading" in tool]
    if not deferred:
        return [*ours, *theirs], len(ours)
    plain = [tool for tool in ours if "defer_loading" not in tool]
    search = [] if has_search(theirs) else [_SEARCH_TOOL]
    return [*plain, *theirs, *search, *deferred], len(plain)
