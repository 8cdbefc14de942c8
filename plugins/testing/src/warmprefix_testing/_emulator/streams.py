"""The pieces of an event stream."""

import json
from math import ceil

from .records import Json

CHUNKS = 3


def chunks(text: str) -> list[str]:
    """A text as a stream delivers it, in up to three pieces."""
    size = ceil(len(text) / CHUNKS) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse(data: Json) -> str:
    """One server-sent event, named after its type if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n"
