"""Notes: how a change reaches the model without touching what was sent before."""

from collections.abc import Iterable, Iterator, Mapping

from .layers import FIRST_LIVE_PRIORITY, RenderedLayer
from .messages import Message, NoteReason, Part, Text, ToolResult
from .text import NOTE_TAG, wrap

# Part of every new prefix. A saved conversation keeps the sentence that it began with.
EXPLANATION = (
    f"Text in <{NOTE_TAG}> tags is an update from the application, not from the user or a tool, "
    "and the latest note for a layer replaces that layer's earlier text."
)
_EMPTY = "This layer is now empty. Its earlier text no longer applies."
_ANCHOR = 60


def make_note(text: str, reason: NoteReason, layer: str | None = None) -> Text:
    labels = {"reason": reason} if layer is None else {"reason": reason, "layer": layer}
    return Text(text=wrap(NOTE_TAG, text, **labels), note=reason, layer=layer)


def layer_notes(
    current: Iterable[RenderedLayer], prefix: Iterable[RenderedLayer], delivered: Mapping[str, Text]
) -> list[Text]:
    """A note for each layer whose `current` text is not the one that the model saw last."""
    in_prefix = {layer.id: layer.text for layer in prefix}
    gone = dict.fromkeys([*in_prefix, *delivered])
    notes = []
    for layer in current:
        gone.pop(layer.id, None)
        if layer.id in delivered or layer.text != in_prefix.get(layer.id, ""):
            notes.append(make_note(_restate(layer.text, in_prefix.get(layer.id)), _reason(layer), layer.id))
    for id in gone:
        reason = delivered[id].note if id in delivered else None
        notes.append(make_note(_restate(_EMPTY, in_prefix.get(id)), reason or "supplement", id))
    return [note for note in notes if note != delivered.get(note.layer or "")]


def _restate(text: str, in_prefix: str | None) -> str:
    """The prefix shows no layer ids, so a note that supersedes part of it says which part."""
    if not in_prefix:
        return text
    start, end = (" ".join(edge.split()) for edge in (in_prefix[:_ANCHOR], in_prefix[-_ANCHOR:]))
    span = f'"{start}"' if len(in_prefix) <= _ANCHOR else f'from "{start}" to "{end}"'
    return f"This supersedes the opening instructions {span}:\n{text}"


def _reason(layer: RenderedLayer) -> NoteReason:
    return "supplement" if layer.stable else "environment" if layer.priority < FIRST_LIVE_PRIORITY else "plan"


def notes_in(message: Message) -> Iterator[Text]:
    for part in message.parts:
        for item in part.content if isinstance(part, ToolResult) else (part,):
            if isinstance(item, Text) and item.note:
                yield item


def carried_in_result(message: Message) -> Message:
    """Move the notes of a mid-turn message to the end of its last tool result."""
    results = message.tool_results
    rest = message.parts[len(results) :]
    if not results or not all(isinstance(part, Text) and part.note for part in rest):
        return message
    last = results[-1].model_copy(update={"content": results[-1].content + rest})
    return message.with_parts([*results[:-1], last])


def without_layer_notes(message: Message) -> Message:
    def keep(parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            if isinstance(part, ToolResult):
                yield part.model_copy(update={"content": tuple(keep(part.content))})
            elif not (isinstance(part, Text) and part.layer):
                yield part

    return message.with_parts(keep(message.parts))
