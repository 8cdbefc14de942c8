"""How a flow asks for I/O. It yields an effect, and a driver sends it the result or throws it the error."""

import inspect
from collections.abc import Awaitable, Callable, Generator
from contextlib import closing
from typing import Any, Generic, NamedTuple, TypeVar

from .._attempt import AttemptGuard
from .._contracts import StreamEvent

Result = TypeVar("Result")


class Effect(NamedTuple):
    """One piece of I/O, in its sync and its async form."""

    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]


Flow = Generator[Effect | StreamEvent, Any, Result]


class Driver(Generic[Result]):
    """Advances a flow from one event to the next.

    An interrupt or a cancellation leaves the flow where it was, so that a stream can still be stopped and kept.
    """

    def __init__(self, flow: Flow[Result]) -> None:
        self._flow = flow
        self.results: list[Result] = []
        """Holds the flow's result, once it has one."""

    def next_event(self) -> StreamEvent | None:
        with AttemptGuard():
            item = self._resume(None, None)
            while isinstance(item, Effect):
                result, failure = None, None
                try:
                    result = item.run()
                except Exception as error:
                    failure = error
                item = self._resume(result, failure)
        return item

    async def anext_event(self) -> StreamEvent | None:
        with AttemptGuard():
            item = self._resume(None, None)
            while isinstance(item, Effect):
                result, failure = None, None
                try:
                    result = await item.arun()
                except Exception as error:
                    failure = error
                item = self._resume(result, failure)
        return item

    def _resume(self, result: Any, failure: Exception | None) -> Effect | StreamEvent | None:
        if inspect.getgeneratorstate(self._flow) == inspect.GEN_CLOSED:
            return None
        try:
            return self._flow.send(result) if failure is None else self._flow.throw(failure)
        except StopIteration as end:
            self.results = [end.value]
            return None

    def close(self) -> None:
        self._flow.close()


def run(flow: Flow[Result]) -> Result:
    with closing(Driver(flow)) as driver:
        driver.next_event()  # Only a stream's flow has events, so this runs to the end.
    return driver.results[0]


async def arun(flow: Flow[Result]) -> Result:
    with closing(Driver(flow)) as driver:
        await driver.anext_event()
    return driver.results[0]


def raising(interrupt: BaseException) -> Effect:
    """Passes an interrupt on from the driver, where it leaves the flow as it is."""

    def run() -> Any:
        raise interrupt

    return Effect(run, run)


def discard(awaitable: Awaitable[Any]) -> None:
    """Without the warning that it was never awaited: the caller is about to raise a clearer error."""
    if inspect.iscoroutine(awaitable):
        awaitable.close()
