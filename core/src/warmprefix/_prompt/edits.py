"""Changing the history without a request: adding to it, forking, rewinding and clearing results."""

import uuid
from collections.abc import Iterable, Sequence

from .._errors import ConversationError
from .._messages import Message, Part, ToolCall, ToolResult, starts_turn, without_notes
from .._state.records import UNKNOWN_EFFORT, LastRequest, Queued, Setup, StateChange
from .._state.state import State, begins_turn, is_summary
from .clearing import added_in_order
from .earlier_texts import texts_as_of
from .input import CANCELLED, UNFINISHED, admit_reply, answer_calls, escaped, match_results

MODEL_CHANGED = "The model changed from "

_REFRESH = Queued(kind="refresh")


def count_turns(messages: Iterable[Message]) -> int:
    return sum(message.role == "user" and starts_turn(message.parts) for message in messages)


def last_request_end(messages: Sequence[Message]) -> int:
    """How many messages there are up to the last user message, each of which once ended a request."""
    ends = (end for end in range(len(messages), 0, -1) if messages[end - 1].role == "user")
    return next(ends, 0)


def pending_calls(state: State) -> list[ToolCall]:
    answered = match_results(state.added, state.open_calls)
    return [call for call in state.open_calls if call.wire_id not in answered]


def messages_with_added(state: State) -> tuple[Message, ...]:
    if not state.added:
        return state.messages
    return (*state.messages, Message(role="user", parts=tuple(added_in_order(state))))


def add_input(state: State, parts: Sequence[Part]) -> StateChange:
    match_results([*state.added, *parts], state.open_calls)
    return StateChange(added=tuple(parts))


def add_reply(state: State, reply: Message) -> StateChange:
    if not reply.parts or reply.tool_results:
        raise ConversationError("An assistant message needs text or calls, and cannot hold tool results.")
    user_side = close_added(state)
    # Thinking that is bound to a prefix was made behind another one.
    safe = reply.with_parts(escaped(reply.parts)).without_bound()
    return user_side.model_copy(update={"messages": (*user_side.messages, admit_reply(safe, state.call_ids))})


def close_added(state: State) -> StateChange:
    """Make a message of what was added, so that it is history."""
    new_turn = starts_turn(state.added)
    parts = answer_calls(escaped(state.added), state.open_calls, CANCELLED if new_turn else None, state.begun_calls)
    if not parts:
        return StateChange()
    return StateChange(
        queued=(_REFRESH,) if new_turn else (),
        messages=(Message(role="user", parts=tuple(parts)),),
        drop_added=True,
        turn=state.turn + new_turn,
    )


def with_added_as_history(state: State) -> State:
    """What was added can be shared by forks and asks, unless more results may still join it."""
    return state.after(close_added(state)) if state.added and not state.open_calls else state


def switch_model(state: State, setup: Setup) -> StateChange:
    """The record of a new setup. With another model, the next request is a declared break and has a note."""
    if setup.model == state.setup.model:
        return StateChange(setup=setup)
    queued = [Queued(kind="model")]
    if state.messages:
        queued.append(Queued(kind="note", reason="model", text=f"{MODEL_CHANGED}{state.setup.model} to {setup.model}."))
    return StateChange(setup=setup, queued=tuple(queued))


def fork(state: State, at: int | None) -> StateChange:
    """The first record of a new conversation."""
    state = with_added_as_history(state)
    visible = messages_with_added(state)
    if at is not None and not -len(visible) <= at <= len(visible):
        raise ConversationError(f"Cannot fork at {at}: there are {len(visible)} messages. Give an index into messages.")
    end = len(visible[:at])
    messages = state.messages[:end]
    turn = _turn_at(state, end)
    state = state.after(texts_as_of(state, turn, messages))
    if end < state.sent.messages:
        sent = LastRequest(messages=last_request_end(messages))  # That request left an entry.
    else:
        sent = state.sent.model_copy(update={"shared": 0, "new": state.fingerprint})
    routed_as = state.setup.routed_as or state.setup.id
    return StateChange(
        setup=state.setup.model_copy(update={"id": uuid.uuid4().hex, "routed_as": routed_as if messages else ""}),
        tools=state.tools,
        queued=state.queued,
        prefix=state.prefix,
        layers={**state.layers},
        rebuilding_layers=state.rebuilding_layers or None,
        first_effort=None if state.first_effort == UNKNOWN_EFFORT else state.first_effort,
        messages=messages,
        added=state.added if end == len(visible) else (),
        turn=turn,
        sent=sent,
        used=state.used_at if state.used_at > state.sent.time and sent.time else None,
    )


def truncate(state: State, end: int) -> StateChange:
    """Keep the first `end` messages. The next request must extend only the tools and system text of the last."""
    sent = LastRequest(
        time=state.sent.time,
        shared=len(state.head),
        messages=min(state.sent.messages, last_request_end(state.messages[:end])),
        settings=state.sent.settings,
    )
    return StateChange(keep_messages=end, drop_added=bool(state.added), turn=_turn_at(state, end), sent=sent)


def _turn_at(state: State, end: int) -> int:
    return max(state.turn - count_turns(state.messages[end:]), 0)


def rewind(state: State, turns: int) -> StateChange:
    messages = messages_with_added(state)
    starts = [index for index, message in enumerate(messages) if begins_turn(message)]
    if not isinstance(turns, int) or turns < 1:
        raise ConversationError(f"Cannot rewind {turns!r} turns. Give 1 or more.")
    if turns > len(starts):
        since = "the summary" if messages and is_summary(messages[0]) else "the start"
        raise ConversationError(f"Cannot rewind {turns} turns: there are {len(starts)} since {since}.")

    end = starts[-turns]
    # Results that went with that turn's input belong to the turn before, whose tools must not run again.
    results = without_notes(messages[end], lambda _: True).tool_results
    kept = tuple(result for result in results if not _is_cancelled(result))
    if end == len(state.messages):
        return StateChange(drop_added=True, added=kept)
    texts = texts_as_of(state, _turn_at(state, end), state.messages[:end])
    fields = {"prefix": texts.prefix, "layers": texts.layers, "added": kept, "queued": (_REFRESH, *texts.queued)}
    return truncate(state, end).model_copy(update=fields)


def _is_cancelled(result: ToolResult) -> bool:
    return result.error and result.text in (CANCELLED, UNFINISHED)


def restore(state: State, earlier: State) -> StateChange:
    """Undo the summaries and clearings that came after `earlier`."""
    undone = ("compact", "clear")
    later = (item for item in state.queued[len(earlier.queued) :] if item.kind not in undone)
    return StateChange(
        consumed=len(state.queued),
        requeued=(*earlier.queued, *later),
        keep_messages=0,
        messages=earlier.messages,
        drop_added=True,
        added=earlier.added,
        sent=earlier.sent.model_copy(update={"shared": len(earlier.fingerprint), "new": ()}),
    )
