"""Reducing a body's segments to hashes. Logs of different releases are compared, so these values never change."""

import json
import re
from contextlib import suppress
from typing import Any
from zlib import crc32

from warmprefix.toolkit import Segment, Table, WireFormat

from ._records import Piece

_END_LENGTH = 64
_LEAST_MEDIA = 4096
_BASE64 = re.compile(r"(data:[^,]{0,100},)?[\w+/=-]+", re.ASCII)

_gists = Table[int](50_000)
_media = Table[int](50_000)


def hash_text(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))


def piece_of(segment: Segment, wire_format: WireFormat) -> Piece:
    label = _label(segment, wire_format)
    return Piece(segment.section, segment.index, segment.hash, segment.size, _gist(segment), label)


def hash_ends(segments: list[Segment], wire_format: WireFormat) -> list[int]:
    """Hashes of how the segments' text begins and ends, or nothing if they have none."""
    text = wire_format.text_of([segment.value for segment in segments])
    if not text:
        return []
    return [hash_text(text[:_END_LENGTH]), hash_text(text[-_END_LENGTH:])]


def media_bytes(segment: Segment) -> int:
    if segment.size < _LEAST_MEDIA:
        return 0
    key = segment.hash, segment.size
    size = _media.get(key)
    if size is None:
        size = _encoded_bytes(segment.value)
        _media.put(key, size)
    return size


def _encoded_bytes(value: Any, name: str = "") -> int:
    if isinstance(value, dict):
        return sum(_encoded_bytes(item, key) for key, item in value.items())
    if isinstance(value, list):
        return sum(_encoded_bytes(item, name) for item in value)
    if not isinstance(value, str) or len(value) < _LEAST_MEDIA or name in ("text", "content", "output"):
        return 0
    return len(value) if _BASE64.fullmatch(value, endpos=_LEAST_MEDIA) else 0


def _label(segment: Segment, wire_format: WireFormat) -> str:
    if segment.section == "settings":
        return str(next(iter(segment.value)))
    if segment.section == "messages" and wire_format.is_reply(segment.value):
        return "model"
    return ""


def _gist(segment: Segment) -> int:
    key = segment.hash, segment.size
    gist = _gists.get(key)
    if gist is None:
        gist = hash_text(json.dumps(_normalised(segment.value), sort_keys=True, ensure_ascii=False))
        _gists.put(key, gist)
    return gist


def _normalised(value: Any) -> Any:
    """Without empty fields or differences of white space, and with JSON inside strings parsed."""
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items() if item not in (None, "", [])}
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return _normalised(json.loads(value))
    return " ".join(value.split())
