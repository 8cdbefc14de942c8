"""Placing a difference, and quoting what changed there."""

import json
import re
from functools import cached_property
from os.path import commonprefix
from typing import Any, NamedTuple

from warmprefix.toolkit import WireFormat
from warmprefix_record import Call

from ..providers import format_for
from .differences import Difference
from .findings import Break
from .pieces import blocks_of, content_bytes, is_models

_BEFORE = 20
_AFTER = 40
_LONGEST_NAME = 100
# Remote MCP servers are given their keys inside the body, and people paste keys into prompts.
_CREDENTIAL_FIELDS = ("authorization", "authorization_token", "headers", "api_key", "apiKey")
_CREDENTIAL = re.compile(
    rf'"(?:{"|".join(_CREDENTIAL_FIELDS)})": (?:"[^"]*"|\{{[^{{}}]*\}})'
    r"|\bsk-[\w-]{16,}|\bAIza[\w-]{30,}|\bAKIA[A-Z0-9]{16}|\bgh[pousr]_\w{30,}"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r'|(?<=[?&])\w{0,20}(?:[Kk]ey|[Tt]oken|[Ss]ecret)=[^&\s"]+'
    r'|(?<=://)[^/@\s":]{0,200}:[^/@\s"]{1,200}(?=@)'
)


class Side:
    """One of two requests that are compared. Without its body there is nothing to quote."""

    def __init__(self, call: Call, body: dict[str, Any] | None) -> None:
        self.call = call
        self.body = body

    @property
    def format(self) -> WireFormat:
        return format_for(self.call.api, self.call.model)

    @cached_property
    def _values(self) -> dict[tuple[str, int], Any]:
        return {(segment.section, segment.hash): segment.value for segment in self.format.segments(self.body or {})}

    def value_at(self, position: int, section: str) -> Any:
        if position >= len(self.call.pieces):
            return None
        return self._values.get((section, self.call.pieces[position].hash))

    def model_speaks_at(self, position: int) -> bool:
        return position < len(self.call.pieces) and is_models(self.call.pieces[position])


class _Change(NamedTuple):
    path: list[str]
    was: str
    now: str


def break_at(difference: Difference, old: Side, new: Side) -> Break:
    pieces = new.call.pieces
    found = Break(
        difference.section,
        difference.index_in_body,
        blocks_of(pieces),
        content_bytes(pieces[: difference.new_position]),
        setting=difference.setting,
    )
    if old.body is None or new.body is None:
        return found

    was = old.value_at(difference.old_position, difference.section)
    now = new.value_at(difference.new_position, difference.section)
    if new.model_speaks_at(difference.new_position) and not old.model_speaks_at(difference.old_position):
        now = None  # What stood here is gone, and the model's turn has moved up.

    if difference.section == "settings" and was and now:
        found.was = _setting_value(was)
        found.now = _setting_value(now)
    elif difference.section == "tools" and _tool_name(old.format, was) != _tool_name(new.format, now):
        found.was = _tool_name(old.format, was)
        found.now = _tool_name(new.format, now)
    else:
        _quote_text(found, _first_change(new.format, was, now))
    return found


def _quote_text(found: Break, change: _Change) -> None:
    offset = len(commonprefix([change.was, change.now]))  # noqa: RUF071  # Characters are what we want.
    found.field = ".".join(change.path)[:_LONGEST_NAME] or None
    found.offset = offset
    found.intact_bytes += len(change.was[:offset].encode(errors="replace"))
    if any(name in _CREDENTIAL_FIELDS for name in change.path):
        found.was = found.now = "(a credential)"
    else:
        found.was = _excerpt(change.was, offset)
        found.now = _excerpt(change.now, offset)


def _setting_value(setting: dict[str, Any]) -> str:
    (value,) = setting.values()
    return _masked(_json(value))[: _BEFORE + _AFTER]


def _tool_name(api: WireFormat, tool: Any) -> str:
    if not isinstance(tool, dict):
        return ""
    return str(api.tool_name(tool) or tool.get("type") or "")[:_LONGEST_NAME]


def _first_change(api: WireFormat, old: Any, new: Any) -> _Change:
    """Go down to the first field that differs."""
    path: list[str] = []
    while True:
        keys = _comparable_keys(old, new, order_matters=bool(path))
        key = next((key for key in keys if _json(old[key]) != _json(new[key])), None)
        if key is None:
            break
        path.append(str(key))
        old = old[key]
        new = new[key]
    if not path and api.text_of(old) != api.text_of(new):
        return _Change(path, api.text_of(old) or _text(old), api.text_of(new) or _text(new))
    return _Change(path, _text(old), _text(new))


def _comparable_keys(old: Any, new: Any, *, order_matters: bool) -> list[Any]:
    """Empty unless both have one shape. The order of a segment's own keys is no part of the prompt."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(range(len(old)))
    if not isinstance(old, dict) or not isinstance(new, dict) or old.get("role") != new.get("role"):
        return []
    same = list(old) == list(new) if order_matters else old.keys() == new.keys()
    return list(old) if same else []


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _masked(text: str) -> str:
    """Of the same length, so that offsets hold."""
    return _CREDENTIAL.sub(lambda match: "*" * len(match[0]), text)


def _excerpt(text: str, offset: int) -> str:
    start = max(offset - _BEFORE, 0)
    end = offset + _AFTER
    excerpt = _masked(text)[start:end]
    if start:
        excerpt = "…" + excerpt
    if end < len(text):
        excerpt += "…"
    return excerpt
