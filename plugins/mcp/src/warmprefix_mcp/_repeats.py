"""Whether a result's blocks already say what its structured content does."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mcp import types

_WORD = re.compile(r"-?\w+(?:\.\d+)?|[^\x00-\x7f]")


def repeats(blocks: Sequence[types.ContentBlock], structured: Any) -> bool:
    """Whether the blocks have every word of its names and values, as often, whether as JSON or as prose."""
    if not blocks:
        return False
    written = _words({"content": [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]})
    decoded: Counter[str] = Counter()  # JSON may spell a word with escapes.
    for block in blocks:
        if isinstance(block, types.TextContent):
            with suppress(ValueError, RecursionError):
                decoded.update(_words(json.loads(block.text)))
    return _words(_unwrapped(structured)) <= written | decoded


def _unwrapped(structured: Any) -> Any:
    """Servers put a value that is no object under a name of their own, which the text does not have."""
    if isinstance(structured, dict) and len(structured) == 1:
        [(name, value)] = structured.items()
        if name == "result" or isinstance(value, str):
            return value
    return structured


def _words(data: Any) -> Counter[str]:
    words: Counter[str] = Counter()
    waiting = [data]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, str):
            words.update(_WORD.findall(value.casefold()))
        else:
            words.update(_WORD.findall(json.dumps(value).removesuffix(".0")))
    return words
