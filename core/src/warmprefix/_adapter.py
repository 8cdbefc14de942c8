"""The base class of providers."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel

from ._attempt import current_attempt
from ._config import Config
from ._contracts import Overflow, PromptCacheHint, Reply, Request, StreamEvent, Verdict
from ._entry_points import defined_adapters
from ._events import CacheFallback, CacheStorage
from ._fingerprint import Segment
from ._messages import Message
from ._model import Frozen
from ._threads import in_own_thread

Item = TypeVar("Item")
Result = TypeVar("Result")
Report = Callable[[CacheFallback | CacheStorage], None]
"""The type of `attach`'s `report`."""
StreamItem = str | StreamEvent | Reply


class Memo(Generic[Item, Result]):
    """Maps `work(index, item)` over a growing list, and skips the items that are the same objects as last time."""

    def __init__(self, work: Callable[[int, Item], Result]) -> None:
        self._work = work
        self._last: tuple[Sequence[Item], Sequence[Result]] = ((), ())

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        """The result for each item. Safe from many threads."""
        last_items, last_results = self._last
        results = list(last_results[: len(items)])
        for index, (old, new) in enumerate(zip(last_items, items, strict=False)):
            if old is not new:
                results[index] = self._work(index, new)
        for index in range(len(results), len(items)):
            results.append(self._work(index, items[index]))
        self._last = (tuple(items), tuple(results))
        return results


class _NoSettings(Frozen):
    pass


class Adapter(ABC):
    """Speaks one provider's protocol. Set `name` and write `encode`, `call` and `decode`; the rest has defaults.

    Many threads may use one adapter at once. Keep what belongs to one request in `toolkit.current_attempt()`.
    """

    name: ClassVar[str]
    """What a model string has before its colon."""
    Settings: ClassVar[type[BaseModel]] = _NoSettings
    """Validates the `prompt_cache` keys that begin with this provider's name."""
    reusable: ClassVar[bool] = False
    """True lets a later `loads` of a conversation use this very object, even after `close`, and so its `Memo`s."""

    private_options: ClassVar[tuple[str, ...]] = ("extra_body", "extra_headers", "extra_query", "headers", "query")
    """The options that are never saved. Add your API's credentials, by paths such as `tools.authorization`."""

    min_cache_tokens: int = 0
    """The shortest prompt that the provider caches."""
    slack_tokens: int = 0
    """How much of a cached prompt the provider may process again on a hit."""
    max_input_tokens: int | None = None
    """The longest prompt that the model takes, or None if that is not known."""
    cache_read_price: float | None = None
    """What a cached token costs, in units of a plain input token, or None if that is not known."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        defined_adapters.add(cls)  # So that `Config` knows the keys of an adapter that has no entry point.

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        self.model = model
        self.client = client
        self.config = config or Config()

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

    @classmethod
    def takes_client(cls, client: Any) -> bool:
        """False for another provider's client."""
        return True

    def destination(self) -> str:
        """Where requests go. A conversation that was given a client refuses a default one that goes elsewhere."""
        return ""

    # What the API takes.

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

    def mends(self, request: Request) -> bool:
        """Whether `encode` changes something in this request that the API would refuse.

        It is asked only when a request breaks off from the last one for no known reason: after a load, since an
        earlier release may have sent that thing as it was, and when input cuts the provider's own tool short.
        True makes the break a declared `fallback`.
        """
        return False

    def output_support(self, schema: dict[str, Any], with_tools: bool) -> Literal["none", "prefix", "free"]:
        """Whether `encode` can send this `Request.output` in the API's own field.

        "prefix": it can, but the field is part of the cached prefix. "free": changing it costs no cache.
        With "none", the schema goes in a note.
        """
        return "none"

    @property
    def notes_in_results(self) -> bool:
        """True where a user message in mid-turn is refused, or discards the model's reasoning."""
        return False

    @property
    def appends_tools(self) -> bool:
        """True where `encode` declares the tools that a message's `tool_change` adds."""
        return False

    @property
    def identity(self) -> str:
        """Part of the prefix key. Provider blocks are replayed only under the identity that made them."""
        return self.name

    @property
    def origin(self) -> str:
        """What assistant messages are stamped with."""
        return f"{self.identity}:{self.model}"

    def replayable(self, message: Message) -> Message:
        """The message without the provider blocks of any other model."""
        if message.role == "user" or message.origin == self.origin:
            return message
        return message.neutral()

    # Caching.

    def segments(self, body: dict[str, Any]) -> list[Segment] | None:
        """Cut any body of this API in cache order. With None, the neutral request is fingerprinted."""
        return None

    def mark_body(self, body: dict[str, Any], hint: PromptCacheHint) -> dict[str, Any]:
        """Place cache markers and keys on a copy of somebody else's body, within what its own leave free.

        Its tools and system text count as stable. Of the hint, only `stable_prefix_key`, `ttl_seconds`,
        `previous_end` and `current_end` are set, and the ends count the items of the body's own message list.
        """
        return body

    def attach(self, body: dict[str, Any], request: Request, report: Report | None) -> dict[str, Any] | None:
        """Swap part of the body for a stored cache. Without `report` this is a preview and does no I/O.

        Return None when that alone has served a prewarm. A retry skips this step.
        """
        return body

    def observe(self, verdict: Verdict) -> None:  # noqa: B027
        """Learn how the request just sent fared."""

    def reports_cache(self, reply: Reply) -> bool:
        """Whether the reply's cache figures, zero included, can be believed."""
        return reply.usage.cache_observed

    def lifetime(self, hint: PromptCacheHint) -> int:
        """How many seconds an unread entry lasts, at the least."""
        return hint.ttl_seconds

    def longest_retention(self, hint: PromptCacheHint) -> int | None:
        """After how many seconds an unread entry is certainly gone. None, for unknown, counts as a day."""
        return None

    def write_price(self, hint: PromptCacheHint) -> float | None:
        """What a token costs when it is not read, in units of a plain input token, or None if that is not known."""
        return None

    def renewal_price(self, options: Mapping[str, Any]) -> float | None:
        """What a prewarm under these options costs for each cached token, in units of a plain input token.

        None where it is not known to renew the entry, or may bill real output.
        """
        return None

    @property
    def cache_owner(self) -> Hashable:
        """Equal for adapters whose requests meet the same cache: the same endpoint and credential."""
        return self.identity, id(self.client)

    # Errors.

    def recover(self, error: Exception) -> CacheFallback | None:
        """If `error` refuses a cache feature, say which. The request is encoded anew, and must then go without it."""
        return None

    def retract(self, fallback: CacheFallback) -> None:  # noqa: B027
        """Forget what `recover` remembered: the retry failed too, so that feature was not shown to be the cause."""

    def overflow(self, error: Exception) -> Overflow | None:
        """Say so if `error` means that the request did not fit the window."""
        return None
