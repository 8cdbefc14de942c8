"""What a prompt says, however its text is cut into blocks and wherever `pin_system` has put its notes."""

from itertools import pairwise
from typing import Any, NamedTuple

from warmprefix.toolkit import Segment, Table

_NOTE = "<warmprefix-note"
_TEXT_FIELDS = ("text", "content")


class Passage(NamedTuple):
    """Some segments that are one text, or else a single one."""

    start: int
    end: int
    segment: Segment
    """As it would be without cuts and notes. A note that is a segment of its own has the size 0."""
    holds_note: bool


class _Form(NamedTuple):
    holds_note: bool
    is_plain: bool
    """It has no note, and no cut within."""


_forms = Table[_Form](50_000)


def lone_passage(position: int, segment: Segment) -> Passage:
    """For a segment whose text does not go on in the next."""
    form = _form(segment)
    if form.holds_note and _is_note(segment.value):
        segment = segment._replace(size=0)
    elif not form.is_plain:
        segment = Segment.of(segment.section, segment.index, _plain(segment.value))
    return Passage(position, position + 1, segment, form.holds_note)


def passages_of(segments: list[Segment], lone: list[Passage]) -> list[Passage]:
    """`lone` has each segment's own."""
    passages = list(lone)
    for start, end in reversed(_cut_texts(segments, lone)):
        first = segments[start]
        text = "".join(each.value["text"] for each in segments[start:end])
        whole = Segment.of(first.section, first.index, first.value | {"text": text})
        passages[start:end] = [Passage(start, end, whole, holds_note=False)]
    return passages


def _cut_texts(segments: list[Segment], lone: list[Passage]) -> list[tuple[int, int]]:
    """The start and end of each run of several segments that are one text."""
    runs: list[tuple[int, int]] = []
    for position, (before, after) in enumerate(pairwise(segments)):
        if (before.index != after.index and after.section != "system") or before.section != after.section:
            continue
        if _are_one_text(before.value, after.value) and not (
            lone[position].holds_note or lone[position + 1].holds_note
        ):
            goes_on = runs and runs[-1][1] == position + 1
            runs.append((runs.pop()[0] if goes_on else position, position + 2))
    return runs


def _are_one_text(before: Any, after: Any) -> bool:
    return _is_text(after) and _is_text(before) and before | {"text": ""} == after | {"text": ""}


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str)


def _form(segment: Segment) -> _Form:
    if segment.section not in ("system", "messages"):
        return _Form(holds_note=False, is_plain=True)
    key = segment.hash, segment.size
    form = _forms.get(key)
    if form is None:
        form = _Form(_holds_note(segment.value), _plain(segment.value) == segment.value)
        _forms.put(key, form)
    return form


def _is_note(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_is_note(value.get(name)) for name in _TEXT_FIELDS)
    if isinstance(value, list):
        return bool(value) and all(map(_is_note, value))
    return _is_note_text(value)


def _holds_note(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_note, value.values()))
    if isinstance(value, list):
        return any(map(_holds_note, value))
    return isinstance(value, str) and (value.startswith(_NOTE) or f"\n\n{_NOTE}" in value)


def _plain(value: Any, name: str = "") -> Any:
    """Without notes, and with the texts of a message or a result run together. `name` is the value's field."""
    if isinstance(value, str):
        return value.partition(f"\n\n{_NOTE}")[0]
    if isinstance(value, dict):
        return {key: _plain(item, key) for key, item in value.items() if not _is_note_text(item)}
    if not isinstance(value, list) or name not in ("content", "output"):
        return value

    parts: list[Any] = []
    for part in (_plain(item) for item in value if not _is_note(item)):
        if parts and isinstance(parts[-1], str) and isinstance(part, str):
            parts[-1] += part
        elif parts and _are_one_text(parts[-1], part):
            parts[-1] = part | {"text": parts[-1]["text"] + part["text"]}
        else:
            parts.append(part)
    if len(parts) == 1 and isinstance(parts[0], str):
        return parts[0]
    return parts


def _is_note_text(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_NOTE)
