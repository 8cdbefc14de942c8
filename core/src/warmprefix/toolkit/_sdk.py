"""A base for adapters on an SDK with twin sync and async clients, so that each flow is written once."""

import threading
from abc import abstractmethod
from collections.abc import AsyncGenerator, Generator, Hashable, Iterable
from contextlib import aclosing
from operator import attrgetter
from typing import Any, ClassVar

from .._adapter import Adapter, StreamItem
from .._attempt import current_attempt
from .._config import Config
from .._contracts import Reply, Request
from .._errors import ConfigError, ConversationError, ReplyError
from .._memo import Memo
from .._memory import digest
from .._messages import Message
from ._clients import default_client
from ._collector import EventCollector
from ._http import observe


class Body(dict[str, Any]):
    """A request body, with the SDK arguments that travel outside it in `transport`."""

    def __init__(self, fields: dict[str, Any], transport: dict[str, Any]) -> None:
        super().__init__(fields)
        self.transport = transport


class SdkAdapter(Adapter):
    """Supplies the calls, the streams, a shared default client, and an encoding of each message that is made once.

    A later `loads` of a conversation may use the same object, even after `close`, so keep nothing of one on it.
    """

    environment: ClassVar[tuple[str, ...]]
    """How the variables that configure the SDK's default client begin."""
    client_method: ClassVar[str | None] = None
    """What `post` calls, such as `messages.create`. A client without it is another provider's."""

    _is_reusable = True

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self.encode_messages = Memo[Message, list[dict[str, Any]]](
            lambda _, message: self.encode_message(self.replayable(message))
        )
        """Gives the wire items of each message, and encodes only the new ones."""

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
    def collector(self) -> EventCollector:
        """A fresh collector for one stream."""

    @property
    @abstractmethod
    def endpoint(self) -> str:
        """The base URL, found without building a client."""

    def _takes_client(self) -> bool:
        try:
            return self.client_method is None or callable(attrgetter(self.client_method)(self.client))
        except AttributeError:
            return False

    def destination(self) -> str | None:
        """The endpoint of the user's client, or else of the default one, which is built to find out."""
        if self.client is not None and not self._takes_client():
            return None
        adapter = self
        if self.client is None:
            adapter = type(self)(self.model, default_client(self.new_client, False, self.environment), self.config)
        return adapter.endpoint.rstrip("/")

    @property
    def cache_owner(self) -> Hashable:
        """The endpoint, and a hash of the client's key. Override it if your SDK keeps that elsewhere."""
        secrets = [getattr(self.client, name, None) for name in ("api_key", "auth_token", "aws_access_key")]
        return self.identity, self.endpoint, digest(*(secret for secret in secrets if isinstance(secret, str)))

    def sdk_client(self, asynchronous: bool) -> Any:
        """The user's client, or else a default one that the process shares. None if only sync is at hand."""
        if self.client is None:
            return default_client(self.new_client, asynchronous, self.environment)
        if hasattr(self.client, "__aenter__") == asynchronous:
            return self.client
        if asynchronous:
            return None
        raise ConversationError("This conversation has an async client. Use asend, aask or astream.")

    def http_clients(self, client: Any) -> list[Any]:
        """The httpx clients inside the SDK's. They show which tries went unanswered."""
        return [getattr(client, "_client", None)]

    def _post(self, client: Any, body: dict[str, Any], stream: bool) -> Any:
        for http_client in self.http_clients(client):
            observe(http_client)
        return self.post(client, body, stream)

    def call(self, body: dict[str, Any]) -> Any:
        """Post through the sync client."""
        return self._post(self.sdk_client(False), body, False)

    async def acall(self, body: dict[str, Any]) -> Any:
        """Post through the async client, or through the user's sync one in a thread."""
        client = self.sdk_client(True)
        if client is None:
            return await super().acall(body)
        return await self._post(client, body, False)

    def stream(self, body: dict[str, Any]) -> Generator[StreamItem, None, None]:
        """Stream through the sync client."""
        reader = _StreamReader(self)
        chunks = self._post(self.sdk_client(False), body, True)
        try:
            for chunk in chunks:
                yield from reader.read(chunk)
        finally:
            chunks.close()
        yield reader.reply()

    async def astream(self, body: dict[str, Any]) -> AsyncGenerator[StreamItem, None]:
        """Stream through the async client, or through the user's sync one in a thread."""
        client = self.sdk_client(True)
        if client is None:
            async with aclosing(super().astream(body)) as items:
                async for item in items:
                    yield item
            return

        reader = _StreamReader(self)
        chunks = await self._post(client, body, True)
        try:
            async for chunk in chunks:
                for item in reader.read(chunk):
                    yield item
        finally:
            close = chunks.aclose if isinstance(chunks, AsyncGenerator) else chunks.close
            await close()
        yield reader.reply()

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
        outside = {name: fields.pop(name) for name in transport if name in fields}
        return fields, outside


class _StreamReader:
    """What the sync and the async stream do with each chunk."""

    def __init__(self, adapter: SdkAdapter) -> None:
        self._adapter = adapter
        self._collector = adapter.collector()
        self._collecting = threading.Lock()  # A stop takes what there is, while another thread may be reading on.
        current_attempt().partial = self._partial

    def read(self, chunk: Any) -> list[StreamItem]:
        with self._collecting:
            events: list[StreamItem] = list(self._collector.read(chunk))
        return events or [""]  # So that the response is seen to begin, and a stop is noticed during a long tool call.

    def reply(self) -> Reply:
        raw = self._collector.finish()
        if raw is None:
            raise ReplyError("The stream ended before its reply did. Nothing was kept: send again.")
        return self._adapter.decode(raw)

    def _partial(self) -> Reply | None:
        with self._collecting:
            raw = self._collector.partial()
        return None if raw is None else self._adapter.decode(raw)
