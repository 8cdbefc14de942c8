"""Placing cache points in a conversation's body, within the budget that the user's own points leave."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

from warmprefix.toolkit import Boundaries

from ._blocks import POINT, TOOL_BLOCKS, Json, kind_of
from ._dialects import Dialect

Ttl = Literal["5m", "1h"]

SECONDS = {"5m": 300, "1h": 3600}
MOST_POINTS = 4
# A read looks back about 20 blocks for an entry. A point that is a little early costs nothing.
SAFE_LOOKBACK = 16
_MAY_PRECEDE_A_POINT = ("text", "guardContent", "image", "searchResult", "citationsContent")


class Section(IntEnum):
    TOOLS = 0
    SYSTEM = 1
    MESSAGES = 2


class Slot(NamedTuple):
    """The place after an item of a list: the tools, the system blocks, or a message's content. They sort in order."""

    section: Section
    message: int
    item: int


def tools_of(body: Json) -> list[Json]:
    tools: list[Json] = (body.get("toolConfig") or {}).get("tools") or []
    return tools


def with_points(body: Json, ends: Boundaries, ttl: Ttl, dialect: Dialect) -> Json:
    """A copy of the body with points at the places that are worth most."""
    theirs = dict(_own_points(body))
    wanted = [slot for slot in dict.fromkeys(_Places(body, dialect).by_worth(ends)) if slot not in theirs]
    free = max(MOST_POINTS - len(theirs), 0)

    marked = dict(body)
    for slot in sorted(wanted[:free], reverse=True):  # From the last, since each moves the items behind it.
        point = {"type": "default"}
        if _legal_ttl(slot, ttl, theirs) == "1h":
            point["ttl"] = "1h"
        _insert(marked, slot, {POINT: point})
    return marked


def _own_points(body: Json) -> Iterator[tuple[Slot, str]]:
    lists = [(Section.TOOLS, 0, tools_of(body)), (Section.SYSTEM, 0, body.get("system") or ())]
    lists += [(Section.MESSAGES, index, message["content"]) for index, message in enumerate(body["messages"])]
    for section, message, items in lists:
        for position, item in enumerate(items):
            if POINT in item:
                yield Slot(section, message, position - 1), item[POINT].get("ttl", "5m")


def _legal_ttl(slot: Slot, wanted: Ttl, theirs: dict[Slot, str]) -> Ttl:
    """Every one-hour point must come before every five-minute one, the caller's included."""
    if any(ttl == "1h" for other, ttl in theirs.items() if other > slot):
        return "1h"
    if any(ttl == "5m" for other, ttl in theirs.items() if other < slot):
        return "5m"
    return wanted


def _insert(body: Json, slot: Slot, point: Json) -> None:
    """Only `body`'s own keys are assigned: what they held is never changed."""

    def with_point(items: list[Json]) -> list[Json]:
        return [*items[: slot.item + 1], point, *items[slot.item + 1 :]]

    if slot.section == Section.TOOLS:
        body["toolConfig"] = body["toolConfig"] | {"tools": with_point(tools_of(body))}
    elif slot.section == Section.SYSTEM:
        body["system"] = with_point(body["system"])
    else:
        messages = body["messages"] = list(body["messages"])
        message = messages[slot.message]
        messages[slot.message] = message | {"content": with_point(message["content"])}


class _Places:
    """Where one model takes a point in one body."""

    def __init__(self, body: Json, dialect: Dialect) -> None:
        self._body = body
        self._dialect = dialect

    def by_worth(self, ends: Boundaries) -> Iterator[Slot]:
        is_far = self._is_beyond_lookback(ends)
        return ends.by_worth(self._in_tools, self._in_system, self._in_messages, previous_is_far=is_far)

    def _is_beyond_lookback(self, ends: Boundaries) -> bool:
        """Whether a read at the current end may not reach the previous request's entry."""
        for previous in self._in_messages(ends.previous_end):
            messages = self._body["messages"][previous.message : ends.current_end]
            return sum(len(message["content"]) for message in messages) - previous.item - 1 > SAFE_LOOKBACK
        return False

    # Each of these three gives the last place before `end` that takes a point, or nothing.

    def _in_messages(self, end: int) -> list[Slot]:
        messages = self._body["messages"][:end] if self._dialect.message_points else []
        for index in reversed(range(len(messages))):
            content = messages[index]["content"]
            for position in reversed(range(len(content))):
                if may_precede_point(content[position], self._dialect):
                    return [Slot(Section.MESSAGES, index, position)]
        return []

    def _in_system(self, end: int) -> list[Slot]:
        blocks = self._body.get("system") or []
        return [
            Slot(Section.SYSTEM, 0, index) for index in range(end) if may_precede_point(blocks[index], self._dialect)
        ][-1:]

    def _in_tools(self, end: int) -> list[Slot]:
        tools = tools_of(self._body)[:end] if self._dialect.tool_points else []
        return [Slot(Section.TOOLS, 0, index) for index, tool in enumerate(tools) if POINT not in tool][-1:]


def may_precede_point(block: Json, dialect: Dialect) -> bool:
    kind = kind_of(block)
    if kind in TOOL_BLOCKS:
        return dialect.tool_points
    if kind == "document":
        return bool(block[kind].get("format") == "pdf")
    if kind == "text":
        return bool(block[kind].strip())
    return kind in _MAY_PRECEDE_A_POINT
