"""Placing `cache_control` on a conversation's body, within the budget that the user's own markers leave."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import partial
from typing import Literal, NamedTuple

from warmprefix.toolkit import Boundaries

from ._blocks import Json, as_blocks, markers_in

Ttl = Literal["5m", "1h"]

SECONDS = {"5m": 300, "1h": 3600}
# A read looks back 20 blocks for an entry. Marking a little early costs nothing.
SAFE_LOOKBACK = 16
_MARKABLE = {"text", "image", "document", "search_result", "tool_use", "tool_result", "tool_addition", "tool_removal"}


class Section(IntEnum):
    TOOLS = 0
    SYSTEM = 1
    MESSAGES = 2
    TOP_LEVEL = 3


class Slot(NamedTuple):
    """A place in the body. Slots sort in cache order."""

    section: Section
    item: int = 0
    block: int = 0


def markers_of(body: Json, first_tool: int = 0) -> dict[Slot, list[Json]]:
    """The markers that a body already has, or the part of one whose tools begin at `first_tool`."""
    blocks = [(Slot(Section.TOOLS, index), tool) for index, tool in enumerate(body.get("tools") or (), first_tool)]
    blocks += [(Slot(Section.SYSTEM, index), block) for index, block in enumerate(as_blocks(body.get("system")))]
    found = {slot: markers_in(block) for slot, block in blocks if markers_in(block)}

    for index, message in enumerate(body.get("messages", ())):
        for position, block in enumerate(as_blocks(message.get("content"))):
            markers = markers_in(block)
            if markers:
                found[Slot(Section.MESSAGES, index, position)] = markers
    if body.get("cache_control"):
        found[Slot(Section.TOP_LEVEL)] = [body["cache_control"]]
    return found


def place_markers(body: Json, at: Boundaries, theirs: dict[Slot, list[Json]], ttl: Ttl, budget: int) -> None:
    """Mark the places that are worth most. Only `body`'s own keys are assigned: what they held is never changed."""
    taken = set(theirs)
    if Slot(Section.TOP_LEVEL) in theirs:
        # It marks the last block itself, and refuses another lifetime there.
        taken.update(_end_of_messages(body, len(body["messages"])))
    finders = [partial(find, body) for find in (_end_of_tools, _end_of_system, _end_of_messages)]
    by_worth = at.by_worth(*finders, previous_is_far=_blocks_added(body, at) > SAFE_LOOKBACK)
    wanted = [slot for slot in dict.fromkeys(by_worth) if slot not in taken]
    free = max(budget - sum(map(len, theirs.values())), 0)

    for slot in wanted[:free]:
        marker = {"type": "ephemeral"}
        if _legal_ttl(slot, ttl, theirs) == "1h":
            marker["ttl"] = "1h"
        _mark(body, slot, marker)


def _blocks_added(body: Json, at: Boundaries) -> int:
    """How far a read at the current end has to look back for the previous request's entry."""
    if not at.previous_end:
        return 0
    added = body["messages"][at.previous_end : at.current_end]
    return sum(len(as_blocks(message.get("content"))) for message in added)


# Each of these three gives the last place before `end` that takes a marker, or nothing.


def _end_of_messages(body: Json, end: int) -> list[Slot]:
    messages = body["messages"]
    for index in reversed(range(min(end, len(messages)))):
        if messages[index].get("clear_at"):
            continue
        for position in _markable_from_last(as_blocks(messages[index].get("content"))):
            return [Slot(Section.MESSAGES, index, position)]
    return []


def _end_of_system(body: Json, end: int) -> list[Slot]:
    for index in _markable_from_last(as_blocks(body.get("system"))[:end]):
        return [Slot(Section.SYSTEM, index)]
    return []


def _end_of_tools(body: Json, end: int) -> list[Slot]:
    for index in reversed(range(end)):
        if not body["tools"][index].get("defer_loading"):
            return [Slot(Section.TOOLS, index)]
    return []


def _markable_from_last(blocks: Sequence[Json]) -> Iterable[int]:
    for position in reversed(range(len(blocks))):
        if is_markable(blocks[position]):
            yield position


def is_markable(block: Json) -> bool:
    is_blank = block["type"] == "text" and not block["text"].strip()
    return block["type"] in _MARKABLE and not is_blank


def _legal_ttl(slot: Slot, wanted: Ttl, theirs: dict[Slot, list[Json]]) -> Ttl:
    """Every one-hour marker must come before every five-minute one, the caller's included."""
    before = {marker.get("ttl") or "5m" for other, markers in theirs.items() if other < slot for marker in markers}
    after = {marker.get("ttl") or "5m" for other, markers in theirs.items() if other > slot for marker in markers}
    if "1h" in after:
        return "1h"
    return "5m" if "5m" in before else wanted


def _mark(body: Json, slot: Slot, marker: Json) -> None:
    if slot.section == Section.TOOLS:
        body["tools"] = _marked(body["tools"], slot.item, marker)
    elif slot.section == Section.SYSTEM:
        body["system"] = _marked(body["system"], slot.item, marker)
    else:
        messages = list(body["messages"])
        message = messages[slot.item]
        messages[slot.item] = message | {"content": _marked(message["content"], slot.block, marker)}
        body["messages"] = messages


def _marked(content: str | list[Json], position: int, marker: Json) -> list[Json]:
    blocks = list(as_blocks(content))
    blocks[position] = blocks[position] | {"cache_control": marker}
    return blocks
