"""Claude's model rules and `cache_control` markers, on its own API or behind a gateway."""

import re
from typing import NamedTuple

from .handler import Handler
from .prompt import Prefix
from .records import Json
from .refusal import Refusal
from .store import Breakpoint, CacheUse

LIFETIMES = {"5m": 300, "1h": 3600}
MAX_MARKERS = 4
LOOKBACK = 20
EFFORTS = ("low", "medium", "high", "max", "xhigh")  # In the order in which models gained them.


class Claude:
    """What a model name implies, in the spelling of any platform."""

    def __init__(self, model: str) -> None:
        family, version = "", (0, 0)
        found = re.search(r"claude-(?P<family>[a-z]+)-(?P<major>\d+)([-.](?P<minor>\d\d?)(?!\d))?", model)
        if found:
            family = found["family"]
            version = int(found["major"]), int(found["minor"] or 0)
        name = family, version
        before_4_5 = "claude-3" in model or (bool(found) and version < (4, 5))
        self.ignores_system_messages = name == ("sonnet", (5, 0))
        self.takes_system_messages = version >= (4, 8)
        self.takes_effort_messages = version >= (5, 1) or name == ("opus", (5, 0))
        self.takes_effort_messages_on_bedrock = (
            version >= (5, 1) and family not in ("sonnet", "haiku") and name != ("mythos", (5, 1))
        )
        # Assumed for every account, though it is known only of newer ones.
        self.binds_thinking = version >= (5, 1) and name != ("mythos", (5, 1))
        self.keeps_old_thinking = version >= (4, 6) or name == ("opus", (4, 5))
        self.automatic_on_bedrock = version >= (4, 7)
        self.refuses_prefill = version >= (4, 6)
        self.reserves_output = before_4_5
        self.defers_tools = not before_4_5
        self.refuses_forced_tools = version >= (5, 1) and family != "haiku"
        self.refuses_foreign_keywords = version >= (5, 6)
        self.takes_larger_grammars = version >= (5, 6)
        self.checks_image_types = "claude-3" not in model

        self.efforts: tuple[str, ...] = EFFORTS
        if version == (4, 6):
            self.efforts = EFFORTS[:4]
        elif name == ("opus", (4, 5)):
            self.efforts = EFFORTS[:3]
        elif "claude-3" in model or (found and version < (4, 6)):
            self.efforts = ()

        if version >= (5, 0) and name != ("sonnet", (5, 0)):
            self.minimum = 512
        elif name in {("opus", (4, 5)), ("opus", (4, 6)), ("haiku", (4, 5))}:
            self.minimum = 4096
        elif name == ("opus", (4, 7)):
            self.minimum = 2048
        else:
            self.minimum = 1024


class Place(NamedTuple):
    """The end of a block, and how many positions the prompt has up to there."""

    prefix: Prefix
    positions: int


class Marker(NamedTuple):
    place: Place
    ttl: int


class Markers:
    """The markers of one request, and the positions that a read can look back to."""

    def __init__(self, *, merge_runs: bool = True) -> None:
        self._merge_runs = merge_runs
        self._positions: list[list[Prefix]] = []
        self._last_kind = ""
        self._last_markable: Place | None = None
        self._markers: list[Marker] = []

    def add_block(self, end: Prefix, kind: str, *controls: Json | None, markable: bool = True) -> None:
        """Note a block, with the `cache_control` of itself and of any blocks inside it.

        A marker inside a tool's result is assumed to mark the result's end.
        """
        continues_run = self._merge_runs and kind == self._last_kind and kind in ("tool_use", "tool_result")
        if not continues_run:
            self._positions.append([])
        self._positions[-1].append(end)
        self._last_kind = kind
        place = Place(end, len(self._positions))
        if markable:
            self._last_markable = place
        self._markers += [Marker(place, lifetime(control)) for control in controls if control is not None]

    def finish(self, top_level: Json | None) -> None:
        """Put the request's top-level marker on the last eligible block, and check them all."""
        if top_level is not None and self._last_markable is not None:
            automatic = Marker(self._last_markable, lifetime(top_level))
            for own in self._markers:
                if own.place.prefix == automatic.place.prefix and own.ttl != automatic.ttl:
                    raise Refusal("cache_control: the top-level ttl differs from the ttl of the last block.")
            self._markers.append(automatic)

        count = len(self._markers)
        if count > MAX_MARKERS:
            raise Refusal(f"A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {count}.")
        lifetimes = [marker.ttl for marker in self._markers]
        if lifetimes != sorted(lifetimes, reverse=True):
            raise Refusal(
                "cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' "
                "cache_control block. Blocks are processed in the order `tools`, `system`, `messages`."
            )

    def use_cache(self, handler: Handler) -> CacheUse:
        lookups: list[Prefix] = []
        for place, _ in self._markers:
            for position in self._positions[max(place.positions - LOOKBACK, 0) : place.positions]:
                lookups += [prefix for prefix in position if prefix.tokens <= place.prefix.tokens]
        breakpoints = [Breakpoint(place.prefix, ttl) for place, ttl in self._markers]
        minimum = Claude(handler.exchange.model).minimum
        # Nothing shows that a read turns five minutes into an hour, so the emulator does not grant it.
        return handler.memory.store.use_breakpoints(
            handler.scope, lookups, breakpoints, handler.exchange.time, minimum, may_outlive_read=False
        )


def lifetime(control: Json) -> int:
    if control.get("type") != "ephemeral":
        raise Refusal("cache_control.type: Input should be 'ephemeral'")
    ttl = control.get("ttl", "5m")
    if ttl not in LIFETIMES:
        raise Refusal("cache_control.ttl: Input should be '5m' or '1h'")
    return LIFETIMES[ttl]
