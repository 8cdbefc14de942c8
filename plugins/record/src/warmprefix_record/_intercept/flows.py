"""Running interceptors around one of a library's own methods."""

import inspect
from collections.abc import Callable, Generator, Hashable, Mapping
from contextlib import closing, suppress
from contextvars import ContextVar, copy_context
from typing import Any, Protocol

from .exchange import HttpRequest, HttpResponse
from .hooks import hook


class Pause(Protocol):
    def wait(self) -> None: ...

    async def async_wait(self) -> None: ...


Flow = Generator[HttpRequest | Pause, Any, None]
Interceptor = Callable[[HttpRequest], Flow]
Interceptors = Mapping[Hashable, Interceptor]


class Route(Protocol):
    """One call of a library's method, which may be repeated with another request."""

    request: HttpRequest

    def send(self, request: Any) -> HttpResponse: ...

    async def async_send(self, request: Any) -> HttpResponse: ...


# Gemini's SDK may call httpx, and both are hooked. Each interceptor must meet a request only once.
_running: ContextVar[frozenset[Hashable]] = ContextVar("warmprefix_interceptors", default=frozenset())


def hook_sender(
    owner: type,
    name: str,
    interceptors_of: Callable[[Any, Any], Interceptors],
    route: Callable[..., Route],
    request_keyword: str = "request",
    position: int = 0,
) -> None:
    """Hook a method whose argument at `position` is a request.

    `route` is given the client, that request, a function that sends a request, and the method's keywords.
    """
    is_async = inspect.iscoroutinefunction(getattr(owner, name, None))

    def send(method: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        keywords = dict(kwargs)
        request, *rest = args[position:] or [keywords.pop(request_keyword)]
        running = _running.get()
        wanted = {key: flow for key, flow in interceptors_of(client, request).items() if key not in running}
        if not wanted:
            return method(*args, **kwargs)

        def send_raw(raw: Any) -> Any:
            return method(*args[:position], raw, *rest, **keywords)

        run = _Run(wanted, route(client, request, send_raw, keywords))
        return run.async_through() if is_async else run.through()

    hook(owner, name, send)


class _Run:
    """One request's way through its interceptors, each wrapped around the next."""

    def __init__(self, interceptors: Interceptors, route: Route) -> None:
        self._route = route
        self._interceptors = list(interceptors.values())
        self._keys = _running.get() | frozenset(interceptors)

    def through(self) -> Any:
        # In a copy, so that no interrupt can leave this thread's later requests without their interceptors.
        context = copy_context()
        context.run(_running.set, self._keys)
        return context.run(self._send, self._route.request)._deliver()

    async def async_through(self) -> Any:
        token = _running.set(self._keys)
        try:
            response = await self._async_send(self._route.request)
            return response._deliver()
        finally:
            with suppress(ValueError):  # A dropped task is collected in the middle of another's request.
                _running.reset(token)

    def _send(self, request: HttpRequest, depth: int = 0) -> HttpResponse:
        if depth == len(self._interceptors):
            return self._route.send(request)
        response = None
        flow = self._interceptors[depth](request)
        try:
            while (step := _advance(flow, response)) is not None:
                if isinstance(step, HttpRequest):
                    response = self._send(step, depth + 1)
                else:
                    step.wait()
        except BaseException as error:
            _abort(flow, error)
            raise
        return response or self._send(request, depth + 1)

    async def _async_send(self, request: HttpRequest, depth: int = 0) -> HttpResponse:
        if depth == len(self._interceptors):
            return await self._route.async_send(request)
        response = None
        flow = self._interceptors[depth](request)
        try:
            while (step := _advance(flow, response)) is not None:
                if isinstance(step, HttpRequest):
                    response = await self._async_send(step, depth + 1)
                else:
                    await step.async_wait()
        except BaseException as error:
            _abort(flow, error)
            raise
        return response or await self._async_send(request, depth + 1)


def _advance(flow: Flow, response: HttpResponse | None) -> HttpRequest | Pause | None:
    try:
        return flow.send(response)
    except StopIteration:
        return None


def _abort(flow: Flow, error: BaseException) -> None:
    """Let the interceptor see the error, and end it."""
    with closing(flow), suppress(StopIteration):
        flow.throw(error)
