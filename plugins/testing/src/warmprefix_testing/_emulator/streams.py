"""The pieces of an event stream."""

import json
import struct
from math import ceil
from zlib import crc32

from .records import Json

CHUNKS = 3
SERVER_SENT_EVENTS = "text/event-stream"
AWS_EVENT_STREAM = "application/vnd.amazon.eventstream"
STRING_HEADER = 7
FRAMING_BYTES = 16  # Two lengths and two checksums.


def chunks(text: str) -> list[str]:
    """A text as a stream delivers it, in up to three pieces."""
    size = ceil(len(text) / CHUNKS) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse(data: Json) -> str:
    """One server-sent event, named after its type if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n"


def aws_event(name: str, data: Json) -> bytes:
    """One frame of AWS's binary event stream."""
    headers = b""
    for key, value in {":event-type": name, ":content-type": "application/json", ":message-type": "event"}.items():
        headers += bytes([len(key)]) + key.encode() + struct.pack(">BH", STRING_HEADER, len(value)) + value.encode()
    payload = json.dumps(data | {"p": "abcd"}, separators=(",", ":")).encode()  # Bedrock pads each event.
    lengths = struct.pack(">II", FRAMING_BYTES + len(headers) + len(payload), len(headers))
    return with_checksum(with_checksum(lengths) + headers + payload)


def with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", crc32(data))
