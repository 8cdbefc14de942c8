"""Keeping an entry warm during a wait, by repeating the last request just before the entry expires."""

import asyncio
import logging
import time
import weakref
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from .._adapter import Adapter
from .._attempt import Attempt
from .._contracts import Reply, Request, Verdict
from .._errors import ConversationError
from .._events import ModelError, ModelRequest, TokenUsage
from .._failures import http_status
from .._layers import in_order
from .._state.records import StateChange
from .._state.state import State
from .._threads import outside_collector
from .._usage import reports_reads
from .._verdict import judge
from .billing import Bill, counted_usage, error_name
from .effects import Effect, Flow, run
from .fallbacks import refusals_of
from .oversight import Oversight
from .posting import attach, post
from .scheduler import schedule
from .session import Session

_SHARE_OF_LIFETIME = 0.9
_LOSE_THE_ENTRY = ("rebuild", "compact", "clear", "model")

logger = logging.getLogger("warmprefix")


@dataclass(frozen=True)
class _Wait:
    """Holds nothing of the conversation, so that one which the user has dropped is collected."""

    session: weakref.ref[Session]
    loop: asyncio.AbstractEventLoop | None
    sent_at: float
    lifetime: int
    pings_left: int


def keep_warm(session: Session, pings: int) -> Flow[None]:
    session.cancel_ping()
    last = session.last_send
    if last is None or pings < 1 or session.has_missed_ping or not last.request.prompt_cache.enabled:
        return
    loop = yield Effect(lambda: None, _running_loop)
    lifetime = session.resources.adapter.lifetime(last.request.prompt_cache)
    _schedule(session, _Wait(weakref.ref(session), loop, last.record.time, lifetime, pings), session.state.used_at)


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()


def _schedule(session: Session, wait: _Wait, used_at: float) -> None:
    session.next_ping = schedule(used_at + _SHARE_OF_LIFETIME * wait.lifetime, partial(_start, wait))


def _start(wait: _Wait) -> Future[None] | None:
    session = wait.session()
    if session is None:
        return None
    has_async_client = hasattr(session.resources.adapter.client, "__aenter__")
    if wait.loop and wait.loop.is_running():
        with suppress(RuntimeError):  # The loop has just closed.
            return asyncio.run_coroutine_threadsafe(session.off_loop.arun(_ping(session, wait)), wait.loop)
    elif not has_async_client:
        run(_ping(session, wait))
    return None


def _ping(session: Session, wait: _Wait) -> Flow[None]:
    state, last, adapter = session.state, session.last_send, session.resources.adapter
    if last is None or last.record is not state.sent or last.record.time != wait.sent_at:
        return
    if session.closed or session.is_sending or any(map(state.is_queued, _LOSE_THE_ENTRY)):
        return
    started = time.time()
    if started < state.used_at + _SHARE_OF_LIFETIME * wait.lifetime:
        _schedule(session, wait, state.used_at)  # An ask has renewed the entry meanwhile.
        return
    if started > state.used_at + wait.lifetime:
        return  # The machine slept. A ping now would pay for a whole write.

    request = _as_ping(last.request, refusals_of(adapter).features())
    report = session.reporter(state.setup, started)
    try:
        yield from session.off_loop.do(session.check_can_commit)
        oversight = Oversight(session, report, "ping", request)
    except Exception:  # Its journal is lost, or a policy refuses it. The next send will say so.
        return
    attempt = Attempt(managed=True, session=state.setup.session, report=oversight.report)
    bill = Bill(session, report, oversight, adapter, attempt)
    verdict_on = partial(_verdict, state, adapter)
    try:
        body = yield from attach(adapter, adapter.encode(request), request, attempt)
        billed = None
        if body is not None:
            bill.begin()
            bill.reply = yield from post(adapter, body, request, attempt)
            bill.count_lost_tries(partial(_error_event, state, request))
            billed = TokenUsage(usage=counted_usage(bill.reply), verdict=verdict_on(bill.reply))
        with suppress(ConversationError):  # It was closed meanwhile. The events still show what was spent.
            change = StateChange(usage=billed.usage if billed else None, used=started)
            yield from session.off_loop.do(partial(bill.commit, change))
        if billed:
            bill.report(_request_event(state, request, wait.lifetime), billed)
        lifetime = adapter.lifetime(request.prompt_cache.model_copy(update={"stored_seconds": attempt.stored_seconds}))
    except BaseException as error:
        event = _error_event(state, request, error)
        outside_collector(partial(bill.fail, error, event, verdict_on))
        if not isinstance(error, Exception):
            raise
        logger.warning("A keep-warm ping failed with %s (status %s). No more follow.", event.error, event.status)
        return
    session.has_missed_ping = billed is not None and billed.verdict not in ("hit", "unreported")
    if wait.pings_left > 1 and session.last_send is last and not session.has_missed_ping:
        _schedule(session, replace(wait, lifetime=lifetime, pings_left=wait.pings_left - 1), started)


def _as_ping(request: Request, refused: frozenset[str]) -> Request:
    hint = request.prompt_cache
    hint = hint.model_copy(update={"previous_end": hint.current_end, "branch_end": 0, "refused": refused})
    return request.model_copy(update={"prewarm": True, "prompt_cache": hint})


def _verdict(state: State, adapter: Adapter, reply: Reply) -> Verdict:
    if not reports_reads(reply.prompt_usage or reply.usage):
        return "unreported"
    return judge(
        reply.usage,
        broke=False,
        expected=state.sent.tokens or None,
        expired=False,
        minimum=adapter.profile.min_cache_tokens,
        slack=adapter.profile.slack_tokens,
    )


def _request_event(state: State, request: Request, lifetime: int) -> ModelRequest:
    return ModelRequest(
        kind="ping",
        stable_prefix_key=request.prompt_cache.stable_prefix_key,
        lifetime_seconds=lifetime,
        layers=tuple(layer.hashed for layer in in_order(state.layers.values())),
        shared_segments=len(state.fingerprint),
        new_segments=(),
    )


def _error_event(state: State, request: Request, error: BaseException) -> ModelError:
    return ModelError(
        kind="ping",
        stable_prefix_key=request.prompt_cache.stable_prefix_key,
        shared_segments=len(state.fingerprint),
        new_segments=(),
        error=error_name(error),
        status=http_status(error),
    )
