"""The moment when a twin may go, which threads and tasks wait for."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue


class Turn:
    """Not a `Future`, whose lock an interrupt can leave held. That would stop a board's thread for ever."""

    def __init__(self) -> None:
        self.has_come = False
        self.was_behind = True
        self.warm_size = 0
        self._wakers: list[Callable[[], object]] = []

    def give(self, was_behind: bool = True, warm_size: int = 0) -> None:
        """The first call's values are kept. A later one only wakes those whom an interrupt left asleep."""
        if not self.has_come:
            self.was_behind = was_behind
            self.warm_size = warm_size
            self.has_come = True
        for wake in self._wakers.copy():
            with suppress(RuntimeError):  # Its event loop has closed.
                wake()
        self._wakers.clear()

    def wait(self, seconds: float) -> None:
        woken: SimpleQueue[None] = SimpleQueue()
        self._wakers.append(partial(woken.put, None))
        if not self.has_come:
            with suppress(Empty):
                woken.get(timeout=max(seconds, 0))

    async def async_wait(self, seconds: float) -> None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # Another kind of loop, such as trio's, goes without waiting.
            return
        woken = asyncio.Event()
        self._wakers.append(partial(loop.call_soon_threadsafe, woken.set))
        if not self.has_come:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()
