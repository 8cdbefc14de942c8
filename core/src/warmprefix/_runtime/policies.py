"""A send inside its policies: each yields what it wants done, and is sent the result or thrown the error."""

import logging
from contextlib import closing, suppress
from functools import partial
from typing import Any

from .._contracts import Reply
from .._errors import ConfigError, WarmprefixError
from .._messages import Part, starts_turn
from .._policy import Action, ClearResults, Compact, KeepWarm, Run, Send
from .._prompt import clearing, edits
from .._prompt.compaction import SUMMARY_PROMPT
from .._prompt.cutting import cut_notes
from .._prompt.input import input_parts
from .._state.state import State
from .._threads import in_own_thread, is_closed_by_collector
from .._usage import BYTES_PER_TOKEN
from .compacting import compact
from .effects import Effect, Flow
from .flow import check_can_send, request
from .pings import keep_warm
from .policy_view import make_step, ttl_seconds
from .prepare import Intent, checked_input, shortened_input, with_expiry
from .session import Session

logger = logging.getLogger("warmprefix")


def send(session: Session, intent: Intent) -> Flow[Reply]:
    """The caller holds the session."""
    before = session.state
    overflows = session.overflows
    if session.resources.policies:  # Before one spends anything on it.
        yield from check_can_send(session, intent)
        intent = intent._replace(checked=(before, checked_input(before, intent)))
    try:
        return (yield from _inside(session, with_expiry(session, intent), 0))
    except BaseException as error:
        if session.overflows > overflows and not is_closed_by_collector():
            session.off_loop.soon(partial(_after_overflow, session, before, intent, error))
        raise


def _after_overflow(session: Session, before: State, intent: Intent, error: BaseException) -> None:
    """Undo the room that was made in vain, or that may have been: nothing has shown that the user's text fits."""
    is_too_long = isinstance(error, Exception) and session.resources.adapter.overflow(error) is not None
    has_fitted = session.state.turn > before.turn or (intent.stream and intent.stream.has_shown_output)
    may_be_too_long = starts_turn([*before.added, *intent.parts]) and not has_fitted
    was_edited = (session.state.messages, session.state.added) != (before.messages, before.added)
    if was_edited and (is_too_long or may_be_too_long):
        with suppress(WarmprefixError):  # It is closed, or its journal is lost.
            session.commit(edits.restore(session.state, before))


def clear_results(session: Session, keep: int, force: bool) -> int:
    window_bytes = session.window and session.window * BYTES_PER_TOKEN
    with session.lock:
        change, count = clearing.clear_results(session.state, keep, force, window_bytes)
        session.commit(change)
    return count


def _inside(session: Session, intent: Intent, depth: int) -> Flow[Reply]:
    """Send inside the policy at `depth`, and those after it."""
    if depth == len(session.resources.policies):
        return (yield from _request(session, intent))
    policy = session.resources.policies[depth]
    memory = session.policy_memory[depth]
    ttl = ttl_seconds(session)
    step = make_step(session, _input(session, intent), intent.options, ttl, memory)

    reply: Reply | None = None
    send_error: Exception | None = None
    result: Any = None
    error: Exception | None = None
    with closing(policy.flow(step)) as actions:
        while True:
            try:
                action = actions.send(result) if error is None else actions.throw(error)
            except StopIteration:
                break
            except Exception:
                if reply is None:
                    raise
                logger.exception("The policy %r failed after its send", policy)
                break

            result, error = None, None
            try:
                if not isinstance(action, Send):
                    result = yield from _perform(session, action)
                elif reply:
                    raise ConfigError(f"The policy {policy!r} sent again after a reply was kept.")
                elif send_error and intent.stream and intent.stream.has_shown_output:
                    raise send_error  # The user would see the reply begin twice.
                else:
                    result = reply = yield from _inside(session, _with_results(intent, action), depth + 1)
            except Exception as raised:
                error = raised
                send_error = raised if isinstance(action, Send) else send_error
            if not isinstance(action, KeepWarm):  # That changes nothing which a step shows.
                input = () if reply else _input(session, intent)
                vars(step).update(vars(make_step(session, input, intent.options, ttl, memory)))

    if reply is None:
        raise send_error or ConfigError(f"The policy {policy!r} never yielded step.send(). Raise to refuse a send.")
    return reply


def _request(session: Session, intent: Intent) -> Flow[Reply]:
    try:
        return (yield from request(session, session.state, intent))
    except Exception as error:
        cut = session.resources.adapter.overflow(error) and cut_notes(session.state, intent.parts)
        if not cut or (intent.stream and intent.stream.has_shown_output):
            raise
    logger.warning("The queued notes do not fit the model's window, so they are cut.")
    yield from session.save(cut)
    return (yield from request(session, session.state, intent))


def _input(session: Session, intent: Intent) -> list[Part]:
    return shortened_input(checked_input(session.state, intent), intent)


def _with_results(intent: Intent, send: Send) -> Intent:
    if not send.results:
        return intent
    results = {part.wire_id: part for part in input_parts(send.results) if part.type == "tool_result"}
    return intent._replace(shortened={**intent.shortened, **results})


def _perform(session: Session, action: Action) -> Flow[Any]:
    if isinstance(action, Compact):
        return (yield from compact(session, action.keep, SUMMARY_PROMPT, None))
    if isinstance(action, ClearResults):
        return (yield from session.off_loop.do(partial(clear_results, session, action.keep, action.force)))
    if isinstance(action, Run):
        return (yield Effect(action.function, partial(in_own_thread, action.function)))
    if isinstance(action, KeepWarm):
        return (yield from keep_warm(session, action.pings))
    raise ConfigError(f"A policy yielded {action!r:.80}. Yield what a method of its step returns, such as step.send().")
