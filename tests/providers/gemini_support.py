"""Scripted Gemini servers behind the real SDK, the four ways to send, and what the tests of managed caches share."""

import asyncio
import base64
import json
import threading
from contextlib import contextmanager

import httpx2
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from support import GEMINI, event_stream, requests, start
from warmprefix import Config, Conversation

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
every_way = pytest.mark.parametrize("way", ["send", "asend", "stream", "astream"])


def sdk_client(transport, vertex=False, **http_options):
    http_options |= {
        "base_url": "http://127.0.0.1:9",
        "httpx_client": httpx2.Client(transport=transport),
        "httpx_async_client": httpx2.AsyncClient(transport=transport),
    }
    if vertex:
        credentials = Credentials("dummy")
        return genai.Client(
            vertexai=True, project="p", location="global", credentials=credentials, http_options=http_options
        )
    return genai.Client(vertexai=False, api_key="dummy", http_options=http_options)


class Server:
    """Gives each answer in turn, and then repeats the last. A list is the chunks of a stream."""

    def __init__(self, *answers):
        self.answers = list(answers) or [response("OK.")]
        self.bodies = []
        self.transport = httpx2.MockTransport(self.handle)

    def handle(self, request):
        self.bodies.append(json.loads(request.content))
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, httpx2.Response):
            return httpx2.Response(answer.status_code, headers=answer.headers, content=answer.content)
        if "streamGenerateContent" not in request.url.path:
            return httpx2.Response(200, json=answer)
        chunks = answer if isinstance(answer, list) else [answer]
        return httpx2.Response(200, text=event_stream(*chunks), headers={"content-type": "text/event-stream"})

    def chat(self, model=GEMINI, vertex=False, **arguments):
        config = Config(prompt_cache={"gemini_strategy": "implicit"})
        return Conversation(model, client=sdk_client(self.transport, vertex), config=config, **arguments)


def response(*parts, finish="STOP", **usage):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    candidate = {"content": {"role": "model", "parts": parts}}
    if finish:
        candidate["finishReason"] = finish
    return {"candidates": [candidate], "usageMetadata": usage}


def chunk(*parts, **usage):
    return response(*parts, finish=None, **usage)


def call(name="grep", **arguments):
    return {"functionCall": {"name": name, "args": arguments}}


def refusal(message, status=400):
    return httpx2.Response(status, json={"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}})


def send(chat, way, given):
    async def astream():
        async with chat.astream(given) as stream:
            async for _ in stream:
                pass
            return stream.reply

    if way == "send":
        return chat.send(given)
    if way == "asend":
        return asyncio.run(chat.asend(given))
    if way == "astream":
        return asyncio.run(astream())
    with chat.stream(given) as stream:
        return stream.reply


def shape(body):
    """Each turn as its role and the kinds of its parts."""
    return [(content["role"], *(next(iter(part)) for part in content["parts"])) for content in body["contents"]]


def explicit(emulator, *layers, model=GEMINI, cache=None, **arguments):
    return start(emulator, model, *layers, cache={"gemini_strategy": "explicit", **(cache or {})}, **arguments)


def auto(emulator, **arguments):
    return explicit(emulator, cache={"gemini_strategy": "auto"}, **arguments)


def managing(emulator):
    return [exchange.method for exchange in emulator.exchanges if exchange.api == "gemini.caches"]


def cached(emulator):
    return ["cachedContent" in exchange.body for exchange in requests(emulator)]


@contextmanager
def held(emulator, method):
    """Holds the first cache call of that method. Gives the events of its arrival and of its release."""
    arrived, released = threading.Event(), threading.Event()
    inner = emulator.transport

    def answer(request):
        if "cachedContents" in request.url.path and request.method == method and not arrived.is_set():
            arrived.set()
            released.wait(60)
        return inner.handle_request(request)

    emulator.transport = httpx2.MockTransport(answer)
    try:
        yield arrived, released
    finally:
        released.set()
