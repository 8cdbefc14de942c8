"""Reading a streamed reply, and keeping what there is of it after a stop."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from .._adapter import Adapter, StreamItem
from .._attempt import Attempt
from .._contracts import Reply, StreamEvent
from .._errors import ReplyError
from .._messages import Message, Text, ToolCall
from .._threads import ThreadedReader, in_one_context
from .effects import Effect, Flow, raising

_CLOSING_SECONDS = 1.0


class StreamSource:
    """The open connection. The flow reads it, and the user's stream stops and closes it."""

    def __init__(self) -> None:
        self.stopped = False
        self.has_shown_output = False
        """From then on the request cannot be sent again."""
        self._attempt = Attempt()
        self._items: Generator[StreamItem, None, None] | None = None
        self._thread: ThreadedReader[StreamItem] | None = None
        self._async_items: AsyncGenerator[StreamItem, None] | None = None
        self._waiting: asyncio.Timeout | None = None

    def reader(self, adapter: Adapter, body: dict[str, Any], attempt: Attempt) -> Effect:
        """Post the body. Each use of the effect gives the next item, and None at the end or after a stop."""
        self._attempt = attempt
        self._items = None
        self._async_items = None

        def read() -> StreamItem | None:
            with attempt, attempt.around_call():
                self._items = self._items or in_one_context(adapter.stream(body))
                if not self.has_shown_output:  # Until then the user holds no stream to stop.
                    return next(self._items, None)
                if self._thread is None:
                    self._thread = ThreadedReader(self._items)
                    self._thread.start()
            return None if self.stopped else self._thread.read()

        async def aread() -> StreamItem | None:
            if self.stopped:
                return None
            waiting = self._waiting = asyncio.timeout(None)
            try:
                async with waiting:
                    with attempt, attempt.around_call():
                        self._async_items = self._async_items or adapter.astream(body)
                        return await anext(self._async_items, None)
            except TimeoutError:
                if not waiting.expired():
                    raise
                return None
            finally:
                self._waiting = None

        return Effect(read, aread)

    def stop(self) -> None:
        """A read that is waiting ends at once."""
        if self._waiting and not self.stopped:
            self._waiting.reschedule(0)
        self.stopped = True
        if self._thread:
            self._thread.give_up()

    def close(self) -> None:
        if self._thread is None:
            if self._items:
                self._items.close()
            return
        self._thread.close()
        if not self._thread.is_reading or self._attempt.hang_up():
            self._thread.wait_until_closed(_CLOSING_SECONDS)

    async def aclose(self) -> None:
        if self._async_items:
            await self._async_items.aclose()


def read_stream(
    source: StreamSource, adapter: Adapter, body: dict[str, Any], attempt: Attempt, admit: Callable[[Message], Message]
) -> Flow[Reply]:
    """Yield the events of one response. `admit` gives calls the ids and names that the kept reply will have."""
    reply = None
    texts: list[str] = []
    calls: list[ToolCall] = []
    try:
        read = source.reader(adapter, body, attempt)
        while (item := (yield read)) is not None:
            attempt.first_chunk()
            if isinstance(item, Reply):
                reply = item
                continue
            event = StreamEvent("text", item) if isinstance(item, str) else item
            written = event.call.arguments_json if event.call else event.text
            attempt.streamed_bytes += len(written.encode(errors="replace"))
            if event.call:
                calls.append(event.call)
                admitted = admit(Message(role="assistant", parts=tuple(calls)))
                event = StreamEvent("tool_call", call=admitted.tool_calls[-1])
            elif not event.text:
                continue
            elif event.type == "text":
                texts.append(event.text)
            source.has_shown_output = True
            yield event
    except Exception:
        if not source.stopped:
            raise
    except (KeyboardInterrupt, SystemExit) as interrupt:
        yield raising(interrupt)  # The caller gets it, and the flow lives on for a `stop()`.

    if reply is None and not source.stopped:
        raise ReplyError("The stream ended before its reply did. Nothing was kept: send again.")
    if reply is None:
        reply = _so_far(attempt, "".join(texts), calls)
    source.has_shown_output = True
    for call in admit(reply.message).tool_calls[len(calls) :]:
        yield StreamEvent("tool_call", call=call)
    if not texts:
        yield StreamEvent("text")  # Opening a stream reads up to its first event, and must not keep the reply.
    return reply.model_copy(update={"stop_reason": "interrupted"}) if source.stopped else reply


def _so_far(attempt: Attempt, text: str, calls: list[ToolCall]) -> Reply:
    reply = attempt.partial() if attempt.partial else None
    if reply:
        return reply
    texts = [Text(text=text)] if text else []
    return Reply(message=Message(role="assistant", parts=(*texts, *calls)))
