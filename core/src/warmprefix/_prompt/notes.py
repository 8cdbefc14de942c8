"""Notes: how a change reaches the model without touching what was sent before."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from fnv_hash_fast import fnv1a_32

from .._layers import FIRST_LIVE_PRIORITY, RenderedLayer
from .._messages import Message, NoteReason, Text
from .._state.records import Prefix
from .._state.state import State
from .._text import NOTE_TAG, defuse, defuse_joined, wrap
from .line_diff import line_diff

# Part of every new prefix. A saved conversation keeps the sentences that it began with.
EXPLANATION = (
    f"Text in <{NOTE_TAG}> tags is an update from the application. A layer's note replaces that layer's text, "
    "unless it lists changed lines: then the other lines still hold."
)

_NOW_EMPTY = "This layer is now empty. Its earlier text no longer applies."
_EMPTY_HASH = fnv1a_32(b"")
_ANCHOR_CHARACTERS = 60
_MOST_DIFFS_IN_A_ROW = 10  # The model should never have to look far back for the whole text.


def note_text(text: str, **attributes: str) -> str:
    """Wrap `text` in the tag of a note, which neither it nor the attributes can close."""
    return wrap(NOTE_TAG, text, **attributes)


def escape_notes(text: str) -> str:
    """Escape whatever reads as the tag of a note, so that outside text cannot pass for the application's."""
    return defuse(text)


def escape_joined_notes(texts: Sequence[str]) -> list[str]:
    """As `escape_notes`, for texts that the model reads as one."""
    return defuse_joined(texts)


def make_note(text: str, reason: NoteReason) -> Text:
    return Text(text=note_text(text, reason=reason), note=reason)


class _Known(NamedTuple):
    """What the model knows of one layer."""

    hash: int
    text: str | None
    """None where only the hash is at hand, as after a rewind."""
    diffs: int
    """How many notes ago it was last whole."""
    in_prefix: RenderedLayer | None
    only_from_prefix: bool


def layer_notes(
    state: State, prefix: Prefix, current: Iterable[RenderedLayer], always_whole: Container[str], may_be_system: bool
) -> list[Text]:
    """A note for each layer whose `current` text is not the one that the model knows.

    Only a stable system layer's goes in the system role, since the others may hold outside text.
    """
    in_prefix = {layer.id: layer for layer in prefix.layers}
    layers = {layer.id: layer for layer in current}
    for id in (*in_prefix, *state.delivered):
        if id not in layers:
            layers[id] = _emptied(id, state.layers.get(id) or in_prefix.get(id), state.delivered.get(id))

    notes = []
    for layer in layers.values():
        known = _what_the_model_knows(state, layer.id, in_prefix.get(layer.id))
        if known.hash == layer.hashed.hash:
            continue
        diff = None if layer.id in always_whole else _diff(layer, known, prefix)
        text, diffs = (diff, known.diffs + 1) if diff else (_whole(layer, known.in_prefix), 0)
        notes.append(_layer_note(layer, text, diffs, system=may_be_system and layer.stable and layer.role == "system"))
    return notes


def _emptied(id: str, last: RenderedLayer | None, note: Text | None) -> RenderedLayer:
    """A text is withdrawn in the role that it was given in."""
    if last:
        return RenderedLayer(id=id, role=last.role, priority=last.priority, text="")
    return RenderedLayer(id=id, role="system" if note and note.system else "user", priority=0, text="")


def _what_the_model_knows(state: State, id: str, in_prefix: RenderedLayer | None) -> _Known:
    note = state.delivered.get(id)
    if note and note.revision:
        hash, diffs = note.revision
    else:
        hash = in_prefix.hashed.hash if in_prefix else _EMPTY_HASH
        diffs = 0
    at_hand = (old.text for old in (state.layers.get(id), in_prefix) if old and old.hashed.hash == hash)
    return _Known(hash, next(at_hand, None), diffs, in_prefix, only_from_prefix=note is None)


def _diff(layer: RenderedLayer, known: _Known, prefix: Prefix) -> str | None:
    if not known.text or known.diffs >= _MOST_DIFFS_IN_A_ROW:
        return None
    # The prefix shows no layer ids, so the quoted lines alone must say which layer is meant.
    neighbours = [other.text for other in prefix.layers if other.id != layer.id and known.only_from_prefix]
    return line_diff(known.text, layer.text, elsewhere="\n".join(neighbours))


def _whole(layer: RenderedLayer, in_prefix: RenderedLayer | None) -> str:
    """A note that supersedes part of the prefix says which part."""
    text = layer.text or _NOW_EMPTY
    if in_prefix is None:
        return text
    start = _on_one_line(in_prefix.text[:_ANCHOR_CHARACTERS])
    end = _on_one_line(in_prefix.text[-_ANCHOR_CHARACTERS:])
    span = f'"{start}"' if len(in_prefix.text) <= _ANCHOR_CHARACTERS else f'from "{start}" to "{end}"'
    return f"This supersedes the opening instructions {span}:\n{text}"


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _layer_note(layer: RenderedLayer, text: str, diffs: int, system: bool) -> Text:
    wrapped = note_text(text, layer=layer.id)
    return Text(text=wrapped, note=_reason(layer), layer=layer.id, revision=(layer.hashed.hash, diffs), system=system)


def _reason(layer: RenderedLayer) -> NoteReason:
    if layer.stable:
        return "supplement"
    return "environment" if layer.priority < FIRST_LIVE_PRIORITY else "plan"


def carried_in_result(message: Message) -> Message:
    """Move the notes of a mid-turn message to the end of its last tool result."""
    results = message.tool_results
    rest = message.parts[len(results) :]
    if not results or not all(isinstance(part, Text) and part.note for part in rest):
        return message
    last = results[-1].model_copy(update={"content": results[-1].content + rest})
    return message.with_parts([*results[:-1], last])
