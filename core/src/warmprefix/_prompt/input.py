"""Checking and cleaning what enters the transcript: the user's input and the model's replies."""

from collections.abc import Container, Iterable, Mapping, Sequence

from .._errors import ConversationError
from .._messages import File, Held, Message, Opaque, Part, Text, ToolCall, ToolResult, is_text_type
from .._state.call_ids import CallIds
from .._text import defuse, defuse_joined, mend

InputPart = str | Text | File | ToolResult
Input = InputPart | Iterable[InputPart] | None
"""What `send` takes: text, a `File`, a `ToolResult`, a list of those, or nothing."""

CANCELLED = "This call was cancelled before it returned a result."
UNFINISHED = "This call has no result, but it may have taken effect. Check that before you make it again."


def input_parts(given: Input) -> list[Part]:
    if given is None:
        return []
    is_single = isinstance(given, str | bytes | dict | Text | File | ToolResult | Message)
    items = list(given) if isinstance(given, Iterable) and not is_single else [given]
    parts: list[Part] = []
    for item in items:
        if isinstance(item, ToolResult):
            content = [_as_input(part) for part in item.content if isinstance(part, File) or part.text]
            parts.append(_with_fields(item, content=tuple(content)))
        elif isinstance(item, str | Text | File):
            part = _as_input(item)
            if isinstance(part, File) or part.text.strip():
                parts.append(part)
        else:
            raise ConversationError(
                f"Cannot send a {type(item).__name__}. Send text, a File, call.result(...), or a list of those."
            )
    if not parts:
        raise ConversationError("The input is empty. Send some text, a File or tool results.")
    return escaped(parts)


def _as_input(item: str | Text | File) -> Text | File:
    """Input is never a note, nor a provider's own block."""
    if isinstance(item, str):
        return Text(text=item)
    if isinstance(item, File) or item.model_fields_set == {"text"}:
        return item
    return Text(text=item.text)


def _with_fields(part: Held, **fields: object) -> Held:
    """The same object if it has them already."""
    return part if fields.items() <= vars(part).items() else part.model_copy(update=fields)


def escaped(parts: Sequence[Part]) -> list[Part]:
    """The parts with nothing that reads as a note, but for the real ones."""
    texts = [part.text for part in parts if isinstance(part, Text) and not part.note]
    safe_texts = iter(defuse_joined(texts))
    safe: list[Part] = []
    for part in parts:
        if isinstance(part, ToolResult):
            part = _with_fields(part, content=tuple(escaped(part.content)))
        elif isinstance(part, File):
            part = _escaped_file(part)
        elif isinstance(part, Text) and not part.note:
            text = next(safe_texts)
            part = part if text == part.text else Text(text=text)
        safe.append(part)
    return safe


def _escaped_file(file: File) -> File:
    if file.name:
        file = file.model_copy(update={"name": defuse(file.name)})
    if file.data is None or not is_text_type(file.media_type):
        return file
    try:
        text = file.data.decode()
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:  # UTF-16 without a mark can be valid UTF-8.
        raise ConversationError(f"The file {file.name or file.media_type} is not UTF-8 text. Save it as UTF-8.")
    return file.model_copy(update={"data": defuse(text).encode()})


def match_results(parts: Iterable[Part], calls: Sequence[ToolCall]) -> dict[str, ToolResult]:
    """The results among `parts`, by the wire id of the call that each answers."""
    unanswered = {call.wire_id: call for call in calls}
    wire_ids: dict[str, list[str]] = {}  # Some servers give every call the same id.
    for call in reversed(calls):
        wire_ids.setdefault(call.id, []).append(call.wire_id)

    answers: dict[str, ToolResult] = {}
    for result in parts:
        if not isinstance(result, ToolResult):
            continue
        candidates = [result.alias] if result.alias else wire_ids.get(result.call_id, [])
        while candidates and candidates[-1] not in unanswered:
            candidates.pop()
        if not candidates:
            waiting = ", ".join(repr(call.id) for call in unanswered.values()) or "none"
            raise ConversationError(
                f"The result for {result.call_id!r} answers no open tool call (open: {waiting}). "
                "Answer each of pending_calls once, with call.result(...)."
            )
        del unanswered[candidates[-1]]
        answers[candidates[-1]] = result
    return answers


def answer_calls(
    parts: Sequence[Part], calls: Sequence[ToolCall], filler: str | None, begun: Container[str] = ()
) -> list[Part]:
    """Put one result for each open call first, in call order.

    `filler` answers those left without, unless they may have `begun`: the model must not think those undone.
    """
    answers = match_results(parts, calls)
    missing = [call for call in calls if call.wire_id not in answers]
    if missing and filler is None:
        raise ConversationError(
            f"No result for the tool calls {', '.join(repr(call.id) for call in missing)}. "
            "Send all the results together, or add text to cancel the rest."
        )
    results: list[Part] = []
    for call in calls:
        if call.wire_id in answers:
            results.append(answers[call.wire_id].model_copy(update={"alias": call.alias, "name": call.name}))
        else:
            results.append(call.result(UNFINISHED if call.wire_id in begun else filler, error=True))
    return [*results, *(part for part in parts if not isinstance(part, ToolResult))]


def admit_reply(
    message: Message, used_ids: CallIds, masked: Container[str] = (), own_names: Mapping[str, str] | None = None
) -> Message:
    """Give each call an id of its own and its tool's own name, and leave out what cannot be sent."""
    if any(isinstance(part, Opaque) and mend(part.data) != part.data for part in message.parts):
        # A signed block must not be altered, and the blocks beside it may refer to it.
        message = message.neutral()
    taken: set[str] = set()
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, ToolCall):
            wire_id = used_ids.free_id(part.id, taken)
            taken.add(wire_id)
            alias = None if wire_id == part.id else wire_id
            name = (own_names or {}).get(part.name, part.name)
            error = _unavailable(name, masked) or part.error
            part = _with_fields(part, alias=alias, name=name, error=error)
        parts.append(part)
    return message.with_parts(parts)


def _unavailable(name: str, masked: Container[str]) -> str | None:
    if not name.strip():
        return "The call names no tool."
    return f"The tool {name!r} is not available now." if name in masked else None
