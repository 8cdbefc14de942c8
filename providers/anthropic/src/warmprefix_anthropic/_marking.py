"""How somebody else's Messages body takes `cache_control`."""

from dataclasses import dataclass
from typing import Any, Self

from warmprefix.toolkit import Marking

from ._blocks import Json
from ._markers import SAFE_LOOKBACK, SECONDS, is_markable

# Markers on a thread's tools and system text count in each of its requests, where they cannot be seen.
_THREAD_BUDGETS = {"create": 2, "continue": 1}


@dataclass(frozen=True)
class CacheControls(Marking):
    @classmethod
    def of(cls, body: Json, lifetimes: tuple[int, ...], budget: int, *, takes_cuts: bool) -> Self:
        thread, top_level = body.get("thread"), body.get("cache_control")
        end_marker = _stated(top_level) if top_level else None
        if thread:
            budget = min(budget, _THREAD_BUDGETS.get(thread.get("type"), 0))
            takes_cuts = False
        if thread and end_marker == 0:
            end_marker = SECONDS["5m"]  # It must not change within a thread.
        return cls(lifetimes, budget, SAFE_LOOKBACK, takes_cuts, end_marker=end_marker)

    def takes_marker(self, part: Json, message: Json | None) -> bool:
        return message is None or (is_markable(part) and not message.get("clear_at"))

    def marked(self, part: Json, seconds: int) -> list[Json]:
        marker = part.get("cache_control") or {"type": "ephemeral"}
        if seconds == SECONDS["1h"]:
            marker = marker | {"ttl": "1h"}
        return [part | {"cache_control": marker}]

    def stated_seconds(self, marker: Any) -> int:
        return _stated(marker)

    def finish(self, body: Json, end_seconds: int) -> Json:
        if self.end_marker == 0:
            [body] = self.marked(body, end_seconds)
        return body


def _stated(marker: Json) -> int:
    return SECONDS.get(marker.get("ttl") or "", 0)
