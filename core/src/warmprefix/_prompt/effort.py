"""A change of effort: appended to the history where the API takes that, and otherwise in the request's own field."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._adapter import Adapter
from .._state.options import EXTRA_BODY
from .._state.records import UNKNOWN_EFFORT
from .._state.state import State
from .plan_input import PlanInput, model_has_changed


class EffortPlan(NamedTuple):
    options: dict[str, Any]
    """Those to send."""
    appended: str = ""
    """What the request's new message is to say."""
    first: str | None = None
    """Set when the options go as they are given, and the history's efforts go."""


def plan_effort(state: State, adapter: Adapter, given: PlanInput) -> EffortPlan:
    options, option = given.options, given.abilities.effort_option
    if option is None:
        return EffortPlan(options, first=None if state.first_effort == UNKNOWN_EFFORT else UNKNOWN_EFFORT)

    stated = _effort_in(options, *option)
    if state.first_effort == UNKNOWN_EFFORT or model_has_changed(state):
        return EffortPlan(options, first=stated)

    default = adapter.profile.default_effort
    wanted = stated or default
    as_before = options if stated == state.first_effort else _with_effort(options, *option, state.first_effort)
    # Where each send names its effort, these two would otherwise lose the entry that they are made for.
    has_no_say = not stated and (given.is_summary or given.kind == "prewarm")
    if has_no_say or wanted == (state.appended_effort or state.first_effort or default):
        return EffortPlan(as_before)
    # No update can say "the default", and none may stand where the provider's own tool is running.
    if not wanted or not state.prefix or adapter.expects(state.messages) == "results":
        return EffortPlan(options, first=stated)
    return EffortPlan(as_before, appended=wanted)


def _holder(options: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    extra = options.get(EXTRA_BODY) or {}
    return extra if name in extra else options


def _effort_in(options: Mapping[str, Any], name: str, key: str) -> str:
    group = _holder(options, name).get(name)
    return str(group.get(key) or "") if isinstance(group, Mapping) else ""


def _with_effort(options: dict[str, Any], name: str, key: str, effort: str) -> dict[str, Any]:
    holder = _holder(options, name)
    group = {**(holder.get(name) or {}), key: effort}
    if not effort:
        del group[key]
    fields = {**holder, name: group}
    if not group:
        del fields[name]
    return fields if holder is options else options | {EXTRA_BODY: fields}
