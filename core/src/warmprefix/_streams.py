"""The streams that a user holds. Each drives the flow of one send, an event at a time."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Generic

from ._contracts import Parsed, Reply, StreamEvent
from ._errors import ConversationError
from ._runtime.effects import Driver, Flow
from ._runtime.off_loop import OffLoop
from ._runtime.streaming import StreamSource
from ._threads import outside_collector


class _BaseStream(Generic[Parsed]):
    def __init__(self, flow: Flow[Reply], source: StreamSource) -> None:
        self._driver = Driver(flow)
        self._source = source
        self._unread: StreamEvent | None = None

    def _take_unread(self) -> StreamEvent | None:
        event, self._unread = self._unread, None
        return event

    def _is_shown(self, event: StreamEvent) -> bool:
        return bool(event.text or event.call) and not self._source.stopped

    def _kept_reply(self) -> Reply[Parsed]:
        if not self._driver.results:
            raise ConversationError(
                "The stream has no reply, and nothing was kept. Read it to its end first, or stop() it."
            )
        return self._driver.results[0]

    def _abandon(self) -> None:
        self._unread = None
        self._driver.close()


class Stream(_BaseStream[Parsed]):
    """What `with chat.stream(...)` gives. Iterate for the text, or over `events()`.

    The step is kept once the stream is read to its end, or stopped.
    """

    def __init__(self, flow: Flow[Reply], source: StreamSource) -> None:
        super().__init__(flow, source)
        self._reading = threading.Lock()

    def __iter__(self) -> Iterator[str]:
        return (event.text for event in self.events() if event.type == "text")

    def events(self) -> Iterator[StreamEvent]:
        """Text and thinking as they come, and each tool call once it is whole."""
        while True:
            with self._reading:
                event = self._take_unread() or self._driver.next_event()
            if event is None:
                return
            if self._is_shown(event):
                yield event

    def stop(self) -> None:
        """End the reply here. The input, the text so far, signed thinking and whole calls are kept.

        It also works on a stalled stream, after a `KeyboardInterrupt`, and from another thread or a signal handler:
        the reading loop then ends at once.
        """
        self._source.stop()
        if not self._reading.locked():  # Otherwise the loop that is reading keeps the reply.
            outside_collector(self._keep)

    def _keep(self) -> None:
        with self._reading:
            while self._driver.next_event():
                pass
            self._source.close()

    def _leave(self) -> None:
        if self._source.stopped:
            self._keep()  # If it came while a read was waiting, the loop may not have gone on to keep the reply.
        with self._reading:
            self._abandon()
            self._source.close()

    @property
    def reply(self) -> Reply[Parsed]:
        """The reply that was kept. Inside the `with` block, this first reads whatever is left."""
        for _ in self.events():
            pass
        return self._kept_reply()


class AsyncStream(_BaseStream[Parsed]):
    """What `async with chat.astream(...)` gives: the async twin of `Stream`."""

    def __init__(self, flow: Flow[Reply], source: StreamSource) -> None:
        super().__init__(flow, source)
        self._reading = asyncio.Lock()

    async def __aiter__(self) -> AsyncIterator[str]:
        async for event in self.events():
            if event.type == "text":
                yield event.text

    async def events(self) -> AsyncIterator[StreamEvent]:
        """Text and thinking as they come, and each tool call once it is whole."""
        while True:
            async with self._reading:
                event = self._take_unread() or await self._driver.anext_event()
            if event is None:
                return
            if self._is_shown(event):
                yield event

    async def stop(self) -> None:
        """As `Stream.stop`. It also works after a cancellation, and from another task, without waiting for a chunk."""
        self._source.stop()
        async with self._reading:
            while await self._driver.anext_event():
                pass
            await self._source.aclose()

    @property
    def reply(self) -> Reply[Parsed]:
        """The reply that was kept. Read the stream to its end first, or stop it."""
        return self._kept_reply()


@contextmanager
def open_stream(flow: Flow[Reply], source: StreamSource) -> Iterator[Stream[Parsed]]:
    stream = Stream[Parsed](flow, source)
    try:
        stream._unread = stream._driver.next_event()  # So that a refused request raises here.
        yield stream
    finally:
        outside_collector(stream._leave)


@asynccontextmanager
async def open_async_stream(
    flow: Flow[Reply], source: StreamSource, off_loop: OffLoop
) -> AsyncIterator[AsyncStream[Parsed]]:
    stream = AsyncStream[Parsed](flow, source)
    async with off_loop.async_call():
        try:
            stream._unread = await stream._driver.anext_event()
            yield stream
        finally:
            stream._abandon()
            await source.aclose()
