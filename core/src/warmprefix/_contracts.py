"""What passes between the core and an adapter."""

from dataclasses import dataclass
from typing import Any, Generic, Literal

from pydantic import Field, PrivateAttr
from typing_extensions import TypeVar

from ._errors import ConversationError
from ._messages import Message, ToolCall
from ._model import Frozen
from ._output import Output, without_preamble
from ._tools import Tool
from ._usage import Usage

Verdict = Literal["hit", "cold", "prefix_changed", "expired", "too_short", "provider_miss", "unreported", "disabled"]
Parsed = TypeVar("Parsed", default=Any)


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
    refused: frozenset[str] = frozenset()
    """The features to go without: those that `recover` has named, for this request or lately for this endpoint."""
    stored_seconds: int | None = None
    """What was left of the stored cache that the request went with, once `attach` has chosen one."""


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
    def system_parts(self) -> tuple[str, ...]:
        """`system` in blocks, none of them empty: what a checkpoint shares, the other stable text, and the dynamic."""
        hint = self.prompt_cache
        stable, shared, dynamic = hint.stable_system_prompt, hint.shared_system_prompt, hint.dynamic_system_prompt
        if not stable and not dynamic:
            stable = self.system
        if shared:
            stable = stable[len(shared) :].removeprefix("\n\n")
        return tuple(filter(None, (shared, stable, dynamic)))

    @property
    def stable_parts(self) -> int:
        """How many of `system_parts` are stable. The end of each is worth an entry."""
        return len(self.system_parts) - bool(self.prompt_cache.dynamic_system_prompt)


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
    of: Literal["prompt", "files", "one file"] = "prompt"
    """What was too much, as far as the error says."""
