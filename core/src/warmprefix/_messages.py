"""Provider-neutral messages."""

import base64
import copy
import json
import mimetypes
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, TypeAdapter, field_validator, model_validator
from pydantic_core import to_jsonable_python

from ._errors import ConversationError
from ._model import Frozen, unstored_default
from ._text import mend
from ._tools import MAX_SCHEMA_DEPTH, ToolChange

NoteReason = Literal["plan", "environment", "verify", "supplement", "model"]

_TEXT_TYPES = {
    "application/javascript",
    "application/json",
    "application/jsonl",
    "application/sql",
    "application/toml",
    "application/x-ndjson",
    "application/x-sh",
    "application/x-yaml",
    "application/xml",
    "application/yaml",
}
_TEXT_SUFFIXES = ("+json", "+xml", "+yaml")
_EXPECTED = f"expected an object of at most {MAX_SCHEMA_DEPTH} levels"
_BYTES = (bytes, bytearray, memoryview)
# No text begins as these do, whereas "BM" or "MZ" alone makes other types.
_UNMISTAKABLE_TYPES = ("image/png", "image/jpeg", "application/pdf")


class Text(Frozen):
    """Text from the user, the model or a tool, or a note from the application."""

    type: Literal["text"] = "text"
    text: str
    note: NoteReason | None = None
    """Set when this text is a note, wrapper included."""
    layer: str | None = None
    revision: tuple[int, int] | None = None
    """On a layer's note: a hash of the layer's whole text, and how many notes ago it was last whole."""
    system: bool = unstored_default(False)
    """On a note: it goes in the system or developer role. Only an adapter with `Abilities.system_notes` gets one."""
    native: dict[str, Any] | None = None
    """The provider's own block, replayed in place of this part to the model that made it."""

    _mend = field_validator("text", "native", mode="before")(mend)


class File(Frozen):
    """An image or a document, given as bytes or by URL."""

    type: Literal["file"] = "file"
    media_type: str
    data: bytes | None = Field(default=None, repr=False)
    url: str | None = None
    name: str | None = None

    _mend = field_validator("url", "name", mode="before")(mend)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ConversationError("Give a File either data or a url.")
        return self

    @classmethod
    def from_path(cls, path: str | PathLike[str], media_type: str | None = None) -> Self:
        """Read a file. Its type comes from its name, unless you give one."""
        file = Path(path)
        media_type = media_type or mimetypes.guess_type(file)[0]
        if media_type is None:
            raise ConversationError(f"Cannot tell the type of {file.name} from its name. Pass media_type.")
        return cls(media_type=media_type, data=file.read_bytes(), name=file.name)

    @property
    def is_image(self) -> bool:
        """Whether its stated type is an image's."""
        return self.media_type.startswith("image/")

    @property
    def base64(self) -> str:
        """Its `data` in standard base64, or "" if it has a URL."""
        return base64.b64encode(self.data or b"").decode()


def is_text_type(media_type: str) -> bool:
    """Whether a file of this type is sent as text, as JSON and XML are."""
    name = media_type.partition(";")[0].strip().lower()
    return name.startswith("text/") or name in _TEXT_TYPES or name.endswith(_TEXT_SUFFIXES)


class ToolResult(Frozen):
    """The answer to one call. Make it with `call.result(...)` or `chat.run_tool(call)`."""

    type: Literal["tool_result"] = "tool_result"
    call_id: str
    content: tuple[Annotated[Text | File, Field(discriminator="type")], ...] = ()
    error: bool = False
    name: str = ""
    alias: str | None = None
    keep: bool = unstored_default(False)
    """It stays in the prompt through clearing and summaries. Of results with equal content, one does."""

    @field_validator("content", mode="before")
    @classmethod
    def _plain_text(cls, content: Any) -> Any:
        return (_as_part(content),) if isinstance(content, (str, *_BYTES)) else content

    @property
    def wire_id(self) -> str:
        """The `wire_id` of its call."""
        return self.alias or self.call_id

    @property
    def text(self) -> str:
        """Its text parts, as paragraphs."""
        return "\n\n".join(part.text for part in self.content if isinstance(part, Text))


def _nesting(value: Any) -> int:
    depth = 0
    level = list(_children(value))
    while level:
        depth += 1
        level = [child for item in level for child in _children(item)]
    return depth


def _children(item: Any) -> Iterable[Any]:
    if isinstance(item, dict):
        return item.values()
    return item if isinstance(item, list) else ()


def plain_json(text: str) -> Any:
    """The value that the text spells. Raises `ValueError` unless it can be saved and sent again."""
    try:
        return mend(_checked(json.loads(text)))
    except RecursionError:
        raise ValueError(_EXPECTED) from None


def _checked(value: Any) -> Any:
    if _nesting(value) > MAX_SCHEMA_DEPTH:
        raise ValueError(_EXPECTED)
    json.dumps(value, allow_nan=False)
    return value


def _read_arguments(given: Any) -> tuple[dict[str, Any], str | None]:
    """The arguments, and the string to replay for them. Raises `ValueError` if they are no object."""
    raw = None
    if isinstance(given, str):
        raw, arguments = given, plain_json(given.strip() or "{}")
    else:
        arguments = _checked(given or {})

    # Servers take only an object back, so these two spellings are not replayed.
    if arguments is None:
        raw, arguments = None, {}
    elif isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        raw, arguments = None, plain_json(arguments)
    if not isinstance(arguments, dict):
        raise ValueError(_EXPECTED)
    return arguments, raw


def _as_json(value: Any) -> str:
    try:
        plain = to_jsonable_python(value, fallback=_as_text)
    except UnicodeError:  # Bytes that are no UTF-8, or a lone surrogate.
        dumped = TypeAdapter(Any).dump_python(value, by_alias=True)
        plain = to_jsonable_python(_with_valid_text(dumped), fallback=_as_text)
    return json.dumps(plain, ensure_ascii=False)


def _with_valid_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {_with_valid_text(key): _with_valid_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(map(_with_valid_text, value))
    return _as_text(value) if isinstance(value, (str, PurePath, *_BYTES)) else value


def _as_text(value: Any) -> str:
    if isinstance(value, _BYTES):
        return bytes(value).decode(errors="replace")
    text: str = mend(str(value))
    return text


def _binary_type(value: Any) -> str | None:
    """The media type of bytes that are a known kind of file, and no text."""
    if not isinstance(value, _BYTES):
        return None
    import filetype  # type: ignore[import-untyped]  # Here, since most tools return no bytes.

    data = bytes(value)
    media_type: str | None = filetype.guess_mime(data)
    return media_type if media_type in _UNMISTAKABLE_TYPES or b"\0" in data else None


def _is_part(item: Any) -> bool:
    return isinstance(item, Text | File) or _binary_type(item) is not None


def _as_part(item: Any) -> Text | File:
    if isinstance(item, Text | File):
        return item
    if media_type := _binary_type(item):
        return File(media_type=media_type, data=bytes(item))
    if isinstance(item, str):
        return Text(text=item)
    return Text(text=_as_text(item) if isinstance(item, _BYTES) else _as_json(item))


class ToolCall(Frozen):
    """The model's request to run a tool. Check `error` before you run it yourself."""

    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: dict[str, Any] = {}
    raw_arguments: str | None = None
    """The provider's own argument string, which is what is replayed."""
    error: str | None = None
    """Why this call should not be run: malformed or cut-off arguments, or a tool that is no longer on offer."""
    alias: str | None = None
    """The id on the wire, when `id` collides with an earlier call's."""
    native: dict[str, Any] | None = None

    _mend = field_validator("id", "name", "arguments", "raw_arguments", "native", mode="before")(mend)

    @classmethod
    def parse(cls, id: str, name: str, arguments: Any, native: dict[str, Any] | None = None) -> Self:
        """Build a call from a JSON string or a dict. Null is no arguments. Malformed ones only set `error`."""
        try:
            parsed, raw = _read_arguments(arguments)
        except ValueError as problem:
            error = f"The arguments are not a valid JSON object: {problem}"
            raw = arguments if isinstance(arguments, str) else None
            return cls(id=id, name=name, raw_arguments=raw, error=error, native=native)
        return cls(id=id, name=name, arguments=parsed, raw_arguments=raw, native=native)

    @property
    def wire_id(self) -> str:
        """Its id in the transcript, which no other call there has."""
        return self.alias or self.id

    @property
    def arguments_json(self) -> str:
        """The arguments as the provider spelt them, or else as JSON."""
        if self.raw_arguments is not None:
            return self.raw_arguments
        return json.dumps(self.arguments, ensure_ascii=False)

    def result(self, content: Any, error: bool = False, *, keep: bool = False) -> ToolResult:
        """Answer this call with text, a File, a list of those, or any other value as JSON.

        Pydantic models, dataclasses, dates and the like become JSON as pydantic makes it. Bytes are read as UTF-8, with
        U+FFFD for what is invalid, unless they are a known kind of file, such as an image.
        """
        is_list_of_parts = isinstance(content, list | tuple) and any(map(_is_part, content))
        parts = tuple(map(_as_part, content if is_list_of_parts else [content]))
        return ToolResult(call_id=self.id, alias=self.wire_id, name=self.name, content=parts, error=error, keep=keep)


class Opaque(Frozen):
    """A provider's own block (thinking, a server tool), replayed untouched to the model that made it."""

    type: Literal["opaque"] = "opaque"
    data: dict[str, Any]
    bound: bool = False
    """Valid only behind the prefix that it was made with, so left out after a break."""


Part = Text | File | ToolCall | ToolResult | Opaque


Held = TypeVar("Held", bound=Frozen)


def _copied(value: Any) -> Any:
    """As `deepcopy`, which is slow on the plain JSON that nearly all of these values are."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) is list:
        return [_copied(item) for item in value]
    return value if type(value) in (str, int, float, bool) else copy.deepcopy(value)


def detached(part: Held) -> Held:
    """The caller's copy: changing its dicts must not change what is replayed."""
    copies = {name: _copied(value) for name, value in vars(part).items() if isinstance(value, dict)}
    return part.model_copy(update=copies) if copies else part


class Message(Frozen):
    """One side's part of a step. Tool results travel in a user message, ahead of its other parts."""

    role: Literal["user", "assistant"]
    parts: tuple[Annotated[Part, Field(discriminator="type")], ...]
    origin: str | None = None
    """The provider and model that made an assistant message."""
    tool_change: ToolChange | None = None
    effort: str = unstored_default("")
    """The effort that holds from this user message on. Only an adapter with `Abilities.effort_option` gets one."""
    carries_results: bool = unstored_default(False)
    """It is a summary, and its parts after the first are the content of results that have `keep`."""

    @property
    def text(self) -> str:
        """The text parts, notes included. A reply's parts are pieces of one text, and a user's are paragraphs."""
        separator = "\n\n" if self.role == "user" else ""
        return separator.join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Its calls, in order."""
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def tool_results(self) -> list[ToolResult]:
        """Its results, in the order of their calls."""
        return [part for part in self.parts if isinstance(part, ToolResult)]

    def with_parts(self, parts: Iterable[Part]) -> Self:
        """A copy with these parts; the same object if they are equal, so that it need not be encoded again."""
        kept = tuple(parts)
        return self if kept == self.parts else self.model_copy(update={"parts": kept})

    def without_bound(self) -> Self:
        """This message without the provider blocks that are bound to a prefix."""
        return self.with_parts(part for part in self.parts if not (isinstance(part, Opaque) and part.bound))

    def neutral(self) -> Self:
        """This message as any other model may see it."""
        parts = []
        for part in self.parts:
            if isinstance(part, Text | ToolCall) and part.native is not None:
                part = part.model_copy(update={"native": None})
            if not isinstance(part, Opaque):
                parts.append(part)
        return self.with_parts(parts)


def detached_message(message: Message) -> Message:
    copies: dict[str, Any] = {"parts": tuple(map(detached, message.parts))}
    if message.tool_change:
        added = tuple(map(detached, message.tool_change.added))
        copies["tool_change"] = message.tool_change.model_copy(update={"added": added})
    return message.model_copy(update=copies)


def notes_in(message: Message) -> Iterator[Text]:
    """Its notes, those carried inside tool results included."""
    for part in message.parts:
        for item in part.content if isinstance(part, ToolResult) else (part,):
            if isinstance(item, Text) and item.note:
                yield item


def without_notes(message: Message, drop: Callable[[Text], object]) -> Message:
    """The message without the notes for which `drop` is true."""

    def kept(parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            if isinstance(part, ToolResult):
                yield part.model_copy(update={"content": tuple(kept(part.content))})
            elif not (isinstance(part, Text) and part.note and drop(part)):
                yield part

    if not any(map(drop, notes_in(message))):
        return message
    return message.with_parts(kept(message.parts))


def is_system_note(part: Part) -> bool:
    return part.type == "text" and part.system


def in_user_role(message: Message) -> Message:
    """With all of its notes in the user's role."""
    return message.with_parts(
        part.model_copy(update={"system": False}) if is_system_note(part) else part for part in message.parts
    )


def starts_turn(parts: Iterable[Part]) -> bool:
    """Whether a user's parts hold input of their own, beyond tool results and notes."""
    return any(isinstance(part, File) or (isinstance(part, Text) and not part.note) for part in parts)


def input_text(parts: Iterable[Part]) -> str:
    return "\n\n".join(part.text for part in parts if isinstance(part, Text) and not part.note)
