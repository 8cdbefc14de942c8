"""Moving work to another thread: what may block for long, and what a finaliser must not do."""

import _thread
import asyncio
import contextvars
import gc
import sys
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


async def in_own_thread(function: Callable[[], Result]) -> Result:
    """Not on the loop's few shared threads, where one user's slow call would stall another's."""
    return await _started(function)


async def to_the_end(function: Callable[[], Result]) -> Result:
    """As `in_own_thread`, but a cancellation waits until the function has ended, so that what it did is known."""
    running = _started(function)
    cancellation = None
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from running.exception()
    return running.result()


def _started(function: Callable[[], Result]) -> asyncio.Future[Result]:
    executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="warmprefix")
    try:
        return asyncio.get_running_loop().run_in_executor(executor, contextvars.copy_context().run, function)
    finally:
        executor.shutdown(wait=False)


def outside_collector(work: Callable[[], object]) -> None:
    """Do `work` now, or in another thread if it is the garbage collector that is closing a generator.

    The collector runs between any two lines, so this thread may hold any lock that `work` takes.
    """
    if is_closed_by_collector():
        with suppress(RuntimeError):  # The interpreter is shutting down.
            _thread.start_new_thread(work, ())  # `threading` would take a lock.
    else:
        work()


def is_closed_by_collector() -> bool:
    """For a generator's `except` block. A collection inside a collection finds nothing."""
    if not isinstance(sys.exception(), GeneratorExit):
        return False
    for _ in range(2):  # An automatic collection may move the first cycle to an older generation.
        cycle: list[object] = []
        cycle.append(cycle)
        del cycle
        if gc.collect(0):
            return False
    return True


def in_one_context(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Whichever thread advances it, the generator finds its context variables as it left them."""
    context = contextvars.copy_context()
    try:
        while (item := context.run(next, items, None)) is not None:
            yield item
    finally:
        context.run(items.close)


class ThreadedReader(Generic[Item]):
    """Advances a blocking generator in another thread, an item at a time, so that a wait can be given up.

    `SimpleQueue.put` is safe in a signal handler and in a finaliser, and so are `give_up` and `close`.
    """

    def __init__(self, items: Generator[Item, None, None]) -> None:
        self.is_reading = False
        self._items = items
        self._wanted: SimpleQueue[bool] = SimpleQueue()
        self._answers: SimpleQueue[Item | BaseException | None] = SimpleQueue()
        self._closed: SimpleQueue[None] = SimpleQueue()

    def start(self) -> None:
        """The thread never holds up the program's exit."""
        _thread.start_new_thread(self._serve, ())

    def read(self) -> Item | None:
        """None at the end, and after `give_up`."""
        self.is_reading = True
        self._wanted.put(True)
        answer = self._answers.get()
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def give_up(self) -> None:
        self._answers.put(None)

    def close(self) -> None:
        """The thread closes the generator, once any read has ended."""
        self._wanted.put(False)

    def wait_until_closed(self, seconds: float) -> None:
        with suppress(Empty):
            self._closed.put(self._closed.get(timeout=seconds))

    def _serve(self) -> None:
        try:
            with closing(self._items):
                while self._wanted.get():
                    self._answers.put(self._next())
        finally:
            self._closed.put(None)

    def _next(self) -> Item | BaseException | None:
        try:
            return next(self._items, None)
        except BaseException as error:
            return error
        finally:
            self.is_reading = False
