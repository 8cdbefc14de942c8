"""A system prompt as lines, and the same prompt with some runs of them taken out."""

import re
from array import array
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from xxhash import xxh32_intdigest

from warmprefix.toolkit import System, WireFormat, escape_notes, note_text

from .._target import Json

_LONG_LINE = 200
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[。！？])")

_PLACEHOLDER = "[Part {} of this prompt is in a warmprefix-note further on.]"
_OPENING = "From the application, not the user: part {} of the {}"

WORDING_SIZE = len(_PLACEHOLDER) + len(note_text(_OPENING.format(1, "system prompt")))
"""What each run adds to a request."""

Span = tuple[int, int]
"""A run of lines, which may be empty."""


class _Text(NamedTuple):
    message: int
    part: int
    start: int
    """Its first line."""


class Lines:
    """A long line counts as its sentences, since many prompts are one line."""

    def __init__(self, api: WireFormat, system: System, name: str) -> None:
        """`name` is what notes call the prompt."""
        self._name = name
        self._api = api
        self._system = system
        self._field = api.text_fields[0]
        self._messages = api.system_messages(system)
        self._texts: list[_Text] = []
        self.lines: list[str] = []
        for number, message in enumerate(self._messages):
            for index, part in enumerate(api.parts(message)):
                if isinstance(part.get(self._field), str) and part[self._field]:
                    self._texts.append(_Text(number, index, len(self.lines)))
                    self.lines += _split(part[self._field])
        self.hashes = array("I", [xxh32_intdigest(line.rstrip().encode()) for line in self.lines])
        self._starts = list(accumulate(map(len, self.lines), initial=0))

    def size(self, span: Span | None = None) -> int:
        start, end = span or (0, len(self.lines))
        return self._starts[end] - self._starts[start]

    def note(self, number: int, span: Span) -> str:
        opening = _OPENING.format(number + 1, self._name)
        start, end = span
        ends = [min(max(text.start, start), end) for text in self._texts]
        pieces = ("".join(self.lines[first:last]) for first, last in zip(ends, [*ends[1:], end], strict=True))
        text = "\n".join(piece.strip("\r\n") for piece in pieces if piece).rstrip()
        return note_text(f"{opening}.\n{text}" if text else f"{opening} is empty.")

    def without(self, spans: list[Span], notes: list[str], *, as_parts: bool) -> System:
        """A placeholder stands for each run, and `notes` end the prompt: as parts of their own, or in its text."""
        api = self._api
        contents: list[list[Json | None]] = [list(api.parts(message)) for message in self._messages]
        for number, (message, index, _) in enumerate(self._texts):
            parts = contents[message]
            text = escape_notes(self._rewritten(number, spans, is_marked=self._is_marked(message, index)))
            if notes and not as_parts and number == len(self._texts) - 1:
                text = "\n\n".join(filter(None, [text, *notes]))
            parts[index] = api.parts(self._messages[message])[index] | {self._field: text} if text.strip() else None
        if as_parts:
            contents[-1] += map(api.text_part, notes)
        pairs = zip(self._messages, contents, strict=True)
        messages = [api.with_parts(message, list(filter(None, parts))) for message, parts in pairs]
        return api.with_system_messages(self._system, messages)

    def _rewritten(self, number: int, spans: list[Span], *, is_marked: bool) -> str:
        start = self._texts[number].start
        end = self._texts[number + 1].start if number + 1 < len(self._texts) else len(self.lines)
        pieces, kept_from = [], start
        for run, (first, last) in enumerate(spans):
            is_home = self._home_of((first, last)) == number
            if not is_home and not first < start < last:
                continue
            pieces.append("".join(self.lines[kept_from:first]).rstrip())
            if is_home or is_marked:  # The caller's marker needs a text to stay on.
                pieces.append(_PLACEHOLDER.format(run + 1))
            kept_from = last
        pieces.append("".join(self.lines[kept_from:end]))
        return "\n".join(filter(None, pieces))

    def _home_of(self, span: Span) -> int:
        """The text that holds a run's placeholder. That of an empty run follows the line before it."""
        start, end = span
        line = start if start < end else max(start - 1, 0)
        return bisect_right(self._texts, line, key=lambda text: text.start) - 1

    def _is_marked(self, message: int, index: int) -> bool:
        part, *following = self._api.parts(self._messages[message])[index : index + 2]
        return any(map(part.get, self._api.marker_fields)) or any(map(self._api.is_marker, following))


def _split(text: str) -> list[str]:
    lines: list[str] = []
    for line in text.splitlines(keepends=True):
        if len(line) > _LONG_LINE:
            lines += filter(None, _SENTENCE_END.split(line))
        else:
            lines.append(line)
    return lines
