"""Making a new prefix from the current stable layers and tools, when the old one is lost anyway."""

from collections import Counter

from .._adapter import Abilities
from .._events import BreakReason
from .._layers import RenderedLayer, in_order
from .._messages import Text, notes_in
from .._model import trusted
from .._state.records import Prefix, StateChange
from .._state.state import State
from .._tools import Tool, undeferred
from .notes import EXPLANATION
from .plan_input import PlanInput, model_has_changed
from .user_message import OWN_LAYERS, can_append_tools, masked_tools

# These lose the history's entry only, and new layers or fewer tools would lose the prefix's too.
_KEEP_THE_PREFIX = (None, "compact", "clear")
_FEWEST_TOOLS_ALLOWED = 128  # The lowest limit of any API that is known to have one.


def tools_need_new_prefix(state: State, abilities: Abilities, wanted: tuple[Tool, ...]) -> bool:
    if state.added_tools and not abilities.appends_tools:
        return True
    if wanted == state.declared_tools:
        return False
    as_sent = tuple if abilities.defers_tools else undeferred
    declared = {tool.name: tool for tool in as_sent(state.declared_tools)}
    changed = [tool for tool in as_sent(wanted) if declared.get(tool.name) != tool]
    if changed and len(wanted) <= _FEWEST_TOOLS_ALLOWED < len(declared) + len(changed):
        return True  # Masked tools have piled up.
    return any(tool.name in declared or not can_append_tools(state, abilities) for tool in changed)


def with_joined_tools(state: State, abilities: Abilities) -> Prefix | None:
    """The prefix with the new deferred tools, if there are any and the API keeps them out of its prompt."""
    prefix = state.prefix
    if prefix is None or not abilities.hides_deferred_tools or state.tools == state.declared_tools:
        return None
    if not abilities.has_own_search and not any(tool.defer for tool in prefix.all_tools):
        return None  # The search tool itself would change the prefix.
    declared = {tool.name for tool in state.declared_tools}
    new = tuple(tool for tool in state.tools if tool.defer and tool.name not in declared)
    return prefix.with_fields(joined_tools=prefix.joined_tools + new) if new else None


def rebase(state: State, given: PlanInput, reason: BreakReason | None) -> StateChange:
    """What changes in the prefix and the history before this request, for that `reason`."""
    old = state.prefix
    purge = not given.is_ask and state.is_queued("rebuild")
    new_layers = old is None or (reason not in _KEEP_THE_PREFIX and not given.is_ask)
    masked = set(masked_tools(state))
    stay_masked = set() if purge else _stay_masked(state, masked, None if given.is_ask else reason)
    wanted = () if given.is_ask else state.tools
    needs_tools = tools_need_new_prefix(state, given.abilities, wanted)
    new_tools = old is None or purge or stay_masked != masked or needs_tools
    change = trusted(
        StateChange,
        drop_bound=given.drop_bound or model_has_changed(state),
        drop_provider_blocks=given.drop_provider_blocks,
        drop_system_role=state.has_system_notes and not given.abilities.system_notes,
    )
    if not new_layers and not new_tools:
        return change

    prefix = Prefix(
        layers=old.layers if old and not new_layers else _stable_layers(given),
        explanation=old.explanation if old else EXPLANATION,
        tools=old.tools if old and not new_tools else _declared_tools(state, stay_masked),
        checkpoint=old.checkpoint if old and not new_layers else given.checkpoint,
        joined_tools=old.joined_tools if old and not new_tools else (),
    )
    drop_tool_changes = new_tools and any(message.tool_change for message in state.messages)
    drop_notes = _superseded_notes(state, given) if given.caches_are_gone else _orphaned_diffs(state, prefix)
    if prefix == old and not drop_tool_changes and not drop_notes:
        return change
    edits = {"prefix": prefix, "drop_bound": True, "drop_tool_changes": drop_tool_changes, "drop_notes": drop_notes}
    return change.model_copy(update=edits)


def is_untidy(state: State, given: PlanInput) -> bool:
    assert state.prefix is not None
    is_outdated = (state.prefix.layers, state.prefix.checkpoint) != (_stable_layers(given), given.checkpoint)
    return is_outdated or bool(_superseded_notes(state, given))


def _stable_layers(given: PlanInput) -> tuple[RenderedLayer, ...]:
    return tuple(layer for layer in in_order(given.layers.values()) if layer.stable)


def _stay_masked(state: State, masked: set[str], reason: BreakReason | None) -> set[str]:
    if reason in _KEEP_THE_PREFIX or reason == "fallback":  # A retry changes only what was refused.
        return masked
    # What this very change withdraws waits for the next break, or two modes that take turns would break at each turn.
    withdrawn = masked - state.masked_tools
    has_room = len(state.tools) + len(withdrawn) <= _FEWEST_TOOLS_ALLOWED
    return withdrawn if reason == "tools" and has_room else set()


def _declared_tools(state: State, masked: set[str]) -> tuple[Tool, ...]:
    tools = [*state.tools, *(tool for tool in state.declared_tools if tool.name in masked)]
    return tuple(sorted(tools, key=lambda tool: tool.name))


def _layer_notes(state: State) -> list[Text]:
    return [note for message in state.messages for note in notes_in(message) if note.layer]


def _superseded_notes(state: State, given: PlanInput) -> tuple[str, ...]:
    """The layers that have a note which is not their whole present text. A volatile one is then restated."""
    counts = Counter(note.layer for note in _layer_notes(state))
    superseded = []
    for id, note in state.delivered.items():
        layer = given.layers.get(id)
        is_whole = layer is not None and not layer.stable and note.revision == (layer.hashed.hash, 0)
        if counts[id] > 1 or not (is_whole or (layer is None and id in OWN_LAYERS)):
            superseded.append(id)
    return tuple(sorted(superseded))


def _orphaned_diffs(state: State, prefix: Prefix) -> tuple[str, ...]:
    """The layers with notes of changed lines, where the text that those lines belong to leaves the prefix."""
    if state.prefix is None or not state.delivered:
        return ()
    replaced = {layer.id for layer in state.prefix.layers if layer not in prefix.layers}
    with_diffs = {note.layer for note in _layer_notes(state) if note.revision and note.revision[1]}
    return tuple(sorted(id for id in replaced if id in with_diffs))
