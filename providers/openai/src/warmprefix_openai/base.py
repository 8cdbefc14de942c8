"""What the two APIs share: cache fields, markers, usage and refusals."""

import hashlib
import logging
import os
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from warmprefix import Config, File, PromptCacheHint, Request, Tool, ToolCall, Usage
from warmprefix.toolkit import CacheFallback, Memo, SdkAdapter, Segment

from .cutting import Cutter
from .cutting import Json as Json
from .models import rules_for

TRANSPORT = ("extra_headers", "extra_query", "timeout")

_MAX_KEY_LENGTH = 64
_SAFE_LOOKBACK = 16  # Lookups try 20 earlier ends.
_MARKABLE = {"text", "image_url", "file", "input_text", "input_image", "input_file"}
_REFUSALS = {
    "bound_blocks": r"bound to a different conversation",
    "diagnostics": r"comparison_response_id",
    "prewarm": r"\bprewarm\b",
    "prompt_cache_retention": r"prompt_cache_retention|in_memory",
    "prompt_cache_breakpoint": r"prompt_cache_breakpoint",
    "prompt_cache_options": r"prompt_cache_options",
    "prompt_cache_key": r"prompt_cache_key",
    "cache_control": r"cache_control",
    "additional_tools": r"additional_tools",
    "allowed_tools": r"allowed_tools|tool.choice",
    "user_after_tool": r"role \W*user\W* after role \W*tool",
}
logger = logging.getLogger("warmprefix")


class OpenAIAdapter(SdkAdapter):
    environment = ("OPENAI_",)
    slack_tokens = 128
    request_takes_long_ttl: ClassVar[bool]

    class Settings(BaseModel, defer_build=True):
        retention: Literal["in_memory", "30m", "12h", "24h"] | None = None
        diagnostics: bool = False

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._settings = self.config.prompt_cache.settings("openai", self.Settings)
        self._rules = rules_for(model)
        self.min_cache_tokens = self._rules.minimum
        self._tools = Memo[Tool, Json](lambda _, tool: self._encode_tool(tool))
        self._cut = Cutter()
        if self._settings.retention == "12h" and not self._rules.breakpoints:
            logger.warning("openai_retention '12h' is not sent: %s is not known to take it.", model)

    @abstractmethod
    def _encode_tool(self, tool: Tool) -> Json: ...

    @cached_property
    def endpoint(self) -> str:
        return str(self.client.base_url if self.client else os.environ.get("OPENAI_BASE_URL", ""))

    @staticmethod
    def new_client(asynchronous: bool) -> Any:
        import openai

        return openai.AsyncOpenAI() if asynchronous else openai.OpenAI()

    def lifetime(self, hint: PromptCacheHint) -> int:
        if self._rules.cache_control:
            chosen = (self.config.prompt_cache.model_extra or {}).get("anthropic_ttl")
            return 3600 if (chosen == "1h" if chosen else hint.ttl_seconds > 300) else 300
        if self._rules.breakpoints:
            return 43200 if self._settings.retention == "12h" else self._rules.lifetime
        return 86400 if self._settings.retention == "24h" else self._rules.lifetime

    def segments(self, body: Json) -> list[Segment]:
        return self._cut(body)

    def recover(self, error: Exception) -> CacheFallback | None:
        return self.refusal(error, _REFUSALS)

    def _add_cache_fields(self, body: Json, request: Request, **cache_options: Any) -> None:
        hint, retention = request.prompt_cache, self._settings.retention
        if not hint.enabled:
            return
        if self._has_breakpoints and not hint.current_end:
            cache_options["mode"] = "explicit"  # The automatic breakpoint would bill a tail that nobody reads.
        if self._rules.breakpoints and retention == "12h" and self.request_takes_long_ttl:
            cache_options["ttl"] = retention
        if retention not in ("in_memory", "24h"):
            retention = "in_memory" if self._rules.in_memory else None
        fields = {
            "prompt_cache_key": self._routing_key(hint),
            "prompt_cache_retention": retention,
            "prompt_cache_options": cache_options,
        }
        for name, value in fields.items():
            if value and not self.refused(name):
                body[name] = value | body.get(name, {}) if isinstance(value, dict) else body.get(name, value)

    def _routing_key(self, hint: PromptCacheHint) -> str:
        key, scope = self.config.prompt_cache.key, self.config.prompt_cache.scope
        if key and scope:
            return hashlib.sha256(f"{len(scope)}:{scope}{key}".encode()).hexdigest()
        key = key or hint.stable_prefix_key
        return key if len(key) <= _MAX_KEY_LENGTH else hashlib.sha256(key.encode()).hexdigest()

    @property
    def _has_breakpoints(self) -> bool:
        return self._rules.breakpoints and not self.refused("prompt_cache_breakpoint")

    def _marker(self, hint: PromptCacheHint) -> Json | None:
        if hint.enabled and self._has_breakpoints:
            long = self._settings.retention == "12h" and not self.request_takes_long_ttl
            return {"prompt_cache_breakpoint": {"mode": "explicit"} | ({"ttl": "12h"} if long else {})}
        return None

    def _marked(self, system: list[Json], groups: Sequence[list[Json]], request: Request) -> list[Json]:
        """All items in order, with markers on copies of those that end a part worth caching."""
        items, hint = [*system, *(item for group in groups for item in group)], request.prompt_cache
        marker = self._marker(hint)
        if marker is None:
            return items
        stable, previous, current = (
            end and len(system) + sum(map(len, groups[:end]))
            for end in (hint.stable_end, hint.previous_end, hint.current_end)
        )
        far = sum(1 + len(item.get("tool_calls", ())) for item in items[previous:]) if previous else 0
        ends = [current, previous if not current or far > _SAFE_LOOKBACK else 0, stable]
        places = [_last_part(items, end) for end in ends] + [(0, "content", 0)] * bool(request.system_blocks[0])
        for position, key, part in [place for place in dict.fromkeys(places) if place][: self._marker_budget]:
            parts = list(items[position][key])
            parts[part] = parts[part] | marker
            items[position] = items[position] | {key: parts}
        return items

    @property
    def _marker_budget(self) -> int:
        return 3  # The automatic breakpoint is the fourth.

    def _allowed_tools(self, body: Json, request: Request) -> list[str] | None:
        """The tools that may be called, where the others can be masked without touching the prefix."""
        if not request.masked_tools or not self._rules.first_party or self.refused("allowed_tools"):
            return None
        if "tools" in request.options or body.get("tool_choice", "auto") not in ("auto", "required"):
            return None
        added = [tool for m in request.messages if m.tool_change for tool in m.tool_change.added]
        if added and not self._rules.breakpoints:
            return None  # Earlier models refuse a choice that names an appended tool.
        return [tool.name for tool in (*request.tools, *added) if tool.name not in request.masked_tools]


def _last_part(items: list[Json], end: int) -> tuple[int, str, int] | None:
    for position in range(end - 1, -1, -1):
        item = items[position]
        key = "output" if "output" in item else "content"
        parts = item.get(key)
        if item.get("role") != "assistant" and isinstance(parts, list) and parts and parts[-1]["type"] in _MARKABLE:
            return position, key, len(parts) - 1
    return None


def replayed_arguments(call: ToolCall, first_party: bool) -> str:
    """Other servers parse the arguments in a history, and would fail on malformed ones for good."""
    return call.arguments_json if first_party or call.arguments else "{}"


def file_url(file: File) -> str:
    return file.url or f"data:{file.media_type};base64,{file.base64}"


def as_json(raw: Any) -> Json:
    # Compatible servers' replies do not always fit the SDK's types, but they dump whole.
    data: Json = raw if isinstance(raw, dict) else raw.to_dict(mode="python", warnings=False)
    return data


def present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def read_usage(response: Json) -> Usage:
    """The usage of either API, in the spelling of OpenAI or of a compatible server."""
    usage = response.get("usage") or (response.get("x_groq") or {}).get("usage") or {}
    details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details") or {}
    split = details.get("cache_write_tokens_details") or {}
    by_ttl = {1800: split.get("ttl_30m_tokens"), 43200: split.get("ttl_12h_tokens")}
    known = present((response.get("timings") or {}) | usage) | present(details)

    def first(*names: str) -> Any:
        return next((known[name] for name in names if name in known), None)

    return Usage.model_validate(
        {
            "input_tokens": first("input_tokens", "prompt_tokens"),
            "output_tokens": first("output_tokens", "completion_tokens"),
            "cached_input_tokens": first(
                "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cache_n"
            ),
            "cache_creation_input_tokens": first("cache_write_tokens", "cache_creation_input_tokens"),
            "cache_creation_by_ttl": {ttl: tokens for ttl, tokens in by_ttl.items() if tokens},
        }
    )
