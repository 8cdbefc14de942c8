"""From a caller's arguments to the input of a plan: check the input, and render the layers."""

import time
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

from .._adapter import Adapter
from .._config import PromptCacheConfig
from .._errors import ConversationError
from .._events import RequestKind
from .._fingerprint import Segment
from .._layers import Layer, RenderContext
from .._messages import Part, ToolResult, input_text, starts_turn
from .._output import Output
from .._prompt.breaks import caches_are_gone
from .._prompt.input import CANCELLED, answer_calls, escaped, match_results
from .._prompt.output import OutputPlan, plan_output
from .._prompt.plan_input import PlanInput
from .._state.options import EXTRA_BODY, storable
from .._state.placeholders import is_cleared
from .._state.records import Checkpoint
from .._state.state import State
from .effects import Flow
from .fallbacks import refusals_of
from .policy_view import last_entry_hint, ttl_seconds
from .render import render_layers
from .route import private_options
from .session import Resources, Session
from .streaming import StreamSource

_NOT_RUN = "This call has not run yet."
_RERENDER_AFTER = ("refresh", "rebuild", "compact", "model")


class Intent(NamedTuple):
    """What the caller asked for."""

    kind: RequestKind
    parts: Sequence[Part] = ()
    options: Mapping[str, Any] | None = None
    output: Output | None = None
    stream: StreamSource | None = None
    is_summary: bool = False
    forbid_calls: bool = False
    checked: tuple[State, list[Part]] | None = None
    """The input, as it was checked against that state."""
    caches_were_gone: bool = False
    """When the send began, and so before a policy's summary wrote a new entry."""
    shortened: Mapping[str, ToolResult] = MappingProxyType({})
    """What the policies send in place of tool results, by wire id."""


def checked_input(state: State, intent: Intent) -> list[Part]:
    """What was added and what is given, behind one result for each open call."""
    if intent.kind == "prewarm":
        return []
    if intent.checked and intent.checked[0] is state:
        return intent.checked[1]
    parts = escaped([*state.added, *intent.parts]) if state.added else intent.parts
    if not parts and not state.messages:
        raise ConversationError("There is nothing to continue from. Send some text first.")
    if intent.kind == "ask":
        return answer_calls(parts, state.open_calls, _NOT_RUN, state.begun_calls)
    return answer_calls(parts, state.open_calls, CANCELLED if starts_turn(parts) else None, state.begun_calls)


def prepare(session: Session, state: State, resources: Resources, intent: Intent) -> Flow[PlanInput]:
    whole = checked_input(state, intent)
    parts = shortened_input(whole, intent)
    were_cut = [old for old, new in zip(whole, parts, strict=True) if old is not new and old.type == "tool_result"]
    # A question beside open calls leaves their turn as it is.
    new_turn = starts_turn(parts) and not (intent.kind == "ask" and state.open_calls)
    turn = state.turn + new_turn
    if intent.kind != "prewarm":
        turn = max(turn, 1)

    tidies = intent.caches_were_gone and (new_turn or (intent.kind == "prewarm" and not state.open_calls))
    rerender = new_turn or tidies or any(map(state.is_queued, _RERENDER_AFTER))
    if rerender:
        resources.offers.layer_set.reread()
    layers = resources.offers.layer_set.layers(state)
    new_context = partial(
        RenderContext,
        mode=state.setup.mode,
        model=state.setup.model,
        turn=max(turn, 1),
        state=resources.user_state,
        input=input_text(parts) if new_turn and not intent.is_summary else state.turn_input,
    )
    rendered = yield from render_layers(layers, new_context, state.layers, rerender)

    options = {**resources.route.options, **(intent.options or {})}
    refused = refusals_of(resources.adapter).features()
    output = _output_plan(state, resources, intent, refused)
    return PlanInput(
        kind=intent.kind,
        time=time.time(),
        parts=parts,
        turn=turn,
        options=options,
        settings_hash=_settings_hash(state, resources.adapter, options, output),
        ttl_seconds=ttl_seconds(session),
        output=output,
        refused=refused,
        abilities=resources.adapter.abilities(refused, options),
        layers=rendered,
        rebuilding_layers=frozenset(layer.id for layer in layers if layer.on_change == "rebuild"),
        restating_layers=frozenset(layer.id for layer in layers if layer.on_change == "restate"),
        checkpoint=_checkpoint(state, resources, layers),
        is_summary=intent.is_summary,
        forbid_calls=intent.forbid_calls,
        caches_are_gone=tidies,
        whole_results=_unsaved(state, were_cut),
        cuts_results=bool(were_cut),
    )


def with_expiry(session: Session, intent: Intent) -> Intent:
    state = session.state
    if intent.kind != "prewarm" and not starts_turn([*state.added, *intent.parts]):
        return intent  # Nothing is tidied in mid-turn.
    hint = last_entry_hint(session, ttl_seconds(session))
    return intent._replace(caches_were_gone=caches_are_gone(state, session.resources.adapter, hint, time.time()))


def shortened_input(whole: list[Part], intent: Intent) -> list[Part]:
    """With what the policies have put in place of results. One that has since been cleared stays so."""
    if not intent.shortened:
        return whole
    return [
        _shortened(part, intent.shortened.get(part.wire_id, part)) if part.type == "tool_result" else part
        for part in whole
    ]


def _shortened(whole: ToolResult, short: ToolResult) -> ToolResult:
    if short.content == whole.content or is_cleared(whole):
        return whole
    return whole.model_copy(update={"content": short.content})


def _unsaved(state: State, results: Sequence[ToolResult]) -> tuple[ToolResult, ...]:
    saved = match_results(state.added, state.open_calls) if results else {}
    return tuple(result for result in results if result.wire_id not in saved)


def after_refusal(given: PlanInput, state: State, resources: Resources, intent: Intent) -> PlanInput:
    """For a retry: the API's own field may be what was refused, or one of the adapter's abilities."""
    output = _output_plan(state, resources, intent, given.refused)
    settings_hash = _settings_hash(state, resources.adapter, given.options, output)
    abilities = resources.adapter.abilities(given.refused, given.options)
    return given._replace(output=output, settings_hash=settings_hash, abilities=abilities)


def _output_plan(state: State, resources: Resources, intent: Intent, refused: frozenset[str]) -> OutputPlan:
    if intent.is_summary:
        return OutputPlan()
    this_call = intent.output.schema if intent.output else None
    with_tools = bool(state.tools or state.declared_tools)
    return plan_output(resources.adapter, state.setup.output, this_call, with_tools, refused)


def _settings_hash(state: State, adapter: Adapter, options: Mapping[str, Any], output: OutputPlan) -> int:
    cache = state.setup.config.prompt_cache
    if not options and not output.field:
        return _hash_without_options(cache)
    not_in_body = [path for path in private_options(adapter) if not path.endswith(EXTRA_BODY)]
    return _hash_settings(storable(options, not_in_body), cache, output.field)


@lru_cache(maxsize=64)
def _hash_without_options(cache: PromptCacheConfig) -> int:
    return _hash_settings({}, cache, None)


def _hash_settings(options: dict[str, Any], cache: PromptCacheConfig, output: dict[str, Any] | None) -> int:
    settings = [options, cache.model_dump(exclude={"coalesce_seconds"})]
    if output:
        settings.append(output)
    return Segment.of("settings", 0, settings).hash


def _checkpoint(state: State, resources: Resources, layers: Sequence[Layer]) -> Checkpoint | None:
    for layer in layers:
        if layer.checkpoint:
            return Checkpoint(role=layer.role, priority=layer.priority)
    # A saved text does not say whether its layer was the checkpoint.
    return state.prefix.checkpoint if state.prefix and resources.offers.layer_set.has_saved_texts else None
