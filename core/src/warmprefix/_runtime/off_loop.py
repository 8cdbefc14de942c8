"""Keeping a journal's I/O, and the wait for a thread that is in it, off the event loop."""

import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from .._threads import to_the_end
from .effects import Effect, Flow, Result, arun


class OffLoop:
    """Where nothing `may_block` for long, as without a journal or with a file, all work is simply done."""

    def __init__(self, lock: threading.RLock, may_block: bool) -> None:
        self._lock = lock
        self._may_block = may_block
        self._waiting: deque[Callable[[], object]] = deque()
        self._async_calls: set[object] = set()

    def do(self, work: Callable[[], Result]) -> Flow[Result]:
        """In an async call, that is in a thread."""
        if not self._may_block:
            return work()
        outcome: Future[Result] = Future()  # Not the effect's result, which a cancellation would lose.

        def in_thread() -> None:
            try:
                outcome.set_result(self.now(work))
            except Exception as error:
                outcome.set_exception(error)

        yield Effect(lambda: None, partial(to_the_end, in_thread))
        return outcome.result() if outcome.done() else self.now(work)

    @property
    def has_async_call(self) -> bool:
        return bool(self._async_calls)

    def soon(self, work: Callable[[], object]) -> None:
        """For a flow that is ending, and can yield no more. In an async call, it is done before that returns."""
        if self.has_async_call:
            self._waiting.append(work)
        else:
            work()

    def now(self, work: Callable[[], Result]) -> Result:
        """After whatever is waiting."""
        self._catch_up()
        return work()

    def _catch_up(self) -> None:
        with self._lock:
            while self._waiting:
                self._waiting.popleft()()

    async def arun(self, flow: Flow[Result]) -> Result:
        async with self.async_call():
            return await arun(flow)

    def async_call(self) -> AbstractAsyncContextManager[None]:
        return self._async_call() if self._may_block else nullcontext()

    @asynccontextmanager
    async def _async_call(self) -> AsyncIterator[None]:
        call = object()
        self._async_calls.add(call)
        try:
            yield
        finally:
            self._async_calls.discard(call)
            # A coroutine that is being closed can await nothing. The next write catches up.
            if self._waiting and not isinstance(sys.exception(), GeneratorExit):
                await to_the_end(self._catch_up)
