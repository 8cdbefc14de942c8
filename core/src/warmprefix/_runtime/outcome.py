"""What a finished request leaves behind: one record, a verdict and its events."""

from typing import Any

from fnv_hash_fast import fnv1a_32

from .._adapter import Adapter, origin_of
from .._attempt import Attempt
from .._contracts import Reply, Verdict
from .._events import Event, ModelError, ModelRequest, NoteSent, TokenUsage
from .._failures import http_status
from .._layers import RenderedLayer, in_order
from .._messages import Message, detached_message, notes_in
from .._model import trusted
from .._prompt.hint import has_expired
from .._prompt.input import admit_reply
from .._prompt.plan import Plan
from .._state.records import LastRequest, StateChange
from .._state.state import State
from .._usage import BYTES_PER_TOKEN, Usage, reports_reads
from .._verdict import judge
from .billing import Bill, counted_usage, error_name
from .session import LastSend, Session


def commit(
    session: Session,
    bill: Bill,
    state: State,
    adapter: Adapter,
    planned: Plan,
    body: dict[str, Any] | None,
    reply: Reply,
    attempt: Attempt,
) -> tuple[Reply, list[Event]]:
    """Keep the step. `body` is what was posted, or None for a prewarm that needed no request."""
    message = admitted(state, adapter, planned, reply.message)
    usage = reply.usage if body is None else counted_usage(reply)
    reply = reply.model_copy(update={"message": message, "usage": usage})

    if planned.given.is_ask:
        bill.commit(StateChange(usage=reply.usage, used=planned.given.time))
    else:
        with session.lock:
            bill.commit(_change(session, state, planned, reply, _caches_history(state, planned, body)))
        tokens = _prompt_usage(reply).input_tokens
        session.last_send = LastSend(session.state.sent, planned.request, tokens)
    if body is None:
        return reply, [planned.prefix_break] if planned.prefix_break else []

    judged = verdict(state, adapter, planned, body, reply)
    if attempt.observe:
        attempt.observe(judged)
    session.has_missed_ping &= judged != "hit"
    reply = reply.model_copy(update={"message": detached_message(message), "verdict": judged})
    return reply, _events(adapter, planned, reply)


def _caches_history(state: State, planned: Plan, body: dict[str, Any] | None) -> bool:
    """A stored cache holds only the stable part."""
    return state.setup.config.prompt_cache.history and (body is planned.body or body == planned.body)


def admitted(state: State, adapter: Adapter, planned: Plan, message: Message) -> Message:
    """The model's message as it is kept."""
    names = {tool.name for tool in (*state.declared_tools, *state.tools)}
    own_names = {}
    if any(call.name not in names for call in message.tool_calls):
        own_names = {adapter.wire_tool_name(name): name for name in sorted(names)}
    stamped = message.model_copy(update={"origin": origin_of(adapter)})
    return admit_reply(stamped, state.call_ids, planned.request.masked_tools, own_names)


def _prompt_usage(reply: Reply) -> Usage:
    return reply.prompt_usage or reply.usage


def _change(session: Session, state: State, planned: Plan, reply: Reply, caches_history: bool) -> StateChange:
    given = planned.given
    sent = trusted(
        LastRequest,
        time=given.time,
        shared=planned.shared,
        new=planned.new_segments,
        messages=planned.history_end,
        tokens=_prompt_usage(reply).input_tokens if caches_history else 0,
        settings=given.settings_hash,
        reply_id=reply.id,
        stored_seconds=planned.request.prompt_cache.stored_seconds,
    )
    fields: dict[str, Any] = {
        "sent": sent,
        "usage": reply.usage,
        "layers": _changed_layers(state, given.layers),
        "turn": given.turn,
        "consumed": len(state.queued),
    }
    if not planned.change.messages:
        fields["requeued"] = tuple(item for item in state.queued if item.kind == "note")
    if given.kind == "send":
        stopped_before_any = reply.stop_reason == "interrupted" and not reply.message.parts
        fields["messages"] = planned.change.messages + (() if stopped_before_any else (reply.message,))
        fields["drop_added"] = bool(state.added)
        fields["whole_results"] = given.whole_results
        fields["cuts_results"] = given.cuts_results
    if given.rebuilding_layers != set(state.rebuilding_layers):
        fields["rebuilding_layers"] = tuple(sorted(given.rebuilding_layers))

    setup = session.state.setup
    configured = session.resources.offers.layer_set.configured
    if configured != setup.config.layers:  # The configuration file was edited.
        config = setup.config.model_copy(update={"layers": configured})
        fields["setup"] = setup.model_copy(update={"config": config, "layers_from_file": True})
    return planned.change.model_copy(update=fields)


def _changed_layers(state: State, layers: dict[str, RenderedLayer]) -> dict[str, RenderedLayer | None]:
    ids = sorted(state.layers.keys() | layers.keys())
    return {id: layers.get(id) for id in ids if layers.get(id) is not state.layers.get(id)}


def verdict(state: State, adapter: Adapter, planned: Plan, body: dict[str, Any] | None, reply: Reply) -> Verdict:
    caches_history = _caches_history(state, planned, body)
    hint = planned.request.prompt_cache
    reason = planned.prefix_break.reason if planned.prefix_break else None
    if not hint.enabled:
        return "disabled"
    if not reports_reads(_prompt_usage(reply)):
        return "unreported"
    if reason == "expired":
        return "expired"

    usage = _prompt_usage(reply)
    expected: int | None = state.sent.tokens
    if not caches_history:
        # Only the stable part is cached, and no provider reports its size.
        usage = usage.model_copy(update={"input_tokens": min(usage.input_tokens, _stable_tokens(planned))})
        expected = None if state.sent.time else 0
    return judge(
        usage,
        broke=reason is not None and (caches_history or reason != "dynamic"),
        expected=expected,
        expired=has_expired(state, adapter, hint, planned.given.time),
        minimum=adapter.profile.min_cache_tokens,
        slack=adapter.profile.slack_tokens,
    )


def _stable_tokens(planned: Plan) -> int:
    """An estimate."""
    size = sum(segment.size for segment in planned.segments if segment.section != "messages")
    size += sum(len(message.text) for message in planned.prefix.user_messages)
    return size // BYTES_PER_TOKEN


def _events(adapter: Adapter, planned: Plan, reply: Reply) -> list[Event]:
    hint = planned.request.prompt_cache
    events: list[Event] = [
        trusted(
            ModelRequest,
            kind=planned.given.kind,
            stable_prefix_key=hint.stable_prefix_key,
            lifetime_seconds=adapter.lifetime(hint),
            layers=tuple(layer.hashed for layer in in_order(planned.given.layers.values())),
            shared_segments=planned.shared,
            new_segments=planned.new_segments,
        )
    ]
    kept = planned.change.messages if planned.given.kind == "send" else ()
    for note in (note for message in kept for note in notes_in(message)):
        if note.note:
            data = note.text.encode()
            events.append(trusted(NoteSent, reason=note.note, layer=note.layer, hash=fnv1a_32(data), size=len(data)))
    if planned.prefix_break:
        events.append(planned.prefix_break)
    events.append(trusted(TokenUsage, usage=reply.usage, verdict=reply.verdict, diagnosis=reply.diagnosis))
    return events


def error_event(planned: Plan, error: BaseException) -> ModelError:
    broke = planned.prefix_break
    return ModelError(
        kind=planned.given.kind,
        stable_prefix_key=planned.request.prompt_cache.stable_prefix_key,
        shared_segments=planned.shared,
        new_segments=planned.new_segments,
        break_reason=broke.reason if broke else None,
        break_location=broke.location if broke else None,
        error=error_name(error),
        status=http_status(error),
    )
