"""Model names, blocks and canned replies for the tests of Converse."""

import json
import struct
from zlib import crc32

import httpx2

from support import SHARED_DATA
from warmprefix_testing import Emulator

CLAUDE = "bedrock:global.anthropic.claude-opus-5-5"
SONNET = "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "bedrock:us.amazon.nova-2-lite-v1:0"
LLAMA = "bedrock:us.meta.llama3-3-70b-instruct-v1:0"
DEEPSEEK = "bedrock:us.deepseek.r1-v1:0"
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
RECORDINGS = sorted((SHARED_DATA / "converse").glob("*.json"))
POINT = {"cachePoint": {"type": "default"}}
HOUR_POINT = {"cachePoint": {"type": "default", "ttl": "1h"}}
USAGE = {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12}


def model_id(model):
    return model.removeprefix("bedrock:")


def user(*blocks):
    return {"role": "user", "content": [{"text": block} if isinstance(block, str) else block for block in blocks]}


def assistant(*blocks):
    return user(*blocks) | {"role": "assistant"}


def points(body):
    """For each cache point, its section and the kind of item that it follows."""
    lists = [("tools", body.get("toolConfig", {}).get("tools", [])), ("system", body.get("system", []))]
    lists += [("messages", message["content"]) for message in body["messages"]]
    return [
        (section, next(iter(items[index - 1])))
        for section, items in lists
        for index, item in enumerate(items)
        if "cachePoint" in item
    ]


def whole(*blocks, stop="end_turn", usage=USAGE):
    return {"output": {"message": assistant(*blocks)}, "stopReason": stop, "usage": usage}


def frame(name, payload, kind="event"):
    headers = b""
    for key, value in {f":{kind}-type": name, ":message-type": kind, ":content-type": "application/json"}.items():
        headers += struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + data
    return message + struct.pack(">I", crc32(message))


def block_frames(index, *deltas, start=None):
    place = {"contentBlockIndex": index}
    frames = [frame("contentBlockStart", place | {"start": start})] if start else []
    frames += [frame("contentBlockDelta", place | {"delta": delta}) for delta in deltas]
    return b"".join([*frames, frame("contentBlockStop", place)])


BEGIN = frame("messageStart", {"role": "assistant"})


def streamed(*blocks, stop="end_turn"):
    return b"".join([BEGIN, *blocks, frame("messageStop", {"stopReason": stop}), frame("metadata", {"usage": USAGE})])


def canned(*responses):
    """A real boto3 client that gets these responses (JSON, a stream's bytes, or whole), and the bodies it posts."""
    bodies, waiting = [], list(responses)

    def answer(request):
        bodies.append(json.loads(request.content))
        response = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        if isinstance(response, httpx2.Response):
            return response
        return httpx2.Response(200, content=response if isinstance(response, bytes) else json.dumps(response))

    stand_in = Emulator()
    stand_in.transport = httpx2.MockTransport(answer)
    return stand_in.client("bedrock"), bodies
