"""A base for adapters on an SDK with twin sync and async clients, so that each flow is written once."""

import asyncio
import os
import re
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, ClassVar, Protocol

from .adapter import Adapter, Memo
from .config import Config
from .contracts import Reply, Request
from .errors import ConfigError, ConversationError
from .events import CacheFallback
from .messages import Message

_REFUSAL_SECONDS = 24 * 3600
_MAX_REFUSALS = 4096
_refusals: dict[Hashable, float] = {}


class Body(dict[str, Any]):
    """A request body, with the SDK arguments that travel outside it."""

    def __init__(self, fields: dict[str, Any], transport: dict[str, Any]) -> None:
        super().__init__(fields)
        self.transport = transport


class Collector(Protocol):
    """Builds a whole response from the chunks of a stream."""

    def feed(self, chunk: Any) -> str:
        """Take a chunk and return the visible text that it adds."""

    def finish(self) -> Any:
        """The response, or None if the stream ended early."""


@lru_cache(maxsize=16)
def _shared_client(create: Callable[[bool], Any], asynchronous: bool, *key: Hashable) -> Any:
    return create(asynchronous)


class SdkAdapter(Adapter):
    environment: ClassVar[tuple[str, ...]]
    """How the variables that configure the SDK's default client begin."""

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self.encode_messages = Memo[Message, list[dict[str, Any]]](
            lambda _, message: self.encode_message(self.replayable(message))
        )

    @abstractmethod
    def encode_message(self, message: Message) -> list[dict[str, Any]]:
        """The wire items of one message, without cache markers. `encode_messages` calls it once for each."""

    @staticmethod
    @abstractmethod
    def new_client(asynchronous: bool) -> Any:
        """The SDK's default client."""

    @abstractmethod
    def post(self, client: Any, body: dict[str, Any], stream: bool) -> Any:
        """Make the SDK call. On an async client the result is awaitable."""

    @abstractmethod
    def collector(self) -> Collector: ...

    @property
    @abstractmethod
    def endpoint(self) -> str:
        """The base URL, found without building a client."""

    def sdk_client(self, asynchronous: bool) -> Any:
        """The user's client, or else a default one that the process shares. None if only sync is at hand."""
        if self.client is None:
            loop = asyncio.get_running_loop() if asynchronous else None
            variables = tuple((name, os.environ[name]) for name in os.environ if name.startswith(self.environment))
            return _shared_client(self.new_client, asynchronous, loop, os.getpid(), variables)
        if hasattr(self.client, "__aenter__") == asynchronous:
            return self.client
        if asynchronous:
            return None
        raise ConversationError("This conversation has an async client. Use asend, aask or astream.")

    def call(self, body: dict[str, Any]) -> Any:
        return self.post(self.sdk_client(False), body, False)

    async def acall(self, body: dict[str, Any]) -> Any:
        client = self.sdk_client(True)
        return await (super().acall(body) if client is None else self.post(client, body, False))

    def stream(self, body: dict[str, Any]) -> Generator[str | Reply, None, None]:
        collector, chunks = self.collector(), self.post(self.sdk_client(False), body, True)
        try:
            yield from filter(None, map(collector.feed, chunks))
        finally:
            chunks.close()
        yield self._collected(collector)

    async def astream(self, body: dict[str, Any]) -> AsyncGenerator[str | Reply, None]:
        client = self.sdk_client(True)
        collector = None if client is None else self.collector()
        chunks = super().astream(body) if client is None else await self.post(client, body, True)
        try:
            async for chunk in chunks:
                if item := chunk if collector is None else collector.feed(chunk):
                    yield item
        finally:
            await (chunks.aclose() if isinstance(chunks, AsyncGenerator) else chunks.close())
        if collector is not None:
            yield self._collected(collector)

    def _collected(self, collector: Collector) -> Reply:
        raw = collector.finish()
        if raw is None:
            raise ConversationError("The stream ended before its reply did. Nothing was kept: send again.")
        return self.decode(raw)

    def refused(self, feature: str) -> bool:
        return _refusals.get((self.name, self.endpoint, self.model, feature), 0) > time.time()

    def refusal(self, error: Exception, patterns: Mapping[str, str]) -> CacheFallback | None:
        """Remember the first feature whose pattern is in a 400 or 422 error, a gateway's nested one included.

        That holds for this endpoint and model, in every conversation of the process, for a day.
        """
        status = getattr(error, "status_code", None)
        message = f"{error} {getattr(error, 'body', '')}" if status in (400, 422) else ""
        feature = next((name for name, pattern in patterns.items() if re.search(pattern, message, re.I)), None)
        if feature is None:
            return None
        if len(_refusals) >= _MAX_REFUSALS:
            _refusals.clear()
        _refusals[self.name, self.endpoint, self.model, feature] = time.time() + _REFUSAL_SECONDS
        return CacheFallback(feature=feature, reason=f"refused with {status}")

    def retract(self, fallback: CacheFallback) -> None:
        _refusals.pop((self.name, self.endpoint, self.model, fallback.feature), None)

    def split_options(
        self, request: Request, transport: Iterable[str], reserved: Iterable[str]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The options that go in the body, `extra_body` included, and those named in `transport`."""
        fields = {name: value for name, value in request.options.items() if value is not None}
        fields |= fields.pop("extra_body", {})
        for name in reserved:
            if name in fields:
                raise ConfigError(
                    f"The option {name!r} is built by the conversation. Leave it out, and use layers, "
                    "history or stream() instead."
                )
        return fields, {name: fields.pop(name) for name in transport if name in fields}
