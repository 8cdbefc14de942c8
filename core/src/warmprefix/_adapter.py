"""The base class of providers."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel

from ._attempt import Attempt, current_attempt
from ._config import Config
from ._contracts import Overflow, PromptCacheHint, Reply, Request, StreamEvent
from ._entry_points import defined_adapters
from ._events import CacheFallback
from ._failures import read_overflow
from ._fingerprint import Segment, SegmentHash
from ._memo import Memo
from ._messages import Message
from ._model import Frozen
from ._models import find_profile
from ._profile import ModelProfile
from ._threads import in_own_thread
from ._wire_format import WireFormat

StreamItem = str | StreamEvent | Reply


class Abilities(NamedTuple):
    """What an adapter can send in mid-conversation."""

    notes_in_results: bool = False
    """A user message in mid-turn is refused or discards the model's thinking, so notes go inside a tool's result."""
    appends_tools: bool = False
    """`encode` declares the tools that a message's `tool_change` adds."""
    appends_first_tool: bool = True
    """Doing so keeps the cache even where the prefix has no tool."""
    defers_tools: bool = False
    """`encode` sends the request's tools that have `defer` in the API's deferred form, and adds its tool search."""
    hides_deferred_tools: bool = False
    """Those are no part of the prefix, so more can join them once there is a search."""
    has_own_search: bool = False
    """The options hold a tool search."""
    system_notes: bool = False
    """`encode` sends a note that has `system` in the system or developer role."""
    effort_option: tuple[str, str] | None = None
    """The option, and its key, that holds the effort, if `encode` can send a message's `effort`."""


class CacheTerms(NamedTuple):
    """What an entry costs, in units of a plain input token, and when it is gone. None means unknown."""

    write_price: float | None = None
    """Of a token that is not read."""
    renewal_price: float | None = None
    """Of a prewarm, for each cached token. None too where it may not renew the entry, or may bill real output."""
    longest_retention: int | None = None
    """After how many seconds an unread entry is certainly gone. Unknown counts as a day."""


class _NoSettings(Frozen):
    pass


class Adapter(ABC):
    """Makes a conversation's requests. Set `name` and write `encode`, `call` and `decode`; the rest has defaults.

    Many threads may use one adapter at once, so keep nothing of one request on it.
    """

    name: ClassVar[str]
    """What a model string has before its colon."""
    Settings: ClassVar[type[BaseModel]] = _NoSettings
    """Validates the `prompt_cache` keys that begin with this provider's name."""

    _is_reusable: ClassVar[bool] = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        defined_adapters.add(cls)  # So that `Config` knows the keys of an adapter that has no entry point.

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        self.model = model
        self.client = client
        self.config = config or Config()

    @cached_property
    def wire_format(self) -> WireFormat | None:
        """The format of its bodies. With one, breaks are found in what is really sent, and not in the `Request`."""
        return None

    @cached_property
    def profile(self) -> ModelProfile:
        """The model's facts."""
        return self.wire_format.profile if self.wire_format else find_profile(self.model, self.config)

    @cached_property
    def _segment_hashes(self) -> Memo[Segment, SegmentHash]:
        return Memo(lambda _, segment: segment[:4])

    # Speaking the protocol.

    @abstractmethod
    def encode(self, request: Request) -> dict[str, Any]:
        """The body to post, without I/O. Bodies may share parts, so nobody may change one."""

    @abstractmethod
    def call(self, body: dict[str, Any]) -> Any:
        """Post the body and return the provider's response. Let errors through."""

    @abstractmethod
    def decode(self, raw: Any) -> Reply:
        """The assistant message and usage of a response. Raise `ReplyError` if it is a failure."""

    async def acall(self, body: dict[str, Any]) -> Any:
        """The async `call`. By default that runs in a thread."""
        return await in_own_thread(partial(self.call, body))

    def stream(self, body: dict[str, Any]) -> Generator[StreamItem, None, None]:
        """Yield pieces of text, and `StreamEvent`s if you have them, and then the decoded reply.

        Yield calls in the reply's order, each once it is certainly whole. The conversation announces the rest.
        """
        reply = self.decode(self.call(body))
        yield reply.text
        yield reply

    async def astream(self, body: dict[str, Any]) -> AsyncGenerator[StreamItem, None]:
        """The async `stream`. By default that is read in a thread."""
        items = self.stream(body)
        attempt = current_attempt()
        try:
            while True:
                item = await in_own_thread(partial(next, items, None))
                if item is None:
                    return
                yield item
        finally:
            if items.gi_running:  # type: ignore[attr-defined]  # After a cancel, a thread still holds it.
                attempt.hang_up()
            else:
                items.close()

    def close(self) -> None:  # noqa: B027
        """Release what this adapter alone holds, and never the user's client."""

    # Whom it speaks to.

    def destination(self) -> str | None:
        """Where requests go, or None if the client is another provider's.

        A conversation that was given a client refuses a default one that goes elsewhere.
        """
        return ""

    @property
    def identity(self) -> str:
        """Part of the prefix key. Provider blocks are replayed only under the identity and model that made them."""
        return self.name

    @property
    def cache_owner(self) -> Hashable:
        """Equal for adapters whose requests meet the same cache: strings or numbers for the endpoint and credential."""
        return self.identity, id(self.client)

    # What the API takes.

    def replayable(self, message: Message) -> Message:
        """The message without the provider blocks of any other model."""
        if message.role == "user" or message.origin == origin_of(self):
            return message
        return message.neutral()

    def wire_tool_name(self, name: str) -> str:
        """The name under which `encode` sends a tool. The conversation gives callers their own name back."""
        return name

    def expects(self, history: Sequence[Message]) -> Literal["anything", "input", "results"]:
        """What may follow this history.

        "input": a request may not end here, so with nothing to send a note asks the model to go on.
        "results": the provider's own tool is still running, so only tool results may follow, or nothing. Notes then
        go inside a result or wait, and a compaction does not cut here.
        """
        return "anything"

    def abilities(self, refused: frozenset[str], options: Mapping[str, Any]) -> Abilities:
        """What it can send in mid-conversation under these options, without the features that are `refused`."""
        return Abilities()

    def output_support(self, schema: dict[str, Any], with_tools: bool) -> Literal["none", "prefix", "free"]:
        """Whether `encode` can send this `Request.output` in the API's own field.

        "prefix": it can, but the field is part of the cached prefix. "free": changing it costs no cache.
        With "none", the schema goes in a note.
        """
        return "none"

    # Caching.

    def attach(self, body: dict[str, Any], request: Request, attempt: Attempt) -> dict[str, Any] | None:
        """Swap part of the body for a stored cache. A retry skips this step.

        Return None when that alone has served a prewarm.
        """
        return body

    def lifetime(self, hint: PromptCacheHint) -> int:
        """How many seconds an unread entry lasts, at the least."""
        return self.wire_format.lifetime(hint) if self.wire_format else hint.ttl_seconds

    def cache_terms(self, hint: PromptCacheHint, options: Mapping[str, Any]) -> CacheTerms:
        """The terms of an entry that a request with this hint and these options writes."""
        return CacheTerms()

    # Errors.

    def recover(self, error: Exception) -> CacheFallback | None:
        """If `error` refuses a feature, say which. The request is encoded anew, with that in its hint's `refused`."""
        return self.wire_format.refusal(error) if self.wire_format else None

    def overflow(self, error: Exception) -> Overflow | None:
        """Say so if `error` means that the request did not fit the window. The default knows most servers' words."""
        return read_overflow(error)


def origin_of(adapter: Adapter) -> str:
    """What its assistant messages are stamped with."""
    return f"{adapter.identity}:{adapter.model}"
