"""The adapter's I/O as effects."""

from functools import partial
from typing import Any

from .._adapter import Adapter
from .._attempt import Attempt
from .._contracts import Reply, Request
from .._errors import ReplyError
from .._messages import Message
from .._threads import in_own_thread
from .effects import Effect, Flow

NO_MESSAGE = Message(role="assistant", parts=())


def attach(adapter: Adapter, body: dict[str, Any], request: Request, attempt: Attempt) -> Flow[dict[str, Any] | None]:
    """The body to post; None when a stored cache has served a prewarm."""
    if getattr(adapter.attach, "__func__", None) is Adapter.attach:
        return body

    def run() -> dict[str, Any] | None:
        with attempt:
            return adapter.attach(body, request, attempt)

    attached: dict[str, Any] | None = yield Effect(run, partial(in_own_thread, run))
    return attached


def post(adapter: Adapter, body: dict[str, Any], request: Request, attempt: Attempt) -> Flow[Reply]:
    def call() -> Any:
        with attempt, attempt.around_call():
            return adapter.call(body)

    async def acall() -> Any:
        with attempt, attempt.around_call():
            return await adapter.acall(body)

    raw = yield Effect(call, acall)
    try:
        return adapter.decode(raw)
    except ReplyError as error:
        if not request.prewarm or error.usage is None:
            raise
        return Reply(message=NO_MESSAGE, usage=error.usage)  # Its few tokens are thrown away, however they end.
