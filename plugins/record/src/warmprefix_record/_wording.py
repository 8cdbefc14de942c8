"""What a prompt says, however its text is cut into blocks and wherever `pin_system` has put its notes."""

from collections.abc import Iterator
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


def passages_of(segments: list[Segment]) -> list[Passage]:
    passages = []
    for start, end in _runs(segments):
        segment = segments[start]
        form = _form(segment)
        if end - start > 1:
            text = "".join(each.value["text"] for each in segments[start:end])
            segment = Segment.of(segment.section, segment.index, segment.value | {"text": text})
        elif form.holds_note and _is_note(segment.value):
            segment = segment._replace(size=0)
        elif not form.is_plain:
            segment = Segment.of(segment.section, segment.index, _plain(segment.value))
        passages.append(Passage(start, end, segment, form.holds_note))
    return passages


def _runs(segments: list[Segment]) -> Iterator[tuple[int, int]]:
    start = 0
    for end in range(1, len(segments) + 1):
        if end == len(segments) or not _goes_on(segments[end - 1], segments[end]):
            yield start, end
            start = end


def _goes_on(before: Segment, after: Segment) -> bool:
    is_same_place = before.section == after.section and (before.section == "system" or before.index == after.index)
    if not is_same_place or not _are_one_text(before.value, after.value):
        return False
    return not _form(before).holds_note and not _form(after).holds_note


def _are_one_text(before: Any, after: Any) -> bool:
    if not all(isinstance(block, dict) and isinstance(block.get("text"), str) for block in (before, after)):
        return False
    return bool(before | {"text": ""} == after | {"text": ""})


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
    return isinstance(value, str) and value.startswith(_NOTE)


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
