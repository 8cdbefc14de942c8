"""One request from top to bottom: render, plan, wait for a twin, post, fall back, commit."""

import copy
from functools import partial
from itertools import takewhile
from typing import Any

from .._adapter import Adapter
from .._attempt import Attempt
from .._contracts import Reply
from .._memory import digest
from .._prompt import edits
from .._prompt.hint import has_expired, least_worth_sharing
from .._prompt.plan import Plan, plan
from .._state.state import State
from .._threads import outside_collector
from . import outcome
from .billing import Bill
from .effects import Effect, Flow
from .fallbacks import Fallbacks
from .oversight import Oversight
from .posting import NO_MESSAGE, attach, post
from .prepare import Intent, after_refusal, prepare, with_expiry
from .session import Session
from .streaming import read_stream
from .twins import Twin

_LEAST_BYTES_PER_TOKEN = 3


def request(session: Session, state: State, intent: Intent) -> Flow[Reply]:
    """Nothing changes before the commit at the end, so a request that fails or is abandoned leaves only its cost."""
    yield from check_can_send(session, intent)
    resources = session.resources
    adapter = resources.adapter
    given = yield from prepare(session, state, resources, intent)
    report = session.reporter(state.setup, given.time)

    planned = plan(state, adapter, given)
    oversight = Oversight(session, report, intent.kind, planned.request)
    attempt = Attempt(
        managed=True,
        session=state.setup.session,
        report=oversight.report,
        on_first_chunk=lambda: twin.release(cached=True),
    )
    fallbacks = Fallbacks(adapter, attempt)
    bill = Bill(session, report, oversight, adapter, attempt)
    body = None

    def fail(error: BaseException) -> None:
        twin.release(cached=False)
        _note_overflow(session, adapter, error)
        bill.fail(error, outcome.error_event(planned, error), partial(outcome.verdict, state, adapter, planned, body))

    twin = _twin(state, adapter, planned)
    try:
        if twin.must_wait:
            timeout = planned.request.options.get("timeout") or getattr(adapter.client, "timeout", None)
            seconds = Twin.patience(state.setup.config, timeout)
            yield Effect(partial(twin.wait, seconds), partial(twin.async_wait, seconds))

        if intent.kind != "prewarm" or _is_worth_warming(state, adapter, planned):
            body = yield from attach(adapter, planned.body, planned.request, attempt)
        if attempt.stored_seconds is not None:
            planned = planned.on_stored_cache(attempt.stored_seconds)

        if body is None:
            reply = Reply(message=NO_MESSAGE)
        while body is not None:
            try:
                bill.begin()
                if intent.stream:
                    admit = partial(outcome.admitted, state, adapter, planned)
                    reply = yield from read_stream(intent.stream, adapter, body, attempt, admit)
                else:
                    reply = yield from post(adapter, body, planned.request, attempt)
                bill.reply = reply
                break
            except Exception as error:
                too_late = intent.stream and intent.stream.has_shown_output
                fallback = None if too_late else fallbacks.after(error, planned.request)
                if fallback is None:
                    raise
                given = after_refusal(fallbacks.applied_to(given), state, resources, intent)
                retry = plan(state, adapter, given)
                if retry.body == body:
                    raise  # What was refused came from the user's own options.
                report(fallback)
                planned, body = retry, retry.body

        twin.release(cached=True)
        bill.count_lost_tries(partial(outcome.error_event, planned))
        keep = partial(outcome.commit, session, bill, state, adapter, planned, body, reply, attempt)
        reply, events = yield from session.off_loop.do(keep)
        attempt.succeeded()
        bill.report(*events)
    except BaseException as error:
        outside_collector(partial(fail, error))
        raise

    reply._output = intent.output or resources.output
    return reply


def check_can_send(session: Session, intent: Intent) -> Flow[None]:
    state, resources = yield from session.off_loop.do(session.check_can_commit)
    resources.route.check(state.setup, intent.options)


def _twin(state: State, adapter: Adapter, planned: Plan) -> Twin:
    hint = planned.request.prompt_cache
    cache = state.setup.config.prompt_cache
    coalesces = hint.enabled and cache.coalesce_seconds
    is_warm = planned.location is None and not has_expired(state, adapter, hint, planned.given.time)
    segments = planned.segments if coalesces else []
    if is_warm and sum(size for *_, size in planned.new_segments) < least_worth_sharing(adapter.profile):
        # It writes nothing that is worth a wait. To others it only says that the stable part is still warm.
        segments = list(takewhile(lambda each: each.section != "messages" or each.index < hint.stable_end, segments))
    owner = digest(adapter.cache_owner, adapter.model, cache.scope)
    return Twin.of_segments(owner, adapter.profile, segments, adapter.lifetime(hint), planned.shared if is_warm else 0)


def _is_worth_warming(state: State, adapter: Adapter, planned: Plan) -> bool:
    reported = state.sent.tokens if planned.fingerprint == state.fingerprint else 0
    at_most = sum(segment.size for segment in planned.segments) // _LEAST_BYTES_PER_TOKEN
    return planned.request.prompt_cache.enabled and (reported or at_most) >= adapter.profile.min_cache_tokens


def _note_overflow(session: Session, adapter: Adapter, error: BaseException) -> None:
    overflow = adapter.overflow(error) if isinstance(error, Exception) else None
    if overflow:
        session.overflows += 1
        session.reported_window = overflow.limit or session.reported_window


def ask(session: Session, intent: Intent) -> Flow[Reply]:
    return (yield from request(session, edits.with_added_as_history(session.state), intent))


def prewarm(session: Session) -> Flow[Reply]:
    """The caller holds the session."""
    if session.state.added and not session.state.open_calls:
        yield from session.save(edits.close_added(session.state))
    return (yield from request(session, session.state, with_expiry(session, Intent("prewarm"))))


def preview(session: Session, intent: Intent) -> Flow[dict[str, Any]]:
    session.check_open()
    state = edits.with_added_as_history(session.state) if intent.kind == "ask" else session.state
    resources = session.resources
    if intent.kind == "send":
        intent = with_expiry(session, intent)
    given = yield from prepare(session, state, resources, intent)
    planned = plan(state, resources.adapter, given)
    body = resources.adapter.attach(planned.body, planned.request, Attempt(managed=True))
    return copy.deepcopy(dict(body or {}))
