"""A Messages API server with replies that the emulator cannot make, such as server tools' and broken ones."""

import asyncio
import json

import anthropic
import httpx2
import pytest

from support import ANTHROPIC, TOOLS, event_stream
from warmprefix import Conversation
from warmprefix_testing import Emulator

every_way = pytest.mark.parametrize("way", ["send", "asend", "stream", "astream"])
plain_and_streamed = pytest.mark.parametrize("way", ["send", "stream"])


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def thinking(words="Hm.", signature="signed"):
    return {"type": "thinking", "thinking": words, "signature": signature}


def call(name="grep", id="toolu_1", input=None, **fields):
    return {"type": "tool_use", "id": id, "name": name, "input": input or {"path": "a.py"}, **fields}


def response(*content, stop="end_turn", **fields):
    usage = {"input_tokens": 5, "output_tokens": 7}
    return {"id": "msg_1", "type": "message", "content": list(content), "stop_reason": stop, "usage": usage} | fields


def refusal(message, status=400):
    return httpx2.Response(
        status, json={"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    )


def block_events(index, block):
    start, deltas = dict(block), []
    if block["type"] == "text":
        start["text"] = ""
        deltas = [{"type": "text_delta", "text": half} for half in halves(block["text"])]
    elif block["type"] == "thinking":
        start |= {"thinking": "", "signature": ""}
        deltas = [{"type": "thinking_delta", "thinking": half} for half in halves(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    elif "input" in block:
        start["input"] = {}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(json.dumps(block["input"]))]
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def halves(words):
    return words[: len(words) // 2], words[len(words) // 2 :]


def as_events(answer):
    """The stream that amounts to a response."""
    if "content" not in answer:
        return [answer | {"type": "message_delta"}]
    ending = {key: answer[key] for key in ("stop_reason", "stop_details", "container") if key in answer}
    opening = {"id": answer["id"], "content": [], "usage": answer.get("first_usage", answer["usage"])}
    return [
        {"type": "message_start", "message": opening},
        *(event for index, block in enumerate(answer["content"]) for event in block_events(index, block)),
        {"type": "message_delta", "delta": ending, "usage": answer["usage"]},
        {"type": "message_stop"},
    ]


class Server:
    """Gives its answers in order, and then "OK.". A request that the strict emulator refuses fails the test.

    An answer is a response, a list of stream events, or an `httpx2.Response`.
    """

    def __init__(self, *answers):
        self.answers = list(answers)
        self.bodies = []
        self.requests = []
        self._emulator = Emulator(check_signatures=False)

    def __call__(self, request):
        body = json.loads(request.content)
        self.bodies.append(body)
        self.requests.append(request)
        checked = self._emulator.transport.handle_request(request)
        checked.read()
        if checked.status_code != 200:
            pytest.fail(checked.text)

        answer = self.answers.pop(0) if self.answers else response(text("OK."))
        if isinstance(answer, httpx2.Response):
            return answer
        if not body.get("stream"):
            return httpx2.Response(200, json={key: value for key, value in answer.items() if key != "first_usage"})
        events = answer if isinstance(answer, list) else as_events(answer)
        return httpx2.Response(200, text=event_stream(*events), headers={"content-type": "text/event-stream"})

    def client(self, asynchronous=False):
        sdk, http = (
            (anthropic.AsyncAnthropic, httpx2.AsyncClient) if asynchronous else (anthropic.Anthropic, httpx2.Client)
        )
        transport = httpx2.MockTransport(self)
        return sdk(api_key="dummy", base_url="http://127.0.0.1", http_client=http(transport=transport), max_retries=0)

    def chat(self, way="send", model=ANTHROPIC, **arguments):
        return Conversation(model, client=self.client(way.startswith("a")), **{"tools": TOOLS} | arguments)

    def content(self, message, request=-1):
        """The blocks of one message of a request, without their markers."""
        blocks = self.bodies[request]["messages"][message]["content"]
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]

    def kinds(self, request=-1):
        return [[block["type"] for block in message["content"]] for message in self.bodies[request]["messages"]]


def send(chat, way, input=None):
    if way == "send":
        return chat.send(input)
    if way == "asend":
        return asyncio.run(chat.asend(input))
    if way == "stream":
        with chat.stream(input) as stream:
            return stream.reply

    async def read():
        async with chat.astream(input) as stream:
            async for _ in stream:
                pass
            return stream.reply

    return asyncio.run(read())


def markers(body):
    """The lifetime of each marker by its place, in cache order."""
    system = body.get("system", [])
    blocks = [
        *((f"tool {n}", tool) for n, tool in enumerate(body.get("tools", []))),
        *((f"system {n}", block) for n, block in enumerate(system if isinstance(system, list) else [])),
        *(
            (f"message {n}", block)
            for n, message in enumerate(body["messages"])
            if isinstance(message["content"], list)
            for block in message["content"]
        ),
        ("top", body),
    ]
    return {place: block["cache_control"].get("ttl", "5m") for place, block in blocks if "cache_control" in block}


def last_markers(emulator):
    return markers(emulator.exchanges[-1].body)
