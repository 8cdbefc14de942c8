"""How somebody else's Converse body takes cache points."""

from dataclasses import dataclass, field
from typing import Any

from warmprefix.toolkit import Marking

from ._blocks import POINT, Json
from ._dialects import Dialect
from ._points import SECONDS, may_precede_point


@dataclass(frozen=True)
class CachePoints(Marking):
    dialect: Dialect = field(kw_only=True)

    def takes_marker(self, part: Json, message: Json | None) -> bool:
        if message is None:
            return self.dialect.tool_points
        is_open = message["role"] == "system" or self.dialect.message_points
        return is_open and may_precede_point(part, self.dialect)

    def marked(self, part: Json, seconds: int) -> list[Json]:
        point = {"type": "default"}
        if seconds == SECONDS["1h"]:
            point["ttl"] = "1h"
        return [part, {POINT: point}]

    def stated_seconds(self, marker: Any) -> int:
        return SECONDS.get(marker.get("ttl"), 0)
