"""What passes between the core and an adapter."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self

from pydantic import Field, PrivateAttr, computed_field, model_validator
from typing_extensions import TypeVar

from ._errors import ConversationError
from ._messages import Message, ToolCall
from ._model import Frozen, unstored_default
from ._output import Output, without_preamble
from ._tools import Tool

Verdict = Literal["hit", "cold", "prefix_changed", "expired", "too_short", "provider_miss", "unreported", "disabled"]
Parsed = TypeVar("Parsed", default=Any)

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_creation_input_tokens",
    "cache_observed_input_tokens",
    "incomplete_requests",
)
_FLAGS = ("input_observed", "output_observed", "cache_observed")
_COMPUTED = ("total_tokens", "cache_hit_ratio")


class Usage(Frozen):
    """Billed tokens, which add with `+`. A figure that the provider left out is 0 with its `*_observed` flag false."""

    input_tokens: int = 0
    """The whole prompt, reads and writes included, on every provider."""
    output_tokens: int = 0
    """Thinking included."""
    cached_input_tokens: int = 0
    """Read from the cache."""
    cache_creation_input_tokens: int = 0
    """Written to the cache, where the provider says."""
    cache_creation_by_ttl: dict[int, int] = {}
    """Written tokens by lifetime in seconds, where the provider says."""
    input_observed: bool = False
    output_observed: bool = False
    cache_observed: bool = False
    cache_observed_input_tokens: int = 0
    """The input of the requests whose reads are known."""
    incomplete_requests: int = unstored_default(0)
    """How many requests lack their input or output, as after a stream was left. The counts are then a lower bound."""

    @model_validator(mode="before")
    @classmethod
    def _observe(cls, given: Any) -> Any:
        """A count that is given was observed; None stands for one that was not."""
        if not isinstance(given, dict):
            return given
        fields = {name: value for name, value in given.items() if value is not None and name not in _COMPUTED}
        has_cache_figure = "cached_input_tokens" in fields or "cache_creation_input_tokens" in fields
        fields.setdefault("input_observed", "input_tokens" in fields)
        fields.setdefault("output_observed", "output_tokens" in fields)
        fields.setdefault("cache_observed", has_cache_figure)
        if fields["cache_observed"]:
            fields.setdefault("cache_observed_input_tokens", fields.get("input_tokens", 0))
        return fields

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_tokens(self) -> int:
        """Input and output."""
        return self.input_tokens + self.output_tokens

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cache_hit_ratio(self) -> float:
        """Reads over `cache_observed_input_tokens`, from 0 to 1."""
        return self.cached_input_tokens / max(self.cache_observed_input_tokens, 1)

    def __add__(self, other: "Usage") -> "Usage":
        return total_usage([self, other])

    def __radd__(self, other: Literal[0]) -> Self:
        return self if other == 0 else NotImplemented  # Lets sum() start from 0.


def total_usage(usages: list[Usage]) -> Usage:
    by_ttl: Counter[int] = Counter()
    for usage in usages:
        if usage.cache_creation_by_ttl:
            by_ttl.update(usage.cache_creation_by_ttl)
    fields: dict[str, Any] = {"cache_creation_by_ttl": by_ttl}
    for name in _COUNTS:
        fields[name] = sum([getattr(usage, name) for usage in usages])
    for name in _FLAGS:
        fields[name] = any(getattr(usage, name) for usage in usages)
    for name in ("input_observed", "output_observed"):
        fields[name] &= all(getattr(usage, name) for usage in usages if usage.incomplete_requests)
    return Usage(**fields)


class PromptCacheHint(Frozen):
    """What is worth caching. The `*_end` fields count messages of the request; 0 means no such boundary."""

    enabled: bool = True
    stable_system_prompt: str = ""
    dynamic_system_prompt: str = ""
    stable_prefix_key: str = ""
    """A hash of the provider, model, scope, tools and stable layers."""
    ttl_seconds: int = 300
    stable_end: int = 0
    """The end of the stable user layers."""
    previous_end: int = 0
    """Where the previous request ended: an entry to read."""
    current_end: int = 0
    """The end of what a later request will repeat: an entry to write. Nothing after it is worth writing.

    That is the last message of a send, and the one before the question of an ask."""
    branch_end: int = 0
    """The end of a history that is not cached yet, and that other conversations may share: an entry to write."""
    shared_prefix_key: str = ""
    """With a checkpoint: as `stable_prefix_key`, but of the part that conversations share. Otherwise empty."""
    shared_system_prompt: str = ""
    """With a checkpoint: the beginning of `stable_system_prompt` that is shared, or all of it if `shared_end`."""
    shared_end: int = 0
    """With a checkpoint among the user layers: the end of the shared ones."""


class Request(Frozen):
    """What an adapter encodes. Equal requests must give equal bodies."""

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
    output: dict[str, Any] | None = None
    """The reply's JSON Schema, with an object at its root. Set only where `output_support` takes it."""
    plain_text: bool = False
    """Prose is wanted, such as a summary. Leave out any output format or forced tool in the options, and forbid
    tool calls where that keeps the prefix."""
    forbid_calls: bool = False
    """With `plain_text`: forbid tool calls, even if that loses the prefix."""

    @property
    def system_blocks(self) -> tuple[str, str]:
        """The stable and the dynamic system text; either may be empty."""
        hint = self.prompt_cache
        if hint.stable_system_prompt or hint.dynamic_system_prompt:
            return hint.stable_system_prompt, hint.dynamic_system_prompt
        return self.system, ""

    @property
    def stable_system_blocks(self) -> tuple[str, ...]:
        """The stable system text, cut in two at a checkpoint. No block is empty, and each end is worth an entry."""
        stable, _ = self.system_blocks
        shared = self.prompt_cache.shared_system_prompt
        own = stable[len(shared) :].removeprefix("\n\n") if shared else stable
        return tuple(text for text in (shared, own) if text)


class Reply(Frozen, Generic[Parsed]):
    """The model's answer to one request."""

    message: Message
    usage: Usage = Field(default_factory=Usage)
    stop_reason: str = "stop"
    """"stop", "tool_calls", "length", "refusal", "interrupted", or the provider's own word for anything else."""
    verdict: Verdict = "unreported"
    id: str | None = None
    diagnosis: str | None = None
    """The provider's own word on a cache miss, where its diagnostics are on."""
    thinking: str = ""
    """The readable thinking, or "" if the provider gave none."""
    prompt_usage: Usage | None = None
    """Where `usage` sums several inner calls: that of the first, which is the one that read this prompt."""
    final_text: str | None = None
    """Where the API tells the final answer from commentary: the answer alone, which `parsed` reads."""
    raw: Any = Field(default=None, repr=False, exclude=True)
    """The SDK's own response."""
    _output: Output | None = PrivateAttr(default=None)

    @property
    def text(self) -> str:
        """The text of the message, without thinking."""
        return self.message.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls to answer, in the model's order."""
        return self.message.tool_calls

    @property
    def parsed(self) -> Parsed:
        """The text, validated as the `output=` type. Raises `OutputError` for a refusal, a cut or a mismatch."""
        if self._output is None:
            raise ConversationError("This reply has no output type. Pass output= to the call or the Conversation.")
        text = without_preamble(self.message) if self.final_text is None else self.final_text
        value: Parsed = self._output.parse(text, self.stop_reason)
        return value


@dataclass(frozen=True)
class StreamEvent:
    """A piece of "text" or "thinking", in `text`; or a "tool_call" that has become whole, in `call`."""

    type: Literal["text", "thinking", "tool_call"]
    text: str = ""
    call: ToolCall | None = None


@dataclass(frozen=True)
class Overflow:
    """A request did not fit the model's window."""

    limit: int | None = None
    """The most input tokens that would have fitted, if the error says."""
