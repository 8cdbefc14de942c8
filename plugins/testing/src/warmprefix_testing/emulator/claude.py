"""Claude's model rules and `cache_control` markers, on its own API or behind a gateway."""

import re
from typing import Any

from .api import Api, Refusal
from .prefix import Mark, Point

LIFETIMES = {"5m": 300, "1h": 3600}
MAX_MARKERS = 4
LOOKBACK = 20


class Claude:
    """What a model name implies, in the spelling of any platform."""

    def __init__(self, model: str) -> None:
        found = re.search(r"claude-([a-z]+)-(\d+)(?:[-.](\d\d?)(?!\d))?", model)
        family, version = (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))
        name = (family, version)
        self.ignores_system_messages = name == ("sonnet", (5, 0))
        self.takes_system_messages = version >= (4, 8)
        self.binds_thinking = version >= (5, 1) and name != ("mythos", (5, 1))
        self.keeps_old_thinking = family != "haiku" and (version >= (4, 6) or name == ("opus", (4, 5)))
        self.automatic_on_bedrock = version >= (4, 7)
        if version >= (5, 0) and name != ("sonnet", (5, 0)):
            self.minimum = 512
        elif name in {("opus", (4, 5)), ("opus", (4, 6)), ("haiku", (4, 5))}:
            self.minimum = 4096
        else:
            self.minimum = 2048 if name == ("opus", (4, 7)) else 1024


class Markers:
    """The markers of one request, and the places that a read can look back to."""

    def __init__(self, *, merge_runs: bool = True) -> None:
        self._merge_runs = merge_runs
        self._positions: list[list[Point]] = []
        self._kind = ""
        self._marks: list[tuple[int, Mark]] = []
        self._last_markable: tuple[int, Point] | None = None

    def block(self, point: Point, kind: str, *controls: Any, markable: bool = True) -> None:
        if not (self._merge_runs and kind == self._kind and kind in ("tool_use", "tool_result")):
            self._positions.append([])
        self._positions[-1].append(point)
        self._kind = kind
        position = len(self._positions)
        if markable:
            self._last_markable = position, point
        self._marks += [(position, Mark(point, lifetime(c))) for c in controls if c is not None]

    def bill(self, api: Api) -> None:
        self._place_automatic(api.body.get("cache_control"))
        if (count := len(self._marks)) > MAX_MARKERS:
            raise Refusal(f"A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {count}.")
        marks = [mark for _, mark in self._marks]
        lifetimes = [mark.ttl for mark in marks]
        if lifetimes != sorted(lifetimes, reverse=True):
            raise Refusal(
                "cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' "
                "cache_control block. Blocks are processed in the order `tools`, `system`, `messages`."
            )
        lookups = [
            point
            for end, mark in self._marks
            for position in self._positions[max(end - LOOKBACK, 0) : end]
            for point in position
            if point.tokens <= mark.point.tokens
        ]
        minimum = Claude(api.exchange.model).minimum
        api.bill(*api.state.store.marked(api.scope, lookups, marks, api.exchange.time, minimum))

    def _place_automatic(self, control: Any) -> None:
        """Put a top-level marker on the last eligible block."""
        if control is None or self._last_markable is None:
            return
        position, point = self._last_markable
        mark = Mark(point, lifetime(control))
        if any(own.point == point and own.ttl != mark.ttl for _, own in self._marks):
            raise Refusal("cache_control: the top-level ttl differs from the ttl of the last block.")
        self._marks.append((position, mark))


def lifetime(control: Any) -> int:
    if control.get("type") != "ephemeral":
        raise Refusal("cache_control.type: Input should be 'ephemeral'")
    if (ttl := control.get("ttl", "5m")) not in LIFETIMES:
        raise Refusal("cache_control.ttl: Input should be '5m' or '1h'")
    return LIFETIMES[ttl]
