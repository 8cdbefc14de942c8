"""Mending the tools and messages that the API would refuse.

A mend depends on its argument alone, so the prefix stays stable. What needs none is returned as the same object.
"""

import re
import sys
from collections.abc import Sequence
from operator import is_

from warmprefix import File, Message, Opaque, Text, ToolCall, ToolResult
from warmprefix.toolkit import file_as_text, is_false_image, media_type_of, respell

from ._blocks import CONTAINER, THINKING, text_block

Part = Text | File | ToolCall | ToolResult | Opaque

FAILED = "(error)"
_LONGEST_NAME = 128
_is_plain_word = re.compile(r"[a-zA-Z0-9_-]{1,64}").fullmatch  # Legal as any name or id, and quick to tell.
_FILE_TYPES = {"image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf"}
_NO_CONTENT = Text(text="(no content)")
_FAILED = Text(text=FAILED)


def legal_name(name: str) -> str:
    """A tool's name on the wire. MCP's dots and a model's inventions are refused, in past calls too."""
    return name if _is_plain_word(name) else respell(name, limit=_LONGEST_NAME)


def legal_id(call_id: str) -> str:
    """A call's id on the wire. Other providers' ids may hold characters that this API refuses."""
    return call_id if _is_plain_word(call_id) else respell(call_id, limit=sys.maxsize)


def mend_parts(message: Message) -> Sequence[Part]:
    """The parts to send for a message."""
    if _is_plainly_legal(message.parts):
        return message.parts

    parts: list[Part] = []
    for position, part in enumerate(message.parts):
        if part.type == "text":
            parts += _blank_text(part, message, position) if _is_blank(part) else [part]
        elif part.type == "tool_call":
            parts.append(_mend_call(part))
        elif part.type == "tool_result":
            parts.append(_mend_result(part))
        elif part.type == "file":
            parts.append(_mend_file(part))
        elif part.data.get("type") != CONTAINER:
            parts.append(part)
    if not parts or _is_thinking(parts[-1]):
        parts.append(_NO_CONTENT)  # A message that is empty, or ends in thinking, is refused.
    return message.parts if _same(parts, message.parts) else parts


def without_file_urls(message: Message) -> Message:
    """With a line in place of each file that is given by its URL."""
    return message.with_parts(map(_without_url, message.parts))


def _without_url(part: Part) -> Part:
    if part.type == "tool_result":
        return part.model_copy(update={"content": tuple(map(_without_url, part.content))})
    return Text(text=file_as_text(part)) if part.type == "file" and part.url else part


def _is_plainly_legal(parts: Sequence[Part]) -> bool:
    """A quick test that nearly every message passes, since a loaded history is encoded whole."""
    for part in parts:
        if part.type == "text":
            if not part.text.strip():
                return False
        elif part.type == "tool_call":
            if not _is_plain_word(part.name):
                return False
        elif part.type == "tool_result":
            if part.content and not _is_plainly_legal(part.content):
                return False
        elif not _is_thinking(part) or part is parts[-1]:
            return False
    return bool(parts)


def _blank_text(part: Text, message: Message, position: int) -> list[Text]:
    """Blank text is refused by itself, and so left out, unless the model wrote it to keep two blocks apart."""
    before, after = message.parts[:position], message.parts[position + 1 :]
    if any(map(_is_thinking, before)) and any(map(_is_thinking, after)):
        # Without it, two runs of thinking would merge into one that does not verify. Empty text is never taken.
        return [Text(text=part.text, native=text_block(part.text or " "))]
    leads_on = any(_is_thinking(other) or (other.type == "text" and not _is_blank(other)) for other in after)
    return [part] if part.text and part.native and leads_on else []


def _mend_call(call: ToolCall) -> ToolCall:
    name = legal_name(call.name)
    return call if name == call.name else call.model_copy(update={"name": name})


def _mend_result(result: ToolResult) -> ToolResult:
    content = [_mend_file(part) if part.type == "file" else part for part in result.content if not _is_blank(part)]
    if result.error and any(part.type == "file" for part in content):
        # A result with the error flag may hold only text. Saying it in words lets the file stay with its call.
        return result.model_copy(update={"content": (_FAILED, *content), "error": False})
    return result if _same(content, result.content) else result.model_copy(update={"content": tuple(content)})


def _mend_file(file: File) -> File | Text:
    media_type = media_type_of(file)
    if not _is_readable(file, media_type):
        return Text(text=file_as_text(file))
    return file if media_type == file.media_type else file.model_copy(update={"media_type": media_type})


def _is_readable(file: File, media_type: str) -> bool:
    if file.url is not None:
        # The server fetches it, and finds out for itself what a file of no stated kind is.
        of_known_type = media_type in _FILE_TYPES or media_type in ("application/octet-stream", "image/*")
        return of_known_type and file.url.lower().startswith(("http://", "https://"))
    if not file.data or file.data.isspace():
        return False
    if is_false_image(file):
        return False
    return media_type in _FILE_TYPES or media_type.startswith("text/")


def _is_blank(part: Part) -> bool:
    return part.type == "text" and not part.text.strip()


def _is_thinking(part: Part) -> bool:
    return part.type == "opaque" and part.data.get("type") in THINKING


def _same(these: Sequence[Part], those: Sequence[Part]) -> bool:
    return len(these) == len(those) and all(map(is_, these, those))
