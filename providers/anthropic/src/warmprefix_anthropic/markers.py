"""Placing `cache_control` on a copy of the body."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .encoding import Json

# A read looks back 20 blocks for an entry. Marking a little early costs nothing.
_SAFE_LOOKBACK = 16
_MARKABLE = {"text", "image", "document", "tool_use", "tool_result", "tool_addition", "tool_removal"}
_TOOLS, _SYSTEM, _MESSAGES, _TOP_LEVEL = range(4)


class Slot(NamedTuple):
    """A place in the body. Slots sort in cache order."""

    section: int
    item: int = 0
    block: int = 0


class Boundaries(NamedTuple):
    """What is worth an entry. The ends count wire messages, and 0 means none."""

    own_tools: int
    stable_system: bool
    stable_end: int
    previous_end: int
    current_end: int


def place_markers(body: Json, at: Boundaries, ttl: str, budget: int) -> None:
    options_tools = body.get("tools", [])[at.own_tools :]
    theirs = {Slot(_TOOLS, n): tool.get("cache_control") for n, tool in enumerate(options_tools, at.own_tools)}
    theirs[Slot(_TOP_LEVEL)] = body.get("cache_control")
    lifetimes = {slot: marker.get("ttl", "5m") for slot, marker in theirs.items() if marker}
    wanted = [slot for slot in dict.fromkeys(_by_worth(body, at)) if slot and slot not in lifetimes]
    if Slot(_TOP_LEVEL) in lifetimes:
        # It marks the last block itself, and refuses another lifetime there.
        wanted = [slot for slot in wanted if slot != _last_block(body["messages"], len(body["messages"]))]
    for slot in wanted[: max(budget - len(lifetimes), 0)]:
        # Every 1h marker must come before every 5m one, the user's included.
        after_short = any(other < slot and life == "5m" for other, life in lifetimes.items())
        before_long = any(other > slot and life == "1h" for other, life in lifetimes.items())
        long = before_long or (ttl == "1h" and not after_short)
        _mark(body, slot, {"type": "ephemeral", "ttl": "1h"} if long else {"type": "ephemeral"})


def _by_worth(body: Json, at: Boundaries) -> list[Slot | None]:
    messages = body["messages"]
    added = sum(len(message["content"]) for message in messages[at.previous_end :]) if at.previous_end else 0
    return [
        _last_block(messages, at.current_end),
        _last_block(messages, at.previous_end) if not at.current_end or added > _SAFE_LOOKBACK else None,
        _last_block(messages, at.stable_end),
        Slot(_SYSTEM) if at.stable_system else None,
        Slot(_TOOLS, at.own_tools - 1) if at.own_tools else None,
    ]


def _last_block(messages: Sequence[Json], end: int) -> Slot | None:
    for item in range(end - 1, -1, -1):
        for block, content in reversed(list(enumerate(messages[item]["content"]))):
            if content["type"] in _MARKABLE:
                return Slot(_MESSAGES, item, block)
    return None


def _mark(body: Json, slot: Slot, marker: Json) -> None:
    if slot.section == _MESSAGES:
        message = body["messages"][slot.item]
        body["messages"][slot.item] = message | {"content": _marked(message["content"], slot.block, marker)}
    else:
        key = "tools" if slot.section == _TOOLS else "system"
        body[key] = _marked(body[key], slot.item, marker)


def _marked(blocks: list[Any], position: int, marker: Json) -> list[Any]:
    return [*blocks[:position], blocks[position] | {"cache_control": marker}, *blocks[position + 1 :]]
