"""Reducing a body's segments to hashes. Logs of different releases are compared, so these values never change."""

import json
from contextlib import suppress
from typing import Any
from zlib import crc32

from warmprefix.toolkit import Segment, on_reset

from ._records import Piece

_END_LENGTH = 64
_MAX_GISTS = 50_000

# A plain dict, which needs no lock: a dropped stream is logged by the garbage collector, at any point in any thread.
_gists: dict[tuple[int, int], int] = {}
on_reset(_gists.clear)


def hash_text(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))


def piece_of(segment: Segment) -> Piece:
    return Piece(segment.section, segment.index, segment.hash, segment.size, _gist(segment), _label(segment))


def is_input(segment: Segment) -> bool:
    """Whether the user or a tool said it."""
    if segment.section != "messages" or segment.value.get("role") in ("system", "developer"):
        return False
    return not _said_by_model(segment.value)


def hash_ends(segments: list[Segment]) -> list[int]:
    """Hashes of how the segments' text begins and ends, or nothing if they have none."""
    text = "".join(_text_of(segment.value) for segment in segments)
    if not text:
        return []
    return [hash_text(text[:_END_LENGTH]), hash_text(text[-_END_LENGTH:])]


def _label(segment: Segment) -> str:
    if segment.section == "settings":
        return str(next(iter(segment.value)))
    if segment.section == "messages" and _said_by_model(segment.value):
        return "model"
    return ""


def _said_by_model(message: dict[str, Any]) -> bool:
    if "role" in message:
        return message["role"] in ("assistant", "model")
    return bool(message.get("type", "").endswith(("call", "reasoning")))


def _gist(segment: Segment) -> int:
    key = segment.hash, segment.size
    gist = _gists.get(key)
    if gist is None:
        gist = hash_text(json.dumps(_normalised(segment.value), sort_keys=True, ensure_ascii=False))
        if len(_gists) >= _MAX_GISTS:
            _gists.clear()
        _gists[key] = gist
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


def _text_of(value: Any) -> str:
    if isinstance(value, dict):
        return _text_of(value.get("text") or value.get("content"))
    if isinstance(value, list):
        return "".join(map(_text_of, value))
    return value if isinstance(value, str) else ""
