"""The emulator itself: routing, the clock, scripted replies and injected faults."""

import json
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from time import time  # Bound now: tests patch time.time to Emulator.now.
from typing import Any

import httpx2

from . import wire
from .anthropic_messages import Messages
from .api import Api, Refusal, State
from .gemini_caches import Caches
from .gemini_common import camel
from .gemini_generate import Generate
from .openai_chat import Chat
from .openai_responses import Responses
from .records import Exchange, GeminiCache, Turn

# Path endings. A group captures the model where the body does not name it.
ROUTES: dict[str, type[Api]] = {
    r"/messages$": Messages,
    r"/model/(.+)/invoke$": Messages,
    r"/models/([^/]+):(?:rawPredict|streamRawPredict)$": Messages,
    r"/responses$": Responses,
    r"/chat/completions$": Chat,
    r"/models/([^/]+):(?:generateContent|streamGenerateContent)$": Generate,
    r"/cachedContents(?:/[^/]+)?$": Caches,
}
DEFAULT_REPLY = "OK."


@dataclass
class Fault:
    status: int
    message: str
    path: str
    method: str | None
    times: int
    body: Any


class Emulator:
    """Anthropic Messages, OpenAI Responses, Chat Completions and Gemini, with their prompt caches.

    `respond` makes the reply when none is scripted. `report_cache=False` leaves cache fields out of usage.
    `check_signatures=False` accepts thinking that no emulator signed, such as a real provider's.
    """

    def __init__(
        self,
        *,
        respond: Callable[[Exchange], Turn | str] | None = None,
        report_cache: bool = True,
        check_signatures: bool = True,
    ) -> None:
        self.respond = respond
        self.transport = httpx2.MockTransport(self._handle)
        self.exchanges: list[Exchange] = []
        self.refusals: list[Exchange] = []
        """The exchanges refused by a provider's rule, not by `fail` or `refuse`."""
        self._state = State(report_cache, check_signatures)
        self._lock = threading.Lock()
        self._offset = 0.0
        self._serials = count(1)
        self._turns: deque[Turn | str] = deque()
        self._faults: list[Fault] = []
        self._unknown_fields: list[str] = []
        self._cuts: deque[int] = deque()

    def now(self) -> float:
        """The emulator's clock: real time plus every `advance`."""
        return time() + self._offset

    def advance(self, seconds: float) -> None:
        with self._lock:
            self._offset += seconds

    def client(self, provider: str, asynchronous: bool = False, **sdk_kwargs: Any) -> Any:
        """The official SDK's client for a provider or model string, connected to this emulator only."""
        return wire.sdk_client(self.transport, provider, asynchronous, sdk_kwargs)

    def serve(self) -> AbstractContextManager[str]:
        """Serve on a free loopback port for the length of a `with` block, which gets the URL."""
        return wire.serve(self._handle)

    def script(self, *turns: Turn | str) -> None:
        """Queue replies. A request that fails, prewarms or manages a cache takes none."""
        with self._lock:
            self._turns.extend(turns)

    def fail(
        self,
        status: int,
        message: str,
        *,
        path: str = "",
        method: str | None = None,
        times: int = 1,
        body: Any = None,
    ) -> None:
        """Fail the next requests whose path contains `path`. `body` replaces the API's own error shape."""
        with self._lock:
            self._faults.append(Fault(status, message, path, method and method.upper(), times, body))

    def refuse(self, field: str) -> None:
        """From now on, answer 400 to any request that has this key at any depth."""
        with self._lock:
            self._unknown_fields.append(field)

    def cut_stream(self, after_events: int) -> None:
        """Drop the connection of the next stream after this many events."""
        with self._lock:
            self._cuts.append(after_events)

    def drop_caches(self) -> None:
        """Forget every cache entry, and delete every Gemini cache."""
        with self._lock:
            self._state.store.clear()
            for cache in self._state.live_caches(now := self.now()):
                cache.ended = now

    @contextmanager
    def simultaneous(self) -> Iterator[None]:
        """Treat the requests in this block as sent at once: none reads what another writes."""
        with self._lock:
            self._state.store.hold()
        try:
            yield
        finally:
            with self._lock:
                self._state.store.release()

    @property
    def gemini_caches(self) -> list[GeminiCache]:
        """The explicit caches that are alive."""
        return [cache for cache in self.all_gemini_caches if cache.ended is None]

    @property
    def all_gemini_caches(self) -> list[GeminiCache]:
        """Every explicit cache ever created, for billing."""
        with self._lock:
            self._state.live_caches(self.now())
            return list(self._state.caches.values())

    def _handle(self, request: httpx2.Request) -> httpx2.Response:
        kind, model = route(request.url.path)
        exchange = Exchange(
            kind.name if kind else "",
            request.method,
            request.url.path,
            dict(request.headers),
            request.content,
            0,
        )
        with suppress(ValueError, RecursionError):
            exchange.body = json.loads(request.content)
        named = exchange.body.get("model") if isinstance(exchange.body, dict) else None
        exchange.model = model or str(named or "")
        with self._lock:
            exchange.time = self.now()
            self.exchanges.append(exchange)
            api = self._admit(kind, exchange, credential(request))
            if api is None:
                return json_response(exchange)
            turn = (self._turns.popleft() if self._turns else None) if api.generates else ""
            cut = self._cuts.popleft() if api.streams and self._cuts else None
        if turn is None:  # Outside the lock, so that `respond` may wait or use the emulator.
            turn = self.respond(exchange) if self.respond else DEFAULT_REPLY
        with self._lock:
            api.take(Turn(turn) if isinstance(turn, str) else turn)
            exchange.response = api.reply()
        if not api.streams:
            return json_response(exchange)
        events = list(api.events(exchange.response))[:cut]
        exchange.response = "".join(events)
        body = wire.Body(events, cut=cut is not None)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=body)

    def _admit(self, kind: type[Api] | None, exchange: Exchange, credential: str) -> Api | None:
        """Accept a request, or record its error response and return None."""
        shape = kind or Chat
        if fault := self._fault(shape, exchange):
            exchange.status, exchange.response = fault
            return None
        try:
            if kind is None or (kind is not Caches and exchange.method != "POST"):
                raise Refusal(f"The emulator does not serve {exchange.method} {exchange.path}.", 404)
            if exchange.content and not isinstance(exchange.body, dict):
                raise Refusal("The request body is not a valid JSON object.")
            if kind is not Caches and not exchange.model:
                raise Refusal("model: Field required")
            api = kind(self._state, exchange, credential, next(self._serials))
            api.accept()
            return api
        except Refusal as error:
            refusal = error
        except KeyError as error:
            refusal = Refusal(f"{error.args[0]}: Field required")
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            refusal = Refusal(f"The request is malformed: {error}")
        exchange.status, exchange.response = refusal.status, shape.error(refusal)
        self.refusals.append(exchange)
        return None

    def _fault(self, shape: type[Api], exchange: Exchange) -> tuple[int, Any] | None:
        for fault in self._faults:
            if fault.times > 0 and fault.path in exchange.path and fault.method in (None, exchange.method):
                fault.times -= 1
                error = shape.error(Refusal(fault.message, fault.status))
                return fault.status, error if fault.body is None else fault.body
        present = {camel(key) for key in keys(exchange.body)} if self._unknown_fields else ()
        for field in self._unknown_fields:
            if camel(field) in present:
                return 400, shape.error(Refusal(shape.unknown_field.format(field)))
        return None


def route(path: str) -> tuple[type[Api] | None, str]:
    for pattern, kind in ROUTES.items():
        if found := re.search(pattern, path):
            return kind, "".join(found.groups())
    return None, ""


def credential(request: httpx2.Request) -> str:
    names = ("x-api-key", "x-goog-api-key", "api-key", "authorization")
    value: str = next(filter(None, map(request.headers.get, names)), request.url.params.get("key", ""))
    signer = re.search(r"Credential=([^/]+)", value)  # An AWS signature differs on every request.
    return signer[1] if signer else value.removeprefix("Bearer ")


def keys(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield from item
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def json_response(exchange: Exchange) -> httpx2.Response:
    body = wire.Body([json.dumps(exchange.response)])
    return httpx2.Response(exchange.status, headers={"content-type": "application/json"}, stream=body)
