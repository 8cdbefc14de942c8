"""Building the next request from the state. Nothing here does I/O or changes anything."""

from typing import Any, NamedTuple

from .._adapter import Adapter, origin_of
from .._contracts import Request
from .._events import BreakReason, PrefixBreak
from .._fingerprint import Location, Segment, SegmentHash, compare, without_settings
from .._messages import Message, Text
from .._model import trusted
from .._state.records import Prefix, StateChange
from .._state.state import State
from .breaks import declared_reason, found_reason, with_blame
from .edits import last_request_end
from .effort import EffortPlan, plan_effort
from .hint import stable_hint, with_history
from .output import enforceable_tools
from .plan_input import PlanInput
from .prefix import rebase, with_joined_tools
from .user_message import masked_tools, user_message

_PLACEHOLDER = Message(role="user", parts=(Text(text="."),))  # No API takes a prewarm without a message.


class Plan(NamedTuple):
    given: PlanInput
    request: Request
    body: dict[str, Any]
    prefix: Prefix
    change: StateChange
    """What to commit besides the reply."""
    history_end: int
    segments: list[Segment]
    fingerprint: tuple[SegmentHash, ...]
    shared: int
    """How many segments equal those of the last request."""
    location: Location | None
    """Where it breaks off from that request."""
    prefix_break: PrefixBreak | None = None

    @property
    def new_segments(self) -> tuple[SegmentHash, ...]:
        return self.fingerprint[self.shared :]

    def on_stored_cache(self, seconds: int) -> "Plan":
        hint = self.request.prompt_cache.model_copy(update={"stored_seconds": seconds})
        return self._replace(request=self.request.model_copy(update={"prompt_cache": hint}))


def plan(state: State, adapter: Adapter, given: PlanInput) -> Plan:
    joined = with_joined_tools(state, given.abilities)
    if joined is None:
        return _plan(state, adapter, given)
    planned = _plan(state._replace(prefix=joined), adapter, given)
    return planned._replace(change=planned.change.model_copy(update={"prefix": planned.prefix}))


def _plan(state: State, adapter: Adapter, given: PlanInput) -> Plan:
    effort = plan_effort(state, adapter, given)
    reason = declared_reason(state, given, effort)
    first = _draft(state, adapter, given, effort, reason, previous_end=state.sent.messages)
    if first.location is None:
        return first

    # The entry is lost anyway, so draft again with a new prefix. A mere setting leaves bound blocks valid.
    reason = reason or found_reason(state, adapter, given, first.location)
    _, rewritten_at = compare(without_settings(state.fingerprint), without_settings(first.fingerprint))
    if rewritten_at is not None:
        given = given._replace(drop_bound=True)
    final = _draft(state, adapter, given, effort, reason, previous_end=0)
    location = with_blame(final.location or first.location, state, given, final.prefix, final.segments)
    return final._replace(prefix_break=PrefixBreak(declared=reason != "unknown", reason=reason, location=location))


def _draft(
    before: State, adapter: Adapter, given: PlanInput, effort: EffortPlan, reason: BreakReason | None, previous_end: int
) -> Plan:
    change = rebase(before, given, reason)
    if effort.first is not None:
        change = change.model_copy(update={"first_effort": effort.first})
    edits = change.drop_bound or change.drop_provider_blocks or change.drop_system_role or effort.first is not None
    state = before.after(change) if edits else before
    prefix = state.prefix
    assert prefix is not None

    history = state.messages
    masked = sorted(state.masked_tools)
    if given.kind == "prewarm":
        history = history[: last_request_end(history)]
    else:
        message = user_message(state, prefix, adapter, given, effort.appended)
        if message:
            history += (message,)
            masked = masked_tools(state)
            change = change.model_copy(update={"messages": (message,)})

    tools = prefix.all_tools if given.abilities.defers_tools else prefix.undeferred_tools
    hint = stable_hint(state, prefix, adapter, given)
    hint = with_history(hint, state, adapter, given, previous_end, len(history))
    request = trusted(
        Request,
        model=adapter.model,
        system="\n\n".join(filter(None, (hint.stable_system_prompt, hint.dynamic_system_prompt))),
        messages=prefix.user_messages + (history or (_PLACEHOLDER,)),
        tools=enforceable_tools(tools, given.refused),
        options=effort.options,
        prompt_cache=hint,
        masked_tools=tuple(masked),
        prewarm=given.kind == "prewarm",
        previous_reply_id=None if reason == "model" else state.sent.reply_id,
        output=given.output.field,
        plain_text=given.is_summary,
        forbid_calls=given.forbid_calls,
    )
    body = adapter.encode(request)
    segments = adapter.wire_format.segments(body) if adapter.wire_format else _neutral_segments(adapter, request)
    hashes = tuple(adapter._segment_hashes(segments if history else segments[:-1]))
    shared, location = compare(before.fingerprint, hashes)
    return Plan(given, request, body, prefix, change, len(history), segments, hashes, shared, location)


def _neutral_segments(adapter: Adapter, request: Request) -> list[Segment]:
    segments = Segment.settings(0, model=origin_of(adapter))
    for index, tool in enumerate(request.tools):
        segments.append(Segment.of("tools", index, tool.model_dump_json()))
    hint = request.prompt_cache
    for index, text in enumerate((hint.stable_system_prompt, hint.dynamic_system_prompt)):
        if text:
            segments.append(Segment.of("system", index, text))
    for index, message in enumerate(request.messages):
        segments.append(Segment.of("messages", index, message.model_dump_json(exclude_none=True)))
    return segments
