"""The base class of providers."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel

from ._model import Frozen
from .config import Config
from .contracts import PromptCacheHint, Reply, Request, Verdict
from .events import CacheFallback, CacheStorage
from .evidence import Segment
from .messages import Message

Item = TypeVar("Item")
Result = TypeVar("Result")
Report = Callable[[CacheFallback | CacheStorage], None]


class Memo(Generic[Item, Result]):
    """Maps a growing list, working only on the items that are not the same objects as last time."""

    def __init__(self, work: Callable[[int, Item], Result]) -> None:
        self._work = work
        self._last: list[tuple[Item, Result]] = []

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        last, known = self._last, len(self._last)
        self._last = pairs = [
            last[n] if n < known and last[n][0] is item else (item, self._work(n, item)) for n, item in enumerate(items)
        ]
        return [result for _, result in pairs]


class _NoSettings(Frozen):
    pass


class Adapter(ABC):
    """Speaks one provider's protocol. Set `name` and write `encode`, `call` and `decode`."""

    name: ClassVar[str]
    """What a model string has before its colon."""
    Settings: ClassVar[type[BaseModel]] = _NoSettings
    """Validates the `prompt_cache` keys that begin with this provider's name."""

    min_cache_tokens: int = 0
    """The shortest prompt that the provider caches."""
    slack_tokens: int = 0
    """How much of a cached prompt the provider may process again on a hit."""

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        self.model = model
        self.client = client
        self.config = config or Config()

    @abstractmethod
    def encode(self, request: Request) -> dict[str, Any]:
        """The body to post, without I/O. Bodies may share parts, so nobody may change one."""

    @abstractmethod
    def call(self, body: dict[str, Any]) -> Any:
        """Post the body and return the provider's response."""

    @abstractmethod
    def decode(self, raw: Any) -> Reply:
        """The assistant message and usage of a response."""

    async def acall(self, body: dict[str, Any]) -> Any:
        return await asyncio.to_thread(self.call, body)

    def stream(self, body: dict[str, Any]) -> Generator[str | Reply, None, None]:
        """Yield pieces of text and then the decoded reply."""
        reply = self.decode(self.call(body))
        yield reply.text
        yield reply

    async def astream(self, body: dict[str, Any]) -> AsyncGenerator[str | Reply, None]:
        items = self.stream(body)
        try:
            while (item := await asyncio.to_thread(next, items, None)) is not None:
                yield item
        finally:
            if not items.gi_running:  # type: ignore[attr-defined]  # After a cancel, a thread still holds it.
                items.close()

    def segments(self, body: dict[str, Any]) -> list[Segment] | None:
        """Cut any body of this API in cache order. With None, the neutral request is fingerprinted."""
        return None

    def attach(self, body: dict[str, Any], request: Request, report: Report | None) -> dict[str, Any] | None:
        """Swap part of the body for a stored cache. Without `report` this is a preview and does no I/O.

        Return None when that alone has served a prewarm. A retry skips this step.
        """
        return body

    def recover(self, error: Exception) -> CacheFallback | None:
        """If `error` refuses a cache feature, remember that and say which. The request is encoded anew."""
        return None

    def retract(self, fallback: CacheFallback) -> None:  # noqa: B027
        """Forget what `recover` remembered: dropping that feature did not help, so it was not the cause."""

    def observe(self, verdict: Verdict) -> None:  # noqa: B027
        """Learn how the request just sent fared."""

    def close(self) -> None:  # noqa: B027
        """Release what this adapter alone holds, and never the user's client."""

    def reports_cache(self, reply: Reply) -> bool:
        """Whether the reply's cache figures, zero included, can be believed."""
        return reply.usage.cache_observed

    def lifetime(self, hint: PromptCacheHint) -> int:
        """How many seconds an unread entry really lasts."""
        return hint.ttl_seconds

    @property
    def identity(self) -> str:
        """Part of the prefix key. Provider blocks are replayed only under the identity that made them."""
        return self.name

    @property
    def notes_in_results(self) -> bool:
        """True where a user message in mid-turn is refused, or discards the model's reasoning."""
        return False

    @property
    def appends_tools(self) -> bool:
        """True where `encode` declares the tools that a message's `tool_change` adds."""
        return False

    @property
    def origin(self) -> str:
        return f"{self.identity}:{self.model}"

    def replayable(self, message: Message) -> Message:
        """The message without the provider blocks of any other model."""
        return message if message.role == "user" or message.origin == self.origin else message.neutral()
