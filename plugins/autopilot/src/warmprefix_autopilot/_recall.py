"""The tool with which the model reads what has left its prompt."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warmprefix import File, Text, Tool, ToolError, ToolResult
from warmprefix.toolkit import Step, result_content

from . import _rules
from ._entries import Entry, read_entries
from ._pages import Room, adds_nothing, read_page, search_page
from ._settings import Settings

_MOST_PAGE_TOKENS = 8000
_NAMED_IDS = 5
_LONGEST_PATTERN = 10_000

# These words are in every prefix, so a change to them costs every user their cache.
_DESCRIPTION = (
    "Read what was cut, cleared or summarised from this conversation, without running anything again. "
    "Give a result's id, or a pattern to search for, or both."
)
_PARAMETERS = {
    "properties": {
        "id": {"type": "string"},
        "pattern": {"type": "string", "description": "Plain text, in any case."},
        "offset": {"type": "integer", "description": "Where to go on, as the last page said."},
    }
}
_USAGE = (
    f"Give id, or a pattern of at most {_LONGEST_PATTERN:,} characters, or both, as strings. "
    "An offset is a whole number, 0 or more."
)


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: str | None = None
    pattern: str | None = Field(default=None, max_length=_LONGEST_PATTERN)
    offset: int | None = Field(default=None, ge=0)


def recall_tool(settings: Settings) -> Tool:
    return Tool(
        name="recall",
        description=_DESCRIPTION,
        parameters=_PARAMETERS,
        function=partial(_recall, settings),
        annotations={"readOnlyHint": True, "openWorldHint": False},
        recalls=True,
    )


def _recall(settings: Settings, step: Step, /, **arguments: Any) -> list[Text | File]:
    calls = step.messages[-1].tool_calls if step.messages else []
    share = (_rules.room_on_arrival(step, settings) or 0) // max(len(calls), 1)
    return _answer(step, arguments, Room.of(min(share, _MOST_PAGE_TOKENS)))


def shorter_page(step: Step, whole: ToolResult, cut: ToolResult) -> ToolResult:
    """The answer to the call of a page that was cut, in no more room than that has."""
    [call] = (call for call in step.messages[-1].tool_calls if call.wire_id == cut.wire_id)
    text, files = result_content(cut)
    try:
        page = call.result(_answer(step, call.arguments, Room(len(text.encode()), len(files))))
    except ToolError:
        return cut
    # The caller may have answered in some other way, or taken something out, which must not come back.
    return page if adds_nothing(page, whole) else cut


def _answer(step: Step, arguments: Mapping[str, Any], room: Room) -> list[Text | File]:
    try:
        given = _Arguments.model_validate(arguments)
    except ValidationError:
        raise ToolError(_USAGE) from None
    if not given.id and not given.pattern:
        raise ToolError(_USAGE)

    entries = read_entries(step)
    offset = given.offset or 0
    if not given.pattern:
        return read_page(_find(entries, given.id), offset, room)
    searched = [_find(entries, given.id)] if given.id else [entry for entry in entries if entry.is_searched]
    return search_page(searched, given.pattern, offset, room)


def _find(entries: list[Entry], id: str | None) -> Entry:
    for entry in entries:
        if entry.id == id:
            return entry
    latest = [entry.id for entry in entries if entry.is_searched][-_NAMED_IDS:]
    if not latest:
        raise ToolError("There is no such id, and nothing has left the conversation.")
    raise ToolError(f"There is no such id. Search by pattern, or give one that exists, such as {', '.join(latest)}.")
