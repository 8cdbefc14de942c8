"""Why a request does not extend the one before it, and which layer or setting is to blame."""

from collections.abc import Sequence

from .._adapter import Adapter
from .._contracts import PromptCacheHint
from .._events import BreakReason
from .._fingerprint import Location, Segment
from .._layers import RenderedLayer, in_order
from .._memory import DAY
from .._messages import Message, is_system_note
from .._state.records import Prefix
from .._state.state import State
from .effort import EffortPlan
from .plan_input import PlanInput, is_dynamic, model_has_changed
from .prefix import is_untidy, tools_need_new_prefix

_ROLE_OF_SECTION = {"system": "system", "messages": "user"}


def declared_reason(state: State, given: PlanInput, effort: EffortPlan) -> BreakReason | None:
    """A reason that is known before the request is encoded."""
    if model_has_changed(state):
        return "model"
    if state.prefix and not given.is_ask:
        if state.is_queued("rebuild") or _rebuilding_layer_changed(state, given):
            return "rebuild"
        if tools_need_new_prefix(state, given.abilities, state.tools):
            return "tools"
    if given.caches_are_gone and is_untidy(state, given):
        return "expired"
    if state.is_queued("compact"):
        return "compact"
    if state.is_queued("clear"):
        return "clear"
    if state.has_system_notes and not given.abilities.system_notes:
        return "fallback"
    if state.appended_effort and effort.first is not None:
        return "fallback" if given.fell_back else "settings"
    return None


def _rebuilding_layer_changed(state: State, given: PlanInput) -> bool:
    assert state.prefix is not None
    in_prefix = {layer.id: layer.text for layer in state.prefix.layers}
    removed = in_prefix.keys() - given.layers.keys()
    if removed.intersection(state.rebuilding_layers):
        return True
    return any(given.layers[id].text != in_prefix.get(id, "") for id in given.rebuilding_layers)


def caches_are_gone(state: State, adapter: Adapter, hint: PromptCacheHint, now: float) -> bool:
    """Whether every entry of the conversation must have expired, where its history may be tidied."""
    if state.prefix is None or not state.used_at or state.used_since:
        return False
    retention = adapter.cache_terms(hint, {}).longest_retention
    if retention is None:
        retention = max(DAY, adapter.lifetime(hint))
    return now - state.used_at > retention and adapter.expects(state.messages) != "results"


def found_reason(state: State, adapter: Adapter, given: PlanInput, location: Location) -> BreakReason:
    """The reason for a break that only the comparison showed."""
    if given.fell_back:
        return "fallback"
    if state.is_queued("model"):
        return "model"
    if given.settings_hash != state.sent.settings or location.section == "settings" or given.is_summary:
        return "settings"
    if _changed_dynamic_layers(state, given):
        return "dynamic"
    unanswered = _message_without_reply(state)
    # An API that wants these just before the reply moves them behind new input.
    if unanswered and unanswered.tool_change:
        return "tools"
    if unanswered and (unanswered.effort or any(map(is_system_note, unanswered.parts))):
        return "fallback"
    if given.refused and location.section == "tools" and any(tool.defer for tool in state.declared_tools):
        return "fallback"  # Another conversation has met the refusal.
    if adapter.expects(state.messages) == "results":
        return "fallback"  # The input cuts the provider's own tool short, so its call is left out.
    return "unknown"


def _message_without_reply(state: State) -> Message | None:
    """The one that ended the last request, after a fork or a prewarm."""
    end = state.sent.messages
    if not 0 < end <= len(state.messages):
        return None
    has_reply = end < len(state.messages) and state.messages[end].role == "assistant"
    return None if has_reply else state.messages[end - 1]


def _changed_dynamic_layers(state: State, given: PlanInput) -> list[RenderedLayer]:
    changed = {*state.layers.values()} ^ {*given.layers.values()}
    return [layer for layer in in_order(changed) if is_dynamic(state, layer)]


def with_blame(
    location: Location, state: State, given: PlanInput, prefix: Prefix, segments: Sequence[Segment]
) -> Location:
    if location.section == "settings":
        there = (each for each in segments if each.section == "settings" and each.index == location.index)
        names = (name for segment in there for name in segment.value)
        return location.model_copy(update={"setting": next(names, None)})
    old = state.prefix or prefix
    changed = in_order({*old.layers} ^ {*prefix.layers}) + _changed_dynamic_layers(state, given)
    blamed = (layer.id for layer in changed if layer.role == _ROLE_OF_SECTION.get(location.section))
    return location.model_copy(update={"layer": next(blamed, None)})
