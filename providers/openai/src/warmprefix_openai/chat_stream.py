"""Building one completion from a stream's chunks, vendors' own fields included."""

from typing import Any

from .base import Json, as_json, present

# Servers send these whole, some in every chunk. Any other string arrives in pieces.
_WHOLE = {"id", "type", "role", "name", "format", "signature", "thought_signature"}


class Collector:
    def __init__(self) -> None:
        self._completion: Json = {}
        self._message: Json = {"role": "assistant"}
        self._finish_reason: str | None = None

    def feed(self, chunk: Any) -> str:
        data = present(as_json(chunk))
        choices = data.pop("choices", ())
        if "usage" in data:
            data["usage"] = self._completion.get("usage", {}) | present(data["usage"])
        self._completion |= data
        text = ""
        for choice in (choice for choice in choices if not choice.get("index")):
            delta = choice.get("delta") or {}
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            _merge(self._message, delta)
            text = delta.get("content") or delta.get("refusal") or ""
        return text if isinstance(text, str) else "".join(part.get("text") or "" for part in text)

    def finish(self) -> Any:
        from openai.types.chat import ChatCompletion

        if self._finish_reason is None:
            return None
        choice = {"index": 0, "message": self._message, "finish_reason": self._finish_reason}
        return ChatCompletion.construct(None, **self._completion | {"object": "chat.completion", "choices": [choice]})


def _merge(into: Json, delta: Json) -> None:
    for key, value in present(delta).items():
        old = into.get(key)
        if isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        elif isinstance(value, list):
            into[key] = [{"type": "text", "text": old}] if isinstance(old, str) and old else old or []
            for entry in value:
                _merge_entry(into[key], entry)
        elif isinstance(value, str) and key not in _WHOLE and isinstance(old, list):
            old.append({"type": "text", "text": value})
        elif isinstance(value, str) and key not in _WHOLE:
            into[key] = (old or "") + value
        elif value or old is None:
            into[key] = value


def _merge_entry(entries: list[Any], entry: Any) -> None:
    """An entry continues the last one of its index, unless its id or type shows it to be another."""
    if not isinstance(entry, dict) or entry.get("index") is None:
        entries.append(entry)
        return
    last = next((old for old in reversed(entries) if old.get("index") == entry["index"]), None)
    if last is None or any(entry.get(key) and last.get(key) and entry[key] != last[key] for key in ("id", "type")):
        entries.append(last := {})
    _merge(last, entry)
