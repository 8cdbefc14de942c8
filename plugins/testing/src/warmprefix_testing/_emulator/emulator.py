"""The emulator itself: its controls, and a request's way from arrival to reply."""

import asyncio
import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from time import sleep
from typing import Any

import httpx2

from . import clients, routing, wire
from .clock import Advance, Clock
from .faults import Failure, Faults, Unsupported
from .handler import DEFAULT_TEXT, Context, Handler, Memory, Settings
from .records import Exchange, GeminiCache, Json, Turn
from .refusal import Refusal
from .streams import SERVER_SENT_EVENTS

# The lowest output limit that every API takes, so the most that a keep-warm ping has to ask for.
PING_OUTPUT_TOKENS = 16

_emulator_numbers = count(1)


@dataclass
class Accepted:
    """A request that has passed every check, and waits for its reply."""

    handler: Handler
    turn: Turn | str | None
    cut_after: int | None
    latency: float


class Emulator:
    """Anthropic Messages, OpenAI Responses, Chat Completions, Gemini and Bedrock Converse, with their prompt caches.

    Many threads and tasks may use one at once. `respond`, `strict`, `context_window` and `latency` are also
    attributes, which take effect from the next request.

    Args:
        respond: Makes the reply from the exchange when none is scripted.
        strict: Refuse all that the real servers are known to refuse, and reply in each server's own dialect.
            False refuses only what breaks an API's basic rules.
        context_window: Refuse longer prompts with the server's own error. In tokens; None has no limit. Some servers
            count the requested output too, and some cut a reply that fills the window.
        latency: Real seconds until a reply begins. What a request caches cannot be read before then.
        report_cache: False leaves the cache fields out of usage.
        check_signatures: False accepts thinking that no emulator signed, such as a real provider's.
    """

    def __init__(
        self,
        *,
        respond: Callable[[Exchange], Turn | str] | None = None,
        strict: bool = True,
        context_window: int | None = None,
        latency: float = 0,
        report_cache: bool = True,
        check_signatures: bool = True,
    ) -> None:
        if context_window is not None and context_window < 1:
            raise ValueError(f"context_window is {context_window}. Give a number of tokens, or None for no limit.")
        if latency < 0:
            raise ValueError(f"latency is {latency}. Give a number of seconds, 0 or more.")
        self.respond = respond
        self.strict = strict
        self.context_window = context_window
        self.latency = latency
        self.api_key = f"emulator-key-{next(_emulator_numbers)}"
        """The dummy key of `client`. No two emulators share one, so neither does what a process learns from them."""
        self.transport: httpx2.MockTransport = wire.Transport(self._handle, self._handle_async)
        """For your own sync or async httpx2 client."""
        self.exchanges: list[Exchange] = []
        """Every request, in order of arrival."""
        self.refusals: list[Exchange] = []
        """The exchanges refused by a provider's rule, not by `fail` or `refuse`."""
        self._report_cache = report_cache
        self._check_signatures = check_signatures
        self._lock = threading.Lock()
        self._clock = Clock()
        self._advances = 0
        self._memory = Memory()
        self._faults = Faults()
        self._serials = count(1)
        self._turns: deque[Turn | str] = deque()
        self._cuts: deque[int] = deque()

    def now(self) -> float:
        """The emulator's clock: real time plus every `advance`."""
        return self._clock.now()

    def advance(self, seconds: float) -> None:
        """Move the clock on, without waiting. It stops at each keep-warm ping that falls due, for it to be sent."""
        with self._advancing(seconds) as advance:
            while advance.step(self._run_timers()):
                pass

    async def aadvance(self, seconds: float) -> None:
        """`advance` for a coroutine, which awaits the pings of async clients too."""
        with self._advancing(seconds) as advance:
            while advance.step(await self._arun_timers()):
                pass

    def _run_timers(self) -> float | None:
        """The clock's callback: run what is due, and return when the next thing is."""
        return None

    async def _arun_timers(self) -> float | None:
        return self._run_timers()

    @contextmanager
    def _advancing(self, seconds: float) -> Iterator[Advance]:
        with self._lock:
            self._advances += 1
        try:
            yield Advance(self._clock, seconds)
        finally:
            with self._lock:
                self._advances -= 1

    def client(self, provider: str, asynchronous: bool = False, **sdk_kwargs: Any) -> Any:
        """The official SDK's client for a provider or model string, connected to this emulator only.

        The providers are "anthropic", "openai", "openai-chat", "gemini" and "bedrock", which needs boto3. The client
        makes no retries, and `sdk_kwargs` go to its constructor. Gemini's explicit caches need `api_version="v1beta"`.
        """
        return clients.sdk_client(self.transport, provider, asynchronous, {"api_key": self.api_key, **sdk_kwargs})

    def serve(self) -> AbstractContextManager[str]:
        """Serve on a free loopback port for the length of a `with` block, which gets the URL.

        Any path prefix works.
        """
        return wire.serve(self._handle)

    def script(self, *turns: Turn | str) -> None:
        """Queue replies. A request that fails, generates nothing or is a ping during `advance` takes none.

        During `advance`, any request for at most 16 output tokens counts as a ping.
        """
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
        failure = Failure(Refusal(message, status, body=body), path, method and method.upper(), times)
        with self._lock:
            self._faults.failures.append(failure)

    def refuse(self, field: str | Json, message: str | None = None) -> None:
        """Answer 400 to every later request that has this key at any depth.

        A dict matches any object that has its items, with `...` for any value. `message` replaces the API's
        words for an unknown field.
        """
        with self._lock:
            self._faults.unsupported.append(Unsupported(field, message))

    def cut_stream(self, after_events: int) -> None:
        """Drop the connection of the next stream after this many events."""
        with self._lock:
            self._cuts.append(after_events)

    def drop_caches(self) -> None:
        """Forget every cache entry, and delete every Gemini cache."""
        with self._lock:
            now = self.now()
            self._memory.store.clear()
            for cache in self._memory.live_gemini_caches(now):
                cache.ended = now

    @contextmanager
    def simultaneous(self) -> Iterator[None]:
        """Treat the requests in this block as sent at once: none reads what another writes."""
        with self._lock:
            self._memory.store.hold()
        try:
            yield
        finally:
            with self._lock:
                self._memory.store.release()

    @property
    def gemini_caches(self) -> list[GeminiCache]:
        """The explicit caches that are alive."""
        return [cache for cache in self.all_gemini_caches if cache.ended is None]

    @property
    def all_gemini_caches(self) -> list[GeminiCache]:
        """Every explicit cache ever created, for billing."""
        with self._lock:
            self._memory.live_gemini_caches(self.now())
            return list(self._memory.gemini_caches.values())

    def _handle(self, request: httpx2.Request) -> httpx2.Response:
        outcome = self._receive(request)
        if isinstance(outcome, httpx2.Response):
            return outcome
        if outcome.latency:
            sleep(outcome.latency)
        return self._answer(outcome)

    async def _handle_async(self, request: httpx2.Request) -> httpx2.Response:
        outcome = self._receive(request)
        if isinstance(outcome, httpx2.Response):
            return outcome
        if outcome.latency:
            await asyncio.sleep(outcome.latency)
        return self._answer(outcome)

    def _receive(self, request: httpx2.Request) -> Accepted | httpx2.Response:
        """Record a request, and accept it or give its error response."""
        api, exchange = routing.route(request)
        with self._lock:
            exchange.time = self.now()
            self.exchanges.append(exchange)
            fault = self._faults.take(exchange, api.unknown_field)
            if fault:
                return error_response(api, exchange, fault)

            handler = None
            try:
                with malformed_is_refused():
                    routing.check_envelope(exchange)
                    handler = api(self._context(exchange, routing.find_credential(request)))
                    handler.accept()
            except Refusal as refusal:
                self.refusals.append(exchange)
                events = handler.error_events(refusal) if handler else []
                if events:
                    return stream_response(api, exchange, [event.encode() for event in events])
                return error_response(api, exchange, refusal)

            cut_after = self._cuts.popleft() if handler.streams and self._cuts else None
            accepted = Accepted(handler, self._next_turn(handler), cut_after, self.latency)
            if not accepted.latency:
                self._memory.store.publish(handler.cache_use)
            return accepted

    def _context(self, exchange: Exchange, credential: str) -> Context:
        settings = Settings(self.strict, self.context_window, self._report_cache, self._check_signatures)
        return Context(exchange, credential, next(self._serials), settings, self._memory)

    def _next_turn(self, handler: Handler) -> Turn | str | None:
        if not handler.generates:
            return ""
        is_short = isinstance(handler.output_limit, int) and handler.output_limit <= PING_OUTPUT_TOKENS
        if self._advances and is_short:
            return DEFAULT_TEXT  # A ping must not use up the reply that was scripted for the next request.
        return self._turns.popleft() if self._turns else None

    def _answer(self, accepted: Accepted) -> httpx2.Response:
        handler, turn = accepted.handler, accepted.turn
        exchange = handler.exchange
        if turn is None:
            # Outside the lock, so that `respond` may wait or use the emulator.
            turn = self.respond(exchange) if self.respond else handler.default_turn()
        with self._lock:
            if accepted.latency:
                self._memory.store.publish(handler.cache_use)
            handler.take(Turn(turn) if isinstance(turn, str) else turn)
            reply = handler.reply()
        if handler.streams:
            return stream_response(type(handler), exchange, list(handler.stream(reply)), accepted.cut_after)
        return json_response(exchange, 200, reply)


@contextmanager
def malformed_is_refused() -> Iterator[None]:
    """The handlers read a body as if it had the right shape. One that has not is the client's mistake."""
    try:
        yield
    except KeyError as error:
        raise Refusal(f"{error.args[0]}: Field required") from error
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise Refusal(f"The request is malformed: {error}") from error


def error_response(api: type[Handler], exchange: Exchange, refusal: Refusal) -> httpx2.Response:
    body = api.error(refusal) if refusal.body is None else refusal.body
    response = json_response(exchange, refusal.status, body)
    response.headers.update(api.error_headers(refusal))
    return response


def json_response(exchange: Exchange, status: int, body: Any) -> httpx2.Response:
    exchange.status = status
    exchange.response = body
    content = wire.Body([json.dumps(body).encode()])
    return httpx2.Response(status, headers={"content-type": "application/json"}, stream=content)


def stream_response(
    api: type[Handler], exchange: Exchange, events: list[bytes], cut_after: int | None = None
) -> httpx2.Response:
    sent = events[:cut_after]
    exchange.response = b"".join(sent)
    if api.stream_type == SERVER_SENT_EVENTS:
        exchange.response = exchange.response.decode()
    body = wire.Body(sent, cut=cut_after is not None)
    return httpx2.Response(200, headers={"content-type": api.stream_type}, stream=body)
