"""The message that a request adds: the caller's input, then a note for each thing that has changed."""

from .._adapter import Abilities, Adapter
from .._layers import FIRST_LIVE_PRIORITY, RenderedLayer, in_order
from .._messages import Message, Text
from .._model import trusted
from .._state.records import Prefix, Queued
from .._state.state import State
from .._tools import ToolChange
from .edits import MODEL_CHANGED
from .notes import carried_in_result, layer_notes, make_note
from .plan_input import PlanInput, is_dynamic, model_has_changed

_MASK_LAYER = "warmprefix.tools"
_OUTPUT_LAYER = "warmprefix.output"
OWN_LAYERS = (_MASK_LAYER, _OUTPUT_LAYER)


def masked_tools(state: State) -> list[str]:
    """Those that stay declared, though the user no longer offers them."""
    if state.tools == state.declared_tools:
        return []
    offered = {tool.name for tool in state.tools}
    return sorted(tool.name for tool in state.declared_tools if tool.name not in offered)


def user_message(state: State, prefix: Prefix, adapter: Adapter, given: PlanInput, effort: str) -> Message | None:
    """None if there is nothing to say, or nothing may be said: any notes then wait for the next request."""
    expected = adapter.expects(state.messages)
    if expected == "results" and not given.parts:
        return None
    change = _tool_change(state, given.abilities)
    notes = _notes(state, prefix, adapter, given, change, given.abilities.system_notes and expected != "results")
    system_notes = [note for note in notes if note.system]
    parts = [*given.parts, *(note for note in notes if not note.system)]
    if effort and all(part.type == "tool_result" for part in parts):
        # It takes effect at once only beside new input, and results are none.
        parts.append(make_note("The effort has changed.", "environment"))
    if not parts and (expected == "input" or system_notes):
        parts = [make_note("Continue.", "supplement")]
    if not parts:
        return None

    message = trusted(Message, role="user", parts=tuple(parts), tool_change=change, effort=effort)
    if (given.abilities.notes_in_results and not effort) or expected == "results":
        message = carried_in_result(message)
    return message.with_parts([*message.parts, *system_notes]) if system_notes else message


def can_append_tools(state: State, abilities: Abilities) -> bool:
    """Whether a tool that is declared in a message keeps the cache."""
    return abilities.appends_tools and (abilities.appends_first_tool or bool(state.declared_tools))


def _tool_change(state: State, abilities: Abilities) -> ToolChange | None:
    if state.tools == state.declared_tools and not state.masked_tools:
        return None
    declared = {tool.name for tool in state.declared_tools}
    masked = masked_tools(state)
    change = ToolChange(
        added=tuple(tool for tool in state.tools if tool.name not in declared and can_append_tools(state, abilities)),
        removed=tuple(name for name in masked if name not in state.masked_tools),
        restored=tuple(sorted(state.masked_tools.difference(masked))),
    )
    return change if change.added or change.removed or change.restored else None


def _notes(
    state: State, prefix: Prefix, adapter: Adapter, given: PlanInput, change: ToolChange | None, may_be_system: bool
) -> list[Text]:
    layers = [layer for layer in in_order(given.layers.values()) if not is_dynamic(state, layer)]
    layers += _own_layers(state, adapter, given)
    notes = layer_notes(state, prefix, layers, given.restating_layers, may_be_system)
    if change and change.added:
        names = ", ".join(adapter.wire_tool_name(tool.name) for tool in change.added)
        notes.append(make_note(f"New tools: {names}.", "environment"))
    for item in state.queued:
        if item.kind == "note" and not _tells_of_undone_switch(state, item):
            notes.append(make_note(item.text, item.reason))
    if given.output.note:
        notes.append(make_note(given.output.note, "supplement"))
    return notes


def _own_layers(state: State, adapter: Adapter, given: PlanInput) -> list[RenderedLayer]:
    """As layers, these are told once, and again after a compaction or a rewind."""
    texts = {}
    masked = [adapter.wire_tool_name(name) for name in masked_tools(state)]
    if masked:
        texts[_MASK_LAYER] = f"Do not call these tools, which are unavailable: {', '.join(masked)}."
    elif _MASK_LAYER in state.delivered:
        texts[_MASK_LAYER] = "Every declared tool is available."
    if given.output.standing_note:
        texts[_OUTPUT_LAYER] = given.output.standing_note
    return [RenderedLayer(id=id, role="user", priority=FIRST_LIVE_PRIORITY, text=text) for id, text in texts.items()]


def _tells_of_undone_switch(state: State, note: Queued) -> bool:
    tells_of_switch = note.reason == "model" and note.text.startswith(MODEL_CHANGED)
    return tells_of_switch and state.is_queued("model") and not model_has_changed(state)
