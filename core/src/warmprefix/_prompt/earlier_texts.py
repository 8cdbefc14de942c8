"""Taking the layers' texts back with the turns that they were made in, such as what was retrieved for one."""

from collections.abc import Sequence

from .._layers import RenderedLayer
from .._messages import Message, notes_in
from .._state.records import Queued, StateChange
from .._state.state import State


def texts_as_of(state: State, turn: int, kept: Sequence[Message]) -> StateChange:
    """`kept` is the history up to the end of that turn."""
    old = state.prefix
    in_prefix = {layer.id: layer for layer in (old.layers if old else ()) if layer.turn <= turn}
    layers: dict[str, RenderedLayer | None] = {
        id: _last_told(layer, kept, turn) or in_prefix.get(id) or _with_text(layer, "", 0)
        for id, layer in state.layers.items()
        if layer.turn > turn
    }
    if old is None or len(in_prefix) == len(old.layers):
        return StateChange(layers=layers)
    prefix = old.with_fields(layers=tuple(in_prefix.values()))
    return StateChange(layers=layers, prefix=prefix, queued=(Queued(kind="rebuild"),))


def _last_told(layer: RenderedLayer, messages: Sequence[Message], turn: int) -> RenderedLayer | None:
    """From its last note that is not one of changed lines."""
    for message in reversed(messages):
        for note in notes_in(message):
            if note.layer != layer.id or not note.revision:
                continue
            inside = note.text.split("\n")[1:-1]
            # A note may have a first line of ours, or only say that the layer is empty. The hash tells which.
            for lines in (inside, inside[1:]):
                earlier = _with_text(layer, "\n".join(lines), turn)
                if earlier.hashed.hash == note.revision[0]:
                    return earlier
    return None


def _with_text(layer: RenderedLayer, text: str, turn: int) -> RenderedLayer:
    return RenderedLayer(id=layer.id, role=layer.role, priority=layer.priority, text=text, turn=turn)
