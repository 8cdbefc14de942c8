"""What Responses and Chat Completions share: errors, content parts and the two kinds of cache."""

import re
from collections.abc import Collection
from typing import Any, ClassVar

from .handler import Context, Handler
from .prompt import MEDIA_TOKENS, Prefix, canonical
from .records import Json
from .refusal import Refusal
from .servers import BEDROCK_PREFIX, find_server
from .store import Breakpoint, CacheUse

MINIMUM = 1024
STEP = 128
STEP_OF_GPT_5_5 = 2048
MAX_KEY_LENGTH = 64
MAX_WRITES = 4
SEARCHED_BREAKPOINTS = 80
SEARCHED_MESSAGES = 20
LIFETIMES = {"30m": 1800, "12h": 43200}
RETENTIONS = {"in_memory": 300, "24h": 86400}  # The first is assumed.
COMPATIBLE_LIFETIME = 300  # Assumed.
MEDIA = {"input_image", "input_file", "input_audio", "image_url", "file", "document_url", "video_url"}
NOT_GPT = (0, 0)
TIER_ALIASES = {"auto": "default", "fast": "priority"}


def base_name(model: str) -> str:
    """OpenAI's own name for a model, without what a gateway or Bedrock puts before it."""
    name = model.rpartition("/")[2]
    return re.sub(f"^{BEDROCK_PREFIX}", "", name)


def gpt_version(model: str) -> tuple[int, int]:
    name = base_name(model)
    found = re.match(r"gpt-(?P<major>\d)(\.(?P<minor>\d+))?", name)
    if found:
        return int(found["major"]), int(found["minor"] or 0)
    return (4, 0) if re.match(r"o\d", name) else NOT_GPT


def unsupported(field: str) -> Refusal:
    return Refusal(f"{field} is not supported on this model", param=field, code="invalid_parameter")


def unknown_parameter(param: str) -> Refusal:
    return Refusal(f"Unknown parameter: '{param}'.", param=param, code="unknown_parameter")


def require_one_of(value: Any, allowed: Collection[str], param: str) -> None:
    if value not in allowed:
        message = f"Invalid value for '{param}': {value!r}. Supported values are: {', '.join(allowed)}."
        raise Refusal(message, param=param, code="invalid_value")


def require_at_most(text: str, length: int, param: str) -> None:
    if len(text) > length:
        raise Refusal(
            f"Invalid '{param}': string too long. Expected a string with maximum length {length}, but got a "
            f"string with length {len(text)} instead.",
            param=param,
            code="string_above_max_length",
        )


def require_offered(name: str, offered: set[str]) -> None:
    if name not in offered:
        raise Refusal(f"Tool choice '{name}' not found in 'tools' parameter.", param="tool_choice")


class OpenAIHandler(Handler):
    unknown_field = "Unrecognized request argument supplied: {}"
    cache_options: ClassVar[set[str]]
    request_lifetimes: ClassVar[tuple[str, ...]]

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.server = find_server(self.exchange.model)
        self.forbids_calls = self.body.get("tool_choice") == "none"
        self.version = gpt_version(self.exchange.model)
        self.is_gpt = self.version != NOT_GPT
        self.has_breakpoints = self.version >= (5, 6)
        self.options: Json = self.body.get("prompt_cache_options") or {}
        self.cache_key: str | None = self.body.get("prompt_cache_key")
        self.retention = self.body.get("prompt_cache_retention") or "24h"
        self._breakpoints: list[Breakpoint] = []
        self._message_ends: list[Prefix] = []  # Of user messages and of runs of tool results.
        self._leading_end: list[Prefix] = []  # Of the developer messages at the start, if there are any.
        self._last_role = ""

    @staticmethod
    def error(refusal: Refusal) -> Json:
        kind = "invalid_request_error"
        if refusal.status >= 500:
            kind = "server_error"
        elif refusal.status == 429:
            kind = "rate_limit_error"
        return {"error": {"message": refusal.message, "type": kind, "param": refusal.param, "code": refusal.code}}

    @property
    def mode(self) -> str:
        return str(self.options.get("mode", "implicit"))

    @property
    def ttl(self) -> str:
        return str(self.options.get("ttl", "30m"))

    @property
    def shows_tools(self) -> bool:
        return not (self.forbids_calls and self.server.hides_forbidden_tools)

    def check_cache_fields(self) -> None:
        if not self.is_gpt:
            return
        require_at_most(self.cache_key or "", MAX_KEY_LENGTH, "prompt_cache_key")
        require_one_of(self.retention, RETENTIONS, "prompt_cache_retention")
        if self.retention == "in_memory" and self.version >= (5, 5):
            raise unsupported("prompt_cache_retention")
        if self.options and not self.has_breakpoints:
            raise unsupported("prompt_cache_options")
        for name in self.options:
            if name not in self.cache_options:
                raise unknown_parameter(f"prompt_cache_options.{name}")
        require_one_of(self.mode, ("implicit", "explicit"), "prompt_cache_options.mode")
        require_one_of(self.ttl, self.request_lifetimes, "prompt_cache_options.ttl")

    def add_service_tier(self) -> None:
        """Each of OpenAI's tiers has a cache of its own."""
        if self.is_gpt:
            tier = self.body.get("service_tier") or "auto"
            self.prompt.add_settings("service_tier", TIER_ALIASES.get(tier, tier))

    def add_part(self, part: Json) -> None:
        kind = part["type"]
        if kind in MEDIA:
            self.prompt.add("input", canonical(part, "prompt_cache_breakpoint", "cache_control"), tokens=MEDIA_TOKENS)
        elif kind == "refusal":
            self.prompt.add("input", "text", part["refusal"])
        elif "text" in part or self.is_gpt or kind == "text":
            self.prompt.add("input", "text", part["text"])
        else:  # A compatible server's own kind, such as Mistral's thinking.
            self.prompt.add("input", kind, canonical(part, "type", "cache_control"))

        marker = part.get("prompt_cache_breakpoint")
        if self.is_gpt and marker is not None:
            if not self.has_breakpoints:
                raise unsupported("prompt_cache_breakpoint")
            ttl = marker.get("ttl", self.ttl)
            require_one_of(marker.get("mode"), ("explicit",), "prompt_cache_breakpoint.mode")
            require_one_of(ttl, LIFETIMES, "prompt_cache_breakpoint.ttl")
            self._breakpoints.append(Breakpoint(self.prompt.end, LIFETIMES[ttl]))

    def end_message(self, role: str) -> None:
        """Note where a message ends: implicit caching writes and looks only at some of these places."""
        if role in ("system", "developer") and self._last_role in ("", "leading"):
            role = "leading"
            self._leading_end = [self.prompt.end]
        elif role == "tool" and self._last_role == "tool":
            self._message_ends[-1] = self.prompt.end
        elif role in ("user", "tool"):
            self._message_ends.append(self.prompt.end)
        self._last_role = role

    def use_cache(self) -> CacheUse:
        if self.has_breakpoints:
            return self._use_breakpoints()
        store, now = self.memory.store, self.exchange.time
        if self.is_gpt:
            use = store.use_every_prefix((*self.scope, self.cache_key), self.prompt, now, RETENTIONS[self.retention])
            if use.read < MINIMUM:
                use.read = 0
        else:
            use = store.use_every_prefix(self.scope, self.prompt, now, COMPATIBLE_LIFETIME)
        step = STEP_OF_GPT_5_5 if self.version == (5, 5) else STEP
        use.read -= use.read % step
        return use

    def _use_breakpoints(self) -> CacheUse:
        lookups = [marked.prefix for marked in self._breakpoints[-SEARCHED_BREAKPOINTS:]]
        writes = self._breakpoints[-MAX_WRITES:]
        if self.mode == "implicit":
            ends = self._leading_end + self._message_ends[-SEARCHED_MESSAGES - 1 :]
            lookups += ends
            automatic = [Breakpoint(end, LIFETIMES[self.ttl]) for end in ends[-1:]]
            writes = writes[1 - MAX_WRITES :] + automatic
        scope = (*self.scope, self.cache_key)
        return self.memory.store.use_breakpoints(
            scope, lookups, writes, self.exchange.time, MINIMUM, may_outlive_read=True
        )
