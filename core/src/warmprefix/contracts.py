"""What passes between the core and an adapter."""

from collections import Counter
from typing import Any, Literal, Self

from pydantic import Field, computed_field, model_validator

from ._model import Frozen
from .messages import Message, ToolCall
from .tools import Tool

Verdict = Literal["hit", "cold", "prefix_changed", "expired", "too_short", "provider_miss", "unreported", "disabled"]
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_creation_input_tokens",
    "cache_observed_input_tokens",
)
_FLAGS = ("input_observed", "output_observed", "cache_observed")


class Usage(Frozen):
    """Billed tokens. A figure that the provider left out is 0 with its `*_observed` flag false."""

    input_tokens: int = 0
    """The whole prompt, reads and writes included, on every provider."""
    output_tokens: int = 0
    """Thinking included."""
    cached_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_creation_by_ttl: dict[int, int] = {}
    """Written tokens by lifetime in seconds, where the provider says."""
    input_observed: bool = False
    output_observed: bool = False
    cache_observed: bool = False
    cache_observed_input_tokens: int = 0
    """The input of the requests that reported cache figures."""

    @model_validator(mode="before")
    @classmethod
    def _observe(cls, given: Any) -> Any:
        """A count that is given was observed; None stands for one that was not."""
        if not isinstance(given, dict):
            return given
        data = {k: v for k, v in given.items() if v is not None and k not in ("total_tokens", "cache_hit_ratio")}
        data.setdefault("input_observed", "input_tokens" in data)
        data.setdefault("output_observed", "output_tokens" in data)
        if data.setdefault("cache_observed", "cached_input_tokens" in data or "cache_creation_input_tokens" in data):
            data.setdefault("cache_observed_input_tokens", data.get("input_tokens", 0))
        return data

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cache_hit_ratio(self) -> float:
        return self.cached_input_tokens / max(self.cache_observed_input_tokens, 1)

    def __add__(self, other: "Usage") -> "Usage":
        by_ttl = Counter(self.cache_creation_by_ttl)
        by_ttl.update(other.cache_creation_by_ttl)
        return Usage(
            **{name: getattr(self, name) + getattr(other, name) for name in _COUNTS},
            **{name: getattr(self, name) or getattr(other, name) for name in _FLAGS},
            cache_creation_by_ttl=by_ttl,
        )

    def __radd__(self, other: Literal[0]) -> Self:
        return self if other == 0 else NotImplemented  # lets sum() start from 0


class PromptCacheHint(Frozen):
    """What is worth caching. The `*_end` fields count messages of the request; 0 means no such boundary."""

    enabled: bool = True
    stable_system_prompt: str = ""
    dynamic_system_prompt: str = ""
    stable_prefix_key: str = ""
    ttl_seconds: int = 300
    stable_end: int = 0
    """The end of the stable user layers."""
    previous_end: int = 0
    """Where the previous request ended: an entry to read."""
    current_end: int = 0
    """Where this request ends, if a later one will extend it: an entry to write."""


class Request(Frozen):
    model: str
    system: str = ""
    """The full system text, for an adapter that ignores the hint."""
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    options: dict[str, Any] = {}
    prompt_cache: PromptCacheHint = Field(default_factory=lambda: PromptCacheHint(enabled=False))
    masked_tools: tuple[str, ...] = ()
    """Tools that stay declared but must not be called."""
    prewarm: bool = False
    """Only the cache entry is wanted: generate as little as the API allows."""
    previous_reply_id: str | None = None
    """For a provider that can compare this request with the one that got that reply."""

    @property
    def system_blocks(self) -> tuple[str, str]:
        """The stable and the dynamic system text; either may be empty."""
        hint = self.prompt_cache
        blocks = (hint.stable_system_prompt, hint.dynamic_system_prompt)
        return blocks if any(blocks) else (self.system, "")


class Reply(Frozen):
    message: Message
    usage: Usage = Field(default_factory=Usage)
    stop_reason: str = "stop"
    """"stop", "tool_calls", "length", "refusal", or the provider's own word for anything else."""
    verdict: Verdict = "unreported"
    id: str | None = None
    diagnosis: str | None = None
    """The provider's own word on a cache miss, where its diagnostics are on."""
    raw: Any = Field(default=None, repr=False, exclude=True)
    """The SDK's own response."""

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.message.tool_calls
