"""Asking for a summary, in parts if the history no longer fits the window."""

from collections.abc import Mapping
from typing import Any

from .._contracts import Reply
from .._errors import ConversationError
from .._prompt import edits
from .._prompt.compaction import compaction_cut, halfway_cut, replace_with_summary, shortened
from .._prompt.input import input_parts
from .._state.records import StateChange
from .._state.state import State
from .effects import Flow
from .flow import request
from .prepare import Intent
from .session import Session

_FULL_SHARE = 0.97


class _NoRoomError(ConversationError):
    """The request fitted the window, but left too little of it for the summary."""


def compact(session: Session, keep: int, prompt: str, options: Mapping[str, Any] | None) -> Flow[str | None]:
    """The caller holds the session. The history changes once, at the end."""
    state = session.state
    cut = compaction_cut(state, session.resources.adapter, keep)
    if not cut:
        return None
    intent = Intent("ask", input_parts(prompt), options, is_summary=True)
    summary = yield from _summarise_up_to(session, state._replace(added=()), cut, intent)
    yield from session.save(replace_with_summary(state, cut, summary))
    return summary


def _summarise_up_to(session: Session, state: State, cut: int, intent: Intent) -> Flow[str]:
    if cut < len(state.messages):
        try:
            # With the kept steps too: that extends the last request, so it is read from the cache.
            return (yield from _summarise(session, state, intent))
        except Exception as error:
            if not _did_not_fit(session, error):
                raise
        state = _up_to(state, cut)
    return (yield from _summarise_in_parts(session, state, intent))


def _summarise(session: Session, state: State, intent: Intent) -> Flow[str]:
    reply = yield from request(session, state, intent)
    if reply.tool_calls:
        reply = yield from request(session, state, intent._replace(forbid_calls=True))
    if reply.stop_reason == "stop" and reply.text.strip():
        return reply.text
    error_class = _NoRoomError if _filled_the_window(session, reply) else ConversationError
    raise error_class(
        f"The model gave no whole summary (it stopped with {reply.stop_reason!r}), so nothing was compacted. "
        "Try again, with another prompt or a higher output limit."
    )


def _summarise_in_parts(session: Session, state: State, intent: Intent) -> Flow[str]:
    """Where the history is too long, its first half gives way to a summary, and so on until the rest fits."""
    while True:
        try:
            return (yield from _summarise(session, state, intent))
        except Exception as error:
            if not _did_not_fit(session, error):
                raise
            middle = halfway_cut(state, session.resources.adapter)
            shorter = None if middle else shortened(state.messages)
            if not middle and not shorter:
                raise
        if shorter:
            state = _up_to(state, 0).after(StateChange(messages=shorter, turn=state.turn))
        else:
            summary = yield from _summarise_in_parts(session, _up_to(state, middle), intent)
            state = state.after(replace_with_summary(state, middle, summary))


def _up_to(state: State, end: int) -> State:
    return state.after(edits.truncate(state, end))


def _filled_the_window(session: Session, reply: Reply) -> bool:
    window = session.window
    return reply.stop_reason == "length" and window is not None and reply.usage.total_tokens >= _FULL_SHARE * window


def _did_not_fit(session: Session, error: Exception) -> bool:
    return isinstance(error, _NoRoomError) or session.resources.adapter.overflow(error) is not None
