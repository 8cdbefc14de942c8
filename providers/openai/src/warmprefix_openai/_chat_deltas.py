"""Adding up the deltas of a Chat Completions stream, however a server splits and numbers them."""

import json
from typing import Any

from ._chat_replies import is_blank, is_custom_call
from ._json import Json, without, without_nulls

# Servers send these whole, some in every chunk. Any other string arrives in pieces.
_WHOLE_FIELDS = {"id", "type", "role", "name", "format", "signature", "thought_signature"}
# Without an index, an entry of these types goes on with the one before it, until that one is signed.
_FRAGMENT_TYPES = {"text", "thinking", "reasoning.text", "reasoning.summary"}


def add_delta(message: Json, delta: Json) -> None:
    """Add a delta to the message so far, in place."""
    _merge(message, without(delta, "tool_calls"))
    for piece in delta.get("tool_calls") or ():
        if _function(piece).get("arguments") or not is_blank(without(piece, "index", "type")):
            _add_call_piece(message.setdefault("tool_calls", []), piece)


def has_whole_arguments(call: Json) -> bool:
    """Whether the arguments are a JSON object, to which no further piece could be added."""
    arguments = _function(call).get("arguments")
    if not isinstance(arguments, str):
        return isinstance(arguments, dict)
    if not arguments.rstrip().endswith("}"):
        return False
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        return False
    return True


def _add_call_piece(calls: list[Json], piece: Json) -> None:
    call = _call_continued_by(piece, calls)
    if call is None:
        calls.append({})
        _merge(calls[-1], piece)
        return

    so_far = _function(call).get("arguments")
    added = _function(piece).get("arguments")
    is_placeholder = so_far == "{}" and isinstance(added, str) and added.strip()
    is_repeated = so_far and so_far == added and has_whole_arguments(call)
    if is_placeholder or is_repeated:
        call["function"]["arguments"] = ""
    # Some servers give every piece an id of its own.
    _merge(call, without(piece, "id") if call.get("id") else piece)


def _call_continued_by(piece: Json, calls: list[Json]) -> Json | None:
    """The call that a piece belongs to, or None if it begins one."""
    call = _call_addressed_by(piece, calls)
    if calls and _has_drifted(piece, call, calls):
        call = calls[-1]
    if call is None:
        return None

    name = _name(piece)
    if not name or not _name(call):
        return call
    # A name comes with the first piece of a call, but some servers repeat it in every piece.
    if name != _name(call):
        return None
    if piece.get("id") and call.get("id") and piece["id"] != call["id"]:
        return None
    added = _function(piece).get("arguments")
    if not added or not has_whole_arguments(call):
        return call
    # After whole arguments, more of them make another call, unless its id shows them to be a correction.
    is_correction = piece.get("id") and _function(call)["arguments"] in ("{}", added)
    return call if is_correction else None


def _call_addressed_by(piece: Json, calls: list[Json]) -> Json | None:
    """The latest call with the piece's index and, if there is such a one, with its id."""
    if piece.get("index") is not None:
        calls = [call for call in calls if call.get("index") == piece["index"]]
    if piece.get("id"):
        calls = [call for call in calls if call.get("id") == piece["id"]] or calls
    return calls[-1] if calls else None


def _has_drifted(piece: Json, addressed: Json | None, calls: list[Json]) -> bool:
    """Whether a piece goes on with the last call, although its index is another's or nobody's."""
    last = calls[-1]
    if piece.get("id") and piece["id"] != last.get("id"):
        return False
    if _name(piece):
        # With a new index this begins a call, unless the last one began under an index that was taken.
        took_an_index = any(call.get("index") == last.get("index") for call in calls[:-1])
        return addressed is None and took_an_index and not has_whole_arguments(last)
    if addressed is None:
        return _can_take(last, piece)
    return addressed is not last and not _can_take(addressed, piece) and _can_take(last, piece)


def _can_take(call: Json, piece: Json) -> bool:
    """Whole arguments take no more, unless they are a placeholder or are sent again."""
    added = _function(piece).get("arguments")
    if not added or (isinstance(added, str) and added.isspace()):
        return True
    return _function(call).get("arguments") in ("{}", added) or not has_whole_arguments(call)


def _function(call: Json) -> Json:
    return call.get("custom" if is_custom_call(call) else "function") or {}


def _name(call: Json) -> str | None:
    return _function(call).get("name")


def _merge(target: Json, delta: Json) -> None:
    for name, value in without_nulls(delta).items():
        old = target.get(name)
        if isinstance(value, dict):
            target[name] = old if isinstance(old, dict) else {}
            _merge(target[name], value)
        elif isinstance(value, list) or isinstance(old, list):
            # Mistral's content is a list while it thinks, and a string afterwards.
            target[name] = _as_entries(old)
            for entry in _as_entries(value):
                _merge_entry(target[name], entry)
        elif isinstance(value, str) and isinstance(old, str) and name not in _WHOLE_FIELDS:
            target[name] = old + value
        elif value or old is None:
            target[name] = value


def _as_entries(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [{"type": "text", "text": value}] if value else []


def _merge_entry(entries: list[Any], entry: Any) -> None:
    if not isinstance(entry, dict):
        entries.append(entry)
        return
    begun = _entry_continued_by(entry, [old for old in entries if isinstance(old, dict)])
    if begun is None:
        begun = {}
        entries.append(begun)
    elif entry.get("signature") and entry.get("thinking") and entry["thinking"] == begun.get("thinking"):
        entry = without(entry, "thinking")  # The signature came with the whole text once more.
    _merge(begun, entry)


def _entry_continued_by(entry: Json, entries: list[Json]) -> Json | None:
    if entry.get("index") is not None:
        entries = [old for old in entries if old.get("index") == entry["index"]]
    if not entries:
        return None
    last = entries[-1]
    if any(entry.get(name) and last.get(name) and entry[name] != last[name] for name in ("id", "type")):
        return None
    if entry.get("index") is None and (entry.get("type") not in _FRAGMENT_TYPES or last.get("signature")):
        return None
    return last
