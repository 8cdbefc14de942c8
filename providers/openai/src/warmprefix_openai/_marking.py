"""How somebody else's body takes markers: OpenAI's own, or `cache_control` behind a gateway."""

from dataclasses import dataclass
from typing import Any, Self

from warmprefix.toolkit import Marking

from ._caching import MAX_BREAKPOINTS, SECONDS, cache_control
from ._json import Json
from ._markers import MARKABLE_PARTS, SAFE_LOOKBACK, is_result

_INPUT_ROLES = ("system", "developer", "user", "tool")


@dataclass(frozen=True)
class _OnInput(Marking):
    def takes_marker(self, part: Json, message: Json | None) -> bool:
        if message is None or part.get("type") not in MARKABLE_PARTS or not part.get("text", "file").strip():
            return False
        return message["role"] in _INPUT_ROLES if "role" in message else is_result(message)

    def stated_seconds(self, marker: Any) -> int:
        return SECONDS.get(marker.get("ttl"), 0)


@dataclass(frozen=True)
class Breakpoints(_OnInput):
    request_seconds: int = SECONDS["30m"]
    """The lifetime of a breakpoint that states none."""

    @classmethod
    def of(cls, body: Json, seconds: int, refused: frozenset[str], *, ends_with_input: bool) -> Self:
        """The body's own lifetime comes before `seconds`. The automatic breakpoint ends the latest input."""
        options = body.get("prompt_cache_options") or {}
        usual = SECONDS[options.get("ttl") or "30m"]
        if options.get("ttl"):
            seconds = usual
        mode_is_fixed = bool(options.get("mode")) or "prompt_cache_options" in refused
        return cls(
            lifetimes=(seconds,),
            budget=MAX_BREAKPOINTS + 1,
            outlives_read=True,
            marks_end=ends_with_input and seconds == usual,
            end_marker=usual if mode_is_fixed else None,
            request_seconds=usual,
        )

    def marked(self, part: Json, seconds: int) -> list[Json]:
        marker = {"mode": "explicit"}
        if self.request_seconds < seconds <= self.lifetimes[-1]:
            marker["ttl"] = "12h"
        return [part | {"prompt_cache_breakpoint": marker}]

    def finish(self, body: Json, end_seconds: int) -> Json:
        if self.end_marker is not None or (self.marks_end and end_seconds):
            return body
        return body | {"prompt_cache_options": (body.get("prompt_cache_options") or {}) | {"mode": "explicit"}}


@dataclass(frozen=True)
class CacheControls(_OnInput):
    @classmethod
    def of(cls, body: Json, lifetimes: tuple[int, ...], budget: int) -> Self:
        top_level = body.get("cache_control")
        end_marker = SECONDS.get(top_level.get("ttl"), 0) if top_level else None
        return cls(lifetimes, budget, SAFE_LOOKBACK, end_marker=end_marker)

    def marked(self, part: Json, seconds: int) -> list[Json]:
        return [part | cache_control(one_hour=seconds == SECONDS["1h"])]

    def finish(self, body: Json, end_seconds: int) -> Json:
        if self.end_marker == 0 and end_seconds == SECONDS["1h"]:
            [body] = self.marked(body, end_seconds)
        # Every message gets the shape that takes a marker, so that its shape stays when the marker moves on.
        return body | {"messages": list(map(_with_text_part, body["messages"]))}


def _with_text_part(message: Json) -> Json:
    text = message.get("content")
    if isinstance(text, str) and message.get("role") in _INPUT_ROLES and text and not text.isspace():
        return message | {"content": [{"type": "text", "text": text}]}
    return message
