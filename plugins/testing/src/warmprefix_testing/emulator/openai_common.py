"""What Responses and Chat Completions share: errors, content parts and the two kinds of cache."""

import re
from typing import Any, ClassVar

from .api import Api, Refusal
from .prefix import MEDIA_TOKENS, Mark, Point, fields
from .records import Json

MINIMUM = 1024
STEP = 128
MAX_KEY_LENGTH = 64
MAX_WRITES = 4
SEARCHED_BREAKPOINTS = 80
SEARCHED_MESSAGES = 20
LIFETIMES = {"30m": 1800, "12h": 43200}
RETENTIONS = {"in_memory": 300, "24h": 86400}
COMPATIBLE_LIFETIME = 300
MEDIA = {"input_image", "input_file", "input_audio", "image_url", "file"}


def gpt_version(model: str) -> tuple[int, int] | None:
    """None for a model that is not OpenAI's."""
    name = model.rpartition("/")[2]
    if found := re.match(r"gpt-(\d)(?:\.(\d+))?", name):
        return int(found[1]), int(found[2] or 0)
    return (4, 0) if re.match(r"o\d", name) else None


def unsupported(field: str) -> Refusal:
    return Refusal(f"{field} is not supported on this model", param=field, code="invalid_parameter")


def choose(value: Any, allowed: Any, param: str) -> Any:
    if value not in allowed:
        message = f"Invalid value for '{param}': {value!r}. Supported values are: {', '.join(allowed)}."
        raise Refusal(message, param=param, code="invalid_value")
    return value


def known(given: Json, allowed: set[str], path: str) -> None:
    if extra := sorted(given.keys() - allowed):
        param = f"{path}.{extra[0]}"
        raise Refusal(f"Unknown parameter: '{param}'.", param=param, code="unknown_parameter")


class OpenAI(Api):
    unknown_field = "Unrecognized request argument supplied: {}"
    cache_options: ClassVar[set[str]]
    request_lifetimes: ClassVar[tuple[str, ...]]

    @staticmethod
    def error(refusal: Refusal) -> Json:
        default = "server_error" if refusal.status >= 500 else "invalid_request_error"
        kind = "rate_limit_error" if refusal.status == 429 else default
        return {"error": {"message": refusal.message, "type": kind, "param": refusal.param, "code": refusal.code}}

    def read_cache_fields(self) -> None:
        version = gpt_version(self.exchange.model)
        self.official, self.version = version is not None, version or (0, 0)
        self.has_breakpoints = self.version >= (5, 6)
        self.options: Json = self.body.get("prompt_cache_options") or {}
        self.key: str | None = self.body.get("prompt_cache_key")
        self.breakpoints: list[Mark] = []
        self._ends: list[Point] = []  # Of user messages and of runs of tool results.
        self._leading: list[Point] = []
        self._role = ""
        self.mode, self.ttl, self.retention = "implicit", "30m", "24h"
        if not self.official:
            return
        if self.key and len(self.key) > MAX_KEY_LENGTH:
            raise Refusal(
                f"Invalid 'prompt_cache_key': string too long. Expected a string with maximum length "
                f"{MAX_KEY_LENGTH}, but got a string with length {len(self.key)} instead.",
                param="prompt_cache_key",
                code="string_above_max_length",
            )
        retention = self.body.get("prompt_cache_retention") or "24h"
        self.retention = choose(retention, RETENTIONS, "prompt_cache_retention")
        if retention == "in_memory" and self.version >= (5, 5):
            raise unsupported("prompt_cache_retention")
        if self.options and not self.has_breakpoints:
            raise unsupported("prompt_cache_options")
        known(self.options, self.cache_options, "prompt_cache_options")
        self.mode = choose(self.options.get("mode", "implicit"), ("implicit", "explicit"), "prompt_cache_options.mode")
        self.ttl = choose(self.options.get("ttl", "30m"), self.request_lifetimes, "prompt_cache_options.ttl")

    def add_part(self, part: Json) -> Point:
        if part["type"] in MEDIA:
            label = fields(part, "prompt_cache_breakpoint", "cache_control")
            self.prompt.add("input", label, tokens=MEDIA_TOKENS)
        else:
            self.prompt.add("input", "text", part["refusal" if part["type"] == "refusal" else "text"])
        if self.official and (marker := part.get("prompt_cache_breakpoint")) is not None:
            if not self.has_breakpoints:
                raise unsupported("prompt_cache_breakpoint")
            choose(marker.get("mode"), ("explicit",), "prompt_cache_breakpoint.mode")
            ttl = choose(marker.get("ttl", self.ttl), LIFETIMES, "prompt_cache_breakpoint.ttl")
            self.breakpoints.append(Mark(self.prompt.end, LIFETIMES[ttl]))
        return self.prompt.end

    def end_message(self, role: str) -> None:
        """Note where a message ends: implicit caching writes and looks only at some of these places."""
        if role in ("system", "developer") and self._role in ("", "leading"):
            role, self._leading = "leading", [self.prompt.end]
        elif role == "tool" == self._role:
            self._ends[-1] = self.prompt.end
        elif role in ("user", "tool"):
            self._ends.append(self.prompt.end)
        self._role = role

    def bill_cache(self) -> None:
        store, now = self.state.store, self.exchange.time
        if not self.official:
            self.bill(store.automatic(self.scope, self.prompt, now, COMPATIBLE_LIFETIME) // STEP * STEP)
            return
        scope = (*self.scope, self.key)
        if not self.has_breakpoints:
            read = store.automatic(scope, self.prompt, now, RETENTIONS[self.retention])
            self.bill(read // STEP * STEP if read >= MINIMUM else 0)
            return
        lookups = [mark.point for mark in self.breakpoints[-SEARCHED_BREAKPOINTS:]]
        marks = self.breakpoints[-MAX_WRITES:]
        if self.mode == "implicit":
            ends = self._leading + self._ends[-SEARCHED_MESSAGES - 1 :]
            lookups += ends
            marks = marks[1 - MAX_WRITES :] + [Mark(point, LIFETIMES[self.ttl]) for point in ends[-1:]]
        self.bill(*store.marked(scope, lookups, marks, now, MINIMUM))
