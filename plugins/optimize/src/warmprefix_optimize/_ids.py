"""Finding the ids that a server put on a reply, and telling those that nobody could guess."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

_IDS = ("id", "call_id", "toolUseId", "signature", "encrypted_content")
_BASE64_IDS = ("thoughtSignature", "thought_signature")
_TO_STANDARD_BASE64 = str.maketrans("-_", "+/", "=")
# Only these are entered, so that nothing which the model wrote, such as arguments, can pass for an id.
_HOLDERS = {
    *("response", "output", "item", "choices", "candidates", "message", "delta", "start", "content", "content_block"),
    *("parts", "tool_calls", "toolUse", "functionCall", "function_call", "reasoning_details", "thinking_blocks"),
    *("contentBlockStart", "contentBlockDelta", "reasoningContent", "reasoningText"),
}
_RUN = re.compile(r"[A-Za-z0-9]{9,}")  # Mistral's are the shortest.
_EXAMINED_CHARACTERS = 200
_LEAST_DISTINCT = 7
_LONG_RUN = 20
_LEAST_CAPITALS = 0.3  # Half of random letters are capitals, and about a fifth of those in camelCase.
_LEAST_CHANGES = 4
_LEAST_CHANGE_RATE = 0.4  # Random letters and digits change their class at 0.6 of places, and camelCase at about 0.3.


def ids_in(value: Any) -> Iterator[str]:
    """In replies, or in the events that deliver them."""
    if isinstance(value, list):
        for item in value:
            yield from ids_in(item)
    elif isinstance(value, dict) and "tool_use_id" not in value:  # A tool's result may come from anywhere.
        for name, field in value.items():
            if name in _HOLDERS:
                yield from ids_in(field)
            elif name in _BASE64_IDS and field:
                yield field.translate(_TO_STANDARD_BASE64)  # An SDK may send it back in the URL-safe alphabet.
            elif name in _IDS and field and isinstance(field, str):
                # Some servers number a tool's calls, and its name can look random.
                tool = (value.get("function") or value).get("name") or ""
                yield field.replace(tool, "") if len(tool) > 8 else field


def looks_random(text: str) -> bool:
    runs = _RUN.findall(text[:_EXAMINED_CHARACTERS].replace("-", ""))
    return any(map(_is_mixed, runs))


def _is_mixed(run: str) -> bool:
    if len(set(run)) < _LEAST_DISTINCT:
        return False
    capitals = sum(map(str.isupper, run)) / max(sum(map(str.isalpha, run)), 1)
    if len(run) >= _LONG_RUN and _LEAST_CAPITALS <= capitals <= 1 - _LEAST_CAPITALS:
        return True
    digit_changes = sum(a.isdigit() != b.isdigit() for a, b in pairwise(run))
    case_changes = sum(a.isalpha() and b.isalpha() and a.isupper() != b.isupper() for a, b in pairwise(run))
    if digit_changes >= _LEAST_CHANGES:
        return True
    return digit_changes + case_changes >= max(_LEAST_CHANGES, _LEAST_CHANGE_RATE * len(run))
