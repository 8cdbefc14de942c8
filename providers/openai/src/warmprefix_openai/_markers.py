"""Placing cache markers on copies of the items of a body."""

from collections.abc import Iterable
from typing import NamedTuple

from ._json import Json

MARKER_FIELDS = ("prompt_cache_breakpoint", "cache_control")

SAFE_LOOKBACK = 16  # A lookup tries 20 earlier ends.
MARKABLE_PARTS = {"text", "image_url", "file", "input_text", "input_image", "input_file"}
_RESULT_TYPES = ("function_call_output", "custom_tool_call_output")


class Place(NamedTuple):
    """A content part: `items[item][field][part]`."""

    item: int
    field: str
    part: int


def count_system_items(items: list[Json]) -> int:
    """How many system and developer messages the list begins with."""
    for position, item in enumerate(items):
        if item.get("role") not in ("system", "developer") or "content" not in item:
            return position
    return len(items)


def is_out_of_reach(items: list[Json], end: int) -> bool:
    """Whether the entry at `end` is found only by a marker of its own. A lookup tries recent ends of input."""
    if items[end - 1].get("role") in ("system", "developer"):
        return True
    added = sum(1 + len(item.get("tool_calls") or ()) for item in items[end:])
    return added > SAFE_LOOKBACK


def last_place(items: list[Json], end: int) -> Place | None:
    """The last part before `end` that takes a marker."""
    for position in reversed(range(end)):
        item = items[position]
        field = content_field(item)
        parts = item.get(field)
        if item.get("role") == "assistant" or not parts or not isinstance(parts, list):
            continue
        if parts[-1].get("type") in MARKABLE_PARTS:
            return Place(position, field, len(parts) - 1)
    return None


def first_places(places: Iterable[Place | None], budget: int) -> list[Place]:
    """As many different places as the budget allows, from the most wanted."""
    return [place for place in dict.fromkeys(places) if place is not None][: max(budget, 0)]


def put_marker(items: list[Json], place: Place, marker: Json) -> None:
    """Replace an item of the list with a marked copy, since other bodies share the item."""
    parts = list(items[place.item][place.field])
    parts[place.part] = parts[place.part] | marker
    items[place.item] = items[place.item] | {place.field: parts}


def is_result(item: Json) -> bool:
    return item.get("role") in ("tool", "function") or item.get("type") in _RESULT_TYPES


def content_field(item: Json) -> str:
    return "output" if "output" in item else "content"
