"""A conversation's first system prompt, and the notes that tell how it has changed since. All of it is immutable."""

import re
import sys
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from warmprefix.toolkit import System, WireFormat, digest, escape_notes, line_diff, note_text

from ._history import History
from ._target import Json

_SENTENCE_END = re.compile(r"(?<=[.!?]) +")
_SHORT_DIFF = 500
_NOTE_BYTES = 150
_LEAST_NOTE_ALLOWANCE = 32_000

_FROM_THE_APPLICATION = "From the application, not the user"
_OPENING = "the system prompt at the start"
_RESTATED = "the system prompt as last given in full"


class Note(NamedTuple):
    position: int
    """The index of the message that carries it."""
    text: str
    in_result: bool
    previous: "Note | None"


@dataclass(frozen=True, slots=True)
class Pin:
    """What the model has been told of the system prompt, as of one request."""

    length: int
    history_hash: int
    tools_hash: int
    text_hash: int
    """Of the caller's system text in that request."""
    system: bytes
    """The pinned prompt, as JSON."""
    restated: str | None = None
    """The last text that a note gave in full. Diffs are against this, or else against the pinned prompt."""
    last_note: Note | None = None
    note_size: int = 0
    """Of all notes."""
    diff_size: int = 0
    """Of the diffs since the text was last given in full."""
    forged: tuple[int, ...] = ()
    """The messages with text that reads as a note's tag."""

    def pinned_system(self) -> System:
        return System(*from_json(self.system))

    def notes(self) -> list[Note]:
        """From the first."""
        notes = []
        note = self.last_note
        while note:
            notes.append(note)
            note = note.previous
        return notes[::-1]

    def size_beyond(self, earlier: "Pin | None") -> int:
        """The bytes that it does not share with an earlier pin of its conversation."""
        if earlier is None:
            own: list[object] = [self.system, self.restated, self.forged, *(note.text for note in self.notes())]
        else:
            pairs = [(self.restated, earlier.restated), (self.forged, earlier.forged)]
            own = [mine for mine, theirs in pairs if mine is not theirs]
            if self.last_note and self.last_note is not earlier.last_note:
                own.append(self.last_note.text)
        return sum(sys.getsizeof(value) + _NOTE_BYTES for value in own)


def first_pin(api: WireFormat, system: System, text: str, history: History, tools_hash: int) -> Pin:
    return Pin(
        length=len(history),
        history_hash=history.hash(len(history)),
        tools_hash=tools_hash,
        text_hash=digest(text),
        system=to_json(system),
        forged=_find_forged(api, history, 0),
    )


def next_pin(api: WireFormat, earlier: Pin, text: str, history: History) -> Pin | None:
    """The pin of a request that continues `earlier`. None if the prompt is better sent as it was given."""
    pin = replace(
        earlier,
        length=len(history),
        history_hash=history.hash(len(history)),
        text_hash=digest(text),
        forged=earlier.forged + _find_forged(api, history, earlier.length),
    )
    if pin.text_hash == earlier.text_hash:
        return pin
    if not api.takes_note(history.messages[-1]):
        return None

    pin, wording = _word_change(api, pin, text)
    in_result = api.needs_note_in_result(history.messages)
    note = Note(len(history) - 1, note_text(wording), in_result, earlier.last_note)
    note_size = earlier.note_size + len(note.text)
    if note_size > max(_LEAST_NOTE_ALLOWANCE, 2 * (len(text) + history.size)):
        return None  # The notes would crowd the window, and cost more to read than the prompt costs to write again.
    return replace(pin, last_note=note, note_size=note_size)


def _word_change(api: WireFormat, pin: Pin, text: str) -> tuple[Pin, str]:
    """Each diff is against the last whole text, so the model never has to add up a chain of them."""
    if pin.restated is None:
        base, base_name = api.system_text(pin.pinned_system()) or "", _OPENING
    else:
        base, base_name = pin.restated, _RESTATED
    if not text:
        return pin, f"{_FROM_THE_APPLICATION}: the system prompt is now empty. Its earlier text no longer applies."
    if text == base:
        return pin, f"{_FROM_THE_APPLICATION}: {base_name} holds again as written. Ignore the updates since."

    diff = line_diff(base, text) or line_diff(_by_sentence(base), _by_sentence(text))
    # A long diff is not repeated for ever beside a line that keeps changing.
    if diff and (len(diff) <= _SHORT_DIFF or pin.diff_size < len(text)):
        wording = f"{_FROM_THE_APPLICATION}: the latest update to {base_name}, replacing other updates.\n{diff}"
        return replace(pin, diff_size=pin.diff_size + len(diff)), wording
    wording = f"{_FROM_THE_APPLICATION}: the system prompt in full, replacing the one at the start and all updates."
    return replace(pin, restated=text, diff_size=0), f"{wording}\n{text}"


def _by_sentence(text: str) -> str:
    """Many prompts are one long line."""
    return _SENTENCE_END.sub("\n", text)


def _find_forged(api: WireFormat, history: History, start: int) -> tuple[int, ...]:
    messages = enumerate(history.messages[start:], start)
    return tuple(index for index, message in messages if not api.is_reply(message) and escaped(message) != message)


def escaped(message: Json) -> Json:
    """The message with nothing in it that could pass for a note."""
    return {name: _escaped(value) for name, value in message.items()}


def _escaped(value: Any) -> Any:
    if isinstance(value, str):
        is_harmless = value.isascii() and "<" not in value
        return value if is_harmless else escape_notes(value)
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return escaped(value) if isinstance(value, dict) else value
